"""Reads a directory or a zip archive of image files. Its subdirectories are the classes."""

import itertools
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from probgan_tf.config.choices import DataKind
from probgan_tf.data.cache import DecodedImages, decode_to_temporary_memmap, load_or_decode
from probgan_tf.data.dataset import Dataset
from probgan_tf.data.images import (
    AUTO_SIZE,
    NATIVE_SIZE,
    Size,
    TargetSize,
    convert_image,
    get_image_shape,
    select_image_size,
)
from probgan_tf.data.labels import encode_class_names
from probgan_tf.data.readers.bit_depth import check_bit_depth, has_16_bits, measure_peak
from probgan_tf.data.readers.file_index import FileIndex, open_file_index
from probgan_tf.data.splits import DataUse, select_files
from probgan_tf.errors import DataError
from probgan_tf.runtime.process_state import share_across_threads, suppress_library_warnings

MAX_PIXELS = 250_000_000  # phone cameras reach 200 million

_FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "TIFF", "GIF", "AVIF", "PPM")
# A file with one of these suffixes must decode. Any other is used only if it is an image.
IMAGE_SUFFIXES = (
    ".png",
    ".jpg",
    ".jpeg",
    ".webp",
    ".bmp",
    ".tif",
    ".tiff",
    ".gif",
    ".avif",
    ".heic",
)
_FILES_PER_TASK = 8
_MAX_PENDING_TASKS = 128
_JPEG_OVERSAMPLING = 4  # a JPEG is decoded at no less than this multiple of the target size
_EXIF_TRANSPOSED_ORIENTATION = 5  # this and all higher values swap the width and the height

type IndexSelector = Callable[[int], np.ndarray]  # maps an example count to the selected indices


class _ImageHeader(NamedTuple):
    size: Size
    is_greyscale: bool


def read_image_files(
    root: Path,
    image_size: TargetSize = AUTO_SIZE,
    *,
    use: DataUse = DataUse.TRAIN,
    detect_splits: bool = True,
    select_indices: IndexSelector | None = None,
    use_cache: bool = True,
) -> Dataset:
    """Returns the images of a directory, a zip archive or a single file, memory-mapped.

    Args:
        root: The path of the source.
        image_size: The size that the images are cropped and resized to.
        use: Selects the split.
        detect_splits: Whether `train` and `test` subdirectories are splits, not classes.
        select_indices: Selects a subset of the split to decode, which is never cached.
        use_cache: Whether to read and write the cache of decoded images.

    Raises:
        DataError: If there are no images, or any is unreadable.
    """
    with (
        open_file_index(root, is_single_file=root.suffix.lower() in IMAGE_SUFFIXES) as file_index,
        _disable_pillow_size_limit(),
        suppress_library_warnings(),
    ):
        file_names = _list_image_files(file_index)
        if not file_names:
            raise DataError(f"{root} contains no images. Expected files in {', '.join(_FORMATS)}.")
        selection = select_files(
            file_names, use, detect_splits=detect_splits, is_archive=root.is_file()
        )
        file_names = list(selection.class_name_by_file)
        if select_indices:
            file_names = [file_names[index] for index in select_indices(len(file_names))]
        labels, class_names = encode_class_names(
            [selection.class_name_by_file[name] for name in file_names]
        )

        def decode_images() -> DecodedImages:
            size, channel_count = _select_size_and_channels(file_index, file_names, image_size)
            shape = (len(file_names), *get_image_shape(size, channel_count))
            pixels = _decode_files(root, file_index, file_names, size, channel_count)
            return DecodedImages(shape, zip(pixels, labels, strict=True))

        if use_cache and not select_indices:
            has_excluded_files = bool(selection.notes)
            source_key = (root.resolve(), image_size, has_excluded_files)
            content_key = [(name, file_index.signatures[name]) for name in file_names]
            images, _ = load_or_decode(source_key, content_key, decode_images)
        else:
            images = decode_to_temporary_memmap(decode_images())
    return Dataset(
        images,
        DataKind.IMAGES,
        labels if class_names else None,
        class_names,
        files=file_names,
        held_out_split=selection.held_out_split,
        notes=selection.notes,
    )


