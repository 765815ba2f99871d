from functools import partial

import numpy as np
import pytest
import tensorflow as tf

from probgan_tf.models import layers
from probgan_tf.models.layers import WeightLayout
from probgan_tf.runtime import hardware


@pytest.mark.parametrize("image_size", [1, 6, 7])
def test_max_pool_gpu_implementation_matches_cpu(image_size, monkeypatch):
    inputs = tf.random.stateless_normal([2, image_size, image_size, 3], [0, image_size])
    expected = layers.MaxPool()(inputs)
    monkeypatch.setattr(hardware, "has_gpu", lambda: True)
    np.testing.assert_array_equal(layers.MaxPool()(inputs), expected)


@pytest.mark.parametrize("member_count", [1, 3])
def test_batch_norm_standardises_each_member(member_count):
    batch = np.random.default_rng(0).normal(2, 3, (member_count, 4, 5, 5, 2)).astype(np.float32)
    reduction = {"axis": (1, 2, 3), "keepdims": True}
    expected = (batch - batch.mean(**reduction)) / batch.std(**reduction)
    layer = layers.EnsembleBatchNorm(WeightLayout.create_per_member(member_count))
    outputs = layer(batch.reshape(-1, 5, 5, 2), training=True)
    np.testing.assert_allclose(outputs.numpy().reshape(batch.shape), expected, atol=1e-4)


@pytest.mark.parametrize("smooth", [True, False])
def test_smooth_upsampling_maps_constant_input_to_constant_output(smooth):
    layer = layers.EnsembleConv2DTranspose(
        WeightLayout.create_per_member(1), 3, 1.0, seed=0, colouring_exponent=0, smooth=smooth
    )
    interior = layer(tf.ones([1, 6, 6, 2])).numpy()[0, 1:-1, 1:-1]
    assert (np.ptp(interior, axis=(0, 1)).max() < 1e-5) == smooth


@pytest.mark.parametrize(
    ("cpu_flags", "training", "units", "is_winograd"),
    [
        ("avx2", True, 64, True),
        ("avx2", False, 64, False),
        ("avx2", True, 8, False),
        ("avx2 avx512f", True, 64, False),
    ],
)
def test_only_wide_training_convolutions_on_avx2_use_winograd(
    cpu_flags, training, units, is_winograd, monkeypatch
):
    monkeypatch.setattr(hardware, "_read_cpu_flags", lambda: set(cpu_flags.split()))
    layer = layers.EnsembleConv2D(WeightLayout.create_per_member(1), units, 0.05, seed=0)
    inputs = tf.random.stateless_normal([2, 8, 8, 32], [0, 0])
    function = tf.function(
        partial(layer, training=training), autograph=False
    ).get_concrete_function(inputs)
    has_native_op = any(op.type == "Conv2D" for op in function.graph.get_operations())
    assert has_native_op != is_winograd
    np.testing.assert_allclose(function(inputs), layer(inputs), atol=1e-4)


@pytest.mark.parametrize("image_size", [5, 8])
@pytest.mark.parametrize(
    ("layer_type", "options"),
    [
        (layers.EnsembleDense, {}),
        (layers.EnsembleConv2D, {}),
        (layers.EnsembleStridedConv2D, {}),
        (layers.EnsembleConv2DTranspose, {"colouring_exponent": 0, "smooth": False}),
    ],
)
def test_declared_output_shape_matches_output(layer_type, options, image_size):
    layer = layer_type(WeightLayout.create_per_member(2), 5, 1.0, seed=0, **options)
    shape = (4, image_size, image_size, 3)
    assert layer(tf.ones(shape)).shape == layer.compute_output_shape(shape)
