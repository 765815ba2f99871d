"""The public functions `train`, `load` and `score`. Each imports TensorFlow only if it needs it."""

# Without it `inspect.signature` would evaluate names that are imported only for type checking.
from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from probgan_tf.config.parts import NO_PARTS, Parts
from probgan_tf.config.presets import make_paths_absolute
from probgan_tf.config.schema import parse_setting
from probgan_tf.data.loading import DataSource
from probgan_tf.evaluation.options import DEFAULT_OPTIONS, EvaluationOptions
from probgan_tf.run import Run
from probgan_tf.runtime.memory import explain_out_of_memory
from probgan_tf.storage.files import PathLike
from probgan_tf.storage.run_directory import RunDirectory
from probgan_tf.training.callbacks import Callback
from probgan_tf.training.setup import collect_overrides, prepare_run

if TYPE_CHECKING:
    import tensorflow as tf


@explain_out_of_memory()
def train(
    data: DataSource | None = None,
    *,
    config: PathLike | None = None,
    parts: Parts = NO_PARTS,
    callbacks: Sequence[Callback] = (),
    progress: bool = True,
    strategy: tf.distribute.Strategy | None = None,
    **settings: Any,
) -> Run:
    """Trains a run, or resumes the one in `workdir`. Ctrl-C saves a checkpoint and returns.

    A resumed run keeps each stored setting that neither `config` nor `settings` gives.

    Args:
        data: A dataset's name or path, an array, a pandas `DataFrame`, a tuple (examples,
            labels), or a finite `tf.data.Dataset` of examples or such tuples. None uses the
            `dataset` setting.
        config: A preset's name, or the path of a YAML file.
        parts: Custom networks, objective or priors.
        callbacks: Each receives a `Progress` at every logged step, and returns True to stop.
        progress: Whether to show a progress bar.
        strategy: The distribution strategy. None uses all local GPUs, or the hosts in TF_CONFIG.
        **settings: Any setting of docs/settings.md, such as `steps` or `workdir`.

    Returns:
        The run at its last checkpoint. Its `step` is below `config.steps` if it stopped early.

    Raises:
        ProbGANError: If a setting or the data is invalid, the run in `workdir` cannot be resumed,
            training diverges, or memory runs out.
    """
    from probgan_tf.runtime import distribute
    from probgan_tf.runtime.cluster import Cluster
    from probgan_tf.training.loop import run_training

    parsed_settings = {name: parse_setting(name, value) for name, value in settings.items()}
    overrides = collect_overrides(config, parsed_settings, parts, data)
    strategy = strategy or distribute.join_hosts()  # workers must join before any TensorFlow op
    run_config, dataset = prepare_run(overrides, data, Cluster(strategy) if strategy else None)
    run_config = make_paths_absolute(run_config)
    run_training(run_config, dataset, strategy, parts, callbacks, progress)
    run = Run(run_config.workdir, parts, dataset)
    # A worker other than the chief may have no run directory.
    if RunDirectory(run.path).list_checkpoints():
        _ = run.checkpoint  # reads it now, before further training can replace it
    return run


def load(path: PathLike, parts: Parts = NO_PARTS) -> Run:
    """Opens a trained run.

    Args:
        path: A run directory, which opens at its newest checkpoint, a checkpoint file, or a
            generators file from `Run.export`.
        parts: Needed only for a custom latent prior, or for layers that Keras cannot deserialise.

    Returns:
        The run, with its checkpoint already read.

    Raises:
        ProbGANError: If `path` has no readable checkpoint.
    """
    run = Run(path, parts)
    _ = run.checkpoint  # raises now if there is none
    return run


@explain_out_of_memory()
def score(
    samples: DataSource,
    reference: DataSource,
    *,
    num: int = DEFAULT_OPTIONS.num,
    seed: int = DEFAULT_OPTIONS.seed,
    features: str = DEFAULT_OPTIONS.features,
    feature_weights: PathLike = DEFAULT_OPTIONS.feature_weights,
    data_dir: PathLike = DEFAULT_OPTIONS.data_dir,
    figure: bool = DEFAULT_OPTIONS.figure,
    held_out: DataSource | None = None,
    target: str = DEFAULT_OPTIONS.target,
) -> dict[str, Any]:
    """Evaluates samples from any model against real data.

    Args:
        samples: The generated examples, in any form that `train` accepts as data.
        reference: The real examples, in the same forms, or an .npz file with `mu` and `sigma`.
        num: The maximum number of samples, and of reference examples. Larger sets are subsampled.
        seed: The seed that selects the subset of `samples`.
        features: The feature extractor for images: "inception", "inception_torchvision", "dinov2"
            or "resnet18".
        feature_weights: A local copy of the extractor's weights. Empty downloads them once.
        data_dir: The TensorFlow Datasets directory. Empty uses its default.
        figure: Whether to draw image samples beside their nearest reference images, or the
            columns of a table.
        held_out: For a table, real rows that the model was not trained on. `reference` then
            holds those that it was trained on.
        target: For a table, the column whose prediction measures utility.

    Returns:
        The metrics, under the keys of docs/evaluation.md. With `figure`, the key "figure" holds
        a Pillow image.

    Raises:
        ProbGANError: If an argument is invalid, a set is unreadable or has fewer than 2 examples,
            their shapes differ, the extractor's weights are unavailable, or memory runs out.
    """
    from probgan_tf.evaluation.generative import evaluate_samples

    options = EvaluationOptions(num, seed, features, feature_weights, data_dir, figure, target)
    return evaluate_samples(samples, reference, options, held_out)
