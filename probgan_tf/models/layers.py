"""Keras layers that hold one set of weights for each member of an ensemble.

The first axis of every trainable weight indexes the members, and has length 1 in a shared layer.
The members' batches are concatenated, so inputs and outputs are [member x batch, ...].
"""

import contextlib
import contextvars
import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from probgan_tf.models import convolution, winograd
from probgan_tf.runtime import distribute, hardware, rng

type KerasShape = tuple[Any, ...]  # the batch size may be None

_BATCH_NORM_EPSILON = 1e-5
_LEAKY_RELU_SLOPE = 0.2

# Projects a 4x4 kernel so that its even and odd positions have equal sums, along both axes.
_ALTERNATING_SIGNS = np.array([1, -1, 1, -1])
_SMOOTHING_PROJECTION_1D = np.eye(4) - np.outer(_ALTERNATING_SIGNS, _ALTERNATING_SIGNS) / 4
_SMOOTHING_PROJECTION = np.kron(_SMOOTHING_PROJECTION_1D, _SMOOTHING_PROJECTION_1D)

# Each replica traces in its own thread, and so has its own value.
_INPUT_GRADIENT_TAPE = contextvars.ContextVar[tf.GradientTape | None]("tape", default=None)


@contextlib.contextmanager
def detach_batch_statistics(tape: tf.GradientTape) -> Iterator[None]:
    """Makes `tape` treat batch-norm statistics as constants. Outer tapes still record them."""
    with _INPUT_GRADIENT_TAPE.set(tape):
        yield


def call_without_recording[Result](compute: Callable[..., Result], *arguments: Any) -> Result:
    """Returns `compute(*arguments)`, unrecorded by the tape of `detach_batch_statistics`."""
    tape = _INPUT_GRADIENT_TAPE.get()
    with contextlib.nullcontext() if tape is None else tape.stop_recording():
        return compute(*arguments)


def _resize_shape(image_shape: KerasShape, factor: float, channel_count: int) -> KerasShape:
    image_size = math.ceil(factor * image_shape[1])
    return image_shape[0], image_size, image_size, channel_count


@dataclasses.dataclass(frozen=True)
class WeightLayout:
    """Declares whether the members share a layer's weights, and whether the weights are sampled.

    Attributes:
        member_count: The length of each weight's first axis.
        is_per_member: Whether that axis indexes the members, even in an ensemble of one.
        is_sampled: Whether the sampler adds posterior noise to the weights' gradients.
    """

    member_count: int
    is_per_member: bool
    is_sampled: bool

    @classmethod
    def create_per_member(cls, member_count: int) -> WeightLayout:
        """Each of `member_count` members has its own weights, which are posterior samples."""
        return cls(member_count, is_per_member=True, is_sampled=True)

    @classmethod
    def create_shared(cls, *, is_sampled: bool) -> WeightLayout:
        """All members use one set of weights, which receives posterior noise if `is_sampled`."""
        return cls(1, is_per_member=False, is_sampled=is_sampled)


class ShapePreservingLayer(keras.layers.Layer):
    """Declares its output shape. Keras would otherwise trace `call`, which slows every start."""

    def compute_output_shape(self, input_shape: KerasShape) -> KerasShape:
        return input_shape


