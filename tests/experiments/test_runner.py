import dataclasses
from pathlib import Path

import numpy as np
import pytest
from helpers import make_images, make_vectors

from probgan_tf.config.choices import DataKind
from probgan_tf.errors import ConfigError, DivergenceError, RunError
from probgan_tf.experiments.runner import ExperimentRunner
from probgan_tf.experiments.trial import Trial


def get_directory_name(_trial, directory):
    """Replaces training with a measurement that identifies the cache entry."""
    return {"directory": directory.name}


def test_run_trials_caches_by_settings_options_and_test_set():
    directories = []

    def record_directory(_trial, directory):
        directories.append(directory)
        return {"call": len(directories), "arrays": {"values": np.arange(3)}}

    runner = ExperimentRunner("depth", "cpu", Path("out"))
    trial = Trial({"seed": 1}, DataKind.VECTORS, {"steps": 5}, record_directory)
    assert runner.run_trials([trial]) == runner.run_trials([trial]) == [{"seed": 1, "call": 1}]
    assert runner.load_arrays(trial)["values"].tolist() == [0, 1, 2]
    for change in (
        {"settings": {"steps": 6}},
        {"evaluation_options": {"num": 1}},
        {"kind": DataKind.IMAGES},  # which has other defaults
        {"test_set_hash": "c0ffee"},
    ):
        runner.run_trials([dataclasses.replace(trial, **change)])
    assert (len(directories), len(set(directories))) == (5, 4)
    assert directories[-1] == directories[0]


def test_changed_local_images_or_labels_invalidate_cached_trials():
    def run_trial_on(image_seed, class_count):
        images, labels = make_images(80, seed=image_seed), np.arange(80) % class_count
        np.savez("local.npz", images=images, labels=labels)
        runner = ExperimentRunner("cifar10", "cpu", Path("out"), dataset="local.npz")
        settings, description = runner.prepare_images("cifar10")
        assert settings == {"dataset": "local.npz", "data_dir": "", "flip": True}
        assert description.startswith("80 images of 8x8x3 in place of `cifar10`")
        (result,) = runner.run_trials([Trial({}, DataKind.IMAGES, settings, get_directory_name)])
        return result["directory"]

    original = run_trial_on(0, 4)
    assert len({original, run_trial_on(1, 4), run_trial_on(0, 2)}) == 3
    assert run_trial_on(0, 4) == original


def test_prepare_images_rejects_vectors():
    np.save("vectors.npy", make_vectors())
    runner = ExperimentRunner("width", "cpu", Path("out"), dataset="vectors.npy")
    with pytest.raises(ConfigError, match=r"`dataset=vectors\.npy`"):
        runner.prepare_images("cifar10")


def diverge_above_unit_rate(trial, _directory):
    if (learning_rate := trial.settings["learning_rate"]) > 1:
        raise DivergenceError(7, learning_rate)
    return {"error": -learning_rate}


def build_rate_trial(learning_rate):
    settings = {"learning_rate": learning_rate}
    return Trial(settings, DataKind.VECTORS, settings, diverge_above_unit_rate)


def test_diverged_trial_is_cached_and_later_trials_run():
    runner = ExperimentRunner("depth", "cpu", Path("out"))
    trials = [build_rate_trial(2), build_rate_trial(1)]
    expected = [{"learning_rate": 2, "diverged_at_step": 7}, {"learning_rate": 1, "error": -1}]
    assert runner.run_trials(trials) == expected
    assert runner.load_arrays(trials[0]) == {}
    cached_trials = [dataclasses.replace(trial, train_and_measure=None) for trial in trials]
    assert runner.run_trials(cached_trials) == expected


def test_run_trials_raises_if_every_trial_diverges():
    with pytest.raises(RunError, match="All 2 trials of the depth experiment"):
        ExperimentRunner("depth", "cpu", Path("out")).run_trials([*map(build_rate_trial, (2, 3))])


def test_tune_learning_rates_never_selects_diverged_rate():
    best_settings, _ = ExperimentRunner("depth", "cpu", Path("out")).tune_learning_rates(
        {"gan": build_rate_trial(1)}, [0.5, 1, 2], lambda result: result["error"]
    )
    assert best_settings == {"gan": {"learning_rate": 1}}


def test_tune_learning_rates_selects_best_for_each_method():
    def measure_error(trial, _directory):
        return {"error": abs(trial.settings["learning_rate"] - trial.evaluation_options["optimum"])}

    trials = {
        method: Trial({}, DataKind.VECTORS, {}, measure_error, {"optimum": optimum})
        for method, optimum in (("gan", 1), ("bgan", 3))
    }
    best_settings, results = ExperimentRunner("synthetic", "cpu", Path("out")).tune_learning_rates(
        trials, [1, 2, 3], lambda result: result["error"]
    )
    assert best_settings == {"gan": {"learning_rate": 1}, "bgan": {"learning_rate": 3}}
    assert [result["error"] for result in results] == [0, 1, 2, 2, 1, 0]
