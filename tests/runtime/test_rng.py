import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from probgan_tf.runtime import rng


def draw_noise(shapes, step=0, stddev=1.0):
    tensors = rng.draw_table_noise(shapes, tf.constant(stddev), rng.derive_step_seed(0, step))
    return [tensor.numpy() for tensor in tensors]


@pytest.mark.slow
@given(st.lists(st.lists(st.integers(1, 9), min_size=1, max_size=3), min_size=1, max_size=4))
def test_table_noise_has_the_given_shapes_and_is_deterministic(shapes):
    arrays = draw_noise(shapes)
    assert [list(array.shape) for array in arrays] == shapes
    np.testing.assert_equal(draw_noise(shapes), arrays)


@pytest.mark.slow
def test_table_noise_is_normal_and_uncorrelated():
    """With 50,000 draws, the standard error of a correlation is 0.0045."""
    shapes, stddev = [(50_000, 32)] * 2, 3.0
    arrays = [*draw_noise(shapes, 0, stddev), draw_noise(shapes, 1, stddev)[0]]
    draws = np.concatenate(arrays, axis=1) / stddev
    assert max(stats.kstest(column, "norm", method="asymp").statistic for column in draws.T) < 0.012
    np.testing.assert_allclose(draws.var(axis=0), 1, atol=0.03)
    # The 16 values of one table row are slightly correlated, and different rows are independent.
    correlation_errors = np.abs(np.corrcoef(draws.T) - np.eye(96))
    assert correlation_errors.max() < 0.06
    assert correlation_errors[:16, 16:].max() < 0.02
