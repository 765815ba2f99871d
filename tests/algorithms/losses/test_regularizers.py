import dataclasses

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import make_tiny_config

from probgan_tf import Parts
from probgan_tf.algorithms.losses.regularizers import (
    GradientPenaltyTerm,
    R1Term,
    compute_gradient_penalty,
)
from probgan_tf.config.choices import DataKind
from probgan_tf.config.components import build_discriminator_config
from probgan_tf.data.batching import Batch
from probgan_tf.models.batch_norm import BatchNormEstimator
from probgan_tf.models.discriminator import DiscriminatorEnsemble, DiscriminatorOutput


class LinearDiscriminators:
    """D_m(x) = slopes[m] x[0], whose gradient norm is |slopes[m]|. It records its last input."""

    def __init__(self, slopes):
        self.slopes, self.member_count = tf.Variable(slopes), len(slopes)

    def __call__(self, examples, labels):
        self.examples, self.labels = examples.numpy(), labels
        logits = self.slopes[:, None] * examples[:, 0]
        return DiscriminatorOutput(examples, None, logits[..., None])


@pytest.fixture
def inputs(make_inputs):
    """2,000 real examples at (1, 1). One generator's samples are (3, 1), and the other's (1, 3)."""
    return make_inputs(
        real=DiscriminatorOutput(tf.ones([2000, 2]), None, None),
        fake_examples=tf.constant([[[3.0, 1.0]], [[1.0, 3.0]]]),
    )


@pytest.mark.parametrize("slope", [0.25, 3.0])
def test_gradient_penalty_term_moves_gradient_norm_towards_one(slope, inputs):
    network, term = LinearDiscriminators([slope]), GradientPenaltyTerm(weight=10.0)
    with tf.GradientTape() as tape:
        value = term.compute_for_discriminators(dataclasses.replace(inputs, discriminators=network))
    expected_loss = 10 * (slope - 1) ** 2
    assert float(value.objective) == pytest.approx(-expected_loss, rel=1e-4)
    assert value.metrics.keys() == {"loss/discriminator"}
    assert float(value.metrics["loss/discriminator"]) == pytest.approx(expected_loss, rel=1e-4)
    (gradient,) = tape.gradient(value.objective, network.slopes).numpy()
    assert gradient == pytest.approx(-20 * (slope - 1), rel=1e-4)
    assert term.compute_for_generators(inputs) is None


def test_gradient_penalty_term_samples_interpolates_and_discriminators_uniformly(inputs):
    network = LinearDiscriminators([1.0, 2.0])  # their penalties are 0 and 1
    value = GradientPenaltyTerm(weight=1.0).compute_for_discriminators(
        dataclasses.replace(inputs, discriminators=network)
    )
    tolerance = 4 * 0.5 / 2000**0.5  # four standard errors of a fraction
    assert float(value.objective) == pytest.approx(-0.5, abs=tolerance)
    fractions = (network.examples - 1) / 2
    assert not fractions.min(axis=1).any()  # each point is on one of the two segments
    assert fractions.argmax(axis=1).mean() == pytest.approx(0.5, abs=tolerance)
    quantiles = np.linspace(0, 1, 5)
    np.testing.assert_allclose(
        np.quantile(fractions.max(axis=1), quantiles), quantiles, atol=tolerance
    )


def test_gradient_penalty_matches_tfgan(discriminators, images, tfgan_losses):
    @tf.function(autograph=False)
    def compute_tfgan_penalty():
        # With equal real and generated batches, its random interpolation has no effect.
        return tfgan_losses.wasserstein_gradient_penalty(
            images, images, None, lambda x, _: discriminators(x).logits[2], "scope"
        )

    actual = compute_gradient_penalty(discriminators, images, tf.fill([6], 2))
    assert float(actual) == pytest.approx(float(compute_tfgan_penalty()), rel=1e-4)


def build_linear_head(logit_count):
    return keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(logit_count)])


def build_normalized_trunk():
    return keras.Sequential([keras.layers.Conv2D(4, 3, 2), keras.layers.BatchNormalization()])


@pytest.mark.parametrize(
    ("parts", "kernel_name"),
    [
        (Parts(), "trunk/halve_1/kernel"),
        (
            Parts(discriminator=build_linear_head, shared_discriminator=build_normalized_trunk),
            "trunk/shared/weight_0",
        ),
    ],
    ids=["built_in", "custom"],
)
def test_gradient_penalty_is_per_example_under_batch_norm(parts, kernel_name, images):
    config = make_tiny_config(DataKind.IMAGES, architecture="dcgan", discriminator_depth=2)
    network = DiscriminatorEnsemble(
        build_discriminator_config(config, DataKind.IMAGES, (8, 8, 3), parts)
    )
    with tf.GradientTape() as tape:
        actual = compute_gradient_penalty(network, images, tf.fill([6], 2))
    kernel = network.weights[kernel_name]
    radial_derivative = tf.reduce_sum(tape.gradient(actual, kernel) * kernel)

    # In inference mode on this batch's statistics, the examples are independent.
    BatchNormEstimator(network.models, network).estimate_statistics(lambda _: images)
    with tf.GradientTape() as tape:
        tape.watch(images)
        logits = network(images, training=False).logits[2]
    norms = np.linalg.norm(tape.gradient(logits, images).numpy().reshape(6, -1), axis=1)
    assert float(actual) == pytest.approx(np.mean(np.square(norms - 1)), rel=1e-4)
    # Batch norm cancels the scale of the kernel before it, up to its epsilon.
    assert abs(radial_derivative) < 0.1 * abs(np.mean(2 * (norms - 1) * norms))


def test_conditional_penalty_pairs_examples_of_one_class_where_it_can(make_inputs):
    """The real examples are 0, and each sample is 1 in its own column. No sample has class 2."""
    network, real_labels = LinearDiscriminators([1.0]), np.arange(300) % 3
    inputs = make_inputs(
        discriminators=network,
        real=DiscriminatorOutput(tf.zeros([300, 4]), None, None, tf.constant(real_labels)),
        fake_examples=tf.reshape(tf.eye(4), [2, 2, 4]),
        fake=DiscriminatorOutput(None, None, None, tf.constant([0, 1, 1, 1])),
    )
    GradientPenaltyTerm(weight=1.0).compute_for_discriminators(inputs)
    partners = network.examples.argmax(1)
    expected = [{0}, {1, 2, 3}, {0, 1, 2, 3}]
    assert [set(partners[real_labels == label]) for label in range(3)] == expected
    np.testing.assert_array_equal(network.labels, real_labels)


@pytest.mark.parametrize(("step", "expected_norm"), [(0, (1 + 4 + 9 + 1) / 4), (2, 23 / 4)])
def test_r1_term_cycles_through_discriminators_and_scales_with_example_size(
    step, expected_norm, make_inputs
):
    network, examples = LinearDiscriminators([1.0, 2.0, 3.0]), tf.ones([8, 2 * 3072])
    inputs = make_inputs(
        step,
        discriminators=network,
        global_batch=Batch(examples, tf.range(8)),
        real=DiscriminatorOutput(examples, None, None, tf.range(8)),
    )
    with tf.GradientTape() as tape:
        value = R1Term(weight=0.5).compute_for_discriminators(inputs)
    assert float(value.metrics["loss/r1"]) == pytest.approx(expected_norm)
    assert float(value.objective) == pytest.approx(-0.5 * expected_norm)
    assert network.labels.numpy().tolist() == [0, 1, 2, 3]
    assert (tape.gradient(value.objective, network.slopes).numpy() < 0).all()
