import dataclasses
import re

import numpy as np
import pytest
import tensorflow as tf
from helpers import StepRunner, assert_same_updates, find_differing_keys, make_images, make_vectors

from probgan_tf.algorithms.likelihoods import compute_mean_of_objectives
from probgan_tf.algorithms.losses.base import LossTerm, TermValue
from probgan_tf.algorithms.methods import METHODS
from probgan_tf.config.choices import DistributionName, MethodName, ObjectiveName, SamplerName
from probgan_tf.runtime import distribute, hardware
from probgan_tf.training.step import build_replica_step

GENERATOR_KERNEL = "weights/generator/dense_out/kernel"
TRUNK_KERNEL = "weights/trunk/dense_0/kernel"
ONE_LAYER = {"depth": 1, "discriminator_depth": 1}
METHOD_OBJECTIVES = {
    MethodName.GAN: "ns",
    MethodName.MGAN: "lsgan",
    MethodName.BGAN: "wgan",
    MethodName.PROBGAN_GMA: "mm",
    MethodName.PROBGAN_PSA: "ns",
}


def get_batch_tensors(runner):
    batch = runner.batches.get_batch(int(runner.state.step.numpy()))
    return [tf.constant(array) for array in batch.get_arrays()]


def run_eager_steps(runner, step_count=1):
    """Returns the last step's metrics. For a few steps this is faster than tracing."""
    metric_names = []
    run_step = build_replica_step(runner.state, metric_names)
    for _ in range(step_count):
        metrics = run_step(*get_batch_tensors(runner))
    return dict(zip(metric_names, metrics.numpy(), strict=True))


def compute_weight_updates(runner, step_count=1):
    """Runs eager steps, and returns the change of each trainable weight."""
    initial_values = runner.get_values()
    run_eager_steps(runner, step_count)
    return {key: value - initial_values[key] for key, value in runner.get_values().items()}


def test_method_objective_pairs_cover_every_choice():
    assert set(METHOD_OBJECTIVES) == set(MethodName)
    assert set(METHOD_OBJECTIVES.values()) == set(ObjectiveName)


@pytest.mark.slow
@pytest.mark.parametrize(("method", "objective"), METHOD_OBJECTIVES.items())
def test_method_learns_mean_brightness(method, objective):
    runner = StepRunner(
        make_images() // 8 + 200,
        method=method,
        objective=objective,
        learning_rate=0.005,
    )
    initial_values = runner.get_values()
    assert np.isfinite(list(runner.run_steps(100).values())).all()
    expected_keys = {key for key in initial_values if not key.endswith("bias")}
    assert find_differing_keys(initial_values, runner.get_values()) >= expected_keys
    generators, samples = runner.state.generators, []
    # Training oscillates with a phase that depends on the CPU's rounding, so average over steps.
    for _ in range(5):
        runner.run_steps(20)
        samples.append(generators(generators.latents.sample(20, [0, 0]), training=True))
    assert np.mean(samples) > 0.35  # it starts at 0, and the data's mean is 0.69


@dataclasses.dataclass
class LinearTerm(LossTerm):
    """Its gradient for each value of a kernel is 1, 2 or 4, depending on the batch."""

    generator_kernel: tf.Variable
    trunk_kernel: tf.Variable

    def compute_for_labels(self, inputs):
        return self._compute_value(self.trunk_kernel, 1.0)

    def compute_for_discriminators(self, inputs):
        return self._compute_value(self.trunk_kernel, 2.0)

    def compute_for_generators(self, inputs):
        return self._compute_value(self.generator_kernel, 4.0)

    def _compute_value(self, kernel, gradient):
        return TermValue(gradient * tf.reduce_sum(kernel))


@pytest.mark.parametrize(
    ("settings", "generator_gradient", "trunk_gradient"),
    [({}, 4, 2), ({"num_labels": 6}, 4, 1 + 2), ({"num_labels": 6, "labels_only": True}, 0, 1)],
    ids=["generative", "semi_supervised", "supervised"],
)
def test_step_ascends_each_loss_term(settings, generator_gradient, trunk_gradient):
    """Without noise, SGHMC's first update is the learning rate times the gradient."""
    plain_sghmc = {"sampler": "sghmc", "precondition": False, "learning_rate": 0.01}
    settings = ONE_LAYER | {"method": "gan"} | plain_sghmc | settings
    runner = StepRunner(make_vectors(), **settings)
    baseline = compute_weight_updates(StepRunner(make_vectors(), **settings))
    variables = runner.state.variables
    term = LinearTerm(variables[GENERATOR_KERNEL], variables[TRUNK_KERNEL])
    runner.state = dataclasses.replace(runner.state, loss_terms=(*runner.state.loss_terms, term))
    updates = compute_weight_updates(runner)
    for key, gradient in {
        GENERATOR_KERNEL: generator_gradient,
        TRUNK_KERNEL: trunk_gradient,
    }.items():
        # The changed trunk also changes the generators' adversarial gradient slightly.
        np.testing.assert_allclose(updates[key] - baseline[key], 0.01 * gradient, rtol=0.1)


