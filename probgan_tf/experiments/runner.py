"""Runs an experiment's trials, and caches their results."""

import dataclasses
import functools
import json
import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from probgan_tf.config.choices import DataKind
from probgan_tf.config.presets import resolve_config
from probgan_tf.data.loading import load_training_data, read_dataset
from probgan_tf.errors import ConfigError, DivergenceError, RunError
from probgan_tf.experiments import Scale
from probgan_tf.experiments.process_pool import run_in_processes
from probgan_tf.experiments.report import DIVERGENCE_KEY, Json, has_diverged
from probgan_tf.experiments.trial import Trial
from probgan_tf.storage import outputs
from probgan_tf.storage.files import atomic_write, hash_value, replace_non_finite
from probgan_tf.storage.outputs import OutputKind

TUNING_SEED = 100  # differs from the seed of every reported run
_ARRAYS_FILE_NAME = "arrays.npz"
_log = logging.getLogger(__name__)


@dataclasses.dataclass
class ExperimentRunner:
    """Runs the trials of one experiment at one scale.

    Attributes:
        name: One of `experiments.NAMES`.
        scale: One of `experiments.SCALES`.
        workdir: The output directory. Trials are cached in its `trials` subdirectory.
        jobs: The number of trials to run in parallel.
        dataset: Images that replace an image experiment's built-in dataset.
        held_out: The test set of a semi-supervised experiment.
        data_dir: The directory of the built-in datasets.
        features: The feature extractor of the `images` experiment. Empty uses the scale's.
    """

    name: str
    scale: str
    workdir: Path
    jobs: int = 1
    dataset: str = ""
    held_out: str = ""
    data_dir: str = ""
    features: str = ""
    _local_data_hashes: list[str] = dataclasses.field(default_factory=list, init=False)

    def select_by_scale(self, *, smoke: Any, cpu: Any, paper: Any) -> Any:
        """Returns the argument that is named after the runner's scale."""
        return {Scale.SMOKE: smoke, Scale.CPU: cpu, Scale.PAPER: paper}[Scale(self.scale)]

    def prepare_images(self, builtin_name: str) -> tuple[Json, str]:
        """Returns the settings that select an image experiment's data, and its description.

        The data is `dataset` if that is given. Otherwise it is generated at smoke scale, and is
        the built-in dataset `builtin_name` at the other scales.

        Raises:
            ConfigError: If `dataset` does not contain images.
        """
        if not self.dataset and self.scale != Scale.SMOKE:
            settings = {"dataset": builtin_name, "data_dir": self.data_dir}
            load_training_data(resolve_config(settings))  # so that the workers do not download it
            return settings, f"`{builtin_name}`"
        source = self.dataset or _write_striped_images(self.workdir / "stripes.npz")
        dataset = read_dataset(source, data_dir=self.data_dir)
        if dataset.kind is not DataKind.IMAGES:
            raise ConfigError(
                f"The {self.name} experiment expects images, but `dataset={source}` contains "
                f"{dataset.kind}. Give an image dataset, or omit `dataset` to use {builtin_name}."
            )
        labels_hash = hash_value((np.asarray(dataset.labels).tolist(), dataset.class_names))
        self._local_data_hashes = [dataset.fingerprint, labels_hash]
        flip = resolve_config({"dataset": builtin_name}).flip
        description = (
            f"{dataset.format_summary()} in place of `{builtin_name}` "
            f"(SHA-256 {dataset.fingerprint[:12]})"
        )
        return {"dataset": source, "data_dir": self.data_dir, "flip": flip}, description

    def run_trials(self, trials: Sequence[Trial]) -> list[Json]:
        """Returns the tags and measurements of each of `trials`, running those not yet cached.

        The only measurement of a diverged trial is its first non-finite step, as `DIVERGENCE_KEY`.

        Raises:
            RunError: If every trial diverged.
        """
        located_trials = [(trial, self._get_trial_directory(trial)) for trial in trials]
        tasks = {
            directory.name: functools.partial(_run_trial, trial, directory)
            for trial, directory in located_trials
            if not _get_result_path(trial, directory).exists()
        }
        _log.info("%s: %d of %d trials are left to run.", self.name, len(tasks), len(trials))
        if self.jobs > 1 and len(tasks) > 1:
            run_in_processes(tasks, self.jobs)
        else:
            for task in tasks.values():
                task()
        results: list[Json] = [
            {**trial.tags, **json.loads(_get_result_path(trial, directory).read_text())}
            for trial, directory in located_trials
        ]
        if results and all(map(has_diverged, results)):
            raise RunError(
                f"All {len(results)} trials of the {self.name} experiment reached NaN or infinity, "
                f"so there is no result to report. Their logs are in {self.workdir / 'trials'}."
            )
        return results

    def load_arrays(self, trial: Trial) -> dict[str, np.ndarray]:
        """Returns the arrays that the finished `trial` stored for figures: none if it diverged."""
        with np.load(self._get_trial_directory(trial) / _ARRAYS_FILE_NAME) as arrays:
            return dict(arrays)

    def tune_learning_rates(
        self,
        trials: Mapping[str, Trial],
        learning_rates: Sequence[float],
        sort_key: Callable[[Json], Any],
    ) -> tuple[dict[str, Json], list[Json]]:
        """Runs each trial with each learning rate.

        Args:
            trials: The trial to tune for each method.
            learning_rates: The candidates. With none, every method keeps its default.
            sort_key: Maps a trial's result to a value, of which the lowest is best. A diverged
                trial is never selected.

        Returns:
            The settings that select each method's best learning rate, and all the results.
        """
        results = self.run_trials(
            [
                dataclasses.replace(
                    trial,
                    tags={"tuned": method, "learning_rate": learning_rate},
                    settings={**trial.settings, "learning_rate": learning_rate},
                )
                for method, trial in trials.items()
                for learning_rate in learning_rates
            ]
        )
        best_settings: dict[str, Json] = {method: {} for method in trials}
        finished_results = [result for result in results if not has_diverged(result)]
        for result in sorted(finished_results, key=sort_key, reverse=True):  # the best comes last
            best_settings[result["tuned"]] = {"learning_rate": result["learning_rate"]}
        return best_settings, results

    def _get_trial_directory(self, trial: Trial) -> Path:
        """Returns a directory whose name changes with the trial's data, settings and defaults."""
        cache_key = (trial.resolve_config(), trial.evaluation_options, self._local_data_hashes)
        name = "-".join([*map(str, trial.tags.values()), hash_value(cache_key)[:8]])
        return self.workdir / "trials" / self.name / name


