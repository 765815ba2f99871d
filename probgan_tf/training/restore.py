"""Finds the checkpoint that a run resumes from, and checks that it matches the run."""

import logging
from collections.abc import Iterator

import numpy as np

from probgan_tf.config.schema import Config
from probgan_tf.data.dataset import Dataset
from probgan_tf.errors import RunError
from probgan_tf.models.fingerprints import find_changed_parts
from probgan_tf.models.serialization import is_same_architecture
from probgan_tf.storage.array_groups import ArrayGroup
from probgan_tf.storage.checkpoints import Checkpoint, read_newest_checkpoint, write_checkpoint
from probgan_tf.storage.run_directory import RunDirectory
from probgan_tf.training.state import TrainState

_log = logging.getLogger(__name__)


def find_checkpoint_to_resume(
    run_directory: RunDirectory, config: Config, state: TrainState, dataset: Dataset
) -> Checkpoint | None:
    """Returns the newest checkpoint of `run_directory`, or None for a new run.

    Raises:
        RunError: If the stored run has other data, labels, networks or immutable settings.
    """
    stored = read_newest_checkpoint(run_directory)
    # A run that stopped before its first save may still have left a best checkpoint.
    reference = stored or read_newest_checkpoint(run_directory.best)
    if reference and (differences := list(_find_differences(reference, config, state, dataset))):
        raise RunError(
            f"{run_directory.root} holds a run with {'; '.join(differences)}. Choose another "
            "`workdir` for a new run. To resume that one, give its data and any `parts`, and "
            "omit the settings that differ."
        )
    return stored


def archive_finished_checkpoint(
    run_directory: RunDirectory, stored: Checkpoint, config: Config
) -> None:
    """Copies `stored` to `finished/` if it ended a decay schedule that `config` extends."""
    has_decay = config.decay_share or config.instance_noise
    was_finished = stored.step == stored.config.steps
    if has_decay and was_finished and config.steps > stored.step:
        write_checkpoint(path := run_directory.finished.get_checkpoint_path(stored.step), stored)
        _log.info(
            "More steps raise the decayed learning rate and instance noise again, so samples "
            "will worsen for a while. The finished model is kept in %s.",
            path,
        )


def _find_differences(
    stored: Checkpoint, config: Config, state: TrainState, dataset: Dataset
) -> Iterator[str]:
    differences = [
        f"{name}={value}, not {getattr(config, name)}"
        for name, value in stored.config.get_immutable_settings().items()
        if value != getattr(config, name)
    ]
    if stored.data_fingerprint != dataset.fingerprint:
        differences.insert(
            0, f"other data (its dataset was {stored.config.dataset or 'in memory'})"
        )
    label_arrays = state.label_arrays
    if differences:  # they would also explain any later difference
        yield from differences
    elif not all(np.array_equal(stored.arrays[key], array) for key, array in label_arrays.items()):
        yield "other labels"
    elif not _has_same_networks(stored, state):
        yield "other networks, which probgan_tf.train takes as `parts`"
    else:
        fingerprints = stored.get_group(ArrayGroup.PART_FINGERPRINTS)
        for name in find_changed_parts(fingerprints, state.part_fingerprints):
            yield f"another custom {name}"


def _has_same_networks(stored: Checkpoint, state: TrainState) -> bool:
    has_same_parts = stored.networks.keys() == state.custom_networks.keys()
    if not (has_same_parts and is_same_architecture(stored.networks, state.custom_networks)):
        return False
    return all(
        key in stored.arrays and stored.arrays[key].shape == variable.shape
        for key, variable in state.required_variables.items()
    )
