"""SAME convolutions for an ensemble whose members each have their own kernel.

Feature maps are square, as [member x batch, height, width, channel]. Kernels are [member, height,
width, input channel, output channel]. As in `tf.nn.conv2d_transpose`, "input" and "output" always
refer to the forward convolution, so the transpose maps output channels to input channels.

A stride-2 convolution, its transpose and the kernel's gradient are each other's derivatives, so
each is written once, with the implementation that is fastest for its shape. Often that is im2col,
a matrix product over patches: oneDNN's kernel gradient, and its convolutions of small feature
maps, reach less than half the speed of a matrix product.
"""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from probgan_tf.runtime import hardware

_MAX_IM2COL_SIZE = 8  # pixels; for one member, larger feature maps use the native convolution
_MAX_SUBPIXEL_CHANNELS = 3  # so few channels do not fill a SIMD register

type _GradientFunction = Callable[[tf.Tensor], tuple[tf.Tensor, tf.Tensor]]


def matmul_by_member(inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """Multiplies `inputs` [member x batch, ..., input] by `kernel` [member, input, output]."""
    member_count, input_size, units = kernel.shape
    outputs = _multiply_matrices(tf.reshape(inputs, [member_count, -1, input_size]), kernel)
    return tf.reshape(outputs, [-1, *inputs.shape[1:-1], units])


def convolve_stride2(inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """Returns the stride-2 convolution of each member's `inputs` with its `kernel`."""
    if _should_use_cudnn(kernel):
        return _convolve_native(inputs, kernel)
    image_size = inputs.shape[1]
    convolve = _convolve_im2col if _should_use_im2col(kernel, image_size) else _convolve_native

    @tf.custom_gradient
    def apply_kernel(inputs: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, _GradientFunction]:
        return convolve(inputs, kernel), lambda upstream: (
            convolve_transposed(upstream, kernel, image_size),
            _compute_kernel_gradient(inputs, upstream, kernel.shape),
        )

    return apply_kernel(inputs, kernel)


def convolve_transposed(inputs: tf.Tensor, kernel: tf.Tensor, output_size: int) -> tf.Tensor:
    """Applies the transpose of `convolve_stride2`, upsampling `inputs` to `output_size` pixels."""
    if _should_use_cudnn(kernel):
        return _convolve_transposed_native(inputs, kernel, output_size)
    if _should_use_im2col(kernel, output_size):
        convolve = _convolve_transposed_col2im
    elif kernel.shape[3] <= _MAX_SUBPIXEL_CHANNELS:
        convolve = _convolve_transposed_subpixel
    else:
        convolve = _convolve_transposed_native

    @tf.custom_gradient
    def apply_kernel(inputs: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, _GradientFunction]:
        return convolve(inputs, kernel, output_size), lambda upstream: (
            convolve_stride2(upstream, kernel),
            _compute_kernel_gradient(upstream, inputs, kernel.shape),
        )

    return apply_kernel(inputs, kernel)


def convolve_stride1(inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """Returns the stride-1 convolution of each member's `inputs` with its odd-sized `kernel`.

    It needs no custom gradient, since TensorFlow's own is the fastest at this stride.
    """
    member_count, kernel_size, _, _, units = kernel.shape
    if member_count == 1:
        return tf.nn.conv2d(inputs, tf.squeeze(kernel, 0), 1, "SAME")
    image_size, padding = inputs.shape[1], [kernel_size // 2] * 2
    padded = tf.pad(inputs, [[0, 0], padding, padding, [0, 0]])
    shifted = [
        padded[:, y : y + image_size, x : x + image_size]
        for y, x in np.ndindex(kernel_size, kernel_size)
    ]
    return matmul_by_member(tf.concat(shifted, -1), tf.reshape(kernel, [member_count, -1, units]))


def _should_use_cudnn(kernel: tf.Tensor) -> bool:
    return kernel.shape[0] == 1 and hardware.has_gpu()


def _should_use_im2col(kernel: tf.Tensor, image_size: int) -> bool:
    """The native convolutions support only one member."""
    return bool(kernel.shape[0] > 1 or image_size <= _MAX_IM2COL_SIZE)


def _multiply_matrices(left: tf.Tensor, right: tf.Tensor, **transposes: bool) -> tf.Tensor:
    """A batched `tf.matmul` that uses the unbatched operation for one member."""
    if left.shape[0] > 1:
        return tf.matmul(left, right, **transposes)
    return tf.matmul(tf.squeeze(left, 0), tf.squeeze(right, 0), **transposes)[None]


def _get_leading_padding(image_size: int, kernel_size: int) -> int:
    """Returns the number of zeros that SAME padding puts before a row, at stride 2."""
    return (kernel_size - 2 + image_size % 2) // 2


def _compute_patch_indices(image_size: int, kernel_size: int) -> np.ndarray:
    """Returns the flat pixel index of each element of each patch, or -1 for padding."""
    padding = _get_leading_padding(image_size, kernel_size)
    coordinates = np.arange(0, image_size, 2)[:, None] + np.arange(kernel_size) - padding
    coordinates = np.where(coordinates < image_size, coordinates, -1)
    rows, columns = coordinates[:, None, :, None], coordinates[None, :, None, :]
    pixel_indices = np.where((rows >= 0) & (columns >= 0), rows * image_size + columns, -1)
    return pixel_indices.astype(np.int32).ravel()


def _prepend_zero_row(matrices: tf.Tensor) -> tf.Tensor:
    """Inserts zeros at index 0 of axis 1, so that gathering that index gives padding."""
    return tf.pad(matrices, [[0, 0], [1, 0], [0, 0]])


def _extract_patches(inputs: tf.Tensor, member_count: int, kernel_size: int) -> tf.Tensor:
    """Returns the im2col matrices [member, batch x output pixel, kernel position x channel]."""
    _, image_size, _, channel_count = inputs.shape
    pixels = _prepend_zero_row(tf.reshape(inputs, [-1, image_size**2, channel_count]))
    patches = tf.gather(pixels, _compute_patch_indices(image_size, kernel_size) + 1, axis=1)
    return tf.reshape(patches, [member_count, -1, kernel_size**2 * channel_count])


def _compute_kernel_gradient(
    inputs: tf.Tensor, output_gradient: tf.Tensor, kernel_shape: tf.TensorShape
) -> tf.Tensor:
    member_count, kernel_size, _, _, units = kernel_shape
    flat_gradient = tf.reshape(output_gradient, [member_count, -1, units])
    patches = _extract_patches(inputs, member_count, kernel_size)
    return tf.reshape(_multiply_matrices(patches, flat_gradient, transpose_a=True), kernel_shape)


def _convolve_native(inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    return tf.nn.conv2d(inputs, tf.squeeze(kernel, 0), 2, "SAME")


def _convolve_im2col(inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    member_count, kernel_size, _, _, units = kernel.shape
    output_size = (inputs.shape[1] + 1) // 2
    patches = _extract_patches(inputs, member_count, kernel_size)
    outputs = _multiply_matrices(patches, tf.reshape(kernel, [member_count, -1, units]))
    return tf.reshape(outputs, [-1, output_size, output_size, units])


def _convolve_transposed_native(
    inputs: tf.Tensor, kernel: tf.Tensor, output_size: int
) -> tf.Tensor:
    output_shape = [tf.shape(inputs)[0], output_size, output_size, kernel.shape[3]]
    return tf.nn.conv2d_transpose(inputs, tf.squeeze(kernel, 0), output_shape, 2, "SAME")


def _convolve_transposed_col2im(
    inputs: tf.Tensor, kernel: tf.Tensor, output_size: int
) -> tf.Tensor:
    """Expands each pixel of `inputs` to a patch, and sums the patches where they overlap."""
    member_count, kernel_size, _, channel_count, units = kernel.shape
    pixels = _prepend_zero_row(tf.reshape(inputs, [member_count, -1, units]))
    flat_kernel = tf.reshape(kernel, [member_count, -1, units])
    patches = _multiply_matrices(pixels, flat_kernel, transpose_b=True)
    patch_indices = _compute_patch_indices(output_size, kernel_size)
    summand_indices = _invert_patch_indices(patch_indices, output_size, kernel_size)
    batch_size = tf.shape(inputs)[0] // member_count
    example_offsets = tf.range(batch_size)[:, None, None] * len(patch_indices)
    indices = tf.where(summand_indices > 0, example_offsets + summand_indices, 0)
    summands = tf.gather(tf.reshape(patches, [member_count, -1, channel_count]), indices, axis=1)
    outputs = tf.reduce_sum(summands, axis=2)
    return tf.reshape(outputs, [-1, output_size, output_size, channel_count])


def _invert_patch_indices(
    patch_indices: np.ndarray, image_size: int, kernel_size: int
) -> np.ndarray:
    """Returns the patch elements that cover each pixel, as [summand, pixel].

    The indices count a leading patch of zeros. Index 0 pads the pixels with fewer summands.
    """
    padding_count = np.count_nonzero(patch_indices < 0)
    element_indices = np.argsort(patch_indices, kind="stable")[padding_count:]
    pixel_indices = patch_indices[element_indices]
    ranks = np.arange(len(pixel_indices)) - np.searchsorted(pixel_indices, pixel_indices)
    summand_indices = np.zeros((ranks.max() + 1, image_size**2), np.int32)
    summand_indices[ranks, pixel_indices] = kernel_size**2 + element_indices
    return summand_indices


def _convolve_transposed_subpixel(
    inputs: tf.Tensor, kernel: tf.Tensor, output_size: int
) -> tf.Tensor:
    """Computes each 2x2 block of the result with a 3x3 convolution and a pixel shuffle."""
    _, kernel_size, _, channel_count, units = kernel.shape
    leading_padding = 2 - _get_leading_padding(output_size, kernel_size)
    padding = [leading_padding, 6 - kernel_size - leading_padding]  # to a 6x6 kernel
    padded = tf.pad(tf.squeeze(kernel, 0), [padding, padding, [0, 0], [0, 0]])
    phase_kernels = tf.reverse(tf.reshape(padded, [3, 2, 3, 2, channel_count, units]), [0, 2])
    block_kernel = tf.reshape(tf.transpose(phase_kernels, [0, 2, 5, 1, 3, 4]), [3, 3, units, -1])
    outputs = tf.nn.depth_to_space(tf.nn.conv2d(inputs, block_kernel, 1, "SAME"), 2)
    return outputs[:, :output_size, :output_size]
