"""Random augmentation of the discriminators' inputs.

Every replica draws the random values of the global batch, and keeps its shard along `batch_axis`.
"""

import numpy as np
import tensorflow as tf

from probgan_tf.config.components import AugmentationConfig
from probgan_tf.runtime import distribute, rng
from probgan_tf.runtime.rng_streams import RngStream

# Below 1 some images stay unaugmented, so only the data distribution is optimal for the generators.
_MAX_PROBABILITY = 0.8
_LABELLED_STRENGTH = 0.5  # without strong augmentation
_MAX_LOG_GAMMA = 0.8
_MAX_LOG_ZOOM = 0.3
_MAX_HUE_ANGLE = 0.6  # radians
_GAMMA_EPSILON = 0.02  # bounds the derivative of the power law at black
# Uniform values per image. Their order and number determine the augmentations of stored runs.
_BASIC_DRAW_COUNT = 9
_STRONG_DRAW_COUNT = 14


class AugmentationPipeline:
    """The augmentations of one `step`. `instance_noise_stddev` is None for no instance noise."""

    def __init__(
        self, config: AugmentationConfig, step: tf.Tensor, instance_noise_stddev: tf.Tensor | None
    ) -> None:
        self._config, self._step = config, step
        self._instance_noise_stddev = instance_noise_stddev

    def augment_real(self, examples: tf.Tensor, inner_step: int) -> tf.Tensor:
        """Flips and augments real `examples` [batch, ...]."""
        examples = self._apply_flip(examples, inner_step)
        return self._augment_discriminator_inputs(examples, 0, RngStream.REAL, inner_step)

    def augment_fake(self, examples: tf.Tensor, draw_index: int) -> tf.Tensor:
        """Augments generated `examples` [generator, batch, ...], differentiably."""
        return self._augment_discriminator_inputs(examples, 1, RngStream.FAKE, draw_index)

    def augment_labelled(self, examples: tf.Tensor, inner_step: int) -> tf.Tensor:
        """Flips and augments labelled `examples`. They are few, so there is no ramp-up."""
        examples = self._apply_flip(examples, RngStream.LABELLED, inner_step)
        if not self._config.ramp_epochs:
            return examples
        strength = 1.0 if self._config.is_strong else _LABELLED_STRENGTH
        return self._apply_diffaugment(examples, 0, strength, RngStream.LABELLED, inner_step)

    def _augment_discriminator_inputs(
        self, examples: tf.Tensor, batch_axis: int, *stream: object
    ) -> tf.Tensor:
        if ramp_epochs := self._config.ramp_epochs:
            ramp = tf.cast(self._step, tf.float32) * (self._config.epochs_per_step / ramp_epochs)
            examples = self._apply_diffaugment(examples, batch_axis, tf.minimum(1.0, ramp), *stream)
        if self._instance_noise_stddev is not None:
            seed = self._derive_seed(RngStream.INSTANCE_NOISE, *stream)
            examples = add_instance_noise(examples, batch_axis, self._instance_noise_stddev, seed)
        return examples

    def _apply_flip(self, images: tf.Tensor, *stream: object) -> tf.Tensor:
        if not self._config.flip:
            return images
        return apply_random_flip(images, self._derive_seed(RngStream.FLIP, *stream))

    def _apply_diffaugment(
        self, images: tf.Tensor, batch_axis: int, strength: tf.Tensor | float, *stream: object
    ) -> tf.Tensor:
        seed = self._derive_seed(RngStream.DIFFAUGMENT, *stream)
        probability = _MAX_PROBABILITY * strength
        return apply_diffaugment(images, batch_axis, probability, seed, self._config.is_strong)

    def _derive_seed(self, *stream: object) -> tf.Tensor:
        return rng.derive_step_seed(self._config.seed, self._step, *stream)


def _draw_uniform(
    images: tf.Tensor, batch_axis: int, draw_count: int, seed: tf.Tensor
) -> list[tf.Tensor]:
    """Returns `draw_count` tensors [image, 1, 1] of uniform values in [0, 1)."""
    batch_shape = distribute.get_global_shape(images, batch_axis)[:-3]
    values = tf.random.stateless_uniform([*batch_shape, draw_count], seed)
    values = tf.reshape(distribute.get_local_shard(values, batch_axis), [-1, draw_count, 1, 1])
    return list(tf.unstack(values, axis=1))


