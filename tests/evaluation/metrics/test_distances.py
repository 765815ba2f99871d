import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from probgan_tf.evaluation.metrics.distances import (
    Gaussian,
    _split_shuffled_indices,
    compute_frechet_distance,
    compute_inception_score,
    compute_kernel_distance,
)


def make_features(count, seed, feature_count=24):
    """Returns correlated, non-negative features, whose distribution depends on `seed`."""
    random = np.random.default_rng(seed)
    noise = random.normal(size=(count, feature_count))
    correlated = noise @ random.normal(0, 0.3, (feature_count, feature_count))
    return np.maximum(correlated + 0.1 * seed, 0).astype(np.float32)


def compute_fitted_distance(first, second):
    return compute_frechet_distance(Gaussian.fit(first), Gaussian.fit(second))


def shuffle_for_tfgan(features, split_count, seed):
    """TF-GAN does not shuffle, so it needs `features` in the order of the splits under test."""
    indices = np.concatenate(_split_shuffled_indices(len(features), split_count, seed))
    assert sorted(indices) == list(range(len(features)))
    return tf.constant(features[indices], tf.float64)


@pytest.mark.slow
@pytest.mark.parametrize(("real_count", "fake_count"), [(5000, 3000), (10, 12)])
def test_frechet_distance_matches_tfgan(real_count, fake_count, tfgan_metrics):
    real, fake = make_features(real_count, 1), make_features(fake_count, 2)
    expected = tfgan_metrics.frechet_classifier_distance_from_activations(
        tf.constant(real, tf.float64), tf.constant(fake, tf.float64)
    )
    assert compute_fitted_distance(real, fake) == pytest.approx(expected.numpy(), rel=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("real_count", "fake_count", "block_count"), [(300, 200, 1), (2501, 3070, 3)]
)
def test_kernel_distance_matches_tfgan(real_count, fake_count, block_count, tfgan_metrics):
    real, fake = make_features(real_count, 1), make_features(fake_count, 2)
    expected, _ = tfgan_metrics.kernel_classifier_distance_and_std_from_activations(
        shuffle_for_tfgan(real, block_count, seed=0), shuffle_for_tfgan(fake, block_count, seed=1)
    )
    assert compute_kernel_distance(real, fake) == pytest.approx(expected.numpy(), rel=1e-9)


@pytest.mark.slow
def test_inception_score_matches_tfgan(tfgan_metrics):
    features = make_features(1000, 1)
    class_weights = np.random.default_rng(0).normal(size=(24, 1008))
    splits = tf.split(shuffle_for_tfgan(features, 10, seed=0) @ class_weights, 10)
    expected = [tfgan_metrics.classifier_score_from_logits(logits).numpy() for logits in splits]
    assert compute_inception_score(features, class_weights) == pytest.approx(
        (np.mean(expected), np.std(expected))
    )


def test_metrics_shuffle_features_sorted_by_class():
    features = np.repeat(np.eye(10, dtype=np.float32), 500, axis=0)
    # Without a shuffle, every split would hold one class and have a score of 1.
    assert compute_inception_score(features, 100 * np.eye(10))[0] == pytest.approx(10, rel=0.02)
    assert compute_kernel_distance(features, features[::-1]) < 1e-3


@pytest.mark.slow
@given(st.integers(2, 40), st.integers(2, 3000), st.integers(1, 64), st.booleans())
def test_distances_are_finite_and_non_negative_for_degenerate_sets(
    real_count, fake_count, feature_count, is_constant
):
    real = make_features(real_count, 1, feature_count)
    fake = make_features(fake_count, 2, feature_count)
    if is_constant:
        fake[:] = fake[0]
    for first, second in ((real, fake), (fake, real), (fake, fake)):
        assert 0 <= compute_fitted_distance(first, second) < np.inf
        assert 0 <= compute_kernel_distance(first, second) < np.inf
    assert compute_fitted_distance(real, real) == pytest.approx(0, abs=1e-5)
    assert compute_fitted_distance(real, fake) == pytest.approx(
        compute_fitted_distance(fake, real), abs=1e-4
    )
    assert compute_fitted_distance(real, real + 2) == pytest.approx(4 * feature_count, rel=1e-4)


@pytest.mark.parametrize(("first_count", "second_count"), [(5, 9), (9, 5), (5, 80), (80, 5)])
def test_low_rank_frechet_distance_matches_full_covariances(first_count, second_count):
    random = np.random.default_rng(0)
    first, second = random.normal(size=(first_count, 20)), random.normal(1, 2, (second_count, 20))
    first_covariance, second_covariance = np.cov(first.T), np.cov(second.T)
    eigenvalues = np.sort(np.linalg.eigvals(first_covariance @ second_covariance).real)
    expected = (
        np.square(first.mean(0) - second.mean(0)).sum()
        + np.trace(first_covariance + second_covariance)
        - 2 * np.sqrt(eigenvalues[-4:]).sum()  # five points give rank 4
    )
    assert compute_fitted_distance(first, second) == pytest.approx(expected, rel=1e-7)
