"""Log priors on the networks' weights. Each owns the state that it needs.

A step maximises the members' mean of objective + temperature x log prior, so a prior on the
weights is scaled by temperature / member_count.
"""

import abc

import tensorflow as tf

from probgan_tf.algorithms.likelihoods import compute_objective_of_mean
from probgan_tf.algorithms.objectives import Objective
from probgan_tf.config.choices import PsaHistory
from probgan_tf.config.components import PriorConfig
from probgan_tf.models.discriminator import DiscriminatorEnsemble, DiscriminatorOutput
from probgan_tf.models.distributions import Distribution, get_support_bounds
from probgan_tf.models.generator import GeneratorEnsemble
from probgan_tf.models.weights import NetworkEnsemble, Variables, copy_to_variable
from probgan_tf.runtime import rng
from probgan_tf.runtime.rng_streams import RngStream


class WeightPrior:
    """Each weight of `network` is a scale times a draw from `distribution`: Eq. 8.

    With `distribution=None` the prior is flat.
    """

    def __init__(
        self, config: PriorConfig, network: NetworkEnsemble, distribution: Distribution | None
    ) -> None:
        self._weights, self._distribution = network.weights, distribution
        self._scale = config.weight_prior_scale
        self._coefficient = config.temperature / network.member_count
        # A gradient cannot enforce the bounds, so the sampler does.
        self.bounds = get_support_bounds(distribution, self._scale)

    def compute_log_prob(self) -> tf.Tensor:
        """Returns the prior's part of the network's objective."""
        if self._distribution is None:
            return tf.constant(0.0)
        log_prob = self._distribution.log_prob
        # Subtracting the value at 0 keeps the normalising constant out of the logged scalar.
        log_probs = [
            tf.reduce_sum(log_prob(self._standardize_weight(weight)) - log_prob(0.0))
            for weight in self._weights.values()
        ]
        return self._coefficient * tf.add_n(log_probs)

    def _standardize_weight(self, weight: tf.Variable) -> tf.Tensor:
        """Also clips `weight`, since rounding or the initialisation may exceed the bounds."""
        bounds = get_support_bounds(self._distribution, 1.0)
        return tf.clip_by_value(weight / self._scale, *bounds) if bounds else weight / self._scale


class GeneratorPrior(abc.ABC):
    """A prior on the generators that evolves during training. It owns its `variables`."""

    def __init__(
        self,
        config: PriorConfig,
        generators: GeneratorEnsemble,
        discriminators: DiscriminatorEnsemble,
        objective: Objective,
    ) -> None:
        self.config, self.objective = config, objective
        self.generators, self.discriminators = generators, discriminators
        self.variables = self._create_variables()

    def reset_state(self) -> None:
        """Restarts the prior from the networks' current weights."""
        for name, initial_value in self._create_variables().items():
            self.variables[name].assign(initial_value)

    @abc.abstractmethod
    def _create_variables(self) -> Variables:
        """Returns the prior's state, by checkpoint name."""

    @abc.abstractmethod
    def compute_log_prob(self, fake: DiscriminatorOutput, step: tf.Tensor) -> tf.Tensor:
        """Returns the prior's part of the generators' objective, given their samples `fake`."""

    @abc.abstractmethod
    def update_state(self, step: tf.Tensor) -> None:
        """Records the weights at the end of `step`, counted from 0."""


class FlatPrior(GeneratorPrior):
    """A constant log density, for the methods without an evolving prior."""

    def _create_variables(self) -> Variables:
        return {}

    def compute_log_prob(self, fake: DiscriminatorOutput, step: tf.Tensor) -> tf.Tensor:
        return tf.constant(0.0)

    def update_state(self, step: tf.Tensor) -> None:
        """A flat prior has no state."""


class GaussianMixturePrior(GeneratorPrior):
    """log sum_m exp(-|theta - c_m|^2 / 2 sigma^2): ProbGAN-GMA, Eq. 6.

    As printed, Eq. 6 lacks the minus sign and sums inside the exponential, so it is repulsive and
    not a mixture. The centres c are the generators' weights from up to `gma_lag` steps ago, since
    a component that is centred on the current weights has zero gradient.
    """

    def _create_variables(self) -> Variables:
        return {
            name: copy_to_variable(weight)
            for name, weight in self.generators.sampled_weights.items()
        }

    def compute_log_prob(self, fake: DiscriminatorOutput, step: tf.Tensor) -> tf.Tensor:
        member_count = self.generators.member_count
        squared_distances = tf.zeros([member_count, member_count])
        for name, variable in self.variables.items():
            centres = tf.reshape(variable, [member_count, -1])
            offsets = tf.reshape(self.generators.sampled_weights[name], centres.shape) - centres
            # |offset_i + c_i - c_j|^2, expanded so that it is exact where i = j.
            cross_products = tf.matmul(offsets, centres, transpose_b=True)
            gram_matrix = tf.matmul(centres, centres, transpose_b=True)
            squared_norms = tf.linalg.diag_part(gram_matrix)
            squared_distances += (
                tf.reduce_sum(tf.square(offsets), axis=1, keepdims=True)
                + 2 * (tf.linalg.diag_part(cross_products)[:, None] - cross_products)
                + (squared_norms[:, None] + squared_norms - 2 * gram_matrix)
            )
        exponents = squared_distances / (-2 * self.config.gma_stddev**2)
        coefficient = self.config.temperature / member_count
        return coefficient * tf.reduce_sum(tf.reduce_logsumexp(exponents, axis=1))

    def update_state(self, step: tf.Tensor) -> None:
        is_update_step = (step + 1) % self.config.gma_lag == 0
        for name, centres in self.variables.items():
            centres.assign(tf.where(is_update_step, self.generators.sampled_weights[name], centres))


