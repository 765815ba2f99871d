"""Starts or resumes a run, and loops over its steps."""

import contextlib
import dataclasses
import functools
import logging
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from probgan_tf.algorithms.losses.base import DISCRIMINATOR_LOSS, GENERATOR_LOSS, LABEL_LOSS
from probgan_tf.config.parts import NO_PARTS, Parts
from probgan_tf.config.presets import format_config
from probgan_tf.config.schema import PATH_SETTINGS, Config
from probgan_tf.data.batching import BatchLoader
from probgan_tf.data.dataset import Dataset
from probgan_tf.errors import DivergenceError, RunError
from probgan_tf.models.fingerprints import find_changed_parts
from probgan_tf.runtime import distribute, hardware
from probgan_tf.runtime.cluster import Cluster
from probgan_tf.runtime.progress import track_progress
from probgan_tf.storage import outputs
from probgan_tf.storage.checkpoints import Checkpoint
from probgan_tf.storage.files import hash_value
from probgan_tf.storage.run_directory import RunDirectory
from probgan_tf.training.callbacks import Callback
from probgan_tf.training.checkpointing import Checkpointer
from probgan_tf.training.duration import StepTimer
from probgan_tf.training.fine_tuning import read_source_checkpoint
from probgan_tf.training.generator_reversal import GeneratorReversal
from probgan_tf.training.hooks import (
    COLLAPSED_COUNT_METRIC,
    ActionSchedule,
    Hook,
    StepRecord,
    build_hooks,
)
from probgan_tf.training.memory_estimate import check_training_memory
from probgan_tf.training.periodic_evaluation import PeriodicEvaluator
from probgan_tf.training.restore import archive_finished_checkpoint, find_checkpoint_to_resume
from probgan_tf.training.startup_log import (
    log_devices,
    log_expected_duration,
    log_run_start,
    log_weight_transfer,
)
from probgan_tf.training.state import TrainState, build_train_state
from probgan_tf.training.step import CompiledStep
from probgan_tf.training.summaries import SummaryWriter
from probgan_tf.training.weight_transfer import transfer_weights, validate_source_parts

_STOP_POLL_INTERVAL = 10  # steps between checks for another worker's request to stop
_PROGRESS_SCALARS = {
    "d": DISCRIMINATOR_LOSS,
    "g": GENERATOR_LOSS,
    "labels": LABEL_LOSS,
    "collapsed": COLLAPSED_COUNT_METRIC,
}

_log = logging.getLogger(__name__)


def run_training(
    config: Config,
    dataset: Dataset,
    strategy: tf.distribute.Strategy | None = None,
    parts: Parts = NO_PARTS,
    callbacks: Sequence[Callback] = (),
    show_progress: bool = True,
) -> int:
    """Trains in `config.workdir`, from its newest checkpoint if it has one.

    The other arguments are those of `api.train`.

    Returns:
        The step reached, which is below `config.steps` after a request to stop.

    Raises:
        RunError: If the directory holds another run, or training diverges.
        LimitError: If the networks cannot fit in memory.
    """
    is_strategy_given = strategy is not None
    strategy = strategy or distribute.select_strategy(
        config.get_batch_sizes(), config.shard_multiple
    )
    cluster = Cluster(strategy)
    run_directory = RunDirectory(Path(config.workdir).expanduser())
    distribute.validate_batch_sizes(config.get_batch_sizes(), cluster.replica_count)
    precision = config.precision
    if precision == "auto" and (parts.generator or parts.discriminator):
        precision = "float32"  # custom networks have their own dtype policy
    compute_config = hardware.select_compute_config(precision)
    log_devices(config, strategy, compute_config, is_strategy_given)
    check_training_memory(config, dataset, parts)
    with contextlib.ExitStack() as stack:
        stack.enter_context(cluster.synchronize_exit())
        if cluster.is_multi_worker:
            cluster.require_equal(_build_job_signature(config, dataset))
        with strategy.scope():
            state = build_train_state(config, dataset, compute_config.dtype_policy, parts)
        _require_equal_parts(cluster, state)
        resumed_checkpoint = None
        if cluster.is_chief:
            stack.enter_context(run_directory.acquire_lock())
            resumed_checkpoint = find_checkpoint_to_resume(run_directory, config, state, dataset)
            if resumed_checkpoint:
                archive_finished_checkpoint(run_directory, resumed_checkpoint, config)
        step = cluster.broadcast_integer(resumed_checkpoint.step if resumed_checkpoint else 0)
        unlogged_scalars = (
            _find_unlogged_scalars(run_directory, resumed_checkpoint)
            if step <= config.steps
            else {}
        )
        has_unlogged_step = cluster.broadcast_integer(len(unlogged_scalars)) > 0
        if step >= config.steps and not has_unlogged_step:
            _log.info(
                "%s is already at step %d. Raise `steps` to continue.", run_directory.root, step
            )
            return step

        log_run_start(config, dataset, state.labelled, step)
        if resumed_checkpoint:
            state.restore_arrays(resumed_checkpoint.arrays)
        elif cluster.is_chief:
            _initialize_state(config, state, dataset)
        cluster.copy_from_chief(state.variables.values())
        loop = _TrainingLoop(config, state, dataset, strategy, compute_config.use_xla, cluster)
        if cluster.is_chief:
            loop.checkpointer = checkpointer = Checkpointer(
                config, state, dataset, run_directory, resumed_checkpoint
            )
            del resumed_checkpoint  # it is as large as the state
            evaluator = None
            if config.eval_every:
                evaluator = PeriodicEvaluator(
                    config, dataset, run_directory.best, loop.stop_requested, parts
                )
            _write_config(config, run_directory)
            last_logged_step = step - 1 if unlogged_scalars else step
            summaries = stack.enter_context(
                contextlib.closing(SummaryWriter(run_directory, last_logged_step))
            )
            loop.hooks = build_hooks(
                config, dataset, checkpointer, summaries, evaluator, callbacks, loop.stop_requested
            )
        stack.enter_context(_stop_on_signals(loop.stop_requested))
        if unlogged_scalars:
            loop.run_hooks(step, unlogged_scalars, is_stopping=False)
        log_duration = functools.partial(
            log_expected_duration, config, dataset.kind, parts, strategy, step
        )
        return loop.run_steps(step, StepTimer(log_duration), show_progress and cluster.is_chief)


