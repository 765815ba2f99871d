"""Collects the metrics of a synthetic table, beside those of real rows."""

import dataclasses
from typing import Any

import numpy as np

from probgan_tf.data.tables.formats import format_label
from probgan_tf.data.tables.transform import TableTransform
from probgan_tf.errors import ConfigError, format_unknown_name
from probgan_tf.evaluation.sample_stream import validate_example_count
from probgan_tf.evaluation.tables import models, statistics

_NO_HELD_OUT_NOTE = (
    "Without held-out rows, the samples are compared with half of the training rows, and the "
    "other half gives the real figures. Memorisation then improves the scores, so give `held_out`."
)
_MAX_OVERLAP = 0.3
_OVERLAP_NOTE = "Many of the held-out rows are training rows, so none of them is used."
_PRIVACY_NOTE = "Few copies and a nearest share near 0.5 are no guarantee of privacy."


@dataclasses.dataclass(frozen=True)
class TableScores:
    """The field names are the output keys that docs/tables.md defines."""

    detection_auc: float | None
    utility: float | None
    column_error: float
    pair_error: float | None
    column_errors: dict[str, float]
    lost_categories: list[str]
    exact_copies: float
    nearest_share: float | None


def find_target_index(table: TableTransform, target: str, rows: np.ndarray) -> int | None:
    """Returns the index of the column `target`, or None if it is empty.

    Raises:
        ConfigError: If `table` does not model that column, or `rows` have too many classes in it.
    """
    if not target:
        return None
    columns = enumerate(table.columns)
    indices = {format_label(c.name): index for index, c in columns if not c.is_omitted}
    if target not in indices:
        raise ConfigError(format_unknown_name("`target`", target, indices))
    class_count = len(np.unique(rows[:, indices[target]]))
    is_class = models.is_class_target(table.columns[indices[target]])
    if is_class and class_count > models.MAX_CLASS_COUNT:
        raise ConfigError(
            f"`target={target}` has {class_count:,} classes, and the limit is "
            f"{models.MAX_CLASS_COUNT}. Choose another column."
        )
    return indices[target]


def _overlaps_training_rows(rows: np.ndarray, training_rows: np.ndarray) -> bool:
    """Returns whether `rows` repeat training rows far more often than the training rows do."""
    if len(training_rows) < 2:
        return False
    queries, others = np.split(training_rows, [max(1, len(training_rows) // 5)])
    expected_fraction = statistics.compute_copy_fraction(queries, others)
    return statistics.compute_copy_fraction(rows, others) > expected_fraction + _MAX_OVERLAP


def score_table(
    table: TableTransform,
    samples: np.ndarray,
    training_rows: np.ndarray,
    held_out_rows: np.ndarray | None,
    target: str,
) -> dict[str, Any]:
    """Returns the metrics of `samples`. All rows are values [row, column] of `table`.

    Raises:
        ProbGANError: If `target` is invalid, or a set has fewer than 2 rows.
    """
    target_index, columns = find_target_index(table, target, training_rows), table.columns
    random = np.random.default_rng(0)
    samples, training_rows = random.permutation(samples), random.permutation(training_rows)
    notes = []
    if held_out_rows is not None and _overlaps_training_rows(held_out_rows, training_rows):
        held_out_rows, notes = None, [_OVERLAP_NOTE]
    if held_out_rows is None:
        real_rows, test_rows = np.array_split(training_rows, 2)
    else:
        real_rows, test_rows = training_rows, random.permutation(held_out_rows)
    for rows in (samples, training_rows, training_rows if held_out_rows is None else test_rows):
        validate_example_count(min(len(rows), models.MAX_ROW_COUNT))

    def compute_scores(rows: np.ndarray, **comparisons: Any) -> dict[str, Any]:
        # Sampling error dominates the frequency errors, so both sets have the same size.
        count = min(len(samples), len(real_rows))
        column_errors, pair_error = statistics.compute_frequency_errors(
            columns, rows[:count], test_rows
        )
        utility = None
        if target_index is not None:
            utility = models.compute_utility(columns, target_index, rows[:count], test_rows)
        scores = TableScores(
            detection_auc=models.compute_detection_auc(columns, rows[:count], test_rows),
            utility=utility,
            column_error=float(np.mean(list(column_errors.values()))),
            pair_error=pair_error,
            column_errors=column_errors,
            **comparisons,
        )
        return dataclasses.asdict(scores)

    def compare_with_training(
        rows: np.ndarray, known_rows: np.ndarray, queries: np.ndarray, unseen_rows: np.ndarray
    ) -> dict[str, Any]:
        nearest_share = None
        if held_out_rows is not None:
            nearest_share = statistics.compute_nearest_fraction(
                table, queries, training_rows, unseen_rows
            )
        return {
            "lost_categories": statistics.find_lost_categories(columns, rows, training_rows),
            "exact_copies": statistics.compute_copy_fraction(rows, known_rows),
            "nearest_share": nearest_share,
        }

    # A duplicate in the other half would be at distance 0.
    test_halves = np.array_split(statistics.drop_duplicate_rows(test_rows), 2)
    utility_metric = None
    if target_index is not None:
        utility_metric = "AUC" if models.is_class_target(columns[target_index]) else "R²"
    return {
        "num_samples": len(samples),
        "num_training": len(training_rows),
        "num_held_out": None if held_out_rows is None else len(held_out_rows),
        "target": target or None,
        "utility_metric": utility_metric,
        "samples": compute_scores(
            samples, **compare_with_training(samples, training_rows, samples, test_rows)
        ),
        "real": compute_scores(
            real_rows, **compare_with_training(test_rows, real_rows, *test_halves)
        ),
        "notes": (*notes, _NO_HELD_OUT_NOTE if held_out_rows is None else _PRIVACY_NOTE),
    }
