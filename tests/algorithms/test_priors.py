import numpy as np
import pytest
import tensorflow as tf
from helpers import StepRunner, find_differing_keys, make_dataset, make_tiny_config, make_vectors
from scipy.special import expit, logsumexp

from probgan_tf.config.choices import DataKind
from probgan_tf.models.generator import flatten_member_axis
from probgan_tf.runtime import rng
from probgan_tf.training.state import build_train_state


def build_state(**settings):
    """With 3 generators and a temperature of 3, their priors have a coefficient of 1."""
    defaults = {"temperature": 3.0, "output_gain": 1, "gma_stddev": 2, "width": 16}
    config = make_tiny_config(DataKind.VECTORS, depth=1, **defaults | settings)
    return build_train_state(config, make_dataset(make_vectors()))


def perturb_weights(weights, seed):
    random = np.random.default_rng(seed)
    for weight in weights.values():
        weight.assign_add(random.normal(0, 0.3, weight.shape).astype(np.float32))


def discriminate_fakes(state):
    latents = state.generators.latents.sample(4, rng.derive_step_seed(0, 0))
    return state.discriminators(flatten_member_axis(state.generators(latents, training=True)))


def compute_log_prior(state):
    log_prior = state.generator_prior.compute_log_prob(discriminate_fakes(state), state.step)
    return log_prior + state.generator_state.weight_prior.compute_log_prob()


def update_prior(state, step):
    state.generator_prior.update_state(tf.constant(step, tf.int64))


def get_arrays(variables):
    return {name: variable.numpy() for name, variable in variables.items()}


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "bgan"},
        {"method": "gan", "weight_prior": "laplace"},
        {"method": "probgan_gma"},
        {"method": "probgan_psa", "psa_history": "heads", "psa_weight": 30},
        {"method": "probgan_psa", "psa_history": "reservoir", "psa_weight": 30},
    ],
    ids=str,
)
def test_prior_gradient_matches_finite_differences(settings):
    state = build_state(**settings)
    perturb_weights(state.generators.weights, 1)
    perturb_weights(state.generator_prior.variables, 2)
    weights = list(state.generators.weights.values())
    with tf.GradientTape() as tape:
        value = compute_log_prior(state)
    for weight, gradient in zip(weights, tape.gradient(value, weights), strict=True):
        original, gradient_norm = weight.numpy(), np.linalg.norm(gradient)
        assert gradient_norm > 0.01
        values = []
        for sign in (1, -1):
            weight.assign(original + sign * 1e-3 * gradient / gradient_norm)
            values.append(compute_log_prior(state).numpy())
        weight.assign(original)
        # float32 rounding and the leaky ReLU's discontinuous derivative limit the agreement.
        assert (values[0] - values[1]) / 2e-3 == pytest.approx(gradient_norm, rel=0.03)


def test_normal_weight_prior_applies_to_both_networks():
    state = build_state(method="bgan", prior_stddev=2)
    for network_state, member_count in ((state.generator_state, 3), (state.discriminator_state, 4)):
        weights = get_arrays(network_state.network.weights).values()
        expected = -3 / member_count * sum(np.sum(weight**2) for weight in weights) / 8
        actual = network_state.weight_prior.compute_log_prob()
        assert float(actual) == pytest.approx(expected, rel=1e-4)


def test_laplace_weight_prior_is_scaled_l1_norm():
    state = build_state(weight_prior="laplace", prior_stddev=2)
    l1_norm = sum(np.abs(weight).sum() for weight in get_arrays(state.generators.weights).values())
    actual = state.generator_state.weight_prior.compute_log_prob()
    assert float(actual) == pytest.approx(-l1_norm / 2, rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["adam", "sghmc"])