def _initialize_state(config: Config, state: TrainState, dataset: Dataset) -> None:
    """Initialises a new run from its data, and from the networks of `init_from` if it is set."""
    state.initialize_from_data(dataset)
    if config.init_from:
        source = read_source_checkpoint(config.init_from)
        validate_source_parts(source, state)
        log_weight_transfer(config, source.step, transfer_weights(state, source.arrays))


def _build_job_signature(config: Config, dataset: Dataset) -> dict[str, object]:
    """Returns the values that all workers must share.

    They include the `*_every` settings, which determine when collectives run.
    """
    settings = dataclasses.asdict(config)
    job = {name: value for name, value in settings.items() if name not in PATH_SETTINGS}
    job["data checksum"] = dataset.fingerprint[:24]
    if (config.task.has_labels or config.conditional) and dataset.labels is not None:
        job["label checksum"] = hash_value(dataset.labels.tolist())
    return job


def _require_equal_parts(cluster: Cluster, state: TrainState) -> None:
    """Raises RunError on every worker if their custom parts differ."""
    own_fingerprints = {name: values.tolist() for name, values in state.part_fingerprints.items()}
    expected, *others = (
        {name: np.array(values) for name, values in fingerprints.items()}
        for fingerprints in cluster.gather_json(own_fingerprints)
    )
    if names := sorted({name for other in others for name in find_changed_parts(expected, other)}):
        raise RunError(f"The workers differ in {', '.join(names)}. Give all the same `parts`.")


def _find_unlogged_scalars(
    run_directory: RunDirectory, resumed_checkpoint: Checkpoint | None
) -> dict[str, float]:
    """Returns the checkpoint's scalars if the run ended between saving and logging them."""
    if not resumed_checkpoint or any(
        record["step"] == resumed_checkpoint.step for record in run_directory.read_scalars()
    ):
        return {}
    return dict(resumed_checkpoint.scalars)


def _write_config(config: Config, run_directory: RunDirectory) -> None:
    outputs.preserve_unless_replaceable(run_directory.config_path, outputs.OutputKind.CONFIG)
    with outputs.write_file(run_directory.config_path, outputs.OutputKind.CONFIG) as file:
        file.write(format_config(config).encode())


