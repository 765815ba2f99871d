"""Checkpoint files: one .npz of plain arrays, with a JSON header."""

import contextlib
import dataclasses
import json
import logging
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from probgan_tf.config.choices import DataKind
from probgan_tf.config.schema import SETTINGS, Config
from probgan_tf.errors import ConfigError, ProbGANError, RunError
from probgan_tf.storage import migrations
from probgan_tf.storage.array_groups import ArrayGroup, select_group
from probgan_tf.storage.files import atomic_write, sync_directory
from probgan_tf.storage.run_directory import RunDirectory

type GroupFilter = Collection[ArrayGroup] | None  # None selects every array

_log = logging.getLogger(__name__)


class CorruptCheckpointError(RunError):
    """The file is truncated, corrupt or not a checkpoint."""


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """The content of one checkpoint file.

    Attributes:
        selection_score_by_protocol: A best checkpoint's score, by the evaluation protocol's hash.
        networks: The Keras configs of custom networks, by their names in `Parts`.
        scalars: The step's training scalars, in case the run was killed before it logged them.
        is_generators_file: Whether it has only what sampling needs; see `storage.generators_file`.
    """

    config: Config
    step: int
    data_kind: DataKind
    example_shape: tuple[int, ...]
    data_fingerprint: str
    arrays: Mapping[str, np.ndarray]
    selection_score_by_protocol: Mapping[str, float] = dataclasses.field(default_factory=dict)
    networks: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    scalars: Mapping[str, float] = dataclasses.field(default_factory=dict)
    is_generators_file: bool = False

    @property
    def has_classifier(self) -> bool:
        return self.config.task.has_labels and not self.is_generators_file

    def get_group(self, prefix: str) -> dict[str, np.ndarray]:
        """Returns the arrays under `prefix/`, by the rest of their keys."""
        return select_group(self.arrays, prefix)


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    """Writes `checkpoint` atomically in the current format. Raises RunError on failure."""
    with atomic_write(path) as file:
        serialize_checkpoint(checkpoint, file)
    sync_directory(path.parent)  # the rename must be durable before older checkpoints are deleted


def serialize_checkpoint(checkpoint: Checkpoint, file: BinaryIO) -> None:
    """Writes `checkpoint` to the open `file` in the current format."""
    header = {
        "format_version": migrations.FORMAT_VERSION,
        "config": dataclasses.asdict(checkpoint.config),
        "step": checkpoint.step,
        "data_kind": checkpoint.data_kind,
        "example_shape": checkpoint.example_shape,
        "data_fingerprint": checkpoint.data_fingerprint,
        "merit": checkpoint.selection_score_by_protocol,
        "networks": checkpoint.networks,
        "scalars": checkpoint.scalars,
        "is_generators_file": checkpoint.is_generators_file,
        "array_count": len(checkpoint.arrays),
    }
    # Compression is too slow for the checkpoints that training writes.
    save = np.savez_compressed if checkpoint.is_generators_file else np.savez
    save(file, allow_pickle=False, header=json.dumps(header), **checkpoint.arrays)


def read_checkpoint(
    path: Path, groups: GroupFilter = None, *, verify_all: bool = True
) -> Checkpoint:
    """Reads the arrays of `groups` in the current format.

    The checksum of each array that is read is verified, and with `verify_all` that of every array.

    Raises:
        CorruptCheckpointError: If the file fails its checksums, or is not a checkpoint.
        RunError: If a newer release wrote it.
    """
    with path.open("rb") as file:
        try:
            archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
            return _parse_archive(archive, groups, path, verify_all)
        except ProbGANError, MemoryError:
            raise
        except Exception as error:  # zipfile raises many types on corrupt bytes
            raise CorruptCheckpointError(
                f"{path} is corrupt or is not a checkpoint ({error}). Give a run directory, "
                "or another file from its checkpoints directory."
            ) from error


