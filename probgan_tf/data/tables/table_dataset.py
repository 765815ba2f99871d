"""Builds the dataset of a data frame, with a new transform or with that of a trained run."""

import dataclasses
import functools
import logging
from collections.abc import Collection, Iterable, Mapping

import numpy as np
import pandas as pd

from probgan_tf.config.choices import ColumnType, DataKind
from probgan_tf.data.dataset import Dataset
from probgan_tf.data.labels import UNLABELLED, UNLABELLED_NAMES
from probgan_tf.data.tables.dependencies import derive_dependent_columns
from probgan_tf.data.tables.detection import Column, fit_column
from probgan_tf.data.tables.formats import UNKNOWN_LABEL, ValueKind, format_label
from probgan_tf.data.tables.transform import TableTransform
from probgan_tf.data.transforms import select_float_dtype
from probgan_tf.errors import ConfigError, DataError, LimitError, format_unknown_name
from probgan_tf.runtime import memory
from probgan_tf.storage.files import hash_value

MAX_COLUMN_COUNT = 2000
_BYTES_PER_CELL = 24  # the frame, its values and their fields

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, kw_only=True)
class TableDataset(Dataset):
    """Its `examples` are the float64 values [row, column] that `table` encodes."""

    table: TableTransform

    @property
    def example_shape(self) -> tuple[int, ...]:
        return self.table.shape

    @functools.cached_property
    def transform(self) -> TableTransform:
        return self.table

    @functools.cached_property
    def fingerprint(self) -> str:
        labels = [(column.name, list(column.format.labels)) for column in self.table.columns]
        return hash_value([Dataset(self.examples, self.kind).fingerprint, labels])

    @functools.cached_property
    def _fields(self) -> tuple[np.ndarray, np.ndarray]:
        return self.table.encode_fields(self.examples, np, np.random.default_rng(0))

    def get_normalized_examples(self, indices: np.ndarray) -> np.ndarray:
        options, scores = self._fields
        return np.asarray(self.table.expand_fields(options[indices], scores[indices]))

    def format_summary(self) -> str:
        return f"{len(self.examples):,} rows of {len(self.table.columns):,} columns"


def index_columns(frame: pd.DataFrame) -> dict[str, pd.Series]:
    """Returns the columns of `frame` by the text of their names.

    Raises:
        DataError: If `frame` is empty, or its names are nested or repeated.
    """
    if frame.empty:
        raise DataError(f"The table has {len(frame)} rows and {frame.shape[1]} columns. Add data.")
    if frame.columns.nlevels > 1:
        raise DataError("The table has several header levels. Give each column a single name.")
    names = frame.columns.map(format_label)
    if names.has_duplicates:
        name = names[names.duplicated()][0]
        raise DataError(f"Several columns are named {name!r}. Give each a unique name.")
    columns = (
        pd.Series(series.to_numpy(), name=series.name)
        if isinstance(series.dtype, pd.SparseDtype)
        else series
        for _, series in frame.items()
    )
    return dict(zip(names, columns, strict=True))


def split_label_column(
    frame: pd.DataFrame, label_column: str
) -> tuple[pd.DataFrame, np.ndarray, tuple[str, ...]]:
    """Returns the other columns of `frame`, each row's label, and the class names.

    Raises:
        ConfigError: If there is no such column.
    """
    columns = index_columns(frame)
    if label_column not in columns:
        raise ConfigError(format_unknown_name("`label_column`", label_column, columns))
    codes, cells = pd.factorize(columns[label_column])
    names = [format_label(cell) for cell in cells.tolist()]
    class_names = sorted({name for name in names if name.lower() not in ("", *UNLABELLED_NAMES)})
    label_by_name = {name: label for label, name in enumerate(class_names)}
    labels = np.array([*(label_by_name.get(name, UNLABELLED) for name in names), UNLABELLED])
    return frame.drop(columns=columns[label_column].name), labels[codes], tuple(class_names)


def fit_table(
    frame: pd.DataFrame, given_types: Mapping[str, ColumnType], is_array: bool = False
) -> TableDataset:
    """Returns `frame` with a transform fitted to it. `given_types` override the detected ones.

    Raises:
        ProbGANError: If `frame` is invalid or too large, or `given_types` do not fit it.
    """
    series_by_name = index_columns(frame)
    if len(series_by_name) > MAX_COLUMN_COUNT:
        raise LimitError(
            f"The table has {len(series_by_name):,} columns, and the limit is "
            f"{MAX_COLUMN_COUNT:,}. Drop some, or train on numbers with `column_types=none`."
        )
    memory.require_memory(
        _BYTES_PER_CELL * frame.size, f"A table of {frame.size:,} cells", "Give fewer rows."
    )
    for name in given_types.keys() - series_by_name.keys():
        raise ConfigError(format_unknown_name("column in `column_types`", name, series_by_name))
    columns, values = [], np.empty(frame.shape, order="F")
    for index, (name, series) in enumerate(series_by_name.items()):
        label = frame.columns[index : index + 1].tolist()[0]
        column, values[:, index] = fit_column(
            label if isinstance(label, str | int) else name,
            series,
            given_types.get(name),
        )
        columns.append(column)
    if all(column.is_omitted for column in columns):
        raise DataError(
            "Every column is an identifier or free text, so there is nothing to model. To model "
            f"one as categories, give `column_types={columns[0].name}=category`."
        )
    array_dtype = select_float_dtype(frame.to_numpy()).name if is_array else ""
    table = TableTransform(derive_dependent_columns(columns, values, given_types), array_dtype)
    return TableDataset(values, DataKind.TABLE, table=table)


def require_columns(names: Collection[str], required_names: Iterable[str]) -> None:
    """Raises DataError unless `names` include `required_names`."""
    if absent := [name for name in required_names if name not in names]:
        raise DataError(
            f"The table lacks the columns {absent[:10]}. It has {list(names)[:20]}. Columns are "
            "matched by name, so give a table with the names of the training data."
        )


def match_table(frame: pd.DataFrame, table: TableTransform, warn: bool = True) -> TableDataset:
    """Returns the columns of `frame` that `table` names, in its order. Others are ignored.

    With `warn`, it logs each column that has labels that `table` lacks.

    Raises:
        DataError: If a modelled column is absent, or has cells of another kind.
    """
    series_by_name = index_columns(frame)
    modelled = {
        index: format_label(column.name)
        for index, column in enumerate(table.columns)
        if not column.is_omitted
    }
    require_columns(series_by_name, modelled.values())
    values = np.full((len(frame), len(table.columns)), np.nan, order="F")
    for index, name in modelled.items():
        column, series = table.columns[index], series_by_name[name]
        values[:, index] = column.format.convert_to_values(series)
        if warn:
            _warn_of_unknown_labels(column, series, values[:, index])
    return TableDataset(values, DataKind.TABLE, table=table)


def _warn_of_unknown_labels(column: Column, series: pd.Series, values: np.ndarray) -> None:
    if column.format.kind is ValueKind.LABEL and (is_unknown := values == UNKNOWN_LABEL).any():
        _log.warning(
            "In %d rows, %s has a category that the training data lacks, such as %r. The networks "
            "get no value for those cells.",
            is_unknown.sum(),
            column.name,
            series.iloc[int(is_unknown.argmax())],
        )
