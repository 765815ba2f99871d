"""Temperature scaling (Guo et al., 2017) of a classifier, without any test label."""

import dataclasses

import numpy as np
import scipy  # it loads each submodule on first use

from probgan_tf.data.labels import LabelledSubset, rank_within_classes
from probgan_tf.runtime.rng_streams import CALIBRATION_TAG

_MIN_EXAMPLE_COUNT = 20
_MAX_EXAMPLE_COUNT = 1000
_MAX_LOGIT_COUNT = 1_000_000  # every posterior sample stores this many for each discriminator
_MIN_TEMPERATURE = 0.2
_MAX_TEMPERATURE = 20
# Early in training the network is less accurate than the teacher, so it must stay uncertain.
_MIN_TEACHER_TEMPERATURE = 0.55


@dataclasses.dataclass(frozen=True)
class CalibrationSet:
    """Examples on which the classifier's mean confidence should equal its accuracy.

    Attributes:
        indices: Their indices in the dataset.
        targets: Their class indices, if they are held-out labelled examples.
        teacher_accuracy: Otherwise, the teacher's estimate of its own accuracy on them.
    """

    indices: np.ndarray
    targets: np.ndarray | None = None
    teacher_accuracy: float = 0.0

    def fit_temperature(self, logits: np.ndarray) -> float:
        """Returns the divisor of the examples' `logits` [discriminator, example, class]."""

        def compute_probabilities(log_temperature: float) -> np.ndarray:
            return np.asarray(
                scipy.special.softmax(logits / np.exp(log_temperature), -1).mean(axis=0)
            )

        accuracy, min_temperature = self.teacher_accuracy, _MIN_TEACHER_TEMPERATURE
        if self.targets is not None:
            correct_count = np.sum(compute_probabilities(0).argmax(axis=1) == self.targets)
            accuracy = (correct_count + 0.5) / (len(self.targets) + 1)
            min_temperature = _MIN_TEMPERATURE
        result = scipy.optimize.minimize_scalar(
            lambda value: abs(compute_probabilities(value).max(axis=1).mean() - accuracy),
            bounds=np.log([min_temperature, _MAX_TEMPERATURE]),
            options={"xatol": 1e-3},
        )
        return float(np.exp(result.x))


def hold_out_labels(
    labelled: LabelledSubset, fraction: float, seed: int
) -> tuple[LabelledSubset, CalibrationSet | None]:
    """Returns the labels to train on, and a random `fraction` of `labelled` unless it is too small.

    Every class keeps at least one label for training.
    """
    order = np.random.default_rng([seed, 0, CALIBRATION_TAG]).permutation(len(labelled.indices))
    max_count = min(_MAX_EXAMPLE_COUNT, _MAX_LOGIT_COUNT // len(labelled.classes.names))
    count = min(max_count, round(fraction * len(order)))
    held_out = order[rank_within_classes(labelled.targets[order]) > 0][:count]
    if len(held_out) < _MIN_EXAMPLE_COUNT:
        return labelled, None
    indices, targets = np.delete(labelled.indices, held_out), np.delete(labelled.targets, held_out)
    calibration_set = CalibrationSet(labelled.indices[held_out], labelled.targets[held_out])
    return LabelledSubset(indices, targets, labelled.classes), calibration_set


def select_unlabelled_indices(unlabelled: np.ndarray, fraction: float, seed: int) -> np.ndarray:
    """Returns a random `fraction` of the indices `unlabelled`, or none if they are too few."""
    if not fraction or len(unlabelled) < 2 * _MIN_EXAMPLE_COUNT:
        return unlabelled[:0]
    count = np.clip(round(fraction * len(unlabelled)), _MIN_EXAMPLE_COUNT, _MAX_EXAMPLE_COUNT)
    random = np.random.default_rng([seed, 0, CALIBRATION_TAG])
    return np.sort(random.permutation(unlabelled)[:count])
