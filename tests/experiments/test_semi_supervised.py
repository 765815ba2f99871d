from pathlib import Path

import numpy as np
import pytest
from helpers import make_images

from probgan_tf.experiments import semi_supervised
from probgan_tf.experiments.report import Verdict
from probgan_tf.experiments.runner import ExperimentRunner

ACCURACIES = {  # for seeds 1 and 2, by variant and label count
    ("semi-supervised", 250): (0.40, 0.42),
    ("semi-supervised", 16_000): (0.60, 0.63),
    ("labels alone", 250): (0.30, 0.30),
    ("labels alone", 16_000): (0.61, 0.61),
    ("without our terms", 250): (0.20, 0.20),
    ("without our terms", 16_000): (0.61, 0.63),
}


def test_label_count_report_and_figure_match_manual_calculation(monkeypatch, run_smoke_experiment):
    trials = [
        {
            **{"arm": variant, "labels": label_count, "seed": seed, "accuracy": accuracy},
            **{"log_likelihood": -1, "calibration_error": 0.1},
            **{"num_examples": 100, "num_classes": 10},
        }
        for (variant, label_count), accuracies in ACCURACIES.items()
        for seed, accuracy in enumerate(accuracies, 1)
    ]
    monkeypatch.setattr(ExperimentRunner, "run_trials", lambda *_: trials)
    output = run_smoke_experiment("labels")
    assert "| 250 | semi-supervised | 41.0 ± 1.4 | -1.00 ± 0.00 | 10.0 ± 0.0 |" in output.page
    assert "| 250 | supervised baseline | 30.0 ± 0.0 |" in output.page
    increases, doubles, *baseline_claims = semi_supervised.LABELS.build_report(output.result).claims
    # With two seeds, the half-width is 6.314 times half the range of the differences.
    assert increases.measurement.endswith("+20.5 [+17.3, +23.7]")
    assert "1.50 ± 0.00" in doubles.measurement
    assert [(claim.measurement.split(": ")[1], claim.verdict) for claim in baseline_claims] == [
        ("+11.0 [+4.7, +17.3]", Verdict.HOLDS),
        ("+0.5 [-9.0, +10.0]", Verdict.UNTESTABLE),
        ("-10.0 [-10.0, -10.0]", Verdict.FAILS),
        ("+1.0 [-5.3, +7.3]", Verdict.UNTESTABLE),
    ]
    lines = output.figures["labels-accuracy.png"].axes[0].lines
    np.testing.assert_allclose(
        [line.get_ydata() for line in lines], [[41, 61.5], [30, 61], [20, 62]]
    )


@pytest.mark.parametrize(
    ("flag", "expected_text"),
    [
        ("--held_out=missing.npz", "missing.npz"),
        ("--held_out=unlabelled.npz", "labels"),
        ("--held_out=four_classes.npz", "classes"),
        ("--dataset=four_classes.npz", "20 labelled images in 4 classes"),
    ],
)
def test_invalid_data_fails_before_training(flag, expected_text, run_reproduce, capsys):
    np.savez("unlabelled.npz", images=make_images(20))
    np.savez("four_classes.npz", images=make_images(20), labels=np.arange(20) % 4)
    assert run_reproduce("fashion", flag) == 1
    assert expected_text in capsys.readouterr().err
    assert not Path("out/trials").exists()


@pytest.mark.slow
def test_smoke_run_is_tested_again_when_test_set_changes(run_smoke_experiment):
    def measure_accuracies(test_labels):
        np.savez("test.npz", images=make_images(21, seed=1), labels=test_labels)
        output = run_smoke_experiment("fashion", "--dataset=local.npz", "--held_out=test.npz")
        assert "21 held-out images" in output.page
        return np.array([trial["accuracy"] for trial in output.result["trials"]])

    np.savez("local.npz", images=make_images(80), labels=np.arange(80) % 2)
    output = run_smoke_experiment("fashion", "--dataset=local.npz")
    assert "80 images of 8x8x3" in output.page
    trials = output.result["trials"]
    assert [trial["num_examples"] for trial in trials] == [30, 30]  # training used 50 labels
    lines = output.figures["fashion-accuracy.png"].axes[0].lines
    expected = [100 * trial["accuracy"] for trial in trials]
    assert [line.get_ydata()[-1] for line in lines] == pytest.approx(expected)

    labels = np.arange(21) % 2  # with an odd count, no accuracy is its own complement
    assert measure_accuracies(labels) == pytest.approx(1 - measure_accuracies(1 - labels))
    assert len(list(Path("out/trials/fashion").iterdir())) == 2
