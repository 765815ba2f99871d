"""The log lines that say what a run trains, on which devices and for how long."""

import logging
from collections.abc import Iterable

import tensorflow as tf

from probgan_tf.config.choices import DataKind
from probgan_tf.config.parts import Parts
from probgan_tf.config.presets import find_non_default_settings
from probgan_tf.config.schema import Config
from probgan_tf.data.dataset import Dataset
from probgan_tf.data.labels import LabelledSubset
from probgan_tf.data.tables.table_dataset import TableDataset
from probgan_tf.runtime import distribute, hardware
from probgan_tf.runtime.progress import suspend_progress_bars
from probgan_tf.training.duration import format_duration, suggest_shorter_run

_log = logging.getLogger(__name__)


def log_devices(
    config: Config,
    strategy: tf.distribute.Strategy,
    compute_config: hardware.ComputeConfig,
    is_strategy_given: bool,
) -> None:
    """Logs the devices of `strategy`. If we selected them, it also says how to select others."""
    local_devices, replica_count = strategy.extended.worker_devices, strategy.num_replicas_in_sync
    details = [hardware.describe_devices(local_devices), f"in {compute_config.precision}"]
    if compute_config.use_xla and replica_count == 1:  # the step logs it for several replicas
        details.append("under XLA")
    advice = ""
    if replica_count > len(local_devices):
        details.append(f"for {len(local_devices)} of {replica_count} replicas")
    elif not is_strategy_given:
        advice = distribute.describe_gpu_selection(
            config.get_batch_sizes(), replica_count, config.shard_multiple
        )
    _log.info("%s", f"Using {', '.join(details)}. {advice}".strip())
    hardware.warn_if_gpu_is_unusable()


def log_run_start(
    config: Config, dataset: Dataset, labelled: LabelledSubset | None, step: int
) -> None:
    """Logs the method and the data of a run that starts or resumes at `step`."""
    action = f"Resuming from step {step}:" if step else "Training"
    model, data = f"{config.method} with {config.objective}", dataset.format_summary()
    if labelled:
        labels = f"{len(labelled.indices):,} labelled in {len(labelled.classes.names)} classes"
        if config.task.has_generators:
            data = f"{data}, {labels}"
        else:
            model, data = "a classifier", f"{labels}, of {data}"
    _log.info("%s", " ".join([f"{action} {model} on {data}.", *dataset.notes]))
    if isinstance(dataset, TableDataset):
        lines = "\n  ".join(dataset.table.describe_columns())
        _log.info("Column types, which `column_types` overrides:\n  %s", lines)
    if settings := find_non_default_settings(config, dataset.kind):
        listing = ", ".join(f"{name}={value}" for name, value in settings.items())
        _log.info("Settings that differ from the defaults: %s.", listing)
    if not labelled and dataset.labels is not None and dataset.labels.min() < 0:
        _log.info('The data is partly labelled. Add `num_labels="all"` to train a classifier too.')


def log_weight_transfer(config: Config, source_step: int, new_weight_names: Iterable[str]) -> None:
    """Logs the source of a fine-tuned run, and the models that have weights it did not supply."""
    model_names = dict.fromkeys(name.partition("/")[0] for name in new_weight_names)
    note = f" New weights are initialised in: {', '.join(model_names)}." if model_names else ""
    _log.info("Starting from the networks of %s at step %d.%s", config.init_from, source_step, note)


def log_expected_duration(
    config: Config,
    kind: DataKind,
    parts: Parts,
    strategy: tf.distribute.Strategy,
    start_step: int,
    step_seconds: float,
) -> None:
    """Logs the duration from `start_step`, and for a long run on a CPU a shorter alternative."""
    step_count = config.steps - start_step
    message = (
        f"Expected duration: {format_duration(step_count * step_seconds)} for {step_count:,} "
        f"steps at {step_seconds:.3g} s each{', plus evaluations' if config.eval_every else ''}."
    )
    has_fixed_networks = start_step or config.init_from or parts.generator or parts.discriminator
    # The step time of the small networks for vectors barely depends on their width.
    can_change_width = kind is DataKind.IMAGES and not has_fixed_networks
    suggestion = suggest_shorter_run(config, start_step, step_seconds, can_change_width)
    if suggestion and not hardware.list_gpu_indices(strategy.extended.worker_devices):
        settings = " ".join(f"`{name}={value}`" for name, value in suggestion.settings.items())
        if "width" in suggestion.settings:  # stopping saves a checkpoint of the current width
            settings += " in a new `workdir`"
        message += (
            f" On this CPU, {settings} would take about {format_duration(suggestion.seconds)}."
        )
    with suspend_progress_bars():
        _log.info("%s", message)
