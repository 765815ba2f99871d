"""Measures the commands' resident memory on large generated data. Linux only.

.venv/bin/python -m benchmarks.memory large_data|long_run|pairwise|evaluations
"""

import argparse
import json
import math
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import harness
from probgan_tf.storage.run_directory import RunDirectory

_IMAGENET_IMAGE_COUNT = 1_281_167
_BYTES_PER_MB = 1e6
_POLL_SECONDS = 0.2

# At each poll, the sizes in /proc/PID/status in MB, and the last logged "step".
type MemoryTrace = list[dict[str, float]]


def trace_memory(directory: Path, command: str, *arguments: str) -> MemoryTrace:
    """Runs `bin/COMMAND` in `directory`, and polls its memory. Exits if the command fails.

    The steps are those of the run in the subdirectory `run`, or 0 if there is none.
    """
    trace, scalars_path = [], RunDirectory(directory / "run").scalars_path
    with subprocess.Popen(
        [harness.BIN_DIRECTORY / command, *arguments], cwd=directory, stdout=subprocess.DEVNULL
    ) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            sizes = {
                field: int(kibibytes) * 1024 / _BYTES_PER_MB
                for field, kibibytes in re.findall(r"(\w+):\s+(\d+) kB", status)
            }
            if "VmRSS" in sizes:  # absent once the process has exited
                trace.append(sizes | {"step": _read_last_logged_step(scalars_path)})
            time.sleep(_POLL_SECONDS)
    if process.returncode:
        raise SystemExit(process.returncode)
    return trace


def _read_last_logged_step(scalars_path: Path) -> int:
    if not scalars_path.exists():
        return 0
    complete_lines = scalars_path.read_text().split("\n")[:-1]
    return int(json.loads(complete_lines[-1])["step"]) if complete_lines else 0


def _get_peak_size(trace: MemoryTrace, field: str = "VmHWM") -> float:
    return max(record[field] for record in trace)


def _format_quarter_medians(trace: MemoryTrace, steps: int) -> str:
    """Returns the median resident size in each quarter of a run of `steps` steps."""
    medians = [
        np.median(
            [
                record["VmRSS"]
                for record in trace
                if math.ceil(4 * record["step"] / steps) == quarter
            ]
        )
        for quarter in (1, 2, 3, 4)
    ]
    return ", ".join(f"{median:,.0f}" for median in medians) + " MB in the run's four quarters"


def _write_images(directory: Path, count: int) -> float:
    """Writes `count` images to data.npz in `directory`, and returns their size in MB."""
    images = np.resize(harness.make_random_images(1000), (count, 32, 32, 3))
    np.savez(directory / "data.npz", images=images)
    return images.nbytes / _BYTES_PER_MB


def measure_large_dataset(directory: Path) -> str:
    """Compares training on a dataset of ImageNet-32's size with training on a small one."""
    os.environ["XDG_CACHE_HOME"] = str(directory)  # so that the unpacked copy is deleted too
    flags = ("--dataset=data.npz", "--width=32", "--steps=200")
    _write_images(directory, 1000)
    small_trace = trace_memory(directory, "train", *flags, "--workdir=small")
    data_size = _write_images(directory, _IMAGENET_IMAGE_COUNT)
    large_trace = trace_memory(directory, "train", *flags, "--workdir=large")
    total_increase, anonymous_increase = (
        _get_peak_size(large_trace, field) - _get_peak_size(small_trace, field)
        for field in ("VmHWM", "RssAnon")
    )
    return (
        f"{data_size:,.0f} MB of images add {total_increase:,.0f} MB "
        f"({total_increase / data_size:.2f}x) to the model's {_get_peak_size(small_trace):,.0f} "
        f"MB. Excluding reclaimable page cache, they add {anonymous_increase:,.0f} MB."
    )


def measure_long_run(directory: Path) -> str:
    """Checks for a leak in a run with many steps, checkpoints and previews."""
    steps = 20_000
    np.save(directory / "data.npy", harness.make_random_images(500, image_size=8))
    flags = ("--config=smoke", "--dataset=data.npy", "--workdir=run", f"--steps={steps}")
    intervals = ("--log_every=20", "--checkpoint_every=100", "--sample_every=100")
    return _format_quarter_medians(trace_memory(directory, "train", *flags, *intervals), steps)


def measure_pairwise_metrics(directory: Path) -> str:
    """Measures all metrics on two sets of the size of the standard Inception features."""
    for seed, file_name in enumerate(("samples.npy", "reference.npy")):
        vectors = np.random.default_rng(seed).standard_normal((50_000, 2048), np.float32)
        np.save(directory / file_name, vectors)
    start_time = time.perf_counter()
    trace = trace_memory(
        directory, "evaluate", "--samples=samples.npy", "--reference=reference.npy"
    )
    return f"a peak of {_get_peak_size(trace):,.0f} MB, in {time.perf_counter() - start_time:.0f} s"


def measure_periodic_evaluation(directory: Path) -> str:
    """Checks for a leak in a run that evaluates at every step."""
    steps = 32
    _write_images(directory, 1000)
    flags = ("--config=smoke", "--dataset=data.npz", "--workdir=run", f"--steps={steps}")
    evaluation = ("--eval_every=1", "--eval_num=100", "--features=resnet18")
    return _format_quarter_medians(trace_memory(directory, "train", *flags, *evaluation), steps)


_CASES = {
    "large_data": measure_large_dataset,
    "long_run": measure_long_run,
    "pairwise": measure_pairwise_metrics,
    "evaluations": measure_periodic_evaluation,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=_CASES)
    case = parser.parse_args().case
    with tempfile.TemporaryDirectory() as directory:
        print(f"{case}: {_CASES[case](Path(directory))}")


if __name__ == "__main__":
    main()
