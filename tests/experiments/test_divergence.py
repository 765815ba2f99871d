"""Every kind of experiment still writes its report and figures after a trial diverges."""

import dataclasses

import pytest

from probgan_tf.errors import DivergenceError
from probgan_tf.experiments.trial import Trial

pytestmark = pytest.mark.slow


@pytest.mark.usefixtures("train_first_trial_only")
@pytest.mark.parametrize("name", ["synthetic_defaults", "images", "depth", "width", "fashion"])
def test_experiment_reports_diverged_first_trial(name, run_smoke_experiment, monkeypatch):
    started_trials, train = [], Trial.train

    def diverge_once(trial, *arguments):
        started_trials.append(trial)
        if len(started_trials) == 1:
            raise DivergenceError(3, 1.0)
        return train(trial, *arguments)

    monkeypatch.setattr(Trial, "train", diverge_once)
    output = run_smoke_experiment(name)
    diverged, *finished = output.result["trials"]
    assert diverged == {**started_trials[0].tags, "diverged_at_step": 3}
    assert finished and not any("diverged_at_step" in trial for trial in finished)
    assert "`seed=1` | 3 |" in output.page and "| diverged |" in output.page
    assert "nan" not in output.page.split()


def test_overflow_in_training_is_recorded(run_smoke_experiment, monkeypatch):
    train = Trial.train

    def train_gan_at_huge_rate(trial, *arguments):
        if trial.tags["method"] == "gan":
            trial = dataclasses.replace(trial, settings={**trial.settings, "learning_rate": 1e30})
        return train(trial, *arguments)

    monkeypatch.setattr(Trial, "train", train_gan_at_huge_rate)
    gan_trial, probgan_trial = run_smoke_experiment("synthetic").result["trials"]
    assert 1 <= gan_trial["diverged_at_step"] <= 20
    assert 0 <= probgan_trial["hit_ratio"] <= 1
