"""Inception-v3 (Szegedy et al., 2016) as torchvision defines it, up to global average pooling."""

import numpy as np
import tensorflow as tf

from probgan_tf.evaluation.feature_extractors.convolution import apply_conv, apply_pooled_conv
from probgan_tf.evaluation.feature_extractors.huggingface import Weights, read_folded_conv

INPUT_SIZE = 299
_BATCH_NORM_EPSILON = 1e-3


def compute_features(weights: Weights, images: tf.Tensor) -> tf.Tensor:
    """Returns the features [image, 2048] of float32 RGB `images` in [0, 255], in NHWC layout.

    The images may have any size. `weights` become constants of the trace, which XLA can compile.
    """
    hidden = tf.image.resize(images / 127.5 - 1, (INPUT_SIZE, INPUT_SIZE), "bilinear")
    hidden = _apply_stem(_Block(weights, "Conv2d_"), hidden)
    for apply_block, names in (
        (_apply_35px_block, ("5b", "5c", "5d")),
        (_reduce_to_17px, ("6a",)),
        (_apply_17px_block, ("6b", "6c", "6d", "6e")),
        (_reduce_to_8px, ("7a",)),
        (_apply_8px_block, ("7b", "7c")),
    ):
        for name in names:
            hidden = tf.concat(apply_block(_Block(weights, f"Mixed_{name}.branch"), hidden), -1)
    return tf.reduce_mean(hidden, axis=[1, 2])


class _Block:
    """The layers whose names start with `prefix`. Each is a convolution, batch norm and ReLU."""

    def __init__(self, weights: Weights, prefix: str) -> None:
        self._weights, self._prefix = weights, prefix

    def apply_layer(
        self, inputs: tf.Tensor, name: str, stride: int = 1, padding: str = "SAME"
    ) -> tf.Tensor:
        return tf.nn.relu(apply_conv(inputs, *self._read_layer(name), stride, padding))

    def apply_branch(self, inputs: tf.Tensor, name: str, depth: int) -> tf.Tensor:
        """Applies the layers `name`_1 to `name`_`depth`, which preserve the size."""
        for number in range(1, depth + 1):
            inputs = self.apply_layer(inputs, f"{name}_{number}")
        return inputs

    def apply_pool_branch(self, inputs: tf.Tensor) -> tf.Tensor:
        return tf.nn.relu(apply_pooled_conv(inputs, *self._read_layer("_pool"), _apply_avg_pool))

    def _read_layer(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        layer = self._prefix + name
        return read_folded_conv(self._weights, f"{layer}.conv", f"{layer}.bn", _BATCH_NORM_EPSILON)


def _apply_avg_pool(inputs: tf.Tensor) -> tf.Tensor:
    """PyTorch counts the padding in the average, which `tf.nn.avg_pool2d` does not."""
    kernel = np.full((3, 3, inputs.shape[-1], 1), 1 / 9, np.float32)
    return tf.nn.depthwise_conv2d(inputs, kernel, [1, 1, 1, 1], "SAME")


def _apply_max_pool(inputs: tf.Tensor) -> tf.Tensor:
    return tf.nn.max_pool2d(inputs, 3, 2, "VALID")


def _apply_stem(block: _Block, images: tf.Tensor) -> tf.Tensor:
    hidden = block.apply_layer(images, "1a_3x3", 2, "VALID")
    hidden = block.apply_layer(hidden, "2a_3x3", 1, "VALID")
    hidden = _apply_max_pool(block.apply_layer(hidden, "2b_3x3"))
    hidden = block.apply_layer(hidden, "3b_1x1")
    return _apply_max_pool(block.apply_layer(hidden, "4a_3x3", 1, "VALID"))


def _apply_35px_block(block: _Block, inputs: tf.Tensor) -> list[tf.Tensor]:
    return [
        block.apply_layer(inputs, "1x1"),
        block.apply_branch(inputs, "5x5", 2),
        block.apply_branch(inputs, "3x3dbl", 3),
        block.apply_pool_branch(inputs),
    ]


def _reduce_to_17px(block: _Block, inputs: tf.Tensor) -> list[tf.Tensor]:
    return [
        block.apply_layer(inputs, "3x3", 2, "VALID"),
        block.apply_layer(block.apply_branch(inputs, "3x3dbl", 2), "3x3dbl_3", 2, "VALID"),
        _apply_max_pool(inputs),
    ]


def _apply_17px_block(block: _Block, inputs: tf.Tensor) -> list[tf.Tensor]:
    return [
        block.apply_layer(inputs, "1x1"),
        block.apply_branch(inputs, "7x7", 3),
        block.apply_branch(inputs, "7x7dbl", 5),
        block.apply_pool_branch(inputs),
    ]


def _reduce_to_8px(block: _Block, inputs: tf.Tensor) -> list[tf.Tensor]:
    return [
        block.apply_layer(block.apply_branch(inputs, "3x3", 1), "3x3_2", 2, "VALID"),
        block.apply_layer(block.apply_branch(inputs, "7x7x3", 3), "7x7x3_4", 2, "VALID"),
        _apply_max_pool(inputs),
    ]


def _apply_8px_block(block: _Block, inputs: tf.Tensor) -> list[tf.Tensor]:
    shallow, deep = block.apply_branch(inputs, "3x3", 1), block.apply_branch(inputs, "3x3dbl", 2)
    return [
        block.apply_layer(inputs, "1x1"),
        block.apply_layer(shallow, "3x3_2a"),
        block.apply_layer(shallow, "3x3_2b"),
        block.apply_layer(deep, "3x3dbl_3a"),
        block.apply_layer(deep, "3x3dbl_3b"),
        block.apply_pool_branch(inputs),
    ]
