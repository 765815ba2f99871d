import numpy as np
import pytest
import tensorflow as tf
from helpers import make_tiny_config

from probgan_tf.config.choices import DataKind
from probgan_tf.config.components import FieldSpec, build_generator_config
from probgan_tf.config.parts import NO_PARTS
from probgan_tf.models.architectures import autoregressive
from probgan_tf.models.generator import GeneratorEnsemble, flatten_member_axis

CATEGORY = FieldSpec((0.7, 0.3), (-1.0, 1.0), is_continuous=False)
SPIKED = FieldSpec((0.4,), (0.5,), is_continuous=True)


def build_generators(is_random, **settings):
    """A row is [category 0, category 1, spike, category score, spiked score]."""
    config = make_tiny_config(DataKind.TABLE, **settings)
    generators = GeneratorEnsemble(
        build_generator_config(config, DataKind.TABLE, (5,), NO_PARTS, (), (CATEGORY, SPIKED))
    )
    random = np.random.default_rng(0)
    for name, weight in generators.weights.items():
        if is_random:  # the rows then depend on the field noise alone
            stddev = 0.4 * ("decoder" in name)
            weight.assign(np.broadcast_to(random.normal(0, stddev, weight.shape[1:]), weight.shape))
    return generators


def draw_rows(generators, count, training=False):
    latents = generators.latents.sample(count, tf.constant([1, 2]))
    return flatten_member_axis(generators(latents, training)).numpy()


def test_initial_rows_have_the_marginal_frequencies():
    rows = draw_rows(build_generators(is_random=False), 4000)
    np.testing.assert_allclose(rows[:, :3].mean(0), [0.7, 0.3, 0.4], atol=0.015)
    np.testing.assert_array_equal(rows[:, 3], rows[:, 1] - rows[:, 0])
    assert set(rows[rows[:, 2] == 1, 4]) == {0.5}


@pytest.mark.parametrize("share_generators", [True, False])
def test_likelihood_is_the_density_of_the_samples(share_generators):
    generators = build_generators(is_random=True, share_generators=share_generators)
    rows, compute = draw_rows(generators, 10_000), autoregressive.build_likelihood_function
    latents = tf.zeros([300, generators.latents.size])

    def compute_density(prefix, scores):
        points = np.column_stack([np.tile(prefix, (300, 1)), scores]).astype("f4")
        return np.exp(compute(generators.model)(latents, tf.constant(points)))

    for category in ([1, 0], [0, 1]):
        selected, score = rows[:, 0] == category[0], category[1] - category[0]
        spike_mass = compute_density([*category, 1, score], np.full(300, 0.5))[0]
        assert np.mean(selected & (rows[:, 2] == 1)) == pytest.approx(spike_mass, abs=0.01)
        mass = compute_density([*category, 0, score], np.linspace(0, 2, 300)).mean() * 2
        is_inside = selected & (rows[:, 2] == 0) & (rows[:, 4] > 0) & (rows[:, 4] < 2)
        assert is_inside.mean() == pytest.approx(mass, abs=0.01)


def test_training_mode_draws_the_same_rows():
    generators = build_generators(is_random=True)
    np.testing.assert_allclose(draw_rows(generators, 9, True), draw_rows(generators, 9), atol=1e-5)


@pytest.mark.parametrize("count", [1, 128, 301])
def test_sum_of_earlier_fields_equals_the_exclusive_cumulative_sum(count):
    values = tf.random.stateless_normal([count, 1, 2, 3], [0, 1])
    expected = tf.cumsum(values, exclusive=True)
    np.testing.assert_allclose(autoregressive._sum_earlier(values), expected, atol=1e-4)
