"""Two implementations of the Inception GraphDef, from its input to `pool_3`.

The graph's batch norm op runs only in a v1 Session, and slowly. The traced implementation converts
the graph to current ops node by node, so it needs no hand-written mapping of weights to layers.
"""

import functools

import numpy as np
import tensorflow as tf

from probgan_tf.evaluation.feature_extractors.base import (
    EmbeddingFunction,
    fold_batch_norm,
    trace_forward,
)
from probgan_tf.evaluation.feature_extractors.convolution import apply_conv, apply_pooled_conv

_INPUT_NODE = "ExpandDims"
_OUTPUT_NODE = "pool_3"
_CLASS_WEIGHTS_NODE = "softmax/weights"
_IDENTITY_OPS = ("Identity", "CheckNumerics")
_BATCH_NORM_OP = "BatchNormWithGlobalNormalization"


class UnsupportedGraphError(Exception):
    """The graph has a node that the traced implementation cannot convert."""


def build_session_forward(graph_def: tf.compat.v1.GraphDef) -> EmbeddingFunction:
    """Returns a function that runs `graph_def` in a Session, with only its input replaced."""
    with tf.Graph().as_default() as graph:
        images = tf.compat.v1.placeholder(tf.float32, [None, None, None, 3])
        (features,) = tf.import_graph_def(
            graph_def, {f"{_INPUT_NODE}:0": images}, [f"{_OUTPUT_NODE}:0"]
        )
    session = tf.compat.v1.Session(graph=graph)
    return lambda batch: np.reshape(session.run(features, {images: batch}), (len(batch), -1))


def build_traced_forward(graph_def: tf.compat.v1.GraphDef) -> EmbeddingFunction:
    """Returns a faster equivalent of `graph_def`. Calling it may raise UnsupportedGraphError."""

    def compute_features(images: tf.Tensor) -> tf.Tensor:
        return tf.squeeze(_GraphConverter(graph_def, images).get_tensor(_OUTPUT_NODE), [1, 2])

    return trace_forward(compute_features)


def get_class_weights(graph_def: tf.compat.v1.GraphDef) -> np.ndarray:
    """Returns the matrix from features to logits. The Inception score omits the layer's bias."""
    return _read_constant(next(node for node in graph_def.node if node.name == _CLASS_WEIGHTS_NODE))


class _GraphConverter:
    """Converts the nodes of `graph_def` on demand, with `images` as the graph's input."""

    def __init__(self, graph_def: tf.compat.v1.GraphDef, images: tf.Tensor) -> None:
        self._nodes = {node.name: node for node in graph_def.node}
        self._tensors = {_INPUT_NODE: images}

    def get_tensor(self, node_name: str) -> tf.Tensor:
        if node_name not in self._tensors:
            self._tensors[node_name] = self._convert_node(self._nodes[node_name])
        return self._tensors[node_name]

    def _get_input_nodes(self, node: tf.compat.v1.NodeDef) -> list[tf.compat.v1.NodeDef]:
        """Returns the inputs of `node`, skipping control dependencies and identity ops."""
        sources = [self._nodes[name.split(":")[0]] for name in node.input if name[0] != "^"]
        return [
            self._get_input_nodes(source)[0] if source.op in _IDENTITY_OPS else source
            for source in sources
        ]

    def _convert_node(self, node: tf.compat.v1.NodeDef) -> tf.Tensor:
        if node.op == "Const":
            return tf.constant(_read_constant(node))
        if node.op == _BATCH_NORM_OP:
            return self._convert_conv_and_batch_norm(node)
        inputs = [self.get_tensor(source.name) for source in self._get_input_nodes(node)]
        match node.op:
            case "Relu":
                return tf.nn.relu(*inputs)
            case "Sub":
                return tf.subtract(*inputs)
            case "Mul":
                return tf.multiply(*inputs)
            case "Concat":
                return tf.concat(inputs[1:], inputs[0])
            case "MaxPool" | "AvgPool":
                return _apply_pooling(node, *inputs)
            case "ResizeBilinear":
                # The legacy op, because tf.image.resize uses half-pixel centres.
                align_corners = "align_corners" in node.attr and node.attr["align_corners"].b
                return tf.raw_ops.ResizeBilinear(
                    images=inputs[0], size=inputs[1], align_corners=align_corners
                )
        raise UnsupportedGraphError(f"{node.name} has the unsupported op {node.op}")

    def _convert_conv_and_batch_norm(self, node: tf.compat.v1.NodeDef) -> tf.Tensor:
        conv_node, *parameter_nodes = self._get_input_nodes(node)
        if conv_node.op != "Conv2D":
            raise UnsupportedGraphError(f"{node.name} follows a {conv_node.op}, not a Conv2D")
        source, kernel_node = self._get_input_nodes(conv_node)
        mean, variance, beta, gamma = map(_read_constant, parameter_nodes)
        scale = gamma if node.attr["scale_after_normalization"].b else 1.0
        epsilon = node.attr["variance_epsilon"].f
        kernel, bias = fold_batch_norm(
            _read_constant(kernel_node), mean, variance, beta, scale, epsilon
        )
        strides, padding = _read_strides_and_padding(conv_node)
        if source.op == "AvgPool" and kernel.shape[:2] == (1, 1) and max(strides) == 1:
            (pool_input,) = self._get_input_nodes(source)
            average_pool = functools.partial(_apply_pooling, source)
            return apply_pooled_conv(self.get_tensor(pool_input.name), kernel, bias, average_pool)
        return apply_conv(self.get_tensor(source.name), kernel, bias, strides, padding)


def _read_constant(node: tf.compat.v1.NodeDef) -> np.ndarray:
    if node.op != "Const":
        raise UnsupportedGraphError(f"{node.name} is a {node.op}, not a constant")
    return np.asarray(tf.make_ndarray(node.attr["value"].tensor))


def _read_strides_and_padding(node: tf.compat.v1.NodeDef) -> tuple[list[int], str]:
    return list(node.attr["strides"].list.i), node.attr["padding"].s.decode()


def _apply_pooling(node: tf.compat.v1.NodeDef, inputs: tf.Tensor) -> tf.Tensor:
    pooling_op = tf.nn.max_pool2d if node.op == "MaxPool" else tf.nn.avg_pool2d
    return pooling_op(inputs, list(node.attr["ksize"].list.i), *_read_strides_and_padding(node))