class EnsembleLayer(keras.layers.Layer):
    """Base class of every layer with trainable weights, which `layout` describes."""

    def __init__(self, layout: WeightLayout, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.layout, self.member_count = layout, layout.member_count

    def _split_members(self, inputs: tf.Tensor) -> tf.Tensor:
        """Reshapes `inputs` to [member, batch x position, channel]."""
        return tf.reshape(inputs, [self.member_count, -1, inputs.shape[-1]])

    def _add_vector(self, name: str, size: int, initializer: str, **kwargs: Any) -> keras.Variable:
        return self.add_weight(
            name=name, shape=(self.member_count, 1, size), initializer=initializer, **kwargs
        )


class LinearLayer(EnsembleLayer):
    """Base class of the layers with a kernel and `units` output channels.

    The kernel is initialised from N(0, `stddev`^2), seeded by `seed` and the layer's name.

    Attributes:
        basis: A non-trainable matrix that maps the stored kernel to the effective one, or None.
        learning_rate_scale: Multiplies the learning rate of Adam for the kernel.
    """

    def __init__(
        self,
        layout: WeightLayout,
        units: int,
        stddev: float,
        *,
        seed: int,
        learning_rate_scale: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(layout, **kwargs)
        self.units, self.learning_rate_scale = units, learning_rate_scale
        self.basis: keras.Variable | None = None
        self._initializer = keras.initializers.RandomNormal(
            stddev=stddev, seed=rng.derive_seed(seed, self.name)
        )

    def compute_output_shape(self, input_shape: KerasShape) -> KerasShape:
        return *input_shape[:-1], self.units

    def _add_kernel(self, *shape: int) -> None:
        self.kernel = self.add_weight(
            name="kernel", shape=(self.member_count, *shape), initializer=self._initializer
        )
        self.fan_in = math.prod(shape) // self.units

    def _add_basis(self, size: int) -> None:
        self.basis = self.add_weight(
            name="basis", shape=(size, size), initializer="identity", trainable=False
        )

    def _change_basis(self, matrix: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        """Applies `matrix` along the leading axes of each member's `kernel`."""
        flat_kernel = tf.reshape(kernel, [self.member_count, matrix.shape[0], -1])
        return tf.reshape(tf.matmul(matrix, flat_kernel), kernel.shape)


class EnsembleDense(LinearLayer):
    """A dense layer without a bias."""

    def build(self, input_shape: KerasShape) -> None:
        self._add_kernel(input_shape[-1], self.units)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return convolution.matmul_by_member(inputs, tf.convert_to_tensor(self.kernel))


class EnsembleStridedConv2D(LinearLayer):
    """A 5x5 convolution of stride 2.

    With `whiten`, the kernel is stored in the basis from `compute_patch_whitening`, so that it
    learns low-variance features, such as edges, as fast as it learns brightness.
    """

    KERNEL_SIZE = 5

    def __init__(self, *args: Any, whiten: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.whiten = whiten

    def build(self, input_shape: KerasShape) -> None:
        self._add_kernel(self.KERNEL_SIZE, self.KERNEL_SIZE, input_shape[-1], self.units)
        if self.whiten:
            self._add_basis(self.KERNEL_SIZE**2 * input_shape[-1])

    def compute_output_shape(self, input_shape: KerasShape) -> KerasShape:
        return _resize_shape(input_shape, 0.5, self.units)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        kernel = tf.convert_to_tensor(self.kernel)
        if self.whiten:
            kernel = self._change_basis(self.basis, kernel)
        return convolution.convolve_stride2(inputs, kernel)


class EnsembleDownsamplingConv2D(EnsembleStridedConv2D):
    """A 4x4 convolution of stride 2, which reads every pixel equally often."""

    KERNEL_SIZE = 4


class EnsembleConv2D(LinearLayer):
    """A 3x3 convolution of stride 1."""

    KERNEL_SIZE = 3

    def build(self, input_shape: KerasShape) -> None:
        self._add_kernel(self.KERNEL_SIZE, self.KERNEL_SIZE, input_shape[-1], self.units)

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        kernel = tf.convert_to_tensor(self.kernel)
        # An inference graph may be exported to other hardware.
        if training and winograd.should_use_winograd(inputs, kernel):
            return winograd.convolve_winograd(inputs, kernel)
        return convolution.convolve_stride1(inputs, kernel)


class EnsembleConv2DTranspose(LinearLayer):
    """A 4x4 transposed convolution of stride 2.

    With a non-zero `colouring_exponent`, the kernel is stored in the basis from
    `compute_patch_basis`, so that its updates are correlated like the data's patches.

    With `smooth`, the layer equals nearest-neighbour upsampling followed by a 3x3 convolution.
    That avoids checkerboard artefacts (Odena et al., 2016) with no extra computation per pixel.
    """

    KERNEL_SIZE = 4

    def __init__(self, *args: Any, colouring_exponent: float, smooth: bool, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.colouring_exponent = colouring_exponent
        self.smooth = smooth

    def build(self, input_shape: KerasShape) -> None:
        self._add_kernel(self.KERNEL_SIZE, self.KERNEL_SIZE, self.units, input_shape[-1])
        if self.colouring_exponent:
            self._add_basis(self.KERNEL_SIZE**2 * self.units)

    def compute_output_shape(self, input_shape: KerasShape) -> KerasShape:
        return _resize_shape(input_shape, 2, self.units)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        kernel = tf.convert_to_tensor(self.kernel)
        if self.colouring_exponent:
            kernel = self._change_basis(self.basis, kernel)
        if self.smooth:
            kernel = self._change_basis(tf.constant(_SMOOTHING_PROJECTION, kernel.dtype), kernel)
        return convolution.convolve_transposed(inputs, kernel, 2 * inputs.shape[1])


class SelfModulation(keras.layers.Layer):
    """Scales and shifts each example's channels by the halves of `style` (Chen et al., 2019)."""

    def compute_output_shape(self, inputs_shape: KerasShape) -> KerasShape:
        return inputs_shape

    def call(self, inputs: tf.Tensor, style: tf.Tensor) -> tf.Tensor:
        scale, offset = tf.split(style[:, None, None], 2, axis=-1)
        return inputs * (1 + scale) + offset


class ScaledGlobalAveragePool(keras.layers.Layer):
    """Returns the spatial mean of each channel, multiplied by `gain`."""

    def __init__(self, gain: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.gain = gain

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return self.gain * tf.reduce_mean(inputs, axis=[1, 2])


class MaxPool(keras.layers.Layer):
    """2x2 max pooling with SAME padding."""

    def compute_output_shape(self, input_shape: KerasShape) -> KerasShape:
        return _resize_shape(input_shape, 0.5, input_shape[-1])

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        if not hardware.has_gpu():
            return tf.nn.max_pool2d(inputs, 2, 2, "SAME")
        # XLA lacks the second derivative of max_pool2d, which the gradient penalty needs.
        _, image_size, _, channel_count = inputs.shape
        padding, output_size = [0, image_size % 2], (image_size + 1) // 2
        padded = tf.pad(inputs, [[0, 0], padding, padding, [0, 0]], "SYMMETRIC")
        blocks = tf.reshape(padded, [-1, output_size, 2, output_size, 2, channel_count])
        return tf.reduce_max(blocks, [2, 4])


class EnsembleBias(EnsembleLayer, ShapePreservingLayer):
    """Adds a bias to each channel."""

    def build(self, input_shape: KerasShape) -> None:
        self.bias = self._add_vector("bias", input_shape[-1], "zeros")

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        if self.member_count == 1:
            return tf.nn.bias_add(inputs, tf.reshape(self.bias, [-1]))
        return tf.reshape(self._split_members(inputs) + self.bias, [-1, *inputs.shape[1:]])


class EnsembleBatchNorm(EnsembleLayer, ShapePreservingLayer):
    """Batch normalisation for each member, over the batches of all replicas.

    Training keeps no moving statistics, since they would not match the averaged weights that
    sampling uses. `mean` and `variance` change only while `BatchNormEstimator` sets `momentum`.
    """

    momentum: tf.Tensor | None = None

    def build(self, input_shape: KerasShape) -> None:
        size = input_shape[-1]
        self.gamma = self._add_vector("gamma", size, "ones", autocast=False)
        self.beta = self._add_vector("beta", size, "zeros", autocast=False)
        self.mean = self._add_vector("mean", size, "zeros", trainable=False, autocast=False)
        self.variance = self._add_vector("variance", size, "ones", trainable=False, autocast=False)

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        is_estimating = self.momentum is not None
        can_fuse = not is_estimating and _INPUT_GRADIENT_TAPE.get() is None
        if training and can_fuse and self.member_count == distribute.get_replica_count() == 1:
            gamma, beta = tf.reshape(self.gamma, [-1]), tf.reshape(self.beta, [-1])
            outputs, _, _ = tf.compat.v1.nn.fused_batch_norm(
                inputs, gamma, beta, epsilon=_BATCH_NORM_EPSILON
            )
            return outputs
        values = tf.cast(self._split_members(inputs), tf.float32)
        mean, variance = self.mean, self.variance
        if training:
            mean, variance = call_without_recording(distribute.compute_global_moments, values, 1)
        if training and is_estimating:
            self.mean.assign(mean + self.momentum * (self.mean - mean))
            self.variance.assign(variance + self.momentum * (self.variance - variance))
        scale = self.gamma * tf.math.rsqrt(variance + _BATCH_NORM_EPSILON)
        outputs = values * scale + (self.beta - mean * scale)
        return tf.reshape(tf.cast(outputs, inputs.dtype), [-1, *inputs.shape[1:]])


class CorrelationTransform(ShapePreservingLayer):
    """Multiplies by `root`, the non-trainable square root of the data's correlation matrix.

    Updates then move the samples along the data's principal axes, and linear dependencies between
    its columns hold exactly.
    """

    def build(self, input_shape: KerasShape) -> None:
        size = input_shape[-1]
        self.root = self.add_weight(
            name="root", shape=(size, size), initializer="identity", trainable=False
        )

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        if hardware.has_gpu() and inputs.dtype == tf.float32:
            # TensorFloat-32 keeps three digits, and cannot be disabled for a single operation.
            product = tf.matmul(tf.cast(inputs, tf.float64), tf.cast(self.root, tf.float64))
            return tf.cast(product, tf.float32)
        return tf.matmul(inputs, self.root)


class RepeatBatch(keras.layers.Layer):
    """Repeats one batch for each of `member_count` members."""

    def __init__(self, member_count: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.member_count = member_count

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return tf.concat([inputs] * self.member_count, axis=0)


class LeakyReLU(ShapePreservingLayer):
    """A leaky ReLU with DCGAN's negative slope, as one fused operation."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return tf.nn.leaky_relu(inputs, _LEAKY_RELU_SLOPE)