def test_step_ascends_weight_and_generator_priors(monkeypatch):
    """With no loss term, SGHMC's first update is the learning rate times the priors' gradient."""
    runner = StepRunner(
        make_vectors(),
        method="gan",
        weight_prior="normal",
        sampler="sghmc",
        precondition=False,
        learning_rate=0.01,
        temperature=1,
        **ONE_LAYER,
    )
    runner.state = state = dataclasses.replace(runner.state, loss_terms=())
    kernel = state.variables[GENERATOR_KERNEL]
    monkeypatch.setattr(state.generator_prior, "compute_log_prob", lambda *_: tf.reduce_sum(kernel))
    initial_values = runner.get_values()
    updates = compute_weight_updates(runner)
    # A standard normal prior has the gradient -weight, which is averaged over the members.
    expected_gradients = {
        GENERATOR_KERNEL: 1 - initial_values[GENERATOR_KERNEL] / state.generators.member_count,
        TRUNK_KERNEL: -initial_values[TRUNK_KERNEL] / state.discriminators.member_count,
    }
    for key, gradient in expected_gradients.items():
        np.testing.assert_allclose(updates[key], 0.01 * gradient, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sampler", "slot_name", "share_generators"),
    [("adam", "mean", True), ("sghmc", "velocity", True), ("adam", "mean", False)],
)
def test_noise_affects_only_sampled_weights(sampler, slot_name, share_generators):
    def compute_slots(noise):
        # At this learning rate the discriminators do not change, so the gradients are the same.
        runner = StepRunner(
            make_images(),
            sampler=sampler,
            precondition=False,
            share_generators=share_generators,
            share_modulation=False,
            noise=noise,
            temperature=noise * 1e-12,
            learning_rate=1e-12,
        )
        run_eager_steps(runner)
        return runner.get_values(f"sampler/{slot_name}/")

    noiseless, noisy = compute_slots(0), compute_slots(1)
    affected_keys = {
        key
        for key, value in noiseless.items()
        if np.abs(noisy[key] - value).max() > 1e-3 * np.abs(value).max()
    }
    shareable_keys = {
        key
        for key in noiseless
        if "/generator/" in key and "_0/" not in key and "/style_" not in key
    }
    assert shareable_keys
    assert set(noiseless) - affected_keys == (shareable_keys if share_generators else set())


@pytest.mark.parametrize("method", ["gan", "mgan"])
def test_non_bayesian_method_ignores_noise(method):
    noiseless, noisy = (
        compute_weight_updates(StepRunner(make_vectors(), method=method, noise=noise, **ONE_LAYER))
        for noise in (0, 1)
    )
    assert not find_differing_keys(noiseless, noisy)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("examples", "settings", "changes", "prefix"),
    [
        (make_vectors(), {"method": "mgan"}, {"classifier_weight": 1}, "weights/generator/"),
        (make_vectors(), {"method": "bgan"}, {"prior_stddev": 0.1}, "weights/generator/"),
        (make_vectors(), {"method": "probgan_gma"}, {"gma_stddev": 1}, "weights/generator/"),
        (
            make_vectors(),
            {"objective": "wgan"},
            {"psa_weight": 0, "gradient_penalty": 0, "feature_matching": 1, "instance_noise": 0},
            "weights/generator/",
        ),
        (
            make_images(),
            {"architecture": "dcgan"},
            {"smooth_upsampling": False, "patch_colouring": 0, "flip": True, "weight_decay": 1},
            "weights/generator/",
        ),
        (make_images(), {}, {"r1_weight": 0}, "weights/trunk/"),
        (
            make_images(),
            {"num_labels": 6},
            {"rotation": 0, "strong_distortion": False},
            "weights/trunk/",
        ),
    ],
    ids=["mgan", "bgan", "gma", "wgan", "dcgan", "residual", "classifier"],
)
def test_each_setting_reaches_the_update(examples, settings, changes, prefix):
    """Applies each of `changes` separately. The components' own tests check their values."""

    def train_weights(**change):
        # Without gradient noise, a change to the set of weights cannot alter the random draws.
        runner = StepRunner(examples, noise=0, **ONE_LAYER, **settings, **change)
        run_eager_steps(runner, 2)
        return runner.get_values(prefix)

    baseline = train_weights()
    for name, value in changes.items():
        assert find_differing_keys(baseline, train_weights(**{name: value})), name


