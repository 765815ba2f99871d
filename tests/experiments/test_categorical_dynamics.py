import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from probgan_tf.experiments.categorical_dynamics import (
    MODELS,
    ProblemSetup,
    compute_minimum_distance,
    iterate_posteriors,
    sample_problem,
)


def update_weights_with_loops(problem, model, weights):
    """Returns the generators' weights after one `mm` update, with each expectation as a loop."""
    generators, discriminators = problem.generators, problem.discriminators
    log_posteriors = []
    for scores in discriminators:
        log_likelihood = sum(
            weight * (problem.target @ np.log(scores) + generator @ np.log(1 - scores))
            for weight, generator in zip(weights, generators, strict=True)
        )
        log_prior = -scores @ scores / 2 if model in ("A", "B") else 0
        log_posteriors.append(log_likelihood + log_prior)
    discriminator_weights = np.exp(log_posteriors) / np.exp(log_posteriors).sum()
    if model in ("B", "D"):
        mean_scores = discriminator_weights @ discriminators
        log_likelihoods = [-generator @ np.log(1 - mean_scores) for generator in generators]
    else:
        log_likelihoods = [
            discriminator_weights @ [-generator @ np.log(1 - scores) for scores in discriminators]
            for generator in generators
        ]
    gaussian_prior = [np.exp(-generator @ generator / 2) for generator in generators]
    posterior = np.exp(log_likelihoods) * (weights if model in ("C", "D") else gaussian_prior)
    return posterior / posterior.sum()


@pytest.mark.parametrize("model", MODELS)
def test_iterate_posteriors_matches_explicit_loops(model):
    problem = sample_problem(ProblemSetup(), seed=0)
    weights = problem.initial_weights
    for _ in range(2):
        weights = update_weights_with_loops(problem, model, weights)
    mixtures = iterate_posteriors([problem], MODELS[model], "mm", [2])
    np.testing.assert_allclose(mixtures[0, 0], weights @ problem.generators)


@pytest.mark.slow
@given(st.integers(0, 1000), st.sampled_from(["mm", "ns"]))
def test_target_is_equilibrium_of_probgan_with_symmetric_discriminators(seed, objective):
    """This is ProbGAN's Theorem 1."""
    setup = ProblemSetup(
        has_symmetric_discriminators=True, has_reachable_target=True, starts_at_target=True
    )
    problem = sample_problem(setup, seed)
    mixtures = iterate_posteriors([problem], MODELS["D"], objective, [20])
    np.testing.assert_allclose(mixtures[0, 0], problem.target)
    distance = compute_minimum_distance(problem.target, problem.generators)
    assert distance == pytest.approx(0, abs=1e-8)


def test_minimum_distance_is_distance_to_convex_hull():
    """The equal mixture (0.4, 0.4, 0.2) is 0.4 away, and either generator alone is 0.6 away."""
    generators = np.array([[0.6, 0.2, 0.2], [0.2, 0.6, 0.2]])
    assert compute_minimum_distance(np.array([0.5, 0.5, 0]), generators) == pytest.approx(0.4)
