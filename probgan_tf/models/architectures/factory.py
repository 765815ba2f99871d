"""Creates the layers of one built-in network, with its dtype policy and seed."""

from collections.abc import Callable
from typing import Any

import keras

from probgan_tf.config.components import DiscriminatorConfig, GeneratorConfig, Shape
from probgan_tf.models import layers
from probgan_tf.models.layers import WeightLayout
from probgan_tf.runtime import rng

type Tensor = keras.KerasTensor

# Model and layer names are checkpoint keys and seed the initialisation, so they never change.
GENERATOR_NAME = "generator"
TRUNK_NAME = "trunk"
HEADS_NAME = "heads"

_HEAD_STDDEV = 0.02


class LayerFactory:
    """Builds the Keras model `name`, whose symbolic input is `inputs`."""

    def __init__(self, name: str, run_seed: int, dtype_policy: str, input_shape: Shape) -> None:
        self._name, self._dtype_policy = name, dtype_policy
        self._seed = rng.derive_seed(run_seed, name)
        self.inputs = keras.Input(input_shape, dtype=keras.DTypePolicy(dtype_policy).compute_dtype)

    def create_layer(
        self, layer_type: Callable[..., Any], name: str, *args: Any, **kwargs: Any
    ) -> Any:
        """Returns `layer_type(*args, **kwargs)` with `name` and the network's dtype policy."""
        if isinstance(layer_type, type) and issubclass(layer_type, layers.LinearLayer):
            kwargs["seed"] = self._seed
        return layer_type(*args, **kwargs, name=name, dtype=self._dtype_policy)

    def apply_affine(
        self, x: Tensor, suffix: str, layout: WeightLayout, units: int, stddev: float
    ) -> Tensor:
        """Applies the layers `dense_SUFFIX`, initialised with `stddev`, and `bias_SUFFIX`."""
        x = self.create_layer(layers.EnsembleDense, f"dense_{suffix}", layout, units, stddev)(x)
        return self.create_layer(layers.EnsembleBias, f"bias_{suffix}", layout)(x)

    def build_model(self, outputs: Tensor) -> keras.Model:
        """Returns the model from `inputs` to `outputs`."""
        return keras.Model(self.inputs, outputs, name=self._name)


def create_generator_factory(
    config: GeneratorConfig, dtype_policy: str
) -> tuple[LayerFactory, WeightLayout, WeightLayout]:
    """Returns the factory, the layout of the layers that read the latent, and that of the body."""
    factory = LayerFactory(GENERATOR_NAME, config.seed, dtype_policy, (config.latent.size,))
    input_layout = body_layout = WeightLayout.create_per_member(config.member_count)
    if config.share_body:
        # As in the authors' code, a shared body is optimised and not sampled.
        body_layout = WeightLayout.create_shared(is_sampled=False)
    return factory, input_layout, body_layout


def create_trunk_factory(
    config: DiscriminatorConfig, dtype_policy: str
) -> tuple[LayerFactory, Tensor, WeightLayout]:
    """Returns the factory, the first layer's input, and the layout of the trunk's layers."""
    factory = LayerFactory(TRUNK_NAME, config.seed, dtype_policy, config.example_shape)
    layout, x = get_trunk_layout(config), factory.inputs
    if layout.member_count > 1:
        x = factory.create_layer(layers.RepeatBatch, "repeat", layout.member_count)(x)
    return factory, x, layout


def get_trunk_layout(config: DiscriminatorConfig) -> WeightLayout:
    """Returns the layout of a trunk. All discriminator weights are sampled."""
    if config.share_trunk:
        return WeightLayout.create_shared(is_sampled=True)
    return WeightLayout.create_per_member(config.member_count)


def build_linear_head(
    config: DiscriminatorConfig, trunk: keras.Model, name: str, layout: WeightLayout, units: int
) -> keras.Model:
    """Builds a last layer on `trunk`. It is float32, since small logit differences matter."""
    factory = LayerFactory(name, config.seed, "float32", (trunk.output_shape[-1],))
    return factory.build_model(
        factory.apply_affine(factory.inputs, "out", layout, units, _HEAD_STDDEV)
    )
