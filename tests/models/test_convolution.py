import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from probgan_tf.models import convolution, winograd


def draw_normal(*shape):
    return tf.constant(np.random.default_rng(shape).normal(size=shape), tf.float32)


def apply_by_member(convolve, inputs, kernel):
    batches = tf.split(inputs, kernel.shape[0])
    return tf.concat(list(map(convolve, batches, tf.unstack(kernel), strict=True)), 0)


def convolve_reference(inputs, kernel, stride):
    return apply_by_member(lambda *pair: tf.nn.conv2d(*pair, stride, "SAME"), inputs, kernel)


def convolve_transposed_reference(inputs, kernel, output_size):
    shape = [2, output_size, output_size, kernel.shape[3]]
    return apply_by_member(lambda *pair: tf.nn.conv2d_transpose(*pair, shape, 2), inputs, kernel)


@pytest.mark.slow
@given(
    member_count=st.integers(1, 2),
    image_size=st.integers(1, 12),
    kernel_size=st.integers(4, 5),
    channel_count=st.sampled_from([1, 3, 4]),
    units=st.integers(1, 3),
)
def test_stride2_and_transposed_convolutions_match_tensorflow(
    member_count, image_size, kernel_size, channel_count, units
):
    inputs = draw_normal(2 * member_count, image_size, image_size, channel_count)
    kernel = draw_normal(member_count, kernel_size, kernel_size, channel_count, units)
    outputs = convolve_reference(inputs, kernel, 2)
    np.testing.assert_allclose(convolution.convolve_stride2(inputs, kernel), outputs, atol=1e-4)
    np.testing.assert_allclose(
        convolution.convolve_transposed(outputs, kernel, image_size),
        convolve_transposed_reference(outputs, kernel, image_size),
        atol=1e-3,
    )


def compute_derivatives(function, arguments):
    """Returns the outputs, the first derivatives, and the derivatives of a gradient penalty."""
    with tf.GradientTape() as outer_tape:
        outer_tape.watch(arguments)
        with tf.GradientTape() as inner_tape:
            inner_tape.watch(arguments)
            outputs = tf.sin(function(*arguments))
        gradients = inner_tape.gradient(outputs, arguments)
        penalty = tf.nn.l2_loss(gradients[0])
    return [outputs, *gradients, *outer_tape.gradient(penalty, arguments)]


def assert_same_derivatives(
    function, reference, member_count, image_size, kernel_size, channel_count
):
    arguments = [
        draw_normal(2 * member_count, image_size, image_size, channel_count),
        draw_normal(member_count, kernel_size, kernel_size, channel_count, 2) / 8,
    ]
    # Training traces the function, and tf.custom_gradient has a separate path for that.
    results = tf.function(compute_derivatives, autograph=False)(function, arguments)
    for actual, expected in zip(results, compute_derivatives(reference, arguments), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("member_count", "image_size", "kernel_size", "channel_count"),
    [(1, 7, 5, 4), (3, 10, 4, 2), (1, 10, 5, 4), (1, 11, 5, 3), (1, 12, 4, 3)],
    ids=["im2col", "batched_im2col", "native", "subpixel_odd", "subpixel_even"],
)
def test_stride2_first_and_second_derivatives_match_tensorflow(
    member_count, image_size, kernel_size, channel_count
):
    def convolve_both_ways(inputs, kernel):
        hidden = tf.sin(convolution.convolve_stride2(inputs, kernel))
        return convolution.convolve_transposed(hidden, kernel, image_size)

    def convolve_both_ways_reference(inputs, kernel):
        hidden = tf.sin(convolve_reference(inputs, kernel, 2))
        return convolve_transposed_reference(hidden, kernel, image_size)

    sizes = (member_count, image_size, kernel_size, channel_count)
    assert_same_derivatives(convolve_both_ways, convolve_both_ways_reference, *sizes)


@pytest.mark.parametrize(("member_count", "image_size"), [(1, 1), (1, 4), (1, 7), (2, 6)])
def test_stride1_values_and_derivatives_match_tensorflow(member_count, image_size):
    assert_same_derivatives(
        convolution.convolve_stride1,
        lambda inputs, kernel: convolve_reference(inputs, kernel, 1),
        member_count,
        image_size,
        kernel_size=3,
        channel_count=3,
    )


@pytest.mark.parametrize("image_size", [4, 7, 16])
def test_winograd_values_and_derivatives_match_tensorflow(image_size):
    assert_same_derivatives(
        winograd.convolve_winograd,
        lambda inputs, kernel: convolve_reference(inputs, kernel, 1),
        1,
        image_size,
        kernel_size=3,
        channel_count=3,
    )
