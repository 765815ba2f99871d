"""Nearest-neighbour search, and precision, recall, density and coverage (PRDC).

Each point has a ball that extends to its k-th nearest neighbour in its own set. Precision and
recall: Kynkäänniemi et al., 2019. Density and coverage, and k = 5 for all four: Naeem et al., 2020.
All distances are squared, and the distance matrix is computed in tiles to bound memory.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from probgan_tf.runtime import hardware
from probgan_tf.runtime.linalg import compute_kmeans
from probgan_tf.runtime.progress import track_progress

NEIGHBOUR_COUNT = 5
_TILE_SIZE = 2048
_MAX_CLUSTER_COUNT = 64
_ROUNDING_ULPS = 64
# In few dimensions, neighbours are closer than the float32 rounding error of |x|^2.
_MAX_FLOAT64_DIMENSIONS = 256


@dataclasses.dataclass(frozen=True)
class PrdcMetrics:
    """The result of `compute_prdc`.

    Attributes:
        precision: The fraction of samples that are in a real point's ball.
        recall: The fraction of real points that are in a sample's ball.
        density: The mean number of real balls that contain a sample, divided by k.
        coverage: The fraction of real balls that contain a sample.
        covering_sample_indices: For each of those balls, the sample nearest to its centre.
    """

    precision: float
    recall: float
    density: float
    coverage: float
    covering_sample_indices: np.ndarray


@tf.function(reduce_retracing=True, autograph=False)
def _compute_distance_tile(row_points: tf.Tensor, column_points: tf.Tensor) -> tf.Tensor:
    """Computes |x - y|^2 = [-2x, |x|^2, 1] . [y, 1, |y|^2] in one matrix product."""
    row_norms = tf.reduce_sum(tf.square(row_points), axis=1, keepdims=True)
    column_norms = tf.reduce_sum(tf.square(column_points), axis=1, keepdims=True)
    left = tf.concat([-2 * row_points, row_norms, tf.ones_like(row_norms)], axis=1)
    right = tf.concat([column_points, tf.ones_like(column_norms), column_norms], axis=1)
    return tf.matmul(left, right, transpose_b=True)


def _select_dtype(points: np.ndarray) -> np.dtype[np.floating]:
    return np.dtype(np.float64 if points.shape[1] <= _MAX_FLOAT64_DIMENSIONS else np.float32)


class _Block(NamedTuple):
    """The points at `indices`, which lie within `radius` of `centre`."""

    indices: np.ndarray
    centre: np.ndarray
    radius: float


def _partition_points(points: np.ndarray) -> list[_Block]:
    """Groups nearby points into blocks of at most _TILE_SIZE, so distant tiles can be skipped."""
    groups = [np.arange(len(points))]
    if len(points) > _TILE_SIZE and points.shape[1] <= _MAX_FLOAT64_DIMENSIONS:
        count = min(_MAX_CLUSTER_COUNT, 2 * len(points) // _TILE_SIZE)
        centred = points - points.mean(axis=0, dtype=np.float64)
        _, assignments = compute_kmeans(centred, count, np.random.default_rng(0))
        groups = [np.flatnonzero(assignments == index) for index in np.unique(assignments)]
    blocks = []
    for group in groups:
        for indices in np.array_split(group, math.ceil(len(group) / _TILE_SIZE)):
            centre = points[indices].mean(axis=0, dtype=np.float64)
            radius = np.linalg.norm(points[indices] - centre, axis=1).max()
            blocks.append(_Block(indices, centre, float(radius)))
    return blocks


def _iterate_distance_tiles(
    row_points: np.ndarray,
    column_points: np.ndarray | None,
    get_limit: Callable[[np.ndarray, np.ndarray], float],
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yields the rows, the columns and the values of tiles of the distance matrix, nearest first.

    A tile is skipped if its distances must all exceed `get_limit(rows, columns)`. Without
    `column_points`, the matrix is the upper triangle of that among `row_points`.
    """
    dtype, row_blocks = _select_dtype(row_points), _partition_points(row_points)
    pairs: Iterable[tuple[_Block, _Block]]
    if column_points is None:
        column_points, pairs = row_points, itertools.combinations_with_replacement(row_blocks, 2)
    else:
        pairs = itertools.product(row_blocks, _partition_points(column_points))
    tiles = [(float(np.linalg.norm(pair[0].centre - pair[1].centre)), *pair) for pair in pairs]
    tiles.sort(key=lambda tile: tile[0])
    for separation, rows, columns in track_progress(tiles, "Neighbours", "tile"):
        gap = max(0.0, separation - rows.radius - columns.radius)
        if gap**2 > get_limit(rows.indices, columns.indices):
            continue
        # Centring reduces the cancellation error in |x|^2 + |y|^2 - 2 x.y.
        centre = rows.centre.astype(dtype)
        x = tf.constant(row_points[rows.indices].astype(dtype, copy=False) - centre)
        y = tf.constant(column_points[columns.indices].astype(dtype, copy=False) - centre)
        with hardware.disable_tf32():
            distances = _compute_distance_tile(x, y)
        yield rows.indices, columns.indices, np.asarray(memoryview(distances))  # without a copy


