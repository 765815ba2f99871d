"""Chooses the type of each column, and fits its encoding."""

import dataclasses
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import scipy  # it loads each submodule on first use

from probgan_tf.config.choices import ColumnType
from probgan_tf.data.blocks import iterate_blocks
from probgan_tf.data.tables.encodings import (
    CategoryEncoding,
    Encoding,
    NumberEncoding,
    OmittedEncoding,
    find_grid,
)
from probgan_tf.data.tables.formats import ColumnFormat, ValueKind
from probgan_tf.data.tables.identifiers import is_identifier_name, select_text_type
from probgan_tf.errors import ConfigError

_MAX_SUPPORT_SIZE = 20_000
_MAX_LEVEL_COUNT = 32  # a numeric column with more distinct values is not a category
_MIN_ROWS_PER_LEVEL = 10
_MIN_SPIKE_ROWS = (5, 20)  # between these, 5% of the rows
_SPIKE_RATIO = 3  # of a spike's count to its neighbours'
_SPIKED_FRACTION = 0.05
_MAX_UNSEEN_FRACTION = 0.01  # below it, samples take only the values of the training data
_OUTLIER_SCORE = 8  # standard deviations
_TAIL_SCORE = 5
_TESTED_SCORES = np.linspace(-2, 2, 9)
_MAX_NORMAL_DEVIATION = 0.3
_MAX_INSPECTED_ROWS = 20_000
_NEGLIGIBLE_STEP = 1e-3  # of the standard deviation


@dataclasses.dataclass(frozen=True)
class Column:
    """Everything that a run stores about one column."""

    format: ColumnFormat
    type: ColumnType
    encoding: Encoding

    @property
    def name(self) -> str:
        return str(self.format.name)

    @property
    def is_omitted(self) -> bool:
        return isinstance(self.encoding, OmittedEncoding)


class _NumberProfile:
    """The statistics of `values` that select a type. They were stored as `dtype`."""

    def __init__(self, values: np.ndarray, dtype: str) -> None:
        self.numbers = values[~np.isnan(values)]
        self.distinct, self.counts = np.unique(self.numbers, return_counts=True)
        float_size = {"float16": 2, "float32": 4, "float[pyarrow]": 4}.get(dtype.lower(), 8)
        self.grid = find_grid(self.distinct, float_size) if len(self.distinct) else (0, 1)

    def find_spikes(self) -> np.ndarray:
        """Returns the values that are much more frequent than their neighbours on the grid."""
        step, scale = self.grid
        is_adjacent = np.diff(self.distinct) < 1.5 * step / scale
        below = np.append(0, self.counts[:-1] * is_adjacent)
        above = np.append(self.counts[1:] * is_adjacent, 0)
        neighbour_counts = (below + above) / 2
        neighbour_counts[[0, -1]] *= 2  # the extremes have one neighbour
        min_count = np.clip(_SPIKED_FRACTION * len(self.numbers), *_MIN_SPIKE_ROWS)
        indices = np.flatnonzero(
            self.counts >= np.maximum(min_count, _SPIKE_RATIO * neighbour_counts)
        )
        order = np.argsort(-self.counts[indices], kind="stable")
        return np.asarray(
            self.distinct[indices[order][: min(_MAX_LEVEL_COUNT, len(self.counts) - 1)]]
        )

    def select_type(self) -> ColumnType:
        """Returns the type of a numeric column that is not an identifier."""
        level_count, row_count = len(self.distinct), len(self.numbers)
        if self.distinct.tolist() == [0, 1]:
            return ColumnType.BOOLEAN
        if level_count <= np.clip(row_count / _MIN_ROWS_PER_LEVEL, 1, _MAX_LEVEL_COUNT):
            return ColumnType.CATEGORY
        if np.isin(self.numbers, self.find_spikes()).mean() >= _SPIKED_FRACTION:
            return ColumnType.SPIKED
        if self.is_integer:
            return ColumnType.INTEGER
        scores = (self.numbers - self.numbers.mean()) / self.numbers.std()
        is_asymmetric = abs(np.mean(scores * scores * scores)) > 1
        is_skewed = np.abs(scores).max() > (_TAIL_SCORE if is_asymmetric else _OUTLIER_SCORE)
        if self.is_rounded:  # measurements, whose relations are simplest between normal scores
            deviations = np.quantile(scores, scipy.special.ndtr(_TESTED_SCORES)) - _TESTED_SCORES
            is_skewed |= np.abs(deviations).max() > _MAX_NORMAL_DEVIATION
        return ColumnType.SKEWED if is_skewed else ColumnType.CONTINUOUS

    @property
    def is_integer(self) -> bool:
        return bool(self.grid[0]) and self.grid[1] == 1

    @property
    def is_rounded(self) -> bool:
        return bool(self.grid[0] / self.grid[1] > _NEGLIGIBLE_STEP * self.numbers.std())


def _select_label_type(column_format: ColumnFormat, profile: _NumberProfile) -> ColumnType:
    labels = [column_format.labels[index] for index in profile.distinct.astype(int)]
    if labels and all(isinstance(label, bool) for label in labels):
        return ColumnType.BOOLEAN
    texts = pd.Series(list(map(str, labels)), dtype=object)
    return select_text_type(str(column_format.name), texts, profile.counts)


