"""Inference convolutions that need fewer operations than their direct form."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

_FOURIER_KERNEL_SHAPES = ((1, 7), (7, 1))  # with 3 taps, the transforms cost what they save


def apply_conv(
    inputs: tf.Tensor, kernel: np.ndarray, bias: np.ndarray, stride: int | list[int], padding: str
) -> tf.Tensor:
    """Returns `tf.nn.conv2d` of the NHWC `inputs` and the HWIO `kernel`, plus `bias`.

    The height and width of `inputs` must be static.
    """
    if kernel.shape[:2] in _FOURIER_KERNEL_SHAPES and np.max(stride) == 1 and padding == "SAME":
        outputs = _apply_fourier_conv(inputs, kernel)
    else:
        outputs = tf.nn.conv2d(inputs, kernel, stride, padding)
    return tf.nn.bias_add(outputs, bias)


def apply_pooled_conv(
    inputs: tf.Tensor,
    kernel: np.ndarray,
    bias: np.ndarray,
    average_pool: Callable[[tf.Tensor], tf.Tensor],
) -> tf.Tensor:
    """Returns the convolution of `average_pool(inputs)` by the 1x1 `kernel`, plus `bias`."""
    # The two commute, and the convolution leaves far fewer channels to pool.
    return tf.nn.bias_add(average_pool(tf.nn.conv2d(inputs, kernel, 1, "VALID")), bias)


def _apply_fourier_conv(inputs: tf.Tensor, kernel: np.ndarray) -> tf.Tensor:
    """Convolves along one axis in the frequency domain, with stride 1 and SAME padding.

    For 17 positions and 7 taps, that takes 29 products with a channel matrix instead of 119.
    """
    axis, other_axis = (1, 2) if kernel.shape[1] == 1 else (2, 1)
    length, (input_channels, output_channels) = inputs.shape[axis], kernel.shape[2:]
    taps = kernel.reshape(-1, input_channels, output_channels)
    input_transform, tap_transform, output_transform = _build_fourier_transforms(length, len(taps))
    term_count, permutation = len(input_transform), [axis, 0, other_axis, 3]
    hidden = tf.reshape(tf.transpose(inputs, permutation), [length, -1])
    hidden = tf.reshape(tf.matmul(input_transform, hidden), [term_count, -1, input_channels])
    hidden = tf.matmul(hidden, np.tensordot(tap_transform, taps, 1))
    hidden = tf.matmul(output_transform, tf.reshape(hidden, [term_count, -1]))
    hidden = tf.reshape(hidden, [length, -1, inputs.shape[other_axis], output_channels])
    return tf.transpose(hidden, np.argsort(permutation))


def _build_fourier_transforms(length: int, tap_count: int) -> list[np.ndarray]:
    """Returns real matrices X, K and Y for which Y ((X x) * (K k)) cross-correlates x with k."""
    period = length + tap_count // 2  # the cyclic convolution wraps around only into zeros
    terms = []
    for index in range(period // 2 + 1):
        frequency = 2 * np.pi * index / period
        if 2 * index % period == 0:  # this Fourier coefficient is real
            terms.append((frequency, 0.0, 1.0))
        else:
            # Three real products replace a complex one: the sum of cos(a + p) cos(b + p)
            # cos(c + p) over these phases p is 3/4 cos(a + b + c). The conjugate adds a factor 2.
            terms += [(frequency, phase, 8 / 3) for phase in np.arange(3) * 2 * np.pi / 3]
    frequencies, phases, scales = np.transpose(terms)[..., None]
    positions, offsets = np.arange(length), np.arange(tap_count) - tap_count // 2
    transforms = (
        np.cos(phases + frequencies * positions),
        np.cos(phases - frequencies * offsets),
        np.transpose(np.cos(phases - frequencies * positions) * scales / period),
    )
    return [transform.astype(np.float32) for transform in transforms]
