"""The GAN objectives of ProbGAN's Table 1, as functions of logits, to be maximised.

A logit is a discriminator's raw output. Its score D is sigmoid(logit) for `mm`
and `ns`, and the logit itself for `wgan` and `lsgan`.
"""

import dataclasses
from collections.abc import Callable

import tensorflow as tf

from probgan_tf.config.choices import ObjectiveName

ElementwiseFunction = Callable[[tf.Tensor], tf.Tensor]


@dataclasses.dataclass(frozen=True)
class Objective:
    """A GAN objective, as three elementwise functions of the discriminators' logits.

    Each function maps a float32 tensor to one of the same shape, and is maximised, so it is the
    negated loss. Pass an instance as `Parts(objective=...)`. For example, the hinge objective is

        Objective(
            real=lambda logits: -tf.nn.relu(1 - logits),
            fake=lambda logits: -tf.nn.relu(1 + logits),
            generator=lambda logits: logits,
            probabilities=False,
        )

    Attributes:
        real: The discriminators' objective on real examples (ProbGAN's phi1).
        fake: The discriminators' objective on generated examples (phi2).
        generator: The generators' objective on generated examples (phi3).
        probabilities: Whether a discriminator's score is the sigmoid of its logit, and not the
            logit itself. ProbGAN averages the discriminators' scores.
        lipschitz: Whether the discriminators get the gradient penalty, which the setting
            `gradient_penalty` weights.
    """

    real: ElementwiseFunction
    fake: ElementwiseFunction
    generator: ElementwiseFunction
    probabilities: bool
    lipschitz: bool = False

    def compute_score(self, logits: tf.Tensor) -> tf.Tensor:
        """Returns the score D for each of `logits`."""
        return tf.sigmoid(logits) if self.probabilities else logits

    def compute_logit_of_mean_score(self, logits: tf.Tensor) -> tf.Tensor:
        """Returns the logit whose score is the mean of the scores of `logits` along axis 0.

        For probabilities that is log sum D - log sum (1 - D). In log space the gradient does not
        vanish where every D rounds to 0 or 1.
        """
        if not self.probabilities:
            return tf.reduce_mean(logits, axis=0)
        log_real = tf.reduce_logsumexp(_compute_log_sigmoid(logits), axis=0)
        return log_real - tf.reduce_logsumexp(_compute_log_one_minus_sigmoid(logits), axis=0)


def _compute_log_sigmoid(logits: tf.Tensor) -> tf.Tensor:
    return -tf.nn.softplus(-logits)


def _compute_log_one_minus_sigmoid(logits: tf.Tensor) -> tf.Tensor:
    return -tf.nn.softplus(logits)


def _build_negated_squared_error(target: float) -> ElementwiseFunction:
    """Table 1 gives its least-squares row as a loss, so it is negated here."""
    return lambda logits: -tf.square(logits - target)


OBJECTIVES: dict[str, Objective] = {
    ObjectiveName.MINIMAX: Objective(
        real=_compute_log_sigmoid,
        fake=_compute_log_one_minus_sigmoid,
        generator=tf.nn.softplus,  # -log(1 - D)
        probabilities=True,
    ),
    ObjectiveName.NON_SATURATING: Objective(
        real=_compute_log_sigmoid,
        fake=_compute_log_one_minus_sigmoid,
        generator=_compute_log_sigmoid,
        probabilities=True,
    ),
    ObjectiveName.WASSERSTEIN: Objective(
        real=tf.identity,
        fake=tf.negative,
        generator=tf.identity,
        probabilities=False,
        lipschitz=True,
    ),
    ObjectiveName.LEAST_SQUARES: Objective(
        real=_build_negated_squared_error(1.0),
        fake=_build_negated_squared_error(0.0),
        generator=_build_negated_squared_error(1.0),
        probabilities=False,
    ),
}
