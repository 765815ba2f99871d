import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from helpers import make_tiny_config
from scipy import stats

from probgan_tf.config.choices import DataKind
from probgan_tf.config.components import build_generator_config
from probgan_tf.config.parts import NO_PARTS
from probgan_tf.models.distributions import StandardNormal
from probgan_tf.models.latents import LatentDistribution
from probgan_tf.runtime import rng


def sample_latents(count_per_generator, **settings):
    config = make_tiny_config(DataKind.VECTORS, **settings)
    latent_config = build_generator_config(config, DataKind.VECTORS, (1,), NO_PARTS).latent
    distribution = LatentDistribution(latent_config, NO_PARTS)
    latents = distribution.sample(count_per_generator, rng.derive_step_seed(0, 0))
    return latents.numpy().reshape(-1, distribution.size)


@pytest.mark.parametrize(
    ("latent_prior", "expected"),
    [
        ("normal", stats.norm()),
        ("uniform", stats.uniform(-1, 2)),
        ("laplace", stats.laplace()),
        ("reversal", stats.norm()),
    ],
)
def test_latents_follow_their_prior(latent_prior, expected):
    latents = sample_latents(1000, latent_prior=latent_prior, latent_bits=0)
    assert stats.kstest(latents.ravel(), expected.cdf).pvalue > 0.01


def test_binary_dimensions_are_uncorrelated_signs_before_continuous_ones():
    latents = sample_latents(2000, latent_bits=2)
    assert set(latents[:, :2].ravel()) == {-1, 1}
    np.testing.assert_allclose(np.cov(latents.T), np.eye(5), atol=0.06)
    assert len(np.unique(latents[:, 2:])) > 17_000


def test_standard_normal_equals_tensorflow_probability():
    expected, seed = tfp.distributions.Normal(0.0, 1.0), tf.constant([3, 4])
    samples = StandardNormal().sample([2, 5, 3], seed)
    np.testing.assert_array_equal(samples, expected.sample([2, 5, 3], seed=seed))
    np.testing.assert_array_equal(StandardNormal().log_prob(samples), expected.log_prob(samples))
