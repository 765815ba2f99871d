"""Converts a column between its pandas dtype and float64 values, in which NaN means missing."""

import dataclasses
import datetime
import enum
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from probgan_tf.data.readers.table_cells import parse_text_column
from probgan_tf.errors import DataError

type Label = str | int | float | bool

UNKNOWN_LABEL = -1.0  # the value of a label that the format does not have
_EPOCH = pd.Timestamp(0).as_unit("us")
_SECOND = pd.Timedelta(1, "s").as_unit("us")
_NUMBER_TYPES = ("integer", "floating", "mixed-integer-float", "decimal")  # of `infer_dtype`
_MAX_EXACT_INTEGER = 2**53
_FLOAT32_DTYPES = ("float32", "float[pyarrow]")
_MIN_PARSED_COUNT = 33  # distinct cells; fewer are categories


class ValueKind(enum.StrEnum):
    """What a column's values stand for. Checkpoints store these names."""

    NUMBER = "number"
    LABEL = "label"  # an index into the labels
    DATE = "date"  # seconds since 1970, for `datetime.date` objects
    TIMESTAMP = "timestamp"  # seconds since 1970 in the column's time zone
    TIME = "time"  # seconds since midnight
    DURATION = "duration"  # seconds


@dataclasses.dataclass(frozen=True)
class ColumnFormat:
    """The name and dtype of a column.

    Attributes:
        labels: The distinct cells of a LABEL column.
        is_ordered: Whether the dtype is an ordered categorical.
        time_zone: The time zone of a TIMESTAMP column, or empty.
        text_dtype: The original dtype if the cells were numbers or dates as text, or empty.
    """

    name: str | int
    dtype: str
    kind: ValueKind
    labels: Sequence[Label] = ()
    is_ordered: bool = False
    time_zone: str = ""
    text_dtype: str = ""

    @classmethod
    def from_series(cls, name: str | int, series: pd.Series) -> Self:
        """Returns the format of `series`. Raises DataError if its cells are not scalars."""
        dtype = series.dtype
        if isinstance(dtype, pd.CategoricalDtype):
            labels = _convert_labels(dtype.categories)
            return cls(name, "category", ValueKind.LABEL, labels, bool(dtype.ordered))
        inferred_type = pd.api.types.infer_dtype(series)
        if inferred_type in ("date", "time"):
            return cls(name, "object", ValueKind(inferred_type))
        if dtype.kind == "M" or inferred_type == "datetime":
            times = _convert_to_timestamps(series).dt
            zone = _format_time_zone(times.tz)
            return cls(name, f"datetime64[{times.unit}]", ValueKind.TIMESTAMP, time_zone=zone)
        if (
            inferred_type in ("string", "mixed")
            and (parsed := _parse_text(name, series)) is not None
        ):
            return dataclasses.replace(cls.from_series(name, parsed), text_dtype=str(dtype))
        if dtype.kind == "m":
            return cls(name, str(dtype), ValueKind.DURATION)
        # Larger integers are codes, which float64 would round.
        is_long = dtype.kind in "iu" and (series.dropna().abs() > _MAX_EXACT_INTEGER).any()
        if inferred_type in _NUMBER_TYPES and not is_long:
            return cls(name, "float64" if dtype.kind == "O" else str(dtype), ValueKind.NUMBER)
        try:
            labels = _convert_labels(series.dropna().drop_duplicates())
            hash(tuple(series.dropna().iloc[:1]))
        except TypeError, NotImplementedError:
            raise DataError(
                f"Column {name!r} holds collections. Give one number, date or text in each cell."
            ) from None
        is_restorable = inferred_type in ("string", "boolean", "integer")
        labels.sort(key=None if is_restorable else str)
        return cls(name, str(dtype) if is_restorable else "object", ValueKind.LABEL, labels)

    @property
    def is_text(self) -> bool:
        return bool(self.labels) and isinstance(self.labels[0], str)

    def convert_to_values(self, series: pd.Series) -> np.ndarray:
        """Returns the cells of `series` as float64, with UNKNOWN_LABEL for another label.

        Raises:
            DataError: If a cell is infinite, or is not of this format's kind.
        """
        if self.kind is ValueKind.LABEL:
            return self._find_label_indices(series)
        if self.text_dtype and series.dtype.kind in "OU":
            series = parse_text_column(str(self.name), series)
        try:
            values = self._convert_to_numbers(series).to_numpy(np.float64, na_value=np.nan)
        except (ValueError, TypeError) as error:
            raise DataError(
                f"Column {self.name!r} must hold a {self.kind} or nothing in each cell: {error}"
            ) from None
        if self.dtype.lower() in _FLOAT32_DTYPES:
            # The shortest decimal is the same whether 0.1 was stored as float32 or as text.
            values = pa.array(values.astype(np.float32)).cast(pa.string()).cast("f8").to_numpy()
        if np.isinf(values).any():
            raise DataError(
                f"Column {self.name!r} is infinite in row {np.isinf(values).argmax()}. Replace "
                "infinite values with a number, or leave their cells empty."
            )
        return np.where(np.isnan(values), np.nan, values + 0.0)  # one bit pattern for each value

    def _convert_to_numbers(self, series: pd.Series) -> pd.Series:
        if self.kind is ValueKind.NUMBER:
            return pd.Series(pd.to_numeric(series))
        if series.dtype.kind in "iuf" and series.notna().any():
            raise TypeError("it holds numbers.")
        if self.kind is ValueKind.TIME:
            series = series.map(str, na_action="ignore")
        if self.kind in (ValueKind.DURATION, ValueKind.TIME):
            return pd.Series(pd.to_timedelta(series) / _SECOND)
        times = _convert_to_timestamps(series)
        if times.dt.tz and self.time_zone:
            times = times.dt.tz_convert(self.time_zone)
        return pd.Series((times.dt.tz_localize(None).dt.as_unit("us") - _EPOCH) / _SECOND)

    def _find_label_indices(self, series: pd.Series) -> np.ndarray:
        # A file's cells are stripped and untyped, so labels also match by their text.
        indices: dict[object, float] = {
            format_label(label): index for index, label in enumerate(self.labels)
        }
        indices |= {label: index for index, label in enumerate(self.labels)}
        codes, cells = pd.factorize(series)
        values = [
            indices.get(cell, indices.get(format_label(cell), UNKNOWN_LABEL))
            for cell in cells.tolist()
        ]
        return np.array([*values, np.nan], np.float64)[codes]

    def convert_to_series(self, values: np.ndarray) -> pd.Series:
        """The inverse of `convert_to_values`."""
        series = self._build_typed_series(values)
        text_dtype: Any = self.text_dtype
        return series.astype("str").astype(text_dtype) if text_dtype else series

    def _build_typed_series(self, values: np.ndarray) -> pd.Series:
        dtype: Any = self.dtype
        if self.kind is ValueKind.NUMBER:
            return pd.Series(values).astype(dtype)
        if self.kind is ValueKind.LABEL:
            codes = np.nan_to_num(values, nan=-1).astype(int)
            if dtype == "category":
                categories: Any = pd.Index(self.labels)
                return pd.Series(pd.Categorical.from_codes(codes, categories, self.is_ordered))
            return pd.Series(np.array([*self.labels, None], object)[codes], dtype=dtype)
        durations = pd.Series(np.round(values * 1e6).astype("m8[us]"))
        if self.kind is ValueKind.DURATION:
            return durations.astype(dtype)
        times = durations + _EPOCH
        if self.kind in (ValueKind.DATE, ValueKind.TIME):
            cells = times.dt.date if self.kind is ValueKind.DATE else times.dt.time
            return cells.where(times.notna(), None)
        is_summer_time = np.zeros(len(times), bool)  # for the hour that occurs twice
        return times.astype(dtype).dt.tz_localize(
            self.time_zone or None, ambiguous=is_summer_time, nonexistent="shift_forward"
        )


