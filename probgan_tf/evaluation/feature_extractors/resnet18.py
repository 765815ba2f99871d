"""ResNet-18 (He et al., 2016) with timm's weights, whose features are its pooled last stage."""

from pathlib import Path

import tensorflow as tf

from probgan_tf.config.choices import FeatureExtractorName
from probgan_tf.evaluation.feature_extractors.base import FeatureExtractor, ForwardPass
from probgan_tf.evaluation.feature_extractors.huggingface import (
    Weights,
    load_hub_extractor,
    read_folded_conv,
)

_REPOSITORY = "timm/resnet18.a1_in1k"
_REVISION = "491b427b45c94c7fb0e78b5474cc919aff584bbf"
_FEATURE_COUNT = 512
_BATCH_NORM_EPSILON = 1e-5


def load_resnet18(weights_path: Path | None) -> FeatureExtractor:
    """Loads ResNet-18 from `weights_path`, or from a download. See `load_hub_extractor`."""
    name = FeatureExtractorName.RESNET18.value
    return load_hub_extractor(
        name, _REPOSITORY, _REVISION, _FEATURE_COUNT, _build_forward, weights_path
    )


def _make_symmetric_padding(size: int) -> list[list[int]]:
    """PyTorch pads symmetrically, which TensorFlow's SAME does not at stride 2."""
    return [[0, 0], [size, size], [size, size], [0, 0]]


def _build_forward(weights: Weights) -> ForwardPass:
    if "layer1.2.conv1.weight" in weights:
        raise ValueError("The weights have a third block in stage 1, so the ResNet is deeper.")

    def apply_conv_norm(
        inputs: tf.Tensor, conv_name: str, norm_name: str, stride: int
    ) -> tf.Tensor:
        kernel, bias = read_folded_conv(weights, conv_name, norm_name, _BATCH_NORM_EPSILON)
        padding = _make_symmetric_padding(len(kernel) // 2)
        return tf.nn.bias_add(tf.nn.conv2d(inputs, kernel, stride, padding), bias)

    def apply_residual_block(inputs: tf.Tensor, name: str) -> tf.Tensor:
        stride, shortcut = 1, inputs
        if f"{name}.downsample.0.weight" in weights:
            stride = 2
            shortcut = apply_conv_norm(
                inputs, f"{name}.downsample.0", f"{name}.downsample.1", stride
            )
        hidden = tf.nn.relu(apply_conv_norm(inputs, f"{name}.conv1", f"{name}.bn1", stride))
        return tf.nn.relu(apply_conv_norm(hidden, f"{name}.conv2", f"{name}.bn2", 1) + shortcut)

    def compute_features(images: tf.Tensor) -> tf.Tensor:
        hidden = tf.nn.relu(apply_conv_norm(images, "conv1", "bn1", 2))
        hidden = tf.nn.max_pool2d(tf.pad(hidden, _make_symmetric_padding(1)), 3, 2, "VALID")
        for stage in range(1, 5):
            for block in range(2):
                hidden = apply_residual_block(hidden, f"layer{stage}.{block}")
        return tf.reduce_mean(hidden, axis=[1, 2])

    return compute_features
