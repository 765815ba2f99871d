"""Overwrite protection: an output is replaced only if probgan wrote it and it is unmodified.

Beside each output NAME, the hidden manifest `.NAME.probgan` records its kind and checksums.
"""

import contextlib
import enum
import hashlib
import itertools
import json
import logging
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from probgan_tf.errors import ConfigError
from probgan_tf.storage.files import atomic_write, make_partial_path, make_write_error

if TYPE_CHECKING:
    from PIL.Image import Image

_log = logging.getLogger(__name__)


class OutputKind(enum.StrEnum):
    """An output replaces only its own kind, so samples never replace prepared training data."""

    SAMPLES = "samples"
    FIGURE = "a figure"
    PREDICTIONS = "predictions"
    PREPARED_DATA = "prepared data"
    EXPORT = "an export"
    REPORT = "a report"
    CONFIG = "settings"


class OverwriteError(ConfigError):
    """Writing an output would overwrite a file that probgan did not write, or a modified one."""


def check_replaceable(path: Path, kind: OutputKind) -> list[str]:
    """Returns the checksums of the files at `path`.

    Raises:
        OverwriteError: Unless `path` is absent, empty or an unmodified output of `kind`.
    """
    path = path.resolve()
    recorded_checksums = _read_manifest(path, kind)
    checksums = []
    for name, file in _list_files(path).items():
        # Without a manifest no checksum can match, so a large file is not read.
        checksum = _compute_checksum(name, file) if recorded_checksums and file.is_file() else None
        if checksum is None or checksum not in recorded_checksums:
            cause = "is not recorded as"
            if recorded_checksums:
                cause = "was added or edited after probgan wrote"
            raise OverwriteError(
                f"{file} {cause} {kind} there, so it will not be replaced. "
                "Choose another output path, or move or delete it."
            )
        checksums.append(checksum)
    return checksums


def is_unmodified(path: Path, kind: OutputKind) -> bool:
    """Returns whether `path` holds an output of `kind`, exactly as it was written."""
    try:
        return bool(check_replaceable(path, kind))
    except OverwriteError:
        return False


def preserve_unless_replaceable(path: Path, kind: OutputKind) -> None:
    """Renames `path` to a backup unless it is replaceable, for outputs whose path is fixed."""
    try:
        check_replaceable(path, kind)
    except OverwriteError:
        candidates = (path.with_stem(f"{path.stem}.backup-{index}") for index in itertools.count(1))
        backup_path = path.rename(next(itertools.filterfalse(Path.exists, candidates)))
        _log.info("%s may contain your edits, so it is kept as %s.", path, backup_path.name)


@contextlib.contextmanager
def write_file(path: Path, kind: OutputKind) -> Iterator[BinaryIO]:
    """Yields a file that atomically replaces `path`, and records it as an output of `kind`.

    Raises:
        OverwriteError: If `path` is not replaceable, either before or after the block.
        RunError: If writing fails.
    """
    path = path.resolve()
    if path.is_dir():
        raise OverwriteError(f"{path} is a directory. Give the path of a file.")
    check_replaceable(path, kind)
    with atomic_write(path) as file:
        yield file
        file.flush()
        _write_manifest(path, kind, {"": Path(file.name)})


def write_png(image: Image, path: Path) -> None:
    """Writes `image` to `path` as a figure, through `write_file`."""
    with write_file(path, OutputKind.FIGURE) as file:
        image.save(file, "PNG")


@contextlib.contextmanager
def write_directory(path: Path, kind: OutputKind) -> Iterator[Path]:
    """Yields a staging directory, whose files replace those of `path` once all are written.

    It raises the errors of `write_file`.
    """
    path = path.resolve()
    if path.is_file():
        raise OverwriteError(f"{path} is a file. Give the path of a directory.")
    check_replaceable(path, kind)
    # Stage inside `path`: it may be a mount point, and a rename cannot cross file systems.
    staging_directory = make_partial_path(path)
    try:
        staging_directory.mkdir(parents=True)
        yield staging_directory
        new_files = _list_files(staging_directory)
        _write_manifest(path, kind, new_files)
        for name, file in _list_files(path).items():
            if name not in new_files:
                file.unlink()
        for name, file in new_files.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            file.replace(path / name)
    except OSError as error:
        raise make_write_error(path, error.strerror or error) from error
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)


def _list_files(path: Path) -> dict[str, Path]:
    """Returns the files at `path` by relative name, except hidden ones, which are never changed."""
    if not path.is_dir():
        is_empty = not path.exists() or (path.is_file() and not path.stat().st_size)
        return {} if is_empty else {"": path}
    files: dict[str, Path] = {}
    for directory, subdirectories, names in path.walk():
        subdirectories[:] = [name for name in subdirectories if not name.startswith(".")]
        prefix = os.path.relpath(directory, path)
        files |= {
            f"{prefix}/{name}": directory / name for name in names if not name.startswith(".")
        }
    return files


def _compute_checksum(name: str, path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.sha256(os.fsencode(name))).hexdigest()[:32]


def _get_manifest_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.probgan")


def _read_manifest(path: Path, kind: OutputKind) -> set[str]:
    try:
        return set(json.loads(_get_manifest_path(path).read_bytes())[kind.name])
    except OSError, ValueError, KeyError, TypeError:
        return set()


def _write_manifest(path: Path, kind: OutputKind, new_files: Mapping[str, Path]) -> None:
    """Records the old files too, so that the manifest stays valid if the process is killed."""
    checksums = check_replaceable(path, kind)
    checksums += itertools.starmap(_compute_checksum, new_files.items())
    # If only the output directory itself is writable, it has no manifest and is never replaced.
    if os.access(path.parent, os.W_OK):
        with atomic_write(_get_manifest_path(path)) as file:
            file.write(json.dumps({kind.name: checksums}).encode())