@share_across_threads
def _disable_pillow_size_limit() -> Iterator[None]:
    """MAX_PIXELS replaces Pillow's limit, which is lower and cannot be set for one call."""
    previous_limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    yield
    Image.MAX_IMAGE_PIXELS = previous_limit


def _list_image_files(file_index: FileIndex) -> list[str]:
    """Returns the sorted names of the files that have an image suffix or an image header."""
    format_reader = _ImageReader(file_index, lambda image: image.format)
    return sorted(
        name
        for name in file_index.signatures
        if name.lower().endswith(IMAGE_SUFFIXES) or format_reader.read_file(name)
    )


def _select_size_and_channels(
    file_index: FileIndex, file_names: list[str], target_size: TargetSize
) -> tuple[Size, int]:
    """Returns the size and channel count to decode all files to, from their headers alone."""

    def read_header(image: Image.Image) -> _ImageHeader:
        width, height = image.size
        # Pillow has already applied a TIFF's orientation to its size.
        if target_size == NATIVE_SIZE and width != height and image.format != "TIFF":
            orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
            if orientation >= _EXIF_TRANSPOSED_ORIENTATION:
                width, height = height, width
        return _ImageHeader((width, height), Image.getmodebase(image.mode) == "L")

    headers = list(_ImageReader(file_index, read_header).read_files(file_names))
    if not headers:  # any size will do, since decoding reports every file as unreadable
        headers = [_ImageHeader((1, 1), is_greyscale=True)]
    size = select_image_size([header.size for header in headers], target_size)
    return size, 1 if all(header.is_greyscale for header in headers) else 3


def _decode_files(
    root: Path, file_index: FileIndex, file_names: list[str], size: Size, channel_count: int
) -> Iterator[np.ndarray]:
    """Yields the pixels of each file, and at the end raises DataError for all unreadable ones."""
    peak_values: list[float] = []  # of the 16-bit files

    def decode_image(image: Image.Image) -> np.ndarray:
        if image.width * image.height > MAX_PIXELS:
            raise ValueError(f"{image.width}x{image.height} is over {MAX_PIXELS:,} pixels")
        if image.mode in ("F", "I") and image.format == "TIFF":
            raise ValueError("its 32-bit or signed pixels have no known range")
        is_16_bit = has_16_bits(image)
        min_decoded_size = _JPEG_OVERSAMPLING * max(size)
        image.draft(None, (min_decoded_size, min_decoded_size))
        ImageOps.exif_transpose(image, in_place=True)
        if is_16_bit:
            peak_values.append(measure_peak(image))
        return convert_image(image, size, channel_count)

    reader = _ImageReader(file_index, decode_image)
    yield from reader.read_files(file_names)
    if reader.errors:
        lines = "".join(
            f"\n  {root / name}: {cause}" for name, cause in sorted(reader.errors.items())
        )
        raise DataError(f"These images are unreadable. Convert, repair or remove them:{lines}")
    check_bit_depth(root, peak_values)


class _ImageReader[Result]:
    """Applies `read_image` to image files, and collects each failure's cause in `errors`."""

    def __init__(self, file_index: FileIndex, read_image: Callable[[Image.Image], Result]) -> None:
        self._file_index, self._read_image = file_index, read_image
        self.errors: dict[str, str] = {}

    def read_file(self, name: str) -> Result | None:
        """Returns the result for the file `name`, or None if it is unreadable."""
        try:
            with self._file_index.open_file(name) as file, Image.open(file, "r", _FORMATS) as image:
                return self._read_image(image)
        except UnidentifiedImageError:
            self.errors[name] = f"its format is none of {', '.join(_FORMATS)}"
        except Exception as error:  # decoders and zipfile raise many types on corrupt bytes
            self.errors[name] = str(error)
        return None

    def read_files(self, names: list[str]) -> Iterator[Result]:
        """Reads `names` in parallel, and yields the results of the readable files in order."""
        tasks = itertools.batched(names, _FILES_PER_TASK, strict=False)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            for results in pool.map(
                lambda task: list(map(self.read_file, task)), tasks, buffersize=_MAX_PENDING_TASKS
            ):
                yield from (result for result in results if result is not None)
