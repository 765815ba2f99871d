"""File utilities: atomic writes, strict JSON, cache paths and keys, and .npz listings."""

import contextlib
import hashlib
import json
import os
import uuid
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from probgan_tf.errors import RunError

PARTIAL_SUFFIX = ".partial"

PathLike = str | os.PathLike[str]


def make_write_error(path: Path, cause: object) -> RunError:
    """Returns the error for a write to `path` that failed with `cause`."""
    return RunError(
        f"Cannot write {path}: {cause}. Existing files are unchanged. Free some disk space "
        "or choose another path, then retry."
    )


def make_partial_path(directory: Path) -> Path:
    """Returns a unique hidden path in `directory` for incomplete output."""
    return directory / f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}"


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Yields a file that replaces `path` once it is complete and synced to disk.

    Raises:
        RunError: If writing fails. An existing `path` is then unchanged.
    """
    partial_path = make_partial_path(path.parent)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial_path.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial_path.replace(path)
    except OSError as error:
        raise make_write_error(path, error.strerror or error) from error
    finally:
        with contextlib.suppress(OSError):
            partial_path.unlink()


def sync_directory(directory: Path) -> None:
    """Flushes the entries of `directory` to disk, on file systems that support it."""
    descriptor = os.open(directory, os.O_RDONLY)
    with contextlib.suppress(OSError):
        os.fsync(descriptor)
    os.close(descriptor)


def replace_non_finite(record: Mapping[str, Any]) -> dict[str, Any]:
    """Returns `record` with NaN and infinity, which JSON lacks, as None at any depth."""
    return dict(json.loads(json.dumps(record), parse_constant=lambda _: None))


def get_cache_directory(name: str) -> Path:
    """Returns the subdirectory `name` of the user's cache, for files that can be recomputed."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "probgan_tf", name)


def hash_value(value: object) -> str:
    """Returns a short hexadecimal hash of the repr of `value`, for use as a cache key."""
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:24]


def list_npz_keys(path: Path) -> set[str]:
    """Returns the array keys of the .npz at `path`, or an empty set if it is not one."""
    try:
        with zipfile.ZipFile(path) as archive:
            return {name.removesuffix(".npy") for name in archive.namelist()}
    except OSError, zipfile.BadZipFile:
        return set()
