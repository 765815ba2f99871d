"""The argument of a training callback, and the early-stopping callback."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from pathlib import Path

from probgan_tf.config.schema import Config
from probgan_tf.errors import ConfigError
from probgan_tf.evaluation.metrics.selection import compute_selection_score
from probgan_tf.storage.run_directory import RunDirectory
from probgan_tf.training.evaluation_tags import get_evaluation_tag


@dataclasses.dataclass(frozen=True)
class Progress:
    """What a callback receives after each logged step.

    Attributes:
        config: The run's settings.
        step: The number of steps taken.
        scalars: The values logged for this step, by their names in `scalars.jsonl`.
    """

    config: Config
    step: int
    scalars: Mapping[str, float]


# If a callback returns True, the run saves a checkpoint and stops.
Callback = Callable[[Progress], object]


class EarlyStopping:
    """A callback that stops a run when the monitored value no longer improves.

    A resumed run continues from the values in its `scalars.jsonl`.

    Args:
        patience: The number of consecutive values without improvement that stops the run.
        scalar: The name of the logged scalar to monitor. By default it monitors the score that
            selects the best checkpoint, which requires `eval_every`.
        maximise: Whether higher values of `scalar` are better.
    """

    def __init__(self, patience: int = 3, scalar: str = "", *, maximise: bool = False) -> None:
        self._patience = patience
        self._scalar_name = scalar
        self._maximise = maximise
        self._previous_progress: Progress | None = None
        self._reset_state()

    def __call__(self, progress: Progress) -> bool:
        """Returns whether the run should stop after the step in `progress`.

        Raises:
            ConfigError: If the run never logs the monitored value.
        """
        previous, self._previous_progress = self._previous_progress, progress
        if not previous or previous.config is not progress.config or previous.step >= progress.step:
            self._reset_state()  # another run has started or resumed
            for scalars in _read_earlier_scalars(progress):
                self._record_score(scalars, progress.config)
        if not self._record_score(progress.scalars, progress.config):
            self._validate_monitored_metric(progress)
            return False
        return self._wait_count >= self._patience

    def _reset_state(self) -> None:
        self._best_score = -math.inf
        self._wait_count = 0
        self._has_score = False

    def _record_score(self, scalars: Mapping[str, float], config: Config) -> bool:
        """Updates the state from `scalars`, and returns whether they hold the monitored value."""
        if (score := self._find_score(scalars, config)) is None:
            return False
        self._wait_count = 0 if score > self._best_score else self._wait_count + 1
        self._best_score = max(self._best_score, score)
        self._has_score = True
        return True

    def _find_score(self, scalars: Mapping[str, float], config: Config) -> float | None:
        """Returns the monitored value, signed so that higher is better, or None if it is absent."""
        if self._scalar_name:
            if self._scalar_name not in scalars:
                return None
            value = scalars[self._scalar_name]
            if value is None or not math.isfinite(value):  # the log stores such values as null
                return -math.inf
            return value if self._maximise else -value
        for tag in map(get_evaluation_tag, (None, config.features)):
            distance = scalars.get(f"{tag}/frechet_distance")
            # The estimator's bias depends on the sample count.
            is_comparable = scalars.get(f"{tag}/num_samples", config.eval_num) == config.eval_num
            if distance is not None and is_comparable:
                return compute_selection_score(distance, scalars.get(f"{tag}/inception_score"))
        return None

    def _validate_monitored_metric(self, progress: Progress) -> None:
        config, step = progress.config, progress.step
        if not self._scalar_name and not config.eval_every:
            raise ConfigError(
                "EarlyStopping has no metric to monitor: `scalar` is empty and `eval_every=0`. "
                'Set `eval_every` above 0, or pass a name such as `scalar="loss/generator"`.'
            )
        # Previews and evaluations add scalars, so only a step with both logs every name.
        has_preview = step % config.sample_every == 0
        has_evaluation = not config.eval_every or step % config.eval_every == 0
        if self._scalar_name and has_preview and has_evaluation and not self._has_score:
            raise ConfigError(
                f'EarlyStopping monitors `scalar="{self._scalar_name}"`, but the run logs only '
                f"{', '.join(progress.scalars)}. Pass one of those names."
            )


def _read_earlier_scalars(progress: Progress) -> list[Mapping[str, float]]:
    records = RunDirectory(Path(progress.config.workdir)).read_scalars()
    return [record for record in records if record["step"] < progress.step]
