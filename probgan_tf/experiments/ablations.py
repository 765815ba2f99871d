"""Figures 1 to 3 of Aziere et al.: ablations on data from a known ground-truth generator."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from probgan_tf.config.choices import DataKind, DistributionName
from probgan_tf.evaluation.metrics.jensen_shannon import PcaKernelDensity
from probgan_tf.experiments.experiment import Experiment, Figures
from probgan_tf.experiments.plots import plot_mean_and_range
from probgan_tf.experiments.report import (
    EMPTY_CELL,
    Claim,
    Json,
    Report,
    Verdict,
    find_finished_trial,
    format_mean_std,
    format_seed_count,
    format_table,
    list_distinct_values,
    select_values,
)
from probgan_tf.experiments.runner import ExperimentRunner
from probgan_tf.experiments.trial import Trial, load_periodic_checkpoints
from probgan_tf.inference.figures import create_figure, render_figure

_LATENT_SIZE = 2
_HIDDEN_SIZE = 16
_OUTPUT_SIZE = 20
_EXAMPLE_COUNT = 10_000
_PLOTTED_POINT_COUNT = 3000
_SHARED_SETTINGS = {
    "method": "bgan",
    "temperature": 1 / _EXAMPLE_COUNT,  # gives Bayesian GAN's posterior
    "latent_size": _LATENT_SIZE,
    # The defaults of these two would mask the latent prior and the speed of convergence.
    "latent_bits": 0,
    "instance_noise": 0,
    "keep_checkpoints": 0,
    "posterior_samples": 0,
}

type Curves = Mapping[str, np.ndarray]  # each variant's divergences [seed, checkpoint]


def _sample_ground_truth(seed: int, count: int) -> np.ndarray:
    """Returns `count` outputs of a leaky ReLU network with Uniform(-1, 1) weights and latents."""
    random = np.random.default_rng(seed)
    hidden_kernel = random.uniform(-1, 1, (_LATENT_SIZE, _HIDDEN_SIZE))
    hidden_bias = random.uniform(-1, 1, _HIDDEN_SIZE)
    output_kernel = random.uniform(-1, 1, (_HIDDEN_SIZE, _OUTPUT_SIZE))
    hidden = random.uniform(-1, 1, (count, _LATENT_SIZE)) @ hidden_kernel + hidden_bias
    return np.asarray(np.maximum(hidden, 0.2 * hidden) @ output_kernel, np.float32)


def _measure_divergences(trial: Trial, directory: Path) -> dict[str, Any]:
    examples, held_out = np.split(_sample_ground_truth(trial.tags["seed"], 2 * _EXAMPLE_COUNT), 2)
    density = PcaKernelDensity(held_out)
    runs = load_periodic_checkpoints(trial.train(directory, examples))
    samples = [run.sample(_EXAMPLE_COUNT).examples for run in runs]
    return {
        "steps": [run.step for run in runs],
        "divergence": list(map(density.compute_divergence, samples)),
        "floor": density.compute_divergence(examples),  # what a perfect generator would reach
        "arrays": {
            "real": density.project_points(examples[:_PLOTTED_POINT_COUNT]),
            "generated": density.project_points(samples[-1][:_PLOTTED_POINT_COUNT]),
        },
    }


@dataclasses.dataclass(frozen=True)
class _Ablation:
    """A comparison between variants of Bayesian GAN.

    Attributes:
        variants: The settings of each variant, by the name that the JSON stores under "arm".
        published_findings: What Aziere et al. say about a variant. They publish only curves.
    """

    title: str
    variants: Mapping[str, Json]
    published_findings: Mapping[str, str]
    build_claims: Callable[[Curves], list[Claim]]

    def to_experiment(self) -> Experiment:
        return Experiment(self._collect_results, self._build_report)

    def _collect_results(self, runner: ExperimentRunner) -> tuple[Json, Figures]:
        steps = runner.select_by_scale(smoke=4, cpu=3000, paper=30_000)
        checkpoint_count = runner.select_by_scale(smoke=2, cpu=12, paper=60)
        seed_count = runner.select_by_scale(smoke=1, cpu=3, paper=10)
        settings = {
            **_SHARED_SETTINGS,
            "steps": steps,
            "sample_every": steps,
            "checkpoint_every": steps // checkpoint_count,
            "reversal_every": steps // checkpoint_count,
        }
        trials = [
            Trial(
                {"arm": variant, "seed": seed},
                DataKind.VECTORS,
                {**settings, **variant_settings, "seed": seed},
                _measure_divergences,
            )
            for seed in range(1, seed_count + 1)
            for variant, variant_settings in self.variants.items()
        ]
        results = runner.run_trials(trials)
        first_seed_arrays = [runner.load_arrays(trial) for trial in trials[: len(self.variants)]]
        figure = self._draw_figure(results, first_seed_arrays)
        return {"settings": settings, "trials": results}, {"divergence": figure}

    def _draw_figure(
        self, trials: Sequence[Json], arrays: Sequence[Mapping[str, np.ndarray]]
    ) -> Image.Image:
        """Plots the divergence curves, the real data, and each variant's final samples."""
        no_points = np.empty((0, 2))  # a diverged trial has no arrays
        real_points = next((points["real"] for points in arrays if points), no_points)
        scatter_plots = [("data, first seed", "black", real_points)]
        for index, variant in enumerate(self.variants):
            scatter_plots.append((variant, f"C{index}", arrays[index].get("generated", no_points)))
        figure = create_figure(5 + 2.2 * len(scatter_plots), 3.3)
        curve_axes, *scatter_axes = figure.subplots(
            1, 1 + len(scatter_plots), width_ratios=[2.2, *[1] * len(scatter_plots)]
        )
        for variant in self.variants:
            curves = select_values(trials, "divergence", arm=variant)
            plot_mean_and_range(curve_axes, find_finished_trial(trials)["steps"], curves, variant)
        data_divergence = np.nanmean(select_values(trials, "floor"))
        curve_axes.axhline(data_divergence, color="black", linestyle=":", label="training data")
        curve_axes.set(xlabel="Step", ylabel="Jensen-Shannon divergence, nats", yscale="log")
        curve_axes.set_title("Mean and range over seeds", fontsize=10)
        curve_axes.legend(fontsize=8)
        for axes, (title, color, points) in zip(scatter_axes, scatter_plots, strict=True):
            axes.scatter(*points.T, s=2, c=color, linewidths=0)
            axes.set(xlim=(-3, 3), ylim=(-3, 3), xticks=[], yticks=[], aspect="equal")
            axes.set_title(title, fontsize=10)
        return render_figure(figure)

    def _build_report(self, result: Json) -> Report:
        trials = result["trials"]
        curves = {
            variant: select_values(trials, "divergence", arm=variant)
            for variant in list_distinct_values(trials, "arm")
        }
        header = ("Variant", "First third", "Last third", "Last step", "Aziere et al.")
        rows = [
            (
                variant,
                format_mean_std(_average_first_third(divergences), ".4f"),
                format_mean_std(_average_last_third(divergences), ".4f"),
                format_mean_std(divergences[:, -1], ".4f"),
                self.published_findings.get(variant, EMPTY_CELL),
            )
            for variant, divergences in curves.items()
        ]
        data_divergences = select_values(trials, "floor", arm=find_finished_trial(trials)["arm"])
        description = (
            f"`bgan` is trained on {_EXAMPLE_COUNT:,} vectors with {_OUTPUT_SIZE} dimensions. They "
            f"come from a ground-truth generator whose weights and {_LATENT_SIZE} latent variables "
            "are drawn from Uniform(-1, 1). No variant was tuned. The table gives the "
            "Jensen-Shannon divergence in nats between samples and held-out data, averaged over "
            "each part of training. It uses kernel density estimates on the first two principal "
            "components of the held-out data. The training data itself has a divergence of "
            f"{format_mean_std(data_divergences, '.4f')}."
        )
        return Report(
            self.title,
            f"{result['settings']['steps']:,} steps, {format_seed_count(trials)}",
            [description, format_table(header, rows)],
            self.build_claims(curves),
        )