def _write_striped_images(path: Path) -> str:
    """Writes 8 px images of two classes, vertical and horizontal stripes, and returns `path`."""
    random, image_count = np.random.default_rng(0), 200
    labels = np.arange(image_count) % 2
    stripes = random.integers(200, size=(image_count, 8, 1, 3))
    horizontal = stripes + random.integers(55, size=(image_count, 8, 8, 3))
    images = np.where(labels[:, None, None, None], horizontal, horizontal.swapaxes(1, 2))
    with outputs.write_file(path, OutputKind.PREPARED_DATA) as file:
        np.savez(file, images=images.astype(np.uint8), labels=labels)
    return str(path)


def _get_result_path(trial: Trial, directory: Path) -> Path:
    if trial.test_set_hash:
        return directory / f"result-{trial.test_set_hash}.json"
    return directory / "result.json"


def _run_trial(trial: Trial, directory: Path) -> None:
    """Writes the result file last, because its presence marks the trial as finished."""
    try:
        measurements = trial.train_and_measure(trial, directory)
    except DivergenceError as error:
        step, _ = error.args
        _log.warning("Trial %s reached NaN or infinity at step %d.", directory.name, step)
        measurements = {DIVERGENCE_KEY: step}
    with atomic_write(directory / _ARRAYS_FILE_NAME) as file:
        np.savez(file, **measurements.pop("arrays", {}))
    with atomic_write(_get_result_path(trial, directory)) as file:
        file.write(json.dumps(replace_non_finite(measurements)).encode())
