import numpy as np
import pytest
import tensorflow as tf
from helpers import StepRunner, make_images

from probgan_tf.config.choices import DataKind
from probgan_tf.errors import ConfigError


@pytest.mark.slow
def test_paper_preset_builds_dcgan_of_appendix_b(
    build_generators, build_discriminators, get_kernel_shapes
):
    assert get_kernel_shapes(build_generators(DataKind.IMAGES, (32, 32, 3), preset="paper")) == [
        (10, 100, 512 * 4 * 4),
        (1, 4, 4, 256, 512),
        (1, 4, 4, 128, 256),
        (1, 4, 4, 3, 128),
    ]
    discriminators = build_discriminators(DataKind.IMAGES, (32, 32, 3), preset="paper")
    assert get_kernel_shapes(discriminators) == [
        (1, 5, 5, 3, 128),
        (1, 5, 5, 128, 256),
        (1, 5, 5, 256, 512),
        (1, 512 * 4 * 4, 4),
    ]
    generators = build_generators(DataKind.IMAGES, (48, 48, 3), preset="paper")
    assert get_kernel_shapes(generators)[0] == (10, 100, 1024 * 3 * 3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("image_size", "channel_count", "depth"),
    [(28, 1, 0), (28, 3, 3), (32, 1, 2), (48, 3, 0), (64, 1, 0), (64, 3, 5), (21, 3, 0), (4, 1, 0)],
)
def test_dcgan_trains_at_image_size_and_depth(image_size, channel_count, depth, run_eager_steps):
    runner = StepRunner(make_images(8, image_size, channel_count), depth=depth, width=2)
    expected_shape = (None, image_size, image_size, channel_count)
    assert runner.state.generators.model.output_shape == expected_shape
    assert np.isfinite(list(run_eager_steps(runner).values())).all()


def test_depth_that_downsamples_below_one_pixel_raises(build_generators):
    with pytest.raises(ConfigError, match=r"`depth`.* 4 "):
        build_generators(DataKind.IMAGES, (28, 28, 1), depth=5)


@pytest.mark.parametrize("modulate", [True, False])
def test_modulation_connects_latent_to_later_layers(modulate, build_generators):
    generators = build_generators(DataKind.IMAGES, modulate=modulate)
    first_kernel = generators.weights["generator/dense_0/kernel"]
    first_kernel.assign(tf.zeros_like(first_kernel))
    samples = generators(generators.latents.sample(2, [0, 0]), training=True).numpy()
    assert (samples.std(axis=1).max() > 0.001) == modulate


def test_pooled_features_append_channel_means_of_each_layer(build_discriminators):
    discriminators = build_discriminators(DataKind.IMAGES, architecture="dcgan")
    (features,) = discriminators(tf.random.stateless_normal([2, 16, 16, 3], [0, 0])).features
    last_feature_map, _, last_means = tf.split(features, [4 * 4 * 8, 4, 8], axis=1)
    expected = 10 * last_feature_map.numpy().reshape(2, -1, 8).mean(axis=1)
    np.testing.assert_allclose(last_means, expected, rtol=1e-4)
