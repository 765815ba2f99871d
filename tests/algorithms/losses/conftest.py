import numpy as np
import pytest
import tensorflow as tf
from helpers import make_tiny_config

from probgan_tf.algorithms.losses.base import AdversarialInputs
from probgan_tf.config.choices import DataKind
from probgan_tf.config.components import build_discriminator_config
from probgan_tf.config.parts import NO_PARTS
from probgan_tf.models.discriminator import DiscriminatorEnsemble


@pytest.fixture(scope="package")
def images():
    return tf.constant(np.random.default_rng(0).normal(size=(6, 8, 8, 3)), tf.float32)


@pytest.fixture(scope="package", params=[True, False], ids=["shared_trunk", "separate_trunks"])
def discriminators(request, images):
    """Four discriminators with both auxiliary heads. Tests must not change their weights."""
    config = make_tiny_config(
        DataKind.IMAGES, share_discriminators=request.param, discriminator_norm=False
    )
    network = DiscriminatorEnsemble(
        build_discriminator_config(config, DataKind.IMAGES, images.shape[1:], NO_PARTS),
        auxiliary_heads={"classifier": 3, "rotation": 4},
    )
    for weight in network.weights.values():
        weight.assign(weight * 8)  # at the initial scale all outputs are nearly 0
    return network


@pytest.fixture
def make_inputs():
    """Returns a factory of `AdversarialInputs`. The fields that a test omits are None."""

    def make_adversarial_inputs(step=0, **fields):
        names = ("discriminators", "global_batch", "fake_examples", "real", "fake")
        fields = dict.fromkeys(names) | fields
        step = tf.constant(step, tf.int64)
        return AdversarialInputs(run_seed=0, step=step, inner_step=0, **fields)

    return make_adversarial_inputs