def apply_random_flip(images: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    """Flips each of `images` [batch, ...] horizontally with probability 0.5."""
    (uniform_values,) = _draw_uniform(images, 0, 1, seed)
    return tf.raw_ops.Select(
        condition=tf.reshape(uniform_values, [-1]) < 0.5, x=images, y=tf.reverse(images, [2])
    )


def add_instance_noise(
    examples: tf.Tensor, batch_axis: int, stddev: tf.Tensor, seed: tf.Tensor
) -> tf.Tensor:
    """Returns `examples` plus N(0, `stddev`^2) noise.

    The discriminators then see smoothed densities, whose gradients lead redundant generators to
    uncovered modes.
    """
    global_shape = distribute.get_global_shape(examples, batch_axis)
    (noise,) = rng.draw_table_noise([global_shape], stddev, seed)
    return examples + distribute.get_local_shard(noise, batch_axis)


def apply_diffaugment(
    images: tf.Tensor,
    batch_axis: int,
    probability: tf.Tensor,
    seed: tf.Tensor,
    is_strong: bool = False,
) -> tf.Tensor:
    """Returns `images` after colour jitter, translation and cutout, differentiably.

    DiffAugment (Zhao et al., 2020). It stops the discriminators from memorising a small dataset.
    Real and generated images both get it, so the generators do not learn the augmentations.

    Args:
        images: Square images in [-1, 1], as [..., height, width, channel].
        batch_axis: The axis that is sharded across the replicas.
        probability: The probability of each of the three augmentations, for each image.
        seed: A stateless seed.
        is_strong: Whether colour jitter changes gamma, hue and saturation as well as brightness
            and contrast, and translation also zooms.
    """
    image_size, _, channel_count = images.shape[-3:]
    flat_shape = [-1, image_size, image_size * channel_count]
    draw_count = _STRONG_DRAW_COUNT if is_strong else _BASIC_DRAW_COUNT
    draws = _draw_uniform(images, batch_axis, draw_count, seed)
    jitter_mask, translation_mask, cutout_mask = (
        tf.cast(draw < probability, tf.float32) for draw in draws[:3]
    )
    contrast, brightness, shift_y, shift_x, cutout_y, cutout_x = draws[3:9]
    pixels = tf.reshape(images, flat_shape)
    zoom_y = zoom_x = 0.0
    colour_matrices = tf.eye(channel_count, batch_shape=pixels.shape[:1])
    if is_strong:
        gamma, hue, saturation = (jitter_mask * (2 * draw - 1) for draw in draws[9:12])
        zoom_y, zoom_x = (translation_mask * (2 * draw - 1) for draw in draws[12:])
        if channel_count == 3:
            colour_matrices = _build_colour_matrices(_MAX_HUE_ANGLE * hue, 1 + saturation)
            gamma /= 2  # with hue and saturation changes, the full range destroys too much detail
        pixels = _apply_gamma(pixels, tf.exp(_MAX_LOG_GAMMA * gamma))
    pixels = pixels * (1 + jitter_mask * (contrast - 0.5)) + jitter_mask * (brightness - 0.5)

    max_shift = image_size // 8
    coordinates = np.arange(image_size, dtype=np.float32) - (image_size - 1) / 2

    def build_resampling_matrices(
        shift: tf.Tensor, zoom: tf.Tensor | float, sign: int
    ) -> tf.Tensor:
        """Returns linear interpolation weights [image, source pixel, target pixel]."""
        offset = sign * translation_mask * (tf.floor(shift * (2 * max_shift + 1)) - max_shift)
        source_coordinates = coordinates * tf.exp(_MAX_LOG_ZOOM * zoom) + offset
        return tf.nn.relu(1 - tf.abs(source_coordinates - coordinates[:, None]))

    # A matrix product has a fast gradient on every device. Each product transforms an image's
    # first axis and moves it to the end, so the three of them restore the axis order.
    row_matrices = build_resampling_matrices(shift_y, zoom_y, 1)
    column_matrices = build_resampling_matrices(shift_x, zoom_x, -1)
    for matrices in (row_matrices, column_matrices, colour_matrices):
        pixels = tf.reshape(pixels, [*matrices.shape[:2], -1])
        pixels = tf.matmul(pixels, matrices, transpose_a=True)
    pixels = tf.reshape(pixels, flat_shape)

    def build_interval_mask(centre: tf.Tensor, positions: np.ndarray) -> tf.Tensor:
        """Returns 1 at the `positions` within a quarter of the image of `centre`, in [0, 1)."""
        return tf.cast(tf.abs(positions - (centre - 0.5) * image_size) < image_size / 4, tf.float32)

    row_mask = cutout_mask * build_interval_mask(cutout_y, coordinates[:, None])
    pixel_mask = row_mask @ build_interval_mask(cutout_x, coordinates.repeat(channel_count))
    return tf.reshape(pixels - pixels * pixel_mask, images.shape)


def _apply_gamma(pixels: tf.Tensor, gamma: tf.Tensor) -> tf.Tensor:
    """Applies a power law that preserves -1 and 1, and has a finite derivative at both.

    `pixels` below -1, which a generator without tanh can produce, are unchanged.
    """
    black_level, white_level = _GAMMA_EPSILON**gamma, (2 + _GAMMA_EPSILON) ** gamma
    intensity = tf.nn.relu(pixels + 1)
    powers = tf.exp(gamma * tf.math.log(intensity + _GAMMA_EPSILON))
    return (powers - black_level) * (2 / (white_level - black_level)) + (pixels - intensity)


def _build_colour_matrices(hue_angle: tf.Tensor, saturation: tf.Tensor) -> tf.Tensor:
    """Returns RGB matrices that rotate about the grey axis, and scale the distance from it."""
    grey_projection = np.full((3, 3), 1 / 3, np.float32)
    cross_product = np.cross(np.eye(3), np.full(3, 3**-0.5)).astype(np.float32)
    rotation = tf.cos(hue_angle) * (tf.eye(3) - grey_projection) + tf.sin(hue_angle) * cross_product
    return grey_projection + saturation * rotation
