"""Measures time and peak memory on tables that are long, wide or have many categories.

.venv/bin/python -m benchmarks.table_scale
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import harness
from probgan_tf.storage.run_directory import RunDirectory

# The rows, the columns, and the categories of the first column.
_SHAPES = {"long": (1_000_000, 15, 8), "wide": (10_000, 500, 8), "categories": (100_000, 5, 10_000)}
_LOG_INTERVAL = 20
_SAMPLE_COUNT = 10_000


def make_table(row_count: int, column_count: int, category_count: int) -> pd.DataFrame:
    """Returns correlated columns of categories, integers and skewed decimals, in turn."""
    random = np.random.default_rng(0)
    factor, columns = random.normal(size=row_count), {}
    for index in range(column_count):
        values = factor + random.normal(size=row_count)
        if index % 3 == 0:
            codes = pd.qcut(values, 8 if index else category_count, labels=False)
            columns[f"x{index}"] = np.char.add("c", np.asarray(codes, str))
        else:
            columns[f"x{index}"] = (
                (10 * values).astype(int) if index % 3 == 1 else np.exp(values).round(2)
            )
    return pd.DataFrame(columns)


def measure_command(command: str, *arguments: str) -> str:
    """Runs `bin/COMMAND`, and returns its duration and its peak resident memory."""
    start_time = time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(
            [harness.BIN_DIRECTORY / command, *arguments], stdout=log, stderr=log
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            sys.exit(log.read())
    return f"{time.perf_counter() - start_time:.0f} s, {usage.ru_maxrss / 1e6:.1f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", choices=_SHAPES)
    harness.print_table_header("Rows", "Columns", "Categories", "train", "Step", "sample")
    for name in parser.parse_args().shapes or _SHAPES:
        with tempfile.TemporaryDirectory() as directory:
            path, workdir = Path(directory, "table.csv"), Path(directory, "run")
            make_table(*_SHAPES[name]).to_csv(path, index=False)
            schedule = [f"--steps={2 * _LOG_INTERVAL}", f"--log_every={_LOG_INTERVAL}"]
            training = measure_command(
                "train", f"--dataset={path}", f"--workdir={workdir}", *schedule
            )
            step_rate = list(RunDirectory(workdir).read_scalars())[-1][
                "throughput/steps_per_second"
            ]
            flags = [f"--ckpt={workdir}", f"--num={_SAMPLE_COUNT}", f"--out={directory}/x.csv"]
            sizes = (f"{size:,}" for size in _SHAPES[name])
            step = f"{1000 / step_rate:.0f} ms"
            harness.print_table_row(*sizes, training, step, measure_command("sample", *flags))


if __name__ == "__main__":
    main()