def _average_first_third(curves: np.ndarray) -> np.ndarray:
    """Returns each seed's mean over the first third of `curves` [seed, checkpoint]."""
    return np.asarray(curves[:, : math.ceil(curves.shape[1] / 3)].mean(axis=1))


def _average_last_third(curves: np.ndarray) -> np.ndarray:
    return _average_first_third(curves[:, ::-1])


def _compute_late_volatility(curves: np.ndarray) -> np.ndarray:
    """Returns each seed's mean absolute change between checkpoints, over the last third."""
    return _average_last_third(np.abs(np.diff(curves)))


def _build_convergence_claims(curves: Curves, figure_number: int, prior_name: str) -> list[Claim]:
    normal, uniform = curves["normal"], curves["uniform"]
    early_advantage = np.log(_average_first_third(normal) / _average_first_third(uniform))
    late_advantage = np.log(_average_last_third(normal) / _average_last_third(uniform))
    converges_faster = Claim.from_paired_differences(
        f"Figure {figure_number}: training converges faster with the true, uniform {prior_name} "
        "than with a normal one",
        "Reduction in log divergence over the first third of training",
        early_advantage,
        ".2f",
    )
    advantage_shrinks = Claim.from_paired_differences(
        f"Figure {figure_number}: the advantage of the uniform prior shrinks with training",
        "Reduction in that advantage from the first third to the last",
        early_advantage - late_advantage,
        ".2f",
    )
    if converges_faster.verdict is not Verdict.HOLDS:  # the second claim presupposes the first
        advantage_shrinks = dataclasses.replace(advantage_shrinks, verdict=Verdict.UNTESTABLE)
    return [converges_faster, advantage_shrinks]


