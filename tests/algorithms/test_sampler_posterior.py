"""Compares the samplers with the closed-form posterior of a Bayesian linear regression."""

import numpy as np
import pytest
import tensorflow as tf

from probgan_tf.algorithms.samplers import (
    NoisyAdamSampler,
    PreconditionedSghmcSampler,
    SghmcSampler,
)
from probgan_tf.config.components import SamplerConfig
from probgan_tf.config.schema import Config

pytestmark = pytest.mark.slow

EXAMPLE_COUNT, CHAIN_COUNT, STEP_COUNT, THINNING = 100, 200, 10_000, 50
FEATURE_SCALES = np.array([1, 5, 20, 100])


def build_regression():
    """Returns the posterior mean and precision for y ~ N(X w, 1) with the prior w ~ N(0, I)."""
    random = np.random.default_rng(0)
    correlation = 0.5 + 0.5 * np.eye(4)
    inputs = FEATURE_SCALES * random.multivariate_normal(
        np.zeros(4), correlation, EXAMPLE_COUNT, method="cholesky"
    )
    targets = inputs @ np.array([1, -0.5, 0.2, 0.1]) + random.normal(size=EXAMPLE_COUNT)
    precision = inputs.T @ inputs + np.eye(4)
    return np.linalg.solve(precision, inputs.T @ targets), precision


MEAN, PRECISION = build_regression()


def measure_posterior_errors(sampler_type, learning_rate, scale=1.0, **settings):
    """Returns the errors of the chains' second halves, in the posterior's whitened coordinates.

    They are the norm of the mean, and the covariance's eigenvalues, which are 1 if it is exact.
    """
    config = SamplerConfig.from_config(
        Config(temperature=1 / EXAMPLE_COUNT, friction=0.1, beta1=0.9, **settings)
    )
    theta = tf.Variable(tf.zeros([CHAIN_COUNT, 4]))
    sampler = sampler_type(config, {"theta": theta}, frozenset({"theta"}), 1, {"theta": scale})
    hessian = np.float32(PRECISION / EXAMPLE_COUNT)

    def take_step(step):
        gradients = {"theta": (theta - np.float32(MEAN)) @ hessian}
        update_count = tf.cast(step + 1, tf.float32)
        sampler.apply_gradients(gradients, tf.stack([0, step]), learning_rate, update_count)
        return [step + 1]

    @tf.function(autograph=False)
    def run_steps(first_step):
        tf.while_loop(lambda step: step < first_step + THINNING, take_step, [first_step])
        return theta.read_value()

    samples = [run_steps(tf.constant(step)) for step in range(0, STEP_COUNT, THINNING)]
    whitened = (np.concatenate(samples[len(samples) // 2 :]) - MEAN) @ np.linalg.cholesky(PRECISION)
    return np.linalg.norm(whitened.mean(axis=0)), np.linalg.eigvalsh(np.cov(whitened.T))


@pytest.mark.parametrize(("learning_rate", "scale"), [(1e-3, 1.0), (4e-3, 0.25)])
def test_preconditioned_sghmc_matches_posterior(learning_rate, scale):
    """The tolerance covers the Monte Carlo error, and the bias of finite steps and adaptation."""
    mean_error, variances = measure_posterior_errors(
        PreconditionedSghmcSampler, learning_rate, scale
    )
    assert mean_error < 0.1
    np.testing.assert_allclose(variances, 1, atol=0.08)


def test_unpreconditioned_sghmc_does_not_converge_in_as_many_steps():
    """The stiffest weight limits its step size, so the widest one is still far from its mean."""
    mean_error, _ = measure_posterior_errors(SghmcSampler, 2e-5)
    assert mean_error > 1


@pytest.mark.parametrize("noise", [Config.noise, 1.0, 10.0])
def test_noisy_adam_underestimates_posterior_variance(noise):
    """A noise of 10 is 2 T / learning_rate, which would be exact if it dominated the gradient."""
    _, variances = measure_posterior_errors(NoisyAdamSampler, 2e-3, noise=noise)
    assert variances.min() < 0.85
