"""ProbGAN's Table 2 and Figure 2, on the networks and settings of its Appendix B.2."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence

import numpy as np

from probgan_tf.config.choices import MethodName, ObjectiveName
from probgan_tf.evaluation.synthetic import get_paper_metrics
from probgan_tf.experiments.experiment import Experiment, Figures
from probgan_tf.experiments.method_groups import (
    MINIMAX_OBJECTIVES,
    OPTIMIZATION_BASED_METHODS,
    PROBABILISTIC_METHODS,
    compute_minimax_contrast,
)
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
    list_distinct_values,
    select_values,
)
from probgan_tf.experiments.runner import ExperimentRunner

_COVER_ERROR = "cover_error_of_covered"


def _collect_results(runner: ExperimentRunner) -> tuple[Json, Figures]:
    settings = runner.select_by_scale(
        smoke={"config": "smoke", "steps": 20},
        cpu={"config": "paper", "steps": 2000, "posterior_samples": 0},
        paper={"config": "paper", "steps": 20_000, "posterior_samples": 0},
    )
    methods = runner.select_by_scale(
        smoke=["gan", "probgan_psa"], cpu=list(MethodName), paper=list(MethodName)
    )
    objectives = runner.select_by_scale(smoke=["ns"], cpu=["mm", "ns"], paper=list(ObjectiveName))
    seeds = runner.select_by_scale(smoke=[1], cpu=[1], paper=[1, 2, 3])
    trials = [
        build_mode_trial(runner, settings, method, objective, seed)
        for seed, objective, method in itertools.product(seeds, objectives, methods)
    ]
    result = {"settings": settings, "trials": runner.run_trials(trials)}
    return result, draw_hit_sets(runner, trials)


def _average_published_metric(key: str, methods: Sequence[str], objectives: Sequence[str]) -> float:
    """Returns Table 2's mean of the metric `key` over `methods` and `objectives`."""
    cases = itertools.product(methods, objectives)
    return float(np.mean([get_paper_metrics(*case)[key] for case in cases]))


def _build_group_claims(trials: Sequence[Json], objectives: Sequence[str]) -> list[Claim]:
    """Compares the probabilistic methods with GAN and MGAN, on average over `objectives`."""

    def compute_increases(key: str) -> tuple[np.ndarray, float]:
        """Returns the probabilistic methods' excess in `key`, for each seed and in Table 2."""
        return (
            average_metric(trials, key, PROBABILISTIC_METHODS, objectives)
            - average_metric(trials, key, OPTIMIZATION_BASED_METHODS, objectives),
            _average_published_metric(key, PROBABILISTIC_METHODS, objectives)
            - _average_published_metric(key, OPTIMIZATION_BASED_METHODS, objectives),
        )

    ratio_increases, published_ratio_increase = compute_increases("hit_ratio")
    distance_increases, published_distance_increase = compute_increases("hit_distance")
    cover_error_increases, _ = compute_increases(_COVER_ERROR)  # the estimators differ
    return [
        Claim.from_paired_differences(
            "Table 2: the probabilistic methods have a higher hit ratio than GAN and MGAN "
            f"(by {published_ratio_increase:.2f})",
            "Gain in hit ratio",
            ratio_increases,
            ".3f",
            effect_size=published_ratio_increase,
        ),
        Claim.from_paired_differences(
            "Table 2: the probabilistic methods have a lower hit distance "
            f"(by {-published_distance_increase:.0f})",
            "Reduction in hit distance",
            -distance_increases,
            ".2f",
            effect_size=-published_distance_increase,
        ),
        Claim.from_paired_differences(
            "Table 2: the probabilistic methods cover each mode more uniformly",
            "Reduction in cover error on the covered modes",
            -cover_error_increases,
            ".2f",
        ),
    ]


def _build_mode_count_claim(trials: Sequence[Json]) -> Claim:
    probgan_counts = select_values(trials, "covered_modes", method="probgan_psa", objective="mm")
    bgan_counts = select_values(trials, "covered_modes", method="bgan", objective="mm")
    return Claim(
        "Figure 2: with `mm`, ProbGAN-PSA covers all ten modes and Bayesian GAN does not",
        f"Covered modes by seed: {format_mode_counts(trials, 'probgan_psa', 'mm')} for "
        f"ProbGAN-PSA, and {format_mode_counts(trials, 'bgan', 'mm')} for Bayesian GAN",
        Verdict.from_condition(
            probgan_counts.min() == MODE_COUNT and bgan_counts.min() < MODE_COUNT,
            [probgan_counts, bgan_counts],
        ),
    )


