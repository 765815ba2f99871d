"""The networks' log likelihoods, as functions of the discriminators' logits.

The adversarial ones take logits [discriminator, sample], and average over the samples of all
generators. The generators' likelihood is Eq. 5 for ProbGAN and Eq. 8 for Bayesian GAN. The
discriminators' is Eq. 4 for both.
"""

from collections.abc import Callable

import tensorflow as tf

from probgan_tf.algorithms.objectives import Objective

type Likelihood = Callable[[Objective, tf.Tensor], tf.Tensor]


def compute_objective_of_mean(objective: Objective, logits: tf.Tensor) -> tf.Tensor:
    """E_x phi3(mean_m D_m(x)): ProbGAN, Eq. 5."""
    return tf.reduce_mean(objective.generator(objective.compute_logit_of_mean_score(logits)))


def compute_mean_of_objectives(objective: Objective, logits: tf.Tensor) -> tf.Tensor:
    """mean_m E_x phi3(D_m(x)): Bayesian GAN, as ProbGAN's Eq. 8 states it."""
    return tf.reduce_mean(objective.generator(logits))


def compute_discriminator_likelihood(
    objective: Objective, real_logits: tf.Tensor, fake_logits: tf.Tensor
) -> tf.Tensor:
    """mean_m [E_data phi1(D_m(x)) + E_model phi2(D_m(x))]: Eq. 4.

    Each discriminator maximises the objective of its own scores. The objective of their mean
    score, as in the authors' code, would not give each one its own posterior.
    """
    return tf.reduce_mean(objective.real(real_logits)) + tf.reduce_mean(objective.fake(fake_logits))


def compute_class_likelihood(logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    """Returns the mean log probability of `labels` under `logits` [..., example, class]."""
    return compute_soft_class_likelihood(logits, tf.one_hot(labels, logits.shape[-1]))


def compute_soft_class_likelihood(logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """Returns the negated cross-entropy with `targets` [example, class]. A zero row adds 0."""
    return tf.reduce_mean(tf.reduce_sum(targets * tf.nn.log_softmax(logits), -1))
