import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from helpers import (
    make_blobs,
    make_dataset,
    make_images,
    make_tiny_config,
    train_tiny_run,
)
from hypothesis import example, given
from hypothesis import strategies as st

import probgan_tf
from probgan_tf.cli import sample
from probgan_tf.data.conditioning import build_conditioning
from probgan_tf.data.loading import read_dataset
from probgan_tf.errors import ConfigError, RunError
from probgan_tf.inference.filtered_sampling import SampleRequest
from probgan_tf.inference.previews import get_preview_count, sample_for_figure
from probgan_tf.inference.sample_files import format_directory_name, write_samples
from probgan_tf.inference.sampling import SampleGenerator

LABEL_VALUES = np.array([2, 5, 7])
FREQUENCIES = [0.5, 0.25, 0.25]


@pytest.fixture(scope="module")
def blobs():
    """Class k has a large column k, and the label LABEL_VALUES[k]."""
    vectors, classes = make_blobs(600)
    is_kept = (classes == 0) | (np.arange(600) < 300)
    return vectors[is_kept], LABEL_VALUES[classes[is_kept]]


@pytest.fixture(scope="module")
def conditional_run(blobs, tmp_path_factory):
    settings = {"width": 16, "batch_size": 32, "fakes_per_generator": 16, "learning_rate": 5e-3}
    settings |= {"steps": 400, "posterior_every": 100}
    return train_tiny_run(
        blobs, conditional=True, workdir=tmp_path_factory.mktemp("conditional"), **settings
    )


@pytest.mark.slow
def test_every_generator_draws_every_class_at_its_frequency(conditional_run):
    samples = conditional_run.sample(9000, posterior="all")
    assert conditional_run.class_names == ("2", "5", "7")
    np.testing.assert_array_equal(samples.classes, samples.labels.astype(str))
    assert np.mean(LABEL_VALUES[samples.examples.argmax(1)] == samples.labels) > 0.95
    for generator in range(3):
        labels = samples.labels[samples.generator == generator]
        assert (labels[:, None] == LABEL_VALUES).mean(0) == pytest.approx(FREQUENCIES, abs=0.03)
    selected = conditional_run.sample(9000, posterior="all", class_name=5)
    assert set(selected.labels) == {5}
    assert np.mean(selected.examples.argmax(1) == 1) > 0.95
    is_selected = samples.labels == 5  # the class does not affect the noise
    np.testing.assert_allclose(selected.examples[is_selected], samples.examples[is_selected])


@pytest.mark.slow
def test_command_and_exported_sampler_match_the_run(conditional_run):
    assert sample.main([f"--ckpt={conditional_run.path}", "--class_name=7", "--num=50"]) == 0
    written = read_dataset("samples.npz")
    conditional_run.export("generators.npz")
    probgan_tf.load("generators.npz").export("model")
    model = tf.saved_model.load("model")
    np.testing.assert_allclose(model.sample(50, 0, "7")["examples"], written.examples, rtol=1e-6)
    assert set(written.labels) == {7}
    actual, expected = model.sample(50, 3), conditional_run.sample(50, seed=3)
    np.testing.assert_allclose(actual["examples"], expected.examples, rtol=1e-6)
    np.testing.assert_array_equal(actual["labels"], expected.labels)
    with pytest.raises(tf.errors.InvalidArgumentError, match="class_name must be empty"):
        model.sample(1, 0, "3")


@pytest.mark.slow
def test_resume_needs_the_same_labels(conditional_run, blobs):
    shutil.copytree(conditional_run.path, "run")
    vectors, labels = blobs
    with pytest.raises(RunError, match="other labels"):
        probgan_tf.train((vectors, labels[::-1]), workdir="run", steps=401)


@pytest.mark.slow
def test_invalid_class_name_raises(conditional_run, runs):
    with pytest.raises(ConfigError, match="Valid names: 2, 5, 7"):
        conditional_run.interpolate(class_name="cat")
    with pytest.raises(ConfigError, match="not conditioned on classes"):
        probgan_tf.load(runs / "images").sample(1, class_name="cat")


def test_images_have_a_column_and_a_subdirectory_for_each_class():
    dataset = make_dataset(make_images(), np.arange(24) % 3, class_names=("../a", "b", "c"))
    config = make_tiny_config(dataset.kind, conditional=True)
    conditioning = build_conditioning(config, dataset)
    sample_generator = SampleGenerator(config, dataset.transform, conditioning=conditioning)
    grid = sample_for_figure(
        sample_generator, SampleRequest(get_preview_count(sample_generator), 0)
    )
    assert grid.labels.reshape(15, 3).T.tolist() == [[0, 1, 2] * 5] * 3
    write_samples(sample_generator, Path("out"), SampleRequest(30, 0))
    written, expected = read_dataset("out"), sample_generator.sample(30, 0)
    assert written.class_names == ("%2E.%2Fa", "b", "c")
    order = np.argsort(expected.labels, kind="stable")
    np.testing.assert_array_equal(written.examples, expected.examples[order])


@given(st.text(), st.text())
@example("..", "")
@example("a/b", "a%2Fb")
@example("\U0001f408" * 100, "\U0001f408" * 101)
def test_directory_name_is_one_distinct_visible_component(class_name, other_class_name):
    name = format_directory_name(class_name)
    assert Path(name).parts == (name,)
    assert not name.startswith(".")
    assert len(name.encode()) <= 255
    assert (name == format_directory_name(other_class_name)) == (class_name == other_class_name)
