"""What the chief does after a logged step. Each hook has one job, and they run in order."""

import contextlib
import dataclasses
import logging
import math
import threading
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from PIL import Image

from probgan_tf.config.components import PosteriorConfig
from probgan_tf.config.schema import Config
from probgan_tf.data.dataset import Dataset
from probgan_tf.errors import ProbGANError, RunError
from probgan_tf.evaluation.plots import draw_training_preview
from probgan_tf.evaluation.reference import estimate_collapse_threshold
from probgan_tf.runtime.memory import explain_out_of_memory
from probgan_tf.storage.posterior_samples import is_retained
from probgan_tf.training.callbacks import Callback, Progress
from probgan_tf.training.checkpointing import Checkpointer
from probgan_tf.training.periodic_evaluation import PeriodicEvaluator
from probgan_tf.training.spread import get_spread_metric_names
from probgan_tf.training.summaries import SummaryWriter

COLLAPSED_COUNT_METRIC = "spread/collapsed_generators"

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class ScheduledActions:
    """The actions that are due after a step. Every other action implies `should_log`."""

    should_log: bool
    should_save: bool
    should_preview: bool
    should_evaluate: bool
    is_final_step: bool


class ActionSchedule:
    """Decides the actions from the step alone, so that all workers synchronise together."""

    def __init__(self, config: Config) -> None:
        self._config, self._posterior_config = config, PosteriorConfig.from_config(config)

    def get_actions(self, step: int, is_stopping: bool) -> ScheduledActions:
        """Returns the actions after `step` steps. `is_stopping` means a request to stop early."""
        config = self._config
        is_final_step = step == config.steps
        is_last_step = is_final_step or is_stopping
        should_evaluate = config.eval_every > 0 and (is_final_step or step % config.eval_every == 0)
        # An evaluation may outlast a preemption's grace period, so it always follows a save.
        should_save = is_last_step or should_evaluate or step % config.checkpoint_every == 0
        # From its first checkpoint on, a fine-tuned run no longer needs its source.
        should_save = should_save or (step == 1 and bool(config.init_from))
        should_preview = is_last_step or step % config.sample_every == 0
        should_log = (
            should_save
            or should_preview
            or step % config.log_every == 0
            or is_retained(step, step, self._posterior_config)
        )
        return ScheduledActions(
            should_log, should_save, should_preview, should_evaluate, is_final_step
        )


@dataclasses.dataclass
class StepRecord:
    """A logged step. A hook may add `scalars` or the `preview`, which later hooks then see."""

    step: int
    actions: ScheduledActions
    scalars: dict[str, float]
    preview: Image.Image | None = None
    is_cancelled: bool = False  # the remaining hooks are skipped, and a resumed run repeats all


type Hook = Callable[[StepRecord], None]


def build_hooks(
    config: Config,
    dataset: Dataset,
    checkpointer: Checkpointer,
    summaries: SummaryWriter,
    evaluator: PeriodicEvaluator | None,
    callbacks: Sequence[Callback],
    stop_requested: threading.Event,
) -> list[Hook]:
    """Returns the hooks of a run. A callback that returns True sets `stop_requested`."""

    def update_posterior_samples(record: StepRecord) -> None:
        checkpointer.update_posterior_samples(record.step)

    def save_checkpoint(record: StepRecord) -> None:
        if record.actions.should_save:
            checkpointer.save_checkpoint(record.step, record.scalars)

    def draw_preview(record: StepRecord) -> None:
        if record.actions.should_preview and config.task.has_generators:
            generator = checkpointer.get_sample_generator(record.step)
            with _explain_failure(
                "preview", record.step, "a larger `sample_every` if steps remain"
            ):
                record.preview, scores = draw_training_preview(generator, dataset.ground_truth)
            record.scalars.update(scores)

    def run_evaluation(record: StepRecord) -> None:
        if record.actions.should_evaluate and evaluator:
            generator = checkpointer.get_sample_generator(record.step)
            with _explain_failure("evaluation", record.step, "`eval_every=0`"):
                scores = evaluator.evaluate_and_save_best(
                    generator, lambda: checkpointer.build_checkpoint(record.step)
                )
            if scores is None:
                _log.info("Cancelled the evaluation at step %d. Resuming repeats it.", record.step)
            record.is_cancelled = scores is None
            record.scalars.update(scores or {})

    def write_summaries(record: StepRecord) -> None:
        summaries.write_step(record.step, record.scalars, record.preview)

    def run_callbacks(record: StepRecord) -> None:
        results = [
            callback(Progress(config, record.step, record.scalars)) for callback in callbacks
        ]
        if any(isinstance(result, bool | np.bool_) and result for result in results):
            stop_requested.set()

    hooks: list[Hook] = [CollapseMonitor(config, dataset)] if config.task.has_generators else []
    # A due checkpoint precedes everything that is slow or may fail. If the run then ends before
    # its summaries are written, the resumed run repeats these hooks.
    hooks += [update_posterior_samples, save_checkpoint]
    return [*hooks, draw_preview, run_evaluation, write_summaries, run_callbacks]


class CollapseMonitor:
    """A hook that counts the collapsed generators, and warns of them after the final step."""

    def __init__(self, config: Config, dataset: Dataset) -> None:
        self._metric_names = get_spread_metric_names(config.num_generators)
        # A step's standard deviation is over few samples, and so is biased low.
        bias_factor = math.sqrt(1 - 1 / config.fakes_per_generator)
        self._threshold = bias_factor * estimate_collapse_threshold(dataset)

    def __call__(self, record: StepRecord) -> None:
        spreads = [record.scalars[name] for name in self._metric_names]
        collapsed = [index for index, spread in enumerate(spreads) if spread < self._threshold]
        record.scalars[COLLAPSED_COUNT_METRIC] = len(collapsed)
        if collapsed and record.actions.is_final_step:
            _log.warning(
                "These generators' samples vary much less than the data: %s. They have "
                "collapsed, or need more steps.",
                ", ".join(map(str, collapsed)),
            )


@contextlib.contextmanager
def _explain_failure(action: str, step: int, remedy: str) -> Iterator[None]:
    try:
        with explain_out_of_memory():
            yield
    except ProbGANError:
        raise
    except Exception as error:
        raise RunError(
            f"The {action} at step {step} failed with {error!r}. That step is saved. "
            f"Resume with {remedy}."
        ) from error
