"""The discriminator trunk of image classifiers (`residual_trunk`)."""

import math

import keras

from probgan_tf.config.components import DiscriminatorConfig
from probgan_tf.models import layers
from probgan_tf.models.architectures.dcgan import apply_norm_and_activation, resolve_depth
from probgan_tf.models.architectures.factory import Tensor, create_trunk_factory

_MAX_FINAL_SIZE = 4


def build_residual_classifier_trunk(config: DiscriminatorConfig, dtype_policy: str) -> keras.Model:
    """Builds a trunk with max pooling in place of strides, for translation invariance."""
    factory, x, layout = create_trunk_factory(config, dtype_policy)
    image_size = config.example_shape[0]
    default_depth = max(1, math.ceil(math.log2(image_size / _MAX_FINAL_SIZE)))
    depth = resolve_depth(config.depth or default_depth, image_size, config.max_start_size)

    def apply_convolution(x: Tensor, level: int, units: int) -> Tensor:
        stddev = (layers.EnsembleConv2D.KERNEL_SIZE**2 * x.shape[-1]) ** -0.5
        name = f"refine_{level}"
        return factory.create_layer(layers.EnsembleConv2D, name, layout, units, stddev)(x)

    stddev = (layers.EnsembleStridedConv2D.KERNEL_SIZE**2 * x.shape[-1]) ** -0.5
    x = factory.create_layer(
        layers.EnsembleStridedConv2D, "halve_0", layout, config.width, stddev, whiten=True
    )(x)
    x = apply_norm_and_activation(factory, config, x, 0, layout)
    for level in range(1, depth):
        x = apply_convolution(x, level, config.width * 2**level)
        x = factory.create_layer(layers.MaxPool, f"pool_{level}")(x)
        x = apply_norm_and_activation(factory, config, x, level, layout)
    residual = apply_convolution(x, depth, x.shape[-1])
    residual = apply_norm_and_activation(factory, config, residual, depth, layout)
    x = factory.create_layer(keras.layers.Add, "add")([x, residual])
    return factory.build_model(factory.create_layer(keras.layers.GlobalMaxPooling2D, "features")(x))
