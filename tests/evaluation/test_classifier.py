import dataclasses
from pathlib import Path

import numpy as np
import pytest
from helpers import make_blobs, make_dataset, make_images, train_tiny_run
from PIL import Image

import probgan_tf
from probgan_tf.cli import evaluate
from probgan_tf.data.row_hashes import find_matches, hash_rows
from probgan_tf.errors import DataError
from probgan_tf.storage.array_groups import LABELLED_HASHES_KEY
from probgan_tf.storage.checkpoints import find_checkpoint, write_checkpoint

EXAMPLES, LABELS = make_blobs(30)
# The exclusion of labelled examples does not depend on the generators.
SUPERVISED_SETTINGS = {"labels_only": True, "depth": 1, "steps": 1}


@pytest.fixture(scope="module")
def run_path(tmp_path_factory):
    root = tmp_path_factory.mktemp("held_out")
    np.savez(root / "data.npz", vectors=EXAMPLES, labels=LABELS)
    settings = SUPERVISED_SETTINGS | {"num_labels": 9, "workdir": root / "run"}
    return train_tiny_run(root / "data.npz", **settings).path


def count_tested_and_excluded(run, held_out=None):
    result = run.test(held_out)
    return result["num_examples"], result["num_excluded"]


def load_without_hashes(run_path, **settings):
    """Returns the run as release 0.2.0 stored it, with `settings` replaced."""
    checkpoint = find_checkpoint(run_path)
    arrays = dict(checkpoint.arrays)
    del arrays[LABELLED_HASHES_KEY]
    config = dataclasses.replace(checkpoint.config, **settings)
    write_checkpoint(Path("old.npz"), dataclasses.replace(checkpoint, arrays=arrays, config=config))
    return probgan_tf.load("old.npz")


@pytest.mark.slow
def test_labelled_training_rows_are_excluded_by_content(run_path, capsys):
    run, (new_examples, _) = probgan_tf.load(run_path), make_blobs(30, seed=1)
    assert count_tested_and_excluded(run) == (21, 9)
    assert count_tested_and_excluded(run, (EXAMPLES[::-1].astype("f4"), LABELS[::-1])) == (21, 9)
    mixed_data = np.concatenate([new_examples, EXAMPLES, EXAMPLES]), np.tile(LABELS, 3)
    assert count_tested_and_excluded(run, mixed_data) == (72, 18)
    assert count_tested_and_excluded(run, (new_examples, LABELS)) == (30, 0)
    assert evaluate.main([f"--ckpt={run_path}"]) == 0
    assert "Excluded 9 examples" in capsys.readouterr().out


@pytest.mark.slow
def test_checkpoint_without_hashes_reloads_training_data(run_path):
    run = load_without_hashes(run_path)
    assert count_tested_and_excluded(run, (EXAMPLES[::-1], LABELS[::-1])) == (21, 9)


@pytest.mark.slow
def test_checkpoint_without_hashes_or_data_rejects_reordered_training_rows(run_path):
    run = load_without_hashes(run_path, dataset="")
    assert count_tested_and_excluded(run, make_blobs(30, seed=1)) == (30, None)
    with pytest.raises(DataError, match="`held_out`"):
        run.test((EXAMPLES[::-1], LABELS[::-1]))


def test_row_hashes_distinguish_differences_below_float32_precision():
    hashes = hash_rows(make_dataset(1.7e9 + np.array([[1.0], [2.0]])), np.arange(2))
    assert find_matches(hashes, hashes[:1]).tolist() == [True, False]


@pytest.mark.slow
def test_directory_with_splits_is_tested_on_test_split():
    images = make_images(7)
    images[6] = images[0]
    for index, image in enumerate(images):
        directory = Path("split", "train" if index < 4 else "test", ("cat", "dog")[index % 2])
        directory.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(directory / f"{index}.png")
    trained_run = train_tiny_run("split", num_labels="all", **SUPERVISED_SETTINGS)
    assert trained_run.predict("split").class_names.tolist() == ["cat", "dog"]
    for run in (trained_run, probgan_tf.load("run")):
        result = run.test()
        assert (result["num_examples"], result["num_excluded"]) == (2, 1)
        assert result["source"].endswith("split/test")
