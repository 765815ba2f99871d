"""Times implementations in alternation. It needs only the standard library."""

import json
import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path


def time_torch_step(python: str, *arguments: str) -> float:
    """Returns the seconds per step of torch_step.py with `arguments`, run by `python`."""
    command = [python, "-m", "benchmarks.torch_step", *arguments]
    output = subprocess.check_output(command, cwd=Path(__file__).parent.parent)
    return float(json.loads(output)["seconds_per_step"])


def run_interleaved[Key](
    timers: Mapping[Key, Callable[[], float]], round_count: int
) -> dict[Key, list[float]]:
    """Returns `round_count` results of each of `timers`.

    Every round calls each timer once, so a change in the machine's load affects them all alike.
    """
    durations: dict[Key, list[float]] = {key: [] for key in timers}
    for _ in range(round_count):
        for key, timer in timers.items():
            durations[key].append(timer())
    return durations