def test_inner_steps_update_each_network_repeatedly():
    """Each of Adam's first updates has the magnitude of the learning rate."""
    runner = StepRunner(make_vectors(), inner_steps=3, learning_rate=1e-4, beta1=0.9, noise=0)
    updates = compute_weight_updates(runner)
    for key in (GENERATOR_KERNEL, TRUNK_KERNEL):
        assert np.abs(updates[key]).max() == pytest.approx(3e-4, rel=0.05)


def test_learning_rate_is_scaled_above_fan_in_threshold():
    runner = StepRunner(make_vectors(columns=16), full_rate_inputs=4, learning_rate=1e-3, noise=0)
    updates = compute_weight_updates(runner)
    assert np.abs(updates[TRUNK_KERNEL]).max() == pytest.approx(1e-3 * 4 / 16, rel=0.01)
    assert np.abs(updates["weights/trunk/dense_1/kernel"]).max() == pytest.approx(1e-3, rel=0.01)


@pytest.mark.parametrize("sampler", tuple(SamplerName))
def test_generator_pace_scales_only_generator_updates(sampler):
    settings = ONE_LAYER | {"method": "gan", "sampler": sampler}
    unscaled, scaled = (
        compute_weight_updates(StepRunner(make_vectors(), generator_pace=multiplier, **settings))
        for multiplier in (1, 0.2)
    )
    ratio = np.linalg.norm(scaled[GENERATOR_KERNEL]) / np.linalg.norm(unscaled[GENERATOR_KERNEL])
    assert ratio == pytest.approx(0.2, rel=0.01)
    np.testing.assert_array_equal(scaled[TRUNK_KERNEL], unscaled[TRUNK_KERNEL])


@pytest.mark.slow
def test_learning_rate_is_constant_then_decays_linearly():
    runner = StepRunner(make_vectors(), steps=8, decay_share=0.5, learning_rate=0.004, **ONE_LAYER)
    learning_rates = [run_eager_steps(runner)["learning_rate"] for _ in range(8)]
    np.testing.assert_allclose(learning_rates, [0.004] * 5 + [0.003, 0.002, 0.001], rtol=1e-5)


@pytest.mark.slow
def test_moving_average_tracks_generator_weights():
    runner = StepRunner(make_vectors(), average_decay=0.1, **ONE_LAYER)
    run_eager_steps(runner, 5)
    previous_averages = runner.get_values("ensemble/")
    run_eager_steps(runner)
    values = runner.get_values("")
    assert previous_averages
    for key, previous in previous_averages.items():
        expected = 0.1 * previous + 0.9 * values[key.replace("ensemble", "weights")]
        np.testing.assert_allclose(values[key], expected, atol=1e-6)


def test_feature_matching_uses_updated_discriminators_for_both_batches():
    runner = StepRunner(make_vectors(), feature_matching=1, learning_rate=0.1, **ONE_LAYER)
    *other_terms, feature_matching = runner.state.loss_terms
    calls = []

    class RecordingTerm(LossTerm):
        def compute_for_generators(self, inputs):
            calls.append((inputs, feature_matching.compute_for_generators(inputs)))

    runner.state = dataclasses.replace(runner.state, loss_terms=(*other_terms, RecordingTerm()))
    run_eager_steps(runner)
    ((inputs, value),) = calls
    real_mean, fake_mean = (
        np.mean(runner.state.discriminators(output.examples).features, axis=1)
        for output in (inputs.real, inputs.fake)
    )
    assert float(value.objective) == pytest.approx(-np.mean((real_mean - fake_mean) ** 2), rel=1e-5)


