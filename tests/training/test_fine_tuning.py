import dataclasses
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import ROOT, make_images, make_vectors

import probgan_tf
from probgan_tf.errors import ConfigError, DataError, RunError
from probgan_tf.storage.array_groups import add_prefix
from probgan_tf.storage.checkpoints import find_checkpoint
from probgan_tf.storage.run_directory import RunDirectory
from probgan_tf.training.fine_tuning import find_network_settings
from probgan_tf.training.setup import collect_overrides, prepare_run

SOURCE = ROOT / "tests/fixtures/format_2/images"
SOURCE_CHECKPOINT = find_checkpoint(SOURCE)
CHANNEL_COUNT = SOURCE_CHECKPOINT.example_shape[-1]
IMAGES = make_images(size=20, channels=CHANNEL_COUNT)


def prepare_fine_tuning(data=IMAGES, cluster=None, preset=None, **settings):
    settings = {"init_from": str(SOURCE), "workdir": "tuned"} | settings
    return prepare_run(collect_overrides(preset, settings, source=data), data, cluster)


def test_network_settings_are_inherited_and_training_settings_are_not():
    source = SOURCE_CHECKPOINT.config
    config, dataset = prepare_fine_tuning(method="gan", seed=9, width=source.width, image_size=0)
    assert dataset.example_shape == SOURCE_CHECKPOINT.example_shape
    for name in ("width", "latent_size", "num_generators", "num_discriminators"):
        assert getattr(config, name) == getattr(source, name)
    defaults, _ = prepare_fine_tuning(init_from="", architecture=source.architecture)
    assert config.steps == defaults.steps != source.steps
    assert config.batch_size == defaults.batch_size != source.batch_size
    assert (config.method, config.seed) == ("gan", 9)


@pytest.mark.parametrize(
    "settings",
    [
        {"width": 99},
        {"discriminator_width": 99},
        {"share_discriminators": False},
        {"latent_prior": "laplace"},
        {"image_size": 20},
    ],
    ids=str,
)
def test_conflicting_network_setting_raises(settings):
    ((name, value),) = settings.items()
    with pytest.raises(ConfigError, match=f"`{name}=[^`]*`, not {value}"):
        prepare_fine_tuning(**settings)


def test_dcgan_setting_conflicts_with_residual_source():
    with pytest.raises(ConfigError, match="`architecture=residual`, not dcgan"):
        prepare_fine_tuning(init_from=ROOT / "examples/pretrained/cifar10.npz", pool_features=True)


def test_num_generators_is_not_inherited_from_a_source_without_generators():
    arrays = add_prefix("weights", SOURCE_CHECKPOINT.get_group("weights"))
    settings = find_network_settings(dataclasses.replace(SOURCE_CHECKPOINT, arrays=arrays))
    assert "num_discriminators" in settings
    assert "num_generators" not in settings


@pytest.mark.parametrize(
    ("data", "pattern"),
    [(make_vectors(), "40 vectors of 3"), (make_images(channels=4 - CHANNEL_COUNT), "Convert")],
)
def test_data_that_does_not_fit_the_networks_raises(data, pattern):
    with pytest.raises(DataError, match=pattern):
        prepare_fine_tuning(data)


def test_missing_source_raises_before_the_run_directory_is_created():
    with pytest.raises(RunError, match=r"`init_from`.*No checkpoint"):
        probgan_tf.train(IMAGES, init_from="missing", workdir="tuned")
    assert not Path("tuned").exists()


def test_workdir_that_holds_the_source_or_another_run_raises():
    shutil.copytree(SOURCE, "source")
    (checkpoint_path,) = RunDirectory(Path("source")).list_checkpoints()
    for init_from, workdir in [
        ("source", "./source"),
        (checkpoint_path, "source"),
        ("source/best", "source"),
        ("source", "source/best"),
    ]:
        with pytest.raises(ConfigError, match="same run"):
            prepare_fine_tuning(init_from=str(init_from), workdir=workdir)
    with pytest.raises(RunError, match="started from random weights"):
        prepare_fine_tuning(workdir="source")


def test_workers_receive_the_source_settings_from_the_chief():
    messages = []

    def gather_json(value):
        messages.append(json.dumps(value))
        return [json.loads(messages[0])]

    chief, worker = (
        SimpleNamespace(is_chief=is_chief, replica_count=2, gather_json=gather_json)
        for is_chief in (True, False)
    )
    expected, _ = prepare_fine_tuning(cluster=chief)
    assert prepare_fine_tuning(cluster=worker, init_from="missing")[0] == expected


@pytest.mark.slow
@pytest.mark.usefixtures("eager_training")
def test_fine_tuned_run_starts_at_the_source_and_resumes_without_it(copied_run):
    def exit_process(_):
        raise SystemExit

    source_files = {path: path.read_bytes() for path in Path("run").rglob("*") if path.is_file()}
    source, data = find_checkpoint(copied_run.root), 50 + make_vectors(seed=1)
    arguments = {"init_from": "run", "workdir": "tuned", "steps": 2, "learning_rate": 1e-9}
    with pytest.raises(SystemExit):
        probgan_tf.train(data, callbacks=[exit_process], **arguments)
    assert {path: path.read_bytes() for path in source_files} == source_files
    with pytest.raises(RunError, match="started from"):
        probgan_tf.train(data, **arguments | {"init_from": "run/best"})
    shutil.rmtree("run")
    tuned = probgan_tf.train(data, **arguments).checkpoint
    assert tuned.step == 2
    key = "ensemble/generator/dense_0/kernel"
    np.testing.assert_allclose(tuned.arrays[key], source.arrays[key], atol=1e-6)
    np.testing.assert_allclose(tuned.arrays["units/offset"], data.mean(0))
