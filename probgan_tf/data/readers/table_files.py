"""Reads a CSV, TSV or Parquet file as a data frame."""

import collections
import csv
import io
import itertools
import re
from collections.abc import Collection
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from probgan_tf.data.readers.table_cells import parse_columns
from probgan_tf.errors import DataError
from probgan_tf.storage.spreadsheet_text import ESCAPED_FORMULA_START

_TABLE_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet")
_DELIMITERS = (",", ";", "\t", "|")
_INSPECTED_LINE_COUNT = 100
_BLOCK_BYTES = 1 << 24  # a row must fit in one block
_YEARS = range(1800, 2200)  # they are valid names
_SUMMARY_CELL = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)


def is_table_path(path: Path) -> bool:
    """Returns whether the name of `path` is that of a table."""
    return path.name.lower().endswith(_TABLE_SUFFIXES)


def read_table_file(
    path: Path, text_names: Collection[str] = (), label_names: Collection[str] = ()
) -> tuple[pd.DataFrame, list[str]]:
    """Returns the table at `path`, and notes on what was skipped.

    `text_names` and `label_names` are those of `parse_columns`.

    Raises:
        DataError: If the file is unreadable or ambiguous.
    """
    try:
        if path.suffix.lower() == ".parquet":
            return pd.read_parquet(path), []
        cells_by_name, delimiter, notes = _read_delimited_file(path)
        return parse_columns(cells_by_name, delimiter, text_names, label_names), notes
    except DataError as error:
        raise DataError(f"{path}: {error}") from None
    except (UnicodeError, csv.Error, pa.ArrowException, OSError) as error:
        raise DataError(
            f"Cannot read {path}: {error}. Save it as Parquet, or as UTF-8 text with one header "
            "row and the same number of cells in every row."
        ) from None


def _open_file(path: Path) -> pa.NativeFile:
    return pa.input_stream(path, "gzip" if path.suffix.lower() == ".gz" else None)


def _read_delimited_file(path: Path) -> tuple[dict[str, pd.Series], str, list[str]]:
    """Returns the cells of each column, the delimiter and the notes."""
    with io.TextIOWrapper(_open_file(path), "utf-8-sig", newline="") as file:
        lines = list(itertools.islice(file, _INSPECTED_LINE_COUNT))
    delimiter = max(_DELIMITERS, key=lambda delimiter: _rate_delimiter(lines, delimiter))
    header, header_line_count, titles = _find_header(lines, delimiter)
    cells = _read_cells(path, delimiter, len(header), header_line_count)
    is_filled = cells.apply(lambda column: column.str.strip() != "")
    is_kept = is_filled.any(axis=1) & (cells != header).any(axis=1)  # the header may be repeated
    cells, is_filled = cells[is_kept], is_filled[is_kept]
    if cells.empty:
        raise DataError("it has a header but no rows. Add data.")
    _reject_summary_row(cells)
    columns: dict[str, pd.Series] = {}
    for index, cell in enumerate(header):
        name = re.sub(ESCAPED_FORMULA_START, r"\1\2", cell.strip())
        if name in columns:
            raise DataError(f"several columns are named {name!r}. Give each a unique name.")
        if name or is_filled.iloc[:, index].any():
            column = cells.iloc[:, index]
            if column.str.contains("'", regex=False).any():
                column = column.str.replace(ESCAPED_FORMULA_START, r"\1\2", regex=True)
            columns[name or f"Unnamed: {index}"] = column
    notes = [f"The text above the header is skipped: {titles[0][:60]!r}."] if titles else []
    return columns, delimiter, notes


def _rate_delimiter(lines: list[str], delimiter: str) -> tuple[int, int]:
    """Returns how many rows have the most common cell count above 1, and that count."""
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    counts = collections.Counter(len(row) for row in rows if "".join(row).strip())
    width, row_count = counts.most_common(1)[0] if counts else (1, 0)
    return (row_count, width) if width > 1 else (0, 0)


def _find_header(lines: list[str], delimiter: str) -> tuple[list[str], int, list[str]]:
    """Returns the header's cells, the number of lines up to its end, and the titles above it."""
    reader = csv.reader(lines, delimiter=delimiter)
    rows = [(row, reader.line_num) for row in reader]
    filled_counts = [sum(bool(cell.strip()) for cell in row) for row, _ in rows]
    if not any(filled_counts):
        raise DataError("it is empty. Add a header and rows.")
    width = collections.Counter(len(row) for row, _ in rows if row).most_common(1)[0][0]
    index = next(
        (
            index
            for index, (row, _) in enumerate(rows)
            # Only an index column, which comes first, lacks a name.
            if filled_counts[index] >= max(1, max(filled_counts) - (not "".join(row[:1]).strip()))
            if len(row) >= width
        ),
        0,
    )
    skipped = [row for row, _ in rows[:index] if "".join(row).strip()]
    for row, filled_count in zip(rows[:index], filled_counts, strict=False):
        if filled_count > max(1, width / 2):
            raise DataError(
                f"line {row[1]} has {filled_count} names, but the rows below it have "
                f"{max(filled_counts)} cells. Give the file one header that names every column."
            )
    header, line_count = rows[index]
    header += [""] * (width - len(header))
    numbers = pd.to_numeric(pd.Series(header), errors="coerce").dropna()
    is_numbered = numbers.tolist() in (list(range(len(numbers))), list(range(1, len(numbers) + 1)))
    is_numbered &= not skipped and (len(numbers) > 2 or len(numbers) == width)
    if not (is_numbered or numbers.isin(_YEARS).all()):
        raise DataError(
            f"line {line_count} has the number {numbers.iloc[0]:g} in place of a name. Add a "
            "header row that names every column."
        )
    return header, line_count, [" ".join(row).strip() for row in skipped]


def _read_cells(path: Path, delimiter: str, width: int, skipped_line_count: int) -> pd.DataFrame:
    def handle_ragged_row(row: pa.csv.InvalidRow) -> str:
        return "error" if row.text.replace(delimiter, "").strip() else "skip"

    names = list(map(str, range(width)))
    with _open_file(path) as file:
        table = pa.csv.read_csv(
            file,
            pa.csv.ReadOptions(
                column_names=names, skip_rows=skipped_line_count, block_size=_BLOCK_BYTES
            ),
            pa.csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=True, invalid_row_handler=handle_ragged_row
            ),
            pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    return pd.DataFrame(table.to_pandas())


def _reject_summary_row(cells: pd.DataFrame) -> None:
    for _, column in cells.items():
        cell = column.iloc[-1]
        if _SUMMARY_CELL.fullmatch(cell.strip()) and (column == cell).sum() == 1:
            raise DataError(f"its last row is a summary, with {cell.strip()!r}. Delete that row.")
