"""The DCGAN of ProbGAN's Appendix B, at any image size."""

import math

import keras

from probgan_tf.config.components import DiscriminatorConfig, GeneratorConfig, Shape
from probgan_tf.errors import ConfigError
from probgan_tf.models import layers
from probgan_tf.models.architectures.factory import (
    LayerFactory,
    Tensor,
    create_generator_factory,
    create_trunk_factory,
)
from probgan_tf.models.layers import WeightLayout

_KERNEL_STDDEV = 0.02
_MODULATION_STDDEV = 0.4  # of the initial changes to each channel's scale and offset
_POOLING_GAIN = 10.0  # a channel's mean has one weight in a head, where its feature map has many


def build_dcgan_generator(config: GeneratorConfig, dtype_policy: str) -> keras.Model:
    """Builds all generators."""
    factory, input_layout, body_layout = create_generator_factory(config, dtype_policy)
    create_layer, latents = factory.create_layer, factory.inputs
    channel_count = config.example_shape[-1]
    style_layout = body_layout if config.share_modulation else input_layout
    depth, start_shape = compute_start_shape(config)
    units = math.prod(start_shape)
    x = create_layer(layers.EnsembleDense, "dense_0", input_layout, units, _KERNEL_STDDEV)(latents)
    x = create_layer(keras.layers.Reshape, "to_image", start_shape)(x)
    for level in range(depth):
        layout = body_layout if level else input_layout
        x = create_layer(layers.EnsembleBatchNorm, f"norm_{level}", layout)(x)
        if config.modulate:
            stddev, units = _MODULATION_STDDEV * config.latent.size**-0.5, 2 * x.shape[-1]
            style = create_layer(
                layers.EnsembleDense, f"style_{level}", style_layout, units, stddev
            )
            x = create_layer(layers.SelfModulation, f"modulate_{level}")(x, style(latents))
        x = create_layer(keras.layers.ReLU, f"relu_{level}")(x)
        is_last = level == depth - 1
        x = create_layer(
            layers.EnsembleConv2DTranspose,
            f"double_{level + 1}",
            body_layout,
            channel_count if is_last else x.shape[-1] // 2,
            _KERNEL_STDDEV,
            colouring_exponent=config.patch_colouring if is_last else 0,
            smooth=config.smooth_upsampling,
        )(x)
    return finish_image(factory, config, x)


def compute_start_shape(config: GeneratorConfig) -> tuple[int, Shape]:
    """Returns the number of upsampling layers, and the shape of the first one's input."""
    image_size = config.example_shape[0]
    depth = resolve_depth(config.depth, image_size, config.max_start_size)
    start_size = math.ceil(image_size / 2**depth)
    return depth, (start_size, start_size, config.width * 2 ** (depth - 1))


def finish_image(factory: LayerFactory, config: GeneratorConfig, x: Tensor) -> keras.Model:
    """Returns the generator whose output is `x`, cropped to the image size and in [-1, 1]."""
    if excess := x.shape[1] - config.example_shape[0]:
        cropping = (excess // 2, excess - excess // 2)
        x = factory.create_layer(keras.layers.Cropping2D, "crop", (cropping, cropping))(x)
    return factory.build_model(factory.create_layer(keras.layers.Activation, "tanh", "tanh")(x))


def build_dcgan_trunk(config: DiscriminatorConfig, dtype_policy: str) -> keras.Model:
    """Builds the discriminators' convolutions."""
    factory, x, layout = create_trunk_factory(config, dtype_policy)
    create_layer, channel_means = factory.create_layer, []
    for level in range(resolve_depth(config.depth, x.shape[1], config.max_start_size)):
        name, units = f"halve_{level}", config.width * 2**level
        x = create_layer(layers.EnsembleStridedConv2D, name, layout, units, _KERNEL_STDDEV)(x)
        x = apply_norm_and_activation(factory, config, x, level, layout)
        if config.pool_features:
            pooling = create_layer(layers.ScaledGlobalAveragePool, f"means_{level}", _POOLING_GAIN)
            channel_means.append(pooling(x))
    x = create_layer(keras.layers.Flatten, "flatten")(x)
    if channel_means:
        x = create_layer(keras.layers.Concatenate, "features")([x, *channel_means])
    return factory.build_model(x)


def apply_norm_and_activation(
    factory: LayerFactory, config: DiscriminatorConfig, x: Tensor, level: int, layout: WeightLayout
) -> Tensor:
    """Applies `config`'s batch norm (except at `level` 0) or else its bias, then a leaky ReLU."""
    if level and config.use_batch_norm:
        x = factory.create_layer(layers.EnsembleBatchNorm, f"norm_{level}", layout)(x)
    elif config.use_bias:
        x = factory.create_layer(layers.EnsembleBias, f"bias_{level}", layout)(x)
    return factory.create_layer(layers.LeakyReLU, f"relu_{level}")(x)


def resolve_depth(depth: int, image_size: int, max_start_size: int) -> int:
    """Returns `depth`, or for 0 the number of halvings to `max_start_size` pixels or less.

    A `max_start_size` of 7 gives the paper's depths: 28 px to 7, 32 and 64 to 4, and 48 to 3.

    Raises:
        ConfigError: If `depth` would downsample the images below one pixel.
    """
    max_depth = int(math.log2(image_size))
    if depth > max_depth:
        raise ConfigError(
            f"A depth of {depth} downsamples {image_size} px images below one pixel. "
            f"Set `depth` and `discriminator_depth` to {max_depth} or less."
        )
    if depth:
        return depth
    depth = 1
    while (final_size := math.ceil(image_size / 2**depth)) > max_start_size or final_size == 6:
        depth += 1
    return depth
