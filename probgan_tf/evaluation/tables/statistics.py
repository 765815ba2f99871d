"""Compares the frequencies and the rows of two tables, given as values [row, column]."""

import itertools
from collections.abc import Sequence

import numpy as np
from sklearn import metrics

from probgan_tf.data.tables.detection import Column
from probgan_tf.data.tables.encodings import CategoryEncoding, convert_to_keys
from probgan_tf.data.tables.formats import ValueKind, format_label
from probgan_tf.data.tables.transform import TableTransform

_BIN_COUNT = 20
_MAX_PAIR_COUNT = 1000
_MIN_EXPECTED_COUNT = 5  # a category this frequent is absent by chance less than 1% of the time
_MAX_QUERY_COUNT = 5000
_MAX_NEIGHBOUR_COUNT = 25_000


def assign_bins(column: Column, values: np.ndarray, real_values: np.ndarray) -> np.ndarray:
    """Returns a bin for each of `values`: a quantile range of `real_values`, or a category.

    Rare categories share one bin, and missing values have the last.
    """
    present = real_values[~np.isnan(real_values)]
    distinct, counts = np.unique(present, return_counts=True)
    if column.format.kind is ValueKind.LABEL:
        frequent = np.sort(distinct[np.argsort(-counts, kind="stable")[:_BIN_COUNT]])
        bins = np.where(np.isin(values, frequent), np.searchsorted(frequent, values), _BIN_COUNT)
    else:
        if len(distinct) > _BIN_COUNT:
            quantiles = np.linspace(0, 1, _BIN_COUNT + 1)[1:]
            distinct = np.unique(np.quantile(present, quantiles, method="lower"))
        bins = np.searchsorted(distinct[:-1], values)
    return np.where(np.isnan(values), _BIN_COUNT + 1, bins)


def _compute_total_variation(bins: np.ndarray, real_bins: np.ndarray) -> float:
    size = int(max(bins.max(), real_bins.max())) + 1
    first, second = (np.bincount(b, minlength=size) / len(b) for b in (bins, real_bins))
    return float(np.abs(first - second).sum() / 2)


def compute_frequency_errors(
    columns: Sequence[Column], rows: np.ndarray, real_rows: np.ndarray
) -> tuple[dict[str, float], float | None]:
    """Returns the total variation distance of each column's bins, and its mean over pairs."""
    bins = {
        column.name: [
            assign_bins(column, x[:, index], real_rows[:, index]) for x in (rows, real_rows)
        ]
        for index, column in enumerate(columns)
        if not column.is_omitted
    }
    pairs = list(itertools.combinations(bins.values(), 2))
    pair_errors = [
        _compute_total_variation(
            *(a * (_BIN_COUNT + 2) + b for a, b in zip(*pairs[index], strict=True))
        )
        for index in np.random.default_rng(0).permutation(len(pairs))[:_MAX_PAIR_COUNT]
    ]
    column_errors = {name: _compute_total_variation(*arrays) for name, arrays in bins.items()}
    return column_errors, float(np.mean(pair_errors)) if pairs else None


def find_lost_categories(
    columns: Sequence[Column], rows: np.ndarray, training_rows: np.ndarray
) -> list[str]:
    """Returns NAME=VALUE for each training category that `rows` lack, beyond chance."""
    lost = []
    for index, column in enumerate(columns):
        is_label = column.format.kind is ValueKind.LABEL and not column.is_omitted
        if is_label or isinstance(column.encoding, CategoryEncoding):
            values, counts = np.unique(training_rows[:, index], return_counts=True)
            is_expected = counts * len(rows) / len(training_rows) >= _MIN_EXPECTED_COUNT
            is_lost = is_expected & ~np.isnan(values) & ~np.isin(values, rows[:, index])
            cells = column.format.convert_to_series(values[is_lost])
            lost += [f"{column.name}={format_label(cell)}" for cell in cells.tolist()]
    return lost


def compute_copy_fraction(rows: np.ndarray, training_rows: np.ndarray) -> float:
    """Returns the fraction of `rows` that equal a training row in every modelled column."""
    known = {hash(row.tobytes()) for row in convert_to_keys(training_rows)}
    return float(np.mean([hash(row.tobytes()) in known for row in convert_to_keys(rows)]))


def drop_duplicate_rows(rows: np.ndarray) -> np.ndarray:
    """Returns the first occurrence of each of `rows`, in their order."""
    hashes = [hash(row.tobytes()) for row in convert_to_keys(rows)]
    return np.asarray(rows[np.sort(np.unique(hashes, return_index=True)[1])])


def compute_nearest_fraction(
    table: TableTransform, rows: np.ndarray, training_rows: np.ndarray, held_out_rows: np.ndarray
) -> float | None:
    """Returns the fraction of `rows` nearer to a training row than to a held-out one.

    Both sets are cut to the same number of distinct rows, and a tie counts half, so 0.5 means no
    memorisation.
    """
    training_rows, held_out_rows = map(drop_duplicate_rows, (training_rows, held_out_rows))
    count = min(len(training_rows), len(held_out_rows), _MAX_NEIGHBOUR_COUNT)
    if not (count and len(rows)):
        return None
    queries, distances = table.transform(rows[:_MAX_QUERY_COUNT]), []
    for candidate_rows in (training_rows, held_out_rows):
        candidates = table.transform(candidate_rows[:count])
        nearest = candidates[metrics.pairwise_distances_argmin(queries, candidates)]
        distances.append(np.square(queries - nearest).sum(1))
    return float(np.mean(np.sign(distances[1] - distances[0]) + 1) / 2)
