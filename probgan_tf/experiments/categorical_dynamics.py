"""ProbGAN's Appendix D: exact posterior updates on finite sets of generators and discriminators."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
from scipy import optimize, special

CATEGORY_COUNT = 10
GENERATOR_COUNT = 20
_DISCRIMINATOR_COUNT = 100
_DIRICHLET_CONCENTRATION = 0.3  # of the mixture weights of a reachable target
_FIXED_POINT_TOLERANCE = 1e-14  # on the change in a log weight, near float64's rounding error

# The function of the discriminator's score that the generators maximise: phi_3 in Table 1.
GENERATOR_OBJECTIVES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "mm": lambda scores: -np.log1p(-scores),
    "ns": np.log,
}


@dataclasses.dataclass(frozen=True)
class PosteriorModel:
    """A row of ProbGAN's Table 5.

    Attributes:
        has_probgan_likelihood: Whether the likelihood uses the objective of the mean
            discriminator, instead of the mean of the discriminators' objectives.
        has_evolving_prior: Whether the generators' prior is their previous distribution and the
            discriminators' is flat, instead of both being Gaussian.
    """

    has_probgan_likelihood: bool
    has_evolving_prior: bool


MODELS = {
    "A": PosteriorModel(has_probgan_likelihood=False, has_evolving_prior=False),
    "B": PosteriorModel(has_probgan_likelihood=True, has_evolving_prior=False),
    "C": PosteriorModel(has_probgan_likelihood=False, has_evolving_prior=True),
    "D": PosteriorModel(has_probgan_likelihood=True, has_evolving_prior=True),
}


@dataclasses.dataclass(frozen=True)
class ProblemSetup:
    """How a problem departs from the published one.

    Attributes:
        has_symmetric_discriminators: Whether the set contains 1 - D for every discriminator D.
        has_reachable_target: Whether the target is a mixture of the generators.
        starts_at_target: Whether the initial weights are those of a reachable target.
    """

    has_symmetric_discriminators: bool = False
    has_reachable_target: bool = False
    starts_at_target: bool = False


@dataclasses.dataclass(frozen=True)
class CategoricalProblem:
    """A target distribution, and the generators and discriminators that may learn it."""

    target: np.ndarray  # [category]
    generators: np.ndarray  # probabilities [generator, category]
    discriminators: np.ndarray  # scores [discriminator, category]
    initial_weights: np.ndarray  # the distribution over generators at iteration 0


def sample_problem(setup: ProblemSetup, seed: int) -> CategoricalProblem:
    """Returns a random problem. Its generators depend on `seed`, but not on `setup`."""
    random = np.random.default_rng(seed)
    distributions = random.uniform(size=(GENERATOR_COUNT + 1, CATEGORY_COUNT))
    distributions /= distributions.sum(axis=1, keepdims=True)
    target, generators = distributions[0], distributions[1:]
    discriminators = random.uniform(size=(_DISCRIMINATOR_COUNT, CATEGORY_COUNT))
    if setup.has_symmetric_discriminators:
        first_half = discriminators[: _DISCRIMINATOR_COUNT // 2]
        discriminators = np.concatenate([first_half, 1 - first_half])
    target_weights = random.dirichlet(np.full(GENERATOR_COUNT, _DIRICHLET_CONCENTRATION))
    if setup.has_reachable_target:
        target = target_weights @ generators
    uniform_weights = np.full(GENERATOR_COUNT, 1 / GENERATOR_COUNT)
    initial_weights = target_weights if setup.starts_at_target else uniform_weights
    return CategoricalProblem(target, generators, discriminators, initial_weights)


def compute_minimum_distance(target: np.ndarray, generators: np.ndarray) -> float:
    """Returns the lowest L1 distance from `target` to a mixture of `generators`.

    The variables of the linear program are the mixture weights and each category's absolute error.
    """
    generator_count, category_count = generators.shape
    identity = np.eye(category_count)
    is_weight = np.arange(generator_count + category_count) < generator_count
    solution = optimize.linprog(
        c=~is_weight,
        A_ub=np.block([[generators.T, -identity], [-generators.T, -identity]]),
        b_ub=np.concatenate([target, -target]),
        A_eq=[is_weight],
        b_eq=[1],
    )
    return float(solution.fun)


def iterate_posteriors(
    problems: Sequence[CategoricalProblem],
    model: PosteriorModel,
    objective: str,
    recorded_iterations: Sequence[int],
) -> np.ndarray:
    """Iterates ProbGAN's Eq. 2 or 8 on all `problems` at once.

    The paper names no parameters for its Gaussian prior, so it applies to the entries of each
    generator's and discriminator's table.

    Args:
        problems: Problems of the same size.
        model: The likelihood and the prior.
        objective: A key of `GENERATOR_OBJECTIVES`.
        recorded_iterations: The iteration counts to return, in increasing order.

    Returns:
        The mixture of the generators, as [problem, recorded iteration, category].
    """
    targets = np.stack([problem.target for problem in problems])
    generators = np.stack([problem.generators for problem in problems])
    scores = np.stack([problem.discriminators for problem in problems])
    log_weights = np.log(np.stack([problem.initial_weights for problem in problems]))
    compute_objective = GENERATOR_OBJECTIVES[objective]
    objective_values = compute_objective(scores)
    real_term, fake_log_scores = np.matvec(np.log(scores), targets), np.log1p(-scores)
    gaussian_log_prior = -np.square(generators).sum(-1) / 2
    if not model.has_evolving_prior:
        real_term -= np.square(scores).sum(-1) / 2  # the discriminators' Gaussian log prior
    recorded_mixtures = []
    for iteration in range(recorded_iterations[-1] + 1):
        mixtures = np.vecmat(special.softmax(log_weights, -1), generators)
        if iteration in recorded_iterations:
            recorded_mixtures.append(mixtures)
        # The discriminators' objective is linear in the generators, so both likelihoods agree.
        fake_term = np.matvec(fake_log_scores, mixtures)
        discriminator_weights = special.softmax(real_term + fake_term, -1)
        if model.has_probgan_likelihood:
            category_objectives = compute_objective(np.vecmat(discriminator_weights, scores))
        else:
            category_objectives = np.vecmat(discriminator_weights, objective_values)
        log_prior = log_weights if model.has_evolving_prior else gaussian_log_prior
        previous_log_weights = log_weights
        log_weights = log_prior + np.matvec(generators, category_objectives)
        if np.abs(log_weights - previous_log_weights).max() < _FIXED_POINT_TOLERANCE:
            recorded_mixtures += [mixtures] * (len(recorded_iterations) - len(recorded_mixtures))
            break
    return np.stack(recorded_mixtures, axis=1)
