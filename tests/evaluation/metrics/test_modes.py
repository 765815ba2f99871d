import math

import numpy as np
import pytest

from probgan_tf.data.readers.synthetic import SyntheticModes
from probgan_tf.evaluation.metrics.modes import compute_mode_scores, project_onto_modes

RANDOM = np.random.default_rng(0)
MODES = SyntheticModes.draw_random(RANDOM)
SAMPLE_COUNT = 50_000
MODE_INDICES = np.arange(SAMPLE_COUNT) % 10
UNIFORM_POSITIONS = RANDOM.uniform(-1, 1, (SAMPLE_COUNT, 2))


def make_mode_samples(positions, mode_indices=MODE_INDICES):
    """Returns the points at `positions` on the modes' planes, where a square is [-1, 1]^2."""
    coordinates = positions + MODES.centres[mode_indices]
    return np.einsum("nij,nj->ni", MODES.bases[mode_indices], coordinates)


def compute_scores(samples):
    return compute_mode_scores(project_onto_modes(samples, MODES.bases, MODES.centres))


def test_real_data_has_only_estimator_bias():
    scores = compute_scores(MODES.sample(SAMPLE_COUNT, np.random.default_rng(1)))
    assert (scores.hit_ratio, scores.inside_share, scores.covered_modes) == (1, 1, 10)
    assert scores.hit_distance < 1e-3
    # A histogram's divergence is biased by (bins - 1) / 2n, and the outside bin adds 0.001.
    assert scores.cover_error == pytest.approx(99 / (2 * SAMPLE_COUNT / 10) + 0.001, rel=0.2)


def test_hit_distance_is_distance_from_plane():
    normals = np.stack([np.linalg.svd(basis).U[:, -1] for basis in MODES.bases])
    distances = np.where(np.arange(SAMPLE_COUNT) < SAMPLE_COUNT / 4, 41, 3)
    offsets = distances[:, None] * normals[MODE_INDICES]
    scores = compute_scores(make_mode_samples(UNIFORM_POSITIONS) + offsets)
    assert scores.hit_ratio == pytest.approx(0.75, abs=1e-3)
    assert scores.hit_distance == pytest.approx(3, abs=0.01)


def test_cover_error_is_infinite_for_missing_mode():
    scores = compute_scores(make_mode_samples(UNIFORM_POSITIONS, MODE_INDICES % 9))
    assert (scores.hit_ratio, scores.covered_modes, scores.cover_error) == (1, 9, math.inf)
    assert scores.cover_error_of_covered < 0.02


def test_cover_error_of_smaller_square_is_log_area_ratio():
    scores = compute_scores(make_mode_samples(0.4 * UNIFORM_POSITIONS))
    assert scores.cover_error == pytest.approx(-math.log(0.4**2), abs=0.01)


def test_hits_outside_squares_cover_no_mode():
    scores = compute_scores(make_mode_samples(UNIFORM_POSITIONS + 3))
    assert (scores.hit_ratio, scores.inside_share, scores.covered_modes) == (1, 0, 0)


def test_cover_error_penalises_hits_outside_square():
    scores = compute_scores(make_mode_samples(2 * UNIFORM_POSITIONS))
    assert scores.inside_share == pytest.approx(0.25, abs=0.01)
    expected = 0.75 * math.log(0.75 / 0.001) + 0.25 * math.log(0.25)
    assert scores.cover_error == pytest.approx(expected, abs=0.1)
