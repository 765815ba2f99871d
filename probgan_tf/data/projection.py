"""Principal components of a dataset's embedded examples."""

import dataclasses
from typing import Any

import numpy as np

from probgan_tf.data.dataset import Dataset
from probgan_tf.runtime.linalg import approximate_principal_axes

_MAX_EXAMPLE_COUNT = 5000
_MAX_VALUE_COUNT = 2**24


@dataclasses.dataclass(frozen=True)
class Projection:
    """An affine subspace, with the orthonormal `axes` [dimension, component] through `mean`."""

    mean: np.ndarray
    axes: np.ndarray

    def project_vectors(self, vectors: Any, xp: Any = np) -> tuple[Any, Any]:
        """Returns the float64 coordinates of `vectors`, and their squared distances from it."""
        centred = xp.asarray(vectors, np.float64) - self.mean.astype(np.float64)
        coordinates = xp.matmul(centred, self.axes.astype(np.float64))
        residuals = xp.sum(xp.square(centred), 1) - xp.sum(xp.square(coordinates), 1)
        return coordinates, xp.maximum(residuals, 0.0)


def fit_projection(
    dataset: Dataset, max_component_count: int, random: np.random.Generator
) -> tuple[Projection, np.ndarray]:
    """Returns the projection of a subset of `dataset` drawn with `random`, and its embeddings."""
    embed_examples = dataset.transform.embed_examples
    dimension = embed_examples(dataset.examples[:1]).shape[1]
    count = min(_MAX_EXAMPLE_COUNT, max(max_component_count, _MAX_VALUE_COUNT // dimension))
    indices = np.sort(random.permutation(len(dataset.examples))[:count])
    vectors = embed_examples(dataset.examples[indices])
    mean, axes = vectors.mean(axis=0), np.eye(min(dimension, max_component_count))
    if dimension > max_component_count:
        axes = approximate_principal_axes(vectors - mean, max_component_count, random)
    return Projection(mean, axes.astype(np.float32)), vectors
