"""Terms that regularise the discriminators."""

import dataclasses

import tensorflow as tf

from probgan_tf.algorithms.losses.base import (
    DISCRIMINATOR_LOSS,
    AdversarialInputs,
    LossTerm,
    TermValue,
)
from probgan_tf.config.schema import MINIBATCH_GROUP_SIZE
from probgan_tf.models import layers
from probgan_tf.models.discriminator import DiscriminatorEnsemble
from probgan_tf.models.generator import flatten_member_axis
from probgan_tf.runtime import distribute
from probgan_tf.runtime.rng_streams import RngStream

_MIN_SQUARED_NORM = 1e-12  # keeps the square root differentiable where a discriminator is flat
R1_EXAMPLE_COUNT = MINIBATCH_GROUP_SIZE  # so that they fill whole groups of `MinibatchStddev`
_R1_REFERENCE_SIZE = 32 * 32 * 3


@dataclasses.dataclass(frozen=True)
class GradientPenaltyTerm(LossTerm):
    """The WGAN-GP penalty, at a random point between each real example and a random sample.

    In a conditional run, it applies to the logit for the real example's class.
    """

    weight: float

    def compute_for_discriminators(self, inputs: AdversarialInputs) -> TermValue:
        real = inputs.real.examples
        batch_size = distribute.get_global_shape(real, 0)[0]

        def draw_indices(limit: int, stream: RngStream) -> tf.Tensor:
            seed = inputs.derive_seed(stream)
            indices = tf.random.stateless_uniform([batch_size], seed, 0, limit, tf.int32)
            return distribute.get_local_shard(indices)

        global_fakes = flatten_member_axis(distribute.all_gather(inputs.fake_examples, axis=1))
        if inputs.real.labels is None:
            fake_indices = draw_indices(global_fakes.shape[0], RngStream.PENALTY_PAIRING)
        else:
            fake_indices = _draw_same_class_indices(inputs, [batch_size, global_fakes.shape[0]])
        paired_fakes = tf.gather(global_fakes, fake_indices)
        shape = [batch_size] + [1] * (real.shape.rank - 1)
        seed = inputs.derive_seed(RngStream.PENALTY_INTERPOLATION)
        fractions = distribute.get_local_shard(tf.random.stateless_uniform(shape, seed))
        penalty = compute_gradient_penalty(
            inputs.discriminators,
            real + fractions * (paired_fakes - real),
            draw_indices(inputs.discriminators.member_count, RngStream.PENALTY_DISCRIMINATOR),
            inputs.real.labels,
        )
        value = self.weight * -penalty
        return TermValue(value, {DISCRIMINATOR_LOSS: -value})


@dataclasses.dataclass(frozen=True)
class R1Term(LossTerm):
    """-weight / 2 x E |grad_x D(x)|^2 at real examples (Mescheder et al., 2018).

    It is estimated from a few examples, since each costs twice as much as one in the batch. Every
    replica takes the same ones, so that their number does not depend on the replicas.
    """

    weight: float

    def compute_for_discriminators(self, inputs: AdversarialInputs) -> TermValue:
        discriminators, batch = inputs.discriminators, inputs.global_batch
        examples = batch.examples[:R1_EXAMPLE_COUNT]
        labels = None if inputs.real.labels is None else batch.labels[:R1_EXAMPLE_COUNT]
        offset = tf.cast(inputs.step % discriminators.member_count, tf.int32)
        indices = (offset + tf.range(examples.shape[0])) % discriminators.member_count
        penalty = tf.reduce_mean(_compute_squared_norms(discriminators, examples, indices, labels))
        # Spread over more values, the same dependence on an image has a smaller gradient norm.
        scale = examples.shape[1:].num_elements() / _R1_REFERENCE_SIZE
        return TermValue(-self.weight / 2 * scale * penalty, {"loss/r1": penalty})


def _draw_same_class_indices(inputs: AdversarialInputs, global_shape: list[int]) -> tf.Tensor:
    """Returns the index of a random sample of each real example's class, or of any if none is.

    `global_shape` holds the numbers of real and generated examples on all replicas.
    """
    # GPU collectives do not support int32.
    real_labels = tf.cast(inputs.real.labels, tf.float32)
    fake_labels = tf.reshape(
        tf.cast(inputs.fake.labels, tf.float32), inputs.fake_examples.shape[:2]
    )
    global_fake_labels = flatten_member_axis(distribute.all_gather(fake_labels, axis=1))
    is_same_class = tf.cast(real_labels[:, None] == global_fake_labels, tf.float32)
    seed = inputs.derive_seed(RngStream.PENALTY_PAIRING)
    priorities = distribute.get_local_shard(tf.random.stateless_uniform(global_shape, seed))
    return tf.argmax(is_same_class + priorities, 1, tf.int32)


def compute_gradient_penalty(
    discriminators: DiscriminatorEnsemble,
    examples: tf.Tensor,
    discriminator_indices: tf.Tensor,
    labels: tf.Tensor | None = None,
) -> tf.Tensor:
    """Returns E (|grad_x D_m(x)| - 1)^2, with the norm over all values of an example.

    WGAN-GP (Gulrajani et al., 2017). The arguments are those of `_compute_squared_norms`.
    """
    squared_norms = _compute_squared_norms(discriminators, examples, discriminator_indices, labels)
    return tf.reduce_mean(tf.square(tf.sqrt(squared_norms + _MIN_SQUARED_NORM) - 1))


def _compute_squared_norms(
    discriminators: DiscriminatorEnsemble,
    examples: tf.Tensor,
    discriminator_indices: tf.Tensor,
    labels: tf.Tensor | None,
) -> tf.Tensor:
    """Returns |grad_x D_m(x)|^2 for each of `examples`, given its label in a conditional run.

    Each example tests the one discriminator m that `discriminator_indices` names, so a single
    backward pass estimates the mean over m. Batch-norm statistics count as constants of x, or
    else the batch sum would mix the examples' gradients.
    """
    with (
        tf.GradientTape(watch_accessed_variables=False) as tape,
        layers.detach_batch_statistics(tape),
    ):
        tape.watch(examples)
        logits = discriminators(examples, labels=labels).logits
        mask = tf.one_hot(discriminator_indices, discriminators.member_count, axis=0)
        logit_sum = tf.reduce_sum(logits * mask)
    gradients = tf.reshape(tape.gradient(logit_sum, examples), [examples.shape[0], -1])
    return tf.reduce_sum(tf.square(gradients), axis=1)
