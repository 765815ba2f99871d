"""Validates an array of vectors or images, and converts it to the layout of `Dataset`."""

import numpy as np
from numpy.typing import ArrayLike

from probgan_tf.config.choices import DataKind
from probgan_tf.data.blocks import iterate_blocks
from probgan_tf.data.cache import DecodedImages, decode_to_temporary_memmap
from probgan_tf.data.dataset import Dataset, ModelInput, PixelRange
from probgan_tf.data.images import (
    AUTO_SIZE,
    TargetSize,
    convert_pixels,
    get_image_shape,
    select_image_size,
)
from probgan_tf.data.labels import UNLABELLED, decode_strings, parse_labels
from probgan_tf.data.pixel_ranges import infer_prediction_range, infer_training_range
from probgan_tf.data.transforms import FLOAT32_MAX
from probgan_tf.errors import DataError

CHANNEL_COUNTS = (1, 3, 4)
VALID_RANKS = {DataKind.VECTORS: (1, 2), DataKind.IMAGES: (3, 4)}


def read_array(
    examples: np.ndarray,
    labels: np.ndarray | None = None,
    *,
    class_names: ArrayLike = (),
    kind: DataKind | None = None,
    image_size: TargetSize = AUTO_SIZE,
    model_input: ModelInput | None = None,
) -> Dataset:
    """Returns `examples` and `labels` as a dataset.

    Args:
        examples: Vectors, in which NaN is allowed, or NHW, NHWC or NCHW images in any pixel range.
        labels: One for each example, in any form that `parse_labels` accepts.
        class_names: The name of each integer label.
        kind: The kind of `examples`. None infers it from their rank.
        image_size: The size that images are cropped and resized to.
        model_input: The input of the trained network that the data is for, if any.

    Raises:
        DataError: If the values are invalid, or the layout or the pixel range is ambiguous. The
            message starts in lower case, for the caller to prefix with the source.
    """
    if examples.dtype.kind not in "buif":
        raise DataError(f"the array has dtype {examples.dtype}. Convert it to real numbers.")
    if examples.ndim == 0 or examples.size == 0:
        raise DataError(f"the array has shape {examples.shape}, so it has no examples.")
    if model_input and (labels is None or labels.size == 1):
        examples = _add_missing_batch_axis(examples, model_input)
    kind = kind or (DataKind.VECTORS if examples.ndim <= 2 else DataKind.IMAGES)
    if examples.ndim not in VALID_RANKS[kind]:
        raise DataError(
            f"shape {examples.shape} does not fit {kind}. Reshape vectors to "
            "[count, columns] and images to [count, height, width, channels]."
        )
    labels, label_names = parse_labels(labels, len(examples))
    names = label_names or tuple(decode_strings(np.asarray(class_names)))
    examples, labels, notes = _drop_masked_rows(examples, labels, allow_masked=model_input is None)
    if kind is DataKind.VECTORS:
        return Dataset(examples.reshape(len(examples), -1), kind, labels, names, notes=notes)
    check_finite(examples)
    examples = _convert_to_nhwc(examples)
    if model_input:
        pixel_range = infer_prediction_range(examples, model_input.pixel_range)
    else:
        pixel_range = infer_training_range(examples)
    pixels = _convert_to_uint8(examples, image_size, pixel_range)
    return Dataset(pixels, kind, labels, names, pixel_range=pixel_range, notes=notes)


def _add_missing_batch_axis(examples: np.ndarray, model_input: ModelInput) -> np.ndarray:
    """Reads one vector, or one HW, HWC or CHW image, as a batch of one."""
    shape, model_shape = examples.shape, model_input.shape
    if model_input.kind is not DataKind.IMAGES or examples.ndim != 3:
        is_single = shape == model_shape[:2] or shape == model_shape
    elif min(shape[1:]) <= max(CHANNEL_COUNTS):
        is_single = shape[-1] in CHANNEL_COUNTS
    else:
        is_single = model_shape[-1] == 3 and shape[0] == 3
        if model_shape[-1] == 3 and shape[0] == 4:
            raise DataError(
                f"shape {shape} may be one RGBA image or four greyscale images. "
                "Use [count, height, width, channels]."
            )
    return examples[None] if is_single else examples


def _drop_masked_rows(
    examples: np.ndarray, labels: np.ndarray | None, allow_masked: bool
) -> tuple[np.ndarray, np.ndarray | None, tuple[str, ...]]:
    """Returns the examples without a masked value, their labels, and a note on the others."""
    if not np.ma.is_masked(examples):
        return np.asarray(examples), labels, ()
    is_masked = np.ma.getmaskarray(examples).reshape(len(examples), -1).any(axis=1)
    summary = f"{is_masked.sum():,} of {len(examples):,} examples have masked values"
    if not allow_masked or is_masked.mean() > 0.5:
        raise DataError(
            f"{summary}, first at row {is_masked.argmax()}. Remove those rows, or impute the "
            "masked values with the array's filled() method."
        )
    labels = None if labels is None else labels[~is_masked]
    return np.asarray(examples)[~is_masked], labels, (f"{summary}, and are excluded.",)


def check_finite(examples: np.ndarray) -> None:
    """Raises DataError if `examples` have NaN, or a value that float32 cannot hold."""
    if examples.dtype.kind != "f":
        return
    limit = np.float32(FLOAT32_MAX)
    block_masks = [
        (np.abs(block) <= limit).reshape(len(block), -1).all(1)
        for block in iterate_blocks(examples)
    ]
    invalid_indices = np.flatnonzero(~np.concatenate(block_masks))
    if invalid_indices.size:
        raise DataError(
            f"{invalid_indices.size} examples contain NaN, infinity or values beyond float32, "
            f"first at row {invalid_indices[0]}. Remove those rows, or impute the values."
        )


def _convert_to_nhwc(images: np.ndarray) -> np.ndarray:
    if images.ndim == 3 and min(images.shape[1:]) > max(CHANNEL_COUNTS):
        return images[..., None]
    may_be_nchw, may_be_nhwc = images.shape[1] in CHANNEL_COUNTS, images.shape[-1] in CHANNEL_COUNTS
    if images.ndim == 3 or may_be_nchw == may_be_nhwc:
        raise DataError(
            f"the channel axis of shape {images.shape} is ambiguous. Use [count, height, "
            "width, channels] with 1, 3 or 4 channels, and a height and width above 4."
        )
    return images if may_be_nhwc else images.transpose(0, 2, 3, 1)


def _convert_to_uint8(
    images: np.ndarray, image_size: TargetSize, pixel_range: PixelRange
) -> np.ndarray:
    """Returns NHWC `images` as uint8 of `image_size`. A converted copy is memory-mapped."""
    count, height, width, channel_count = images.shape
    size = select_image_size([(width, height)], image_size)
    shape = (count, *get_image_shape(size, channel_count))
    if images.shape == shape and images.dtype == np.uint8 and pixel_range is PixelRange.BYTE:
        return images
    black, white = pixel_range.limits
    gain = 255 / (white - black)
    scaled_blocks = (
        np.rint((block.astype(np.float32) - black) * gain).clip(0, 255).astype(np.uint8)
        for block in iterate_blocks(images)
    )
    examples = (
        (convert_pixels(image, size), UNLABELLED) for block in scaled_blocks for image in block
    )
    return decode_to_temporary_memmap(DecodedImages(shape, examples))
