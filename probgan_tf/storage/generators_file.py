"""The generators file: a compact, portable checkpoint with only what sampling needs."""

import dataclasses
import re
from pathlib import Path
from typing import Any

import numpy as np

from probgan_tf.config.choices import PosteriorSelection, is_builtin_dataset
from probgan_tf.config.schema import PATH_SETTINGS, Config
from probgan_tf.storage import outputs
from probgan_tf.storage.array_groups import ArrayGroup, add_prefix
from probgan_tf.storage.checkpoints import Checkpoint, serialize_checkpoint
from probgan_tf.storage.posterior_samples import (
    flatten_posterior_samples,
    list_generator_snapshots,
    list_snapshot_steps,
)

GENERATOR_PART_NAMES = ("generator", "shared_generator", "latent_prior")
# Trainable weights only: statistics and correlation roots need their full precision.
_KERNEL_NAME = re.compile(r".*/(kernel|weight_\d+)")
_MIN_FLOAT16_SIZE = 4096  # smaller arrays would save little


def is_generators_path(path: Path) -> bool:
    """Returns whether an export to `path` is a generators file, and not a SavedModel directory."""
    return path.suffix.lower() == ".npz" and not path.is_dir()


def write_generators_file(
    checkpoint: Checkpoint, output_path: Path, posterior: PosteriorSelection
) -> None:
    """Writes the generators of `checkpoint` that `posterior` selects to `output_path`.

    Raises:
        RunError: If `checkpoint` lacks those generators, or writing fails.
        OverwriteError: If `output_path` holds anything but an unmodified earlier export.
    """
    latest, *earlier = (
        add_prefix(ArrayGroup.SAMPLING_GENERATORS, _convert_kernels(dict(snapshot)))
        for snapshot in list_generator_snapshots(checkpoint, posterior)
    )
    earlier_steps = list_snapshot_steps(checkpoint)[: len(earlier)]
    arrays = latest | flatten_posterior_samples(dict(zip(earlier_steps, earlier, strict=True)))
    groups = [ArrayGroup.TRANSFORM, ArrayGroup.GROUND_TRUTH]
    if checkpoint.config.conditional:
        groups.append(ArrayGroup.CLASSES)
    for group in groups:
        arrays |= add_prefix(group, checkpoint.get_group(group))
    fingerprints = _select_generator_parts(checkpoint.get_group(ArrayGroup.PART_FINGERPRINTS))
    compact = dataclasses.replace(
        checkpoint,
        config=_remove_paths(checkpoint.config),
        arrays=arrays | add_prefix(ArrayGroup.PART_FINGERPRINTS, fingerprints),
        selection_score_by_protocol={},
        networks=_remove_bytecode(_select_generator_parts(dict(checkpoint.networks))),
        scalars={},
        is_generators_file=True,
    )
    with outputs.write_file(output_path, outputs.OutputKind.EXPORT) as file:
        serialize_checkpoint(compact, file)


def _convert_kernels(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Returns `arrays` with each large kernel as float16, unless that would overflow."""
    return arrays | {
        name: array.astype(np.float16)
        for name, array in arrays.items()
        if _KERNEL_NAME.fullmatch(name) and array.size >= _MIN_FLOAT16_SIZE
        if np.abs(array).max() <= np.finfo(np.float16).max
    }


def _select_generator_parts[Value](values: dict[str, Value]) -> dict[str, Value]:
    return {name: value for name, value in values.items() if name in GENERATOR_PART_NAMES}


def _remove_paths(config: Config) -> Config:
    empty_paths: dict[str, Any] = dict.fromkeys(PATH_SETTINGS, "")
    if is_builtin_dataset(config.dataset):
        del empty_paths["dataset"]
    return dataclasses.replace(config, **empty_paths)


def _remove_bytecode(keras_config: Any) -> Any:
    """Empties the code of Lambda layers, which is never loaded and names its source file."""
    if isinstance(keras_config, list):
        return list(map(_remove_bytecode, keras_config))
    if not isinstance(keras_config, dict):
        return keras_config
    if keras_config.get("class_name") == "__lambda__":
        return keras_config | {"config": keras_config["config"] | {"code": ""}}
    return {key: _remove_bytecode(value) for key, value in keras_config.items()}
