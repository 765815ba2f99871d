"""The 3x3 convolution by Winograd's F(4x4, 3x3) (Lavin and Gray, 2016), as matrix products.

A tile of 4x4 outputs takes 36 products with a channel matrix instead of 144. The transforms are
bound by memory bandwidth, so this pays only where arithmetic is slow.
"""

import numpy as np
import tensorflow as tf

from probgan_tf.runtime import hardware

_TILE_SIZE = 4
_TERM_COUNT = 6  # per tile and axis
_MIN_REDUCED_CHANNEL_COUNT = 20
_MAX_IMAGE_SIZE = 16  # the dense transforms' cost per pixel grows with the size


def _build_tile_transforms() -> list[np.ndarray]:
    """Returns X, K and Y for which Y ((X x) * (K k)) cross-correlates 6 values x with 3 taps k.

    It is the transpose of a polynomial product by evaluation at five points and at infinity.
    """

    def build_evaluation_matrix(coefficient_count: int) -> np.ndarray:
        finite_rows = np.vander([0, 1, -1, 2, -0.5], coefficient_count, increasing=True)
        return np.vstack([finite_rows, np.eye(coefficient_count)[-1]])

    transforms = (
        np.linalg.inv(build_evaluation_matrix(_TERM_COUNT)).T,
        build_evaluation_matrix(3),
        build_evaluation_matrix(_TILE_SIZE).T,
    )
    return [transform.astype(np.float32) for transform in transforms]


_INPUT_TRANSFORM, _KERNEL_TRANSFORM, _OUTPUT_TRANSFORM = _build_tile_transforms()


def should_use_winograd(inputs: tf.Tensor, kernel: tf.Tensor) -> bool:
    """Returns whether a forward and backward pass is faster with `convolve_winograd`."""
    member_count, _, _, channel_count, units = kernel.shape
    return bool(
        member_count == 1
        and inputs.dtype == tf.float32
        and _TILE_SIZE <= inputs.shape[1] <= _MAX_IMAGE_SIZE
        and channel_count * units >= _MIN_REDUCED_CHANNEL_COUNT * (channel_count + units)
        and hardware.is_limited_to_avx2()
    )


def _build_axis_transforms(size: int, tile_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the matrices [term x tile, pixel] and [pixel, term x tile] for a SAME convolution."""
    input_matrix = np.zeros((_TERM_COUNT, tile_count, _TILE_SIZE * tile_count + 2), np.float32)
    output_matrix = np.zeros((_TILE_SIZE * tile_count, _TERM_COUNT, tile_count), np.float32)
    for tile, start in enumerate(range(0, size, _TILE_SIZE)):
        input_matrix[:, tile, start : start + _TERM_COUNT] = _INPUT_TRANSFORM
        output_matrix[start : start + _TILE_SIZE, :, tile] = _OUTPUT_TRANSFORM
    return input_matrix[..., 1 : size + 1].reshape(-1, size), output_matrix[:size].reshape(size, -1)


def convolve_winograd(inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """Equals `convolve_stride1` for one member, up to rounding."""
    size, (channel_count, units) = inputs.shape[1], kernel.shape[3:]
    tile_count = -(-size // _TILE_SIZE)
    input_matrix, output_matrix = _build_axis_transforms(size, tile_count)
    row_count = len(input_matrix)
    kernel = tf.matmul(np.kron(_KERNEL_TRANSFORM, _KERNEL_TRANSFORM), tf.reshape(kernel, [9, -1]))

    x = tf.matmul(input_matrix, tf.reshape(inputs, [-1, size, size * channel_count]))
    x = tf.reshape(x, [-1, _TERM_COUNT, tile_count, size, channel_count])
    x = tf.transpose(x, [1, 3, 0, 2, 4])  # [row term, column, batch, row tile, channel]
    x = tf.matmul(input_matrix, tf.reshape(x, [_TERM_COUNT, size, -1]))
    x = tf.matmul(
        tf.reshape(x, [_TERM_COUNT**2, -1, channel_count]),
        tf.reshape(kernel, [_TERM_COUNT**2, channel_count, units]),
    )
    x = tf.matmul(output_matrix, tf.reshape(x, [_TERM_COUNT, row_count, -1]))
    x = tf.transpose(tf.reshape(x, [_TERM_COUNT, size, -1, tile_count, units]), [2, 0, 3, 1, 4])
    x = tf.matmul(output_matrix, tf.reshape(x, [-1, row_count, size * units]))
    return tf.reshape(x, [-1, size, size, units])
