import tracemalloc

import numpy as np
import pytest
import tensorflow as tf
from helpers import ROOT, make_images, make_vectors, train_tiny_run

import probgan_tf
from probgan_tf.cli import main
from probgan_tf.errors import LimitError
from probgan_tf.runtime import memory
from probgan_tf.training import loop


@pytest.fixture
def low_memory_limit(monkeypatch):
    monkeypatch.setattr(memory, "get_memory_limit", lambda: 10**9)


@pytest.mark.parametrize(
    "settings",
    [
        {"width": 12_800},
        {"discriminator_width": 12_800},
        {"latent_size": 10**6, "width": 64},
        {"batch_size": 10**6, "width": 64},
    ],
    ids=str,
)
def test_oversized_training_is_rejected_before_allocation(settings, low_memory_limit, monkeypatch):
    monkeypatch.delattr(loop, "build_train_state")
    with pytest.raises(LimitError, match=r"needs at least .* GB.*Lower .*width"):
        train_tiny_run(make_images(size=16), **settings)


@pytest.mark.slow
def test_oversized_sample_counts_are_rejected(low_memory_limit):
    run = probgan_tf.load(ROOT / "tests/fixtures/format_1/images")
    wide_run = train_tiny_run(make_vectors(4, 2000), steps=1, method="gan", workdir="wide")
    for action in (
        lambda: run.sample(10**10),
        lambda: run.save_samples("x.npz", 10**10),
        lambda: run.save_samples("directory", 10**10),
        lambda: run.score(make_images(), num=10**10),
        lambda: train_tiny_run(make_images(), eval_every=1, eval_num=10**10),
        lambda: wide_run.score(num=10**6),
    ):
        with pytest.raises(LimitError, match=r"num"):
            action()


def test_score_treats_num_as_an_upper_bound_for_given_samples():
    assert probgan_tf.score(make_vectors(), make_vectors(), num=10**10)["num_samples"] == 40


def test_score_allocates_no_covariance_matrix_for_wide_vectors():
    reference = make_vectors(50, 20_000).astype("f4")
    tracemalloc.start()
    result = probgan_tf.score(reference + reference.std(axis=0), reference)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # Every standardised column is shifted by 1.
    assert result["frechet_distance"] == pytest.approx(20_000, rel=1e-4)
    assert peak_bytes < 30 * reference.nbytes


@pytest.mark.slow
@pytest.mark.parametrize(
    ("error", "device"),
    [
        (MemoryError(), "this machine"),
        (tf.errors.ResourceExhaustedError(None, None, "OOM on /task:0/device:GPU:0"), "the GPU"),
    ],
)
def test_failed_allocation_raises_limit_error(error, device, monkeypatch, capsys):
    def raise_error(*_):
        raise error

    monkeypatch.setattr(loop, "build_train_state", raise_error)
    with pytest.raises(LimitError, match=f"Out of memory on {device}"):
        train_tiny_run(make_vectors())
    np.save("x.npy", make_vectors())
    assert main.main(["train", "--dataset=x.npy"]) == 1
    assert f"Error: Out of memory on {device}" in capsys.readouterr().err


def test_memory_limit_follows_the_cgroup_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "_CGROUP_LIMIT_PATH", path := tmp_path / "memory.max")
    path.write_text("max\n")
    assert memory.get_memory_limit() > 10**8
    path.write_text("1000\n")
    assert memory.get_memory_limit() == 1000
