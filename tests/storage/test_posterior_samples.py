import dataclasses

import numpy as np
import pytest
from helpers import make_dataset, make_images, make_tiny_config, make_vectors, train_tiny_run
from hypothesis import given
from hypothesis import strategies as st

import probgan_tf
from probgan_tf.config.choices import DataKind, PosteriorSelection
from probgan_tf.config.components import PosteriorConfig
from probgan_tf.config.parts import NO_PARTS
from probgan_tf.errors import ConfigError
from probgan_tf.inference.sampling import SampleGenerator
from probgan_tf.storage.posterior_samples import is_retained, read_posterior_samples
from probgan_tf.training.generator_reversal import GeneratorReversal
from probgan_tf.training.state import build_train_state


@given(st.integers(1, 3000), st.integers(1, 9), st.integers(1, 20), st.sampled_from([0, 0.5, 0.9]))
def test_retained_steps_are_bounded_evenly_spaced_and_after_burn_in(
    current_step, max_count, min_spacing, burn_in
):
    config = PosteriorConfig(
        max_sample_count=max_count, min_spacing=min_spacing, burn_in_fraction=burn_in
    )
    steps = [step for step in range(1, current_step + 1) if is_retained(step, current_step, config)]
    min_count = min(max_count // 2, int((1 - burn_in) * current_step / min_spacing))
    assert min_count <= len(steps) <= max_count
    assert len(set(np.diff(steps))) <= 1
    for step in steps:
        assert step > burn_in * current_step
        # A deleted sample cannot be restored, so it must have been retained at earlier steps.
        assert is_retained(step, step, config)
        assert is_retained(step, (step + current_step) // 2, config)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    settings = {"steps": 10, "posterior_every": 2, "checkpoint_every": 2, "keep_checkpoints": 0}
    return train_tiny_run(make_images(), workdir=tmp_path_factory.mktemp("run"), **settings)


@pytest.mark.slow
def test_posterior_sample_equals_the_checkpoint_of_its_step(run):
    samples = read_posterior_samples(run.checkpoint)
    assert list(samples) == [6, 8, 10]
    arrays = probgan_tf.load(run.path / "checkpoints/step-000000006.npz").checkpoint.arrays
    expected = {key: array for key, array in arrays.items() if key.startswith("ensemble/")}
    np.testing.assert_equal(samples[6], expected)


@pytest.mark.slow
def test_sampling_is_round_robin_over_generators_then_posterior_samples(run):
    """With its last layer zeroed, the posterior sample of step 8 generates constant images."""
    arrays = dict(run.checkpoint.arrays)
    for name in ("up_1/kernel", "bias_out/bias"):
        key = f"posterior/8/ensemble/generator/{name}"
        arrays[key] = np.zeros_like(arrays[key])
    sample_generator = SampleGenerator.from_checkpoint(
        dataclasses.replace(run.checkpoint, arrays=arrays), posterior=PosteriorSelection.ALL
    )
    samples = sample_generator.sample(400, 0)
    is_constant = np.ptp(samples.examples, axis=(1, 2, 3)) == 0
    np.testing.assert_array_equal(is_constant, np.arange(400) // 3 % 3 == 1)
    np.testing.assert_array_equal(samples.generator, np.arange(400) % 3)
    np.testing.assert_array_equal(sample_generator.sample(7, 0).examples, samples.examples[:7])


@pytest.mark.slow
def test_selected_generator_matches_its_ensemble_member(run):
    all_generators = SampleGenerator.from_checkpoint(run.checkpoint).latest
    selected_generator = SampleGenerator.from_checkpoint(run.checkpoint, generator=2).latest
    latents = all_generators.latents.sample(4, [0, 0])
    np.testing.assert_allclose(
        selected_generator(latents[2:], False), all_generators(latents, False)[2:], atol=1e-5
    )
    assert run.sample(5, generator=2, posterior="all").generator.tolist() == [2] * 5
    with pytest.raises(ConfigError, match=r"`generator.*0 to 2"):
        run.sample(1, generator=3)


@pytest.mark.slow
def test_interpolation_has_a_row_per_generator_and_is_smooth(run):
    # Padding gives the last row and column the 2 px separator that follows the other 8 px images.
    figure = np.asarray(run.interpolate(), float)
    figure = np.pad(figure, [(0, 2), (0, 2), (0, 0)], constant_values=255)
    frames = figure.reshape(3, 10, 19, 10, 3)
    adjacent_difference, distant_difference = (
        np.abs(frames[:, :, offset:] - frames[:, :, :-offset]).mean() for offset in (1, 6)
    )
    assert 0 < adjacent_difference < distant_difference / 3


@pytest.mark.slow
def test_generator_reversal_recovers_the_latents_of_generated_data():
    """The data comes from the generator itself, with latents clustered at (1, 1) and (-1, -1)."""
    config = make_tiny_config(
        DataKind.VECTORS,
        latent_prior="reversal",
        num_generators=1,
        latent_bits=0,
        latent_size=2,
        width=32,
        output_gain=1,
        correlate=False,
    )
    state = build_train_state(config, make_dataset(make_vectors(40, 8)))
    random = np.random.default_rng(0)
    true_latents = random.choice([-1, 1], (1, 500, 1)) + random.normal(0, 0.05, (1, 500, 2))
    dataset = make_dataset(state.generators(true_latents.astype("f4"), False).numpy()[0])
    dataset.transform.offset[:], dataset.transform.scale[:] = 0, 1
    latents = GeneratorReversal(config, dataset, NO_PARTS).infer_latents(state.sampling_weights, 0)
    assert np.abs(np.abs(latents) - 1).mean() < 0.06
    state.generators.latents.fit(latents)
    samples = state.generators.latents.sample(20_000, [0, 0]).numpy()[0]
    np.testing.assert_allclose(samples.std(0), latents[0].std(0), rtol=0.03)
    assert np.mean(samples[:, 0] * samples[:, 1] > 0) > 0.95
