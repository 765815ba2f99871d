"""Builds ensembles from a user's Keras models, with the weight layout of the built-in ones."""

import contextlib
import dataclasses
import functools
import random
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence

import keras
import numpy as np
import tensorflow as tf

from probgan_tf.config.components import DiscriminatorConfig, GeneratorConfig, Shape
from probgan_tf.errors import ConfigError
from probgan_tf.models import layers
from probgan_tf.models.architectures.factory import (
    GENERATOR_NAME,
    TRUNK_NAME,
    Tensor,
    get_trunk_layout,
)
from probgan_tf.models.layers import KerasShape, WeightLayout
from probgan_tf.runtime import distribute, rng

# By the part's name in `Parts`. The layer names are checkpoint keys, so they never change.
_LAYER_NAMES = {
    "generator": "own",
    "discriminator": "own",
    "shared_generator": "shared",
    "shared_discriminator": "shared",
}
_VALIDATION_BATCH_SIZE = 2
_RANDOM_STATE_LOCK = threading.Lock()


@contextlib.contextmanager
def _seed_python_random(seed: int) -> Iterator[None]:
    """Temporarily seeds the `random` module, from which Keras seeds its unseeded layers."""
    with _RANDOM_STATE_LOCK:
        original_state = random.getstate()
        random.seed(seed)
        try:
            yield
        finally:
            random.setstate(original_state)


@dataclasses.dataclass(frozen=True)
class BuiltModel:
    """One `model` from the builder that `Parts` holds as `part_name`.

    The shapes exclude the batch axis. Keras does not track the variables inside this wrapper.
    """

    part_name: str
    model: keras.Layer
    input_shape: Shape
    output_shape: Shape


def _build_model(
    part_name: str, builder: Callable[[], keras.Layer], input_shape: Shape, seed: int
) -> BuiltModel:
    """Calls `builder`, and raises ConfigError if its model is unsupported."""
    with _seed_python_random(seed):
        model = builder()
        if not isinstance(model, keras.Layer):
            raise ConfigError(f"{part_name} must return a Keras model, but returned {model!r}.")
        try:
            outputs = model(tf.zeros([_VALIDATION_BATCH_SIZE, *input_shape]))
        except (ValueError, tf.errors.InvalidArgumentError) as error:
            raise ConfigError(
                f"{part_name} does not accept inputs of shape {_format_shape(input_shape)}. Change "
                f"its input shape, the size of the data or `latent_size`. Keras reports: {error}"
            ) from error
    if not tf.is_tensor(outputs) or outputs.shape[:1] != [_VALIDATION_BATCH_SIZE]:
        received = f"shape {outputs.shape}" if tf.is_tensor(outputs) else type(outputs).__name__
        raise ConfigError(
            f"{part_name} must return one tensor with a row for each input, but returned "
            f"{received} for a batch of {_VALIDATION_BATCH_SIZE}."
        )
    if model.losses:
        raise ConfigError(
            f"{part_name} has regularisers, which would be ignored. Use `weight_prior` instead."
        )
    if any(weight.constraint for weight in model.weights):
        raise ConfigError(
            f"{part_name} has constraints, which would be ignored. Use `weight_prior` instead."
        )
    return BuiltModel(part_name, model, input_shape, tuple(outputs.shape[1:]))


def _format_shape(shape: Shape) -> str:
    return f"[{', '.join(['batch', *map(str, shape)])}]"