def fit_column(
    name: str | int, series: pd.Series, given_type: ColumnType | None
) -> tuple[Column, np.ndarray]:
    """Returns the column for `series`, and its values. `given_type` overrides the detected type.

    Raises:
        ConfigError: If `given_type` does not fit the cells.
        DataError: If a cell is invalid.
    """
    column_format = ColumnFormat.from_series(name, series)
    values = column_format.convert_to_values(series)
    kind, profile = column_format.kind, _NumberProfile(values, column_format.dtype)
    if kind is ValueKind.LABEL:
        column_type = _select_label_type(column_format, profile)
    elif kind is not ValueKind.NUMBER:
        column_type = ColumnType.DATE
    elif profile.is_integer and is_identifier_name(str(name), profile.counts):
        column_type = ColumnType.IDENTIFIER
    else:
        column_type = profile.select_type()
    column_type = given_type or column_type
    if column_type in (ColumnType.IDENTIFIER, ColumnType.TEXT):
        column = _omit_column(column_format, column_type, profile.distinct)
        return column, np.full(len(values), np.nan)
    _validate_type(column_format, column_type, profile)
    if column_type in (ColumnType.CATEGORY, ColumnType.BOOLEAN) or len(profile.distinct) < 2:
        is_quantity = kind is not ValueKind.LABEL and given_type is not ColumnType.CATEGORY
        categories = CategoryEncoding.fit(values, column_format.is_ordered, is_quantity)
        return Column(column_format, column_type, categories), values
    is_linear = column_type is ColumnType.CONTINUOUS
    # Good-Turing: values seen once estimate the probability of a value that was never seen.
    is_support_fixed = np.sum(profile.counts == 1) < _MAX_UNSEEN_FRACTION * len(profile.numbers)
    encoding = NumberEncoding.fit(
        values,
        np.zeros(0) if is_linear else profile.find_spikes(),
        profile.grid,
        is_linear,
        bool(is_support_fixed and len(profile.distinct) <= _MAX_SUPPORT_SIZE),
    )
    return Column(column_format, column_type, encoding), values


def _validate_type(
    column_format: ColumnFormat, column_type: ColumnType, profile: _NumberProfile
) -> None:
    kind = column_format.kind
    is_valid = {
        ColumnType.CATEGORY: True,
        ColumnType.BOOLEAN: len(profile.distinct) <= 2,
        ColumnType.DATE: kind not in (ValueKind.LABEL, ValueKind.NUMBER),
        ColumnType.INTEGER: kind is ValueKind.NUMBER and profile.is_integer,
    }.get(column_type, kind is not ValueKind.LABEL)
    if not is_valid:
        raise ConfigError(
            f"`column_types` makes {column_format.name!r} {column_type}, but that column has "
            f"{len(profile.distinct):,} distinct values of dtype {column_format.dtype} that do not "
            "fit this type. Convert its cells, or choose another type."
        )


def _omit_column(
    column_format: ColumnFormat, column_type: ColumnType, distinct: np.ndarray
) -> Column:
    labels, dtype = column_format.labels, column_format.dtype
    is_number = column_format.kind is ValueKind.NUMBER and not column_format.text_dtype
    encoding = OmittedEncoding()
    if column_type is ColumnType.TEXT:
        dtype = "float64" if is_number else dtype if column_format.is_text else "str"
    elif is_number:
        encoding = OmittedEncoding(int(distinct.max(initial=0)) + 1)
        dtype = re.sub(r"(8|16|32)", "64", dtype)  # the new numbers may overflow a narrower dtype
    elif "int" in dtype.lower():  # the original codes are too long for float64, and these are not
        encoding = OmittedEncoding(1)
    else:
        encoding = OmittedEncoding(1, _find_unused_prefix(list(map(str, labels))))
        dtype = dtype if column_format.is_text else "str"
    return Column(
        ColumnFormat(column_format.name, dtype, ValueKind.NUMBER if is_number else ValueKind.LABEL),
        column_type,
        encoding,
    )


def _find_unused_prefix(labels: Sequence[str]) -> str:
    prefix = "synthetic-"
    while any(label.startswith(prefix) for label in labels):
        prefix += "x"
    return prefix


def are_columns_continuous(vectors: np.ndarray) -> bool:
    """Returns whether each column of `vectors` is constant, or continuous and not rounded.

    It finds missing values and outliers in all rows, and inspects a subset for everything else.
    """
    rows = np.asarray(vectors[:: -(-len(vectors) // _MAX_INSPECTED_ROWS)], np.float64)
    mean, stddev = rows.mean(0), (rows - rows[0]).std(0)
    limits = _OUTLIER_SCORE * stddev + 1e-9 * np.abs(mean)
    if not all((np.abs(block - mean) <= limits).all() for block in iterate_blocks(vectors)):
        return False
    for index in np.flatnonzero(stddev):
        profile = _NumberProfile(rows[:, index], str(vectors.dtype))
        if profile.is_rounded or profile.select_type() is not ColumnType.CONTINUOUS:
            return False
    return True
