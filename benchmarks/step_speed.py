"""Times the step of bin/train against the same model in PyTorch: `make bench`.

Each round times every implementation once, and the result is the median over the rounds.
"""

import argparse
import functools
import os
import statistics
from collections.abc import Callable
from typing import NamedTuple

from benchmarks import harness, interleaving
from probgan_tf.config.choices import DataKind
from probgan_tf.config.presets import resolve_config
from probgan_tf.data.dataset import Dataset
from probgan_tf.runtime.startup import start_tensorflow
from probgan_tf.training.setup import collect_overrides


class _Model(NamedTuple):
    preset: str
    baseline_flags: tuple[str, ...]
    baselines: tuple[str, ...]


_MODELS = {
    "defaults": _Model("", ("--residual",), ("tuned",)),
    "paper": _Model("paper", (), ("tuned", "published")),
}


def _benchmark_model(name: str, precision: str, python: str, round_count: int) -> None:
    """Prints a table row for the model `name`. `python` runs the baselines."""
    from benchmarks.flops import count_flops_per_step
    from probgan_tf.training.state import build_train_state

    model = _MODELS[name]
    config = resolve_config(*collect_overrides(model.preset, {}), kind=DataKind.IMAGES)
    dataset = Dataset(harness.make_random_images(config.batch_size), DataKind.IMAGES)
    flop_count = count_flops_per_step(config, build_train_state(config, dataset))
    flags = [f"--config={model.preset}", f"--precision={precision}"]
    timers: dict[str, Callable[[], float]] = {
        "ours": functools.partial(harness.time_training_step, *flags, window_steps=8)
    }
    for variant in model.baselines:
        flags = [variant, f"--width={config.width}", *model.baseline_flags]
        if variant == "tuned" and precision == "bfloat16":
            flags.append("--bfloat16")
        timers[variant] = functools.partial(interleaving.time_torch_step, python, *flags)
    durations = interleaving.run_interleaved(timers, round_count)
    seconds = {key: statistics.median(values) for key, values in durations.items()}
    our_seconds, peak_throughput = seconds.pop("ours"), harness.measure_peak_throughput(precision)
    harness.print_table_row(
        name,
        precision,
        f"{flop_count / 1e9:.0f}",
        f"{our_seconds:.3f} s",
        ", ".join(f"{value / our_seconds:.2f}x `{key}`" for key, value in seconds.items()),
        f"{flop_count / our_seconds / peak_throughput:.0%} of {peak_throughput / 1e9:.0f} GFLOP/s",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("torch_python", help="a Python interpreter that has PyTorch")
    parser.add_argument("--models", nargs="+", choices=_MODELS, default=list(_MODELS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--float32", action="store_true", help="skip bfloat16")
    arguments = parser.parse_args()
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    start_tensorflow()
    from probgan_tf.runtime import hardware

    fastest = hardware.select_compute_config("float32" if arguments.float32 else "auto")
    print(f"{harness.read_cpu_name()}, {len(os.sched_getaffinity(0))} cores\n")
    harness.print_table_header(
        "Model", "Precision", "GFLOP", "Our step", "Speed-up", "Fraction of a large matrix product"
    )
    for name in arguments.models:
        for precision in sorted({fastest.precision, "float32"}):
            _benchmark_model(name, precision, arguments.torch_python, arguments.rounds)


if __name__ == "__main__":
    main()
