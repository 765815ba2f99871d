"""The interface between a loss term and the training step."""

import dataclasses
from collections.abc import Mapping

import tensorflow as tf

from probgan_tf.data.batching import Batch
from probgan_tf.models.discriminator import DiscriminatorEnsemble, DiscriminatorOutput
from probgan_tf.runtime import distribute, rng

DISCRIMINATOR_LOSS = "loss/discriminator"
GENERATOR_LOSS = "loss/generator"
LABEL_LOSS = "loss/labels"


@dataclasses.dataclass(frozen=True)
class TermValue:
    """A term's result for one update.

    Attributes:
        objective: The weighted scalar that the network maximises, as the negated loss.
        metrics: Scalars to log. Those of several terms with the same name are summed: adversarial
            terms add their loss to DISCRIMINATOR_LOSS or GENERATOR_LOSS, and others use their
            own name or log nothing.
    """

    objective: tf.Tensor
    metrics: Mapping[str, tf.Tensor] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class LabelledInputs:
    """One replica's shard of the labelled batch."""

    output: DiscriminatorOutput
    labels: tf.Tensor


@dataclasses.dataclass(frozen=True)
class AdversarialInputs:
    """One replica's shard of the real and generated batches.

    Attributes:
        global_batch: This update's real batch for all replicas, before augmentation.
        fake_examples: The augmented samples, as [generator, batch, ...].
        real: The output for the augmented real examples, in the latest discriminator update.
        fake: The output of the current discriminators for the flattened `fake_examples`.
    """

    discriminators: DiscriminatorEnsemble
    run_seed: int
    step: tf.Tensor
    inner_step: int
    global_batch: Batch
    fake_examples: tf.Tensor
    real: DiscriminatorOutput
    fake: DiscriminatorOutput

    @property
    def clean_examples(self) -> tf.Tensor:
        """This replica's real examples, before augmentation."""
        return distribute.get_local_shard(self.global_batch.examples)

    def derive_seed(self, stream: str) -> tf.Tensor:
        """Returns the seed of `stream` for this inner step.

        It is the same on every replica, and in the discriminator and the generator update.
        """
        return rng.derive_step_seed(self.run_seed, self.step, stream, self.inner_step)


class LossTerm:
    """One term of the objectives. It owns its weight, heads and metrics.

    A subclass overrides the methods for the updates that it takes part in. Each returns the mean
    over the replica's shard, and the step averages the gradients over the replicas.
    """

    @property
    def auxiliary_heads(self) -> Mapping[str, int]:
        """The heads to add to the discriminator trunk: logit counts by checkpoint name."""
        return {}

    def compute_for_labels(self, inputs: LabelledInputs) -> TermValue | None:
        """Returns its part of the discriminators' objective on the labelled batch."""
        return None

    def compute_for_discriminators(self, inputs: AdversarialInputs) -> TermValue | None:
        """Returns its part of the discriminators' objective on the real and generated batches."""
        return None

    def compute_for_generators(self, inputs: AdversarialInputs) -> TermValue | None:
        """Returns its part of the generators' objective."""
        return None
