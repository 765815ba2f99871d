import dataclasses
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import TINY_SETTINGS, make_images, make_vectors

import probgan_tf
from probgan_tf.config.defaults import DEFAULTS
from probgan_tf.config.presets import format_config, make_paths_absolute, read_preset
from probgan_tf.errors import DataError
from probgan_tf.storage import outputs
from probgan_tf.storage.checkpoints import Checkpoint, find_checkpoint, write_checkpoint
from probgan_tf.storage.run_directory import RunDirectory
from probgan_tf.training.setup import collect_overrides, prepare_run


def resolve_run_config(**settings):
    return prepare_run(collect_overrides(None, settings))[0]


def store_run_settings(source, **settings):
    """Writes a checkpoint with a new run's settings and no arrays, and returns its config."""
    overrides = collect_overrides(None, TINY_SETTINGS | settings, source=source)
    config, dataset = prepare_run(overrides, source)
    config = make_paths_absolute(config)
    checkpoint = Checkpoint(config, 1, dataset.kind, dataset.example_shape, dataset.fingerprint, {})
    write_checkpoint(RunDirectory(Path(config.workdir)).get_checkpoint_path(1), checkpoint)
    return config


def test_stored_settings_override_changed_defaults_but_not_given_settings(monkeypatch):
    np.save("data.npy", make_vectors())
    stored = store_run_settings("data.npy", features="dinov2", feature_weights="/weights")
    monkeypatch.setitem(DEFAULTS["vectors"], "beta1", 0.25)
    monkeypatch.setitem(DEFAULTS["vectors"], "log_every", 7)
    assert resolve_run_config(workdir=stored.workdir) == stored
    Path("run").rename("moved")
    changes = {"workdir": "moved", "keep_checkpoints": 1, "features": "resnet18"}
    expected = dataclasses.replace(stored, **changes, feature_weights="")
    assert resolve_run_config(**changes) == expected


def test_stored_settings_are_found_in_default_workdir():
    np.save("data.npy", make_vectors())
    store_run_settings("data.npy", workdir="")
    assert resolve_run_config(dataset="data.npy").width == TINY_SETTINGS["width"]
    assert resolve_run_config(dataset="data.npy", seed=1).width == DEFAULTS["vectors"]["width"]


def test_resume_without_in_memory_data_raises():
    store_run_settings(make_vectors())
    with pytest.raises(DataError, match=r"`dataset`.*in memory"):
        probgan_tf.train(workdir="run", steps=2)


@pytest.mark.slow
def test_run_without_checkpoint_keeps_its_settings_for_the_same_dataset(copied_run):
    expected = dataclasses.replace(find_checkpoint(copied_run.root).config, workdir="run")
    shutil.rmtree(copied_run.best.root)
    for path in copied_run.list_checkpoints():
        path.unlink()
    assert resolve_run_config(workdir="run") == expected
    np.save("other.npy", make_vectors())
    assert resolve_run_config(workdir="run", dataset="other.npy").keep_checkpoints == 3


@pytest.mark.slow
def test_settings_changed_on_resume_survive_a_kill_before_the_next_checkpoint(
    copied_run, eager_training
):
    def exit_process(_):
        raise SystemExit

    with pytest.raises(SystemExit):
        probgan_tf.train(workdir="run", steps=60, keep_checkpoints=9, callbacks=[exit_process])
    config, _ = prepare_run(collect_overrides(None, {"workdir": "run"}))
    assert (probgan_tf.load("run").step, config.steps, config.keep_checkpoints) == (6, 60, 9)


@pytest.mark.slow
def test_failed_start_passes_no_settings_to_another_method(copied_run):
    for path in [*copied_run.list_checkpoints(), *copied_run.best.list_checkpoints()]:
        path.unlink()
    dataset = read_preset(str(copied_run.config_path))["dataset"]
    settings = {"workdir": "run", "dataset": dataset}
    assert prepare_run(collect_overrides(None, settings))[0].width == 4
    config, _ = prepare_run(collect_overrides(None, settings | {"method": "gan"}))
    assert (config.width, config.num_discriminators) == (64, 1)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, ("residual", 8, False)),
        ({"architecture": "residual"}, ("residual", 8, False)),
        ({"architecture": "dcgan"}, ("dcgan", 128, True)),
        ({"discriminator_norm": False}, ("dcgan", 128, True)),
    ],
)
def test_failed_start_passes_no_settings_to_another_architecture(settings, expected):
    np.save("images.npy", make_images())
    selectors = {"workdir": "run", "dataset": "images.npy"}
    config = make_paths_absolute(resolve_run_config(width=8, **selectors))
    with outputs.write_file(
        RunDirectory(Path("run")).config_path, outputs.OutputKind.CONFIG
    ) as file:
        file.write(format_config(config).encode())
    config = resolve_run_config(**selectors, **settings)
    assert (config.architecture, config.width, config.modulate) == expected
