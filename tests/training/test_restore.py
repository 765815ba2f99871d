import json
import shutil
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from helpers import ROOT, find_differing_keys, make_images, make_vectors, train_tiny_run
from PIL import Image

import probgan_tf
from probgan_tf import Objective, Parts, ProbGANError
from probgan_tf.cli import train
from probgan_tf.config.presets import read_preset
from probgan_tf.errors import RunError
from probgan_tf.models.serialization import restore_builders
from probgan_tf.storage.checkpoints import find_checkpoint
from probgan_tf.storage.migrations import FORMAT_VERSION
from probgan_tf.storage.run_directory import RunDirectory
from probgan_tf.training.loop import run_training
from probgan_tf.training.setup import collect_overrides, prepare_run
from probgan_tf.training.state import TrainState

pytestmark = pytest.mark.slow

RUN = RunDirectory(Path("run"))
OUTPUT_SCALE = {"value": 1.0}


def read_raw_checkpoint(path):
    """Returns the header and the arrays as they are stored, without migration."""
    with np.load(path) as archive:
        arrays = dict(archive)
    return json.loads(arrays.pop("header").item()), arrays


def edit_header(path, apply_edit):
    header, arrays = read_raw_checkpoint(path)
    apply_edit(header)
    np.savez(path, header=json.dumps(header), **arrays)


@pytest.mark.usefixtures("eager_training")
def test_resume_keeps_checkpoints_and_posterior_samples(copied_run):
    assert train.main(["--workdir=run", "--steps=7"]) == 0
    assert RUN.list_checkpoints() == [RUN.get_checkpoint_path(step) for step in (7, 6, 4, 2)]
    posterior_keys = find_checkpoint(RUN.root).get_group("posterior")
    assert {int(key.split("/")[0]) for key in posterior_keys} == set(range(1, 8))


@pytest.mark.usefixtures("eager_training")
def test_extended_run_prunes_checkpoints_and_keeps_finished_model(copied_run):
    expected = find_checkpoint(RUN.root).arrays
    probgan_tf.train(workdir="run", steps=10, keep_checkpoints=2)
    assert RUN.list_checkpoints() == [RUN.get_checkpoint_path(10), RUN.get_checkpoint_path(8)]
    assert read_preset(str(RUN.config_path))["steps"] == 10
    assert not find_differing_keys(find_checkpoint(RUN.finished.root).arrays, expected)


def test_resume_skips_corrupt_checkpoints_and_is_bit_exact(copied_run, caplog):
    expected = find_checkpoint(RUN.root).arrays
    content = bytearray(RUN.get_checkpoint_path(6).read_bytes())
    content[content.index(expected["weights/generator/dense_0/kernel"].tobytes())] ^= 1
    RUN.get_checkpoint_path(6).write_bytes(content)
    RUN.get_checkpoint_path(4).write_bytes(content[:100])
    probgan_tf.train(workdir="run")
    assert RUN.get_checkpoint_path(6).name in caplog.text
    assert RUN.get_checkpoint_path(4).name in caplog.text
    assert not find_differing_keys(find_checkpoint(RUN.root).arrays, expected)


def test_resume_with_other_settings_or_data_raises(copied_run):
    expected_text = RUN.config_path.read_text()
    with pytest.raises(RunError, match="width=4, not 6"):
        probgan_tf.train(workdir="run", width=6)
    with pytest.raises(RunError, match="other data"):
        probgan_tf.train(make_vectors()[::-1], workdir="run")
    assert RUN.config_path.read_text() == expected_text


def test_best_checkpoint_of_other_data_raises(copied_run):
    for path in RUN.list_checkpoints():
        path.unlink()
    with pytest.raises(RunError, match="other data"):
        probgan_tf.train(make_vectors(columns=5), workdir="run")


def test_newer_format_version_raises(copied_run):
    newer_version = FORMAT_VERSION + 1
    edit_header(
        RUN.get_checkpoint_path(6), lambda header: header.update(format_version=newer_version)
    )
    with pytest.raises(RunError, match=f"version {newer_version}"):
        find_checkpoint(RUN.root)


