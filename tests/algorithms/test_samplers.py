import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy import stats
from scipy.linalg import solve_discrete_lyapunov

from probgan_tf.algorithms.samplers import (
    NoisyAdamSampler,
    PreconditionedSghmcSampler,
    SghmcSampler,
    update_mean_square,
)
from probgan_tf.config.components import SamplerConfig
from probgan_tf.config.schema import Config

CHAIN_COUNT = 40_000


def build_sampler(
    sampler_type, chain_count=CHAIN_COUNT, is_sampled=True, member_count=1, bounds=None, **settings
):
    """Each element of the sampler's one weight, `theta`, is an independent chain."""
    config = SamplerConfig.from_config(Config(**settings))
    weights = {"theta": tf.Variable(tf.zeros([chain_count]))}
    sampled_names = frozenset(weights if is_sampled else ())
    return sampler_type(config, weights, sampled_names, member_count, {}, bounds)


def run_chains(sampler, compute_gradient, learning_rate, step_count):
    """Returns the final weights, and the last ratio of noise to gradient."""
    theta = sampler.weights["theta"]
    for step in range(step_count):
        noise_ratio = sampler.apply_gradients(
            {"theta": compute_gradient(theta)},
            tf.constant([0, step]),
            tf.constant(learning_rate),
            tf.constant(step + 1.0),
        )
    return theta.numpy(), noise_ratio.numpy()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("step_size", "friction", "temperature", "member_count"),
    [(0.2, 0.5, 1.0, 1), (0.1, 0.2, 0.04, 4)],
)
def test_sghmc_reaches_stationary_distribution(step_size, friction, temperature, member_count):
    """On a Gaussian target Algorithm 1 is linear, so a Lyapunov equation gives its variance."""
    sampler = build_sampler(
        SghmcSampler, member_count=member_count, friction=friction, temperature=temperature
    )
    theta, _ = run_chains(sampler, lambda theta: (theta - 3) / member_count, step_size, 150)
    member_step_size = step_size / member_count
    transition = np.array([[1 - member_step_size, 1 - friction], [-member_step_size, 1 - friction]])
    noise_covariance = 2 * friction * member_step_size * temperature * np.ones((2, 2))
    variance = solve_discrete_lyapunov(transition, noise_covariance)[0, 0]
    assert variance == pytest.approx(temperature, rel=0.08)  # the bias of a finite step size
    # Four standard errors.
    assert theta.mean() == pytest.approx(3, abs=4 * (variance / CHAIN_COUNT) ** 0.5)
    assert theta.var() == pytest.approx(variance, rel=4 * (2 / CHAIN_COUNT) ** 0.5)


def test_sghmc_with_bounds_samples_uniform_distribution():
    """Clipping in place of reflection would put a tenth of the mass on the bounds."""
    sampler = build_sampler(SghmcSampler, 5000, bounds=(-1.0, 1.0), temperature=1, friction=0.2)
    theta, _ = run_chains(sampler, tf.zeros_like, 0.05, 100)
    assert stats.kstest(theta, stats.uniform(-1, 2).cdf).pvalue > 0.01


@pytest.mark.parametrize("weight_decay", [0, 0.5])
def test_adam_without_noise_matches_keras_adam(weight_decay):
    sampler = build_sampler(NoisyAdamSampler, is_sampled=False)
    sampler.weight_decays = {"theta": weight_decay}
    target = tf.linspace(-2.0, 2.0, CHAIN_COUNT)
    theta, noise_ratio = run_chains(sampler, lambda theta: theta - target, 0.1, 10)
    expected = keras.Variable(np.zeros(CHAIN_COUNT, np.float32))
    adam = keras.optimizers.Adam(
        0.1, sampler.config.beta1, sampler.config.beta2, epsilon=1e-8, weight_decay=weight_decay
    )
    for _ in range(10):
        adam.apply([expected - target], [expected])
    np.testing.assert_allclose(theta, expected.numpy(), atol=1e-4)
    assert noise_ratio == 0


def test_adam_adds_configured_noise_and_reports_its_ratio():
    sampler = build_sampler(NoisyAdamSampler, noise=0.3, beta1=0)
    _, noise_ratio = run_chains(sampler, lambda _: tf.fill([CHAIN_COUNT], 2.0), 0.003, 1)
    noisy_gradient = sampler.slots["mean/theta"].numpy()
    assert noisy_gradient.mean() == pytest.approx(2, abs=4 * 0.3 / CHAIN_COUNT**0.5)
    assert noisy_gradient.std() == pytest.approx(0.3, rel=4 / (2 * CHAIN_COUNT) ** 0.5)
    assert noise_ratio == pytest.approx(0.15, rel=1e-4)


@pytest.mark.parametrize(("scale", "weight_decay"), [(1, 0), (0.25, 0.5)])
def test_preconditioned_sghmc_without_noise_or_momentum_matches_adam(scale, weight_decay):
    """The two apply the learning-rate scale and the weight decay by different formulas."""
    target, results = tf.linspace(1.0, 2.0, 10), []
    for sampler_type in (NoisyAdamSampler, PreconditionedSghmcSampler):
        sampler = build_sampler(sampler_type, 10, is_sampled=False, friction=1, beta1=0)
        sampler.learning_rate_scales = {"theta": scale}
        sampler.weight_decays = {"theta": weight_decay}
        results.append(run_chains(sampler, lambda theta: theta - target, 0.05, 10)[0])
    # Adam's bias correction weights the first gradients slightly less than a plain mean does.
    np.testing.assert_allclose(*results, rtol=2e-3)


def test_preconditioned_sghmc_weight_decay_is_normal_prior():
    """Without a gradient the mass is m = T / 0.1, so the prior is N(0, T / (decay x m))."""
    sampler = build_sampler(PreconditionedSghmcSampler, temperature=1, friction=0.5)
    sampler.weight_decays = {"theta": 0.5}
    theta, _ = run_chains(sampler, tf.zeros_like, 0.1, 100)
    # Four standard errors, and 1% for the bias of a finite step size.
    assert theta.var() == pytest.approx(0.2, rel=0.01 + 4 * (2 / CHAIN_COUNT) ** 0.5)


def test_unpreconditioned_sghmc_ignores_scales_and_weight_decay():
    """Stored runs have both settings, and must resume as they trained."""
    sampler = build_sampler(SghmcSampler, 1, is_sampled=False, friction=1)
    sampler.learning_rate_scales, sampler.weight_decays = {"theta": 0.25}, {"theta": 0.5}
    assert run_chains(sampler, tf.ones_like, 0.5, 2)[0] == -1


@pytest.mark.parametrize(
    ("update_count", "expected"), [(1.0, 1), (4.0, 0.25), (500.0, 0.01), (1e6, 1e-5)]
)
def test_mean_square_adaptation_diminishes(update_count, expected):
    actual = update_mean_square(tf.zeros([]), tf.ones([]), tf.constant(update_count), 0.99)
    assert float(actual) == pytest.approx(expected, rel=1e-5)


def test_preconditioned_sghmc_is_finite_without_gradient_or_temperature():
    sampler = build_sampler(PreconditionedSghmcSampler, 3, temperature=0, friction=0.5)
    theta, noise_ratio = run_chains(sampler, tf.zeros_like, 0.1, 2)
    assert theta.tolist() == [0, 0, 0]
    assert noise_ratio == 0
