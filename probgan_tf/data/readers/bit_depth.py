"""Detects 16-bit files that hold 14 bits or fewer, and so would be read as nearly black."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from probgan_tf.errors import DataError

_PEAK_QUANTILE = 0.99  # of the nonzero values, which ignores hot pixels
# For a bit depth, the fraction of the 16-bit files that may fit in it just by being dark.
_MAX_DARK_FRACTIONS = {12: 0.1, 14: 0.99}


def has_16_bits(image: Image.Image) -> bool:
    """Returns whether the file of `image` has 16 bits per channel.

    Call it before decoding, which reduces colour images to 8 bits and discards the raw mode.
    """
    raw_modes = (str(tile.args) for tile in getattr(image, "tile", ()))
    return image.mode.startswith("I") or any(re.search(r";16[BLN]", mode) for mode in raw_modes)


def measure_peak(image: Image.Image) -> float:
    """Returns a high quantile of the nonzero values of a 16-bit `image`, or NaN if it has none."""
    if image.mode.startswith("I"):
        values = np.asarray(image)
    else:  # decoding kept only the high byte, so count the low one as nonzero
        values = np.asarray(image.convert("RGB")).max(axis=-1).astype(np.uint16) * 256 + 1
    return float(np.quantile(values[values > 0], _PEAK_QUANTILE)) if values.any() else np.nan


def check_bit_depth(root: Path, peaks: Sequence[float]) -> None:
    """Raises DataError if the `peaks` of the 16-bit files in `root` suggest fewer bits."""
    for bit_count, max_fraction in _MAX_DARK_FRACTIONS.items():
        dark_count = sum(peak < 2**bit_count for peak in peaks)
        if dark_count > max_fraction * len(peaks):
            raise DataError(
                f"{dark_count:,} of the {len(peaks):,} 16-bit images in {root} stay below "
                f"{2**bit_count:,} of 65,535, so they would be read as nearly black. They probably "
                f"hold {bit_count} bits or fewer. Scale them to the full range ({bit_count} bits: "
                f"multiply by {2 ** (16 - bit_count)}), or save them with 8 bits."
            )
