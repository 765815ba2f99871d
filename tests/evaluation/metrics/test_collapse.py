import numpy as np
import pytest

from probgan_tf.evaluation.metrics.collapse import compute_collapse_threshold, compute_spread


def test_threshold_accepts_one_narrow_mode_and_rejects_narrower_output():
    random = np.random.default_rng(0)
    real_examples = 100 * random.integers(10, size=(1000, 1)) + random.normal(size=(1000, 20))
    threshold = compute_collapse_threshold(real_examples)
    assert compute_spread(random.normal(size=(100, 20))) > threshold
    assert compute_spread(random.normal(0, 0.3, size=(100, 20))) < threshold


def test_threshold_matches_closed_form_and_ignores_duplicates():
    points = np.array([[0.0], [2], [2], [4]])  # each nearest distinct neighbour is 2 away
    assert compute_collapse_threshold(points) == pytest.approx(0.75 * 2 / 2**0.5)
    assert compute_collapse_threshold(np.ones((5, 3))) == 0
