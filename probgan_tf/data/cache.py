"""A disk cache of decoded images, which are then memory-mapped."""

import contextlib
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from probgan_tf.runtime.progress import track_progress
from probgan_tf.storage.files import PARTIAL_SUFFIX, atomic_write, get_cache_directory, hash_value

_DECODER_VERSION = 2  # increment it when a change to decoding gives different pixels
_STALE_PARTIAL_SECONDS = 600
_IMAGES_FILE_NAME = "images.npy"
_LABELS_FILE_NAME = "labels.npy"


class DecodedImages(NamedTuple):
    """The NHWC `shape` of a dataset, and a lazy sequence of its uint8 images and their labels."""

    shape: tuple[int, ...]
    examples: Iterable[tuple[np.ndarray, int]]


def prepare_cache_directory(source_key: object, content_key: object) -> Path:
    """Returns the cache directory for one version of a source, and evicts its other versions.

    `source_key` identifies the source, and `content_key` changes whenever its content does.
    """
    source_directory = get_cache_directory("data") / hash_value(source_key)
    directory = source_directory / hash_value((_DECODER_VERSION, content_key))
    for outdated_directory in set(source_directory.glob("*")) - {directory}:
        shutil.rmtree(outdated_directory, ignore_errors=True)
    for partial_path in directory.glob(f".*{PARTIAL_SUFFIX}"):
        with contextlib.suppress(FileNotFoundError):  # another worker may have just renamed it
            if time.time() - partial_path.stat().st_mtime > _STALE_PARTIAL_SECONDS:
                partial_path.unlink()
    return directory


def load_or_decode(
    source_key: object, content_key: object, decode_images: Callable[[], DecodedImages]
) -> tuple[np.ndarray, np.ndarray]:
    """Returns memory-mapped images and their labels, calling `decode_images` on a cache miss.

    The keys are those of `prepare_cache_directory`.
    """
    directory = prepare_cache_directory(source_key, content_key)
    images_path, labels_path = directory / _IMAGES_FILE_NAME, directory / _LABELS_FILE_NAME
    if not (images_path.exists() and labels_path.exists()):
        _write_cache_entry(decode_images(), images_path, labels_path)
    return np.asarray(np.load(images_path, mmap_mode="r")), np.load(labels_path)


def decode_to_temporary_memmap(decoded: DecodedImages) -> np.ndarray:
    """Returns `decoded` as a read-only memmap of an unlinked file, which the OS frees at exit."""
    directory = get_cache_directory("data")
    directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=directory) as file:
        _write_pixels(decoded, file)
        file.flush()
        return np.asarray(np.memmap(file, np.uint8, "r", shape=decoded.shape))


def _write_cache_entry(decoded: DecodedImages, images_path: Path, labels_path: Path) -> None:
    with atomic_write(images_path) as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": decoded.shape}
        np.lib.format.write_array_header_1_0(file, header)
        labels = _write_pixels(decoded, file)
    with atomic_write(labels_path) as file:
        np.save(file, np.array(labels, np.int64))


def _write_pixels(decoded: DecodedImages, file: IO[bytes]) -> list[int]:
    """Writes the raw pixels of `decoded` to `file`, and returns the labels."""
    labels = []
    image_count = decoded.shape[0]
    for pixels, label in track_progress(decoded.examples, "Decoding", "image", total=image_count):
        file.write(pixels.tobytes())
        labels.append(label)
    return labels
