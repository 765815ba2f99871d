import dataclasses
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from probgan_tf.config.choices import DataKind, MethodName
from probgan_tf.config.defaults import DEFAULTS
from probgan_tf.config.presets import (
    find_non_default_settings,
    format_config,
    read_preset,
    resolve_config,
)
from probgan_tf.config.schema import SETTINGS
from probgan_tf.errors import ConfigError


def resolve_yaml(text, encoding="utf-8", **settings):
    Path("settings.yaml").write_bytes(text.encode(encoding))
    return resolve_config(read_preset("settings.yaml"), settings, kind=DataKind.IMAGES)


def test_resolve_config_applies_defaults_then_top_level_then_sections_then_settings():
    text = "images: {width: 2, wgan: {depth: 4}}\nwidth: 1\ndepth: 1\nseed: 5\nvectors: {seed: 6}"
    config = resolve_yaml(text)
    assert (config.width, config.depth, config.seed) == (2, 1, 5)
    config = resolve_yaml(text, objective="wgan", width="3")
    assert (config.width, config.depth) == (3, 4)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_read_preset_accepts_encodings_and_parses_values_by_setting_type(encoding):
    text = "learning_rate: 1e-4\r\nsteps: 1e5\r\nseed: 010\r\nflip: Yes\r\n"
    config = resolve_yaml(text, encoding)
    assert (config.learning_rate, config.steps, config.seed) == (1e-4, 100_000, 10)
    assert config.flip is True


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        ("widht: 3", "'widht'.*'width'.*learning_rate"),
        ("vectors:\n  stepz: 3", "setting 'stepz'"),
        ("image:\n  width: 3", "section 'image'"),
        ("method: probgan", "gan, mgan, bgan, probgan_gma, probgan_psa"),
        ("images:\n  method: gan", "method .*top level"),
        ("vectors:\n  gan:\n    data_seed: 3", "data_seed .*vectors"),
        ("width: 0", "`width` .*from 1 to .*'0'"),
        ("width: 2.5", "`width` .*integer.*'2.5'"),
        ("noise: nan", "`noise` .*'nan'"),
        ("width: [1, 2]", r"`width` .*\['1', '2'\]"),
        ("flip: maybe", "`flip` .*'maybe'"),
        ("width: 1\nwidth: 2", "width .*twice"),
        ("", "setting: value"),
        ("width=3", "setting: value.*width=3"),
        ("width: [", "line 1"),
    ],
)
def test_read_preset_error_names_the_file_and_the_invalid_entry(text, pattern):
    with pytest.raises(ConfigError, match=f"(?s)settings.yaml.*{pattern}"):
        resolve_yaml(text)


def test_read_preset_lists_the_presets_for_an_unknown_name():
    with pytest.raises(ConfigError, match="paper, smoke"):
        read_preset("papre")


@pytest.mark.slow
@given(
    kind=st.sampled_from(DataKind),
    method=st.sampled_from(MethodName),
    dataset=st.text(st.characters(exclude_categories=["Cs", "Cc"])),
    noise=st.floats(0, 1e9),
)
def test_format_config_round_trips(kind, method, dataset, noise):
    config = resolve_config({"method": method, "dataset": dataset, "noise": noise}, kind=kind)
    assert resolve_yaml(format_config(config)) == config


@pytest.mark.parametrize(
    ("dataset", "example_count", "epoch_count"),
    [("cifar10", 50_000, 250), ("stl10", 100_000, 250), ("imagenet32", 1_281_167, 50)],
)
def test_paper_preset_trains_for_the_papers_epoch_count(dataset, example_count, epoch_count):
    config = resolve_config(read_preset("paper"), {"dataset": dataset}, kind=DataKind.IMAGES)
    assert config.steps * config.batch_size / example_count == pytest.approx(epoch_count, abs=0.01)
    assert (config.learning_rate, config.flip, config.average_decay) == (2e-4, False, 0)


@pytest.mark.parametrize("kind", [DataKind.IMAGES, DataKind.VECTORS])
def test_paper_preset_overrides_every_tuned_default(kind):
    preset = read_preset("paper")
    tuned_names = {*DEFAULTS[kind], *DEFAULTS[kind].get("classifier", ())} & SETTINGS.keys()
    missing_names = tuned_names - preset.keys() - preset[kind].keys()
    assert missing_names <= {"checkpoint_every", "log_every", "sample_every"}


