"""Decides whether rows become a table or vectors, and builds their dataset."""

import dataclasses
import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd

from probgan_tf.config.choices import NO_COLUMN_TYPES, ColumnType, DataKind
from probgan_tf.config.column_types import parse_column_types
from probgan_tf.data.dataset import Dataset, ModelInput
from probgan_tf.data.labels import parse_labels
from probgan_tf.data.readers.arrays import check_finite, read_array
from probgan_tf.data.tables.detection import are_columns_continuous
from probgan_tf.data.tables.formats import format_label
from probgan_tf.data.tables.table_dataset import (
    MAX_COLUMN_COUNT,
    fit_table,
    index_columns,
    match_table,
    require_columns,
    split_label_column,
)
from probgan_tf.data.tables.transform import TableTransform
from probgan_tf.errors import ConfigError, DataError

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class TableOptions:
    """How to read rows. The first two attributes are the settings of the same names.

    Attributes:
        table: A trained run's transform, whose columns the rows must have.
    """

    column_types: str = NO_COLUMN_TYPES
    label_column: str = ""
    table: TableTransform | None = None

    @property
    def text_names(self) -> set[str]:
        """The columns of a text file whose cells must not be parsed."""
        columns = self.table.columns if self.table else ()
        return {format_label(c.name) for c in columns if c.format.is_text or c.is_omitted}

    @property
    def label_names(self) -> set[str]:
        """The columns of a text file that may mix numbers and text."""
        label_types = (ColumnType.CATEGORY, ColumnType.IDENTIFIER, ColumnType.TEXT)
        types = parse_column_types(self.column_types)
        return {self.label_column, *(name for name in types if types[name] in label_types)}


def convert_frame(
    frame: pd.DataFrame,
    labels: np.ndarray | None,
    options: TableOptions,
    model_input: ModelInput | None,
    notes: Sequence[str] = (),
) -> Dataset:
    """Returns the dataset of `frame`, with `labels` or else those of the label column.

    Raises:
        ProbGANError: If `frame` is invalid, or does not fit `options` or `model_input`.
    """
    if index_names := [x for x in frame.index.names if x is not None and x not in frame.columns]:
        frame = frame.reset_index(index_names)
    labels, class_names = parse_labels(labels, len(frame))
    table, label_column = options.table, options.label_column
    # A trained classifier's inputs need no labels.
    if label_column and (not model_input or label_column in index_columns(frame)):
        frame, labels, class_names = split_label_column(frame, label_column)
    frame = _align_columns(frame, table, model_input)
    dataset: Dataset
    if table:
        _validate_array_width(frame.shape[1], table)
        dataset = match_table(frame, table, warn=model_input is not None)
    elif options.column_types == NO_COLUMN_TYPES:
        dataset = _convert_to_vectors(frame)
    else:
        dataset = fit_table(frame, parse_column_types(options.column_types))
    return dataclasses.replace(dataset, labels=labels, class_names=class_names, notes=tuple(notes))


def _align_columns(
    frame: pd.DataFrame, table: TableTransform | None, model_input: ModelInput | None
) -> pd.DataFrame:
    """Names the columns by position if they or the run's have no names, or orders them by name."""
    if not (table or model_input):
        return frame
    expected_names = (
        table.column_names if table else model_input.column_names if model_input else ()
    )
    series_by_name, positions = index_columns(frame), list(map(str, range(frame.shape[1])))
    new_names, has_names = expected_names or positions, list(series_by_name) != positions
    if has_names != bool(expected_names) and len(new_names) == len(positions):
        if list(new_names) != list(series_by_name):
            _log.warning(
                "The data or the run has no column names, so they are matched by position."
            )
        return frame.set_axis(new_names, axis=1)
    if table or not expected_names:
        return frame
    require_columns(series_by_name, expected_names)
    return pd.DataFrame({name: series_by_name[name] for name in expected_names})


def _convert_to_vectors(frame: pd.DataFrame) -> Dataset:
    for name, series in index_columns(frame).items():
        if series.dtype.kind not in "buif" or series.hasnans:
            raise DataError(
                f"Column {name!r} has missing values or is not numeric, so the table cannot be "
                "read as vectors, which `column_types=none`, the paper preset, the reversal prior "
                "and custom networks need. "
                "Encode it as numbers, or use the defaults for tables."
            )
    is_uniform = frame.dtypes.nunique() == 1 and isinstance(frame.dtypes.iloc[0], np.dtype)
    dataset = read_array(frame.to_numpy(None if is_uniform else np.float64))
    check_finite(dataset.examples)
    return dataclasses.replace(dataset, column_names=tuple(frame.columns.map(format_label)))


def _validate_array_width(column_count: int, table: TableTransform) -> None:
    if table.array_dtype and column_count != len(table.columns):
        raise DataError(
            f"The run takes examples of shape {table.sample_shape}, but got {(column_count,)}. "
            f"Give an array of shape {('count', *table.sample_shape)}."
        )


def convert_vectors(dataset: Dataset, options: TableOptions) -> Dataset:
    """Returns an array's `dataset` as a table, unless all of its columns are continuous.

    Raises:
        ProbGANError: If the array is invalid, or does not fit `options`.
    """
    if options.label_column and not options.table:
        raise ConfigError(
            "`label_column` needs a table with a header, but the data is an array. Give its labels "
            "as `labels` in an .npz file, or as (examples, labels)."
        )
    if dataset.kind is not DataKind.VECTORS:
        return dataset
    vectors, given_types = dataset.examples, parse_column_types(options.column_types)
    if options.table:
        _validate_array_width(vectors.shape[1], options.table)
        table_dataset = match_table(
            _align_columns(pd.DataFrame(vectors), options.table, None), options.table
        )
    elif options.column_types == NO_COLUMN_TYPES:
        check_finite(vectors)
        return dataset
    elif not given_types and (
        vectors.shape[1] > MAX_COLUMN_COUNT or are_columns_continuous(vectors)
    ):
        check_finite(vectors)
        return dataclasses.replace(dataset, keeps_range=True)
    else:
        frame = pd.DataFrame(vectors, dtype=None if vectors.dtype.kind == "f" else np.float64)
        table_dataset = fit_table(frame, given_types, is_array=True)
    return dataclasses.replace(
        table_dataset, labels=dataset.labels, class_names=dataset.class_names, notes=dataset.notes
    )
