"""Finds the columns that another column determines."""

import dataclasses
from collections.abc import Collection, Sequence

import numpy as np

from probgan_tf.config.choices import ColumnType
from probgan_tf.data.tables.detection import Column
from probgan_tf.data.tables.encodings import DerivedEncoding, NumberEncoding, convert_to_keys
from probgan_tf.data.tables.formats import ValueKind

_SCREENED_ROW_COUNT = 1000  # they reject nearly all pairs, so that few need a pass over all rows
_MIN_CONFIRMING_ROWS = 10  # with fewer, a dependency could be chance


def derive_dependent_columns(
    columns: Sequence[Column], values: np.ndarray, fixed_names: Collection[str]
) -> list[Column]:
    """Returns `columns`, with each that is a function of another replaced by a lookup.

    `values` are [row, column]. The columns in `fixed_names` keep their encodings.
    """
    columns = list(columns)
    subset = convert_to_keys(values[:: max(1, len(values) // _SCREENED_ROW_COUNT)])
    distinct_counts = [len(np.unique(column_values)) for column_values in values.T]
    # A parent has at least as many distinct values as its child, so no chain can form.
    pending = [
        index
        for index in np.argsort(np.negative(distinct_counts), kind="stable").tolist()
        if distinct_counts[index] > 1 and not columns[index].is_omitted
    ]
    while pending:
        parent = pending.pop(0)
        ordered = subset[np.argsort(subset[:, parent], kind="stable")]
        is_tie, changes = ordered[1:, parent] == ordered[:-1, parent], ordered[1:] != ordered[:-1]
        is_candidate = ~changes[is_tie].any(0)
        if distinct_counts[parent] > len(values) / 2:  # its few ties reject little
            is_candidate &= _is_monotonic(ordered) | (changes.sum(0) < distinct_counts)
        for child in [index for index in pending if is_candidate[index]]:
            if columns[child].name in fixed_names:
                continue
            is_label = columns[child].format.kind is ValueKind.LABEL
            if encoding := _fit_lookup(parent, values[:, parent], values[:, child], is_label):
                columns[child] = Column(columns[child].format, ColumnType.DERIVED, encoding)
                columns[parent] = _restrict_support(columns[parent], encoding.keys)
                pending.remove(child)
    return columns


def _is_monotonic(keys: np.ndarray) -> np.ndarray:
    return np.asarray((keys[1:] >= keys[:-1]).all(0) | (keys[1:] <= keys[:-1]).all(0))


def _fit_lookup(
    parent: int, parent_values: np.ndarray, child_values: np.ndarray, is_label: bool
) -> DerivedEncoding | None:
    """Returns the function from parent to child, if the rows confirm that there is one.

    They confirm it by repeating a parent's value, or by being in the same order in both columns.
    """
    child_keys = convert_to_keys(child_values)
    keys, first_rows, groups, group_sizes = np.unique(
        convert_to_keys(parent_values), return_index=True, return_inverse=True, return_counts=True
    )
    results = child_keys[first_rows]
    if not np.array_equal(results[groups], child_keys):
        return None
    # A child that is nearly constant agrees with any parent, so its mode confirms nothing.
    distinct, counts = np.unique(child_keys, return_counts=True)
    is_informative = results != distinct[counts.argmax()]
    present = results[np.isfinite(keys)]
    has_intervals = np.sum(present[1:] != present[:-1]) < len(distinct) <= len(keys) // 2
    is_ordered = has_intervals if is_label else _is_monotonic(present)
    if np.sum((group_sizes - (not is_ordered))[is_informative]) < _MIN_CONFIRMING_ROWS:
        return None
    return DerivedEncoding(parent, keys, results)


def _restrict_support(column: Column, keys: np.ndarray) -> Column:
    """Limits a numeric parent to `keys`, since only they have a known child."""
    if not isinstance(encoding := column.encoding, NumberEncoding):
        return column
    support = np.setdiff1d(keys, encoding.keys)
    return dataclasses.replace(column, encoding=dataclasses.replace(encoding, support=support))
