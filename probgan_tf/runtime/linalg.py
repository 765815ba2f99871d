"""NumPy linear algebra that several packages share."""

import numpy as np

_SUBSPACE_ITERATIONS = 3
_KMEANS_ITERATIONS = 5


def compute_symmetric_power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    """Returns a positive semi-definite `matrix` raised to `exponent`."""
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    return np.asarray((eigenvectors * clip_eigenvalues(eigenvalues) ** exponent) @ eigenvectors.T)


def clip_eigenvalues(eigenvalues: np.ndarray) -> np.ndarray:
    """Zeroes the eigenvalues that are only rounding error, which a square root would magnify."""
    return np.where(eigenvalues > eigenvalues.max() * np.finfo(np.float64).eps, eigenvalues, 0)


def compute_whitening_matrix(rows: np.ndarray, noise_variance: float) -> np.ndarray:
    """Returns the symmetric matrix that whitens `rows`, assuming `noise_variance` in each value."""
    second_moments = rows.T.astype(np.float64) @ rows / len(rows)
    return compute_symmetric_power(second_moments + noise_variance * np.eye(rows.shape[1]), -0.5)


def compute_principal_axes(centred_rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the PCA axes [axis, column] and their standard deviations, largest first."""
    _, singular_values, axes = np.linalg.svd(centred_rows, full_matrices=False)
    return axes, singular_values / len(centred_rows) ** 0.5


def compute_squared_distances(rows: np.ndarray, other_rows: np.ndarray) -> np.ndarray:
    """Returns the squared Euclidean distances [..., row, other row]."""
    norms, other_norms = np.square(rows).sum(-1, keepdims=True), np.square(other_rows).sum(-1)
    return np.asarray(norms + other_norms - 2 * rows @ other_rows.T)


def approximate_principal_axes(
    centred_rows: np.ndarray, count: int, random: np.random.Generator
) -> np.ndarray:
    """Returns orthonormal axes [column, axis] near the first `count` PCA axes.

    It is randomised subspace iteration, whose cost is linear in the rows and the columns.
    """
    axes = random.normal(size=(centred_rows.shape[1], count)).astype(centred_rows.dtype)
    for _ in range(_SUBSPACE_ITERATIONS):
        axes = np.linalg.qr(centred_rows.T @ (centred_rows @ axes)).Q
    return axes


def compute_kmeans(
    rows: np.ndarray, max_count: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Returns at most `max_count` centroids of `rows`, and the centroid index of each row.

    Importing scikit-learn's implementation would take longer than these few Lloyd iterations.
    """
    centroids = rows[random.permutation(len(rows))[:max_count]]
    for _ in range(_KMEANS_ITERATIONS):
        nearest = compute_squared_distances(rows, centroids).argmin(axis=1)
        used, assignments = np.unique(nearest, return_inverse=True)
        memberships = (assignments == np.arange(len(used))[:, None]).astype(rows.dtype)
        centroids = memberships @ rows / memberships.sum(axis=1, keepdims=True)
    return centroids, assignments
