"""The update rules, noisy Adam and SGHMC. They take gradients and seeds, never a model."""

import abc
from collections.abc import Mapping

import tensorflow as tf

from probgan_tf.config.choices import SamplerName
from probgan_tf.config.components import SamplerConfig
from probgan_tf.runtime import rng

type Tensors = Mapping[str, tf.Tensor]

_ADAM_EPSILON = 1e-8
_ADAPTATION_WINDOW_FRACTION = 0.1  # of the updates so far
_MAX_POSTERIOR_STDDEV = 0.1  # bounds the step of a weight that has no gradient


def apply_sghmc_update(
    weights: tf.Tensor,
    velocity: tf.Tensor,
    gradient: tf.Tensor,
    *,
    step_size: tf.Tensor | float,
    friction: float,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns `(weights, velocity)` after one SGHMC step.

        v     <- (1 - alpha) v - eta grad
        theta <- theta + v

    ProbGAN (He et al., 2019), Algorithm 1. eta is `step_size` and alpha is `friction`. `gradient`
    is that of the negative log posterior, plus noise of scale `compute_sghmc_noise_stddev`.
    """
    velocity = (1 - friction) * velocity - step_size * gradient
    return weights + velocity, velocity


def compute_sghmc_noise_stddev(
    step_size: tf.Tensor, friction: float, temperature: float
) -> tf.Tensor:
    """Returns the standard deviation of SGHMC's gradient noise, sqrt(2 alpha T / eta).

    eta is `step_size`, alpha is `friction` and T is `temperature`. The update multiplies the noise
    by eta, which gives Algorithm 1's n ~ N(0, 2 alpha eta T).
    """
    # A schedule may end at a step size of 0.
    return tf.sqrt(2 * friction * temperature * tf.math.reciprocal_no_nan(step_size))


def update_mean_square(
    mean_square: tf.Tensor, gradient: tf.Tensor, update_count: tf.Tensor, beta2: float
) -> tf.Tensor:
    """Returns the running mean of the squared gradient, including `gradient`.

    Its window is 1 / (1 - beta2) updates, or a tenth of `update_count` once that is longer. The
    adaptation therefore diminishes, and the bias of a state-dependent step size vanishes with it.
    """
    window = tf.maximum(_ADAPTATION_WINDOW_FRACTION * update_count, 1 / (1 - beta2))
    update_rate = 1 / tf.minimum(window, update_count)
    return mean_square + update_rate * (tf.square(gradient) - mean_square)


def compute_mass(mean_square: tf.Tensor, temperature: float) -> tf.Tensor:
    """Returns the diagonal mass sqrt(V) + T / sigma_max, which divides SGHMC's step size.

    V is `mean_square` and T is `temperature`. On a Gaussian target T / sqrt(V) is a weight's
    conditional standard deviation, so the second term limits that estimate to sigma_max.
    """
    return tf.sqrt(mean_square) + (temperature / _MAX_POSTERIOR_STDDEV + _ADAM_EPSILON)


class Sampler(abc.ABC):
    """Updates the weights of an ensemble by gradient descent with injected noise.

    Args:
        config: The hyperparameters.
        weights: The variables to update, by name.
        sampled_names: The weights whose gradients receive noise. The others are only optimised.
        member_count: The number of networks that the loss averages over.
        learning_rate_scales: The factors on the learning rate, by name. The default is 1.
        bounds: The interval that every weight stays in, if the prior has one.
        weight_decays: The coefficients of decoupled weight decay, by name. The default is 0.

    Attributes:
        slots: The optimiser state, by checkpoint name SLOT/WEIGHT.
    """

    slot_names: tuple[str, ...]

    def __init__(
        self,
        config: SamplerConfig,
        weights: Mapping[str, tf.Variable],
        sampled_names: frozenset[str],
        member_count: int,
        learning_rate_scales: Mapping[str, float],
        bounds: tuple[float, float] | None = None,
        weight_decays: Mapping[str, float] | None = None,
    ) -> None:
        self.config = config
        self.weights = weights
        self.sampled_names = sampled_names
        self.member_count = member_count
        self.learning_rate_scales = learning_rate_scales
        self.bounds = bounds
        self.weight_decays = weight_decays or {}
        self.slots = {
            f"{slot_name}/{name}": tf.Variable(tf.zeros(weight.shape), trainable=False)
            for slot_name in self.slot_names
            for name, weight in weights.items()
        }

    @abc.abstractmethod
    def apply_gradients(
        self,
        gradients: Tensors,
        seed: tf.Tensor,
        learning_rate: tf.Tensor,
        update_count: tf.Tensor,
    ) -> tf.Tensor:
        """Updates every weight.

        Args:
            gradients: The gradient of the loss for each weight, by name.
            seed: The stateless seed of the noise.
            learning_rate: The learning rate, which is eta itself in unpreconditioned SGHMC.
            update_count: The number of updates including this one, as float32.

        Returns:
            The ratio of the noise's root mean square to the gradient's, over the sampled weights.
        """

    def _select_sampled(self, gradients: Tensors) -> Tensors:
        return {name: value for name, value in gradients.items() if name in self.sampled_names}


def _compute_noise_ratio(noise_stddevs: Tensors, gradients: Tensors) -> tf.Tensor:
    """Each of `noise_stddevs` is a scalar, or has the shape of the gradient of its name."""
    if not noise_stddevs:
        return tf.constant(0.0)
    noise_half_squares = [
        tf.nn.l2_loss(stddev) * (gradients[name].shape.num_elements() / stddev.shape.num_elements())
        for name, stddev in noise_stddevs.items()
    ]
    half_squares = [tf.nn.l2_loss(gradients[name]) for name in noise_stddevs]
    return tf.sqrt(tf.math.divide_no_nan(tf.add_n(noise_half_squares), tf.add_n(half_squares)))


class NoisyAdamSampler(Sampler):
    """Adam on gradient + N(0, noise^2), as in ProbGAN's Appendix B and released code.

    The preconditioner rescales the noise, so the stationary distribution only approximates the
    posterior.
    """

    slot_names = ("mean", "square")  # the first and second moments

    def apply_gradients(
        self, gradients: Tensors, seed: tf.Tensor, learning_rate: tf.Tensor, update_count: tf.Tensor
    ) -> tf.Tensor:
        stddev = tf.constant(self.config.gradient_noise_stddev)
        noisy_gradients = dict(gradients)
        if sampled_gradients := self._select_sampled(gradients):
            shapes = [gradient.shape for gradient in sampled_gradients.values()]
            noises = rng.draw_table_noise(shapes, stddev, seed)
            for name, noise in zip(sampled_gradients, noises, strict=True):
                noisy_gradients[name] = gradients[name] + noise
        for name, gradient in noisy_gradients.items():
            self._update_weight(name, gradient, learning_rate, update_count)
        return _compute_noise_ratio(dict.fromkeys(sampled_gradients, stddev), gradients)

    def _update_weight(
        self, name: str, gradient: tf.Tensor, learning_rate: tf.Tensor, update_count: tf.Tensor
    ) -> None:
        weight, beta1, beta2 = self.weights[name], self.config.beta1, self.config.beta2
        if decay := self.weight_decays.get(name):
            weight.assign(weight * (1 - decay * learning_rate))
        if (scale := self.learning_rate_scales.get(name, 1)) != 1:
            learning_rate *= scale
        tf.raw_ops.ResourceApplyAdam(
            var=weight.handle,
            m=self.slots[f"mean/{name}"].handle,
            v=self.slots[f"square/{name}"].handle,
            beta1_power=beta1**update_count,
            beta2_power=beta2**update_count,
            lr=learning_rate,
            beta1=beta1,
            beta2=beta2,
            epsilon=_ADAM_EPSILON,
            grad=gradient,
        )
        if self.bounds:
            weight.assign(tf.clip_by_value(weight, *self.bounds))


class SghmcSampler(Sampler):
    """ProbGAN's Algorithm 1. With small steps it samples exp(-member_count x loss / temperature).

    The loss is a mean over the members, so that density gives each of them its own posterior at
    the configured temperature. It applies no learning-rate scale and no weight decay.
    """

    slot_names: tuple[str, ...] = ("velocity",)

    def apply_gradients(
        self, gradients: Tensors, seed: tf.Tensor, learning_rate: tf.Tensor, update_count: tf.Tensor
    ) -> tf.Tensor:
        weight_seeds, noise_stddevs = {}, {}
        if sampled_names := list(self._select_sampled(gradients)):
            seeds = tf.unstack(tf.random.split(seed, len(sampled_names)))
            weight_seeds = dict(zip(sampled_names, seeds, strict=True))
        for name, gradient in gradients.items():
            gradient, step_size = self._precondition_update(
                name, gradient, learning_rate, update_count
            )
            if name in weight_seeds:
                noise_stddevs[name] = stddev = compute_sghmc_noise_stddev(
                    step_size, self.config.friction, self._get_temperature(name)
                )
                # The correlations of `draw_table_noise` would bias the posterior.
                gradient += stddev * tf.random.stateless_normal(gradient.shape, weight_seeds[name])
            self._update_weight(name, gradient, step_size)
        return _compute_noise_ratio(noise_stddevs, gradients)

    def _get_temperature(self, name: str) -> float:
        return self.config.temperature / self.member_count if name in self.sampled_names else 0.0

    def _precondition_update(
        self, name: str, gradient: tf.Tensor, learning_rate: tf.Tensor, update_count: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the gradient and the step size eta of the weight `name`."""
        return gradient, learning_rate

    def _update_weight(self, name: str, gradient: tf.Tensor, step_size: tf.Tensor) -> None:
        weight, velocity_slot = self.weights[name], self.slots[f"velocity/{name}"]
        value, velocity = apply_sghmc_update(
            weight, velocity_slot, gradient, step_size=step_size, friction=self.config.friction
        )
        if self.bounds:
            # Reflection preserves the posterior, whereas clipping would put mass on the bounds.
            clipped = tf.clip_by_value(value, *self.bounds)
            velocity = tf.where(clipped == value, velocity, -velocity)
            value = tf.clip_by_value(2 * clipped - value, *self.bounds)
        weight.assign(value)
        velocity_slot.assign(velocity)


class PreconditionedSghmcSampler(SghmcSampler):
    """Algorithm 1 with a step size for each weight, so that `learning_rate` means what Adam's does.

        eta = alpha x learning_rate / m,  m = `compute_mass` / the learning-rate scale

    The noise has variance 2 alpha eta T for each weight, so any constant m leaves the stationary
    distribution unchanged, and m converges. A weight decay lambda is the penalty
    lambda m theta^2 / 2, a normal prior that shrinks theta at the rate of AdamW's decay.
    """

    slot_names = ("velocity", "square")

    def _precondition_update(
        self, name: str, gradient: tf.Tensor, learning_rate: tf.Tensor, update_count: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        square_slot = self.slots[f"square/{name}"]
        mean_square = update_mean_square(square_slot, gradient, update_count, self.config.beta2)
        square_slot.assign(mean_square)
        mass = compute_mass(mean_square, self._get_temperature(name))
        if (scale := self.learning_rate_scales.get(name, 1)) != 1:
            mass /= scale
        if decay := self.weight_decays.get(name):
            gradient += decay * mass * self.weights[name]
        return gradient, self.config.friction * learning_rate / mass


SAMPLERS: Mapping[str, type[Sampler]] = {
    SamplerName.ADAM: NoisyAdamSampler,
    SamplerName.SGHMC: SghmcSampler,
}


def select_sampler_type(name: str, precondition: bool) -> type[Sampler]:
    """Returns the class for the settings `sampler` and `precondition`."""
    if precondition and name == SamplerName.SGHMC:
        return PreconditionedSghmcSampler
    return SAMPLERS[name]
