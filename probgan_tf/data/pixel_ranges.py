"""Infers the pixel range of an image array: the values of black and white.

A single outlier never changes the inferred range, and at prediction the range of an image never
depends on the rest of its batch. An ambiguous array raises DataError.
"""

import dataclasses
from collections.abc import Callable

import numpy as np

from probgan_tf.data.blocks import iterate_blocks
from probgan_tf.data.dataset import PixelRange
from probgan_tf.errors import DataError

_MAX_OVERSHOOT = 0.25  # as a fraction of white: resizing leaves floats slightly out of range
_MAX_STANDARDISED_VALUE = 16  # floats below this are more likely standardised than dark
_DATASET_OUTLIER_FRACTION = 1e-4
_IMAGE_OUTLIER_FRACTION = 0.01
_AMBIGUITY_FACTOR = 4  # a count between the outlier limit and this multiple of it is ambiguous
_REMEDY = "Convert the images to uint8 in [0, 255], which is never ambiguous."


@dataclasses.dataclass(frozen=True)
class _ImageStatistics:
    """Each array has one entry per image. The counts are of that image's values."""

    minimum: np.ndarray
    maximum: np.ndarray
    nonzero_count: np.ndarray
    negative_count: np.ndarray  # below 0, by more than the overshoot
    above_one_count: np.ndarray  # above 1, by more than the overshoot
    above_standardised_count: np.ndarray

    @classmethod
    def from_images(cls, images: np.ndarray) -> _ImageStatistics:
        def measure_block(block: np.ndarray) -> list[np.ndarray]:
            values = block.reshape(len(block), -1)
            masks = (
                values != 0,
                values < -_MAX_OVERSHOOT,
                values > 1 + _MAX_OVERSHOOT,
                values > _MAX_STANDARDISED_VALUE,
            )
            return [values.min(1), values.max(1), *(np.count_nonzero(mask, 1) for mask in masks)]

        block_statistics = map(measure_block, iterate_blocks(images))
        return cls(*map(np.concatenate, zip(*block_statistics, strict=True)))

    @property
    def outlier_limit(self) -> float:
        """The number of out-of-range values, over all images, that count as outliers."""
        return max(1.0, _DATASET_OUTLIER_FRACTION * float(self.nonzero_count.sum()))


def infer_training_range(images: np.ndarray) -> PixelRange:
    """Returns the pixel range of a dataset of NHWC `images`. Raises DataError if ambiguous."""
    if images.dtype.kind != "f":
        return _infer_integer_range(images)
    statistics = _ImageStatistics.from_images(images)
    pixel_range = PixelRange.UNIT
    if statistics.above_one_count.sum() > statistics.outlier_limit:
        pixel_range = PixelRange.BYTE
        _require_unambiguous_count(statistics, statistics.above_standardised_count.sum())
        _require_consistent_scale(
            statistics, statistics.above_one_count > 0, statistics.maximum > _MAX_OVERSHOOT
        )
    elif statistics.negative_count.sum() > statistics.outlier_limit:
        pixel_range = PixelRange.SIGNED
        _require_unambiguous_count(statistics, statistics.negative_count.sum())
        has_negative, is_nonzero = statistics.negative_count > 0, statistics.nonzero_count > 0
        # A bright image has no negative value, so a majority suffices.
        if has_negative[is_nonzero].mean() <= 0.5:
            _require_consistent_scale(statistics, has_negative, is_nonzero)
    _check_outliers(images, statistics, pixel_range)
    return pixel_range


