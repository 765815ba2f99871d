"""Reads presets, and merges the defaults and their overrides into one `Config`."""

import dataclasses
import os
import re
from collections.abc import Collection, Iterator, Mapping
from importlib import resources
from pathlib import Path
from typing import Any

import yaml

from probgan_tf.config.choices import (
    ALL_LABELS,
    DATASETS,
    DataKind,
    ImageArchitecture,
    MethodName,
    ObjectiveName,
    SamplerName,
    is_builtin_dataset,
)
from probgan_tf.config.defaults import DEFAULTS
from probgan_tf.config.schema import PATH_SETTINGS, SETTINGS, Config, parse_setting
from probgan_tf.errors import ConfigError, format_unknown_name

SECTION_SELECTORS = ("dataset", "method", "objective", "sampler", "num_labels", "labels_only")
_DATA_SOURCE_SETTINGS = ("data_dir", "data_seed", "column_types", "label_column", "init_from")
_DCGAN_SETTINGS = [name for name, spec in SETTINGS.items() if spec.is_dcgan_only]
_CLASSIFIER_SECTION = "classifier"  # applies to runs with `num_labels`
_BASELINE_SECTION = "baseline"  # applies to runs with `labels_only`
_SECTIONS = (
    *DataKind,
    _CLASSIFIER_SECTION,
    _BASELINE_SECTION,
    *ImageArchitecture,
    *DATASETS,
    *MethodName,
    *ObjectiveName,
    *SamplerName,
)


