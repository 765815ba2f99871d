"""Reads a `tf.data.Dataset` into memory once, so that the batch order depends only on the step."""

import sys
from typing import Any

import numpy as np

from probgan_tf.data.readers.arrays import CHANNEL_COUNTS
from probgan_tf.errors import DataError

MAX_BYTES = 8 * 10**9
_READ_BATCH_SIZE = 512


def is_tf_dataset(source: object) -> bool:
    """Returns whether `source` is a `tf.data.Dataset`, without importing TensorFlow."""
    tf = sys.modules.get("tensorflow")
    return tf is not None and isinstance(source, tf.data.Dataset)


def read_tf_dataset(pipeline: Any) -> tuple[np.ndarray, ...]:
    """Returns (examples,) or (examples, labels) from a `pipeline` of single examples or batches.

    Raises:
        DataError: If it is empty, infinite, too large, or yields anything else.
    """
    import tensorflow as tf

    element_spec = pipeline.element_spec
    specs = element_spec if isinstance(element_spec, tuple) else (element_spec,)
    if len(specs) > 2 or not all(isinstance(spec, tf.TensorSpec) for spec in specs):
        raise DataError(
            f"The tf.data.Dataset yields {element_spec}. Map it to examples, or to "
            "(example, label)."
        )
    if pipeline.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise DataError("The tf.data.Dataset is infinite. Remove repeat(): training repeats it.")
    batches = pipeline if _is_batched(specs[0].shape) else pipeline.batch(_READ_BATCH_SIZE)
    array_batches, byte_count = [], 0
    try:
        for batch in batches:
            arrays = [np.asarray(tensor) for tensor in tf.nest.flatten(batch)]
            array_batches.append(arrays)
            byte_count += arrays[0].nbytes
            if byte_count > MAX_BYTES:
                raise DataError(
                    f"The tf.data.Dataset exceeds {MAX_BYTES:,} bytes. Remove any repeat(), or "
                    "give the path of an image directory or a .npy, which streams from disk."
                )
        columns = [np.concatenate(column) for column in zip(*array_batches, strict=True)]
    except (tf.errors.InvalidArgumentError, ValueError) as error:
        raise DataError(
            f"Cannot read the tf.data.Dataset. Its examples must all have one shape. {error}"
        ) from None
    if not columns:
        raise DataError("The tf.data.Dataset is empty. Give one with examples.")
    return tuple(column.astype(bytes) if column.dtype == object else column for column in columns)


def _is_batched(shape: Any) -> bool:
    is_image = shape.rank == 3 and shape[-1] in CHANNEL_COUNTS
    if is_image or (shape.rank in (0, 1) and shape.is_fully_defined()):
        return False
    if shape.rank == 4 or (shape.rank in (2, 3) and shape[0] is None):
        return True
    raise DataError(
        f"Elements of shape {shape} may be examples or batches. Call unbatch() on batches, and "
        "give examples a static shape, which for images is [height, width, channels]."
    )


def sort_if_tf_dataset(source: Any) -> Any:
    """Returns a `tf.data.Dataset` as arrays sorted by content, and any other `source` unchanged.

    A pipeline that shuffles then has the same fingerprint each time, so its run can resume.
    """
    if not is_tf_dataset(source):
        return source
    columns = read_tf_dataset(source)
    order = np.arange(len(columns[0]))
    for column in reversed(columns):
        rows = np.ascontiguousarray(column).reshape(len(column), -1)
        keys = rows.view(f"V{rows[0].nbytes}").ravel()
        order = order[np.argsort(keys[order], kind="stable")]
    return tuple(column[order] for column in columns)
