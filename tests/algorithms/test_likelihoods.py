import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.special import expit

from probgan_tf.algorithms.likelihoods import (
    compute_discriminator_likelihood,
    compute_mean_of_objectives,
    compute_objective_of_mean,
)
from probgan_tf.algorithms.objectives import OBJECTIVES

LOGITS = np.random.default_rng(0).normal(0, 2, (2, 4, 50)).astype(np.float32)


@pytest.mark.parametrize("name", OBJECTIVES)
def test_objective_is_negated_tfgan_loss(name, tfgan_losses):
    real, fake = tf.constant(LOGITS[:, :1])
    minimax_loss = tfgan_losses.minimax_discriminator_loss(real, fake, label_smoothing=0.0)
    discriminator_loss, generator_loss = {
        # TF-GAN's generator loss here includes the constant log sigmoid(1).
        "mm": (minimax_loss, tfgan_losses.minimax_generator_loss(fake) - np.log(expit(1))),
        "ns": (minimax_loss, tfgan_losses.modified_generator_loss(fake)),
        "wgan": (
            tfgan_losses.wasserstein_discriminator_loss(real, fake),
            tfgan_losses.wasserstein_generator_loss(fake),
        ),
        "lsgan": (
            2 * tfgan_losses.least_squares_discriminator_loss(real, fake),
            2 * tfgan_losses.least_squares_generator_loss(fake),
        ),
    }[name]
    objective = OBJECTIVES[name]
    assert -compute_discriminator_likelihood(objective, real, fake).numpy() == pytest.approx(
        float(discriminator_loss), rel=1e-5
    )
    for likelihood in (compute_objective_of_mean, compute_mean_of_objectives):
        assert -likelihood(objective, fake).numpy() == pytest.approx(
            float(generator_loss), rel=1e-5
        )


@pytest.mark.parametrize(
    ("name", "compute_score", "phi3"),
    [
        ("mm", expit, lambda score: -np.log(1 - score)),
        ("ns", expit, np.log),
        ("wgan", np.asarray, np.asarray),
        ("lsgan", np.asarray, lambda score: -((score - 1) ** 2)),
    ],
)
def test_generator_likelihoods_match_equations_5_and_8(name, compute_score, phi3):
    scores = compute_score(LOGITS[0].astype(np.float64))
    objective_of_mean = compute_objective_of_mean(OBJECTIVES[name], LOGITS[0]).numpy()
    mean_of_objectives = compute_mean_of_objectives(OBJECTIVES[name], LOGITS[0]).numpy()
    assert objective_of_mean == pytest.approx(phi3(scores.mean(0)).mean(), rel=1e-4)
    assert mean_of_objectives == pytest.approx(phi3(scores).mean(), rel=1e-4)
    assert (abs(objective_of_mean - mean_of_objectives) > 0.1) == (name != "wgan")


@given(arrays(np.float32, (3, 5), elements=st.floats(-300, 300, width=32)))
def test_generator_likelihoods_obey_jensens_inequality(logits):
    for name, concavity in {"ns": 1, "lsgan": 1, "mm": -1}.items():
        objective_of_mean = compute_objective_of_mean(OBJECTIVES[name], logits).numpy()
        mean_of_objectives = compute_mean_of_objectives(OBJECTIVES[name], logits).numpy()
        assert concavity * (objective_of_mean - mean_of_objectives) >= -1e-5 * (
            1 + abs(mean_of_objectives)
        )


def test_objective_of_mean_has_gradient_at_saturated_logits():
    logits = tf.constant([[-200.0], [-200.0]])
    with tf.GradientTape() as tape:
        tape.watch(logits)
        value = compute_objective_of_mean(OBJECTIVES["ns"], logits)
    assert value.numpy() == pytest.approx(-200)
    np.testing.assert_allclose(tape.gradient(value, logits), 0.5, rtol=1e-4)
