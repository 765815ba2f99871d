"""What a new run inherits from the source that `init_from` names. It imports no TensorFlow."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, cast

from probgan_tf.config.choices import DataKind
from probgan_tf.config.components import build_discriminator_config, build_generator_config
from probgan_tf.config.parts import NO_PARTS
from probgan_tf.config.presets import find_requested_architecture, resolve_config
from probgan_tf.config.schema import SETTINGS, Config
from probgan_tf.data.dataset import Dataset
from probgan_tf.errors import ConfigError, DataError, RunError
from probgan_tf.storage.array_groups import ArrayGroup
from probgan_tf.storage.checkpoints import Checkpoint, find_checkpoint
from probgan_tf.storage.run_directory import RunDirectory

_SOURCE_GROUPS = (
    ArrayGroup.SAMPLING_GENERATORS,
    ArrayGroup.TRAINABLE_WEIGHTS,
    ArrayGroup.NON_TRAINABLE_WEIGHTS,
    ArrayGroup.CLASSES,
    ArrayGroup.PART_FINGERPRINTS,
)
# The seed only initialises weights, and the transfer adapts the networks to the new classes.
# The batch sizes select the minibatch statistics' groups, which have no weights.
_UNINHERITED_SETTINGS = ("seed", "conditional", "batch_size", "fakes_per_generator")


def read_source_checkpoint(init_from: str) -> Checkpoint:
    """Reads the networks of the run directory or file `init_from`, without the untrained ones.

    Raises:
        RunError: If there is no readable checkpoint.
    """
    try:
        source = find_checkpoint(Path(init_from).expanduser(), _SOURCE_GROUPS)
    except RunError as error:
        raise RunError(f"Cannot read `init_from`. {error}") from None
    if source.config.task.has_generators:
        return source
    prefix = f"{ArrayGroup.SAMPLING_GENERATORS}/"
    arrays = {key: array for key, array in source.arrays.items() if not key.startswith(prefix)}
    return dataclasses.replace(source, arrays=arrays)


@dataclasses.dataclass(frozen=True)
class SourceSpec:
    """What a source determines in a new run. It is JSON, so that the chief can broadcast it.

    Attributes:
        path: The `init_from` setting.
        settings: The settings that define the source's trained networks.
        data_kind: A `DataKind`.
        example_shape: The shape of the networks' examples.
    """

    path: str
    settings: dict[str, Any]
    data_kind: str
    example_shape: Sequence[int]

    @classmethod
    def from_path(cls, init_from: str) -> Self:
        """Reads the source `init_from`. Raises RunError if it has no readable checkpoint."""
        source = read_source_checkpoint(init_from)
        if source.data_kind is DataKind.TABLE:
            raise RunError(
                f"`init_from={init_from}` was trained on a table, whose networks fit only its own "
                "categories and quantiles. Omit `init_from`, or train that run on numbers with "
                "`column_types=none`."
            )
        settings = find_network_settings(source)
        if source.data_kind is DataKind.IMAGES:
            settings["image_size"] = source.example_shape[0]
        return cls(init_from, settings, source.data_kind, source.example_shape)

    def validate_settings(self, given: Sequence[Mapping[str, Any]]) -> None:
        """Raises ConfigError if the `given` overrides change an inherited setting."""
        config = resolve_config(self.settings, *given, kind=self.data_kind)
        if self.data_kind == DataKind.IMAGES and (name := find_requested_architecture(*given)):
            config = dataclasses.replace(config, architecture=name)
        conflicts = [
            f"`{name}={value}`, not {getattr(config, name)}"
            for name, value in self.settings.items()
            if value != getattr(config, name)
            if name != "image_size" or config.image_size  # 0 leaves the size open
        ]
        if conflicts:
            raise ConfigError(
                f"The networks of `init_from={self.path}` have {'; '.join(conflicts)}. A "
                "fine-tuned run inherits these settings, so omit them, also from any `config`."
            )

    def validate_dataset(self, dataset: Dataset) -> None:
        """Raises DataError unless the source's networks take the examples of `dataset`."""
        shape = tuple(self.example_shape)
        if (dataset.kind, dataset.example_shape) == (self.data_kind, shape):
            return
        remedy = "Give such data as `dataset`"
        if (dataset.kind, self.data_kind) == (DataKind.TABLE, DataKind.VECTORS):
            remedy = "Give `column_types=none`"
        elif dataset.kind == self.data_kind and dataset.example_shape[:-1] == shape[:-1] != ():
            remedy = f"Convert the images to {'greyscale' if shape[-1] == 1 else 'RGB'}"
        raise DataError(
            f"The networks of `init_from={self.path}` take {self.data_kind} of "
            f"{'x'.join(map(str, shape))}, but the data has {dataset.format_summary()}. "
            f"{remedy}, or omit `init_from`."
        )


class _SettingRecorder:
    """A proxy of `config` that records the settings that are read from it."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self.read_settings: dict[str, Any] = {}

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._config, name)
        if name in SETTINGS:
            self.read_settings[name] = value
        return value


def find_network_settings(source: Checkpoint) -> dict[str, Any]:
    """Returns the settings that the configs of the networks in `source` are built from."""
    builders: dict[ArrayGroup, Callable[..., object]] = {
        ArrayGroup.SAMPLING_GENERATORS: build_generator_config,
        ArrayGroup.TRAINABLE_WEIGHTS: build_discriminator_config,
    }
    recorder = _SettingRecorder(source.config)
    for group, build_config in builders.items():
        if source.get_group(group):
            build_config(cast(Config, recorder), source.data_kind, source.example_shape, NO_PARTS)
    if not source.get_group(ArrayGroup.SAMPLING_GENERATORS):
        recorder.read_settings.pop("num_generators", None)  # it only selects the minibatch groups
    settings = recorder.read_settings.items()
    return {name: value for name, value in settings if name not in _UNINHERITED_SETTINGS}


def validate_source_path(init_from: str, workdir: str, stored: Config | None) -> None:
    """Raises an error unless `workdir` is new, or holds a run that started from `init_from`.

    `stored` is the config in the checkpoint of `workdir`, if it has one.

    Raises:
        ConfigError: If training in `workdir` would modify the source.
        RunError: If resuming `workdir` would ignore `init_from`.
    """
    source_path = Path(init_from).expanduser().resolve()
    if _find_run_root(source_path) == _find_run_root(Path(workdir).expanduser().resolve()):
        raise ConfigError(
            f"`init_from={init_from}` and `workdir={workdir}` are the same run. Choose another "
            "`workdir` to fine-tune it, or omit `init_from` to resume it."
        )
    if stored is None:
        return
    stored_path = Path(stored.init_from).resolve()
    # A source that no longer exists may have moved to `init_from`.
    if not stored.init_from or (stored_path.exists() and stored_path != source_path):
        raise RunError(
            f"{workdir} holds a run that started from {stored.init_from or 'random weights'}, not "
            f"from `init_from={init_from}`. Choose another `workdir`, or omit `init_from` to "
            "resume that run."
        )


def _find_run_root(path: Path) -> Path:
    """Returns the run directory that owns the checkpoint file or directory `path`, or `path`."""
    if path.is_file() and path in RunDirectory(path.parent.parent).list_checkpoints():
        path = path.parent.parent
    parent = RunDirectory(path.parent)
    is_subdirectory = path in (parent.best.root, parent.finished.root) and parent.has_run()
    return parent.root if is_subdirectory else path
