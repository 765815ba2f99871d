"""Resolves a run's settings and reads its data, each of which depends on the other."""

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from probgan_tf.config.choices import NO_COLUMN_TYPES, DataKind, is_builtin_dataset
from probgan_tf.config.defaults import compute_table_defaults
from probgan_tf.config.parts import NO_PARTS, Parts
from probgan_tf.config.presets import (
    SECTION_SELECTORS,
    find_requested_architecture,
    make_paths_absolute,
    read_preset,
    resolve_config,
)
from probgan_tf.config.schema import Config
from probgan_tf.data.conditioning import build_conditioning
from probgan_tf.data.dataset import Dataset
from probgan_tf.data.labels import select_labelled_subset
from probgan_tf.data.loading import DataSource, is_tfds_dataset, load_training_data, read_dataset
from probgan_tf.data.readers.tf_data import sort_if_tf_dataset
from probgan_tf.data.tables.reading import TableOptions
from probgan_tf.errors import ConfigError, DataError
from probgan_tf.runtime.batch_sizes import round_up_batch_sizes
from probgan_tf.storage import migrations, outputs
from probgan_tf.storage.checkpoints import read_stored_config
from probgan_tf.storage.files import PathLike
from probgan_tf.storage.run_directory import RunDirectory
from probgan_tf.training.fine_tuning import SourceSpec, validate_source_path

if TYPE_CHECKING:
    from probgan_tf.runtime.cluster import Cluster

type Overrides = Sequence[Mapping[str, Any]]


def _get_defaults_for_parts(parts: Parts) -> dict[str, Any]:
    defaults: dict[str, Any] = {}
    if parts.generator or parts.discriminator:
        defaults["architecture"] = "dcgan"  # for its settings, which assume no equalised rates
        defaults["column_types"] = NO_COLUMN_TYPES  # they take standardised vectors
        # Custom networks may diverge at the built-in networks' high learning rate.
        defaults["images"] = {"learning_rate": 4e-4, "beta1": 0.5}
    if parts.generator:  # its input then has exactly `latent_size` dimensions
        defaults["latent_bits"] = 0
    if parts.discriminator and not parts.shared_discriminator:  # psa_history=heads needs a trunk
        defaults["psa_history"] = "reservoir"
    return defaults


def collect_overrides(
    preset: PathLike | None,
    settings: Mapping[str, Any],
    parts: Parts = NO_PARTS,
    source: DataSource | None = None,
) -> Overrides:
    """Returns the mappings that override the default settings, in increasing precedence.

    Args:
        preset: A preset's name, or the path of a YAML file.
        settings: The settings given as keyword arguments or flags.
        parts: The custom components, which imply some settings.
        source: Replaces the `dataset` setting, which is empty for data in memory.

    Raises:
        ConfigError: If `preset` is unknown or invalid.
    """
    if isinstance(source, os.PathLike) and is_builtin_dataset(os.fspath(source)):
        source = os.path.abspath(source)  # a path object never names a built-in dataset
    source_settings: dict[str, Any] = {}
    if source is not None:
        source_settings["dataset"] = "" if _is_in_memory(source) else source
    return (
        _get_defaults_for_parts(parts),
        _read_config_file(preset) if preset else {},
        settings,
        parts.get_settings(),
        source_settings,
    )


def _add_inherited_settings(
    overrides: Overrides, source: DataSource | None, cluster: Cluster | None
) -> tuple[Overrides, SourceSpec | None]:
    """Returns `overrides` with the settings of the run in `workdir` and of `init_from`.

    A stored setting takes precedence over its default, but not over a given setting. The
    `SourceSpec` is None unless a new run starts from `init_from`.
    """
    workdirs = {resolve_config(*overrides, kind=kind).workdir for kind in DataKind}
    if len(workdirs) == 1:
        workdir = workdirs.pop()
    else:  # it depends on the kind of data, so the data must be read
        workdir = resolve_config_and_dataset(overrides, source)[0].workdir
    stored: dict[str, Any] = {}
    spec_fields = None
    if cluster is None or cluster.is_chief:
        stored, spec_fields = _read_inherited_settings(workdir, overrides)
    if cluster:  # only the chief has the run directories
        stored, spec_fields = cluster.gather_json([stored, spec_fields])[0]
    defaults, *given = overrides  # `collect_overrides` puts the defaults for `parts` first
    # A resumed run keeps the record of its source, and all workers follow the chief's.
    fixed = {"workdir": workdir, "init_from": stored.get("init_from", "")}
    if source_spec := SourceSpec(**spec_fields) if spec_fields else None:
        source_spec.validate_settings(given)
        fixed |= source_spec.settings
    if resolve_config(stored, *given, kind=DataKind.IMAGES).features != stored.get("features"):
        stored.pop("feature_weights", None)  # they belong to the stored feature extractor
    return (defaults, stored, *given, fixed), source_spec


