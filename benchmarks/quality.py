"""Evaluates the defaults, the DCGAN and the `paper` preset during training, at width 32.

    .venv/bin/python -m benchmarks.quality --dataset=cifar10 --workdir=runs/quality

The metrics use torchvision's Inception-v3. Each run's metrics and last preview are stored in
--workdir, and a finished run is not repeated. Any other flag is passed to bin/train.
"""

import argparse
import functools
import json
import math
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from benchmarks import harness
from probgan_tf.data.loading import read_dataset
from probgan_tf.runtime.startup import start_tensorflow
from probgan_tf.storage.array_groups import INFERENCE_GROUPS
from probgan_tf.storage.checkpoints import read_checkpoint
from probgan_tf.storage.files import hash_value
from probgan_tf.storage.run_directory import RunDirectory

if TYPE_CHECKING:
    from probgan_tf.evaluation.reference import Reference

# The `paper` preset does not flip images, but a --flip given for the defaults would override it.
_PRESET_FLAGS = {
    "defaults": [],
    "dcgan": ["--architecture=dcgan"],
    "paper": ["--config=paper", "--noflip"],
}

type Record = dict[str, float]  # the metrics of one checkpoint


@functools.cache
def _load_reference(source: str, image_size: int, data_dir: str, sample_count: int) -> Reference:
    from probgan_tf.evaluation.feature_extractors.registry import load_feature_extractor
    from probgan_tf.evaluation.reference import Reference

    dataset = read_dataset(source, image_size, data_dir)
    return Reference(dataset, load_feature_extractor("inception_torchvision"), sample_count)


def evaluate_checkpoint(path: Path, reference: str, sample_count: int) -> Record:
    """Evaluates the checkpoint at `path` against the dataset `reference`, as bin/evaluate does."""
    from probgan_tf.evaluation.sample_stream import SampleStream
    from probgan_tf.evaluation.scoring import compute_metrics
    from probgan_tf.inference.sampling import SampleGenerator

    checkpoint = read_checkpoint(path, INFERENCE_GROUPS)
    image_size, data_dir = checkpoint.example_shape[0], checkpoint.config.data_dir
    metrics, _ = compute_metrics(
        SampleStream.from_generator(SampleGenerator.from_checkpoint(checkpoint), sample_count, 0),
        _load_reference(reference, image_size, data_dir, sample_count),
    )
    return {
        "distance": metrics.frechet_distance,
        "recall": metrics.recall or 0,
        "coverage": metrics.coverage or 0,
        "collapsed": sum(bool(generator.collapsed) for generator in metrics.generators),
    }


def measure_learning_curve(
    path_prefix: Path, flags: list[str], steps: list[int], reference: str, sample_count: int
) -> list[Record]:
    """Trains one run, unless its results are cached, and returns a record for each of `steps`.

    Args:
        path_prefix: The start of the paths of the cached records and of the last preview.
        flags: The flags of bin/train.
        steps: The steps to evaluate, in increasing order.
        reference: The dataset to evaluate against.
        sample_count: The number of samples in each evaluation.
    """
    cache_key = hash_value((flags, steps, reference, sample_count))[:8]
    cache_path = Path(f"{path_prefix}-{cache_key}.json")
    if not cache_path.exists():
        with tempfile.TemporaryDirectory(dir=path_prefix.parent) as workdir:
            run_directory = RunDirectory(Path(workdir))
            harness.run_command(
                "train",
                f"--workdir={workdir}",
                f"--steps={steps[-1]}",
                f"--checkpoint_every={math.gcd(*steps)}",
                "--keep_checkpoints=0",
                *flags,
            )
            step_times = harness.read_step_times(run_directory.root)
            records = []
            for step in steps:
                checkpoint_path = run_directory.get_checkpoint_path(step)
                metrics = evaluate_checkpoint(checkpoint_path, reference, sample_count)
                records.append({"step": step, "seconds": step_times[step], **metrics})
            run_directory.preview_path.replace(cache_path.with_suffix(".png"))
        cache_path.write_text(json.dumps(records))
    return list(json.loads(cache_path.read_text()))


def _print_preset_rows(preset: str, curves: Sequence[Sequence[Record]]) -> None:
    """Prints one row for each step, which summarises the seeds that reached it."""
    records = [record for curve in curves for record in curve]
    for step in sorted({record["step"] for record in records}):
        step_records = [record for record in records if record["step"] == step]
        values = {key: [record[key] for record in step_records] for key in records[0]}
        harness.print_table_row(
            preset,
            f"{step:,}",
            f"{np.mean(values['seconds']):.0f}",
            ", ".join(f"{distance:.1f}" for distance in values["distance"]),
            f"{np.mean(values['recall']):.3f}",
            f"{np.mean(values['coverage']):.3f}",
            sum(values["collapsed"]),
        )


def _plot_curves(curves_by_preset: Mapping[str, Sequence[Sequence[Record]]], path: Path) -> None:
    figure = Figure(figsize=(6.4, 3.8), layout="constrained")
    axes = figure.subplots()
    for color_index, (preset, curves) in enumerate(curves_by_preset.items()):
        for curve in curves:
            seconds = [record["seconds"] for record in curve]
            distances = [record["distance"] for record in curve]
            (line,) = axes.plot(seconds, distances, f"C{color_index}.-")
        line.set_label(preset)
    axes.set(xlabel="Seconds of training", ylabel="FID (torchvision)", ylim=0)
    axes.grid(alpha=0.3)
    axes.legend(title="One line per seed")
    figure.savefig(path, dpi=110)


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--dataset", required=True)
    parser.add_argument("--workdir", type=Path, required=True)
    parser.add_argument("--reference", help="the images to evaluate against; default: --dataset")
    parser.add_argument("--presets", nargs="+", choices=_PRESET_FLAGS, default=list(_PRESET_FLAGS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument(
        "--marks", type=int, nargs="+", default=[500, 750, 3000], help="the steps to evaluate"
    )
    parser.add_argument(
        "--long", type=int, nargs="+", default=[], help="further steps, for the first seed only"
    )
    parser.add_argument("--num", type=int, default=2000, help="the samples in each evaluation")
    return parser


def main() -> None:
    arguments, train_flags = _build_parser().parse_known_args()
    arguments.workdir.mkdir(parents=True, exist_ok=True)
    os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] = "true"  # this process shares the GPU with bin/train
    start_tensorflow()
    harness.print_table_header(
        "Settings", "Steps", "Seconds", "Distance, by seed", "Recall", "Coverage", "Collapsed"
    )
    curves_by_preset = {}
    for preset in arguments.presets:
        flags = [f"--dataset={arguments.dataset}", "--width=32", *train_flags]
        curves = []
        for seed in arguments.seeds:
            further_steps = arguments.long if seed == arguments.seeds[0] else []
            curves.append(
                measure_learning_curve(
                    arguments.workdir / f"{preset}-{seed}",
                    [*flags, *_PRESET_FLAGS[preset], f"--seed={seed}"],
                    sorted(arguments.marks + further_steps),
                    arguments.reference or arguments.dataset,
                    arguments.num,
                )
            )
        _print_preset_rows(preset, curves)
        curves_by_preset[preset] = curves
    _plot_curves(curves_by_preset, arguments.workdir / "distance.png")


if __name__ == "__main__":
    main()
