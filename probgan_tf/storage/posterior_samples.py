"""Thinning and storage of the posterior samples drawn after burn-in.

The retained steps depend only on the current step, not on the run's length, so every checkpoint
holds an evenly spaced set, and a run can be extended.
"""

from collections.abc import Mapping

import numpy as np

from probgan_tf.config.choices import PosteriorSelection
from probgan_tf.config.components import PosteriorConfig
from probgan_tf.errors import RunError
from probgan_tf.storage.array_groups import ArrayGroup, add_prefix
from probgan_tf.storage.checkpoints import Checkpoint

type Arrays = Mapping[str, np.ndarray]

_GROUP = ArrayGroup.POSTERIOR_SAMPLES


def is_retained(sample_step: int, current_step: int, config: PosteriorConfig) -> bool:
    """Returns whether a run at `current_step` retains the sample from `sample_step`."""
    if not config.max_sample_count:
        return False
    spacing = config.min_spacing
    while spacing * config.max_sample_count < (1 - config.burn_in_fraction) * current_step:
        spacing *= 2
    return sample_step % spacing == 0 and sample_step > config.burn_in_fraction * current_step


def read_posterior_samples(checkpoint: Checkpoint) -> dict[int, Arrays]:
    """Returns the posterior samples of `checkpoint` by step, oldest first."""
    steps = {int(key.partition("/")[0]) for key in checkpoint.get_group(_GROUP)}
    return {step: checkpoint.get_group(f"{_GROUP}/{step}") for step in sorted(steps)}


def flatten_posterior_samples(samples: Mapping[int, Arrays]) -> dict[str, np.ndarray]:
    """Returns `samples` under their checkpoint keys: the inverse of `read_posterior_samples`."""
    flattened: dict[str, np.ndarray] = {}
    for step, arrays in samples.items():
        flattened |= add_prefix(f"{_GROUP}/{step}", arrays)
    return flattened


def list_snapshot_steps(checkpoint: Checkpoint) -> list[int]:
    """Returns the steps of the posterior samples that precede `checkpoint`, newest first."""
    return [step for step in reversed(read_posterior_samples(checkpoint)) if step < checkpoint.step]


def list_snapshots(checkpoint: Checkpoint, group: ArrayGroup) -> list[Arrays]:
    """Returns the latest arrays of `group`, then those of each earlier sample, newest first."""
    prefixes = [group, *(f"{_GROUP}/{step}/{group}" for step in list_snapshot_steps(checkpoint))]
    return [checkpoint.get_group(prefix) for prefix in prefixes]


def list_generator_snapshots(checkpoint: Checkpoint, posterior: PosteriorSelection) -> list[Arrays]:
    """Returns the generators' snapshots that `posterior` selects, newest first.

    Raises:
        RunError: If the run trained no generators, or a generators file omits the selected ones.
    """
    if not checkpoint.config.task.has_generators:
        raise RunError("This run has `labels_only`, so it trained no generators to sample.")
    snapshots = list_snapshots(checkpoint, ArrayGroup.SAMPLING_GENERATORS)
    if posterior == PosteriorSelection.LATEST:
        return snapshots[:1]
    if checkpoint.is_generators_file and len(snapshots) == 1:
        raise RunError(
            "This generators file holds no posterior samples. Omit `posterior`, or export a run "
            "that has some with `posterior=all`."
        )
    return snapshots
