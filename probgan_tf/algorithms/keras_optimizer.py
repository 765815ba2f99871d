"""SGHMC as a Keras optimiser, for any Bayesian network."""

from typing import Any

import keras
import tensorflow as tf

from probgan_tf.algorithms.samplers import (
    apply_sghmc_update,
    compute_mass,
    compute_sghmc_noise_stddev,
    update_mean_square,
)
from probgan_tf.config.schema import parse_setting
from probgan_tf.errors import ConfigError
from probgan_tf.runtime import rng
from probgan_tf.runtime.rng_streams import RngStream

_BETA2 = 0.99  # the initial decay of the preconditioner's mean squared gradient


class SGHMC(keras.optimizers.Optimizer):
    """Samples weights from exp(-num_examples x loss / temperature) (Chen et al., 2014).

    That density is the posterior if the loss is the mean negative log likelihood minus the log
    prior divided by `num_examples`. After a burn-in, save the weights periodically and average
    their predictions. Each step applies

        v     <- (1 - alpha) v - eta grad + n,  n ~ N(0, 2 alpha eta T / num_examples)
        theta <- theta + v

    Args:
        num_examples: The number of examples in the training set.
        learning_rate: eta, the step size on the gradient of the mean loss. A float or a Keras
            learning-rate schedule.
        friction: alpha, above 0 and at most 1. The momentum is 1 - alpha.
        temperature: T. Values below 1 sharpen the posterior, and 0 gives SGD with momentum.
        seed: The noise depends only on it and the iteration, so replicas stay synchronised.
            Use a different seed for each chain.
        precondition: Whether each weight has its own eta, which is alpha x `learning_rate` over
            the root mean square of its gradient. `learning_rate` is then a distance, as Adam's
            is. The preconditioner converges, so the sampled density is the same.
        **kwargs: The other arguments of `keras.optimizers.Optimizer`, such as `clipnorm`.

    Raises:
        ProbGANError: If `num_examples` is below 1, or `friction`, `temperature` or `seed` is out
            of range.
    """

    def __init__(
        self,
        num_examples: int,
        learning_rate: Any = 1e-3,
        friction: float = 0.1,
        temperature: float = 1.0,
        seed: int = 0,
        precondition: bool = False,
        **kwargs: Any,
    ) -> None:
        if not num_examples >= 1:
            raise ConfigError(
                f"`num_examples` must be the training set's size (1 or more), not {num_examples}."
            )
        if not friction:
            raise ConfigError(f"`friction` must be above 0 and at most 1, but got {friction!r}.")
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.num_examples = num_examples
        self.friction = parse_setting("friction", friction)
        self.temperature = parse_setting("temperature", temperature)
        self.seed = parse_setting("seed", seed)
        self.precondition = precondition

    def build(self, variables: list[keras.Variable]) -> None:
        if not self.built:
            super().build(variables)
            self.velocities = self.add_optimizer_variables(variables, "velocity")
            if self.precondition:
                self.mean_squares = self.add_optimizer_variables(variables, "mean_square")

    def update_step(self, gradient: tf.Tensor, variable: Any, learning_rate: tf.Tensor) -> None:
        index = self._get_variable_index(variable)
        step_size = tf.cast(learning_rate, variable.dtype)
        gradient = tf.cast(tf.convert_to_tensor(gradient), variable.dtype)
        temperature = self.temperature / self.num_examples
        if self.precondition:
            update_count = tf.cast(self.iterations + 1, variable.dtype)
            mean_square = update_mean_square(
                tf.convert_to_tensor(self.mean_squares[index]), gradient, update_count, _BETA2
            )
            self.assign(self.mean_squares[index], mean_square)
            step_size *= self.friction / compute_mass(mean_square, temperature)
        stddev = compute_sghmc_noise_stddev(step_size, self.friction, temperature)
        seed = rng.derive_step_seed(self.seed, self.iterations, RngStream.KERAS_OPTIMIZER, index)
        noise = stddev * tf.random.stateless_normal(variable.shape, seed, dtype=variable.dtype)
        weights, velocity = apply_sghmc_update(
            variable,
            self.velocities[index],
            gradient + noise,
            step_size=step_size,
            friction=self.friction,
        )
        self.assign(variable, weights)
        self.assign(self.velocities[index], velocity)

    def get_config(self) -> dict[str, Any]:
        names = ("num_examples", "friction", "temperature", "seed", "precondition")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}