def _get_cover_errors(trials: Sequence[Json], method: str, objective: str) -> np.ndarray:
    return select_values(trials, _COVER_ERROR, method=method, objective=objective)


def _build_minimax_claim(trials: Sequence[Json], objectives: Sequence[str]) -> Claim:
    minimax_objectives = [name for name in objectives if name in MINIMAX_OBJECTIVES]
    return Claim.from_paired_differences(
        "Sections 5.1 and 5.2: minimax objectives degrade Bayesian GAN more than ProbGAN-PSA",
        "Increase in Bayesian GAN's excess cover error with "
        + " and ".join(f"`{name}`" for name in minimax_objectives),
        compute_minimax_contrast(functools.partial(_get_cover_errors, trials), objectives),
        ".2f",
    )


def _build_wgan_claim(trials: Sequence[Json], objectives: Sequence[str]) -> Claim:
    statement = "Table 2: with `wgan`, ProbGAN-PSA has a lower cover error than Bayesian GAN"
    if "wgan" not in objectives:
        return Claim(statement, "Not measured: `wgan` needs the `paper` scale", Verdict.UNTESTABLE)
    return Claim.from_paired_differences(
        statement,
        "Reduction in cover error on the covered modes",
        _get_cover_errors(trials, "bgan", "wgan")
        - _get_cover_errors(trials, "probgan_psa", "wgan"),
        ".2f",
    )


def _assess_training_length(trials: Sequence[Json], objectives: Sequence[str]) -> tuple[bool, str]:
    """Returns whether the runs are long enough for a verdict, and a paragraph that says why."""
    ratios = [
        select_values(trials, "hit_ratio", method=method, objective=objective)
        for method, objective in itertools.product(OPTIMIZATION_BASED_METHODS, objectives)
    ]
    ratio = np.nanmean(ratios)
    published_ratio = _average_published_metric("hit_ratio", OPTIMIZATION_BASED_METHODS, objectives)
    is_sufficient = bool(ratio >= published_ratio)
    conclusion = "support verdicts" if is_sufficient else "are too short for any verdict"
    return is_sufficient, (
        "The paper does not state its number of steps. We give verdicts only if GAN and MGAN have "
        f"reached their published mean hit ratio for these objectives, {published_ratio:.3f}. They "
        f"reach {ratio:.3f}, so these runs {conclusion}."
    )


def _build_report(result: Json) -> Report:
    trials, settings = result["trials"], result["settings"]
    objectives = list_distinct_values(trials, "objective")
    blocks = [
        f"Every method uses the `{settings['config']}` preset, with no tuning of its own. If a "
        "seed misses a mode, the cover error is ∞ and the brackets give the mean over the covered "
        "modes, as in Table 2. The paper does not specify its estimator, so the two cover errors "
        "are comparable only in how they rank the methods.",
        format_mode_table(trials, include_paper=True),
    ]
    claims = [Claim("Table 2", "Only some methods were run", Verdict.UNTESTABLE)]
    if len(list_distinct_values(trials, "method")) == len(MethodName):
        claims = [
            *_build_group_claims(trials, objectives),
            _build_mode_count_claim(trials),
            _build_minimax_claim(trials, objectives),
            _build_wgan_claim(trials, objectives),
        ]
        is_length_sufficient, length_note = _assess_training_length(trials, objectives)
        blocks.append(length_note)
        if not is_length_sufficient:
            claims = [dataclasses.replace(claim, verdict=Verdict.UNTESTABLE) for claim in claims]
    return Report(
        "Synthetic modes: ProbGAN's Table 2",
        f"the `{settings['config']}` preset, {settings['steps']:,} steps, "
        f"{format_seed_count(trials)}",
        blocks,
        claims,
    )


SYNTHETIC = Experiment(_collect_results, _build_report)
