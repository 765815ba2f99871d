"""Describes the devices, and selects the precision and compiler for them."""

import dataclasses
import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import tensorflow as tf

from probgan_tf.runtime.process_state import share_across_threads

_CPU_INFO_PATH = Path("/proc/cpuinfo")
_NVIDIA_DRIVER_PATHS = (
    Path("/proc/driver/nvidia/version"),
    Path("/usr/lib/wsl/lib/libcuda.so.1"),
)

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class ComputeConfig:
    """The step's compute dtype, and whether XLA compiles it. Weights are always float32."""

    precision: str = "float32"
    use_xla: bool = False

    @property
    def dtype_policy(self) -> str:
        """The name of the Keras dtype policy."""
        return "mixed_bfloat16" if self.precision == "bfloat16" else "float32"


def has_gpu() -> bool:
    """Returns whether a GPU is visible to TensorFlow."""
    return bool(tf.config.get_visible_devices("GPU"))


def list_gpu_indices(device_names: Sequence[str]) -> list[int]:
    """Returns the device index of each GPU among `device_names`."""
    specs = map(tf.DeviceSpec.from_string, device_names)
    return [spec.device_index for spec in specs if spec.device_type == "GPU"]


def describe_devices(device_names: Sequence[str]) -> str:
    """Returns a summary of the local `device_names`, such as "2 GPUs (NVIDIA H100)"."""
    indices = list_gpu_indices(device_names)
    if not indices:
        return "the CPU"
    gpus = tf.config.get_visible_devices("GPU")
    # Logical GPUs may outnumber the physical ones.
    details = (
        tf.config.experimental.get_device_details(gpus[index % len(gpus)]) for index in indices
    )
    models = ", ".join(sorted({detail.get("device_name", "unknown model") for detail in details}))
    return f"{len(indices)} {'GPU' if len(indices) == 1 else 'GPUs'} ({models})"


def warn_if_gpu_is_unusable() -> None:
    """Logs a warning if an NVIDIA driver is installed but TensorFlow finds no GPU."""
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    has_driver = any(path.exists() for path in _NVIDIA_DRIVER_PATHS)
    if has_driver and not is_hidden and not tf.config.list_physical_devices("GPU"):
        _log.warning(
            "An NVIDIA driver is present, but TensorFlow finds no GPU, so this runs on the CPU. "
            "Install the CUDA libraries with `make install-cuda` or `pip install '.[cuda]'`, and "
            "check CUDA_VISIBLE_DEVICES. TF_CPP_MIN_LOG_LEVEL=0 shows TensorFlow's own diagnostics."
        )


@share_across_threads
def disable_tf32() -> Iterator[None]:
    """Disables TensorFloat-32, which rounds GPU matmul inputs to about three decimal digits."""
    was_enabled = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    yield
    tf.config.experimental.enable_tensor_float_32_execution(was_enabled)


def select_compute_config(precision: str) -> ComputeConfig:
    """Returns this machine's fastest config for the `precision` setting."""
    gpus = tf.config.get_visible_devices("GPU")
    if precision == "auto":
        has_bfloat16 = all(map(_gpu_has_bfloat16, gpus)) if gpus else _cpu_has_bfloat16()
        precision = "bfloat16" if has_bfloat16 else "float32"
    # XLA's CPU convolutions are far slower than oneDNN's.
    return ComputeConfig(precision, use_xla=bool(gpus))


def _gpu_has_bfloat16(gpu: tf.config.PhysicalDevice) -> bool:
    details = tf.config.experimental.get_device_details(gpu)
    return bool(details.get("compute_capability", (0, 0)) >= (8, 0))


def _read_cpu_flags() -> set[str]:
    return set(_CPU_INFO_PATH.read_text().split() if _CPU_INFO_PATH.exists() else ())


def _cpu_has_bfloat16() -> bool:
    # Only oneDNN uses the instructions; without it bfloat16 is emulated.
    has_onednn = os.environ.get("TF_ENABLE_ONEDNN_OPTS") != "0"
    return has_onednn and not {"avx512_bf16", "amx_bf16"}.isdisjoint(_read_cpu_flags())


def is_limited_to_avx2() -> bool:
    """Returns whether the networks run on a CPU that has AVX2 but not AVX-512."""
    return not has_gpu() and _read_cpu_flags() & {"avx2", "avx512f"} == {"avx2"}
