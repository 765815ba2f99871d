"""The ensemble of discriminators."""

import dataclasses
import math
from collections.abc import Mapping

import keras
import tensorflow as tf

from probgan_tf.config.components import DiscriminatorConfig
from probgan_tf.models.architectures.factory import HEADS_NAME, get_trunk_layout
from probgan_tf.models.architectures.registry import DISCRIMINATOR_ARCHITECTURES
from probgan_tf.models.batch_norm import find_batch_norm_layers
from probgan_tf.models.layers import WeightLayout
from probgan_tf.models.weights import NetworkEnsemble, get_named_variables

type WeightValues = Mapping[str, tf.Tensor]


@dataclasses.dataclass(frozen=True)
class DiscriminatorOutput:
    """The discriminators' inputs and outputs for one batch."""

    examples: tf.Tensor  # [batch, ...]
    features: tf.Tensor  # [trunk, batch, feature]; a shared trunk counts once
    class_logits: tf.Tensor  # [discriminator, batch, class]; without a classifier, one class
    labels: tf.Tensor | None = None  # [batch]; the classes that a conditional run's logits are for

    @property
    def logits(self) -> tf.Tensor:
        """The logits of real against generated, as [discriminator, batch].

        "Generated" is class K + 1. Its logit is fixed at log K, so both start equally likely.
        """
        class_count = self.class_logits.shape[-1]
        if class_count == 1:
            return tf.squeeze(self.class_logits, -1)
        return tf.reduce_logsumexp(self.class_logits, -1) - math.log(class_count)

    def split_batch(self, first_size: int) -> tuple[DiscriminatorOutput, DiscriminatorOutput]:
        """Returns the outputs for the first `first_size` examples, and for the rest."""
        sizes = [first_size, self.examples.shape[0] - first_size]
        first, rest = map(
            DiscriminatorOutput,
            tf.split(self.examples, sizes),
            tf.split(self.features, sizes, 1),
            tf.split(self.class_logits, sizes, 1),
            (None, None) if self.labels is None else tf.split(self.labels, sizes),
            strict=True,
        )
        return first, rest


class DiscriminatorEnsemble(NetworkEnsemble):
    """One head for each discriminator, on a shared trunk or on a trunk each.

    Args:
        config: The architecture and its sizes.
        dtype_policy: The Keras policy of the trunk.
        class_count: The classes that each head predicts, which is 1 without a classifier.
        auxiliary_heads: The names and logit counts of the heads that loss terms add to each trunk.
        condition_count: The classes of a conditional run, or 0. Each head then adds the logit of
            an example's label to a shared logit: the projection of Miyato and Koyama (2018).
    """

    def __init__(
        self,
        config: DiscriminatorConfig,
        dtype_policy: str = "float32",
        class_count: int = 1,
        auxiliary_heads: Mapping[str, int] | None = None,
        condition_count: int = 0,
    ) -> None:
        architecture = DISCRIMINATOR_ARCHITECTURES[config.architecture]
        trunk_layout = head_layout = get_trunk_layout(config)
        if not architecture.has_linear_heads:
            head_layout = WeightLayout.create_per_member(config.member_count)
        self._condition_count, self._trunk_count = condition_count, trunk_layout.member_count
        self._logit_count = class_count + condition_count
        self._heads_are_columns = not head_layout.is_per_member
        self.trunk = architecture.build_trunk(config, dtype_policy)
        units = config.member_count // head_layout.member_count * self._logit_count
        self.heads = architecture.build_head(config, self.trunk, HEADS_NAME, head_layout, units)
        # A weight's position determines its noise, so ignore the order of the loss terms.
        self._auxiliary_heads = {
            name: architecture.build_head(config, self.trunk, name, trunk_layout, logit_count)
            for name, logit_count in sorted((auxiliary_heads or {}).items())
        }
        models = [self.trunk, self.heads, *self._auxiliary_heads.values()]
        super().__init__(config.member_count, models)
        self.head_weights = get_named_variables(self.heads, self.heads.trainable_weights)
        self._couples_examples = architecture.may_couple_examples or bool(
            find_batch_norm_layers(models)
        )

    def __call__(
        self,
        examples: tf.Tensor,
        weights: WeightValues | None = None,
        training: bool = True,
        labels: tf.Tensor | None = None,
    ) -> DiscriminatorOutput:
        """Runs all discriminators on `examples`, with `weights` in place of their own if given.

        A conditional run needs the class index of each example in `labels`.
        """
        features = tf.cast(_call_model(self.trunk, examples, weights, training), tf.float32)
        features = tf.reshape(features, [self._trunk_count, -1, features.shape[-1]])
        return self.apply_heads(examples, features, weights, training, labels)

    def apply_to_real_and_fake(
        self,
        real: tf.Tensor,
        fake: tf.Tensor,
        real_labels: tf.Tensor | None = None,
        fake_labels: tf.Tensor | None = None,
    ) -> tuple[DiscriminatorOutput, DiscriminatorOutput]:
        """Runs two batches so that neither affects the other's outputs."""
        if self._couples_examples:
            return self(real, labels=real_labels), self(fake, labels=fake_labels)
        labels = None if real_labels is None else tf.concat([real_labels, fake_labels], 0)
        return self(tf.concat([real, fake], 0), labels=labels).split_batch(real.shape[0])

    def apply_heads(
        self,
        examples: tf.Tensor,
        features: tf.Tensor,
        weights: WeightValues | None = None,
        training: bool = True,
        labels: tf.Tensor | None = None,
    ) -> DiscriminatorOutput:
        """Runs the heads on `features`, which the trunk computed for `examples`."""
        inputs = tf.reshape(features, [-1, features.shape[-1]])
        logits = _call_model(self.heads, inputs, weights, training)
        if self._heads_are_columns:
            logits = tf.reshape(logits, [-1, self.member_count, self._logit_count])
            logits = tf.transpose(logits, [1, 0, 2])
        else:
            logits = tf.reshape(logits, [self.member_count, -1, self._logit_count])
        if self._condition_count:
            mask = tf.one_hot(labels, self._condition_count)
            logits = logits[..., :1] + tf.reduce_sum(logits[..., 1:] * mask, -1, keepdims=True)
        return DiscriminatorOutput(examples, features, logits, labels)

    def apply_auxiliary_head(self, name: str, features: tf.Tensor) -> tf.Tensor:
        """Returns the logits [trunk, batch, logit] of the auxiliary head `name` for `features`."""
        trunk_count, batch_size, feature_count = features.shape
        inputs = tf.reshape(features, [-1, feature_count])
        logits = tf.cast(self._auxiliary_heads[name](inputs, training=True), tf.float32)
        return tf.reshape(logits, [trunk_count, batch_size, logits.shape[-1]])


def _call_model(
    model: keras.Model, inputs: tf.Tensor, weights: WeightValues | None, training: bool
) -> tf.Tensor:
    if weights is None:
        return model(inputs, training=training)
    values = [weights[name] for name in get_named_variables(model, model.trainable_weights)]
    return model.stateless_call(values, model.non_trainable_variables, inputs, training=training)[0]
