"""Terms that compare real and generated examples."""

import dataclasses
from collections.abc import Mapping

import tensorflow as tf

from probgan_tf.algorithms.likelihoods import (
    Likelihood,
    compute_class_likelihood,
    compute_discriminator_likelihood,
)
from probgan_tf.algorithms.losses.base import (
    DISCRIMINATOR_LOSS,
    GENERATOR_LOSS,
    AdversarialInputs,
    LossTerm,
    TermValue,
)
from probgan_tf.algorithms.objectives import Objective
from probgan_tf.runtime import distribute

_SOURCE_HEAD = "classifier"


@dataclasses.dataclass(frozen=True)
class AdversarialTerm(LossTerm):
    """The GAN objective: Eq. 4 for the discriminators, and Eq. 5 or 8 for the generators."""

    objective: Objective
    generator_likelihood: Likelihood

    def compute_for_discriminators(self, inputs: AdversarialInputs) -> TermValue:
        real_logits, fake_logits = inputs.real.logits, inputs.fake.logits
        value = compute_discriminator_likelihood(self.objective, real_logits, fake_logits)
        fake_scores = self.objective.compute_score(fake_logits)
        metrics = {
            DISCRIMINATOR_LOSS: -value,
            "score/real": tf.reduce_mean(self.objective.compute_score(real_logits)),
            "score/fake": tf.reduce_mean(fake_scores),
            "score/disagreement": tf.reduce_mean(tf.math.reduce_std(fake_scores, 0)),
        }
        return TermValue(value, metrics)

    def compute_for_generators(self, inputs: AdversarialInputs) -> TermValue:
        value = self.generator_likelihood(self.objective, inputs.fake.logits)
        return TermValue(value, {GENERATOR_LOSS: -value})


@dataclasses.dataclass(frozen=True)
class SourceClassifierTerm(LossTerm):
    """The log probability that an auxiliary head gives each sample's generator.

    MGAN (Hoang et al., 2018). Both networks maximise it, which drives the generators apart.
    """

    generator_count: int
    generator_weight: float

    @property
    def auxiliary_heads(self) -> Mapping[str, int]:
        return {_SOURCE_HEAD: self.generator_count}

    def compute_for_discriminators(self, inputs: AdversarialInputs) -> TermValue:
        value = self._compute_likelihood(inputs)
        return TermValue(value, {DISCRIMINATOR_LOSS: -value})

    def compute_for_generators(self, inputs: AdversarialInputs) -> TermValue:
        value = self.generator_weight * self._compute_likelihood(inputs)
        return TermValue(value, {GENERATOR_LOSS: -value})

    def _compute_likelihood(self, inputs: AdversarialInputs) -> tf.Tensor:
        sample_count = inputs.fake.features.shape[1]
        sources = tf.range(sample_count) // (sample_count // self.generator_count)
        logits = inputs.discriminators.apply_auxiliary_head(_SOURCE_HEAD, inputs.fake.features)
        return compute_class_likelihood(logits, sources)


@dataclasses.dataclass(frozen=True)
class FeatureMatchingTerm(LossTerm):
    """-(E f(real) - E f(fake))^2, as a mean over the features (Salimans et al., 2016)."""

    weight: float

    def compute_for_generators(self, inputs: AdversarialInputs) -> TermValue:
        real = inputs.real
        # The fake features come from the updated discriminators, so the real ones must too.
        real_features = inputs.discriminators(real.examples, labels=real.labels).features
        real_mean = tf.stop_gradient(tf.reduce_mean(real_features, 1))
        fake_mean = tf.reduce_mean(inputs.fake.features, 1)
        (difference,) = distribute.all_reduce_mean([real_mean - fake_mean])
        value = self.weight * -tf.reduce_mean(tf.square(difference))
        return TermValue(value, {GENERATOR_LOSS: -value})
