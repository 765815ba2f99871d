"""The weightless layers of the residual architecture."""

import math
from typing import Any

import keras
import tensorflow as tf

from probgan_tf.config.schema import MINIBATCH_GROUP_SIZE
from probgan_tf.models.layers import KerasShape, ShapePreservingLayer
from probgan_tf.runtime import distribute

_PIXEL_NORM_EPSILON = 1e-4
_STDDEV_EPSILON = 1e-6
_STDDEV_GAIN = 2.0


class PixelNorm(ShapePreservingLayer):
    """Scales each pixel's channels to a root mean square of 1 (Karras et al., 2018)."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        mean_square = tf.reduce_mean(inputs * inputs, -1, keepdims=True)
        return inputs * tf.math.rsqrt(mean_square + _PIXEL_NORM_EPSILON)


class ResidualSum(keras.layers.Layer):
    """Adds two inputs, and preserves their variance."""

    def compute_output_shape(self, inputs_shape: KerasShape) -> KerasShape:
        return inputs_shape

    def call(self, inputs: tf.Tensor, residual: tf.Tensor) -> tf.Tensor:
        return (inputs + residual) * 0.5**0.5


class MinibatchStddev(keras.layers.Layer):
    """Returns each channel's standard deviation over a group of consecutive examples.

    It is averaged over the pixels, and lets a discriminator detect a generator without variety.
    `batch_divisor` divides the global real and generated batch sizes, so no group mixes the two.
    """

    def __init__(self, batch_divisor: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.batch_divisor = batch_divisor

    def compute_output_shape(self, input_shape: KerasShape) -> KerasShape:
        """Keras would otherwise trace `call`, outside any replica."""
        return input_shape[0], input_shape[-1]

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        # Groups stay within a replica's shard, so that no pass waits for another replica.
        shard_divisor = max(1, self.batch_divisor // distribute.get_replica_count())
        group_size = math.gcd(MINIBATCH_GROUP_SIZE, shard_divisor)
        groups = tf.reshape(inputs, [-1, group_size, *inputs.shape[1:]])
        _, variance = distribute.compute_local_moments(groups, 1)
        stddev = tf.reduce_mean(tf.sqrt(variance + _STDDEV_EPSILON), [2, 3])
        stddev = tf.tile(_STDDEV_GAIN * stddev, [1, group_size, 1])
        return tf.reshape(stddev, [-1, inputs.shape[-1]])
