"""Times an exported step, alternating with the PyTorch baselines. Needs JAX and PyTorch.

python -m benchmarks.exported.speed DIRECTORY [flags of torch_step.py that describe the same model]

The images are on the device, for the baselines too.
"""

import argparse
import functools
import os
import sys
import timeit
from pathlib import Path

import numpy as np

from benchmarks.exported.exported_run import ExportedRun, ProgramName
from benchmarks.exported.train import ExportedTrainer
from benchmarks.interleaving import run_interleaved, time_torch_step

_STEP_COUNT = 200


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="an export for 32 px RGB images")
    parser.add_argument("--device", default="cuda", help="the PyTorch device of the baselines")
    parser.add_argument("--rounds", type=int, default=3)
    arguments, baseline_flags = parser.parse_known_args()
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # leaves GPU memory for the baselines
    run = ExportedRun.load(arguments.directory)
    shape = run.programs[ProgramName.TRAIN].argument_shapes[0]
    images = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    run_steps = functools.partial(
        ExportedTrainer(run, images, np.zeros(len(images))).run_steps, _STEP_COUNT
    )
    run_steps()  # warm-up
    timers = {"ours": lambda: timeit.timeit(run_steps, number=1) / _STEP_COUNT}
    baseline_flags += [f"--device={arguments.device}", f"--steps={_STEP_COUNT}"]
    for variant in ("tuned", "tuned --bfloat16"):
        timers[variant] = functools.partial(
            time_torch_step, sys.executable, *variant.split(), *baseline_flags
        )
    for name, durations in run_interleaved(timers, arguments.rounds).items():
        minimum, median, maximum = 1000 * np.percentile(durations, [0, 50, 100])
        print(f"{name}: {median:.2f} ms ({minimum:.2f} to {maximum:.2f})")


if __name__ == "__main__":
    main()
