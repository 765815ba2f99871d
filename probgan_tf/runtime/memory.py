"""Checks memory requirements in advance, and converts failed allocations to LimitError."""

import contextlib
import resource
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

from probgan_tf.errors import LimitError

_CGROUP_LIMIT_PATH = Path("/sys/fs/cgroup/memory.max")


def get_memory_limit() -> int:
    """Returns the bytes that this process may use: the RAM, or a lower container or ulimit cap."""
    limits = [psutil.virtual_memory().total, resource.getrlimit(resource.RLIMIT_AS)[0]]
    with contextlib.suppress(OSError, ValueError):  # no cgroup, or "max"
        limits.append(int(_CGROUP_LIMIT_PATH.read_text()))
    return min(limit for limit in limits if limit > 0)


def require_memory(byte_count: int, operation: str, remedy: str) -> None:
    """Raises LimitError if `byte_count`, a lower bound for `operation`, exceeds the limit."""
    if byte_count > (limit := get_memory_limit()):
        raise LimitError(
            f"{operation} needs at least {byte_count / 1e9:,.1f} GB of memory, but the limit on "
            f"this machine is {limit / 1e9:,.1f} GB. {remedy}"
        )


@contextlib.contextmanager
def explain_out_of_memory() -> Iterator[None]:
    """Converts a failed allocation, on the host or a GPU, to LimitError. Also a decorator."""
    try:
        yield
    except Exception as error:
        tf = sys.modules.get("tensorflow")
        is_tensorflow_error = tf is not None and isinstance(error, tf.errors.ResourceExhaustedError)
        if not (is_tensorflow_error or isinstance(error, MemoryError)):
            raise
        device = "the GPU" if "device:GPU" in str(error) else "this machine"
        raise LimitError(
            f"Out of memory on {device}. Stop other programs that use it, or lower `num`, "
            "`width`, `batch_size` or `fakes_per_generator`. Saved checkpoints are intact."
        ) from error