@pytest.mark.parametrize("settings", [{"future_setting": 1}, {"method": "future_method"}])
def test_unknown_stored_setting_is_not_treated_as_corruption(settings, copied_run):
    (best_path,) = RUN.best.list_checkpoints()
    edit_header(best_path, lambda header: header["config"].update(settings))
    expected_content = best_path.read_bytes()
    with pytest.raises(RunError, match=r"is intact.*future_"):
        probgan_tf.load(RUN.best.root)
    with pytest.raises(RunError, match=r"is intact.*future_"):
        probgan_tf.train(workdir="run", steps=8)
    assert best_path.read_bytes() == expected_content


@pytest.mark.usefixtures("eager_training")
def test_run_stored_before_split_detection_resumes_on_all_files():
    for split, images in {"train": make_images(2), "test": make_images(2, seed=1)}.items():
        directory = Path("images", split, "cat")
        directory.mkdir(parents=True)
        for index, pixels in enumerate(images):
            Image.fromarray(pixels).save(directory / f"{index}.png")
    train_tiny_run("images", steps=1, detect_splits=False)
    edit_header(RUN.get_checkpoint_path(1), lambda header: header["config"].pop("detect_splits"))
    resumed = train_tiny_run("images", steps=2)
    assert resumed.step == 2
    assert not resumed.config.detect_splits


def build_parts(margin=1.0, degrees_of_freedom=5.0, scale=1.0):
    return Parts(
        generator=lambda: keras.Sequential(
            [keras.layers.Dense(3), keras.layers.Lambda(lambda x: x * OUTPUT_SCALE["value"])]
        ),
        objective=Objective(lambda x: -tf.nn.relu(margin - x), tf.negative, tf.identity, False),
        latent_prior=tfp.distributions.StudentT(degrees_of_freedom, 0.0, 1.0),
        weight_prior=tfp.distributions.Laplace(0.0, scale),
    )


@pytest.mark.usefixtures("eager_training")
def test_resume_with_changed_custom_part_raises(train_one_layer_run, monkeypatch):
    train_one_layer_run(make_vectors(), parts=build_parts(), steps=1)
    for name, changes in {
        "objective": {"margin": 0.5},
        "latent_prior": {"degrees_of_freedom": 4.0},
        "weight_prior": {"scale": 2.0},
    }.items():
        with pytest.raises(RunError, match=f"another custom {name}\\."):
            train_one_layer_run(make_vectors(), parts=build_parts(**changes), steps=2)
    with pytest.raises(ProbGANError, match="latent_prior"):
        probgan_tf.load("run", build_parts(degrees_of_freedom=4.0)).sample(1)
    with monkeypatch.context() as patch:
        patch.setitem(OUTPUT_SCALE, "value", 2.0)  # the Keras config stays the same
        with pytest.raises(RunError, match="another custom generator"):
            train_one_layer_run(make_vectors(), parts=build_parts(), steps=2)
    assert train_one_layer_run(make_vectors(), parts=build_parts(), steps=2).step == 2


@pytest.mark.parametrize(
    "real_term",
    [
        lambda x: x * tf.random.uniform([]),
        lambda x: tf.debugging.check_numerics(tf.math.log(1 - tf.sigmoid(x)), "saturated"),
    ],
    ids=["stochastic", "raises_on_large_logits"],
)
@pytest.mark.usefixtures("eager_training")
def test_custom_objective_without_fingerprint_resumes(real_term, train_one_layer_run):
    parts = Parts(objective=Objective(real_term, tf.negative, tf.identity, False))
    train_one_layer_run(make_vectors(), parts=parts, steps=1)
    assert train_one_layer_run(make_vectors(), parts=parts, steps=2).step == 2


@pytest.fixture
def restored_values(monkeypatch):
    """Receives the value of each state variable immediately after a checkpoint is restored."""
    values, restore_arrays = {}, TrainState.restore_arrays

    def restore_and_record(state, arrays):
        restore_arrays(state, arrays)
        values.update({key: variable.numpy() for key, variable in state.variables.items()})

    monkeypatch.setattr(TrainState, "restore_arrays", restore_and_record)
    return values


