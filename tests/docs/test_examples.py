"""Runs each example, and checks the result that it promises."""

import runpy

import numpy as np
import pytest
from helpers import ROOT

import probgan_tf


def check_quick_start(variables):
    assert min(variables["scores"]["precision"], variables["scores"]["recall"]) > 0.7


def check_own_networks(variables):
    """Untrained generators give grey images, whose mean is 0.5 and whose peak is near it."""
    samples, real = variables["run"].sample(200).examples / 255, variables["blobs"]
    assert samples.mean() == pytest.approx(real.mean(), abs=0.05)
    assert samples.max(axis=(1, 2)).mean() > 0.6


def check_few_labels(variables):
    assert variables["accuracy"] > 0.95
    central_entropy, boundary_entropy = variables["predictions"].predictive_entropy
    assert central_entropy < boundary_entropy


def check_own_objective(variables):
    examples = variables["samples"].examples
    np.testing.assert_allclose([examples.mean(0), examples.std(0)], [[10, -3], [2, 0.5]], rtol=0.25)


def check_bayesian_regression(variables):
    assert variables["far_stddev"] > 3 * variables["near_stddev"]


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_example_gives_its_result(path):
    globals()[f"check_{path.stem}"](runpy.run_path(str(path)))


def test_pretrained_generators_produce_varied_images():
    path = ROOT / "examples/pretrained/cifar10.npz"
    samples = probgan_tf.load(path).sample(80)
    assert samples.examples.shape == (80, 32, 32, 3)
    for index in range(10):
        assert samples.examples[samples.generator == index].std(0).mean() > 30
