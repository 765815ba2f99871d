"""GraphDefs with the nodes and shapes of the 2015 Inception graph, and random weights."""

import numpy as np
import tensorflow as tf
from tensorflow.core.framework.attr_value_pb2 import AttrValue

FLOAT32 = AttrValue(type=tf.float32.as_datatype_enum)
CLASS_COUNT = 1008


def make_int_list(*values):
    return AttrValue(list={"i": values})


def make_window_attributes(stride, valid_padding):
    padding = b"VALID" if valid_padding or stride == 2 else b"SAME"
    return {"strides": make_int_list(1, stride, stride, 1), "padding": AttrValue(s=padding)}


class GraphBuilder:
    """Each `add_` method takes its inputs as node names, and returns the name of its output."""

    def __init__(self, scale_after_normalization=False, filter_divisor=1):
        self.graph = tf.compat.v1.GraphDef(versions={"producer": 0})
        self.random = np.random.default_rng(0)
        self.scale_after_normalization = scale_after_normalization
        self.filter_divisor = filter_divisor
        self.channel_counts = {}

    def add_node(self, name, op, *inputs, **attributes):
        self.graph.node.add(name=name, op=op, input=inputs, attr={"T": FLOAT32, **attributes})
        self.channel_counts[name] = self.channel_counts.get(inputs[0])
        return name

    def add_constant(self, name, value, dtype=tf.float32):
        tensor = tf.make_tensor_proto(value, dtype)
        attributes = {"dtype": AttrValue(type=tensor.dtype), "value": AttrValue(tensor=tensor)}
        self.graph.node.add(name=name, op="Const", attr=attributes)
        return name

    def add_numerics_check(self, scope, source):
        message = AttrValue(s=b"not finite")
        check = self.add_node(f"{scope}/CheckNumerics", "CheckNumerics", source, message=message)
        return self.add_node(f"{scope}/control_dependency", "Identity", source, f"^{check}")

    def add_conv(self, name, source, kernel_size, filter_count, stride=1, valid_padding=False):
        """Adds a convolution, batch norm and a ReLU."""
        filter_count //= self.filter_divisor
        shape = (*np.broadcast_to(kernel_size, 2), self.channel_counts[source], filter_count)
        values = self.random.standard_normal(shape, np.float32) * (2 / np.prod(shape[:3])) ** 0.5
        kernel = self.add_constant(f"{name}/conv2d_params", values)
        window = make_window_attributes(stride, valid_padding)
        conv = self.add_node(f"{name}/Conv2D", "Conv2D", source, kernel, **window)
        self.channel_counts[conv] = filter_count
        centres = {"beta": 0, "gamma": 1, "moving_mean": 0, "moving_variance": 1}
        beta, gamma, mean, variance = (
            self.add_constant(
                f"{name}/batchnorm/{key}", centre + self.random.uniform(-0.2, 0.2, filter_count)
            )
            for key, centre in centres.items()
        )
        batch_norm = self.add_node(
            f"{name}/batchnorm",
            "BatchNormWithGlobalNormalization",
            *(conv, mean, variance, beta, gamma),
            variance_epsilon=AttrValue(f=0.001),
            scale_after_normalization=AttrValue(b=self.scale_after_normalization),
        )
        return self.add_node(name, "Relu", self.add_numerics_check(name, batch_norm))

    def add_pool(self, name, source, op, stride=1, window_size=3, valid_padding=False):
        if op == "MaxPool":
            source = self.add_numerics_check(name, source)
        window = make_window_attributes(stride, valid_padding)
        ksize = make_int_list(1, window_size, window_size, 1)
        return self.add_node(name, op, source, ksize=ksize, **window)

    def add_branch(self, scope, source, *layers):
        """Adds consecutive convolutions, each given as (kernel size, filter count[, stride])."""
        for index, layer in enumerate(layers):
            name = f"{scope}/conv_{index}" if index else f"{scope}/conv"
            source = self.add_conv(name, source, *layer)
        return source

    def add_split_branch(self, scope, source, *layers):
        source = self.add_branch(scope, source, *layers)
        return (
            self.add_conv(f"{scope}/mixed/conv", source, (1, 3), 384),
            self.add_conv(f"{scope}/mixed/conv_1", source, (3, 1), 384),
        )

    def add_pool_branch(self, block, source, filter_count, op="AvgPool"):
        pool = self.add_pool(f"{block}/tower_2/pool", source, op)
        return self.add_branch(f"{block}/tower_2", pool, (1, filter_count))

    def add_concat(self, block, *branches):
        axis = self.add_constant(f"{block}/join/concat_dim", 3, tf.int32)
        branch_count = AttrValue(i=len(branches))
        name = self.add_node(f"{block}/join", "Concat", axis, *branches, N=branch_count)
        self.channel_counts[name] = sum(self.channel_counts[branch] for branch in branches)
        return name

    def add_preprocessing(self):
        content = tf.io.encode_jpeg(np.zeros((8, 8, 3), "u1")).numpy()
        jpeg = self.add_constant("DecodeJpeg/contents", content, tf.string)
        self.graph.node.add(
            name="DecodeJpeg", op="DecodeJpeg", input=[jpeg], attr={"channels": AttrValue(i=3)}
        )
        cast_types = {"SrcT": AttrValue(type=tf.uint8.as_datatype_enum), "DstT": FLOAT32}
        self.graph.node.add(name="Cast", op="Cast", input=["DecodeJpeg"], attr=cast_types)
        self.channel_counts["Cast"] = 3
        axis = self.add_constant("ExpandDims/dim", 0, tf.int32)
        x = self.add_node("ExpandDims", "ExpandDims", "Cast", axis)
        size = self.add_constant("ResizeBilinear/size", [299, 299], tf.int32)
        x = self.add_node("ResizeBilinear", "ResizeBilinear", x, size)
        x = self.add_node("Sub", "Sub", x, self.add_constant("Sub/y", 128))
        return self.add_node("Mul", "Mul", x, self.add_constant("Mul/y", 1 / 128))

    def add_stem(self, x):
        """Reduces 299 px to 35 px."""
        x = self.add_conv("conv", x, 3, 32, stride=2)
        x = self.add_conv("conv_1", x, 3, 32, valid_padding=True)
        x = self.add_conv("conv_2", x, 3, 64)
        x = self.add_pool("pool", x, "MaxPool", stride=2)
        x = self.add_conv("conv_3", x, 1, 80)
        x = self.add_conv("conv_4", x, 3, 192, valid_padding=True)
        return self.add_pool("pool_1", x, "MaxPool", stride=2)

    def add_mixed_blocks(self, x):
        """Reduces 35 px to 8 px."""
        for block, pool_filters in {"mixed": 32, "mixed_1": 64, "mixed_2": 64}.items():
            x = self.add_concat(
                block,
                self.add_branch(block, x, (1, 64)),
                self.add_branch(f"{block}/tower", x, (1, 48), (5, 64)),
                self.add_branch(f"{block}/tower_1", x, (1, 64), (3, 96), (3, 96)),
                self.add_pool_branch(block, x, pool_filters),
            )
        x = self.add_concat(
            "mixed_3",
            self.add_branch("mixed_3", x, (3, 384, 2)),
            self.add_branch("mixed_3/tower", x, (1, 64), (3, 96), (3, 96, 2)),
            self.add_pool("mixed_3/pool", x, "MaxPool", stride=2),
        )
        wide, tall = (1, 7), (7, 1)
        inner_filters = {"mixed_4": 128, "mixed_5": 160, "mixed_6": 160, "mixed_7": 192}
        for block, filters in inner_filters.items():
            inner_layers = [(kernel_size, filters) for kernel_size in (1, tall, wide, tall)]
            x = self.add_concat(
                block,
                self.add_branch(block, x, (1, 192)),
                self.add_branch(f"{block}/tower", x, (1, filters), (wide, filters), (tall, 192)),
                self.add_branch(f"{block}/tower_1", x, *inner_layers, (wide, 192)),
                self.add_pool_branch(block, x, 192),
            )
        x = self.add_concat(
            "mixed_8",
            self.add_branch("mixed_8/tower", x, (1, 192), (3, 320, 2)),
            self.add_branch("mixed_8/tower_1", x, (1, 192), (wide, 192), (tall, 192), (3, 192, 2)),
            self.add_pool("mixed_8/pool", x, "MaxPool", stride=2),
        )
        for block, pool_op in {"mixed_9": "AvgPool", "mixed_10": "MaxPool"}.items():
            x = self.add_concat(
                block,
                self.add_branch(block, x, (1, 320)),
                *self.add_split_branch(f"{block}/tower", x, (1, 384)),
                *self.add_split_branch(f"{block}/tower_1", x, (1, 448), (3, 384)),
                self.add_pool_branch(block, x, 192, pool_op),
            )
        return x

    def add_classifier_head(self, x, input_size):
        x = self.add_pool("pool_3", x, "AvgPool", window_size=input_size, valid_padding=True)
        feature_count = self.channel_counts[x]
        shape = self.add_constant("pool_3/_reshape/shape", [1, feature_count], tf.int32)
        x = self.add_node("pool_3/_reshape", "Reshape", x, shape)
        values = self.random.normal(0, 8 * feature_count**-0.5, (feature_count, CLASS_COUNT))
        weights = self.add_constant("softmax/weights", values)
        x = self.add_node("softmax/logits/MatMul", "MatMul", x, weights)
        biases = self.add_constant("softmax/biases", self.random.normal(size=CLASS_COUNT))
        x = self.add_node("softmax/logits", "BiasAdd", x, biases)
        return self.add_node("softmax", "Softmax", x)


def build_full_graph():
    """Returns a graph with every node of the official one."""
    builder = GraphBuilder()
    stem = builder.add_stem(builder.add_preprocessing())
    builder.add_classifier_head(builder.add_mixed_blocks(stem), input_size=8)
    return builder.graph


def build_stem_graph(scale_after_normalization=False):
    """Returns a narrow graph without the mixed blocks, for tests that need only a valid graph."""
    builder = GraphBuilder(scale_after_normalization, filter_divisor=8)
    builder.add_classifier_head(builder.add_stem(builder.add_preprocessing()), input_size=35)
    return builder.graph
