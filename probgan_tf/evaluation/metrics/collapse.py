"""Detects a collapsed generator, which gives nearly the same output for every latent vector."""

import numpy as np

from probgan_tf.runtime.linalg import compute_squared_distances

THRESHOLD_SAMPLE_SIZE = 1000  # real examples for `compute_collapse_threshold`
_NEIGHBOUR_DISTANCE_FRACTION = 0.75


def compute_spread(examples: np.ndarray) -> float:
    """Returns the square root of the variance over `examples`, averaged over all dimensions."""
    return float(np.sqrt(examples.var(axis=0, dtype=np.float64).mean()))


def compute_collapse_threshold(real_examples: np.ndarray) -> float:
    """Returns the spread below which a generator counts as collapsed.

    At this spread, two samples are typically 0.75 times as far apart as the median of
    `real_examples` is from its nearest neighbour. Unlike a fraction of the data's own spread, it
    accepts a generator that covers one narrow mode.
    """
    points = np.unique(real_examples.reshape(len(real_examples), -1), axis=0).astype(np.float64)
    if len(points) < 2:
        return 0.0
    squared_distances = compute_squared_distances(points, points)
    np.fill_diagonal(squared_distances, np.inf)
    median_squared_distance = np.median(squared_distances.min(axis=1)).clip(0)
    # The mean squared distance between two samples is 2 * dimensions * spread^2.
    equivalent_spread = np.sqrt(median_squared_distance / (2 * points.shape[1]))
    return _NEIGHBOUR_DISTANCE_FRACTION * float(equivalent_spread)
