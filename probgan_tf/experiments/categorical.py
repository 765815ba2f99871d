"""ProbGAN's Figures 1 and 5, and Theorem 1, on categorical distributions."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image

from probgan_tf.experiments.categorical_dynamics import (
    CATEGORY_COUNT,
    GENERATOR_COUNT,
    GENERATOR_OBJECTIVES,
    MODELS,
    ProblemSetup,
    compute_minimum_distance,
    iterate_posteriors,
    sample_problem,
)
from probgan_tf.experiments.experiment import Experiment, Figures
from probgan_tf.experiments.report import (
    EMPTY_CELL,
    Claim,
    Json,
    Report,
    Verdict,
    format_mean_std,
    format_table,
    select_values,
)
from probgan_tf.experiments.runner import ExperimentRunner
from probgan_tf.inference.figures import create_figure, render_figure

# The keys are stored in the JSON.
_SETUPS = {
    "paper": ProblemSetup(),
    "reachable": ProblemSetup(has_reachable_target=True),
    "symmetric": ProblemSetup(has_symmetric_discriminators=True),
    "inside": ProblemSetup(has_symmetric_discriminators=True, has_reachable_target=True),
    "ideal": ProblemSetup(
        has_symmetric_discriminators=True, has_reachable_target=True, starts_at_target=True
    ),
}
_SETUP_LABELS = {
    "paper": "As published",
    "reachable": "Reachable target",
    "symmetric": "Symmetric discriminators",
    "inside": "Symmetric, reachable target",
    "ideal": "Symmetric, initialised at the target",
}
_CURVE_POINT_COUNT = 40
_CONVERGENCE_TOLERANCE = 0.05  # in L1 distance
_EQUILIBRIUM_TOLERANCE = 1e-3  # in L1 distance

type _Case = tuple[str, str, str]  # setup, objective and model


def _collect_results(runner: ExperimentRunner) -> tuple[Json, Figures]:
    seed_count = runner.select_by_scale(smoke=2, cpu=20, paper=100)
    # The models differ least in the published setup, so its verdicts need the most seeds.
    published_seed_count = runner.select_by_scale(smoke=2, cpu=200, paper=1000)
    iteration_count = runner.select_by_scale(smoke=50, cpu=20_000, paper=100_000)
    log_spaced = np.geomspace(1, iteration_count, _CURVE_POINT_COUNT)
    iterations = np.unique(log_spaced.round().astype(int)).tolist()
    trials: list[Json] = []
    curves, minimum_distances, initial_distances, first_seed_distributions = {}, {}, {}, {}
    for setup in _SETUPS:
        seeds = range(1, 1 + (published_seed_count if setup == "paper" else seed_count))
        problems = [sample_problem(_SETUPS[setup], seed) for seed in seeds]
        targets = np.stack([problem.target for problem in problems])
        minimum_distances[setup] = [
            compute_minimum_distance(problem.target, problem.generators) for problem in problems
        ]
        initial_mixtures = [problem.initial_weights @ problem.generators for problem in problems]
        initial_distances[setup] = np.abs(initial_mixtures - targets).sum(-1).tolist()
        for objective, model in itertools.product(GENERATOR_OBJECTIVES, MODELS):
            mixtures = iterate_posteriors(problems, MODELS[model], objective, iterations)
            distances = np.abs(mixtures - targets[:, None]).sum(-1)
            curves[setup, objective, model] = distances
            first_seed_distributions[setup, objective, model] = mixtures[0, -1], targets[0]
            tags = {"setup": setup, "objective": objective, "model": model}
            trials.append({**tags, "l1": distances[:, -1].tolist()})
    result = {
        "iterations": iteration_count,
        "floors": minimum_distances,
        "initial_distances": initial_distances,
        "trials": trials,
    }
    return result, {
        "distance": _draw_distance_curves(iterations, curves, minimum_distances),
        "example": _draw_final_distributions(first_seed_distributions),
    }


def _draw_distance_curves(
    iterations: Sequence[int], curves: Mapping[_Case, np.ndarray], minimum_distances: Json
) -> Image.Image:
    figure = create_figure(16, 6)
    grid = figure.subplots(len(GENERATOR_OBJECTIVES), len(_SETUPS), sharex=True, sharey="col")
    for row, objective in zip(grid, GENERATOR_OBJECTIVES, strict=True):
        for axes, setup in zip(row, _SETUPS, strict=True):
            for model in MODELS:
                line_format = "--" if model == "B" else "-"  # B's curve overlaps A's
                mean_curve = curves[setup, objective, model].mean(axis=0)
                axes.plot(iterations, mean_curve, line_format, label=model)
            lower_bound = np.mean(minimum_distances[setup])
            axes.axhline(lower_bound, color="black", linestyle=":", label="lower bound")
            axes.set_xscale("log")
        row[0].set_ylabel(f"L1 distance with {objective}")
    for top_axes, bottom_axes, setup in zip(grid[0], grid[-1], _SETUPS, strict=True):
        top_axes.set_title(_SETUP_LABELS[setup], fontsize=9)
        bottom_axes.set_xlabel("Iteration")
    grid[0, 0].legend(fontsize=8, ncols=3)
    figure.suptitle("Distance to the target: mean over seeds")
    return render_figure(figure)


def _draw_final_distributions(
    distributions: Mapping[_Case, tuple[np.ndarray, np.ndarray]],
) -> Image.Image:
    setups = ("paper", "inside")
    figure = create_figure(11, 4.6)
    grid = figure.subplots(len(setups), len(MODELS), sharex=True, sharey="row")
    for row, setup in zip(grid, setups, strict=True):
        for axes, model in zip(row, MODELS, strict=True):
            mixture, target = distributions[setup, "ns", model]
            axes.bar(range(CATEGORY_COUNT), mixture)
            axes.plot(target, "k_", markersize=16, markeredgewidth=2)
            axes.set_title(f"Model {model}", fontsize=10)
        row[0].set_ylabel(_SETUP_LABELS[setup], fontsize=9)
    figure.suptitle("Final distributions with ns on the first seed, with the target in black")
    return render_figure(figure)


def _get_distances(result: Json, setup: str, objective: str, model: str) -> np.ndarray:
    """Returns each seed's final L1 distance to the target."""
    tags = {"setup": setup, "objective": objective, "model": model}
    return np.asarray(select_values(result["trials"], "l1", **tags)[0])


