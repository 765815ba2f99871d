"""Compares today's code with the stored golden runs.

PROBGAN_GOLDEN names a directory that tests/golden.py recorded on this machine. The comparison
with it is bit-exact if both use the same thread counts.
"""

import json
import os
import shutil
from pathlib import Path

import golden
import numpy as np
import pytest
from helpers import ROOT

import probgan_tf
from probgan_tf.data.dataset import PixelRange
from probgan_tf.storage.array_groups import PIXEL_RANGE_KEY, PROPAGATION_LOGITS_KEY
from probgan_tf.storage.checkpoints import find_checkpoint, read_checkpoint
from probgan_tf.storage.migrations import migrate_arrays

IS_EXACT = "PROBGAN_GOLDEN" in os.environ
GOLDEN_DIRECTORY = Path(os.environ.get("PROBGAN_GOLDEN", ROOT / "tests/fixtures/golden")).absolute()
# Between them, these have every architecture, head and data-dependent initialisation.
INITIALIZATION_CASES = (
    golden.CASES if IS_EXACT else ["mgan", "reservoir", "feature_matching", "custom"]
)


def assert_arrays_match(actual, expected, initial):
    """Another CPU rounds differently, so allow 2% of each array's distance from `initial`."""
    assert actual.keys() >= expected.keys()
    for key, array in expected.items():
        if IS_EXACT or array.dtype.kind != "f":
            np.testing.assert_array_equal(actual[key], array, err_msg=key)
        else:
            tolerance = 0.02 * np.linalg.norm(array - initial.get(key, 0))
            tolerance += 1e-6 * (1 + np.linalg.norm(array))
            assert actual[key].shape == array.shape, key
            assert np.linalg.norm(actual[key] - array) <= tolerance, key


def assert_final_state_matches(name, ignored_key=None):
    stored = read_checkpoint(GOLDEN_DIRECTORY / name / golden.CHECKPOINT)
    header = json.loads(np.load(GOLDEN_DIRECTORY / name / golden.CHECKPOINT)["header"].item())
    final_arrays = np.load(GOLDEN_DIRECTORY / name / "final.npz")
    expected = migrate_arrays(final_arrays, header["format_version"])
    expected.pop(ignored_key, None)
    if expected.get(PIXEL_RANGE_KEY) == PixelRange.UNKNOWN:  # format 2 did not record it
        expected[PIXEL_RANGE_KEY] = np.array(PixelRange.BYTE.value)
    assert_arrays_match(find_checkpoint(Path("run")).arrays, expected, stored.arrays)


@pytest.mark.slow
@pytest.mark.parametrize("name", golden.CASES)
def test_stored_run_gives_recorded_outputs(name):
    case = golden.CASES[name]
    actual = golden.compute_outputs(case, probgan_tf.load(GOLDEN_DIRECTORY / name, case.parts))
    expected = dict(np.load(GOLDEN_DIRECTORY / name / "outputs.npz"))
    assert actual.keys() == expected.keys()
    for key, array in expected.items():
        # Another CPU may round a pixel in the other direction.
        tolerance = 0 if IS_EXACT else 1 if array.dtype == np.uint8 else 1e-4
        np.testing.assert_allclose(actual[key], array, rtol=0, atol=tolerance, err_msg=key)


@pytest.mark.slow
@pytest.mark.parametrize("name", golden.CASES)
def test_resumed_run_reaches_recorded_state(name, request):
    if not IS_EXACT:
        request.getfixturevalue("eager_training")
    shutil.copytree(GOLDEN_DIRECTORY / name / "checkpoints", "run/checkpoints")
    golden.train_case(golden.CASES[name], "run")
    assert_final_state_matches(name)


@pytest.mark.slow
@pytest.mark.parametrize("name", INITIALIZATION_CASES)
def test_new_run_reaches_recorded_state(name):
    """Covers the streams that a resumed run does not use: initialisation."""
    # The stored runs' label propagation gave only zeros.
    golden.train_case(golden.CASES[name], "run", **{} if IS_EXACT else {"propagation": 0})
    assert_final_state_matches(name, None if IS_EXACT else PROPAGATION_LOGITS_KEY)


def test_keras_optimizer_draws_recorded_noise():
    expected = np.load(GOLDEN_DIRECTORY / "keras_optimizer.npy")
    np.testing.assert_allclose(golden.run_keras_optimizer(), expected, rtol=0 if IS_EXACT else 1e-5)


def test_golden_runs_cover_every_checkpoint_group_and_layer():
    paths = GOLDEN_DIRECTORY.glob(f"*/{golden.CHECKPOINT}")
    arrays = [item for path in paths for item in read_checkpoint(path).arrays.items()]
    components = {
        part.rstrip("0123456789") for key, array in arrays if array.any() for part in key.split("/")
    }
    expected = """
        ensemble classifier posterior classes labelled units truth weights fixed sampler prior hints
        step mean square velocity generator trunk heads rotation latents dense_ bias_ norm_ style_
        halve_ double_ refine_ correlate own shared basis root weight_ state_
    """
    assert components >= set(expected.split())
