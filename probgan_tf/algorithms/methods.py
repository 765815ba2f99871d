"""The five methods, as records of their components."""

import dataclasses
from collections.abc import Callable

from probgan_tf.algorithms.likelihoods import (
    Likelihood,
    compute_mean_of_objectives,
    compute_objective_of_mean,
)
from probgan_tf.algorithms.priors import (
    FlatPrior,
    GaussianMixturePrior,
    GeneratorPrior,
    build_partial_sum_prior,
)
from probgan_tf.config.choices import DistributionName, MethodName


@dataclasses.dataclass(frozen=True)
class Method:
    """The defaults give a plain GAN ensemble.

    Attributes:
        likelihood: How a generator's objective combines the discriminators.
        build_generator_prior: Takes the arguments of `GeneratorPrior`.
        weight_prior: The prior on both networks for `weight_prior=auto`. None is flat.
        samples_weights: Whether the sampler adds posterior noise.
        has_source_classifier: Whether a head predicts each sample's generator.
    """

    likelihood: Likelihood = compute_mean_of_objectives
    build_generator_prior: Callable[..., GeneratorPrior] = FlatPrior
    weight_prior: DistributionName | None = None
    samples_weights: bool = False
    has_source_classifier: bool = False


METHODS: dict[str, Method] = {
    MethodName.GAN: Method(),
    MethodName.MGAN: Method(has_source_classifier=True),
    MethodName.BGAN: Method(
        likelihood=compute_mean_of_objectives,  # Eq. 8
        weight_prior=DistributionName.NORMAL,
        samples_weights=True,
    ),
    MethodName.PROBGAN_GMA: Method(
        likelihood=compute_objective_of_mean,  # Eq. 5
        build_generator_prior=GaussianMixturePrior,  # Eq. 6
        samples_weights=True,
    ),
    MethodName.PROBGAN_PSA: Method(
        likelihood=compute_objective_of_mean,  # Eq. 5
        build_generator_prior=build_partial_sum_prior,  # Eq. 7
        samples_weights=True,
    ),
}