def format_label(cell: object) -> str:
    """Returns the text that identifies `cell`, whichever dtype it was read with."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()


def _convert_labels(cells: pd.Series | pd.Index) -> list[Label]:
    """Returns `cells` as JSON scalars."""
    return [cell if isinstance(cell, str | int | float) else str(cell) for cell in cells.tolist()]


def _convert_to_timestamps(series: pd.Series) -> pd.Series:
    if isinstance(series.dtype, pd.ArrowDtype):
        series = series.astype(object)
    # Cells that are objects may each have their own offset.
    is_aware = series.dtype.kind == "O" and any(getattr(x, "tzinfo", None) for x in series)
    return pd.to_datetime(series, format="ISO8601", utc=is_aware)


def _format_time_zone(zone: datetime.tzinfo | None) -> str:
    """Returns a name that pandas accepts: the zone's key, or else its offset in 1970."""
    if zone is None:
        return ""
    offset = datetime.datetime(1970, 1, 1, tzinfo=zone).utcoffset() or datetime.timedelta()
    return str(getattr(zone, "key", None) or getattr(zone, "zone", datetime.timezone(offset)))


def _parse_text(name: str | int, series: pd.Series) -> pd.Series | None:
    """Returns text that has many distinct decimals, dates or times as such. Digits may be codes."""
    is_scalar = all(map(pd.api.types.is_scalar, series.iloc[:_MIN_PARSED_COUNT]))
    if not is_scalar or series.nunique() < _MIN_PARSED_COUNT:
        return None
    try:
        parsed = parse_text_column(str(name), series)
    except DataError:
        return None
    is_typed = parsed.dtype.kind in "fM" or pd.api.types.infer_dtype(parsed) == "time"
    return parsed if is_typed else None
