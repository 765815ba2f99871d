import itertools

import numpy as np
import pytest
import tensorflow as tf
from helpers import make_images, make_tiny_config
from hypothesis import given
from hypothesis import strategies as st

from probgan_tf.algorithms.augmentation import (
    AugmentationPipeline,
    apply_diffaugment,
    apply_random_flip,
)
from probgan_tf.config.choices import DataKind
from probgan_tf.config.components import build_augmentation_config
from probgan_tf.runtime import rng


def augment_images(images, probability, step=0, is_strong=False):
    seed = rng.derive_step_seed(0, step)
    return apply_diffaugment(tf.constant(images), 0, probability, seed, is_strong).numpy()


def compute_unchanged_fraction(probability):
    """Of 16 px images, for which one translation in 25 is by zero pixels."""
    return (1 - probability) ** 2 * (1 - probability + probability / 25)


@pytest.mark.slow
@given(size=st.integers(4, 20), channel_count=st.sampled_from([1, 3]), step=st.integers(0, 99))
def test_diffaugment_with_zero_probability_is_identity(size, channel_count, step):
    images = make_images(3, size, channel_count).astype(np.float32)
    np.testing.assert_array_equal(augment_images(images, 0.0, step), images)
    images = images / 100 - 1.3  # a custom generator's outputs may exceed [-1, 1]
    np.testing.assert_allclose(augment_images(images, 0.0, step, is_strong=True), images, atol=1e-5)


def test_strong_diffaugment_changes_hue_and_keeps_grey_achromatic():
    grey = np.repeat(make_images(200, 8, 1), 3, axis=3).astype(np.float32) / 127.5 - 1
    assert np.ptp(augment_images(grey, 1.0, is_strong=True), axis=3).max() < 1e-5
    red = np.tile(np.float32([1, -1, -1]), (200, 8, 8, 1))
    _, green, blue = np.moveaxis(augment_images(red, 1.0, is_strong=True), 3, 0)
    assert (green - blue).min() < -0.5
    assert (green - blue).max() > 0.5


@pytest.mark.parametrize("pixel_value", [-1.5, -1.0, 1.0])
def test_strong_diffaugment_has_bounded_gradient_at_black_and_white(pixel_value):
    images = tf.fill([200, 8, 8, 3], pixel_value)
    with tf.GradientTape() as tape:
        tape.watch(images)
        outputs = apply_diffaugment(images, 0, 1.0, rng.derive_step_seed(0, 0), is_strong=True)
    assert np.abs(tape.gradient(outputs, images)).max() < 10


def test_diffaugment_applies_each_augmentation_independently():
    images = np.ones((2000, 16, 16, 3), np.float32)
    is_unchanged = (augment_images(images, 0.5) == 1).all(axis=(1, 2, 3))
    assert is_unchanged.mean() == pytest.approx(compute_unchanged_fraction(0.5), abs=0.025)


def test_diffaugment_translates_by_integer_offsets_up_to_an_eighth():
    zeros = np.zeros((2000, 16, 16, 3), np.float32)
    impulses = zeros.copy()
    impulses[:, 8, 8, 1] = 1
    responses = augment_images(impulses, 1.0) - augment_images(zeros, 1.0)
    _, rows, columns, channels = np.nonzero(responses)
    assert set(channels) == {1}
    assert set(zip(rows, columns, strict=True)) == set(itertools.product(range(6, 11), repeat=2))
    assert 0.7 < len(rows) / len(impulses) < 0.8  # cutout removes a quarter of the impulses


def test_random_flip_mirrors_half_of_a_batch():
    images = make_images(400).astype(np.float32)
    outputs = apply_random_flip(tf.constant(images), rng.derive_step_seed(0, 0)).numpy()
    is_unchanged = (outputs == images).all(axis=(1, 2, 3))
    is_mirrored = (outputs == images[:, :, ::-1]).all(axis=(1, 2, 3))
    assert (is_unchanged ^ is_mirrored).all()
    assert 0.4 < is_mirrored.mean() < 0.6


@pytest.mark.parametrize(
    ("ramp_epochs", "example_count", "probability"),
    [(0, 8, 0.0), (10, 8, 0.8), (10, 640, 0.2), (10, 10**7, 0.0)],
)
def test_pipeline_probability_ramps_up_with_epochs(ramp_epochs, example_count, probability):
    """200 steps at a batch size of 8 are 1,600 examples, which is 2.5 epochs of 640."""
    config = make_tiny_config(DataKind.IMAGES, distort_epochs=ramp_epochs)
    augmentation_config = build_augmentation_config(config, DataKind.IMAGES, example_count)
    pipeline = AugmentationPipeline(augmentation_config, tf.constant(200, tf.int64), None)
    real = pipeline.augment_real(tf.ones([2000, 16, 16, 1]), 0)
    fake = pipeline.augment_fake(tf.ones([2, 1000, 16, 16, 1]), 0)
    for outputs in (real, fake):
        is_unchanged = (outputs.numpy() == 1).all(axis=(-3, -2, -1))
        expected = compute_unchanged_fraction(probability)
        assert is_unchanged.mean() == pytest.approx(expected, abs=4 * 0.5 / 2000**0.5)
