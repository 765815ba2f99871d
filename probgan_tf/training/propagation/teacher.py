"""Combines the base models by cross-validation, into calibrated class logits for every example.

With few labels a network's early pseudo-labels are inaccurate, and training reinforces them.
These logits come from fixed features, so they are free of that confirmation bias.
"""

import logging
from collections.abc import Callable

import numpy as np
from scipy import optimize, special

from probgan_tf.config.choices import DataKind
from probgan_tf.data.blocks import split_batches
from probgan_tf.data.dataset import Dataset
from probgan_tf.data.labels import LabelledSubset, rank_within_classes
from probgan_tf.data.projection import fit_projection
from probgan_tf.runtime.progress import track_progress
from probgan_tf.runtime.rng_streams import PATCH_FEATURES_TAG
from probgan_tf.training.propagation.base_models import BaseModels, InputEncoder, ModelInputs
from probgan_tf.training.propagation.class_frequencies import (
    align_logits,
    estimate_class_frequencies,
)
from probgan_tf.training.propagation.limits import MAX_LABEL_COUNT
from probgan_tf.training.propagation.patch_features import fit_patch_features

_MAX_UNLABELLED_ANCHORS = 10_000
_MAX_FEATURE_COUNT = 256
_BATCH_SIZE = 4096
_FOLD_COUNT = 5
_INITIAL_MODEL_WEIGHT = 0.25
_WEIGHT_SPREAD_PENALTY = 0.1

_log = logging.getLogger(__name__)


class Teacher:
    """Fits a classifier to `dataset` and the labels in `labelled`. It reads no other label.

    Attributes:
        class_frequencies: Their estimate for all of `dataset`.
    """

    def __init__(self, dataset: Dataset, labelled: LabelledSubset, seed: int) -> None:
        random = np.random.default_rng([seed, 0, PATCH_FEATURES_TAG])
        self._examples, self._labelled = dataset.examples, labelled
        self._extract_features = _fit_feature_extractor(dataset, random)
        order = random.permutation(len(labelled.indices))
        is_repeated_class = rank_within_classes(labelled.targets[order]) > 0
        subset = order[np.argsort(is_repeated_class, kind="stable")][:MAX_LABEL_COUNT]
        self._targets = labelled.targets[subset]
        unlabelled = labelled.get_unlabelled_indices(len(dataset.examples))
        unlabelled_anchors = np.sort(random.permutation(unlabelled)[:_MAX_UNLABELLED_ANCHORS])
        self._anchor_indices = np.concatenate([labelled.indices[subset], unlabelled_anchors])
        batches = split_batches(self._anchor_indices, _BATCH_SIZE)
        features = np.concatenate(list(map(self._get_features, batches)))
        self._encoder = InputEncoder(features, seed)
        self._model_weights, frequencies = self._cross_validate()
        self.class_frequencies = labelled.class_frequencies
        if frequencies is not None:
            unlabelled_fraction = len(unlabelled) / len(dataset.examples)
            shift = unlabelled_fraction * (frequencies - labelled.class_frequencies)
            self.class_frequencies = (labelled.class_frequencies + shift).astype(np.float32)

    def compute_logits(self, align: bool = False) -> np.ndarray:
        """Returns float32 logits [example, class] for the whole dataset.

        With `align`, their mean probabilities equal `class_frequencies`.
        """
        models = BaseModels(self._encoder, np.arange(len(self._targets)), self._targets)

        def combine_models(inputs: ModelInputs) -> np.ndarray:
            return np.tensordot(self._model_weights, models.compute_logits(inputs), 1)

        logits = np.empty((len(self._examples), len(self.class_frequencies)))
        logits[self._anchor_indices] = combine_models(self._encoder.anchor_inputs)
        other_indices = np.delete(np.arange(len(logits)), self._anchor_indices)
        batches = split_batches(other_indices, _BATCH_SIZE)
        for indices in track_progress(batches, "Label propagation", "batch"):
            inputs = self._encoder.encode_features(self._get_features(indices))
            logits[indices] = combine_models(inputs)
        logits += np.log(self.class_frequencies / self._labelled.class_frequencies)
        if align:
            logits = align_logits(logits, self.class_frequencies)
        return logits.astype(np.float32)

    def _get_features(self, indices: np.ndarray) -> np.ndarray:
        return self._extract_features(self._examples[indices])

    def _cross_validate(self) -> tuple[np.ndarray, np.ndarray | None]:
        """Returns the models' weights, and any estimate of the unlabelled class frequencies."""
        targets, indices = self._targets, np.arange(len(self._targets))
        is_validated = np.bincount(targets)[targets] > 1  # every fold needs each class
        folds = np.where(is_validated, rank_within_classes(targets) % _FOLD_COUNT, -1)
        fold_logits = np.array(
            [
                BaseModels(
                    self._encoder, indices[folds != fold], targets[folds != fold]
                ).compute_logits(self._encoder.anchor_inputs)
                for fold in range(max(1, folds.max() + 1))
            ]
        )
        out_of_fold_logits = fold_logits[folds, :, indices].swapaxes(0, 1)
        weights = _fit_model_weights(out_of_fold_logits[:, is_validated], targets[is_validated])
        probabilities = special.softmax(np.tensordot(weights, fold_logits, (0, 1)), -1)
        out_of_fold, unlabelled = probabilities[folds, indices], probabilities[:, len(targets) :]
        _log.info(
            "Label propagation predicts %d of %d labels in cross-validation.",
            np.sum((out_of_fold.argmax(axis=1) == targets)[is_validated]),
            is_validated.sum(),
        )
        if not (unlabelled.size and is_validated.any()):
            return weights, None
        return weights, estimate_class_frequencies(out_of_fold, targets, unlabelled.mean(axis=0))


def _fit_feature_extractor(
    dataset: Dataset, random: np.random.Generator
) -> Callable[[np.ndarray], np.ndarray]:
    if dataset.kind is DataKind.IMAGES:
        return fit_patch_features(dataset.examples, random)
    embed_examples = dataset.transform.embed_examples
    if embed_examples(dataset.examples[:1]).shape[1] <= _MAX_FEATURE_COUNT:
        return embed_examples
    projection, _ = fit_projection(dataset, _MAX_FEATURE_COUNT, random)
    return lambda examples: projection.project_vectors(embed_examples(examples))[0]


def _fit_model_weights(logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Returns non-negative weights for the out-of-fold `logits` [model, example, class].

    They maximise the likelihood of `targets`, which also calibrates their weighted sum.
    """
    model_count, example_count, class_count = logits.shape
    # Half a pseudo-count of noise keeps the weights finite if every prediction is correct.
    noise_rate = 0.5 / (example_count + 1)
    soft_targets = (1 - noise_rate) * np.eye(class_count)[targets] + noise_rate / class_count

    def compute_loss(weights: np.ndarray) -> float:
        log_probabilities = special.log_softmax(np.tensordot(weights, logits, 1), -1)
        spread = model_count * weights.var() / (weights.mean() ** 2 + 1e-9)
        return float(_WEIGHT_SPREAD_PENALTY * spread - np.sum(soft_targets * log_probabilities))

    initial_weights = np.full(model_count, _INITIAL_MODEL_WEIGHT)
    result = optimize.minimize(compute_loss, initial_weights, bounds=[(0, None)] * model_count)
    return np.asarray(result.x)
