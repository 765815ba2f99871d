"""The default networks for images. They have no batch norm, and equalised learning rates."""

import math
from typing import Any

import keras

from probgan_tf.config.components import DiscriminatorConfig, GeneratorConfig
from probgan_tf.models import layers, stateless_layers
from probgan_tf.models.architectures.dcgan import compute_start_shape, finish_image, resolve_depth
from probgan_tf.models.architectures.factory import (
    LayerFactory,
    Tensor,
    create_generator_factory,
    create_trunk_factory,
)
from probgan_tf.models.layers import WeightLayout

_RELU_GAIN = 2**0.5
_MODULATION_GAIN = 0.4
_OUTPUT_GAIN = 0.4
_POOLING_GAIN = 3.0
_COLOURING_EXPONENT = 0.3
_FULL_RATE_FAN_IN = 100  # a kernel with this fan-in learns at `learning_rate`, as biases do
_LATENT_RATE = 0.25  # at the full rate, the layers that read the latent mostly accumulate noise
# The kernel elements that one output reads from each input channel. Smoothing projects 16 onto 9.
_TAP_COUNTS = {
    layers.EnsembleDense: 1,
    layers.EnsembleConv2D: 9,
    layers.EnsembleDownsamplingConv2D: 16,
    layers.EnsembleConv2DTranspose: 9 / 4,
}


def _apply_linear(
    factory: LayerFactory,
    x: Tensor,
    layer_type: type[layers.LinearLayer],
    name: str,
    layout: WeightLayout,
    units: int,
    gain: float = _RELU_GAIN,
    rate: float = 1.0,
    **options: Any,
) -> Tensor:
    """Scales the layer's initial weights and its learning rate alike (Karras et al., 2018).

    `gain` multiplies the former, and `rate` the latter.
    """
    scale = (_TAP_COUNTS[layer_type] * x.shape[-1]) ** -0.5
    options["learning_rate_scale"] = rate * scale * _FULL_RATE_FAN_IN**0.5
    return factory.create_layer(layer_type, name, layout, units, gain * scale, **options)(x)


def build_residual_generator(config: GeneratorConfig, dtype_policy: str) -> keras.Model:
    """Builds all generators. Each upsampling but the last is followed by a residual convolution."""
    factory, input_layout, body_layout = create_generator_factory(config, dtype_policy)
    create_layer, latents = factory.create_layer, factory.inputs
    style_layout = body_layout if config.share_modulation else input_layout

    def project_latents(name: str, layout: WeightLayout, units: int, gain: float) -> Tensor:
        return _apply_linear(
            factory, latents, layers.EnsembleDense, name, layout, units, gain, _LATENT_RATE
        )

    def apply_convolution(
        x: Tensor, layer_type: type[layers.LinearLayer], name: str, units: int, **options: Any
    ) -> Tensor:
        x = create_layer(stateless_layers.PixelNorm, f"norm_{name}")(x)
        x = create_layer(layers.EnsembleBias, f"bias_{name}", body_layout)(x)
        style = project_latents(f"style_{name}", style_layout, 2 * x.shape[-1], _MODULATION_GAIN)
        x = create_layer(layers.SelfModulation, f"modulate_{name}")(x, style)
        x = create_layer(layers.LeakyReLU, f"relu_{name}")(x)
        return _apply_linear(factory, x, layer_type, name, body_layout, units, **options)

    def apply_upsampling(x: Tensor, level: int, units: int, **options: Any) -> Tensor:
        layer_type = layers.EnsembleConv2DTranspose
        return apply_convolution(x, layer_type, f"up_{level}", units, smooth=True, **options)

    depth, start_shape = compute_start_shape(config)
    x = project_latents("dense_0", input_layout, math.prod(start_shape), 1.0)
    x = create_layer(layers.EnsembleBias, "bias_0", input_layout)(x)
    x = create_layer(keras.layers.Reshape, "to_image", start_shape)(x)
    for level in range(1, depth):
        x = apply_upsampling(x, level, x.shape[-1] // 2, colouring_exponent=0)
        residual = apply_convolution(x, layers.EnsembleConv2D, f"residual_{level}", x.shape[-1])
        x = create_layer(stateless_layers.ResidualSum, f"sum_{level}")(x, residual)
    channel_count = config.example_shape[-1]
    x = apply_upsampling(
        x, depth, channel_count, gain=_OUTPUT_GAIN, colouring_exponent=_COLOURING_EXPONENT
    )
    x = create_layer(layers.EnsembleBias, "bias_out", body_layout)(x)
    return finish_image(factory, config, x)


def build_residual_trunk(config: DiscriminatorConfig, dtype_policy: str) -> keras.Model:
    """Builds the discriminators' convolutions, of which the first reads whitened patches."""
    factory, x, layout = create_trunk_factory(config, dtype_policy)
    create_layer, statistics = factory.create_layer, []

    def apply_convolution(
        x: Tensor, layer_type: type[layers.LinearLayer], name: str, units: int, **options: Any
    ) -> Tensor:
        x = _apply_linear(factory, x, layer_type, name, layout, units, **options)
        x = create_layer(layers.EnsembleBias, f"bias_{name}", layout)(x)
        return create_layer(layers.LeakyReLU, f"relu_{name}")(x)

    depth = resolve_depth(config.depth, x.shape[1], config.max_start_size)
    for level in range(depth):
        units, layer_type = config.width * 2**level, layers.EnsembleDownsamplingConv2D
        x = apply_convolution(x, layer_type, f"down_{level}", units, whiten=not level)
        if level < depth - 1:
            residual = apply_convolution(x, layers.EnsembleConv2D, f"residual_{level}", units)
            x = create_layer(stateless_layers.ResidualSum, f"sum_{level}")(x, residual)
        pooling = create_layer(layers.ScaledGlobalAveragePool, f"means_{level}", _POOLING_GAIN)
        statistics.append(pooling(x))
    stddev_layer = create_layer(stateless_layers.MinibatchStddev, "stddev", config.batch_divisor)
    features = [create_layer(keras.layers.Flatten, "flatten")(x), *statistics, stddev_layer(x)]
    return factory.build_model(create_layer(keras.layers.Concatenate, "features")(features))


def build_equalized_head(
    config: DiscriminatorConfig, trunk: keras.Model, name: str, layout: WeightLayout, units: int
) -> keras.Model:
    """Builds a last layer on `trunk`, in float32 as `build_linear_head` does."""
    factory = LayerFactory(name, config.seed, "float32", (trunk.output_shape[-1],))
    x = _apply_linear(factory, factory.inputs, layers.EnsembleDense, "dense_out", layout, units, 1)
    return factory.build_model(factory.create_layer(layers.EnsembleBias, "bias_out", layout)(x))
