"""Names the variables of an ensemble, and classifies them as its layers declare."""

from collections.abc import Iterable, Mapping, Sequence

import keras
import tensorflow as tf

from probgan_tf.models import layers

type Variables = Mapping[str, tf.Variable]


def get_named_variables(
    model: keras.Model, variables: Iterable[keras.Variable]
) -> dict[str, tf.Variable]:
    """Returns `variables` of `model` by their checkpoint names, MODEL/LAYER/WEIGHT."""
    return {f"{model.name}/{variable.path}": variable.value for variable in variables}


class NetworkEnsemble:
    """The Keras models of all generators, or of all discriminators.

    Attributes:
        weights: The trainable variables.
        non_trainable_weights: All other variables.
        sampled_weights: The trainable variables that receive posterior noise.
        per_member_names: The variables whose first axis indexes the members.
        linear_layers: The built-in layers with a kernel, by the kernel's name.
        kernel_names: The weights of the built-in layers that weight decay applies to.

    Raises:
        TypeError: If a trainable layer has no `WeightLayout`, and so would silently not be sampled.
    """

    def __init__(self, member_count: int, models: Sequence[keras.Model]) -> None:
        self.member_count, self.models = member_count, tuple(models)
        self.weights: dict[str, tf.Variable] = {}
        self.non_trainable_weights: dict[str, tf.Variable] = {}
        self.sampled_weights: dict[str, tf.Variable] = {}
        self.per_member_names: set[str] = set()
        self.linear_layers: dict[str, layers.LinearLayer] = {}
        self.kernel_names: set[str] = set()
        for model in models:
            self.weights |= get_named_variables(model, model.trainable_weights)
            self.non_trainable_weights |= get_named_variables(model, model.non_trainable_weights)
            for layer in model.layers:
                self._classify_weights(model, layer)

    def _classify_weights(self, model: keras.Model, layer: keras.Layer) -> None:
        if not isinstance(layer, layers.EnsembleLayer):
            if layer.trainable_weights:
                raise TypeError(
                    f"Layer {layer.name!r} has trainable weights, but its type is "
                    f"{type(layer).__name__}. Subclass EnsembleLayer to declare a WeightLayout."
                )
            return
        kernels = [weight for weight in layer.trainable_weights if weight.name.endswith("kernel")]
        self.kernel_names.update(get_named_variables(model, kernels))
        if layer.layout.is_sampled:
            self.sampled_weights |= get_named_variables(model, layer.trainable_weights)
        if layer.layout.is_per_member:
            self.per_member_names.update(get_named_variables(model, layer.weights))
        if isinstance(layer, layers.LinearLayer):
            self.linear_layers |= dict.fromkeys(get_named_variables(model, [layer.kernel]), layer)
            if layer.basis is not None:  # the members share it
                self.per_member_names.difference_update(get_named_variables(model, [layer.basis]))

    def compute_learning_rate_scales(self, fan_in_threshold: int) -> dict[str, float]:
        """Returns each kernel's factor on Adam's learning rate. A threshold of 0 has no effect.

        Adam's updates have similar sizes, so a unit's output changes in proportion to its fan-in.
        """
        return {
            name: layer.learning_rate_scale * min(1, fan_in_threshold / layer.fan_in or 1)
            for name, layer in self.linear_layers.items()
        }

    @property
    def variables(self) -> dict[str, tf.Variable]:
        return self.weights | self.non_trainable_weights


def copy_to_variable(value: tf.Tensor | tf.Variable) -> tf.Variable:
    """Returns a new non-trainable variable that starts at `value`."""
    return tf.Variable(tf.convert_to_tensor(value), trainable=False)
