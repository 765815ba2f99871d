"""Terms that make the discriminators classifiers."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from probgan_tf.algorithms.likelihoods import (
    compute_class_likelihood,
    compute_soft_class_likelihood,
)
from probgan_tf.algorithms.losses.base import (
    LABEL_LOSS,
    AdversarialInputs,
    LabelledInputs,
    LossTerm,
    TermValue,
)
from probgan_tf.runtime import distribute, rng
from probgan_tf.runtime.rng_streams import RngStream

_CONFIDENCE_THRESHOLD = 0.8
_ALIGNMENT_ITERATIONS = 3
_ALIGNMENT_DAMPING = 0.1
_RAMP_UP_STEPS = 500  # the early pseudo-labels are unreliable
_HALF_STRENGTH_DIMENSION = 30
_MAX_DISTILLATION_NOISE_STDDEV = 0.5
_ROTATION_HEAD = "rotation"
_ROTATION_COUNT = 4


@dataclasses.dataclass(frozen=True)
class LabelTerm(LossTerm):
    """The mean log p(y | x, x is real) over discriminators and labelled examples.

    The last product in Eq. 4 of Aziere et al. As in Bayesian GAN's own code, p(x is real) is left
    to the adversarial term, so that any objective fits.

    With the data's `class_frequencies`, the logits are first shifted to the `label_frequencies`
    (Menon et al., 2021), so that the network predicts under the former.
    """

    weight: float
    class_frequencies: tf.Variable | None = None
    label_frequencies: np.ndarray | None = None

    def compute_for_labels(self, inputs: LabelledInputs) -> TermValue:
        logits = inputs.output.class_logits
        if self.class_frequencies is not None:
            logits += tf.math.log(tf.divide(self.label_frequencies, self.class_frequencies))
        likelihood = compute_class_likelihood(logits, inputs.labels)
        return TermValue(self.weight * likelihood, {LABEL_LOSS: -likelihood})


@dataclasses.dataclass(frozen=True)
class ConsistencyTerm(LossTerm):
    """The log likelihood of augmented examples under their clean versions' pseudo-labels.

    FixMatch (Sohn et al., 2020). `propagation_logits` [example, class], if there are any, are
    added to the teacher's logits with `propagation_weight`, which decays linearly to 0 over
    `propagation_decay_steps` unless that is 0.
    """

    weight: float
    class_frequencies: tf.Variable
    propagation_weight: float = 0.0
    propagation_logits: tf.Variable | None = None
    propagation_decay_steps: float = 0.0

    def compute_for_discriminators(self, inputs: AdversarialInputs) -> TermValue:
        step = tf.cast(inputs.step, tf.float32)
        teacher_logits = inputs.discriminators(inputs.clean_examples).class_logits
        if self.propagation_logits is not None:
            indices = distribute.get_local_shard(inputs.global_batch.indices)
            propagated = tf.gather(self.propagation_logits, indices)
            if self.propagation_decay_steps:
                propagated *= tf.nn.relu(1 - step / self.propagation_decay_steps)
            teacher_logits += self.propagation_weight * propagated
        pseudo_labels = compute_pseudo_labels(teacher_logits, self.class_frequencies)
        likelihood = compute_soft_class_likelihood(inputs.real.class_logits, pseudo_labels)
        ramp_up_weight = tf.minimum(1.0, step / _RAMP_UP_STEPS)
        return TermValue(self.weight * ramp_up_weight * likelihood)


@dataclasses.dataclass(frozen=True)
class DistillationTerm(LossTerm):
    """The negated cross-entropy with the softmax of `propagation_logits` [example, class].

    Mixup (Zhang et al., 2018) and noise make the network follow the teacher between the training
    examples too. In few dimensions they would blur the classes, so they grow with the dimension.

    The network is more confident on examples that it has learned than on new ones, so those at
    `calibration_indices` have no target.
    """

    weight: float
    propagation_logits: tf.Variable
    calibration_indices: Sequence[int] = ()

    def compute_for_discriminators(self, inputs: AdversarialInputs) -> TermValue:
        shape = inputs.global_batch.examples.shape
        examples = tf.reshape(inputs.global_batch.examples, [shape[0], -1])
        indices = inputs.global_batch.indices
        is_held_out = indices[:, None] == tf.constant(self.calibration_indices, indices.dtype)
        targets = tf.nn.softmax(tf.gather(self.propagation_logits, indices))
        targets = tf.where(tf.reduce_any(is_held_out, 1, keepdims=True), 0.0, targets)
        strength = examples.shape[1] / (examples.shape[1] + _HALF_STRENGTH_DIMENSION)
        mixup_seed, noise_seed = tf.unstack(tf.random.split(inputs.derive_seed(RngStream.MIXUP)))
        fractions = tf.random.stateless_uniform([shape[0], 1], mixup_seed, 0, strength / 2)
        examples, targets = (x + fractions * (tf.reverse(x, [0]) - x) for x in (examples, targets))
        stddev = tf.constant(strength * _MAX_DISTILLATION_NOISE_STDDEV)
        examples = (
            tf.reshape(examples, shape) + rng.draw_table_noise([shape], stddev, noise_seed)[0]
        )
        logits = inputs.discriminators(distribute.get_local_shard(examples)).class_logits
        likelihood = compute_soft_class_likelihood(logits, distribute.get_local_shard(targets))
        return TermValue(self.weight * likelihood)


def compute_pseudo_labels(teacher_logits: tf.Tensor, class_frequencies: tf.Tensor) -> tf.Tensor:
    """Returns one-hot rows [example, class], or zero rows where the teacher is not confident.

    `teacher_logits` are [discriminator, example, class]. Their mean probabilities are first
    aligned with `class_frequencies`, or else one class would absorb its neighbours.
    """
    probabilities = tf.reduce_mean(tf.nn.softmax(tf.stop_gradient(teacher_logits)), 0)
    for _ in range(_ALIGNMENT_ITERATIONS):
        (marginal,) = distribute.all_reduce_mean([tf.reduce_mean(probabilities, 0)])
        probabilities /= marginal / class_frequencies + _ALIGNMENT_DAMPING
        probabilities /= tf.reduce_sum(probabilities, 1, keepdims=True)
    return tf.cast(probabilities > _CONFIDENCE_THRESHOLD, tf.float32)


@dataclasses.dataclass(frozen=True)
class RotationTerm(LossTerm):
    """The log probability that an auxiliary head gives each image's rotation.

    Gidaris et al. (2018). Image i of the global batch is rotated by i x 90 degrees.
    """

    weight: float

    @property
    def auxiliary_heads(self) -> Mapping[str, int]:
        return {_ROTATION_HEAD: _ROTATION_COUNT}

    def compute_for_discriminators(self, inputs: AdversarialInputs) -> TermValue:
        images, discriminators = inputs.clean_examples, inputs.discriminators
        batch_size = distribute.get_global_shape(images, 0)[0]
        rotation_labels = distribute.get_local_shard(tf.range(batch_size) % _ROTATION_COUNT)
        rotated = tf.reverse(tf.transpose(images, [0, 2, 1, 3]), [1])
        rotations = [images, rotated, tf.reverse(images, [1, 2]), tf.reverse(rotated, [1, 2])]
        selected = tf.gather(tf.stack(rotations, 1), rotation_labels, batch_dims=1)
        logits = discriminators.apply_auxiliary_head(
            _ROTATION_HEAD, discriminators(selected).features
        )
        return TermValue(self.weight * compute_class_likelihood(logits, rotation_labels))
