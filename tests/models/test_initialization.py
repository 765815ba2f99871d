import numpy as np
import pytest
from helpers import StepRunner, make_dataset, make_images

from probgan_tf.models.initialization import compute_patch_basis


def test_residual_trunk_basis_whitens_patches():
    random_walks = np.random.default_rng(0).normal(0, 30, (400, 9, 9, 1)).cumsum(axis=2)
    images = (128 + random_walks).clip(0, 255).astype(np.uint8)
    state = StepRunner(images, num_labels=6).state
    windows = np.lib.stride_tricks.sliding_window_view(images / 127.5 - 1, (5, 5), (1, 2))
    patches = windows.reshape(-1, 25)
    whitened = patches @ state.variables["fixed/trunk/halve_0/basis"].numpy()
    assert np.linalg.cond(patches) > 5
    assert np.linalg.cond(whitened) < 1.5


def test_patch_basis_attenuates_directions_without_data_variance():
    grey_images = np.repeat(make_images(count=200, channels=1), 3, axis=3)
    basis = compute_patch_basis(make_dataset(grey_images), kernel_size=4, exponent=0.5)
    patches = (basis @ np.random.default_rng(0).normal(size=(48, 1000))).reshape(16, 3, -1)
    assert patches.std() == pytest.approx(1, abs=0.05)
    assert 0.01 < patches.std(axis=1).mean() < 0.05  # colour is attenuated, but not removed
    state = StepRunner(grey_images, patch_colouring=0.5).state
    np.testing.assert_array_equal(state.variables["fixed/generator/double_1/basis"], basis)