class PartialSumPrior(GeneratorPrior):
    """psa_weight x the mean of J_g(theta; D_i) over earlier D_i: ProbGAN-PSA, Eq. 7.

    The printed sum grows without bound and would dominate the current discriminators' term, so it
    is normalised. The history starts with the initial discriminators, and gains an entry every
    `psa_every` steps.
    """

    @abc.abstractmethod
    def _compute_history_logits(self, fake: DiscriminatorOutput, step: tf.Tensor) -> tf.Tensor:
        """Returns the logits of earlier discriminators for the samples of `fake`."""

    def _count_entries(self, completed_steps: tf.Tensor) -> tf.Tensor:
        return tf.cast(completed_steps // self.config.psa_every + 1, tf.int32)

    def _is_update_step(self, step: tf.Tensor) -> tf.Tensor:
        return (step + 1) % self.config.psa_every == 0

    def compute_log_prob(self, fake: DiscriminatorOutput, step: tf.Tensor) -> tf.Tensor:
        logits = self._compute_history_logits(fake, step)
        return self.config.psa_weight * compute_objective_of_mean(self.objective, logits)


class MeanHeadsPrior(PartialSumPrior):
    """The authors' approximation: the running mean of the heads' weights, on the current trunk."""

    def _create_variables(self) -> Variables:
        return {
            name: copy_to_variable(weight)
            for name, weight in self.discriminators.head_weights.items()
        }

    def _compute_history_logits(self, fake: DiscriminatorOutput, step: tf.Tensor) -> tf.Tensor:
        return self.discriminators.apply_heads(
            fake.examples, fake.features, self.variables, labels=fake.labels
        ).logits

    def update_state(self, step: tf.Tensor) -> None:
        entry_count = tf.cast(self._count_entries(step + 1), tf.float32)
        update_rate = tf.cast(self._is_update_step(step), tf.float32) / entry_count
        for name, mean in self.variables.items():
            mean.assign_add(update_rate * (self.discriminators.head_weights[name] - mean))


class ReservoirPrior(PartialSumPrior):
    """Keeps a reservoir sample of the history, and evaluates one random entry in each step.

    That is an unbiased estimate of the mean, and costs one more pass through the trunk.
    """

    def _create_variables(self) -> Variables:
        return {
            name: copy_to_variable(tf.stack([weight] * self.config.psa_size))
            for name, weight in self.discriminators.weights.items()
        }

    def _draw_index(self, limit: tf.Tensor, step: tf.Tensor, stream: RngStream) -> tf.Tensor:
        seed = rng.derive_step_seed(self.config.seed, step, stream)
        return tf.random.stateless_uniform([], seed, 0, limit, tf.int32)

    def _compute_history_logits(self, fake: DiscriminatorOutput, step: tf.Tensor) -> tf.Tensor:
        stored_count = tf.minimum(self._count_entries(step), self.config.psa_size)
        index = self._draw_index(stored_count, step, RngStream.RESERVOIR_READ)
        weights = {name: tf.gather(reservoir, index) for name, reservoir in self.variables.items()}
        return self.discriminators(fake.examples, weights, labels=fake.labels).logits

    def update_state(self, step: tf.Tensor) -> None:
        entry_count, capacity = self._count_entries(step + 1), self.config.psa_size
        random_index = self._draw_index(entry_count, step, RngStream.RESERVOIR_WRITE)
        index = tf.where(entry_count <= capacity, entry_count - 1, random_index)
        should_store = self._is_update_step(step) & (index < capacity)
        index = tf.minimum(index, capacity - 1)
        for name, reservoir in self.variables.items():
            weight = self.discriminators.weights[name]
            entry = tf.where(should_store, weight, tf.gather(reservoir, index))
            tf.raw_ops.ResourceScatterUpdate(
                resource=reservoir.handle, indices=index[None], updates=entry[None]
            )


_PARTIAL_SUM_PRIORS: dict[str, type[PartialSumPrior]] = {
    PsaHistory.HEADS: MeanHeadsPrior,
    PsaHistory.RESERVOIR: ReservoirPrior,
}


def build_partial_sum_prior(
    config: PriorConfig,
    generators: GeneratorEnsemble,
    discriminators: DiscriminatorEnsemble,
    objective: Objective,
) -> PartialSumPrior:
    """Returns the ProbGAN-PSA prior that `config.psa_history` selects."""
    return _PARTIAL_SUM_PRIORS[config.psa_history](config, generators, discriminators, objective)
