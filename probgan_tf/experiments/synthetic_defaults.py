"""The data and metrics of ProbGAN's Table 2, with our default networks and settings."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from probgan_tf.config.choices import MethodName, ObjectiveName
from probgan_tf.experiments import Scale
from probgan_tf.experiments.experiment import Experiment, Figures
from probgan_tf.experiments.mode_trials import (
    MODE_COUNT,
    average_metric,
    build_mode_trial,
    draw_hit_sets,
    format_mode_counts,
    format_mode_table,
)
from probgan_tf.experiments.report import (
    Claim,
    Json,
    Report,
    Verdict,
    format_seed_count,
    format_tuning_note,
    list_distinct_values,
    select_values,
)
from probgan_tf.experiments.runner import TUNING_SEED, ExperimentRunner


def _list_cases(runner: ExperimentRunner) -> list[tuple[str, str]]:
    """Returns the pairs of objective and method. At `cpu` scale, `mm` has only the default one."""
    if runner.scale == Scale.SMOKE:
        return [("mm", "probgan_psa"), ("ns", "gan"), ("ns", "probgan_psa")]
    return [
        (objective, method)
        for objective, method in itertools.product(ObjectiveName, MethodName)
        if runner.scale == Scale.PAPER or objective != "mm" or method == "probgan_psa"
    ]


def _collect_results(runner: ExperimentRunner) -> tuple[Json, Figures]:
    settings = runner.select_by_scale(
        smoke={"config": "smoke", "steps": 20},
        cpu={"steps": 12_000, "sample_every": 12_000, "posterior_samples": 0},
        paper={"steps": 60_000, "sample_every": 60_000, "posterior_samples": 0},
    )
    cases = _list_cases(runner)
    best_settings, tuning_results = runner.tune_learning_rates(
        {
            method: build_mode_trial(runner, settings, method, "ns", TUNING_SEED)
            for objective, method in cases
            if objective == "ns"
        },
        runner.select_by_scale(smoke=[], cpu=[1e-3, 2e-3, 4e-3], paper=[]),
        sort_key=lambda result: (-result["covered_modes"], result["hit_distance"] or math.inf),
    )
    seeds = runner.select_by_scale(smoke=[1], cpu=[1, 2, 3], paper=[1, 2, 3])
    trials = [
        build_mode_trial(runner, {**settings, **best_settings[method]}, method, objective, seed)
        for seed, (objective, method) in itertools.product(seeds, cases)
    ]
    result = {
        "settings": settings,
        "rates": best_settings,
        "tuning": tuning_results,
        "trials": runner.run_trials(trials),
    }
    return result, draw_hit_sets(runner, trials)


def _build_claims(trials: Sequence[Json]) -> list[Claim]:
    mode_counts = select_values(trials, "covered_modes", method="probgan_psa", objective="mm")
    gan_trials = [trial for trial in trials if trial["method"] == "gan"]
    objectives = list_distinct_values(gan_trials, "objective")
    objective_names = ", ".join(f"`{name}`" for name in objectives)
    gan_distances = average_metric(trials, "hit_distance", ["gan"], objectives)
    probgan_distances = average_metric(trials, "hit_distance", ["probgan_psa"], objectives)
    with np.errstate(invalid="ignore"):  # a run without hits has an infinite hit distance
        distance_reductions = gan_distances - probgan_distances
    return [
        Claim(
            "With our defaults and `mm`, ProbGAN-PSA covers all ten modes",
            f"Covered modes by seed: {format_mode_counts(trials, 'probgan_psa', 'mm')}",
            Verdict.from_condition(mode_counts.min() == MODE_COUNT, mode_counts),
        ),
        Claim.from_paired_differences(
            "With our defaults, ProbGAN-PSA has a lower hit distance than `gan`",
            f"Reduction in hit distance, on average over {objective_names}",
            distance_reductions,
            ".2f",
        ),
    ]


def _build_report(result: Json) -> Report:
    trials, settings = result["trials"], result["settings"]
    blocks = [
        "These runs use our networks and additions, so they do not test the paper's claims. If a "
        "seed misses a mode, the cover error is ∞ and the brackets give the mean over the covered "
        "modes.",
        format_tuning_note(result["tuning"], result["rates"]),
        format_mode_table(trials, include_paper=False),
    ]
    return Report(
        "Synthetic modes with our defaults",
        f"{settings.get('config', 'default')} networks, {settings['steps']:,} steps, "
        f"{format_seed_count(trials)}",
        blocks,
        _build_claims(trials),
    )


SYNTHETIC_DEFAULTS = Experiment(_collect_results, _build_report)
