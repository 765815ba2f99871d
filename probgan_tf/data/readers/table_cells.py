"""Infers the type of each column of a text file from its cells."""

import itertools
import re
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from probgan_tf.errors import DataError

_MISSING_CELLS = ("NA", "N/A", "n/a", "#N/A", "NULL", "null", "NaN", "nan", "<NA>")
_MISSING_NUMBERS = ("?", "-", ".", "\N{EN DASH}", "\N{EM DASH}", "None", "none", "na")
_SPREADSHEET_ERROR = r"#(DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!)"
_BOOLEANS = {"true": True, "false": False}
_GROUP_SPACES = "[ '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}]"
_CURRENCY = "[ \N{NO-BREAK SPACE}]?[$€£¥₹][ \N{NO-BREAK SPACE}]?"
_GROUP_MARKS = {".": ",", ",": "."}  # by decimal mark
_MIN_TYPED_FRACTION = 0.9  # above it, the remaining cells are errors and not categories
_MAX_MIXED_CATEGORIES = 20  # such as 1, 2, 3 and "4 or more"
_ISO_DATE = r"\d{4}-\d\d-\d\d([T ]\d\d?:\d\d.*)?"
_TIME = r"([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?"
_OTHER_DATE = (
    r"(\d+[-./]\d+[-./]\d+|\d\d?[- ][A-Za-z]{3,9}[- ]\d+|[A-Za-z]{3,9} \d\d?, \d{4})( .*)?"
)
_DATE_FORMATS = (
    *("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d-%m-%Y", "%m-%d-%Y", "%Y/%m/%d"),
    *("%d.%m.%Y", "%d-%b-%Y", "%d-%b-%y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
)
_TIME_FORMATS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")


def _build_number_pattern(decimal_mark: str) -> str:
    decimal, group = re.escape(decimal_mark), re.escape(_GROUP_MARKS[decimal_mark])
    integer = rf"(0|[1-9]\d*|[1-9]\d{{0,2}}(({group}|{_GROUP_SPACES})\d{{3}})+)"
    return rf"[-+]?({integer}({decimal}\d*)?|{decimal}\d+)([eE][-+]?\d+)?( ?%)?|[-+]?[iI]nf(inity)?"


_NUMBER_PATTERNS = {mark: _build_number_pattern(mark) for mark in _GROUP_MARKS}


class _TextColumn:
    """The distinct cells of a column, and the decimal marks with which all of them are numbers."""

    def __init__(self, name: str, cells: pd.Series) -> None:
        self.name = name
        self._codes, distinct = pd.factorize(cells)
        self.cells = pd.Series(distinct).str.strip()
        if self.cells.str.endswith('"').any():  # padding before a quote makes it part of the cell
            is_padded = pd.Series(distinct).str.startswith(" ")
            unquoted = self.cells.str.replace('^"(.*)"$', r"\1", regex=True)
            self.cells = self.cells.mask(is_padded, unquoted)
        # Among codes, NA is Namibia or North America.
        others = self.cells[~self.cells.isin(("", *_MISSING_CELLS))]
        has_codes = (
            len(others)
            and others.str.fullmatch("[A-Z]{2,5}").all()
            and not others.str.lower().isin(_BOOLEANS).any()
        )
        self.cells = self.cells.mask(self.cells.isin(("", *(() if has_codes else _MISSING_CELLS))))
        self._numbers = self.cells.mask(self.cells.isin(_MISSING_NUMBERS)).dropna()
        if self._numbers.str.contains(r"[^-+.,\d]|-$").any():
            self._numbers = (
                self._numbers.str.replace(_CURRENCY, "", regex=True)
                .str.replace("\N{MINUS SIGN}", "-")
                .str.replace(r"^\((.*)\)$", r"-\1", regex=True)
                .str.replace(r"^(.*\d)-$", r"-\1", regex=True)
            )
        self._is_number = {
            mark: self._numbers.str.fullmatch(pattern) for mark, pattern in _NUMBER_PATTERNS.items()
        }
        self.decimal_marks = {mark for mark, mask in self._is_number.items() if mask.all()}

    def parse_cells(self, decimal_mark: str | None) -> pd.Series:
        """Returns the typed column. `decimal_mark` is the file's, if that is known."""
        present = self.cells.dropna()
        if self.decimal_marks and (len(self._numbers) or present.empty):
            return self._parse_numbers(decimal_mark)
        if present.str.lower().isin(_BOOLEANS).all():
            booleans = self.expand_cells(present.str.lower().map(_BOOLEANS).astype("boolean"))
            return booleans if booleans.hasnans else booleans.astype(bool)
        if present.str.fullmatch(_TIME).all():
            return self.expand_cells(pd.to_datetime(present, format="mixed").dt.time)
        is_date = present.str.fullmatch(f"{_ISO_DATE}|{_OTHER_DATE}")
        if is_date.all() and (dates := self._parse_dates(present)) is not None:
            return self.expand_cells(dates)
        if not self._numbers.str.fullmatch(r"0\d+").any():  # leading zeros mark codes
            for is_number in self._is_number.values():
                self._reject_stray_cells(is_number, "numbers")
        self._reject_stray_cells(is_date, "dates")
        return self.expand_cells(self.cells)

    def expand_cells(self, parsed: pd.Series) -> pd.Series:
        """Returns each row's entry of `parsed`, which is indexed like `cells`."""
        return parsed.reindex(self.cells.index).take(self._codes).reset_index(drop=True)

    def _parse_numbers(self, decimal_mark: str | None) -> pd.Series:
        has_mark = self._numbers.str.contains("[.,]")
        if len(self.decimal_marks) == 1:
            (decimal_mark,) = self.decimal_marks
        elif decimal_mark is None and has_mark.any():
            raise DataError(
                f"{self._locate_cell(has_mark.idxmax())}, in which the mark may separate decimals "
                "or thousands. Save the file with commas between cells and points in numbers."
            )
        group_mark = re.escape(_GROUP_MARKS[decimal_mark or "."])
        text = self._numbers.str.replace(f"{group_mark}|{_GROUP_SPACES}|^[+]", "", regex=True)
        text = text.str.replace(",", ".").str.replace("%", "e-2")
        if text.empty or not text.str.fullmatch(r"-?\d+").all():
            return self.expand_cells(text.astype("double[pyarrow]").astype(np.float64))
        if text.str.len().max() > len(str(2**63)) - 1:
            return self.expand_cells(self.cells)
        integers = self.expand_cells(text.astype("int64[pyarrow]").astype("Int64"))
        return integers if integers.hasnans else integers.astype(np.int64)

    def _parse_dates(self, cells: pd.Series) -> pd.Series | None:
        if cells.str.fullmatch(_ISO_DATE).all():
            cells = cells.str.replace(" (UTC|GMT)$", "Z", regex=True)
            has_offset = bool(cells.str.fullmatch(r".{13,}(Z|[-+]\d\d:?\d\d)").any())
            dates = pd.to_datetime(cells, format="ISO8601", utc=has_offset, errors="coerce")
            self._reject_stray_cells(dates.notna(), "dates")
            return None if dates.hasnans else dates
        readings = []
        for date_format in map("".join, itertools.product(_DATE_FORMATS, _TIME_FORMATS)):
            if not pd.to_datetime(cells[:1], format=date_format, errors="coerce").hasnans:
                readings.append(pd.to_datetime(cells, format=date_format, errors="coerce"))
        if not (readings := [dates for dates in readings if not dates.hasnans]):
            return None
        first, *others = readings
        for other in others:
            if (is_different := other != first).any():
                raise DataError(
                    f"{self._locate_cell(is_different.idxmax())}, which may have the day or the "
                    "month first. Write dates as YYYY-MM-DD."
                )
        return first

    def _reject_stray_cells(self, is_typed: pd.Series, description: str) -> None:
        stray_row_count = np.isin(self._codes, is_typed.index[~is_typed]).sum()
        has_many = len(is_typed) > _MAX_MIXED_CATEGORIES and is_typed.mean() >= _MIN_TYPED_FRACTION
        has_error = self.cells.str.fullmatch(_SPREADSHEET_ERROR).any() and is_typed.any()
        if stray_row_count and (has_many or has_error or stray_row_count == 1 < is_typed.sum()):
            raise DataError(
                f"{self._locate_cell(is_typed.idxmin())}, but nearly all of its other cells are "
                f"{description}. Correct or empty that cell, or give "
                f"`column_types={self.name}=category`."
            )

    def _locate_cell(self, index: object) -> str:
        row = np.argmax(self._codes == index) + 1
        return f"in data row {row}, column {self.name!r} has {self.cells.get(index)!r}"


def parse_text_column(name: str, series: pd.Series) -> pd.Series:
    """Like `parse_columns`, for one column of a data frame."""
    return _TextColumn(name, series.astype("str").fillna("")).parse_cells(".")


def parse_columns(
    cells_by_name: Mapping[str, pd.Series],
    delimiter: str,
    text_names: Collection[str],
    label_names: Collection[str],
) -> pd.DataFrame:
    """Returns the cells as numbers, booleans, dates or text. Those of `text_names` stay text.

    Those of `label_names` stay text in place of an error.

    Raises:
        DataError: If a number or a date is ambiguous, or a few cells do not fit their column.
    """
    columns = [_TextColumn(name, cells) for name, cells in cells_by_name.items()]
    marks = {
        mark
        for column in columns
        if len(column.decimal_marks) == 1
        for mark in column.decimal_marks
    }
    has_commas = any(c.decimal_marks and c.cells.str.contains(",").any() for c in columns)
    if not marks and (delimiter == "," or (delimiter != ";" and not has_commas)):
        marks = {"."}
    decimal_mark = marks.pop() if len(marks) == 1 else None

    def parse_column(column: _TextColumn) -> pd.Series:
        if column.name not in text_names:
            try:
                return column.parse_cells(decimal_mark)
            except DataError:
                if column.name not in label_names:
                    raise
        return column.expand_cells(column.cells)

    return pd.DataFrame({column.name: parse_column(column) for column in columns})