class _StringLoader(yaml.BaseLoader):
    """Loads every scalar as a string, for `parse_setting`: YAML would read `010` as 8."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        keys = [key.value for key, _ in node.value]
        for key in keys:
            if keys.count(key) > 1:
                raise ConfigError(f"{key} is set twice. Remove one of the values.")
        return super().construct_mapping(node, deep)


def read_preset(name: str) -> dict[str, Any]:
    """Returns the settings and sections of the preset `name`, or of that YAML or JSON file.

    Raises:
        ConfigError: If there is no such preset or file, or any section of it is invalid.
    """
    preset_files = {
        file.name.removesuffix(".yaml"): file
        for file in resources.files("probgan_tf.configs").iterdir()
        if file.name.endswith(".yaml")
    }
    file = preset_files.get(name, Path(name).expanduser())
    if not file.is_file():
        message = format_unknown_name("config", name, sorted(preset_files))
        raise ConfigError(f"{message} Or give the path of a YAML file.")
    try:
        return _parse_section(yaml.load(file.read_bytes(), _StringLoader))
    except (yaml.YAMLError, ConfigError) as error:
        raise ConfigError(f"In {name}: {error}") from None


def _parse_section(section: object, section_path: tuple[str, ...] = ()) -> dict[str, Any]:
    """Parses `section` recursively. `section_path` is empty for the top level of a file."""
    if not isinstance(section, dict):
        raise ConfigError(f"expected lines of `setting: value`, but got {section or 'nothing'}.")
    parsed = {}
    for key, value in section.items():
        if key in _SECTIONS:
            parsed[key] = _parse_section(value or {}, (*section_path, key))
        elif isinstance(value, dict) and key not in SETTINGS:
            raise ConfigError(format_unknown_name("section", key, _SECTIONS))
        elif key in SECTION_SELECTORS and section_path:
            raise ConfigError(f"{key} selects the sections, so set it at the top level.")
        elif key == "architecture" and any(name in ImageArchitecture for name in section_path):
            raise ConfigError(f"{key} selects the {section_path[-1]} section, so set it outside.")
        elif key in _DATA_SOURCE_SETTINGS and any(name in DataKind for name in section_path):
            raise ConfigError(
                f"{key} is needed before the kind of data is known, so move it out of the "
                f"{section_path[0]} section."
            )
        else:
            parsed[key] = parse_setting(key, value)
    return parsed


def resolve_config(*overrides: Mapping[str, Any], kind: str = "") -> Config:
    """Returns the defaults with each of `overrides` applied in order.

    Args:
        overrides: Mappings of settings, which may have sections as a preset does.
        kind: The `DataKind`. Without it no section for a kind applies, which is enough to read
            the data and so find its kind.

    Raises:
        ConfigError: If a setting is unknown or invalid.
    """
    top_level_config = _merge_overrides(overrides, active_sections=())
    sections = _select_sections(top_level_config, kind)
    if kind == DataKind.IMAGES:
        if architecture := find_requested_architecture(*overrides):
            overrides = (*overrides, {"architecture": architecture})
        sections.add(_merge_overrides(overrides, sections).architecture)
    config = _merge_overrides(overrides, sections)
    return dataclasses.replace(config, workdir=config.workdir or _format_default_workdir(config))


def find_requested_architecture(*overrides: Mapping[str, Any]) -> str | None:
    """Returns the image architecture that `overrides` name or imply, if any."""
    sections = _select_sections(_merge_overrides(overrides, active_sections=()), DataKind.IMAGES)
    given = {
        name: parse_setting(name, value)
        for override in overrides
        for name, value in _iterate_settings(override, sections)
    }
    # Other networks would ignore the DCGAN's settings, and the classifier trunk needs its defaults.
    implies_dcgan = given.get("residual_trunk") or not given.keys().isdisjoint(_DCGAN_SETTINGS)
    return given.get("architecture", ImageArchitecture.DCGAN.value if implies_dcgan else None)


def _select_sections(config: Config, kind: str) -> set[str]:
    sections = {kind, config.method, config.objective, config.sampler}
    if kind == DataKind.TABLE:
        sections.add(DataKind.VECTORS)
    if config.dataset in DATASETS:  # a path selects no section, even if it has a section's name
        sections.add(config.dataset)
    if config.task.has_labels:
        sections.add(_CLASSIFIER_SECTION)
    if not config.task.has_generators:
        sections.add(_BASELINE_SECTION)
    return sections


def _merge_overrides(
    overrides: Collection[Mapping[str, Any]], active_sections: Collection[str]
) -> Config:
    settings = {
        name: parse_setting(name, value)
        for override in (DEFAULTS, *overrides)
        for name, value in _iterate_settings(override, active_sections)
    }
    return Config(**settings)


def _iterate_settings(
    section: Mapping[str, Any], active_sections: Collection[str]
) -> Iterator[tuple[str, Any]]:
    """Yields the settings of `section`, then those of its active subsections, in order."""
    yield from ((key, value) for key, value in section.items() if key not in _SECTIONS)
    for key, subsection in section.items():
        if key in _SECTIONS and key in active_sections:
            yield from _iterate_settings(subsection, active_sections)


def _format_default_workdir(config: Config) -> str:
    dataset_name = "array"
    if config.dataset:
        dataset_name = re.sub(r"\W+", "_", Path(config.dataset.removesuffix(".gz")).absolute().stem)
    workdir = f"runs/{dataset_name}-{config.method}-{config.objective}-{config.seed}"
    if config.conditional:
        workdir += "-conditional"
    if config.task.has_labels:
        label_count = "all" if config.num_labels == ALL_LABELS else config.num_labels
        workdir += f"-{label_count}_labels"
    if not config.task.has_generators:
        workdir += "_only"
    return workdir


def find_non_default_settings(config: Config, kind: str) -> dict[str, Any]:
    """Returns the settings of `config` that are not the defaults for its data, method and task."""
    names = ("dataset", "method", "objective", "num_labels", "labels_only", "workdir")
    selectors = {name: getattr(config, name) for name in names}
    defaults = dataclasses.replace(
        resolve_config(selectors, {"architecture": config.architecture}, kind=kind),
        architecture=resolve_config(selectors, kind=kind).architecture,
    )
    return {
        name: value
        for name, value in dataclasses.asdict(config).items()
        if value != getattr(defaults, name)
    }


def make_paths_absolute(config: Config) -> Config:
    """Returns `config` with its local paths independent of the working directory."""
    absolute_paths = {
        name: os.path.abspath(os.path.expanduser(path))
        for name in PATH_SETTINGS
        if (path := getattr(config, name)) and "://" not in path
        if not (name == "dataset" and is_builtin_dataset(path))
    }
    return Config(**dataclasses.asdict(config) | absolute_paths)


def format_config(config: Config) -> str:
    """Returns `config` as YAML that `read_preset` reads."""
    return yaml.safe_dump(dataclasses.asdict(config), sort_keys=False, allow_unicode=True)


def describe_setting(name: str) -> tuple[str, str]:
    """Returns the help text of the setting `name`, and its defaults with their sections."""
    spec = SETTINGS[name]
    help_text = spec.help
    if spec.choices:
        help_text += f" One of {', '.join(spec.choices)}."
    section_defaults = (
        f"{value} for {' with '.join(section_path)}"
        for value, section_path in _iterate_section_defaults(name)
    )
    return help_text, "; ".join([str(getattr(Config, name)), *section_defaults])


def _iterate_section_defaults(
    name: str, section: Mapping[str, Any] = DEFAULTS, section_path: tuple[str, ...] = ()
) -> Iterator[tuple[Any, tuple[str, ...]]]:
    """Yields each value of the setting `name` in `section`, with the path of its subsection."""
    for key, value in section.items():
        if key == name:
            yield value, section_path
        elif key in _SECTIONS:
            yield from _iterate_section_defaults(name, value, (*section_path, key))
