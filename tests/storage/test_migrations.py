import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT

from probgan_tf.config.choices import DataKind
from probgan_tf.config.schema import SETTINGS, Config
from probgan_tf.storage import migrations
from probgan_tf.storage.checkpoints import find_checkpoint, read_checkpoint, write_checkpoint

FIXTURES = ROOT / "tests/fixtures"
parametrize_formats = pytest.mark.parametrize("format_name", ["format_1", "format_2"])


def read_raw_settings(run_path):
    (checkpoint_path,) = run_path.glob("checkpoints/*.npz")
    with np.load(checkpoint_path) as archive:
        return json.loads(archive["header"].item())["config"]


def test_every_setting_is_in_format_1_or_in_the_migration_table():
    original_names = read_raw_settings(FIXTURES / "format_1/images").keys()
    migrated_names = migrations.complete_settings({}).keys()
    assert migrated_names == SETTINGS.keys() - original_names


@parametrize_formats
def test_changing_config_defaults_does_not_change_a_stored_run(format_name, monkeypatch):
    run_path = FIXTURES / format_name / "images"
    expected = find_checkpoint(run_path).config
    # Every default becomes a valid value that differs from this run's.
    changed_defaults = []
    for name, spec in SETTINGS.items():
        value = getattr(expected, name)
        if isinstance(value, bool):
            changed_defaults.append(not value)
        elif isinstance(value, str):
            changed_defaults.append(min({*spec.choices} - {value}, default="auto"))
        else:
            changed_defaults.append(spec.minimum if value != spec.minimum else min(8, spec.maximum))
    monkeypatch.setattr(Config.__init__, "__defaults__", tuple(changed_defaults))
    assert Config(labels_only=False).width == 1  # the changed defaults are in effect
    assert find_checkpoint(run_path).config == expected


def test_complete_settings_keeps_stored_values():
    settings = migrations.complete_settings({"latent_bits": 4})
    assert (settings["latent_bits"], settings["detect_splits"]) == (4, False)


@parametrize_formats
@pytest.mark.parametrize("kind", [DataKind.IMAGES, DataKind.VECTORS])
def test_migrated_checkpoint_has_its_kind_and_round_trips(format_name, kind):
    checkpoint = find_checkpoint(FIXTURES / format_name / kind)
    assert checkpoint.data_kind is kind
    write_checkpoint(Path("migrated.npz"), checkpoint)
    np.testing.assert_equal(
        dataclasses.asdict(read_checkpoint(Path("migrated.npz"))), dataclasses.asdict(checkpoint)
    )


def test_migrate_arrays_adds_batch_norm_statistics_and_drops_the_inference_rotation_head():
    arrays = {
        "weights/trunk/norm_1/gamma": np.array([5.0]),
        "weights/trunk/norm_2/gamma": np.array([5.0]),
        "fixed/trunk/norm_2/mean": np.array([7.0]),
        "weights/rotation/dense_0/kernel": np.array([2.0]),
    }
    unused_arrays = {
        "classifier/rotation/dense_0/kernel": np.array([2.0]),
        "posterior/4/classifier/rotation/dense_0/kernel": np.array([2.0]),
    }
    added_arrays = {
        "fixed/trunk/norm_1/mean": [0],
        "fixed/trunk/norm_1/variance": [1],
        "fixed/trunk/norm_2/variance": [1],
    }
    stored_arrays = arrays | unused_arrays
    np.testing.assert_equal(migrations.migrate_arrays(stored_arrays, 2), arrays | added_arrays)
    np.testing.assert_equal(migrations.migrate_arrays(stored_arrays, 3), stored_arrays)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({"signed_pixels": True}, "signed"),
        ({"signed_pixels": True, "binary_pixels": False}, "signed"),
        ({"signed_pixels": False}, "unknown"),
        ({"signed_pixels": False, "binary_pixels": True}, "binary"),
        ({"signed_pixels": False, "binary_pixels": False}, "byte"),
    ],
)
def test_migrate_arrays_converts_pixel_flags_to_a_range(flags, expected):
    arrays = {f"labelled/{name}": np.array(value) for name, value in flags.items()}
    assert migrations.migrate_arrays(arrays, 2) == {"labelled/pixel_range": expected}