class StackedModel(layers.EnsembleLayer):
    """Stacks the variables of `members`, which are instances of one architecture.

    Attributes:
        template: The first instance, which runs statelessly on each member's slice of the stacks.

    Raises:
        ConfigError: If the instances share a weight.
    """

    def __init__(self, members: Sequence[BuiltModel], layout: WeightLayout, name: str) -> None:
        super().__init__(layout, name=name, dtype="float32")
        self.template = members[0]
        self._members = list(members)
        weight_ids = [id(weight) for member in members for weight in member.model.weights]
        if len(set(weight_ids)) < len(weight_ids):
            raise ConfigError(
                f"{self.template.part_name} must build new layers at each call, but its models "
                "share weights. Create the layers inside the builder."
            )
        for layer in self.find_layers(keras.layers.BatchNormalization):
            # Keras has no public hook for the computation of the batch statistics.
            layer._moments = functools.partial(layers.call_without_recording, layer._moments)

    def build(self, input_shape: KerasShape) -> None:
        models = [member.model for member in self._members]
        self._stacked_weights = self._add_stacked_variables(
            "weight", [model.trainable_variables for model in models], trainable=True
        )
        self._stacked_states = self._add_stacked_variables(
            "state", [model.non_trainable_variables for model in models], trainable=False
        )
        self._members = []  # frees all instances but the template

    def _add_stacked_variables(
        self, prefix: str, variables_by_member: list[list[keras.Variable]], *, trainable: bool
    ) -> list[keras.Variable]:
        stacks = [
            np.stack([variable.numpy() for variable in variables])
            for variables in zip(*variables_by_member, strict=True)
        ]
        return [
            self.add_weight(
                name=f"{prefix}_{index}",
                shape=values.shape,
                dtype=values.dtype.name,
                initializer=lambda *_, values=values, **__: tf.constant(values),
                trainable=trainable,
            )
            for index, values in enumerate(stacks)
        ]

    def find_layers(self, layer_type: type) -> list[keras.Layer]:
        """Returns the template's layers of `layer_type`, at any nesting depth."""
        nested_layers = self.template.model._flatten_layers()
        return [layer for layer in nested_layers if isinstance(layer, layer_type)]

    def compute_output_shape(self, input_shape: KerasShape) -> KerasShape:
        return (None, *self.template.output_shape)

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        for layer in self.find_layers(keras.layers.BatchNormalization):
            layer.synchronized = distribute.get_replica_count() > 1
        slices = [tf.unstack(stack) for stack in (*self._stacked_weights, *self._stacked_states)]
        results = [
            self._call_member([values[member_index] for values in slices], batch, training)
            for member_index, batch in enumerate(tf.split(inputs, self.member_count))
        ]
        outputs, states_by_member = zip(*results, strict=True)
        if training:
            for stack, *values in zip(self._stacked_states, *states_by_member, strict=True):
                stack.assign(tf.stack(values))
        return tf.cast(tf.concat(outputs, 0), tf.float32)

    def _call_member(
        self, values: list[tf.Tensor], batch: tf.Tensor, training: bool
    ) -> tuple[tf.Tensor, list[tf.Tensor]]:
        """Runs the template with variable `values`. Returns its outputs and its updated state."""
        model = self.template.model
        variables = (*model.trainable_variables, *model.non_trainable_variables)
        with keras.StatelessScope(list(zip(variables, values, strict=True))) as scope:
            if not training:
                # Keras expects a normalised kernel here, but the stacked one is unnormalised.
                for layer in self.find_layers(keras.layers.SpectralNormalization):
                    _, normalized_kernel = layer.normalized_weights()
                    layer.kernel.assign(normalized_kernel)
            outputs = model(batch, training=training)
        return outputs, list(map(scope.get_current_value, model.non_trainable_variables))


def find_custom_models(models: Iterable[keras.Model]) -> list[BuiltModel]:
    """Returns one instance of each custom network in `models`."""
    return [
        layer.template
        for model in models
        for layer in model.layers
        if isinstance(layer, StackedModel)
    ]


def _apply_part(
    config: GeneratorConfig | DiscriminatorConfig,
    part_name: str,
    model_name: str,
    layout: WeightLayout,
    x: Tensor,
    *builder_arguments: int,
) -> Tensor:
    """Builds the network `part_name` for each member of `layout`, and applies them to `x`."""
    builder = functools.partial(getattr(config.parts, part_name), *builder_arguments)
    members = []
    for member_index in range(layout.member_count):
        seed = rng.derive_seed(config.seed, part_name, model_name, member_index)
        members.append(_build_model(part_name, builder, x.shape[1:], seed))
    return StackedModel(members, layout, _LAYER_NAMES[part_name])(x)


def _validate_output_shape(part_name: str, x: Tensor, expected: Shape, description: str) -> None:
    if x.shape[1:] != expected:
        raise ConfigError(
            f"{part_name} returns shape {_format_shape(x.shape[1:])}, but must return "
            f"{_format_shape(expected)}: {description}. Change its last layer."
        )


def build_custom_generator(config: GeneratorConfig, dtype_policy: str) -> keras.Model:
    """Builds all generators from `config.parts`. Custom layers ignore `dtype_policy`."""
    latents = keras.Input((config.latent.size,), dtype="float32")
    part_name, layout = "generator", WeightLayout.create_per_member(config.member_count)
    x = _apply_part(config, part_name, GENERATOR_NAME, layout, latents)
    if config.parts.shared_generator:
        part_name, layout = "shared_generator", WeightLayout.create_shared(is_sampled=False)
        x = _apply_part(config, part_name, GENERATOR_NAME, layout, x)
    _validate_output_shape(part_name, x, config.example_shape, "the shape of the data")
    return keras.Model(latents, x, name=GENERATOR_NAME)


def build_custom_trunk(config: DiscriminatorConfig, dtype_policy: str) -> keras.Model:
    """Builds `shared_discriminator`, or without one a trunk that only flattens its input."""
    x = examples = keras.Input(config.example_shape, dtype="float32")
    if config.parts.shared_discriminator:
        x = _apply_part(config, "shared_discriminator", TRUNK_NAME, get_trunk_layout(config), x)
    return keras.Model(examples, keras.layers.Flatten(dtype="float32")(x), name=TRUNK_NAME)


def build_custom_head(
    config: DiscriminatorConfig, trunk: keras.Model, name: str, layout: WeightLayout, units: int
) -> keras.Model:
    """Builds `discriminator(units)` for each member of `layout`, on the output of `trunk`."""
    features = keras.Input(trunk.output_shape[1:], dtype="float32")
    unflattened_shape = trunk.layers[-1].input.shape[1:]
    x = keras.layers.Reshape(unflattened_shape, dtype="float32")(features)
    x = layers.RepeatBatch(layout.member_count, dtype="float32")(x)
    x = _apply_part(config, "discriminator", name, layout, x, units)
    _validate_output_shape("discriminator", x, (units,), "as many logits as its builder's argument")
    return keras.Model(features, x, name=name)