def _merge_smallest(smallest: np.ndarray, rows: np.ndarray, distances: np.ndarray) -> None:
    """Merges `distances` into the `rows` of `smallest`, which stay sorted."""
    # After the first tiles, few rows have a smaller distance, so only those are sorted.
    has_smaller = distances.min(axis=1) < smallest[rows, -1]
    rows, k = rows[has_smaller], smallest.shape[1]
    merged = np.concatenate([smallest[rows], distances[has_smaller]], axis=1)
    merged.partition(k - 1, axis=1)
    smallest[rows] = np.sort(merged[:, :k], axis=1)


def compute_squared_radii(points: np.ndarray, k: int = NEIGHBOUR_COUNT) -> np.ndarray:
    """Returns the squared distance from each of `points` to the `k`-th nearest of the others."""
    smallest = np.full((len(points), k + 1), np.inf)  # the nearest is the point itself
    tiles = _iterate_distance_tiles(
        points,
        None,
        lambda rows, columns: max(smallest[rows, -1].max(), smallest[columns, -1].max()),
    )
    for rows, columns, distances in tiles:
        _merge_smallest(smallest, rows, distances)
        if rows is not columns:
            _merge_smallest(smallest, columns, distances.T)
    # A point with k copies has radius 0, and rounding must not decide whether a copy is inside.
    total_variance = points[:_TILE_SIZE].var(axis=0, dtype=np.float64).sum() or 1.0
    min_squared_radius = _ROUNDING_ULPS * np.finfo(_select_dtype(points)).eps * total_variance
    return np.asarray(smallest[:, -1].clip(min_squared_radius))


def compute_prdc(
    reference: np.ndarray, reference_squared_radii: np.ndarray, samples: np.ndarray
) -> PrdcMetrics:
    """Compares two sets of over k points. The radii come from `compute_squared_radii`."""
    sample_squared_radii = compute_squared_radii(samples)
    containing_ball_counts = np.zeros(len(samples), np.int64)
    is_recalled = np.zeros(len(reference), bool)
    nearest_distances = np.full(len(reference), np.inf)
    nearest_indices = np.zeros(len(reference), np.int64)

    def get_largest_radius(rows: np.ndarray, columns: np.ndarray) -> float:
        return float(max(reference_squared_radii[rows].max(), sample_squared_radii[columns].max()))

    for rows, columns, distances in _iterate_distance_tiles(reference, samples, get_largest_radius):
        row_radii = reference_squared_radii[rows, None].astype(distances.dtype)
        column_radii = sample_squared_radii[columns].astype(distances.dtype)
        containing_ball_counts[columns] += (distances < row_radii).sum(axis=0, dtype=np.int32)
        is_recalled[rows] |= (distances < column_radii).any(axis=1)
        tile_indices = distances.argmin(axis=1)
        tile_distances = distances[np.arange(len(tile_indices)), tile_indices]
        nearest_indices[rows] = np.where(
            tile_distances < nearest_distances[rows],
            columns[tile_indices],
            nearest_indices[rows],
        )
        nearest_distances[rows] = np.minimum(nearest_distances[rows], tile_distances)
    is_covered = nearest_distances < reference_squared_radii
    return PrdcMetrics(
        precision=float(np.mean(containing_ball_counts > 0)),
        recall=float(is_recalled.mean()),
        density=float(containing_ball_counts.mean() / NEIGHBOUR_COUNT),
        coverage=float(is_covered.mean()),
        covering_sample_indices=nearest_indices[is_covered],
    )


def find_nearest_neighbours(queries: np.ndarray, points: np.ndarray, count: int) -> np.ndarray:
    """Returns the indices of the `count` `points` nearest to each of `queries`, nearest first."""
    nearest_distances = np.full((len(queries), min(count, len(points))), np.inf)
    nearest_indices = np.zeros(nearest_distances.shape, np.int64)
    tiles = _iterate_distance_tiles(queries, points, lambda rows, _: nearest_distances[rows].max())
    for rows, columns, distances in tiles:
        negated_distances, tile_indices = tf.math.top_k(-distances, min(count, distances.shape[1]))
        merged_distances = np.concatenate([nearest_distances[rows], -negated_distances], axis=1)
        merged_indices = np.concatenate([nearest_indices[rows], columns[tile_indices]], axis=1)
        order = np.argsort(merged_distances, axis=1, kind="stable")[:, :count]
        nearest_distances[rows] = np.take_along_axis(merged_distances, order, axis=1)
        nearest_indices[rows] = np.take_along_axis(merged_indices, order, axis=1)
    return nearest_indices
