"""One training run of an experiment, and readers for its outputs."""

import dataclasses
import multiprocessing
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from probgan_tf import api
from probgan_tf.config.choices import NO_COLUMN_TYPES, DataKind
from probgan_tf.config.presets import resolve_config
from probgan_tf.config.schema import Config
from probgan_tf.experiments.report import Json
from probgan_tf.run import Run
from probgan_tf.storage.run_directory import RunDirectory
from probgan_tf.training.setup import collect_overrides


@dataclasses.dataclass(frozen=True)
class Trial:
    """One training run, and the measurements to take on it.

    Attributes:
        tags: The values that distinguish it from the experiment's other trials.
        kind: The kind of its training data.
        settings: Keyword arguments of `probgan_tf.train`.
        train_and_measure: Takes the trial and its directory, and returns JSON values by name.
            An optional entry, "arrays", holds arrays for figures, which are stored separately.
        evaluation_options: Options for `train_and_measure`. They are part of the cache key.
        test_set_hash: If it changes, the trial is measured again but not trained again.
    """

    tags: Json
    kind: DataKind
    settings: Json
    train_and_measure: Callable[[Trial, Path], dict[str, Any]]
    evaluation_options: Json = dataclasses.field(default_factory=dict)
    test_set_hash: str = ""

    def resolve_config(self) -> Config:
        """Returns `settings` merged with their preset and the defaults."""
        settings = dict(self.settings)
        preset = settings.pop("config", None)
        return resolve_config(*collect_overrides(preset, settings), kind=self.kind)

    def train(self, directory: Path, examples: np.ndarray | None = None) -> Run:
        """Trains or resumes the run in `directory`, on `examples` or else the `dataset` setting.

        Raises:
            KeyboardInterrupt: If the run stopped before its last step.
        """
        settings = {"keep_checkpoints": 1, **self.settings, "workdir": str(directory)}
        settings["column_types"] = NO_COLUMN_TYPES  # clipping would hide a generator's errors
        is_main_process = multiprocessing.parent_process() is None
        run = api.train(examples, progress=is_main_process, **settings)
        # A cancelled evaluation leaves the final step saved but not logged.
        if all(record["step"] < run.config.steps for record in read_logged_scalars(run)):
            raise KeyboardInterrupt
        return run


def read_logged_scalars(run: Run) -> list[Json]:
    """Returns the scalars of `run` at each logged step."""
    return list(RunDirectory(run.path).read_scalars())


def load_periodic_checkpoints(run: Run) -> list[Run]:
    """Returns `run` at each multiple of `checkpoint_every`, so interruptions have no effect."""
    interval, directory = run.config.checkpoint_every, RunDirectory(run.path)
    steps = range(interval, run.step + 1, interval)
    return [api.load(directory.get_checkpoint_path(step)) for step in steps]
