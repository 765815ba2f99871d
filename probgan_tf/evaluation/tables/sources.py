"""Reads the sets of a table's evaluation into the same columns, and evaluates them."""

from typing import Any

import numpy as np

from probgan_tf.config.choices import DataKind
from probgan_tf.data.dataset import Dataset
from probgan_tf.data.loading import DataSource, read_dataset
from probgan_tf.data.tables.reading import TableOptions
from probgan_tf.data.tables.table_dataset import TableDataset
from probgan_tf.data.tables.transform import TableTransform
from probgan_tf.errors import DataError
from probgan_tf.evaluation.options import EvaluationOptions
from probgan_tf.evaluation.sample_stream import select_indices
from probgan_tf.evaluation.tables.scoring import score_table
from probgan_tf.inference.table_figures import draw_column_histograms


def read_rows(source: DataSource, table: TableTransform, parameter_name: str) -> Dataset:
    """Returns `source` in the columns of `table`. Raises DataError, with `parameter_name`."""
    try:
        dataset = read_dataset(source, table_options=TableOptions(table=table))
    except DataError as error:
        raise DataError(f"Cannot use `{parameter_name}`. {error}") from None
    if dataset.kind is not DataKind.TABLE:
        raise DataError(f"`{parameter_name}` holds {dataset.kind}. Give a table.")
    return dataset


def evaluate_rows(
    table: TableTransform,
    samples: np.ndarray,
    training: Dataset,
    held_out: Dataset | None,
    options: EvaluationOptions,
) -> dict[str, Any]:
    """Returns the metrics under "table", and any "figure"."""
    held_out_rows = held_out.examples if held_out else None
    result: dict[str, Any] = {
        "table": score_table(table, samples, training.examples, held_out_rows, options.target)
    }
    if options.figure:
        rows_by_name = {"real": (held_out or training).examples, "synthetic": samples}
        result["figure"] = draw_column_histograms(table, rows_by_name)
    return result


def evaluate_table_samples(
    samples: DataSource,
    reference: DataSource,
    held_out: DataSource | None,
    options: EvaluationOptions,
) -> dict[str, Any]:
    """Implements `probgan_tf.score` for tables. `reference` determines the column types."""
    training = read_dataset(reference, table_options=TableOptions(column_types="auto"))
    if not isinstance(training, TableDataset):
        raise DataError(
            f"The samples are a table, but `reference` holds {training.kind}. Give a table with "
            "the same columns."
        )
    table = training.table
    rows = read_rows(samples, table, "samples").examples
    return evaluate_rows(
        table,
        rows[select_indices(len(rows), options.num, options.seed)],
        training,
        None if held_out is None else read_rows(held_out, table, "held_out"),
        options,
    )
