import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from probgan_tf.config.choices import DataKind
from probgan_tf.models.batch_norm import find_batch_norm_layers
from probgan_tf.models.stateless_layers import MinibatchStddev, PixelNorm


def make_normal(*shape):
    return tf.random.stateless_normal(shape, [0, 0])


@pytest.mark.parametrize(("size", "channels"), [(4, 3), (9, 1), (28, 1), (48, 3), (64, 3)])
def test_networks_fit_any_image_size(size, channels, build_generators, build_discriminators):
    shape = (size, size, channels)
    generators = build_generators(DataKind.IMAGES, shape)
    discriminators = build_discriminators(DataKind.IMAGES, shape)
    images = generators(make_normal(3, 4, generators.latents.size), training=True)
    assert images.shape == (3, 4, *shape)
    assert 0.05 < np.std(images) < 0.9  # neither constant nor saturated
    assert discriminators(images[0]).logits.shape == (4, 4)
    assert not find_batch_norm_layers([*generators.models, *discriminators.models])


@pytest.mark.parametrize(
    ("settings", "style_names"),
    [({}, set()), ({"share_modulation": False}, {"style_up_1", "style_residual_1", "style_up_2"})],
)
def test_only_layers_that_read_the_latent_are_private_and_sampled(
    settings, style_names, build_generators
):
    generators = build_generators(DataKind.IMAGES, **settings)
    layer_names = {name.split("/")[1] for name in generators.sampled_weights}
    assert layer_names == {"dense_0", "bias_0", *style_names}
    assert generators.per_member_names == generators.sampled_weights.keys()


@pytest.mark.parametrize(("settings", "start_size"), [({}, 4), ({"max_start_size": 7}, 7)])
def test_28_px_images_start_from_the_configured_size(settings, start_size, build_generators):
    generators = build_generators(DataKind.IMAGES, (28, 28, 1), **settings)
    assert generators.model.get_layer("to_image").output.shape[1] == start_size


def test_learning_rates_are_proportional_to_initial_scales(build_discriminators):
    discriminators = build_discriminators(DataKind.IMAGES, width=16)
    scales = discriminators.compute_learning_rate_scales(0)
    ratios = [scales[name] / np.std(discriminators.weights[name]) for name in scales]
    *trunk_ratios, head_ratio = ratios
    np.testing.assert_allclose(trunk_ratios, 10 / 2**0.5, rtol=0.1)
    assert head_ratio == pytest.approx(10, rel=0.1)


@given(st.integers(1, 12))
def test_minibatch_stddev_matches_numpy_in_groups_that_divide_the_batches(batch_divisor):
    inputs = make_normal(3 * batch_divisor, 2, 2, 5)
    group_size = max(size for size in (1, 2, 4) if batch_divisor % size == 0)
    stddev = inputs.numpy().reshape(-1, group_size, 4, 5).std(1).mean(1)
    outputs = MinibatchStddev(batch_divisor)(inputs)
    np.testing.assert_allclose(outputs, 2 * stddev.repeat(group_size, 0), atol=3e-3)


def test_classifier_output_is_independent_of_its_batch(build_discriminators):
    discriminators = build_discriminators(
        DataKind.IMAGES, architecture="residual", num_labels=3, residual_trunk=False
    )
    images = make_normal(4, 16, 16, 3)
    np.testing.assert_allclose(
        discriminators(images[:1]).logits, discriminators(images).logits[:, :1], atol=1e-5
    )


def test_pixel_norm_gives_unit_mean_square():
    outputs = PixelNorm()(7 * make_normal(2, 3, 3, 8))
    np.testing.assert_allclose(np.mean(outputs**2, -1), 1, rtol=1e-3)
