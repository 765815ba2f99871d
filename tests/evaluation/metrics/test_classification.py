import numpy as np
import pytest

from probgan_tf.evaluation.metrics.classification import compute_classification_scores


def test_classification_scores_match_manual_calculation():
    probabilities = np.array([[0.9, 0.1], [0.9, 0.1], [0.3, 0.7], [0.0, 1.0]])
    scores = compute_classification_scores(probabilities, np.array([0, 1, 1, 1]))
    assert scores.accuracy == 0.75
    assert scores.accuracy_error == pytest.approx((0.75 * 0.25 / 4) ** 0.5)
    assert scores.log_likelihood == pytest.approx(np.log([0.9, 0.1, 0.7, 1]).mean())
    assert scores.calibration_error == pytest.approx((2 * 0.4 + 0.3 + 0) / 4)


def test_calibration_error_separates_true_from_overconfident_probabilities():
    random = np.random.default_rng(0)
    probabilities = random.dirichlet([1, 1, 1], 50_000)
    targets = random.multinomial(1, probabilities).argmax(axis=1)
    overconfident = probabilities**3 / (probabilities**3).sum(axis=1, keepdims=True)
    assert compute_classification_scores(probabilities, targets).calibration_error < 0.01
    assert compute_classification_scores(overconfident, targets).calibration_error > 0.1