def _parse_archive(archive: Any, groups: GroupFilter, path: Path, verify_all: bool) -> Checkpoint:
    header = json.loads(archive["header"].item())
    if (format_version := header["format_version"]) > migrations.FORMAT_VERSION:
        raise RunError(
            f"{path} has format version {format_version}, and this release reads up to "
            f"{migrations.FORMAT_VERSION}. Upgrade probgan_tf."
        )
    keys = [key for key in archive if key != "header"]
    if (verify_all and archive.zip.testzip()) or len(keys) != header["array_count"]:
        raise ValueError("a checksum or the array count does not match")
    arrays = {key: archive[key] for key in keys if groups is None or key.split("/")[0] in groups}
    header = migrations.migrate_header(header)
    return Checkpoint(
        config=_parse_config(header["config"], path),
        step=header["step"],
        data_kind=DataKind(header["data_kind"]),
        example_shape=tuple(header["example_shape"]),
        data_fingerprint=header["data_fingerprint"],
        arrays=migrations.migrate_arrays(arrays, format_version),
        selection_score_by_protocol=header["merit"],
        networks=header["networks"],
        scalars=header["scalars"],
        is_generators_file=header["is_generators_file"],
    )


def _parse_config(settings: Mapping[str, Any], path: Path) -> Config:
    try:
        if unknown_names := sorted(settings.keys() - SETTINGS.keys()):
            raise ConfigError(f"Unknown settings: {', '.join(unknown_names)}.")
        return Config(**settings)
    except ConfigError as error:
        raise RunError(
            f"{path} is intact, but this release cannot use its settings. {error} "
            "A newer release probably wrote it, so upgrade probgan_tf."
        ) from None


def read_stored_config(run_directory: RunDirectory) -> Config | None:
    """Returns the settings in the newest checkpoint of `run_directory`, or None for a new run.

    Raises:
        RunError: If `run_directory` is a generators file, or has one in place of a checkpoint.
    """
    root = run_directory.root
    # A run that stopped before its first save may still have left a best checkpoint.
    paths = [*run_directory.list_checkpoints(), *run_directory.best.list_checkpoints()]
    for path in [root] if root.is_file() else paths:
        with contextlib.suppress(CorruptCheckpointError):  # `read_newest_checkpoint` reports it
            checkpoint = read_checkpoint(path, groups=(), verify_all=False)
            if checkpoint.is_generators_file:
                raise RunError(
                    f"{path} holds only generators, so training cannot resume from it. Give it as "
                    "`init_from` with another `workdir`, or resume the original run."
                )
            return checkpoint.config
    return None


def read_newest_checkpoint(
    run_directory: RunDirectory, groups: GroupFilter = None
) -> Checkpoint | None:
    """Returns the newest intact checkpoint of `run_directory`, or None if it has no checkpoint.

    Raises:
        RunError: If all of its checkpoints are corrupt.
    """
    paths = run_directory.list_checkpoints()
    for path in paths:
        try:
            return read_checkpoint(path, groups)
        except CorruptCheckpointError:
            _log.warning("%s is corrupt, so it is skipped.", path)
    if paths:
        raise RunError(
            f"Every checkpoint in {run_directory.root} is corrupt. Restore one from a backup, "
            "or train again with another `workdir`."
        )
    return None


def find_checkpoint(path: Path, groups: GroupFilter = None) -> Checkpoint:
    """Reads the checkpoint file `path`, or the newest one if `path` is a run directory.

    Raises:
        RunError: If there is no readable checkpoint.
    """
    if path.is_file():
        return read_checkpoint(path, groups)
    if checkpoint := read_newest_checkpoint(RunDirectory(path), groups):
        return checkpoint
    if path == RunDirectory(path.parent).best.root:
        raise RunError(f"No checkpoint at {path}. Train with `eval_every` to keep the best one.")
    raise RunError(
        f"No checkpoint at {path}. Give the `workdir` of a training run, "
        "or one file from its checkpoints directory."
    )


def prune_checkpoints(run_directory: RunDirectory, step: int, keep_count: int) -> None:
    """Deletes all but the `keep_count` newest checkpoints up to `step`. 0 keeps all."""
    if keep_count:
        paths = [
            path
            for path in run_directory.list_checkpoints()
            if path <= run_directory.get_checkpoint_path(step)
        ]
        for path in paths[keep_count:]:
            path.unlink()