def _compare_with_probgan(result: Json, setup: str, condition: str, model: str) -> Claim:
    differences = [
        _get_distances(result, setup, objective, model)
        - _get_distances(result, setup, objective, "D")
        for objective in GENERATOR_OBJECTIVES
    ]
    return Claim.from_paired_differences(
        f"Figure 5: model D ends closer to the target than model {model}, {condition}",
        "Reduction in L1 distance",
        np.mean(differences, axis=0),
        ".3f",
    )


def _build_claims(result: Json) -> list[Claim]:
    probgan_distances = _get_distances(result, "paper", "ns", "D")
    lower_bounds = np.array(result["floors"]["paper"])
    conditions = {
        "paper": "in the published setup",
        "inside": "with a reachable target and symmetric discriminators",
    }
    drift = {
        model: max(
            _get_distances(result, "ideal", objective, model).max()
            for objective in GENERATOR_OBJECTIVES
        )
        for model in ("A", "D")
    }
    return [
        Claim(
            "Figure 1: model D (ProbGAN) converges to the target",
            "L1 distance in the published setup with `ns`: "
            f"{format_mean_std(probgan_distances, '.2f')}, against a lower bound of "
            f"{format_mean_std(lower_bounds, '.2f')}",
            Verdict.from_condition(np.median(probgan_distances) < _CONVERGENCE_TOLERANCE),
        ),
        *(
            _compare_with_probgan(result, setup, condition, model)
            for setup, condition in conditions.items()
            for model in ("A", "B", "C")
        ),
        Claim.from_paired_differences(
            "Figure 5: model C performs worse with `mm` than with `ns`",
            "Increase in L1 distance with `mm`, in the published setup",
            _get_distances(result, "paper", "mm", "C") - _get_distances(result, "paper", "ns", "C"),
            ".3f",
        ),
        Claim(
            "Theorem 1: with symmetric discriminators, the target is an equilibrium of ProbGAN "
            "but not of Bayesian GAN",
            f"Largest final L1 distance when initialised at the target: {drift['D']:.3f} for "
            f"model D, and {drift['A']:.3f} for model A",
            Verdict.from_condition(drift["D"] < _EQUILIBRIUM_TOLERANCE < drift["A"]),
        ),
    ]


def _build_report(result: Json) -> Report:
    rows = [
        (
            _SETUP_LABELS[setup],
            f"`{objective}`",
            format_mean_std(np.array(result["initial_distances"][setup]), ".3f"),
            *(
                format_mean_std(_get_distances(result, setup, objective, model), ".3f")
                for model in MODELS
            ),
            format_mean_std(np.array(result["floors"][setup]), ".3f"),
            "Only D reaches the target" if setup == "paper" else EMPTY_CELL,
        )
        for setup, objective in itertools.product(_SETUPS, GENERATOR_OBJECTIVES)
    ]
    blocks = [
        "Model A is Bayesian GAN, and model D is ProbGAN. Model B takes only the likelihood from "
        "ProbGAN, and model C takes only the prior. In the published setup, the target and the "
        "discriminators are random. A reachable target is a mixture of the generators. A "
        "symmetric set of discriminators contains the complement of each of its members.",
        "The table gives each model's final L1 distance to the target. The lower bound is the "
        f"smallest distance that any mixture of the {GENERATOR_COUNT} generators can reach. The "
        "paper shows curves, but reports no values.",
        format_table(("Setup", "Objective", "Initial", *MODELS, "Lower bound", "Paper"), rows),
        "Models A and B stay near the uniform mixture of the generators, whatever the target. Our "
        "reachable targets lie close to that mixture, so the small distances of A and B from them "
        "are a property of our setup, and not evidence of learning.",
    ]
    return Report(
        "Categorical distributions: ProbGAN's Figures 1 and 5",
        f"exact updates, {result['iterations']:,} iterations, "
        f"{len(result['floors']['paper'])} seeds for the published setup and "
        f"{len(result['floors']['inside'])} for the others",
        blocks,
        _build_claims(result),
    )


CATEGORICAL = Experiment(_collect_results, _build_report)
