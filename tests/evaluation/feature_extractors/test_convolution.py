import numpy as np
import pytest
import tensorflow as tf

from probgan_tf.evaluation.feature_extractors.convolution import apply_conv, apply_pooled_conv


def make_arrays(*shapes):
    random = np.random.default_rng(0)
    return [random.normal(size=shape).astype(np.float32) for shape in shapes]


@pytest.mark.parametrize("kernel_size", [(1, 7), (7, 1)])
@pytest.mark.parametrize(
    ("size", "stride", "padding"),
    [((17, 8), 1, "SAME"), ((2, 17), 1, "SAME"), ((9, 9), 2, "SAME"), ((9, 9), 1, "VALID")],
)
def test_conv_matches_direct_convolution(kernel_size, size, stride, padding):
    inputs, kernel, bias = make_arrays((2, *size, 3), (*kernel_size, 3, 5), 5)
    expected = tf.nn.conv2d(inputs, kernel, stride, padding) + bias
    actual = apply_conv(tf.constant(inputs), kernel, bias, stride, padding)
    np.testing.assert_allclose(actual, expected, atol=2e-5)


def test_pooled_conv_adds_bias_after_pooling_with_zero_padding():
    def average_pool(inputs):
        return tf.nn.avg_pool2d(tf.pad(inputs, [[0, 0], [1, 1], [1, 1], [0, 0]]), 3, 1, "VALID")

    inputs, kernel, bias = make_arrays((2, 4, 4, 3), (1, 1, 3, 5), 5)
    expected = tf.nn.conv2d(average_pool(inputs), kernel, 1, "VALID") + bias
    actual = apply_pooled_conv(inputs, kernel, bias, average_pool)
    np.testing.assert_allclose(actual, expected, atol=1e-5)