def prepare_run(
    overrides: Overrides,
    source: DataSource | None = None,
    cluster: Cluster | None = None,
    before_tfds_import: Callable[[], None] = lambda: None,
) -> tuple[Config, Dataset]:
    """Returns the settings and the data of a new or resumed run, for the API and the command.

    Args:
        overrides: The result of `collect_overrides`.
        source: The same `source` that it was given.
        cluster: The workers, if the strategy is already decided.
        before_tfds_import: Called if reading the data is about to import TensorFlow.

    Raises:
        ConfigError: If the settings are invalid, or conflict with those of `init_from`.
        DataError: If the data is unreadable, lacks the labels that the settings need, or does not
            fit the networks of `init_from`.
        RunError: If `init_from` is unreadable, or `workdir` holds a run with another source.
    """
    overrides, source_spec = _add_inherited_settings(overrides, source, cluster)
    if is_tfds_dataset(resolve_config(*overrides).dataset):
        before_tfds_import()
    replica_count = cluster.replica_count if cluster else 1
    config, dataset = resolve_config_and_dataset(overrides, source, replica_count)
    if source_spec:
        source_spec.validate_dataset(dataset)
    return config, dataset


def resolve_config_and_dataset(
    overrides: Overrides, source: DataSource | None = None, replica_count: int = 1
) -> tuple[Config, Dataset]:
    """Returns the settings and the data, without reading any stored run.

    Default batch sizes are rounded up to fit `replica_count` replicas. The other arguments and
    the errors are those of `prepare_run`.
    """
    if resolve_config(*overrides).latent_prior == "reversal":  # it inverts continuous outputs
        overrides = (*overrides, {"column_types": NO_COLUMN_TYPES})
    # The data's kind is not known yet, but `image_size` and `detect_splits` apply only to images.
    image_config = resolve_config(*overrides, kind=DataKind.IMAGES)
    _validate_label_column(image_config)
    if _is_in_memory(source):
        options = TableOptions(image_config.column_types, image_config.label_column)
        dataset = read_dataset(
            sort_if_tf_dataset(source), image_config.image_size, table_options=options
        )
    else:
        data_config = resolve_config(*overrides)
        if not data_config.dataset:
            raise DataError(
                "`dataset` is empty, as in a run that trained on data in memory. Give the data "
                "again, as `dataset` or as the first argument of probgan_tf.train."
            )
        dataset = load_training_data(
            dataclasses.replace(
                data_config,
                image_size=image_config.image_size,
                detect_splits=image_config.detect_splits,
            )
        )
    if dataset.kind is DataKind.TABLE:
        overrides = (compute_table_defaults(len(dataset.examples)), *overrides)
    config = resolve_config(*overrides, kind=dataset.kind)
    divisor = replica_count * config.shard_multiple
    rounded_sizes = round_up_batch_sizes(config.get_batch_sizes(), divisor)
    config = resolve_config(rounded_sizes, *overrides, kind=dataset.kind)
    # These raise for missing labels before TensorFlow's slow import.
    build_conditioning(config, dataset)
    select_labelled_subset(dataset, config.num_labels, config.seed)
    return config, dataset


def _validate_label_column(config: Config) -> None:
    if config.label_column and not config.num_labels:
        raise ConfigError(
            '`label_column` is for a classifier, so add `num_labels="all"`. To generate rows of '
            "one class, omit it, and sample with `where`."
        )


def _is_in_memory(source: DataSource | None) -> bool:
    return source is not None and not isinstance(source, str | os.PathLike)


def _read_config_file(name: PathLike) -> dict[str, Any]:
    settings, path = read_preset(os.fspath(name)), Path(name).expanduser()
    run_directory = RunDirectory(path.parent)
    if path == run_directory.config_path and run_directory.has_run():
        # Since the run wrote this file, it may have moved, and settings may have been added.
        return migrations.complete_settings(settings) | {"workdir": str(run_directory.root)}
    return settings


def _read_inherited_settings(
    workdir: str, overrides: Overrides
) -> tuple[dict[str, Any], dict[str, Any] | None]:
    """Returns the stored settings, and the fields of the `SourceSpec` if the run needs one."""
    run_directory = RunDirectory(Path(workdir).expanduser())
    checkpoint_config = read_stored_config(run_directory)
    stored = _read_stored_settings(run_directory, checkpoint_config, overrides)
    # A run with a checkpoint never reads its source again, so only a given one is checked.
    init_from = resolve_config({} if checkpoint_config else stored, *overrides).init_from
    if init_from:
        validate_source_path(init_from, workdir, checkpoint_config)
    if checkpoint_config:
        return stored, None
    spec_fields = dataclasses.asdict(SourceSpec.from_path(init_from)) if init_from else None
    return stored | {"init_from": init_from}, spec_fields


def _read_stored_settings(
    run_directory: RunDirectory, config: Config | None, overrides: Overrides
) -> dict[str, Any]:
    """`config` is that of the newest checkpoint of `run_directory`, if it has one."""
    # Each start rewrites config.yaml, so it can be newer than the newest checkpoint.
    is_current = outputs.is_unmodified(run_directory.config_path, outputs.OutputKind.CONFIG)
    latest = _read_config_file(run_directory.config_path) if is_current else {}
    if config:
        return dataclasses.asdict(config) | latest | config.get_immutable_settings()
    # Without a checkpoint nothing would refuse another run, so require the same data path and
    # the same settings among those that select defaults.
    requested = make_paths_absolute(resolve_config(latest, *overrides))
    is_given_in_memory = not requested.dataset and any("dataset" in given for given in overrides)
    names = (*SECTION_SELECTORS, "init_from")
    is_same_run = all(getattr(requested, name) == latest.get(name) for name in names)
    is_same_run &= find_requested_architecture(*overrides) in (None, latest.get("architecture"))
    return latest if is_same_run and not is_given_in_memory else {}
