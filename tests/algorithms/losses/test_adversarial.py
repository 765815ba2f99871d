import numpy as np
import pytest
import tensorflow as tf
from scipy.special import expit, softmax

from probgan_tf.algorithms.likelihoods import compute_mean_of_objectives, compute_objective_of_mean
from probgan_tf.algorithms.losses.adversarial import (
    AdversarialTerm,
    FeatureMatchingTerm,
    SourceClassifierTerm,
)
from probgan_tf.algorithms.objectives import OBJECTIVES
from probgan_tf.models.discriminator import DiscriminatorOutput

# Each is [discriminator, example].
REAL_LOGITS, FAKE_LOGITS = np.random.default_rng(0).normal(0, 2, (2, 4, 6)).astype(np.float32)
REAL_SCORES, FAKE_SCORES = expit(REAL_LOGITS), expit(FAKE_LOGITS)


def make_output(logits):
    return DiscriminatorOutput(None, None, logits[..., None])


def get_metrics(value):
    return {name: float(metric) for name, metric in value.metrics.items()}


def test_adversarial_term_raises_real_logits_and_lowers_fake_logits(make_inputs):
    term = AdversarialTerm(OBJECTIVES["ns"], compute_objective_of_mean)
    real, fake = tf.Variable(REAL_LOGITS), tf.Variable(FAKE_LOGITS)
    with tf.GradientTape() as tape:
        inputs = make_inputs(real=make_output(real), fake=make_output(fake))
        value = term.compute_for_discriminators(inputs)
    expected = np.log(REAL_SCORES).mean() + np.log(1 - FAKE_SCORES).mean()
    assert float(value.objective) == pytest.approx(expected, rel=1e-5)
    expected_metrics = {
        "loss/discriminator": -expected,
        "score/real": REAL_SCORES.mean(),
        "score/fake": FAKE_SCORES.mean(),
        "score/disagreement": FAKE_SCORES.std(axis=0).mean(),
    }
    assert get_metrics(value) == pytest.approx(expected_metrics, rel=1e-5)
    real_gradient, fake_gradient = tape.gradient(value.objective, [real, fake])
    np.testing.assert_allclose(real_gradient, (1 - REAL_SCORES) / REAL_SCORES.size, rtol=1e-4)
    np.testing.assert_allclose(fake_gradient, -FAKE_SCORES / FAKE_SCORES.size, rtol=1e-4)


@pytest.mark.parametrize(
    ("likelihood", "scores"),
    [
        (compute_objective_of_mean, FAKE_SCORES.mean(axis=0)),
        (compute_mean_of_objectives, FAKE_SCORES),
    ],
    ids=["equation_5", "equation_8"],
)
def test_adversarial_term_raises_fake_logits_for_generators(likelihood, scores, make_inputs):
    term, fake = AdversarialTerm(OBJECTIVES["ns"], likelihood), tf.Variable(FAKE_LOGITS)
    with tf.GradientTape() as tape:
        value = term.compute_for_generators(make_inputs(fake=make_output(fake)))
    expected = np.log(scores).mean()
    assert float(value.objective) == pytest.approx(expected, rel=1e-5)
    assert get_metrics(value) == pytest.approx({"loss/generator": -expected}, rel=1e-5)
    expected_gradient = FAKE_SCORES * (1 - FAKE_SCORES) / scores / FAKE_SCORES.size
    np.testing.assert_allclose(tape.gradient(value.objective, fake), expected_gradient, rtol=1e-3)


@pytest.mark.parametrize(
    ("method_name", "weight", "metric_name"),
    [
        ("compute_for_discriminators", 1.0, "loss/discriminator"),
        ("compute_for_generators", 0.25, "loss/generator"),
    ],
)
def test_source_classifier_term_maximises_probability_of_each_samples_generator(
    method_name, weight, metric_name, discriminators, images, make_inputs
):
    term = SourceClassifierTerm(generator_count=3, generator_weight=0.25)
    assert term.auxiliary_heads == {"classifier": 3}
    features = tf.Variable(discriminators(images).features)
    inputs = make_inputs(
        discriminators=discriminators, fake=DiscriminatorOutput(images, features, None)
    )
    with tf.GradientTape() as tape:
        value = getattr(term, method_name)(inputs)
    kernel = discriminators.weights["classifier/dense_out/kernel"].numpy()
    probabilities = softmax(features.numpy() @ kernel, axis=-1)  # the bias is still 0
    sources = [0, 0, 1, 1, 2, 2]
    log_probabilities = np.log(probabilities[:, range(6), sources])
    expected = weight * log_probabilities.mean()
    assert float(value.objective) == pytest.approx(expected, rel=1e-5)
    assert get_metrics(value) == pytest.approx({metric_name: -expected}, rel=1e-5)
    logit_gradient = weight * (np.eye(3)[sources] - probabilities) / log_probabilities.size
    np.testing.assert_allclose(
        tape.gradient(value.objective, features), logit_gradient @ kernel.mT, atol=1e-6
    )


def test_feature_matching_term_moves_fake_mean_towards_real_mean(
    discriminators, images, make_inputs
):
    real = discriminators(images)
    fake_features = tf.Variable(discriminators(images[:4] + 1).features)
    with tf.GradientTape() as tape:
        fake = DiscriminatorOutput(None, fake_features, None)
        inputs = make_inputs(discriminators=discriminators, real=real, fake=fake)
        value = FeatureMatchingTerm(weight=3.0).compute_for_generators(inputs)
    difference = real.features.numpy().mean(axis=1) - fake_features.numpy().mean(axis=1)
    expected = -3 * np.square(difference).mean()
    assert float(value.objective) == pytest.approx(expected, rel=1e-5)
    assert get_metrics(value) == pytest.approx({"loss/generator": -expected}, rel=1e-5)
    kernel = discriminators.weights["trunk/halve_0/kernel"]
    gradient, kernel_gradient = tape.gradient(value.objective, [fake_features, kernel])
    expected_gradient = np.repeat(3 * 2 * difference[:, None] / (4 * difference.size), 4, axis=1)
    np.testing.assert_allclose(gradient, expected_gradient, atol=1e-6)
    assert kernel_gradient is None  # the real mean is a constant


def test_feature_matching_term_uses_current_discriminators_for_both_batches(
    discriminators, images, make_inputs
):
    """For identical batches the term is 0, unless it reads the features from before the update."""
    earlier_weights = {name: 2 * weight for name, weight in discriminators.weights.items()}
    real, fake = discriminators(images, earlier_weights), discriminators(images)
    assert np.abs(np.mean(real.features - fake.features, axis=1)).max() > 0.1
    inputs = make_inputs(discriminators=discriminators, real=real, fake=fake)
    value = FeatureMatchingTerm(weight=1.0).compute_for_generators(inputs)
    assert float(value.objective) == pytest.approx(0, abs=1e-10)


def test_feature_matching_term_does_not_train_discriminators(make_inputs):
    assert FeatureMatchingTerm(weight=1.0).compute_for_discriminators(make_inputs()) is None