def _build_latent_prior_claims(curves: Curves) -> list[Claim]:
    is_more_stable = Claim.from_paired_differences(
        "Figure 1: late training is more stable with a normal latent prior than with a uniform one",
        "Reduction in the absolute change in divergence between checkpoints, over the last third",
        _compute_late_volatility(curves["uniform"]) - _compute_late_volatility(curves["normal"]),
        ".4f",
    )
    return [*_build_convergence_claims(curves, 1, "latent prior"), is_more_stable]


def _build_weight_prior_claims(curves: Curves) -> list[Claim]:
    return _build_convergence_claims(curves, 2, "weight prior")


def _compare_last_thirds(statement: str, better: np.ndarray, worse: np.ndarray) -> Claim:
    return Claim.from_paired_differences(
        statement,
        "Reduction in divergence over the last third of training",
        _average_last_third(worse) - _average_last_third(better),
        ".4f",
    )


def _build_reversal_claims(curves: Curves) -> list[Claim]:
    return [
        _compare_last_thirds(
            "A latent prior fitted by generator reversal outperforms a fixed one",
            better=curves["reversal"],
            worse=curves["normal"],
        ),
        Claim.from_paired_differences(
            "The fitted prior is better early in training (our own post hoc hypothesis)",
            "Reduction in divergence over the first third of training",
            _average_first_third(curves["normal"]) - _average_first_third(curves["reversal"]),
            ".4f",
        ),
    ]


def _build_depth_claims(curves: Curves) -> list[Claim]:
    statement = "Figure 3: four hidden layers fit the data better than two"
    return [_compare_last_thirds(statement, better=curves["4 layers"], worse=curves["2 layers"])]


LATENT_PRIOR = _Ablation(
    title="Latent priors: Figure 1 of Aziere et al.",
    variants={name: {"latent_prior": name} for name in DistributionName},
    published_findings={"normal": "most stable", "uniform": "fastest convergence"},
    build_claims=_build_latent_prior_claims,
).to_experiment()
WEIGHT_PRIOR = _Ablation(
    title="Weight priors: Figure 2 of Aziere et al.",
    variants={name: {"weight_prior": name} for name in DistributionName},
    published_findings={"uniform": "fastest convergence"},
    build_claims=_build_weight_prior_claims,
).to_experiment()
REVERSAL = _Ablation(
    title="The data-driven latent prior of Aziere et al.",
    variants={name: {"latent_prior": name} for name in ("normal", "reversal")},
    published_findings={"reversal": "better"},
    build_claims=_build_reversal_claims,
).to_experiment()
DEPTH = _Ablation(
    title="Network depth: Figure 3 of Aziere et al.",
    variants={
        f"{depth} layers": {"depth": depth, "discriminator_depth": depth} for depth in (2, 4)
    },
    published_findings={"4 layers": "better"},
    build_claims=_build_depth_claims,
).to_experiment()
