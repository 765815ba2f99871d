"""Reads a .npy or an .npz as a memory map if it is large, and writes prepared data."""

import shutil
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from probgan_tf.data.cache import prepare_cache_directory
from probgan_tf.data.dataset import Dataset, ModelInput
from probgan_tf.data.images import AUTO_SIZE, NATIVE_SIZE, TargetSize
from probgan_tf.data.readers.arrays import VALID_RANKS, read_array
from probgan_tf.data.readers.file_index import MAX_ARCHIVE_BYTES, check_archive_size
from probgan_tf.errors import ConfigError, DataError
from probgan_tf.storage import outputs
from probgan_tf.storage.files import atomic_write
from probgan_tf.storage.outputs import OutputKind

_MAX_IN_MEMORY_BYTES = 256 << 20  # a larger array in an .npz is extracted to the cache
_PREPARED_KEY = "prepared"  # marks images that already have their training size
_OPTIONAL_KEYS = ("labels", "class_names", _PREPARED_KEY)


def read_array_file(
    path: Path, image_size: TargetSize, model_input: ModelInput | None = None
) -> Dataset:
    """Like `read_array`, for the .npy or .npz at `path`. It never unpickles anything."""
    try:
        examples, options = _load_arrays(path)
        is_prepared = options.pop(_PREPARED_KEY, False)
        if is_prepared and image_size == AUTO_SIZE:
            image_size = NATIVE_SIZE
        return read_array(examples, image_size=image_size, model_input=model_input, **options)
    except DataError as error:
        raise DataError(f"{path}: {error}") from None


def _load_arrays(path: Path) -> tuple[np.ndarray, dict[str, Any]]:
    """Returns the examples, and the kind and optional arrays of an .npz."""
    try:
        content = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(content, np.ndarray):
            return content, {}
        with content:
            kinds = [kind for kind in VALID_RANKS if kind in content]
            if len(kinds) != 1:
                raise DataError(
                    f"it needs either `images` or `vectors`, but has {content.files[:10]}. "
                    "Save it as np.savez(path, images=...) or np.savez(path, vectors=...)."
                )
            options = {key: content[key] for key in _OPTIONAL_KEYS if key in content}
            return _load_npz_member(content, kinds[0], path), {"kind": kinds[0], **options}
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        cause = str(error)
        if "pickled" in cause:  # NumPy assumes that any unknown format is a pickle
            cause = "it is in another format"
        elif "object" in cause.lower():
            cause = "it contains Python objects"
        raise DataError(
            f"this is not a valid numeric .npy or .npz: {cause}. Save a numeric "
            "array with np.save or np.savez, or give an image directory."
        ) from None


def _load_npz_member(archive: Any, key: str, path: Path) -> np.ndarray:
    check_archive_size(archive.zip, path, MAX_ARCHIVE_BYTES)
    member = archive.zip.getinfo(f"{key}.npy")
    if member.file_size <= _MAX_IN_MEMORY_BYTES:
        return np.asarray(archive[key])
    cache_directory = prepare_cache_directory(path.resolve(), (member.file_size, member.CRC))
    extracted_path = cache_directory / "array.npy"
    if not extracted_path.exists():
        with archive.zip.open(member) as source, atomic_write(extracted_path) as file:
            shutil.copyfileobj(source, file)
    return np.asarray(np.load(extracted_path, mmap_mode="r"))


def validate_prepared_path(output_path: Path) -> None:
    """Raises ConfigError unless `out` is an .npz path that `write_prepared_dataset` may replace."""
    if output_path.suffix.lower() != ".npz":
        raise ConfigError(f"`out={output_path}` must name an .npz file.")
    outputs.check_replaceable(output_path, OutputKind.PREPARED_DATA)


def write_prepared_dataset(dataset: Dataset, output_path: Path) -> None:
    """Writes `dataset` to `out`, as an .npz that `read_array_file` reads without resizing."""
    arrays = {dataset.kind.value: dataset.examples, _PREPARED_KEY: np.array(True)}
    if dataset.labels is not None:
        arrays |= {"labels": dataset.labels, "class_names": np.array(dataset.class_names, str)}
    with outputs.write_file(output_path, OutputKind.PREPARED_DATA) as file:
        np.savez(file, allow_pickle=False, **arrays)
