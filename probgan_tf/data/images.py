"""Crops, resizes and converts images to uint8 pixels of one size."""

import statistics
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageOps

from probgan_tf.config.schema import MIN_IMAGE_SIZE

type Size = tuple[int, int]  # width, height
type TargetSize = int | Size  # an exact size, the size of a square, AUTO_SIZE or NATIVE_SIZE

# Both values are hashed into cache keys, so they never change.
AUTO_SIZE = 0  # a square that suits training; it is the default of the `image_size` setting
NATIVE_SIZE = -1  # the most common size of the source's images

_STANDARD_IMAGE_SIZES = (28, 32, 48, 64)
_UINT16_TO_UINT8_DIVISOR = 257


def select_image_size(native_sizes: Sequence[Size], target_size: TargetSize) -> Size:
    """Returns the size that `target_size` means for images of `native_sizes`."""
    if isinstance(target_size, tuple):
        return target_size
    if target_size == NATIVE_SIZE:
        return statistics.mode(native_sizes)
    image_size = _select_auto_size(native_sizes) if target_size == AUTO_SIZE else target_size
    return image_size, image_size


def _select_auto_size(native_sizes: Sequence[Size]) -> int:
    """Keeps the size of small equal squares, or else rounds the median down to a standard size."""
    short_edges, long_edges = np.sort(native_sizes, axis=1).T
    are_equal_squares = short_edges.min() == long_edges.max()
    if are_equal_squares and MIN_IMAGE_SIZE <= short_edges[0] <= max(_STANDARD_IMAGE_SIZES):
        return int(short_edges[0])
    candidates = [size for size in _STANDARD_IMAGE_SIZES if size <= np.median(short_edges)]
    return max(candidates, default=min(_STANDARD_IMAGE_SIZES))


def convert_image(image: Image.Image, size: Size, channel_count: int) -> np.ndarray:
    """Returns `image` composited onto white, centre-cropped and resized, as uint8 HWC pixels."""
    if image.mode.startswith("I"):  # 16 bits, which `convert` would clip
        scaled = np.rint(np.asarray(image) / _UINT16_TO_UINT8_DIVISOR)
        image = Image.fromarray(scaled.clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        background = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(background, image.convert("RGBA"))
    image = image.convert("L" if channel_count == 1 else "RGB")
    if image.size != size:
        image = ImageOps.fit(image, size, Image.Resampling.LANCZOS)
    return np.asarray(image).reshape(get_image_shape(size, channel_count))


def get_image_shape(size: Size, source_channel_count: int) -> tuple[int, int, int]:
    """Returns the HWC shape of an image that is converted to `size`, which drops any alpha."""
    width, height = size
    return height, width, min(source_channel_count, 3)


def to_pil_image(pixels: np.ndarray) -> Image.Image:
    """Returns uint8 HWC `pixels` as a Pillow image."""
    return Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)


def convert_pixels(pixels: np.ndarray, size: Size) -> np.ndarray:
    """Like `convert_image`, for uint8 HWC `pixels` with 1, 3 or 4 channels."""
    shape = get_image_shape(size, pixels.shape[-1])
    if pixels.shape == shape:
        return pixels
    return convert_image(to_pil_image(pixels), size, shape[-1])
