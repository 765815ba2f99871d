"""Writes sampled rows as a CSV, TSV or Parquet file."""

import csv
from pathlib import Path

import pandas as pd

from probgan_tf.storage import outputs
from probgan_tf.storage.spreadsheet_text import escape_formula


def write_table(frame: pd.DataFrame, output_path: Path) -> None:
    """Writes `frame` in the format of `output_path`, which `is_table_path` must accept."""
    name = output_path.name.lower()
    with outputs.write_file(output_path, outputs.OutputKind.SAMPLES) as file:
        if name.endswith(".parquet"):
            frame.to_parquet(file, index=False)
            return
        _escape_formulas(frame).to_csv(
            file,
            sep="\t" if ".tsv" in name[-7:] else ",",
            index=False,
            quoting=csv.QUOTE_NONNUMERIC,
            compression="gzip" if name.endswith(".gz") else None,
            errors="backslashreplace",
        )


def _escape_formulas(frame: pd.DataFrame) -> pd.DataFrame:
    def escape_cell(cell: object) -> object:
        return escape_formula(cell) if isinstance(cell, str) else cell

    escaped = frame.copy()
    for name, series in frame.items():
        if series.dtype.kind in "OU":
            replacements = {cell: escape_cell(cell) for cell in series.dropna().unique()}
            escaped[name] = series.astype(object).map(replacements)
    return escaped.rename(columns=escape_cell)
