"""Writes predictions as an .npz or a CSV file."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from probgan_tf.errors import ConfigError
from probgan_tf.storage import outputs
from probgan_tf.storage.outputs import OutputKind
from probgan_tf.storage.spreadsheet_text import escape_formula

if TYPE_CHECKING:
    from probgan_tf.inference.prediction import Predictions


def validate_predictions_path(output_path: Path) -> None:
    """Checks that `write_predictions` may write to `output_path`.

    Raises:
        ConfigError: If the suffix is neither .npz nor .csv.
        OverwriteError: If the path holds anything but earlier predictions.
    """
    if output_path.suffix.lower() not in (".npz", ".csv"):
        raise ConfigError(f"`out` must name an .npz or a .csv file, but got {output_path}.")
    outputs.check_replaceable(output_path, OutputKind.PREDICTIONS)


def write_predictions(predictions: Predictions, output_path: Path) -> None:
    """Writes `predictions` in the format of `output_path`'s suffix, after validating the path."""
    validate_predictions_path(output_path)
    with outputs.write_file(output_path, OutputKind.PREDICTIONS) as file:
        if output_path.suffix.lower() == ".csv":
            file.write(_format_csv(predictions).encode(errors="backslashreplace"))
        else:
            arrays = {name: value for name, value in vars(predictions).items() if value is not None}
            arrays["files"] = np.array(predictions.files, str)
            if predictions.class_names is not None:
                arrays["classes"] = predictions.classes
            np.savez(file, allow_pickle=False, **arrays)


def _list_columns(predictions: Predictions) -> list[tuple[str, Sequence[object]]]:
    """Returns the CSV file's header and cells, by column."""
    numbers: list[tuple[str, np.ndarray | None]] = []
    texts = [("file", predictions.files)] if predictions.files else []
    if (probabilities := predictions.probabilities) is not None:
        assert predictions.class_names is not None
        texts.append(("class", predictions.classes.tolist()))
        class_columns = [f"p({name})" for name in predictions.class_names]
        numbers = [
            ("probability", probabilities.max(axis=1)),
            ("predictive_entropy", predictions.predictive_entropy),
            ("mutual_information", predictions.mutual_information),
            *zip(class_columns, probabilities.T, strict=True),
        ]
    numbers.append(("anomaly_score", predictions.anomaly_score))
    columns: list[tuple[str, Sequence[object]]] = [
        (name, list(map(escape_formula, cells))) for name, cells in texts
    ]
    for name, values in numbers:
        if values is not None:
            cells = [float(f"{value:.6g}") for value in values.tolist()]
            columns.append((escape_formula(name), cells))
    return columns if predictions.files else [("row", range(predictions.example_count)), *columns]


def _format_csv(predictions: Predictions) -> str:
    header, columns = zip(*_list_columns(predictions), strict=True)
    buffer = io.StringIO()
    csv.writer(buffer, quoting=csv.QUOTE_STRINGS).writerows([header, *zip(*columns, strict=True)])
    return buffer.getvalue()
