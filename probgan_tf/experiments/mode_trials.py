"""Trials on the data of ProbGAN's Eq. 10, with their table and their plots of the hit sets."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from probgan_tf.config.choices import DataKind, MethodName, ObjectiveName
from probgan_tf.evaluation.metrics.modes import Projection, compute_mode_scores, project_onto_modes
from probgan_tf.evaluation.plots import plot_hit_set
from probgan_tf.evaluation.synthetic import get_paper_metrics
from probgan_tf.experiments.experiment import Figures
from probgan_tf.experiments.report import (
    DIVERGED_CELL,
    Json,
    format_mean_std,
    format_table,
    list_distinct_values,
    select_values,
)
from probgan_tf.experiments.runner import ExperimentRunner
from probgan_tf.experiments.trial import Trial
from probgan_tf.inference.figures import create_figure, render_figure
from probgan_tf.storage.array_groups import ArrayGroup

MODE_COUNT = 10
_PLOTTED_SAMPLE_COUNT = 4000


def build_mode_trial(
    runner: ExperimentRunner, settings: Json, method: str, objective: str, seed: int
) -> Trial:
    """Returns a trial in which `seed` determines both the data and the run."""
    tags = {"method": method, "objective": objective, "seed": seed}
    options = {"num": runner.select_by_scale(smoke=2000, cpu=50_000, paper=50_000)}
    trial_settings = {**settings, **tags, "data_seed": seed}
    return Trial(tags, DataKind.VECTORS, trial_settings, _measure_mode_metrics, options)


def _measure_mode_metrics(trial: Trial, directory: Path) -> dict[str, Any]:
    run = trial.train(directory)
    samples = run.sample(trial.evaluation_options["num"])
    ground_truth = run.checkpoint.get_group(ArrayGroup.GROUND_TRUTH)
    metrics = compute_mode_scores(project_onto_modes(samples.examples, **ground_truth))
    plotted = project_onto_modes(samples.examples[:_PLOTTED_SAMPLE_COUNT], **ground_truth)
    return {
        **dataclasses.asdict(metrics),
        "arrays": {**vars(plotted), "generator": samples.generator[:_PLOTTED_SAMPLE_COUNT]},
    }


def draw_hit_sets(runner: ExperimentRunner, trials: Sequence[Trial]) -> Figures:
    """Returns one figure for each objective, of the finished `trials` that have the first seed."""
    first_seed_trials = [trial for trial in trials if trial.tags["seed"] == trials[0].tags["seed"]]
    return {
        objective: _draw_hit_set_grid(
            runner, [trial for trial in first_seed_trials if trial.tags["objective"] == objective]
        )
        for objective in list_distinct_values([trial.tags for trial in trials], "objective")
    }


def _draw_hit_set_grid(runner: ExperimentRunner, trials: Sequence[Trial]) -> Image.Image:
    """Draws one row for each of `trials`, with one column for each mode."""
    figure = create_figure(11, 1.1 * len(trials) + 0.5)
    grid = figure.subplots(len(trials), MODE_COUNT, squeeze=False)
    for row, trial in zip(grid, trials, strict=True):
        arrays: dict[str, Any] = runner.load_arrays(trial)
        generator_indices = arrays.pop("generator", None)
        for mode, axes in enumerate(row):
            if generator_indices is None:
                axes.set(xticks=[], yticks=[])
                axes.text(0.5, 0.5, DIVERGED_CELL, horizontalalignment="center", fontsize=8)
            else:
                plot_hit_set(axes, Projection(**arrays), generator_indices, mode)
        row[0].set_ylabel(trial.tags["method"], fontsize=8)
    objective = trials[0].tags["objective"]
    figure.suptitle(f"Hit sets with {objective} on the first seed, coloured by generator")
    return render_figure(figure)


def average_metric(
    trials: Sequence[Json], key: str, methods: Sequence[str], objectives: Sequence[str]
) -> np.ndarray:
    """Returns each seed's mean of the metric `key` over `methods` and `objectives`."""
    values = [
        select_values(trials, key, method=method, objective=objective)
        for method, objective in itertools.product(methods, objectives)
    ]
    return np.asarray(np.mean(values, axis=0))


def format_mode_counts(trials: Sequence[Json], method: str, objective: str) -> str:
    """Returns each seed's number of covered modes, as in "10, 9, diverged"."""
    counts = select_values(trials, "covered_modes", method=method, objective=objective)
    return ", ".join(DIVERGED_CELL if math.isnan(count) else f"{count:.0f}" for count in counts)


def format_mode_table(trials: Sequence[Json], *, include_paper: bool) -> str:
    """Returns a row for each method and objective of `trials`, with or without Table 2's values."""
    cases = {(trial["method"], trial["objective"]) for trial in trials}
    rows = [
        _format_cells(trials, method, objective, include_paper)
        for method, objective in itertools.product(MethodName, ObjectiveName)
        if (method, objective) in cases
    ]
    return format_table([heading for heading, _ in rows[0]], [[c for _, c in row] for row in rows])


def _format_cells(
    trials: Sequence[Json], method: str, objective: str, include_paper: bool
) -> list[tuple[str, str]]:
    """Returns the column heading and the text of each cell in a row."""

    def select_metric(key: str) -> np.ndarray:
        return select_values(trials, key, method=method, objective=objective)

    paper = get_paper_metrics(method, objective)
    paper_cover_error = _format_cover_error(
        np.array([paper["cover_error"]]), np.array([paper["cover_error_of_covered"]])
    )
    cover_error = _format_cover_error(
        select_metric("cover_error"), select_metric("cover_error_of_covered")
    )
    cells = [
        ("Method", f"`{method}`"),
        ("Objective", f"`{objective}`"),
        ("Covered modes, by seed", format_mode_counts(trials, method, objective)),
        ("Inside the square, %", format_mean_std(100 * select_metric("inside_share"), ".0f")),
        ("Hit ratio", format_mean_std(select_metric("hit_ratio"), ".3f")),
        ("Paper", str(paper["hit_ratio"])),
        ("Hit distance", format_mean_std(select_metric("hit_distance"), ".1f")),
        ("Paper", str(paper["hit_distance"])),
        ("Cover error", cover_error),
        ("Paper", paper_cover_error),
    ]
    return [(heading, text) for heading, text in cells if include_paper or heading != "Paper"]


def _format_cover_error(all_mode_errors: np.ndarray, covered_mode_errors: np.ndarray) -> str:
    """Follows Table 2: if a mode is missed, "∞" precedes the bracketed mean over covered modes."""
    cell = format_mean_std(covered_mode_errors, ".2f")
    needs_brackets = np.isinf(all_mode_errors).any() and not np.isinf(covered_mode_errors).any()
    return f"∞ ({cell})" if needs_brackets else cell
