"""The Jensen-Shannon divergence between kernel density estimates on two principal components."""

import numpy as np
from scipy import ndimage
from scipy.spatial import distance

from probgan_tf.runtime.linalg import compute_principal_axes

_GRID_LIMIT = 5.0  # in standard deviations of the data; points beyond it are clipped
_BINS_PER_AXIS = 200


class PcaKernelDensity:
    """A kernel density estimate of `real_examples` on their first two principal components.

    Samples are smoothed with the bandwidth of the real data, so collapsed ones have a density too.
    """

    def __init__(self, real_examples: np.ndarray) -> None:
        self._mean = real_examples.mean(axis=0)
        axes, stddevs = compute_principal_axes(real_examples - self._mean)
        self._whitening_matrix = axes[:2].T / stddevs[:2]
        self._bandwidth = len(real_examples) ** (-1 / 6)  # Scott's rule
        self._real_histogram = self._compute_smoothed_histogram(real_examples)

    def project_points(self, examples: np.ndarray) -> np.ndarray:
        """Returns the two principal components of `examples`, in standard deviations."""
        return np.asarray((examples - self._mean) @ self._whitening_matrix)

    def compute_divergence(self, samples: np.ndarray) -> float:
        """Returns the divergence between `samples` and the real data, from 0 to log 2 nats."""
        histogram = self._compute_smoothed_histogram(samples)
        return float(distance.jensenshannon(self._real_histogram, histogram) ** 2)

    def _compute_smoothed_histogram(self, examples: np.ndarray) -> np.ndarray:
        points = self.project_points(examples).clip(-_GRID_LIMIT, _GRID_LIMIT)
        counts, _ = np.histogramdd(points, _BINS_PER_AXIS, [(-_GRID_LIMIT, _GRID_LIMIT)] * 2)
        bandwidth_in_bins = self._bandwidth * _BINS_PER_AXIS / (2 * _GRID_LIMIT)
        return np.asarray(ndimage.gaussian_filter(counts, bandwidth_in_bins).ravel())
