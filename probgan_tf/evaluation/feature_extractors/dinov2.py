"""DINOv2 ViT-S/14 (Oquab et al., 2023), whose features are its final class token."""

import math
from pathlib import Path

import numpy as np
import tensorflow as tf

from probgan_tf.config.choices import FeatureExtractorName
from probgan_tf.evaluation.feature_extractors.base import FeatureExtractor, ForwardPass
from probgan_tf.evaluation.feature_extractors.huggingface import (
    INPUT_SIZE,
    Weights,
    load_hub_extractor,
)

_REPOSITORY = "facebook/dinov2-small"
_REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
_HIDDEN_SIZE = 384
_HEAD_COUNT = 6
_HEAD_SIZE = _HIDDEN_SIZE // _HEAD_COUNT
_LAYER_COUNT = 12
_PATCH_SIZE = 14
_GRID_SIZE = INPUT_SIZE // _PATCH_SIZE
_LAYER_NORM_EPSILON = 1e-6


def load_dinov2(weights_path: Path | None) -> FeatureExtractor:
    """Loads DINOv2 from `weights_path`, or from a download. See `load_hub_extractor`."""
    name = FeatureExtractorName.DINOV2.value
    return load_hub_extractor(
        name, _REPOSITORY, _REVISION, _HIDDEN_SIZE, _build_forward, weights_path
    )


def _build_bicubic_matrix(input_size: int, output_size: int) -> np.ndarray:
    """Returns PyTorch's bicubic downsampling as a matrix. TensorFlow uses other coefficients."""
    centres = (np.arange(output_size) + 0.5) * input_size / output_size - 0.5
    # Keys's cubic kernel, for the distances d and the parameter a.
    d, a = np.abs(centres[:, None] - np.arange(input_size)), -0.75
    inner_weights = ((a + 2) * d - (a + 3)) * d * d + 1
    outer_weights = a * (((d - 5) * d + 8) * d - 4)
    matrix = np.where(d <= 1, inner_weights, np.where(d < 2, outer_weights, 0))
    # Edge padding: the weights of positions outside the input go to its first and last value.
    matrix[[0, -1], [0, -1]] += 1 - matrix[[0, -1]].sum(axis=1)
    return matrix


def _resize_position_embeddings(embeddings: np.ndarray) -> np.ndarray:
    """Resizes the patches' `embeddings` from the pretraining grid to that of `INPUT_SIZE`."""
    stored_grid_size = math.isqrt(len(embeddings))
    grid = embeddings.reshape(stored_grid_size, stored_grid_size, -1)
    matrix = _build_bicubic_matrix(stored_grid_size, _GRID_SIZE)
    return np.asarray(np.einsum("ia,jb,abc->ijc", matrix, matrix, grid, optimize=True), np.float32)


def _build_forward(weights: Weights) -> ForwardPass:
    def apply_dense(inputs: tf.Tensor, name: str) -> tf.Tensor:
        flat_inputs = tf.reshape(inputs, [-1, inputs.shape[-1]])
        outputs = tf.matmul(flat_inputs, weights[f"{name}.weight"].T)
        outputs = tf.nn.bias_add(outputs, weights[f"{name}.bias"])
        return tf.reshape(outputs, [-1, inputs.shape[1], outputs.shape[-1]])

    def apply_layer_norm(inputs: tf.Tensor, name: str) -> tf.Tensor:
        mean, variance = tf.nn.moments(inputs, [-1], keepdims=True)
        normalized = (inputs - mean) * tf.math.rsqrt(variance + _LAYER_NORM_EPSILON)
        return normalized * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def project_to_heads(tokens: tf.Tensor, name: str) -> tf.Tensor:
        """Returns [image, head, token, channel]."""
        shape = [-1, tokens.shape[1], _HEAD_COUNT, _HEAD_SIZE]
        return tf.transpose(tf.reshape(apply_dense(tokens, name), shape), [0, 2, 1, 3])

    def apply_attention(query_tokens: tf.Tensor, tokens: tf.Tensor, name: str) -> tf.Tensor:
        queries = project_to_heads(query_tokens, f"{name}.attention.query") * _HEAD_SIZE**-0.5
        keys = project_to_heads(tokens, f"{name}.attention.key")
        values = project_to_heads(tokens, f"{name}.attention.value")
        attention = tf.nn.softmax(tf.matmul(queries, keys, transpose_b=True))
        outputs = tf.transpose(tf.matmul(attention, values), [0, 2, 1, 3])
        outputs = tf.reshape(outputs, [-1, query_tokens.shape[1], _HIDDEN_SIZE])
        return apply_dense(outputs, f"{name}.output.dense")

    def apply_encoder_layer(tokens: tf.Tensor, name: str, output_slice: slice) -> tf.Tensor:
        normalized = apply_layer_norm(tokens, f"{name}.norm1")
        update = apply_attention(normalized[:, output_slice], normalized, f"{name}.attention")
        tokens = tokens[:, output_slice] + update * weights[f"{name}.layer_scale1.lambda1"]
        normalized = apply_layer_norm(tokens, f"{name}.norm2")
        hidden = tf.nn.gelu(apply_dense(normalized, f"{name}.mlp.fc1"))
        update = apply_dense(hidden, f"{name}.mlp.fc2")
        return tokens + update * weights[f"{name}.layer_scale2.lambda1"]

    def embed_patches(images: tf.Tensor) -> tf.Tensor:
        """Returns the class token, followed by one token for each patch."""
        name = "embeddings.patch_embeddings.projection"
        positions = weights["embeddings.position_embeddings"][0]
        kernel = weights[f"{name}.weight"].transpose(2, 3, 1, 0)
        patches = tf.nn.conv2d(images, kernel, _PATCH_SIZE, "VALID")
        patches += weights[f"{name}.bias"] + _resize_position_embeddings(positions[1:])
        patch_tokens = tf.reshape(patches, [-1, _GRID_SIZE**2, _HIDDEN_SIZE])
        class_token = weights["embeddings.cls_token"] + positions[0]
        return tf.concat([tf.tile(class_token, [tf.shape(images)[0], 1, 1]), patch_tokens], axis=1)

    def compute_features(images: tf.Tensor) -> tf.Tensor:
        tokens = embed_patches(images)
        for index in range(_LAYER_COUNT):
            # The last layer computes only the class token, which is all that is read from it.
            output_slice = slice(1) if index == _LAYER_COUNT - 1 else slice(None)
            tokens = apply_encoder_layer(tokens, f"encoder.layer.{index}", output_slice)
        return apply_layer_norm(tokens, "layernorm")[:, 0]

    return compute_features