def copy_stored_run(format_version, kind):
    """Copies a fixture to `run`, and returns the data and outputs recorded with it."""
    shutil.copytree(ROOT / f"tests/fixtures/format_{format_version}" / kind, RUN.root)
    with np.load(RUN.root / "expected.npz") as archive:
        return dict(archive)


def assert_samples_match(actual, expected):
    # Another CPU may round a pixel in the other direction.
    tolerance = 1 if expected.dtype == np.uint8 else 1e-4
    np.testing.assert_allclose(actual, expected, atol=tolerance)


def assert_resumed_for_one_step(format_version, restored_values):
    """Compares the two newest checkpoints of `run`, and the state that was restored."""
    new_path, stored_path = RUN.list_checkpoints()
    stored_header, stored_arrays = read_raw_checkpoint(stored_path)
    new_header, new_arrays = read_raw_checkpoint(new_path)
    assert stored_header["format_version"] == format_version
    assert new_header["format_version"] == FORMAT_VERSION
    assert new_header["step"] == new_arrays["step"] == stored_header["step"] + 1

    changed_settings = {
        name
        for name, value in stored_header["config"].items()
        if new_header["config"][name] != value
    }
    assert changed_settings <= {"steps", "workdir", "dataset"}

    state_groups = ("step", "weights/", "fixed/", "sampler/", "prior/")
    assert restored_values.keys() >= {key for key in stored_arrays if key.startswith(state_groups)}
    for key, value in restored_values.items():
        if key in stored_arrays:
            np.testing.assert_array_equal(value, stored_arrays[key], err_msg=key)
        elif key == "estimated_frequencies":  # older runs use the labels' frequencies
            targets = stored_arrays["labelled/targets"]
            np.testing.assert_allclose(value, np.bincount(targets) / len(targets))
        else:  # older formats omit a trunk's batch-norm statistics, which keep their initial values
            assert key.startswith("fixed/trunk/")
            np.testing.assert_array_equal(value, 1 if key.endswith("/variance") else 0, err_msg=key)

    for prefix in ("weights/generator/", "weights/heads/"):
        keys = [key for key in stored_arrays if key.startswith(prefix)]
        assert any(not np.array_equal(new_arrays[key], stored_arrays[key]) for key in keys)


@pytest.mark.parametrize("kind", ["images", "vectors"])
def test_format_1_run_samples_and_resumes(kind, restored_values):
    expected = copy_stored_run(1, kind)
    run = probgan_tf.load("run")
    assert_samples_match(run.sample(len(expected["samples"]), seed=0).examples, expected["samples"])
    probgan_tf.train(expected["data"], workdir="run", steps=run.step + 1)
    assert_resumed_for_one_step(1, restored_values)


@pytest.mark.parametrize("kind", ["images", "vectors"])
def test_format_2_run_samples_predicts_and_resumes(kind, restored_values):
    expected = copy_stored_run(2, kind)
    run = probgan_tf.load("run")
    samples = run.sample(len(expected["samples"]), posterior="all").examples
    assert_samples_match(samples, expected["samples"])
    probabilities = run.predict(expected["data"]).probabilities
    np.testing.assert_allclose(probabilities, expected["probabilities"], atol=1e-4)
    parts = restore_builders(run.checkpoint.networks, Parts())
    data = (expected["data"], expected["labels"])
    probgan_tf.train(data, config=RUN.config_path, parts=parts, steps=run.step + 1)
    assert_resumed_for_one_step(2, restored_values)


def test_resume_verifies_the_newest_checkpoint_once(copied_run, monkeypatch):
    verified_archives = []
    monkeypatch.setattr(zipfile.ZipFile, "testzip", lambda self: verified_archives.append(self))
    assert run_training(*prepare_run(collect_overrides(None, {"workdir": "run"}))) == 6
    assert len(verified_archives) == 1
