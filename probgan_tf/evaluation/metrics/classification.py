"""Accuracy, log-likelihood and expected calibration error."""

import dataclasses

import numpy as np

_CALIBRATION_BIN_COUNT = 15


@dataclasses.dataclass(frozen=True)
class ClassScores:
    """The field names are the output keys that docs/classifier.md defines."""

    accuracy: float
    accuracy_error: float  # the binomial standard error
    log_likelihood: float  # the mean, in nats
    calibration_error: float


def compute_classification_scores(probabilities: np.ndarray, targets: np.ndarray) -> ClassScores:
    """Returns the metrics of `probabilities` [example, class] for the class indices `targets`.

    The calibration error is the mean gap between confidence and accuracy over equal-width bins.
    """
    count = len(targets)
    is_correct = probabilities.argmax(axis=1) == targets
    confidence = probabilities.max(axis=1).astype(np.float64)
    bin_indices = np.ceil(confidence * _CALIBRATION_BIN_COUNT).clip(1, _CALIBRATION_BIN_COUNT)
    bin_gaps = np.bincount(bin_indices.astype(int), is_correct - confidence)
    # A float32 softmax may underflow to 0.
    likelihoods = probabilities[np.arange(count), targets].clip(np.finfo(np.float32).tiny)
    return ClassScores(
        accuracy=float(is_correct.mean()),
        accuracy_error=float(is_correct.std() / count**0.5),
        log_likelihood=float(np.log(likelihoods, dtype=np.float64).mean()),
        calibration_error=float(np.abs(bin_gaps).sum() / count),
    )
