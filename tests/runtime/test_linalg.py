import numpy as np
import pytest
import scipy.linalg
import scipy.spatial.distance
from helpers import make_vectors

from probgan_tf.runtime import linalg

CORRELATED_ROWS = make_vectors(200, 4) @ make_vectors(4, 4, seed=1)
SECOND_MOMENTS = CORRELATED_ROWS.T @ CORRELATED_ROWS / 200


@pytest.mark.parametrize("exponent", [-0.5, 0.3, 2])
def test_symmetric_power_matches_scipy(exponent):
    expected = scipy.linalg.fractional_matrix_power(SECOND_MOMENTS, exponent)
    np.testing.assert_allclose(linalg.compute_symmetric_power(SECOND_MOMENTS, exponent), expected)


def test_square_root_of_a_singular_matrix_has_no_rounding_noise():
    """The root of v v^T is v v^T / |v|. Unclipped eigenvalues would add NaN or about 1e-8."""
    matrix = np.outer([1.0, 2.0, 2.0], [1.0, 2.0, 2.0])
    root = linalg.compute_symmetric_power(matrix, 0.5)
    np.testing.assert_allclose(root, matrix / 3, rtol=0, atol=1e-12)


def test_clip_eigenvalues_is_relative_to_the_largest():
    assert linalg.clip_eigenvalues(np.array([-1e-9, 1e-7, 1, 1e10])).tolist() == [0, 0, 1, 1e10]
    assert linalg.clip_eigenvalues(np.array([1e-20, 1e-19])).tolist() == [1e-20, 1e-19]


@pytest.mark.parametrize("noise_variance", [0, 0.5])
def test_whitening_matrix_whitens_the_noisy_second_moments(noise_variance):
    whitening = linalg.compute_whitening_matrix(CORRELATED_ROWS, noise_variance)
    noisy_moments = SECOND_MOMENTS + noise_variance * np.eye(4)
    np.testing.assert_allclose(whitening @ noisy_moments @ whitening, np.eye(4), atol=1e-9)
    np.testing.assert_allclose(whitening, whitening.T)


def test_principal_axes_are_the_covariance_eigenvectors_largest_first():
    axes, stddevs = linalg.compute_principal_axes(CORRELATED_ROWS - CORRELATED_ROWS.mean(0))
    variances, eigenvectors = np.linalg.eigh(np.cov(CORRELATED_ROWS.T, bias=True))
    np.testing.assert_allclose(stddevs**2, variances[::-1])
    np.testing.assert_allclose(np.abs(axes @ eigenvectors[:, ::-1]), np.eye(4), atol=1e-9)


def test_squared_distances_match_scipy_over_leading_axes():
    rows, other_rows = make_vectors(10, 4), make_vectors(7, 4, seed=1)
    expected = scipy.spatial.distance.cdist(rows, other_rows, "sqeuclidean")
    distances = linalg.compute_squared_distances(rows.reshape(2, 5, 4), other_rows)
    np.testing.assert_allclose(distances, expected.reshape(2, 5, 7))
