import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from probgan_tf.evaluation.metrics import neighbours
from probgan_tf.evaluation.metrics.neighbours import (
    compute_prdc,
    compute_squared_radii,
    find_nearest_neighbours,
)


@pytest.mark.slow
@given(st.integers(6, 60), st.integers(6, 60), st.sampled_from([1, 2, 300]), st.integers(4, 70))
def test_tiled_search_matches_full_distance_matrix(real_count, fake_count, dimensions, tile_size):
    random = np.random.default_rng([real_count, fake_count])
    real = random.normal(50, 1, (real_count, dimensions)).astype("f4")
    fake = random.normal(50, 0.98, (fake_count, dimensions)).astype("f4")
    for points in (real, fake) if dimensions < 300 else ():  # float32 would round the distances
        points[::2] += 20  # a second cluster, whose tiles with the first are skipped
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(neighbours, "_TILE_SIZE", tile_size)
        prdc = compute_prdc(real, compute_squared_radii(real), fake)
        nearest_indices = find_nearest_neighbours(fake[:3], real, 2)

    distances = cdist(real, fake)
    real_radii, fake_radii = (np.sort(cdist(points, points))[:, 5] for points in (real, fake))
    is_in_real_ball = distances < real_radii[:, None]
    is_covered = is_in_real_ball.any(1)
    assert prdc.precision == is_in_real_ball.any(0).mean()
    assert prdc.recall == (distances < fake_radii).any(1).mean()
    assert prdc.density == pytest.approx(is_in_real_ball.sum() / (5 * fake_count))
    assert prdc.coverage == is_covered.mean()
    np.testing.assert_array_equal(prdc.covering_sample_indices, distances.argmin(1)[is_covered])
    np.testing.assert_array_equal(nearest_indices, distances.T[:3].argsort()[:, :2])


def test_prdc_resolves_narrow_distant_modes():
    random, shape = np.random.default_rng(0), (2, 400, 2)
    real, fake = (random.choice([-1, 1], shape) + random.normal(0, 1e-4, shape)).astype("f4")
    prdc = compute_prdc(real, compute_squared_radii(real), fake)
    assert min(prdc.precision, prdc.recall, prdc.coverage) > 0.9


@pytest.mark.parametrize("dimensions", [4, 300])
def test_prdc_counts_exact_copies_as_inside(dimensions):
    random = np.random.default_rng(0)
    distinct_points = random.normal(size=(20, dimensions)).astype("f4")
    real, fake = distinct_points[random.integers(20, size=(2, 500))]
    prdc = compute_prdc(real, compute_squared_radii(real), fake)
    assert (prdc.precision, prdc.recall, prdc.coverage) == (1, 1, 1)
