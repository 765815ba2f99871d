"""The MLP of ProbGAN's Appendix B, for vectors."""

import keras

from probgan_tf.config.components import DiscriminatorConfig, GeneratorConfig
from probgan_tf.models import layers
from probgan_tf.models.architectures.factory import create_generator_factory, create_trunk_factory

_MAX_CORRELATED_COLUMNS = 1024  # beyond this, the layer would dominate the step


def build_mlp_generator(config: GeneratorConfig, dtype_policy: str) -> keras.Model:
    """Builds all generators."""
    factory, input_layout, body_layout = create_generator_factory(config, dtype_policy)
    (column_count,), x = config.example_shape, factory.inputs
    for level in range(config.depth or 1):
        layout = body_layout if level else input_layout
        x = factory.apply_affine(x, str(level), layout, config.width, x.shape[-1] ** -0.5)
        x = factory.create_layer(layers.LeakyReLU, f"relu_{level}")(x)
    stddev = config.output_gain * x.shape[-1] ** -0.5
    x = factory.apply_affine(x, "out", body_layout, column_count, stddev)
    if config.correlate and column_count <= _MAX_CORRELATED_COLUMNS:
        x = factory.create_layer(layers.CorrelationTransform, "correlate")(x)
    return factory.build_model(x)


def build_mlp_trunk(config: DiscriminatorConfig, dtype_policy: str) -> keras.Model:
    """Builds the discriminators' hidden layers."""
    factory, x, layout = create_trunk_factory(config, dtype_policy)
    for level in range(config.depth or 1):
        gain = 1 if level else config.input_gain
        x = factory.apply_affine(x, str(level), layout, config.width, gain * x.shape[-1] ** -0.5)
        x = factory.create_layer(layers.LeakyReLU, f"relu_{level}")(x)
    return factory.build_model(x)
