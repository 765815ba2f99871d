import importlib

import numpy as np
import pytest
from helpers import ROOT
from scipy import stats

from probgan_tf.config.choices import DataKind
from probgan_tf.errors import DivergenceError


@pytest.fixture
def benchmark_module(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    return importlib.import_module("benchmarks.posterior_methods")


def test_paired_interval_matches_scipy(benchmark_module):
    values, baseline_values = np.random.default_rng(0).normal(size=(2, 5))
    mean, half_width = benchmark_module.compute_paired_interval(values, baseline_values)
    expected = stats.ttest_rel(values, baseline_values).confidence_interval()
    assert (mean - half_width, mean + half_width) == pytest.approx(tuple(expected))


@pytest.fixture
def cases_module(benchmark_module):
    return importlib.import_module("benchmarks.posterior_cases")


def test_mixture_score_weights_a_lost_rare_mode_like_a_common_one(cases_module):
    mixture = cases_module.GaussianMixture(np.array([[0.0, 0.0], [5.0, 5.0]]), 0.1)
    samples = np.array([[0.0, 0.0]] * 99 + [[2.0, 2.0]])
    scores = cases_module.score_mixture(samples, mixture, np.array([0.99, 0.01]))
    assert scores == pytest.approx({"frequency error": 0.5, "covered modes": 1, "hit ratio": 0.99})


def test_tuning_uses_only_tuning_seeds_and_finished_trials_are_cached(
    benchmark_module, cases_module, monkeypatch
):
    trials = []

    def measure_trial(trial):
        learning_rate = trial.settings["learning_rate"]
        if learning_rate > 1.5e-3:
            raise DivergenceError(1, learning_rate)
        trials.append((trial.seed, learning_rate))
        return {"error": trial.seed / learning_rate}

    case = cases_module.Case(measure_trial, DataKind.VECTORS, {"learning_rate": 1e-3})
    monkeypatch.setitem(benchmark_module.CASES, "linear", case)
    flags = ["linear", "--seeds", "1", "2", "--tuning_seeds", "100"]
    for _ in range(2):
        result = benchmark_module.measure_method(
            "linear", "gan", benchmark_module.parse_arguments(flags)
        )
        assert result == (1e-3, [{"error": 1000}, {"error": 2000}])
    assert trials == [(100, 5e-4), (100, 1e-3), (1, 1e-3), (2, 1e-3)]


@pytest.mark.parametrize(
    ("flags", "message"),
    [("--seeds 1", "two or more"), ("--seeds 1 100", "disjoint"), ("--set steps", "SETTING=VALUE")],
)
def test_invalid_flags_exit_before_training(benchmark_module, flags, message, capsys):
    with pytest.raises(SystemExit):
        benchmark_module.parse_arguments(["rare_modes", *flags.split()])
    assert message in capsys.readouterr().err.splitlines()[-1]
