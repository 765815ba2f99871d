"""Quantities that depend only on the step, which is an int64 tensor counted from 0."""

import tensorflow as tf

from probgan_tf.config.components import ScheduleConfig

_INSTANCE_NOISE_POWER = 8  # approximates an exponential decay, down to 1% of the initial value
_MIN_DECAY_FACTOR = 1e-8  # covers float32 rounding at the end of a very long run


def compute_learning_rate(config: ScheduleConfig, step: tf.Tensor) -> tf.Tensor:
    """Returns the discriminators' learning rate: constant, then linear decay to zero."""
    factor = 1.0
    if config.learning_rate_decay_fraction:
        remaining_fraction = _compute_remaining_fraction(config, step)
        factor = tf.minimum(1.0, remaining_fraction / config.learning_rate_decay_fraction)
    return config.learning_rate * tf.maximum(factor, _MIN_DECAY_FACTOR)


def compute_instance_noise_stddev(config: ScheduleConfig, step: tf.Tensor) -> tf.Tensor | None:
    """Returns the polynomially decaying standard deviation, or None without instance noise."""
    if not config.instance_noise_stddev:
        return None
    remaining_fraction = _compute_remaining_fraction(config, step)
    return config.instance_noise_stddev * remaining_fraction**_INSTANCE_NOISE_POWER


def compute_ema_update_rate(config: ScheduleConfig, step: tf.Tensor) -> tf.Tensor:
    """Returns 1 - decay. Early on, the window is only a tenth of the steps so far."""
    return tf.maximum(1 - config.ema_decay, 10 / (9 + tf.cast(step + 1, tf.float32)))


def _compute_remaining_fraction(config: ScheduleConfig, step: tf.Tensor) -> tf.Tensor:
    return 1 - tf.cast(step, tf.float32) / config.step_count