def infer_prediction_range(images: np.ndarray, training_range: PixelRange) -> PixelRange:
    """Returns the pixel range that each of the NHWC `images` would have in a batch of its own.

    `training_range` resolves the cases that the values alone leave ambiguous.

    Raises:
        DataError: If a range is still ambiguous, or the images have different ranges.
    """
    if images.dtype.kind == "b":
        return PixelRange.BINARY
    if images.dtype.kind != "f" and (minima := _reduce_images(images, np.min)).min() >= 0:
        maxima = _reduce_images(images, np.max)
        if training_range is PixelRange.BINARY and (maxima == 1).any():
            raise DataError(
                f"image {np.argmax(maxima == 1)} has only the values 0 and 1, like the training "
                "images, but integers always mean [0, 255] at prediction. Convert it to bool."
            )
        if training_range is PixelRange.UNKNOWN and maxima.max() == 1:
            raise DataError(
                "the images have only the values 0 and 1, and this run does not record its "
                "pixel range. Convert them to bool if 1 is white, or else divide them by 255."
            )
        if maxima.max() > 255:
            raise _make_range_error(minima, maxima)
        return PixelRange.BYTE
    statistics = _ImageStatistics.from_images(images)
    outlier_limits = np.maximum(1, _IMAGE_OUTLIER_FRACTION * statistics.nonzero_count)
    exceeds_one = statistics.above_one_count > outlier_limits
    # An all-zero image is black in every range except the signed one.
    depends_on_range = (statistics.nonzero_count > 0) | (training_range is PixelRange.SIGNED)
    if exceeds_one.any():
        pixel_range = PixelRange.BYTE
        _require_consistent_scale(statistics, exceeds_one, depends_on_range)
        _require_unambiguous_count(statistics, statistics.above_standardised_count.sum())
    elif training_range is PixelRange.SIGNED:
        pixel_range = PixelRange.SIGNED
    elif (has_negative := statistics.negative_count > 1).any():
        pixel_range = PixelRange.SIGNED
        _require_consistent_scale(statistics, has_negative, np.ones_like(has_negative))
    else:
        pixel_range = PixelRange.UNIT
    _check_outliers(images, statistics, pixel_range)
    return pixel_range


def _infer_integer_range(images: np.ndarray) -> PixelRange:
    maxima = _reduce_images(images, np.max)
    minima = _reduce_images(images, np.min) if images.dtype.kind == "i" else np.zeros(1)
    if maxima.max() <= 1 and minima.min() == -1 and np.mean(minima == -1) > 0.5:
        return PixelRange.SIGNED
    if minima.min() < 0 or maxima.max() > 255:
        raise _make_range_error(minima, maxima)
    if maxima.max() == 1:
        return PixelRange.BINARY
    if np.count_nonzero(maxima == 1) > np.count_nonzero(maxima > 1):
        detail = f": most images have only the values 0 and 1, but image {maxima.argmax()} does not"
        raise _make_range_error(minima, maxima, detail)
    return PixelRange.BYTE


def _reduce_images(images: np.ndarray, reduce: Callable[..., np.ndarray]) -> np.ndarray:
    return np.concatenate([reduce(block, axis=(1, 2, 3)) for block in iterate_blocks(images)])


def _make_range_error(minima: np.ndarray, maxima: np.ndarray, detail: str = "") -> DataError:
    return DataError(
        f"the pixel range cannot be inferred from min={minima.min():g}, max={maxima.max():g}"
        f"{detail}. Expected values in [0, 255], [0, 1] or [-1, 1]. {_REMEDY}"
    )


def _require_unambiguous_count(statistics: _ImageStatistics, value_count: int) -> None:
    """Raises DataError if the `value_count` values that indicate a range could be outliers."""
    if value_count <= _AMBIGUITY_FACTOR * statistics.outlier_limit:
        raise _make_range_error(statistics.minimum, statistics.maximum)


def _require_consistent_scale(
    statistics: _ImageStatistics, indicates_range: np.ndarray, must_indicate_range: np.ndarray
) -> None:
    """Raises DataError unless the mask `indicates_range` includes `must_indicate_range`."""
    if (is_inconsistent := must_indicate_range & ~indicates_range).any():
        spans = (
            f"image {index} spans {statistics.minimum[index]:g} to {statistics.maximum[index]:g}"
            for index in (indicates_range.argmax(), is_inconsistent.argmax())
        )
        detail = f": the images differ in scale ({', but '.join(spans)})"
        raise _make_range_error(statistics.minimum, statistics.maximum, detail)


def _check_outliers(
    images: np.ndarray, statistics: _ImageStatistics, pixel_range: PixelRange
) -> None:
    """Raises DataError if many values are outside `pixel_range`, or any is far outside it.

    A few outliers are clipped, but a distant one is probably a missing-value code.
    """
    black, white = pixel_range.limits
    minimum, maximum = float(statistics.minimum.min()), float(statistics.maximum.max())
    if minimum < 2 * black - white or maximum > 2 * white - black:
        raise _make_range_error(statistics.minimum, statistics.maximum)
    tolerance = _MAX_OVERSHOOT * min(white, max(maximum, 1))
    lower_bound, upper_bound = black - tolerance, white + tolerance
    if minimum < lower_bound or maximum > upper_bound:
        masks = ((block < lower_bound) | (block > upper_bound) for block in iterate_blocks(images))
        if sum(map(np.count_nonzero, masks)) > _IMAGE_OUTLIER_FRACTION * images.size + 1:
            raise _make_range_error(statistics.minimum, statistics.maximum)
