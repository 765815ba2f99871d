"""Converts between a table's values and named tensors, inside an exported graph."""

import types
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from probgan_tf.data.tables.detection import Column
from probgan_tf.data.tables.encodings import OmittedEncoding
from probgan_tf.data.tables.formats import UNKNOWN_LABEL, ValueKind, format_label
from probgan_tf.data.tables.transform import TableTransform

COLUMN_PREFIX = "column/"  # keeps a column's name apart from the other outputs


def _search_sorted(keys: np.ndarray, values: tf.Tensor) -> tf.Tensor:
    return tf.searchsorted(keys, values, out_type=tf.int64)


# The `xp` of a transform. TensorFlow's NumPy API lacks `searchsorted`, and rounds in two steps.
GRAPH_NUMPY = types.SimpleNamespace(
    **vars(tf.experimental.numpy) | {"searchsorted": _search_sorted, "round": tf.round}
)


def _convert_labels(column: Column) -> tf.Tensor:
    labels = [x if isinstance(x, str) else format_label(x) for x in column.format.labels]
    return tf.constant([label.encode(errors="surrogateescape") for label in labels], tf.string)


def _build_column_tensor(column: Column, values: tf.Tensor) -> tf.Tensor:
    encoding, is_label = column.encoding, column.format.kind is ValueKind.LABEL
    if isinstance(encoding, OmittedEncoding) and encoding.first_number is not None:
        numbers = encoding.first_number + tf.range(tf.size(values, tf.int64))
        return encoding.prefix + tf.as_string(numbers) if is_label else tf.cast(numbers, tf.float64)
    if not is_label:
        return values
    indices = tf.cast(tf.where(tf.math.is_nan(values), np.float64(-1), values), tf.int64)
    return tf.gather(tf.concat([[""], _convert_labels(column)], 0), indices + 1)


def build_table_outputs(table: TableTransform, values: tf.Tensor) -> dict[str, tf.Tensor]:
    """Returns a tensor for each column of `values`, or `examples` if the data was an array."""
    tensors = {
        f"{COLUMN_PREFIX}{column.name}": _build_column_tensor(column, values[:, index])
        for index, column in enumerate(table.columns)
    }
    if table.array_dtype:
        return {"examples": tf.cast(tf.stack(list(tensors.values()), 1), table.array_dtype)}
    return tensors


def build_input_spec(table: TableTransform) -> Any:
    """Returns the spec of a classifier's input: an array, or a dictionary of modelled columns."""
    if table.array_dtype:
        return tf.TensorSpec([None, len(table.columns)], table.array_dtype, "examples")
    return {
        column.name: tf.TensorSpec(
            [None],
            tf.string if column.format.kind is ValueKind.LABEL else tf.float64,
            f"column_{index}",  # a column's own name may be invalid in a graph
        )
        for index, column in enumerate(table.columns)
        if not column.is_omitted
    }


def _convert_to_values(column: Column, cells: tf.Tensor) -> tf.Tensor:
    if column.format.kind is not ValueKind.LABEL:
        return cells
    cells = tf.strings.strip(cells)
    is_match = cells[:, None] == tf.concat([tf.strings.strip(_convert_labels(column)), [""]], 0)
    candidates = np.append(np.arange(len(column.format.labels)), np.nan)
    values = tf.gather(candidates, tf.argmax(tf.cast(is_match, tf.int8), 1))
    return tf.where(tf.reduce_any(is_match, 1), values, np.float64(UNKNOWN_LABEL))


def convert_table_inputs(table: TableTransform, inputs: Any) -> tf.Tensor:
    """Returns the values [row, column] of `inputs`, which match `build_input_spec`."""
    if isinstance(inputs, Mapping):
        values = {
            c.name: _convert_to_values(c, inputs[c.name]) for c in table.columns if c.name in inputs
        }
        zeros = tf.zeros_like(next(iter(values.values())))
        return tf.stack([values.get(column.name, zeros) for column in table.columns], 1)
    return tf.cast(inputs, tf.float64)
