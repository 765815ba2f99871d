from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from helpers import make_vectors

from probgan_tf.evaluation.metrics.neighbours import compute_squared_radii
from probgan_tf.models import layers
from probgan_tf.runtime import hardware
from probgan_tf.runtime.hardware import ComputeConfig

is_tf32_enabled = tf.config.experimental.tensor_float_32_execution_enabled


@pytest.mark.parametrize(
    ("cpu_flags", "enable_onednn", "precision"),
    [
        ("avx2 avx512_bf16", "1", "bfloat16"),
        ("amx_bf16", "1", "bfloat16"),
        ("avx2 avx512f", "1", "float32"),
        ("avx512_bf16", "0", "float32"),
    ],
)
def test_cpu_uses_bfloat16_only_with_native_support(
    cpu_flags, enable_onednn, precision, tmp_path, monkeypatch
):
    (tmp_path / "cpuinfo").write_text(f"flags\t: fpu {cpu_flags}\n")
    monkeypatch.setattr(hardware, "_CPU_INFO_PATH", tmp_path / "cpuinfo")
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", enable_onednn)
    assert hardware.select_compute_config("auto") == ComputeConfig(precision, use_xla=False)
    assert hardware.select_compute_config("float32").precision == "float32"


@pytest.mark.parametrize(
    ("capability", "replica_count", "expected"),
    [
        ((9, 0), 1, ComputeConfig("bfloat16", use_xla=True)),
        ((7, 5), 1, ComputeConfig("float32", use_xla=True)),
        ((8, 0), 2, ComputeConfig("bfloat16", use_xla=True)),
    ],
)
def test_gpu_compute_config_follows_capability(capability, replica_count, expected, monkeypatch):
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda _: ["gpu"] * replica_count)
    details = {"compute_capability": capability}
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda _: details)
    assert hardware.select_compute_config("auto") == expected


def test_describe_devices_counts_and_names_the_gpus(monkeypatch):
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda _: ["gpu"] * 3)
    details = {"device_name": "NVIDIA H100"}
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda _: details)
    names = [f"/job:localhost/replica:0/task:0/device:GPU:{index}" for index in range(2)]
    assert hardware.describe_devices(names) == "2 GPUs (NVIDIA H100)"


@pytest.mark.parametrize(
    ("has_driver", "visible_devices", "gpus", "expects_warning"),
    [
        (True, "0", [], True),
        (False, "0", [], False),
        (True, "-1", [], False),
        (True, "0", [0], False),
    ],
)
def test_unusable_gpu_logs_a_warning(
    has_driver, visible_devices, gpus, expects_warning, monkeypatch, caplog
):
    monkeypatch.setattr(hardware, "_NVIDIA_DRIVER_PATHS", [Path("." if has_driver else "absent")])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible_devices)
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda _: gpus)
    hardware.warn_if_gpu_is_unusable()
    assert ("make install-cuda" in caplog.text) == expects_warning


def test_disable_tf32_lasts_until_the_last_overlapping_context_exits():
    first, second = hardware.disable_tf32(), hardware.disable_tf32()
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
        assert not is_tf32_enabled()
    assert is_tf32_enabled()


def test_neighbour_distances_are_computed_without_tf32(monkeypatch):
    tf32_states, matmul = [], tf.matmul

    def record_tf32_state(*arguments, **options):
        tf32_states.append(is_tf32_enabled())
        return matmul(*arguments, **options)

    monkeypatch.setattr(tf, "matmul", record_tf32_state)
    tf.config.run_functions_eagerly(True)
    try:
        compute_squared_radii(make_vectors(10, 300))
    finally:
        tf.config.run_functions_eagerly(False)
    assert tf32_states == [False]


def test_correlation_layer_avoids_float32_matmul_on_a_gpu(monkeypatch):
    monkeypatch.setattr(hardware, "has_gpu", lambda: True)
    layer, inputs = layers.CorrelationTransform(), make_vectors().astype("f4")
    layer.build(inputs.shape)
    layer.root.assign(root := make_vectors(3, seed=1).astype("f4"))
    traced = tf.function(layer, autograph=False).get_concrete_function(inputs)
    (matmul,) = (op for op in traced.graph.get_operations() if op.type == "MatMul")
    assert matmul.get_attr("T") == tf.float64
    np.testing.assert_allclose(traced(inputs), inputs @ root, atol=1e-6)