COMBINED_CASES = {
    "unshared_dcgan": (
        make_images(),
        {
            "architecture": "dcgan",
            "method": "probgan_gma",
            "objective": "lsgan",
            "share_generators": False,
            "share_discriminators": False,
            "depth": 1,
            "discriminator_depth": 2,  # the second layer has batch norm
            "instance_noise": 0.5,
            "flip": True,
            "distort_epochs": 1,
        },
    ),
    "mlp": (
        make_vectors(),
        {
            "objective": "mm",
            "psa_history": "reservoir",
            "psa_every": 1,
            "weight_prior": "uniform",
            "latent_prior": "reversal",
            "inner_steps": 2,
            **ONE_LAYER,
        },
    ),
    "residual_classifier": (
        make_images(),
        {
            "objective": "wgan",
            "psa_history": "heads",
            "psa_every": 1,
            "num_labels": 6,
            "latent_prior": "laplace",
            "depth": 1,
            "discriminator_depth": 2,  # the second layer has max pooling
        },
    ),
}


@pytest.fixture(params=COMBINED_CASES)
def build_combined_runner(request, monkeypatch):
    """Builds a StepRunner for one of three configurations that together use every component."""
    # Adding MGAN's and BGAN's components to GMA avoids compiling more configurations.
    combined_method = dataclasses.replace(
        METHODS[MethodName.PROBGAN_GMA],
        likelihood=compute_mean_of_objectives,
        weight_prior=DistributionName.NORMAL,
        has_source_classifier=True,
    )
    monkeypatch.setitem(METHODS, MethodName.PROBGAN_GMA, combined_method)

    def build_runner(**arguments):
        examples, settings = COMBINED_CASES[request.param]
        runner = StepRunner(examples, steps=10_000, **settings, **arguments)
        runner.state.step.assign(1000)  # after the ramp-up of augmentation and consistency
        label_state = runner.state.label_state
        if label_state and (logits := label_state.propagation_logits) is not None:
            logits.assign(tf.one_hot(np.arange(logits.shape[0]) % 3, 3))
        return runner

    return build_runner


def assert_replicas_are_equal(runner, strategy):
    for key, variable in runner.state.variables.items():
        np.testing.assert_array_equal(*strategy.experimental_local_results(variable), err_msg=key)


@pytest.mark.slow
def test_two_replicas_match_one_replica(build_combined_runner, strategy):
    # Algorithm 1 is linear in the gradient, so unlike Adam it does not amplify rounding errors.
    settings = {"sampler": "sghmc", "precondition": False, "learning_rate": 1e-4}
    single = build_combined_runner(**settings)
    mirrored = build_combined_runner(strategy=strategy, **settings)
    initial_values = single.get_values("")
    assert mirrored.run_steps(2) == pytest.approx(run_eager_steps(single, 2), rel=1e-2, abs=1e-5)
    assert_same_updates(single, mirrored, initial_values)
    mirrored.run_steps(20)
    assert_replicas_are_equal(mirrored, strategy)


@pytest.mark.slow
def test_replicas_shard_latents_and_stay_equal_under_adam(strategy):
    runner = StepRunner(make_vectors(), strategy, noise=0.1, **ONE_LAYER)
    runner.run_steps(100)
    assert_replicas_are_equal(runner, strategy)
    latents = runner.state.generators.latents.sample(4, [0, 0])
    get_shards = tf.function(
        lambda: strategy.run(lambda: distribute.get_local_shard(latents, axis=1))
    )
    np.testing.assert_array_equal(np.concatenate(get_shards().values, axis=1), latents)


@pytest.mark.slow
def test_gpu_step_runs_under_xla_in_mixed_precision(build_combined_runner, monkeypatch):
    monkeypatch.setattr(hardware, "has_gpu", lambda: True)
    runner = build_combined_runner(xla=True, policy="mixed_bfloat16")
    initial_values = runner.get_values()
    assert np.isfinite(list(runner.run_steps(2).values())).all()
    kernel_keys = {key for key in initial_values if key.endswith("kernel")}
    assert find_differing_keys(initial_values, runner.get_values()) >= kernel_keys
    assert {value.dtype for value in runner.get_values().values()} == {np.dtype("float32")}


@pytest.mark.slow
def test_gpu_step_is_one_xla_program_without_host_calls(monkeypatch):
    monkeypatch.setattr(hardware, "has_gpu", lambda: True)
    runner = StepRunner(make_images(size=16), policy="mixed_bfloat16")
    compiled = tf.function(build_replica_step(runner.state, []), jit_compile=True, autograph=False)
    program = compiled.experimental_get_compiler_ir(*get_batch_tensors(runner))("hlo")
    assert re.search(r"bf16\S* convolution\(", program)
    assert not re.search(r" (infeed|outfeed|send|recv)\(|callback", program)
