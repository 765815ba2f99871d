"""Evaluates a classifier on held-out labels."""

import dataclasses
import os
from typing import Any

import numpy as np

from probgan_tf.data.dataset import Dataset
from probgan_tf.data.labels import LabelledSubset
from probgan_tf.data.loading import DataSource, is_tfds_dataset
from probgan_tf.data.readers.tf_data import sort_if_tf_dataset
from probgan_tf.data.row_hashes import find_matches, hash_rows
from probgan_tf.data.splits import DataUse
from probgan_tf.data.stored_transforms import load_transform
from probgan_tf.data.transforms import VectorTransform
from probgan_tf.errors import DataError
from probgan_tf.evaluation.metrics.classification import compute_classification_scores
from probgan_tf.evaluation.training_data import reload_training_data
from probgan_tf.inference.classifier import Classifier
from probgan_tf.inference.prediction import read_inputs
from probgan_tf.storage.array_groups import LABELLED_HASHES_KEY
from probgan_tf.storage.checkpoints import Checkpoint
from probgan_tf.storage.files import PathLike

_STATISTICS_TOLERANCE = 1e-5  # relative to each column's standard deviation


def evaluate_classifier(
    checkpoint: Checkpoint,
    classifier: Classifier,
    held_out: DataSource | None,
    data_dir: PathLike,
    training_data: Dataset | None,
) -> dict[str, Any]:
    """Implements `Run.test`, which documents `held_out`, `data_dir`, the result and the errors.

    `training_data` is the run's data if it is still in memory, and otherwise None.
    """
    config = checkpoint.config
    if held_out is None and is_tfds_dataset(config.dataset):
        held_out = config.dataset
    elif held_out is None:
        training_data = training_data or reload_training_data(checkpoint, data_dir, "held_out")
        held_out = config.dataset if training_data.held_out_split else training_data
    dataset = read_inputs(checkpoint, sort_if_tf_dataset(held_out), data_dir, DataUse.TEST)
    is_training_data = dataset.fingerprint == checkpoint.data_fingerprint
    targets = classifier.classes.encode_labels(dataset)
    indices = np.flatnonzero(targets >= 0)
    labelled_hashes = _get_labelled_hashes(
        checkpoint, dataset if is_training_data else training_data, data_dir
    )
    if labelled_hashes is None and _has_training_statistics(dataset, checkpoint):
        raise DataError(
            "`held_out` has the mean and variance of the training data, so it is probably the "
            "same rows in another order, and this run stores no hashes of its labelled examples "
            "to exclude them. Give the rows in their original order, or give other examples."
        )
    excluded_count = None
    if labelled_hashes is not None and indices.size:
        is_excluded = find_matches(hash_rows(dataset, indices), labelled_hashes)
        indices, excluded_count = indices[~is_excluded], int(is_excluded.sum())
    if not indices.size:
        raise DataError(
            "The test data has no labelled example that was not trained on. "
            "Give other labelled examples as `held_out`."
        )
    probabilities = classifier.predict(dataset.examples[indices])["probabilities"]
    return {
        **dataclasses.asdict(compute_classification_scores(probabilities, targets[indices])),
        "source": "the training data" if is_training_data else _describe_source(held_out, dataset),
        "num_examples": len(indices),
        "num_excluded": excluded_count,
        "num_classes": len(classifier.classes.names),
        "num_labels": len(LabelledSubset.from_checkpoint(checkpoint).indices),
        "num_discriminators": classifier.discriminator_count,
    }


def _get_labelled_hashes(
    checkpoint: Checkpoint, training_data: Dataset | None, data_dir: PathLike
) -> np.ndarray | None:
    """Returns the hashes of the labelled training examples, or None if they are unavailable."""
    if LABELLED_HASHES_KEY in checkpoint.arrays:
        return checkpoint.arrays[LABELLED_HASHES_KEY]
    # Checkpoints of release 0.2.0 store no hashes.
    try:
        training_data = training_data or reload_training_data(checkpoint, data_dir, "held_out")
    except DataError:
        return None
    return hash_rows(training_data, LabelledSubset.from_checkpoint(checkpoint).indices)


def _has_training_statistics(dataset: Dataset, checkpoint: Checkpoint) -> bool:
    stored = load_transform(checkpoint)
    if not isinstance(stored, VectorTransform):  # the transform of images is not fitted
        return False
    fitted = VectorTransform.fit(dataset.examples)
    differences = np.abs([fitted.offset - stored.offset, fitted.scale - stored.scale])
    return bool((differences <= _STATISTICS_TOLERANCE * stored.scale).all())


def _describe_source(held_out: DataSource, dataset: Dataset) -> str:
    if not isinstance(held_out, str | os.PathLike):
        return "the given data"
    if is_tfds_dataset(name := os.fspath(held_out)):
        return f"{name}'s test split"
    return os.path.join(name, dataset.held_out_split) if dataset.held_out_split else name
