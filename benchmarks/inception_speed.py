"""Times our two Inception implementations against their originals, in interleaved rounds.

    .venv/bin/python -m benchmarks.inception_speed [--timm_python=PYTHON]

By default it compares `inception` with the unmodified graph at TTUR's batch size. It uses the
tests' graph, which has the official structure and random weights. With --timm_python it compares
`inception_torchvision` with timm instead, in both memory layouts.
"""

import argparse
import functools
import importlib
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import harness, interleaving
from probgan_tf.data.blocks import split_batches
from probgan_tf.runtime.startup import start_tensorflow

_IMAGE_COUNT = 100
_TTUR_BATCH_SIZE = 50
_TIMM_SCRIPT = Path(__file__).with_name("timm_inception.py")
_TIMM_LAYOUTS = ("contiguous", "channels_last")
_TIMM_BATCH_SIZES = (1, 8, 32)


def count_flops_per_image(graph_def: Any) -> int:
    """Returns the number of multiplications and additions in the convolutions of `graph_def`."""
    import tensorflow as tf

    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_def)
    return sum(
        2 * op.inputs[1].shape.num_elements() * op.outputs[0].shape[1:3].num_elements()
        for op in graph.get_operations()
        if op.type == "Conv2D"
    )


def _measure_images_per_second(extract_features: Callable[[], np.ndarray]) -> float:
    start_time = time.perf_counter()
    features = extract_features()
    return len(features) / (time.perf_counter() - start_time)


def _measure_timm_images_per_second(
    process: subprocess.Popen[str], layout: str, batch_size: int
) -> float:
    assert process.stdout is not None
    print(layout, batch_size, file=process.stdin, flush=True)
    if not (response := process.stdout.readline()):
        sys.exit(f"{_TIMM_SCRIPT.name} exited with code {process.wait()}.")
    return float(response)


def _measure_median_rates(
    timers: Mapping[str, Callable[[], float]], round_count: int
) -> dict[str, float]:
    """Returns the median images per second of each of `timers`, and prints them as a table."""
    medians = {}
    harness.print_table_header("Implementation", "Images per second", "Range")
    for name, rates in interleaving.run_interleaved(timers, round_count).items():
        medians[name] = statistics.median(rates)
        rate_range = f"{min(rates):.1f} to {max(rates):.1f}"
        harness.print_table_row(name, f"{medians[name]:.1f}", rate_range)
    return medians


def _print_relative_error(name: str, actual: np.ndarray, expected: np.ndarray) -> None:
    relative_error = np.abs(actual - expected).max() / np.abs(expected).max()
    print(f"Largest difference, relative to the largest {name}: {relative_error:.1e}.")


def _compare_with_session(images: np.ndarray, round_count: int) -> None:
    from probgan_tf.evaluation.feature_extractors.inception import build_inception_extractor
    from probgan_tf.evaluation.feature_extractors.inception_graph import build_session_forward

    graph_def = importlib.import_module("tests.fake_inception").build_full_graph()
    run_session = build_session_forward(graph_def)
    extractor = build_inception_extractor(graph_def.SerializeToString())
    batches = split_batches(images, _TTUR_BATCH_SIZE)

    def extract_with_session() -> np.ndarray:
        return np.concatenate([run_session(batch) for batch in batches])

    extract_optimized = functools.partial(extractor.extract_features, [images], len(images), "Ours")
    expected, actual = extract_with_session(), extract_optimized()  # also the warm-up
    timers = {
        "Session": functools.partial(_measure_images_per_second, extract_with_session),
        "Ours": functools.partial(_measure_images_per_second, extract_optimized),
    }
    rates = _measure_median_rates(timers, round_count)
    print(f"\nSpeed-up over the Session: {rates['Ours'] / rates['Session']:.2f}x.")
    gflops = rates["Ours"] * count_flops_per_image(graph_def) / 1e9
    peak_gflops = harness.measure_peak_throughput("float32") / 1e9
    print(f"Direct convolutions at our speed would need {gflops:.0f} GFLOP/s.")
    print(f"Float32 matrix product: {peak_gflops:.0f} GFLOP/s.")
    _print_relative_error("feature", actual, expected)


def _compare_with_timm(
    images: np.ndarray, round_count: int, python: str, batch_sizes: Sequence[int]
) -> None:
    from probgan_tf.evaluation.feature_extractors.registry import load_feature_extractor

    extractor = load_feature_extractor("inception_torchvision")
    extract_optimized = functools.partial(extractor.extract_features, [images], len(images), "Ours")
    features = extract_optimized()  # also the warm-up
    timers = {"Ours": functools.partial(_measure_images_per_second, extract_optimized)}
    with tempfile.TemporaryDirectory() as directory:
        images_path, outputs_path = Path(directory, "images.npy"), Path(directory, "outputs.npz")
        np.save(images_path, images)
        command: list[str | Path] = [python, _TIMM_SCRIPT, images_path, outputs_path]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as process:
            for layout, batch_size in itertools.product(_TIMM_LAYOUTS, batch_sizes):
                timers[f"timm, {layout}, batch size {batch_size}"] = functools.partial(
                    _measure_timm_images_per_second, process, layout, batch_size
                )
            rates = _measure_median_rates(timers, round_count)
        with np.load(outputs_path) as outputs:
            expected = dict(outputs)
    speed_up = rates.pop("Ours") / max(rates.values())
    print(f"\nSpeed-up over timm's fastest configuration: {speed_up:.2f}x.")
    assert extractor.class_weights is not None
    logits = features @ extractor.class_weights + extractor.class_bias
    _print_relative_error("feature", features, expected["features"])
    _print_relative_error("logit", logits, expected["logits"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--timm_python", help="a Python interpreter that has PyTorch and timm")
    parser.add_argument("--timm_batch_sizes", type=int, nargs="+", default=_TIMM_BATCH_SIZES)
    parser.add_argument("--images", type=int, default=_IMAGE_COUNT, help="images per round")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    start_tensorflow()
    images = harness.make_random_images(arguments.images)
    print(f"{harness.read_cpu_name()}, {len(os.sched_getaffinity(0))} cores\n")
    if arguments.timm_python:
        _compare_with_timm(
            images, arguments.rounds, arguments.timm_python, arguments.timm_batch_sizes
        )
    else:
        _compare_with_session(images, arguments.rounds)


if __name__ == "__main__":
    main()
