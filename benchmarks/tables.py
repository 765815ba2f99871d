"""Trains on a table with the defaults, and compares the samples with those of baselines.

    .venv/bin/python -m benchmarks.tables TRAIN.csv HELD_OUT.csv --target=income --seeds 1 2 3

Each `--variant=name=value,...` adds a run with other settings. With `--ctgan=PYTHON`, that
interpreter trains the `ctgan` package for as long as the defaults took.
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import pandas as pd

import probgan_tf
from benchmarks import table_baselines
from benchmarks.table_baselines import SAMPLE_COUNT
from probgan_tf.data.readers.table_files import read_table_file
from probgan_tf.runtime.startup import start_tensorflow

_MAX_REPEAT_COUNT = 5  # of the evaluation, with new samples, on a table of few rows
_SMALL_ROW_COUNT = 1000


def print_scores(
    arguments: argparse.Namespace, samples: pd.DataFrame, row_count: int, **details: Any
) -> None:
    """Prints one line of JSON with `details` and the metrics of `samples`."""
    subsets = [samples]
    if row_count < _SMALL_ROW_COUNT:
        subsets = [samples[index::_MAX_REPEAT_COUNT] for index in range(_MAX_REPEAT_COUNT)]
    options = {"held_out": arguments.held_out, "target": arguments.target}
    results = [probgan_tf.score(rows, arguments.train, **options)["table"] for rows in subsets]
    for key in ("samples", "real"):
        scores = pd.DataFrame([result[key] for result in results])
        scores["lost_categories"] = scores["lost_categories"].map(len)
        details[key] = scores.mean(numeric_only=True).round(4).to_dict()
    print(json.dumps(details), flush=True)


def run_seed(arguments: argparse.Namespace, seed: int, directory: Path) -> None:
    """Trains and evaluates the defaults. The first seed also has the variants and baselines."""
    frame, _ = read_table_file(Path(arguments.train))
    is_first_seed, durations = seed == arguments.seeds[0], []
    for index, variant in enumerate(["", *(arguments.variant if is_first_seed else ())]):
        settings: dict[str, Any] = dict(item.split("=") for item in variant.split(",") if item)
        start_time, workdir = time.perf_counter(), directory / str(index)
        run = probgan_tf.train(
            arguments.train, workdir=workdir, seed=seed, progress=False, **settings
        )
        durations.append(round(time.perf_counter() - start_time, 1))
        samples, name = run.sample(SAMPLE_COUNT, seed=seed).examples, variant or "defaults"
        print_scores(arguments, samples, len(frame), model=name, seed=seed, seconds=durations[-1])
    if not is_first_seed:
        return
    samples = table_baselines.sample_gaussian_mixture(frame, SAMPLE_COUNT, seed)
    print_scores(arguments, samples, len(frame), model="gaussian mixture", seed=seed)
    if arguments.ctgan:
        training_path, output_path = directory / "train.csv", directory / "ctgan.csv"
        frame.to_csv(training_path, index=False)
        command = [table_baselines.__file__, training_path, output_path, durations[0], seed]
        timing = json.loads(subprocess.check_output([arguments.ctgan, *map(str, command)]))
        print_scores(arguments, pd.read_csv(output_path), len(frame), model="ctgan", **timing)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train")
    parser.add_argument("held_out")
    parser.add_argument("--target", default="")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--variant", action="append", default=[])
    parser.add_argument("--ctgan", metavar="PYTHON")
    arguments = parser.parse_args()
    start_tensorflow()
    for seed in arguments.seeds:
        with tempfile.TemporaryDirectory() as directory:
            run_seed(arguments, seed, Path(directory))


if __name__ == "__main__":
    main()
