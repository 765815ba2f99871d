"""Runs and times the commands in subprocesses, and prints the results as Markdown tables."""

import re
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np

from probgan_tf.runtime.startup import start_tensorflow
from probgan_tf.storage.run_directory import RunDirectory

BIN_DIRECTORY = Path(__file__).absolute().parent.parent / "bin"
_TIMED_WINDOW_COUNT = 3
_MATMUL_SIZE = 4096


def run_command(command: str, *arguments: str) -> float:
    """Runs `bin/COMMAND`, and returns its seconds including start-up. Exits if it fails."""
    start_time = time.perf_counter()
    result = subprocess.run([BIN_DIRECTORY / command, *arguments], capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    return time.perf_counter() - start_time


def make_random_images(count: int, image_size: int = 32) -> np.ndarray:
    """Returns `count` uint8 RGB images of uniform noise, the same on every call."""
    shape = (count, image_size, image_size, 3)
    return np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)


def read_step_times(workdir: Path) -> dict[int, float]:
    """Returns the seconds from the start of a run's TensorBoard log to each logged step."""
    start_tensorflow()  # sets the log level before the loader imports TensorFlow
    from tensorboard.backend.event_processing.event_file_loader import EventFileLoader

    (path,) = RunDirectory(workdir).tensorboard_directory.iterdir()
    first_event, *events = EventFileLoader(str(path)).Load()
    return {event.step: event.wall_time - first_event.wall_time for event in events}


def time_training_step(*flags: str, window_steps: int, image_size: int = 32) -> float:
    """Returns the seconds per step of `bin/train` with `flags`, including input and logging.

    The result is the median over several windows of `window_steps` steps.
    """
    # The first window is a warm-up. The last step saves a checkpoint, so it is not timed either.
    window_ends = [window_steps * (index + 1) for index in range(_TIMED_WINDOW_COUNT + 1)]
    with tempfile.TemporaryDirectory() as directory:
        data_path, workdir = Path(directory, "data.npz"), Path(directory, "run")
        images = make_random_images(1000, image_size)
        np.savez(data_path, images=images, labels=np.arange(len(images)) % 10)
        schedule = [f"--log_every={window_steps}", f"--steps={window_ends[-1] + 1}"]
        run_command("train", f"--dataset={data_path}", f"--workdir={workdir}", *schedule, *flags)
        step_times = read_step_times(workdir)
    return float(np.median(np.diff([step_times[step] for step in window_ends]))) / window_steps


def measure_peak_throughput(dtype: str) -> float:
    """Returns the FLOP/s of a large `dtype` matrix product. Call `start_tensorflow` first."""
    import tensorflow as tf

    matrix = tf.cast(tf.random.normal([_MATMUL_SIZE, _MATMUL_SIZE]), dtype)
    matmul = tf.function(tf.matmul)
    durations = timeit.repeat(lambda: matmul(matrix, matrix).numpy(), number=1, repeat=8)
    return 2 * _MATMUL_SIZE**3 / min(durations)


def read_cpu_name() -> str:
    """Returns the CPU's model name and family. Linux only."""
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    return f"{fields.get('model name', 'Unknown CPU')} (family {fields.get('cpu family', '?')})"


def print_table_header(*columns: str) -> None:
    print_table_row(*columns)
    print("|---" * len(columns) + "|")


def print_table_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
