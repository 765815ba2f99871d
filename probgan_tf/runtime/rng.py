"""Stateless seeds, so that a step's random numbers depend only on the run seed and the step."""

import functools
import hashlib
import math
import statistics
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

# The noise table takes 256 kB, which fits in a core's cache.
_TABLE_ROW_COUNT = 4096
_TABLE_COLUMN_COUNT = 16


def derive_seed(run_seed: int, *stream_key: object) -> int:
    """Returns a 31-bit hash of `run_seed` and `stream_key`, such as `RngStream` members."""
    digest = hashlib.sha256("/".join(map(str, (run_seed, *stream_key))).encode()).digest()
    return int.from_bytes(digest[:4], "little") >> 1


def derive_step_seed(run_seed: int, step: tf.Tensor | int, *stream_key: object) -> tf.Tensor:
    """Returns the stateless-op seed of `stream_key` at `step`. It is equal on all replicas."""
    return tf.stack([derive_seed(run_seed, *stream_key), tf.cast(step, tf.int32)])


@functools.cache
def _build_normal_table() -> np.ndarray:
    """Returns a table whose columns are independent permutations of the N(0, 1) quantiles."""
    quantiles = [
        statistics.NormalDist().inv_cdf((index + 0.5) / _TABLE_ROW_COUNT)
        for index in range(_TABLE_ROW_COUNT)
    ]
    random = np.random.RandomState(0)  # NumPy guarantees that this stream never changes
    table = np.stack([random.permutation(quantiles) for _ in range(_TABLE_COLUMN_COUNT)], axis=1)
    return np.asarray(table / statistics.pstdev(quantiles), np.float32)


def draw_table_noise(
    shapes: Sequence[Sequence[int]], stddev: tf.Tensor, seed: tf.Tensor
) -> list[tf.Tensor]:
    """Returns N(0, stddev^2) noise for each of `shapes`, as random rows of a lookup table.

    `tf.random.stateless_normal` would take a quarter of a narrow network's step time. The rows
    are independent, and the values within a row are nearly uncorrelated.
    """
    sizes = [math.prod(shape) for shape in shapes]
    row_counts = [math.ceil(size / _TABLE_COLUMN_COUNT) for size in sizes]
    row_indices = tf.random.stateless_uniform(
        [sum(row_counts)], seed, 0, _TABLE_ROW_COUNT, tf.int32
    )
    table = stddev * _build_normal_table()
    noise_tensors = []
    for indices, size, shape in zip(tf.split(row_indices, row_counts), sizes, shapes, strict=True):
        values = tf.gather(table, indices)
        if size % _TABLE_COLUMN_COUNT:
            values = tf.reshape(values, [-1])[:size]
        noise_tensors.append(tf.reshape(values, shape))
    return noise_tensors
