"""Semi-supervised Bayesian GAN against a supervised baseline with the same network."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from probgan_tf.config.choices import DataKind, is_builtin_dataset
from probgan_tf.config.schema import Config
from probgan_tf.data.dataset import Dataset
from probgan_tf.data.labels import ClassVocabulary, LabelledSubset, select_labelled_subset
from probgan_tf.data.loading import read_model_inputs
from probgan_tf.data.splits import DataUse
from probgan_tf.errors import DataError
from probgan_tf.experiments import Scale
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
from probgan_tf.storage.files import hash_value
from probgan_tf.training.setup import resolve_config_and_dataset

# The variants, as the JSON stores them under "arm".
_SEMI_SUPERVISED = "semi-supervised"
_SUPERVISED = "labels alone"
_WITHOUT_ADDITIONAL_TERMS = "without our terms"
_VARIANT_SETTINGS: dict[str, Json] = {
    _SEMI_SUPERVISED: {},
    _SUPERVISED: {"labels_only": True},
    _WITHOUT_ADDITIONAL_TERMS: {"consistency": 0, "rotation": 0},
}
_VARIANT_LABELS = {
    _SEMI_SUPERVISED: "semi-supervised",
    _SUPERVISED: "supervised baseline",
    _WITHOUT_ADDITIONAL_TERMS: "semi-supervised, without our loss terms",
}
# The DCGAN of Aziere et al., with the settings that suit it.
_DCGAN_SETTINGS = {
    "residual_trunk": False,
    "strong_distortion": False,
    "batch_size": 64,
    "learning_rate": 2e-3,
    "generator_pace": 1,
    "beta1": 0.5,
    "label_weight": 5,
    "consistency": 10,
    "rotation": 5,
    "propagation": 0,
}


def _measure_accuracy(held_out: str, trial: Trial, directory: Path) -> dict[str, Any]:
    """Returns the test metrics at the last step, and the accuracy curve for the figure."""
    runs = load_periodic_checkpoints(trial.train(directory))
    metrics = [run.test(held_out or None) for run in runs]
    keys = ("accuracy", "log_likelihood", "calibration_error", "num_examples", "num_classes")
    return {
        **{key: metrics[-1][key] for key in keys},
        "steps": [run.step for run in runs],
        "curve": [checkpoint_metrics["accuracy"] for checkpoint_metrics in metrics],
    }


def _hash_test_set(runner: ExperimentRunner, dataset: Dataset, classes: ClassVocabulary) -> str:
    """Reads `runner.held_out` as the trials will, so an invalid one fails before training."""
    if not runner.held_out:
        return ""
    held_out = read_model_inputs(
        runner.held_out, dataset.model_input, Config(data_dir=runner.data_dir), DataUse.TEST
    )
    return hash_value((held_out.fingerprint, classes.encode_labels(held_out).tolist()))[:8]


def _get_percentages(
    trials: Sequence[Json], variant: str, label_count: int, key: str = "accuracy"
) -> np.ndarray:
    """Returns the metric `key` of each seed, in percent."""
    return np.asarray(100 * select_values(trials, key, arm=variant, labels=label_count))


@dataclasses.dataclass(frozen=True)
class _Comparison:
    """A comparison with the supervised baseline on one built-in dataset.

    Attributes:
        label_counts: The values of `num_labels`, in increasing order.
        cpu_settings: The width and the number of steps at `cpu` scale.
        build_claims: Takes the results of the trials.
        published_finding: What Aziere et al. say about the highest label count.
        uses_dcgan: Whether the network is that of Aziere et al., instead of the default.
    """

    title: str
    dataset: str
    label_counts: Sequence[int]
    cpu_settings: Json
    build_claims: Callable[[Sequence[Json]], list[Claim]]
    published_finding: str = EMPTY_CELL
    cpu_seed_count: int = 2
    uses_dcgan: bool = False

    def to_experiment(self) -> Experiment:
        return Experiment(
            self._collect_results, self._build_report, uses_images=True, uses_held_out=True
        )

    def _collect_results(self, runner: ExperimentRunner) -> tuple[Json, Figures]:
        data_settings, data_description = runner.prepare_images(self.dataset)
        settings = self._build_settings(runner)
        config, dataset = resolve_config_and_dataset([{**data_settings, "num_labels": "all"}])
        labelled = select_labelled_subset(dataset, config.num_labels, config.seed)
        assert labelled
        label_counts = self._select_label_counts(runner, labelled)
        test_set_hash = _hash_test_set(runner, dataset, labelled.classes)
        variants = [_SEMI_SUPERVISED, _SUPERVISED]
        if self.uses_dcgan and runner.scale != Scale.CPU:
            variants.append(_WITHOUT_ADDITIONAL_TERMS)
        seeds = range(1, 1 + runner.select_by_scale(smoke=1, cpu=self.cpu_seed_count, paper=5))
        trials = [
            Trial(
                {"arm": variant, "labels": label_count, "seed": seed},
                DataKind.IMAGES,
                {
                    **data_settings,
                    **settings,
                    **_VARIANT_SETTINGS[variant],
                    "num_labels": label_count,
                    "seed": seed,
                },
                functools.partial(_measure_accuracy, runner.held_out),
                test_set_hash=test_set_hash,
            )
            for variant, seed, label_count in itertools.product(variants, seeds, label_counts)
        ]
        results = runner.run_trials(trials)
        result = {
            "settings": settings,
            "data": data_description,
            "test_set": bool(runner.held_out) or is_builtin_dataset(data_settings["dataset"]),
            "trials": results,
        }
        return result, {"accuracy": _draw_accuracy(results)}

    def _build_settings(self, runner: ExperimentRunner) -> Json:
        settings: dict[str, Any] = {"method": "bgan"}
        settings |= runner.select_by_scale(
            smoke={"width": 4, "steps": 4},
            cpu=self.cpu_settings,
            paper={"width": 96, "steps": 50_000},
        )
        if self.uses_dcgan:
            settings |= _DCGAN_SETTINGS
        checkpoint_count = runner.select_by_scale(smoke=1, cpu=4, paper=4)
        checkpoint_interval = settings["steps"] // checkpoint_count
        return settings | {"checkpoint_every": checkpoint_interval, "keep_checkpoints": 0}

    def _select_label_counts(
        self, runner: ExperimentRunner, labelled: LabelledSubset
    ) -> Sequence[int]:
        """Returns the values of `num_labels`. Raises DataError if `labelled` cannot supply them."""
        class_count, labelled_count = len(labelled.classes.names), len(labelled.indices)
        label_counts = self.label_counts
        if runner.scale == Scale.SMOKE:
            label_counts = [max(50, class_count), max(100, 2 * class_count)][: len(label_counts)]
        if class_count > label_counts[0] or labelled_count < label_counts[-1]:
            raise DataError(
                f"The data has {labelled_count:,} labelled images in {class_count:,} classes, but "
                f"the {runner.name} experiment at `scale={runner.scale}` expects at least "
                f"{label_counts[-1]:,} in at most {label_counts[0]:,} classes. Give another "
                "`dataset`."
            )
        return label_counts

    def _format_description(self, result: Json) -> str:
        first_trial = find_finished_trial(result["trials"])
        if result["test_set"]:
            test_set = f"{first_trial['num_examples']:,} held-out images"
        else:
            test_set = "the training images whose labels it did not use"
        if self.uses_dcgan:
            settings = ", ".join(f"`{name}={result['settings'][name]}`" for name in _DCGAN_SETTINGS)
            details = f"The network is the DCGAN of Aziere et al., with {settings}."
        else:
            details = (
                "It also uses label propagation on fixed patch features, if there are few enough "
                "labels. Each variant uses its own default learning rate."
            )
        return (
            f"`bgan` is trained on {result['data']}, with {first_trial['num_classes']} classes. It "
            f"is tested on {test_set}. All variants use the same labels, network, augmentation, "
            "number of steps and posterior averaging. The semi-supervised variant includes our "
            "additional loss terms on unlabelled images, `consistency` and `rotation`, which are "
            f"not part of Bayesian GAN as published. {details}"
        )

    def _build_report(self, result: Json) -> Report:
        trials, settings = result["trials"], result["settings"]
        label_counts = list_distinct_values(trials, "labels")
        header = (
            "Labels",
            "Variant",
            "Accuracy, %",
            "Log-likelihood",
            "Calibration error, %",
            "Aziere et al.",
        )
        rows = []
        for count, variant in itertools.product(label_counts, list_distinct_values(trials, "arm")):
            log_likelihoods = select_values(trials, "log_likelihood", arm=variant, labels=count)
            calibration_errors = _get_percentages(trials, variant, count, "calibration_error")
            is_published = variant == _SEMI_SUPERVISED and count == label_counts[-1]
            rows.append(
                (
                    f"{count:,}",
                    _VARIANT_LABELS[variant],
                    format_mean_std(_get_percentages(trials, variant, count), ".1f"),
                    format_mean_std(log_likelihoods, ".2f"),
                    format_mean_std(calibration_errors, ".1f"),
                    self.published_finding if is_published else EMPTY_CELL,
                )
            )
        return Report(
            self.title,
            f"width {settings['width']}, {settings['steps']:,} steps, {format_seed_count(trials)}",
            [self._format_description(result), format_table(header, rows)],
            self.build_claims(trials),
        )


def _draw_accuracy(trials: Sequence[Json]) -> Image.Image:
    """Plots the accuracy against the label count, or against the step if there is one count."""
    label_counts = list_distinct_values(trials, "labels")
    variants = list_distinct_values(trials, "arm")
    figure = create_figure(6, 3.8)
    axes = figure.subplots()
    if len(label_counts) > 1:
        for variant in variants:
            accuracies = [_get_percentages(trials, variant, count) for count in label_counts]
            curves = np.stack(accuracies, axis=1)
            plot_mean_and_range(axes, label_counts, curves, _VARIANT_LABELS[variant], "o-")
        axes.set(xlabel="Labels", xscale="log")
        axes.set_xticks(label_counts, [f"{count:,}" for count in label_counts])
    else:
        steps = find_finished_trial(trials)["steps"]
        for variant in variants:
            curves = _get_percentages(trials, variant, label_counts[0], "curve")
            plot_mean_and_range(axes, steps, curves, _VARIANT_LABELS[variant], "o-")
        axes.set(xlabel="Step")
    axes.set(ylabel="Held-out accuracy, %", title="Mean and range over seeds")
    axes.legend()
    return render_figure(figure)


def _build_baseline_claims(trials: Sequence[Json]) -> list[Claim]:
    conditions = {
        _SEMI_SUPERVISED: "using our additional loss terms",
        _WITHOUT_ADDITIONAL_TERMS: "without our additional loss terms",
    }
    return [
        Claim.from_paired_differences(
            f"Unlabelled data improves accuracy with {count:,} labels, {conditions[variant]}",
            "Gain over the supervised baseline, in percentage points",
            _get_percentages(trials, variant, count) - _get_percentages(trials, _SUPERVISED, count),
            ".1f",
        )
        for variant in list_distinct_values(trials, "arm")
        if variant != _SUPERVISED
        for count in list_distinct_values(trials, "labels")
    ]


def _build_label_count_claims(trials: Sequence[Json]) -> list[Claim]:
    label_counts = list_distinct_values(trials, "labels")
    with_fewest_labels = _get_percentages(trials, _SEMI_SUPERVISED, label_counts[0])
    with_most_labels = _get_percentages(trials, _SEMI_SUPERVISED, label_counts[-1])
    label_range = f"from {label_counts[0]:,} labels to {label_counts[-1]:,}"
    ratio = format_mean_std(with_most_labels / with_fewest_labels, ".2f")
    return [
        Claim.from_paired_differences(
            "Figure 6: accuracy increases with the number of labels",
            f"Gain {label_range}, in percentage points",
            with_most_labels - with_fewest_labels,
            ".1f",
        ),
        Claim(
            "Figure 6: accuracy almost doubles with 16,000 labels",
            f"Accuracy grows by a factor of {ratio} {label_range}. Aziere et al. do not state "
            "their lowest label count",
            Verdict.UNTESTABLE,
        ),
        *_build_baseline_claims(trials),
    ]


def _build_cifar100_claims(trials: Sequence[Json]) -> list[Claim]:
    accuracies = _get_percentages(trials, _SEMI_SUPERVISED, trials[0]["labels"])
    is_poor = Claim(
        "Figure 5: accuracy is poor with 100 classes",
        f"Accuracy is {format_mean_std(accuracies, '.1f')}%. Aziere et al. do not state a value",
        Verdict.UNTESTABLE,
    )
    return [is_poor, *_build_baseline_claims(trials)]


CIFAR100 = _Comparison(
    title="CIFAR-100: Figure 5 of Aziere et al.",
    dataset="cifar100",
    label_counts=[4000],
    cpu_settings={"width": 32, "steps": 2000},
    build_claims=_build_cifar100_claims,
    published_finding="poor accuracy",
    uses_dcgan=True,
).to_experiment()
LABELS = _Comparison(
    title="Accuracy by number of labels: Figure 6 of Aziere et al.",
    dataset="cifar10",
    label_counts=[250, 1000, 4000, 16_000],
    cpu_settings={"width": 16, "steps": 3000},
    build_claims=_build_label_count_claims,
    published_finding="almost twice their lowest accuracy",
    uses_dcgan=True,
).to_experiment()
CIFAR10 = _Comparison(
    title="CIFAR-10 with 1,000 labels",
    dataset="cifar10",
    label_counts=[1000],
    cpu_settings={"width": 32, "steps": 15_000},
    build_claims=_build_baseline_claims,
).to_experiment()
FASHION = _Comparison(
    title="Fashion-MNIST with 100 labels",
    dataset="fashion_mnist",
    label_counts=[100],
    cpu_settings={"width": 32, "steps": 8000},
    build_claims=_build_baseline_claims,
    cpu_seed_count=4,
).to_experiment()
