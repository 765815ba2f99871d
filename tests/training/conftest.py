import functools
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import make_vectors, train_tiny_run

from probgan_tf.storage.run_directory import RunDirectory
from probgan_tf.training.propagation import patch_features


@pytest.fixture(scope="session")
def train_one_layer_run():
    """Returns `train_tiny_run` with the networks that are fastest to trace."""
    return functools.partial(train_tiny_run, depth=1, discriminator_depth=1)


@pytest.fixture(scope="session")
def reference_run(train_one_layer_run, tmp_path_factory):
    """A finished run on vectors, with checkpoints at steps 2, 4 and 6. Tests only read it."""
    directory = tmp_path_factory.mktemp("reference_run")
    np.save(directory / "data.npy", make_vectors())
    run = train_one_layer_run(
        directory / "data.npy",
        workdir=directory / "run",
        steps=6,
        log_every=1,
        sample_every=3,
        checkpoint_every=2,
        keep_checkpoints=0,
        eval_every=2,
        eval_num=20,
        posterior_every=1,
        burn_in=0,
    )
    return RunDirectory(run.path)


@pytest.fixture
def copied_run(reference_run):
    """A copy of `reference_run` in `run`, which a test may modify or resume."""
    shutil.copytree(reference_run.root, "run")
    return RunDirectory(Path("run"))


@pytest.fixture
def reduce_patch_count(monkeypatch):
    monkeypatch.setattr(patch_features, "_PATCH_COUNT", 2000)
