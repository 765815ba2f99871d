"""Estimates the class frequencies of unlabelled examples, which may differ from the labels'."""

import numpy as np
from scipy import special

_PRIOR_VARIANCES = (0.0, *np.geomspace(0.003, 1, 12))
_LOG_ODDS_OF_NO_SHIFT = 2.0
_MIN_VARIANCE = 1e-6
_MIN_FREQUENCY_RATIO = 0.1  # an estimate of 0 would erase a class that has labels
_ALIGNMENT_ITERATIONS = 30


def estimate_class_frequencies(
    out_of_fold_probabilities: np.ndarray, targets: np.ndarray, unlabelled_probabilities: np.ndarray
) -> np.ndarray:
    """Returns the posterior mean of the frequencies, under a prior centred on those of `targets`.

    A classifier's mean output on unlabelled data is its confusion matrix times the frequencies
    (Lipton et al., 2018). The evidence selects the prior's variance, so the result is the
    frequencies of `targets` unless the data contradicts them.

    Args:
        out_of_fold_probabilities: The classifier's output [example, class] for labelled examples
            that it was not fitted to.
        targets: Their class indices, which include every class.
        unlabelled_probabilities: Its output for the unlabelled examples.
    """
    class_count = out_of_fold_probabilities.shape[1]
    identity, counts = np.eye(class_count), np.bincount(targets)
    frequencies = counts / len(targets)
    confusion = identity[targets].T @ out_of_fold_probabilities / counts[:, None]
    residuals = out_of_fold_probabilities - confusion[targets]
    covariance = residuals.T @ residuals / max(1, len(targets) - class_count)
    # Few labels give a singular covariance, so it is averaged with an isotropic one.
    covariance = (covariance + (covariance.trace() / class_count + _MIN_VARIANCE) * identity) / 2
    noise = covariance * (1 / len(targets) + 1 / len(unlabelled_probabilities))
    gain = (np.diag(frequencies) - np.outer(frequencies, frequencies)) @ confusion
    difference = unlabelled_probabilities.mean(axis=0) - frequencies @ confusion

    def compute_posterior(prior_variance: float) -> tuple[float, np.ndarray]:
        marginal = prior_variance * confusion.T @ gain + noise
        coefficients = np.linalg.solve(marginal, difference)
        log_evidence = -(np.linalg.slogdet(marginal)[1] + difference @ coefficients) / 2
        log_evidence += 0 if prior_variance else _LOG_ODDS_OF_NO_SHIFT
        return log_evidence, frequencies + prior_variance * gain @ coefficients

    _, estimate = max(map(compute_posterior, _PRIOR_VARIANCES), key=lambda result: result[0])
    estimate = estimate.clip(_MIN_FREQUENCY_RATIO * frequencies)
    return np.asarray(estimate / estimate.sum())


def align_logits(logits: np.ndarray, class_frequencies: np.ndarray) -> np.ndarray:
    """Shifts `logits` [example, class] until their mean probabilities are `class_frequencies`."""
    for _ in range(_ALIGNMENT_ITERATIONS):
        marginal = special.softmax(logits, -1).mean(axis=0) + np.finfo(np.float32).tiny
        logits = logits + np.log(class_frequencies / marginal)
    return logits
