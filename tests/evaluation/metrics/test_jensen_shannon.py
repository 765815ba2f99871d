import numpy as np
import pytest
from scipy import stats
from scipy.spatial import distance

from probgan_tf.evaluation.metrics.jensen_shannon import PcaKernelDensity

REAL_EXAMPLES = np.random.default_rng(0).normal(size=(50_000, 3)) * [30, 10, 0.1]


@pytest.mark.parametrize("shift", [0.5, 2])
def test_divergence_of_shifted_gaussians_matches_smoothed_densities(shift):
    grid, smoothed_stddev = np.linspace(-9, 9, 2000), (1 + len(REAL_EXAMPLES) ** (-1 / 3)) ** 0.5
    densities = (stats.norm(mean, smoothed_stddev).pdf(grid) for mean in (0, shift))
    expected = distance.jensenshannon(*densities) ** 2
    samples = REAL_EXAMPLES + np.array([30 * shift, 0, 0])
    actual = PcaKernelDensity(REAL_EXAMPLES).compute_divergence(samples)
    assert actual == pytest.approx(expected, rel=0.04)  # allows for sampling noise


def test_divergence_ranges_from_zero_to_log_two():
    density = PcaKernelDensity(REAL_EXAMPLES)
    assert density.compute_divergence(REAL_EXAMPLES) == 0
    assert density.compute_divergence(np.full((5, 3), 1e6)) == pytest.approx(np.log(2), rel=1e-3)