@pytest.mark.parametrize(
    ("kind", "settings", "expected_weight"),
    [
        (DataKind.VECTORS, {"objective": "mm"}, 10),
        (DataKind.VECTORS, {"objective": "ns"}, 0),
        (DataKind.VECTORS, {"objective": "mm", "num_labels": 10}, 0),
        (DataKind.TABLE, {"objective": "mm"}, 30),
    ],
)
def test_minimax_adds_r1_penalty_on_unlabelled_vectors(kind, settings, expected_weight):
    assert resolve_config(settings, kind=kind).r1_weight == expected_weight


@pytest.mark.parametrize(("labels_only", "expected_steps"), [(False, 1), (True, 2)])
def test_baseline_section_applies_with_labels_only(labels_only, expected_steps):
    preset = {"num_labels": 10, "classifier": {"steps": 1}, "baseline": {"steps": 2}}
    assert resolve_config(preset, {"labels_only": labels_only}).steps == expected_steps


@pytest.mark.parametrize("preset", [{}, read_preset("paper")], ids=["defaults", "paper"])
def test_only_bayesian_methods_have_several_discriminators(preset):
    counts = [resolve_config(preset, {"method": name}).num_discriminators for name in MethodName]
    assert counts == [1, 1, 4, 4, 4]


@pytest.mark.parametrize("name", ["vectors", "classifier", "gan", "sghmc", "mm"])
def test_dataset_path_selects_no_section(name):
    config = resolve_config({"dataset": name, "workdir": "run"}, kind=DataKind.IMAGES)
    expected = resolve_config({"dataset": "photos", "workdir": "run"}, kind=DataKind.IMAGES)
    assert config == dataclasses.replace(expected, dataset=name)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"dataset": "data/my photos.zip", "seed": 3}, "runs/my_photos-probgan_psa-ns-3"),
        ({"dataset": "", "num_labels": "all"}, "runs/array-probgan_psa-ns-0-all_labels"),
        ({"num_labels": 9, "labels_only": True}, "runs/synthetic-probgan_psa-ns-0-9_labels_only"),
    ],
)
def test_default_workdir_names_the_dataset_method_seed_and_task(settings, expected):
    assert resolve_config(settings).workdir == expected


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, "residual"),
        ({"width": 8, "objective": "wgan", "dcgan": {"modulate": False}}, "residual"),
        ({"architecture": "dcgan"}, "dcgan"),
        ({"images": {"modulate": True}}, "dcgan"),
        ({"num_labels": 10}, "dcgan"),
        ({"sampler": "sghmc"}, "residual"),
        ({"architecture": "residual", "modulate": True}, "residual"),
        ({"residual_trunk": True}, "dcgan"),
        ({"residual_trunk": "false"}, "residual"),
    ],
)
def test_architecture_follows_settings_and_selects_its_defaults(settings, expected):
    config = resolve_config(settings, kind=DataKind.IMAGES)
    assert config.architecture == expected
    assert bool(config.r1_weight) == (expected == "residual")
    assert config.smooth_upsampling == (expected == "dcgan")


def test_classifier_trunk_keeps_its_defaults_beside_residual_generators():
    settings = {"architecture": "residual", "modulate": True, "num_labels": 10}
    config = resolve_config(settings, kind=DataKind.IMAGES)
    assert (config.architecture, config.smooth_upsampling) == ("residual", False)
    assert (config.residual_trunk, config.full_rate_inputs, config.r1_weight) == (True, 1024, 0)


def test_defaults_of_the_selected_architecture_are_not_listed_as_changes():
    settings = {"architecture": "dcgan", "width": 8}
    config = resolve_config(settings, kind=DataKind.IMAGES)
    assert find_non_default_settings(config, DataKind.IMAGES) == settings


def test_architecture_cannot_be_set_inside_its_own_section():
    with pytest.raises(ConfigError, match="architecture selects the dcgan section"):
        resolve_yaml("dcgan: {architecture: residual}")
