"""The distributions that serve as priors on latents and on weights."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from probgan_tf.config.choices import DistributionName
from probgan_tf.config.parts import Parts
from probgan_tf.errors import ConfigError

type Distribution = Any  # a scalar distribution of TensorFlow Probability, or StandardNormal


class StandardNormal:
    """Equals `tfp.distributions.Normal(0, 1)`, whose import would take a sixth of start-up."""

    parameters: Mapping[str, float] = {}

    def sample(self, shape: Sequence[int], seed: tf.Tensor) -> tf.Tensor:
        return tf.random.stateless_normal(shape, seed)

    def log_prob(self, values: Any) -> tf.Tensor:
        return -0.5 * tf.square(tf.cast(values, tf.float32)) - 0.5 * math.log(2 * math.pi)


def get_distribution(setting: str, name: str, parts: Parts) -> Distribution:
    """Returns the distribution `name` for the prior `setting`, or for CUSTOM the one in `parts`.

    Raises:
        ConfigError: If a custom distribution is missing or not a float32 scalar, or if a weight
            prior has zero density near 0.
    """
    if name == DistributionName.NORMAL:
        return StandardNormal()
    import tensorflow_probability as tfp

    if name == DistributionName.UNIFORM:
        return tfp.distributions.Uniform(-1.0, 1.0)
    if name == DistributionName.LAPLACE:
        return tfp.distributions.Laplace(0.0, 1.0)
    distribution = parts.get_required(setting)
    if not (
        isinstance(distribution, tfp.distributions.Distribution)
        and distribution.batch_shape == distribution.event_shape == ()
        and distribution.dtype == "float32"
    ):
        raise ConfigError(
            f"{setting} must be a distribution of one float32 value, such as "
            f"tfp.distributions.StudentT(5.0, 0.0, 1.0), but got {distribution}."
        )
    if setting == "weight_prior" and not _has_density_near_zero(distribution):
        raise ConfigError(
            f"weight_prior has no density near 0, where the weights are initialised: got "
            f"{distribution}. Use a distribution that is centred on 0."
        )
    return distribution


def _has_density_near_zero(distribution: Distribution) -> bool:
    return all(map(math.isfinite, distribution.log_prob([-1e-3, 0, 1e-3])))


def get_support_bounds(
    distribution: Distribution | None, scale: float
) -> tuple[float, float] | None:
    """Returns the bounds of `distribution`'s support times `scale`, or None if it is unbounded."""
    parameters = distribution.parameters if distribution is not None else {}
    if "low" not in parameters:
        return None
    return scale * float(parameters["low"]), scale * float(parameters["high"])