def test_uniform_weight_prior_keeps_weights_within_bounds(sampler):
    settings = {"weight_prior": "uniform", "prior_stddev": 0.07, "discriminator_depth": 1}
    runner = StepRunner(make_vectors(), sampler=sampler, depth=1, **settings)

    def get_max_magnitude(prefix):
        return max(np.abs(weight).max() for weight in runner.get_values(prefix).values())

    assert get_max_magnitude("weights/") > 1
    assert np.isfinite(list(runner.run_steps().values())).all()
    runner.run_steps(20)
    assert 0.95 * 0.07 < get_max_magnitude("weights/") <= np.float32(0.07)
    assert get_max_magnitude("ensemble/") < 1.05 * 0.07


def concatenate_by_member(weights):
    rows = [weight.reshape(3, -1) for weight in get_arrays(weights).values()]
    return np.concatenate(rows, axis=1).astype(float)


def test_gma_prior_is_mixture_centred_on_lagged_weights():
    state = build_state(method="probgan_gma", gma_lag=5)
    centres = concatenate_by_member(state.generators.sampled_weights)
    perturb_weights(state.generators.weights, 1)
    for step in range(4):
        update_prior(state, step)
    current = concatenate_by_member(state.generators.sampled_weights)
    squared_distances = np.square(current[:, None] - centres).sum(-1)
    expected = logsumexp(-squared_distances / 8, axis=1).sum()
    assert float(compute_log_prior(state)) == pytest.approx(expected, abs=1e-4)
    update_prior(state, 4)
    np.testing.assert_array_equal(concatenate_by_member(state.generator_prior.variables), current)


def test_mean_heads_prior_uses_mean_of_recorded_heads():
    state = build_state(psa_history="heads", psa_every=2, psa_weight=0.5)
    history = [get_arrays(state.discriminators.head_weights).values()]
    for step in range(7):
        perturb_weights(state.discriminators.weights, step)
        update_prior(state, step)
        if step % 2:
            history.append(get_arrays(state.discriminators.head_weights).values())
    kernel, bias = (np.mean(values, axis=0)[0] for values in zip(*history, strict=True))
    scores = expit(discriminate_fakes(state).features[0].numpy() @ kernel + bias)
    expected = 0.5 * np.log(scores.mean(1)).mean()
    assert float(compute_log_prior(state)) == pytest.approx(expected, rel=1e-4)


def test_reservoir_prior_is_independent_of_current_discriminators():
    state = build_state(psa_history="reservoir")
    expected = float(compute_log_prior(state))
    perturb_weights(state.discriminators.weights, 1)
    assert float(compute_log_prior(state)) == expected


@pytest.mark.slow
def test_reservoir_prior_keeps_uniform_sample_of_history():
    capacity, step_count = 100, 799
    state = build_state(
        psa_history="reservoir", psa_every=1, psa_size=capacity, discriminator_depth=1
    )
    prior, name = state.generator_prior, "heads/bias_out/bias"
    bias = state.discriminators.weights[name]

    @tf.function(autograph=False)
    def record_step_number(step):
        bias.assign(tf.fill(bias.shape, tf.cast(step + 1, tf.float32)))
        prior.update_state(step)

    for step in range(step_count):
        record_step_number(tf.constant(step, tf.int64))
    stored_steps = prior.variables[name].numpy()[:, 0, 0, 0]
    assert len(set(stored_steps)) == capacity
    counts, _ = np.histogram(stored_steps, 4, (0, step_count))
    binomial_stddev = (capacity * 3 / 16) ** 0.5
    assert np.abs(counts - capacity / 4).max() < 4 * binomial_stddev


def test_reservoir_prior_updates_only_at_its_interval():
    state = build_state(psa_history="reservoir", psa_every=3)
    initial = get_arrays(state.generator_prior.variables)
    perturb_weights(state.discriminators.weights, 1)
    for step, expected in enumerate([set(), set(), set(initial)]):
        update_prior(state, step)
        assert find_differing_keys(initial, get_arrays(state.generator_prior.variables)) == expected
