import dataclasses
import itertools
import logging
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import find_differing_keys, make_blobs, make_images, make_vectors, train_tiny_run

import probgan_tf
from probgan_tf.config.presets import read_preset, resolve_config
from probgan_tf.errors import DivergenceError, RunError
from probgan_tf.storage.checkpoints import find_checkpoint
from probgan_tf.storage.run_directory import RunDirectory
from probgan_tf.training import duration, loop

pytestmark = pytest.mark.slow

RUN = RunDirectory(Path("run"))


def test_run_writes_its_complete_config(reference_run):
    expected = find_checkpoint(reference_run.root).config
    assert resolve_config(read_preset(str(reference_run.config_path))) == expected


@pytest.mark.parametrize(
    ("data", "settings"),
    [
        pytest.param(
            make_images(),
            {
                "psa_every": 1,
                "flip": True,
                "precision": "auto",
            },
            id="images",
        ),
        pytest.param(
            make_blobs(30),
            {
                "method": "mgan",
                "sampler": "sghmc",
                "num_labels": 6,
                "latent_prior": "reversal",
                "reversal_every": 2,
                "average_decay": 0,
                "depth": 1,
                "discriminator_depth": 1,
            },
            id="labelled_vectors",
        ),
    ],
)
def test_resume_is_bit_exact(data, settings):
    """The golden runs cover the other methods and priors."""
    train_tiny_run(data, steps=6, checkpoint_every=2, posterior_every=1, burn_in=0.2, **settings)
    expected = find_checkpoint(RUN.root).arrays
    for step in (4, 6):
        RUN.get_checkpoint_path(step).unlink()
    probgan_tf.train(data, workdir="run")
    assert not find_differing_keys(find_checkpoint(RUN.root).arrays, expected)


def test_fewer_steps_than_already_taken_change_nothing(copied_run):
    files = [path for path in copied_run.root.rglob("*") if path.is_file()]
    expected_contents = [path.read_bytes() for path in files]
    assert probgan_tf.train(workdir="run", steps=4).step == 6
    assert [path.read_bytes() for path in files] == expected_contents


def test_seed_changes_the_weights(reference_run):
    run = probgan_tf.train(config=reference_run.config_path, workdir="run", seed=1)
    reference = find_checkpoint(reference_run.root)
    assert (
        dataclasses.replace(run.config, seed=0, workdir=reference.config.workdir)
        == reference.config
    )
    differing_keys = find_differing_keys(find_checkpoint(run.path).arrays, reference.arrays)
    assert {"weights/generator/dense_0/kernel", "weights/trunk/dense_0/kernel"} <= differing_keys


@pytest.mark.usefixtures("eager_training")
def test_divergence_reports_its_first_step_and_saves_no_checkpoint(train_one_layer_run):
    with pytest.raises(DivergenceError, match=r"step [1-3],.*learning_rate"):
        train_one_layer_run(make_vectors(), sampler="sghmc", learning_rate=1e20, checkpoint_every=5)
    assert not RUN.list_checkpoints()


def test_locked_run_directory_raises():
    with RUN.acquire_lock(), pytest.raises(RunError, match="workdir"):
        train_tiny_run(make_vectors(), steps=1)
    assert not RUN.config_path.exists()


@pytest.mark.parametrize(
    "path", [RUN.config_path, RUN.tensorboard_directory / "events.out.tfevents.1"], ids=str
)
def test_directory_with_files_of_another_program_raises(path):
    path.parent.mkdir(parents=True)
    path.write_text("width: 4")
    with pytest.raises(RunError, match="`workdir`"):
        train_tiny_run(make_vectors(), steps=1)
    assert path.read_text() == "width: 4"


def test_workers_with_different_custom_parts_are_refused():
    state = SimpleNamespace(part_fingerprints={"objective": np.ones(3)})
    same_cluster = SimpleNamespace(gather_json=lambda own: [own, own])
    loop._require_equal_parts(same_cluster, state)
    other_cluster = SimpleNamespace(gather_json=lambda own: [own, {"objective": [1, 1, 2]}])
    with pytest.raises(RunError, match="objective"):
        loop._require_equal_parts(other_cluster, state)


@pytest.mark.usefixtures("eager_training")
def test_resumed_run_logs_the_duration_of_its_remaining_steps(copied_run, monkeypatch, caplog):
    monkeypatch.setattr(duration, "perf_counter", itertools.count(step=3).__next__)
    with caplog.at_level(logging.INFO, "probgan_tf"):
        probgan_tf.train(workdir="run", steps=8, eval_every=0)
    assert "Expected duration: 6 seconds for 2 steps at 3 s each." in caplog.messages
