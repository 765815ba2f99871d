"""Scores how far an example lies from the training data. It needs neither labels nor networks."""

import dataclasses
from typing import Any, Self

import numpy as np

from probgan_tf.data.blocks import split_batches
from probgan_tf.data.dataset import Dataset
from probgan_tf.data.projection import Projection, fit_projection
from probgan_tf.data.stored_transforms import load_transform
from probgan_tf.data.transforms import DataTransform
from probgan_tf.runtime.linalg import compute_kmeans
from probgan_tf.runtime.rng_streams import ANOMALY_TAG
from probgan_tf.storage.array_groups import ArrayGroup, add_prefix
from probgan_tf.storage.checkpoints import Checkpoint

_COMPONENT_COUNT = 64
_MAX_CENTROID_COUNT = 512
_EXAMPLES_PER_CENTROID = 5
_BATCH_SIZE = 256


@dataclasses.dataclass(frozen=True)
class AnomalyDetector:
    """Measures the distance to the nearest k-means centroid of the training data.

    Attributes:
        centroids: Their coordinates [centroid, component] in `projection`.
        typical_distance: The unit of the score: the root mean square over training examples.
    """

    transform: DataTransform
    projection: Projection
    centroids: np.ndarray
    typical_distance: float

    @classmethod
    def fit(cls, dataset: Dataset, seed: int) -> Self:
        """Returns the detector for the training data `dataset`."""
        random = np.random.default_rng([seed, 0, ANOMALY_TAG])
        projection, vectors = fit_projection(dataset, _COMPONENT_COUNT, random)
        count = min(_MAX_CENTROID_COUNT, max(1, len(vectors) // _EXAMPLES_PER_CENTROID))
        points, residuals = projection.project_vectors(vectors)
        centroids = compute_kmeans(points, count, random)[0].astype(np.float32)
        squared_distances = residuals + _compute_nearest_distances(points, centroids)
        typical_distance = float(np.sqrt(squared_distances.mean())) or 1.0
        return cls(dataset.transform, projection, centroids, typical_distance)

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint) -> Self | None:
        """Returns None for a generators file, or a checkpoint of a release before 0.6.0."""
        if not (arrays := checkpoint.get_group(ArrayGroup.ANOMALY_DETECTOR)):
            return None
        projection = Projection(arrays["mean"], arrays["axes"])
        distance = arrays["typical_distance"].item()
        return cls(load_transform(checkpoint), projection, arrays["centroids"], distance)

    def get_arrays(self) -> dict[str, np.ndarray]:
        """Returns the checkpoint arrays that `from_checkpoint` reads."""
        arrays = {"centroids": self.centroids, "typical_distance": np.array(self.typical_distance)}
        return add_prefix(ArrayGroup.ANOMALY_DETECTOR, vars(self.projection) | arrays)

    def score_batch(self, examples: Any, xp: Any = np) -> Any:
        """Returns the float64 scores of `examples`, in the data's units, with array module `xp`."""
        vectors = self.transform.embed_examples(examples, xp)
        points, residuals = self.projection.project_vectors(vectors, xp)
        squared_distances = residuals + _compute_nearest_distances(points, self.centroids, xp)
        return xp.sqrt(squared_distances) / self.typical_distance

    def score_examples(self, examples: np.ndarray) -> np.ndarray:
        """Returns the scores of any number of `examples`."""
        return np.concatenate(list(map(self.score_batch, split_batches(examples, _BATCH_SIZE))))


def _compute_nearest_distances(points: Any, centroids: np.ndarray, xp: Any = np) -> Any:
    """Returns the squared distance from each of `points` to the nearest of `centroids`."""
    centroids = centroids.astype(np.float64)
    offsets = np.square(centroids).sum(1) - 2 * xp.matmul(points, centroids.T)
    return xp.maximum(xp.sum(xp.square(points), 1) + xp.min(offsets, 1), 0.0)
