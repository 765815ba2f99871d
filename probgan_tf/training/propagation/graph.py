"""A nearest-neighbour graph on a fixed number of anchors, so its cost is linear in the data."""

import numpy as np
from scipy import sparse

from probgan_tf.evaluation.metrics.neighbours import find_nearest_neighbours

_NEIGHBOUR_COUNT = 10
_KERNEL_SHARPNESS = 4  # the furthest neighbour has weight exp(-4)


class AnchorGraph:
    """The graph of the feature vectors `anchors`.

    Attributes:
        anchor_weights: The result of `compute_weights` for `anchors`.
    """

    def __init__(self, anchors: np.ndarray) -> None:
        self._anchors = anchors
        self.anchor_weights = self.compute_weights(anchors)
        edges = self.anchor_weights + self.anchor_weights.T
        self._transitions = sparse.diags_array(1 / edges.sum(axis=1)) @ edges

    def compute_weights(self, features: np.ndarray) -> sparse.csr_array:
        """Returns the weights [example, anchor] that average over each example's neighbours."""
        indices = find_nearest_neighbours(features, self._anchors, 1 + _NEIGHBOUR_COUNT)
        squared_distances = np.stack(
            [np.square(features - self._anchors[column]).sum(axis=1) for column in indices.T], 1
        )
        # A copy weighs as much as the nearest other anchor, so no anchor is only its own neighbour.
        squared_distances[:, 0] = squared_distances[:, 1]
        bandwidths = squared_distances[:, -1:].clip(np.finfo(np.float32).tiny)
        weights = np.exp(-_KERNEL_SHARPNESS * squared_distances / bandwidths)
        weights /= weights.sum(axis=1, keepdims=True)
        row_starts = np.arange(0, weights.size + 1, weights.shape[1])
        shape = (len(features), len(self._anchors))
        return sparse.csr_array((weights.ravel(), indices.ravel(), row_starts), shape)

    def spread_scores(self, initial_scores: np.ndarray, iteration_count: int) -> np.ndarray:
        """Label spreading (Zhou et al., 2004), with alpha = 1 - 1 / `iteration_count`."""
        scores, alpha = initial_scores, 1 - 1 / iteration_count
        for _ in range(iteration_count):
            scores = (1 - alpha) * initial_scores + alpha * (self._transitions @ scores)
        return scores
