import numpy as np
import pytest
from helpers import make_dataset, make_images, make_tiny_config, make_vectors

from probgan_tf.cli import sample
from probgan_tf.errors import ConfigError
from probgan_tf.inference.sampling import SampleGenerator
from probgan_tf.models.generator import GeneratorEnsemble
from probgan_tf.storage.array_groups import ArrayGroup, add_prefix
from probgan_tf.storage.checkpoints import Checkpoint


def perturb_variables(variables):
    random = np.random.default_rng(0)
    for variable in variables.values():
        variable.assign_add(random.normal(0, 0.05, variable.shape).astype(np.float32))


@pytest.fixture(scope="module")
def sample_generator():
    """Its weights are random, and are loaded as they are during training."""
    dataset = make_dataset(make_images(size=16))
    config = make_tiny_config(dataset.kind, fakes_per_generator=32)
    sample_generator = SampleGenerator(config, dataset.transform)
    generators = GeneratorEnsemble(sample_generator.generator_config)
    perturb_variables(generators.variables)
    sample_generator.load_training_weights(generators.variables)
    return sample_generator


@pytest.mark.slow
def test_sample_depends_only_on_seed_and_index(sample_generator):
    samples = sample_generator.sample(500, seed=1)
    assert samples.generator.tolist() == [index % 3 for index in range(500)]
    assert len(np.unique(samples.examples, axis=0)) == 500
    for count in (1, 7, 121):
        prefix = sample_generator.sample(count, seed=1)
        np.testing.assert_array_equal(prefix.examples, samples.examples[:count])
    assert (sample_generator.sample(7, seed=2).examples != samples.examples[:7]).any()


def test_estimated_statistics_decouple_samples_and_match_batch_statistics(sample_generator):
    generators = sample_generator.latest
    latents = generators.latents.sample(500, [0, 0])
    inference_outputs = generators(latents, training=False).numpy()
    training_outputs = generators(latents, training=True).numpy()
    single_outputs = generators(latents[:, :1], training=False)
    np.testing.assert_allclose(single_outputs, inference_outputs[:, :1], atol=1e-5)
    assert np.abs(inference_outputs - training_outputs).mean() < 0.1 * training_outputs.std()


def make_checkpoint(examples, **settings):
    """Returns a checkpoint in which every member's variables differ from the others'."""
    dataset = make_dataset(examples)
    config = make_tiny_config(dataset.kind, **settings)
    sample_generator = SampleGenerator(config, dataset.transform)
    perturb_variables(sample_generator.latest.variables)
    weights = sample_generator.snapshots.get_latest_arrays()
    arrays = add_prefix(ArrayGroup.SAMPLING_GENERATORS, weights) | dataset.transform.get_arrays()
    return Checkpoint(config, 1, dataset.kind, dataset.example_shape, "", arrays)


def assert_selects_generator(checkpoint, generator_index):
    ensemble = SampleGenerator.from_checkpoint(checkpoint).latest
    selected = SampleGenerator.from_checkpoint(checkpoint, generator=generator_index)
    member_slice = slice(generator_index, generator_index + 1)
    latents = np.repeat(ensemble.latents.sample(4, [0, 0])[:1], 3, axis=0)
    outputs = ensemble(latents, training=False).numpy()
    actual = selected.latest(latents[member_slice], training=False).numpy()
    is_match = [np.allclose(actual[0], output, atol=1e-5) for output in outputs]
    assert is_match == [index == generator_index for index in range(3)]
    for name, variable in ensemble.latents.variables.items():
        np.testing.assert_array_equal(selected.latest.variables[name], variable[member_slice])
    assert selected.get_generator_indices(2).tolist() == [generator_index] * 2


@pytest.mark.parametrize(
    ("examples", "settings", "generator_index"),
    [
        (make_images(size=16), {"share_generators": True}, 1),
        # The kernel basis is common to all members, although its layer is per member.
        (make_images(), {"share_generators": False}, 2),
        # The correlation root has 3 rows, which are not the 3 members.
        (make_vectors(columns=3), {"latent_prior": "reversal"}, 0),
    ],
    ids=["shared_body", "separate_bodies", "fitted_latents"],
)
def test_generator_argument_selects_that_members_weights(examples, settings, generator_index):
    assert_selects_generator(make_checkpoint(examples, **settings), generator_index)


@pytest.mark.slow
def test_generator_argument_selects_member_of_custom_network(vector_classifier_run):
    assert_selects_generator(vector_classifier_run.checkpoint, 2)


@pytest.mark.parametrize("generator_index", [-1, 3])
def test_generator_argument_out_of_range_raises(generator_index):
    with pytest.raises(ConfigError, match=rf"`generator`.* 0 to 2.* {generator_index}"):
        SampleGenerator.from_checkpoint(make_checkpoint(make_vectors()), generator=generator_index)


@pytest.mark.slow
def test_sample_command_rejects_labels_only_run(labels_only_run, capsys):
    assert sample.main([f"--ckpt={labels_only_run.path}"]) == 1
    assert "--labels_only" in capsys.readouterr().err


@pytest.mark.slow
def test_vector_samples_keep_data_units_and_linear_dependencies(generative_run, dependent_vectors):
    samples = generative_run.sample(3000).examples
    assert samples.dtype == np.float32
    values, stddev = samples.astype(np.float64), dependent_vectors.std(0)
    assert (np.abs(values.mean(0) - dependent_vectors.mean(0)) <= 0.3 * stddev).all()
    np.testing.assert_allclose(values.std(0), stddev, rtol=0.3)
    difference = (values[:, 0] - 1e6) / 1e4 - values[:, 1] / 1e-6
    np.testing.assert_allclose(difference, values[:, 3], atol=0.01)
