"""The term that makes a table's generators explain the real rows."""

import math

import tensorflow as tf

from probgan_tf.algorithms.losses.base import AdversarialInputs, LossTerm, TermValue
from probgan_tf.config.components import LossConfig
from probgan_tf.models.architectures.autoregressive import build_likelihood_function
from probgan_tf.models.generator import GeneratorEnsemble, flatten_member_axis
from probgan_tf.runtime import distribute
from probgan_tf.runtime.rng_streams import RngStream

ROW_LOSS = "loss/rows"


class RowLikelihoodTerm(LossTerm):
    """The mean log p(row | latent) of the real rows, each under one generator and a random latent.

    The hybrid objective of Flow-GAN (Grover et al., 2018). A generator that drops a category has
    an unbounded loss, which the adversarial term alone would not give it. A normal prior on
    the kernels counts once for all `row_count` rows, so it limits memorisation of a small table.
    """

    def __init__(self, config: LossConfig, generators: GeneratorEnsemble, row_count: int) -> None:
        self._weight, self._generators = config.likelihood_weight, generators
        self._prior_weight = config.kernel_precision / row_count
        self._compute_log_likelihood = build_likelihood_function(generators.model)

    def compute_for_generators(self, inputs: AdversarialInputs) -> TermValue:
        batch, generator_count = inputs.global_batch, self._generators.member_count
        batch_size = batch.examples.shape[0]
        # A multiple of the generated batch can be sharded over the replicas, as that batch is.
        fake_count = distribute.get_global_shape(inputs.fake_examples, 1)[1]
        count = fake_count * math.ceil(batch_size / (generator_count * fake_count))
        indices = tf.reshape(tf.range(generator_count * count) % batch_size, [-1, count])
        labels = None if inputs.real.labels is None else tf.gather(batch.labels, indices)
        seed = inputs.derive_seed(RngStream.ROW_LIKELIHOOD)
        latents, rows = (
            flatten_member_axis(distribute.get_local_shard(values, axis=1))
            for values in (
                self._generators.latents.sample(count, seed, labels),
                tf.gather(batch.examples, indices),
            )
        )
        log_likelihood = tf.reduce_mean(self._compute_log_likelihood(latents, rows))
        kernels = [self._generators.weights[name] for name in sorted(self._generators.kernel_names)]
        # A generator's own kernel sees only its share of the rows.
        penalty = tf.add_n([tf.nn.l2_loss(kernel) / kernel.shape[0] for kernel in kernels])
        objective = log_likelihood - self._prior_weight * penalty
        return TermValue(self._weight * objective, {ROW_LOSS: -log_likelihood})