@contextlib.contextmanager
def _stop_on_signals(stop_requested: threading.Event) -> Iterator[None]:
    """Turns Ctrl-C and SIGTERM into a request to stop. Only the main thread receives them."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    with contextlib.ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM) if is_main_thread else ():
            previous_handler = signal.signal(number, lambda *_: stop_requested.set())
            stack.callback(signal.signal, number, previous_handler)
        yield


class _TrainingLoop:
    """Runs on every worker. Only the chief has `hooks` and a `checkpointer`."""

    def __init__(
        self,
        config: Config,
        state: TrainState,
        dataset: Dataset,
        strategy: tf.distribute.Strategy,
        use_xla: bool,
        cluster: Cluster,
    ) -> None:
        self._config, self._state, self._cluster = config, state, cluster
        self._schedule = ActionSchedule(config)
        self._batches = BatchLoader(dataset, state.batch_config, state.training_labels)
        self._step_function = CompiledStep(state, strategy, self._batches.get_batch(0), use_xla)
        self._reversal = None
        if state.generators.latents.uses_kernel_density:
            self._reversal = GeneratorReversal(config, dataset, state.parts)
        self.stop_requested = threading.Event()
        self.hooks: Sequence[Hook] = ()
        self.checkpointer: Checkpointer | None = None

    def run_steps(self, step: int, timer: StepTimer, show_progress: bool) -> int:
        """Trains from `step` until the last step or a request to stop, and returns the step."""
        # The metrics stay on the device until they are logged, so dispatch stays asynchronous.
        pending_metrics: list[tf.Tensor] = []
        start_time, is_stopping = time.perf_counter(), False
        if step:  # a new run takes one step first, so that it has a checkpoint to save
            is_stopping = self._is_stop_requested()
        options = {"delay": 0, "leave": True, "smoothing": 0.05, "mininterval": 0.5}
        with track_progress(
            None,
            "Training",
            "step",
            total=self._config.steps,
            initial=step,
            disable=not show_progress,
            **options,
        ) as bar:
            while step < self._config.steps and not is_stopping:
                pending_metrics.append(self._take_step(step, timer))
                step += 1
                bar.update()
                if not self._cluster.is_multi_worker or step % _STOP_POLL_INTERVAL == 0:
                    is_stopping = self._is_stop_requested()
                if not self._schedule.get_actions(step, is_stopping).should_log:
                    continue
                scalars = self._average_metrics(step, pending_metrics, start_time)
                self.run_hooks(step, scalars, is_stopping)
                postfix = {
                    label: scalars[name]
                    for label, name in _PROGRESS_SCALARS.items()
                    if scalars.get(name)
                }
                bar.set_postfix(postfix, refresh=False)
                is_stopping = is_stopping or self._is_stop_requested()
                if is_stopping and self.checkpointer:
                    self.checkpointer.save_checkpoint(step, scalars)
                pending_metrics, start_time = [], time.perf_counter()
        return step

    def _take_step(self, step: int, timer: StepTimer) -> tf.Tensor:
        metrics = timer.time_step(
            lambda: self._step_function(self._batches.get_batch(step)),
            self._schedule.get_actions(step + 1, is_stopping=False).should_log,
        )
        if self._reversal and (step + 1) % self._config.reversal_every == 0:
            latents = self._reversal.infer_latents(self._state.sampling_weights, step)
            self._state.generators.latents.fit(latents)
        return metrics

    def _is_stop_requested(self) -> bool:
        return any(self._cluster.gather_integer(int(self.stop_requested.is_set())))

    def run_hooks(self, step: int, scalars: dict[str, float], is_stopping: bool) -> None:
        """Runs the hooks for the logged `step`, which add to `scalars`."""
        record = StepRecord(step, self._schedule.get_actions(step, is_stopping), scalars)
        try:
            for hook in self.hooks:
                hook(record)
                if record.is_cancelled:
                    break
        except Exception:
            if self.checkpointer:  # save the step before re-raising
                self.checkpointer.save_checkpoint(step, scalars)
            raise

    def _average_metrics(
        self, step: int, pending_metrics: list[tf.Tensor], start_time: float
    ) -> dict[str, float]:
        """Returns the means since the last logged step. Raises DivergenceError unless finite."""
        config, values = self._config, np.stack([metrics.numpy() for metrics in pending_metrics])
        is_finite = np.isfinite(values).all(axis=1)
        if not is_finite.all():
            first_step = step - len(values) + 1
            raise DivergenceError(first_step + int(is_finite.argmin()), config.learning_rate)
        means = values.mean(axis=0, dtype=np.float64).tolist()
        steps_per_second = len(values) / (time.perf_counter() - start_time)
        batch_size = config.batch_size if config.task.has_generators else config.labelled_batch_size
        return dict(zip(self._step_function.metric_names, means, strict=True)) | {
            "throughput/steps_per_second": steps_per_second,
            "throughput/real_examples_per_second": steps_per_second
            * batch_size
            * config.inner_steps,
        }
