"""Figure 4 of Aziere et al.: the training losses at three network widths."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from probgan_tf.config.choices import DataKind
from probgan_tf.experiments.experiment import Experiment, Figures
from probgan_tf.experiments.plots import plot_mean_and_range
from probgan_tf.experiments.report import (
    Claim,
    Json,
    Report,
    find_finished_trial,
    format_mean_std,
    format_seed_count,
    format_table,
    list_distinct_values,
    select_values,
)
from probgan_tf.experiments.runner import ExperimentRunner
from probgan_tf.experiments.trial import Trial, read_logged_scalars
from probgan_tf.inference.figures import create_figure, render_figure

_NETWORKS = ("generator", "discriminator")
_PUBLISHED_LOSS_STDDEVS = {64: 0.47, 96: 0.52, 128: 0.39}  # of the discriminator, by width


def _measure_losses(trial: Trial, directory: Path) -> dict[str, Any]:
    records = [
        record
        for record in read_logged_scalars(trial.train(directory))
        if record["step"] % trial.settings["log_every"] == 0  # an interruption logs an extra step
    ]
    losses = {
        network: [round(record[f"loss/{network}"], 4) for record in records]
        for network in _NETWORKS
    }
    return {"steps": [record["step"] for record in records], **losses}


def _collect_results(runner: ExperimentRunner) -> tuple[Json, Figures]:
    data_settings, data_description = runner.prepare_images("cifar10")
    settings = {"method": "bgan", "posterior_samples": 0} | runner.select_by_scale(
        smoke={"config": "smoke", "steps": 4, "log_every": 1},
        cpu={"steps": 800, "log_every": 20},
        paper={"steps": 50_000, "log_every": 100},
    )
    widths = runner.select_by_scale(
        smoke=[2, 3, 4], cpu=[8, 12, 16], paper=list(_PUBLISHED_LOSS_STDDEVS)
    )
    seeds = runner.select_by_scale(smoke=[1], cpu=[1, 2, 3], paper=[1, 2, 3])
    trial_tags = [{"width": width, "seed": seed} for seed in seeds for width in widths]
    results = runner.run_trials(
        [
            Trial(tags, DataKind.IMAGES, {**data_settings, **settings, **tags}, _measure_losses)
            for tags in trial_tags
        ]
    )
    result = {"settings": settings, "data": data_description, "trials": results}
    return result, {"losses": _draw_loss_curves(results)}


def _draw_loss_curves(trials: Sequence[Json]) -> Image.Image:
    figure = create_figure(9, 3.4)
    for axes, network in zip(figure.subplots(1, len(_NETWORKS)), _NETWORKS, strict=True):
        for width in list_distinct_values(trials, "width"):
            losses = select_values(trials, network, width=width)
            plot_mean_and_range(
                axes, find_finished_trial(trials)["steps"], losses, f"width {width}"
            )
        axes.set(xlabel="Step", ylabel=f"Loss of the {network}s")
        axes.legend()
    figure.suptitle("Training losses: mean and range over seeds")
    return render_figure(figure)


def _average_late_loss(trials: Sequence[Json], network: str, width: int) -> np.ndarray:
    """Returns each seed's mean loss over the second half of training."""
    losses = select_values(trials, network, width=width)
    return np.asarray(losses[:, losses.shape[1] // 2 :].mean(axis=1))


def _compute_loss_stddev(trials: Sequence[Json], width: int) -> np.ndarray:
    """Returns each seed's standard deviation of the discriminator loss over all logged steps."""
    return np.asarray(select_values(trials, "discriminator", width=width).std(axis=1))


def _build_claims(trials: Sequence[Json], widths: Sequence[int]) -> list[Claim]:
    narrowest, widest = widths[0], widths[-1]
    claims = [
        Claim.from_paired_differences(
            f"Figure 4: wider networks have a lower {network} loss",
            f"Reduction in loss from width {narrowest} to {widest}",
            _average_late_loss(trials, network, narrowest)
            - _average_late_loss(trials, network, widest),
            ".3f",
        )
        for network in _NETWORKS
    ]
    *other_stddevs, widest_stddev = (_compute_loss_stddev(trials, width) for width in widths)
    varies_least = Claim.from_paired_differences(
        "Figure 4: the discriminator loss varies least at the largest width",
        "Reduction in its standard deviation, against the mean of the other widths",
        np.mean(other_stddevs, axis=0) - widest_stddev,
        ".3f",
    )
    return [*claims, varies_least]


def _build_report(result: Json) -> Report:
    trials, settings = result["trials"], result["settings"]
    widths = list_distinct_values(trials, "width")
    header = (
        "Width",
        "Generator loss",
        "Discriminator loss",
        "Standard deviation of the discriminator loss",
        "Aziere et al.",
    )
    rows = [
        (
            width,
            format_mean_std(_average_late_loss(trials, "generator", width), ".3f"),
            format_mean_std(_average_late_loss(trials, "discriminator", width), ".3f"),
            format_mean_std(_compute_loss_stddev(trials, width), ".3f"),
            f"{_PUBLISHED_LOSS_STDDEVS[published_width]} at width {published_width}",
        )
        for width, published_width in zip(widths, _PUBLISHED_LOSS_STDDEVS, strict=True)
    ]
    description = (
        f"`bgan` is trained on {result['data']}. The settings were not tuned for any of these "
        "widths. The losses are means over the second half of training. They are measured on "
        "training batches, whereas Aziere et al. use the test set. Our standard deviation is "
        f"computed from means over {settings['log_every']} steps, so it is comparable with theirs "
        "only in how it ranks the widths."
    )
    return Report(
        "Network width: Figure 4 of Aziere et al.",
        f"widths {widths[0]} to {widths[-1]}, {settings['steps']:,} steps, "
        f"{format_seed_count(trials)}",
        [description, format_table(header, rows)],
        _build_claims(trials, widths),
    )


WIDTH = Experiment(_collect_results, _build_report, uses_images=True)
