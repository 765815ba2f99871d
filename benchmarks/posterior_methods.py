"""Compares the Bayesian methods with a plain GAN ensemble, where a posterior should help.

    .venv/bin/python -m benchmarks.posterior_methods rare_modes long_run uncertainty
    .venv/bin/python -m benchmarks.posterior_methods few_images --images=train.npz --set width=16

Each method selects its learning rate from the same grid on the tuning seeds, and then trains on
the reported seeds. A seed fixes the data and the run, so the differences from `gan` are paired.
Results are cached in --workdir, so an interrupted comparison resumes.
"""

import argparse
import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks import harness
from benchmarks.posterior_cases import CASES, PIXEL_FEATURES, Scores, Trial
from probgan_tf.config.choices import DataKind, MethodName
from probgan_tf.config.presets import resolve_config
from probgan_tf.errors import DivergenceError
from probgan_tf.experiments.report import compute_mean_interval
from probgan_tf.runtime.startup import start_tensorflow
from probgan_tf.storage.files import hash_value

_BASELINE = MethodName.GAN.value
_METHODS = (_BASELINE, MethodName.BGAN.value, MethodName.PROBGAN_PSA.value)
_CONFIDENCE_LEVEL = 0.95


def compute_paired_interval(
    values: Sequence[float], baseline_values: Sequence[float]
) -> tuple[float, float]:
    """Returns the mean paired difference, and the half-width of its 95% Student's t interval."""
    return compute_mean_interval(np.subtract(values, baseline_values), _CONFIDENCE_LEVEL)


def _load_or_measure(case_name: str, trial: Trial, workdir: Path) -> Scores:
    record = {"case": case_name} | dataclasses.asdict(trial)
    path = workdir / f"{case_name}-{hash_value(json.dumps(record, sort_keys=True))}.json"
    if not path.exists():
        scores = CASES[case_name].measure(trial)
        workdir.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(record | {"scores": scores}))
    return dict(json.loads(path.read_text())["scores"])


def measure_method(
    case_name: str, method: str, arguments: argparse.Namespace
) -> tuple[float, list[Scores]]:
    """Returns the tuned learning rate of `method`, and its scores on each reported seed."""
    case = CASES[case_name]
    settings = {**case.settings, **dict(item.split("=", 1) for item in arguments.set)}
    settings["method"] = method
    image_options = (arguments.images, arguments.features) if case.kind is DataKind.IMAGES else ()

    def measure_seeds(learning_rate: float, seeds: list[int]) -> list[Scores]:
        trials = (
            Trial(seed, settings | {"learning_rate": learning_rate}, *image_options)
            for seed in seeds
        )
        return [_load_or_measure(case_name, trial, arguments.workdir) for trial in trials]

    def compute_tuning_error(learning_rate: float) -> float:
        try:
            all_scores = measure_seeds(learning_rate, arguments.tuning_seeds)
        except DivergenceError:
            return np.inf
        return float(np.mean([next(iter(scores.values())) for scores in all_scores]))

    default_rate = resolve_config(settings, kind=case.kind).learning_rate
    rates = [factor * default_rate for factor in arguments.rate_factors]
    best_rate = min(rates, key=compute_tuning_error) if len(rates) > 1 else rates[0]
    return best_rate, measure_seeds(best_rate, arguments.seeds)


def compare_methods(case_name: str, arguments: argparse.Namespace) -> None:
    """Prints each method's mean scores, and their paired differences from the baseline's."""
    rates, scores = {}, {}
    for method in _METHODS:
        rates[method], scores[method] = measure_method(case_name, method, arguments)
    print(f"\n{case_name}: means, with the difference from {_BASELINE} and its 95% interval\n")
    harness.print_table_header("Score", *_METHODS)
    harness.print_table_row("learning rate", *(f"{rate:g}" for rate in rates.values()))
    for name in scores[_BASELINE][0]:
        values = {method: [entry[name] for entry in scores[method]] for method in _METHODS}
        cells = [f"{np.mean(values[_BASELINE]):.3f}"]
        for method in _METHODS[1:]:
            difference, half_width = compute_paired_interval(values[method], values[_BASELINE])
            cells.append(f"{np.mean(values[method]):.3f} ({difference:+.3f} ± {half_width:.3f})")
        harness.print_table_row(name, *cells)


def parse_arguments(argv: Sequence[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="+", choices=list(CASES))
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    parser.add_argument("--tuning_seeds", type=int, nargs="+", default=[100, 101])
    parser.add_argument(
        "--rate_factors",
        type=float,
        nargs="+",
        default=[0.5, 1, 2],
        help="The tuning grid, as multiples of the default learning rate.",
    )
    parser.add_argument("--images", default="cifar10", help="The dataset of the image cases.")
    parser.add_argument(
        "--features", default="resnet18", help=f"A feature extractor, or {PIXEL_FEATURES}."
    )
    parser.add_argument("--set", nargs="+", default=[], metavar="SETTING=VALUE")
    parser.add_argument("--workdir", type=Path, default=Path("runs/posterior_methods"))
    arguments = parser.parse_args(argv)
    if len(set(arguments.seeds)) < max(2, len(arguments.seeds)):
        parser.error(f"--seeds must be two or more distinct seeds, but got {arguments.seeds}.")
    if shared_seeds := set(arguments.seeds) & set(arguments.tuning_seeds):
        parser.error(f"--seeds and --tuning_seeds must be disjoint, but share {shared_seeds}.")
    if invalid_items := [item for item in arguments.set if "=" not in item]:
        parser.error(f"--set takes SETTING=VALUE, but got {invalid_items}.")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    start_tensorflow()
    for case_name in arguments.cases:
        compare_methods(case_name, arguments)


if __name__ == "__main__":
    main()
