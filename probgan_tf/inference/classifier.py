"""The discriminators of a run with labels, as one Bayesian classifier."""

import itertools
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from probgan_tf.config.choices import DataKind
from probgan_tf.config.components import build_discriminator_config
from probgan_tf.config.parts import NO_PARTS, Parts
from probgan_tf.config.schema import Config
from probgan_tf.data.blocks import split_batches
from probgan_tf.data.dataset import Dataset
from probgan_tf.data.labels import ClassVocabulary, LabelledSubset
from probgan_tf.data.stored_transforms import load_transform
from probgan_tf.data.transforms import DataTransform
from probgan_tf.errors import RunError
from probgan_tf.inference.prediction import NO_CLASSIFIER_MESSAGE
from probgan_tf.inference.snapshots import Snapshots
from probgan_tf.models.batch_norm import ESTIMATION_BATCH_SIZE
from probgan_tf.models.discriminator import DiscriminatorEnsemble
from probgan_tf.models.fingerprints import validate_parts
from probgan_tf.models.serialization import restore_builders
from probgan_tf.models.weights import Variables
from probgan_tf.runtime.progress import track_progress
from probgan_tf.storage.array_groups import (
    TEMPERATURE_KEY,
    ArrayGroup,
)
from probgan_tf.storage.checkpoints import Checkpoint
from probgan_tf.storage.posterior_samples import list_snapshots

PREDICTION_BATCH_SIZES = {DataKind.IMAGES: 256, DataKind.VECTORS: 8192, DataKind.TABLE: 8192}


class Classifier:
    """Averages the softmax at `temperature` of all discriminators in `snapshot_count` snapshots."""

    def __init__(
        self,
        config: Config,
        transform: DataTransform,
        classes: ClassVocabulary,
        parts: Parts = NO_PARTS,
        snapshot_count: int = 1,
        temperature: float = 1.0,
    ) -> None:
        self._config, self.transform, self.classes = config, transform, classes
        self._temperature = temperature
        self.discriminator_count = snapshot_count * config.num_discriminators
        network_config = build_discriminator_config(config, transform.kind, transform.shape, parts)
        networks = [
            DiscriminatorEnsemble(network_config, class_count=len(classes.names))
            for _ in range(snapshot_count)
        ]
        self.snapshots = Snapshots(networks, networks[0])
        signature = [tf.TensorSpec([None, *transform.shape])]
        self._traced_logits = tf.function(self._compute_batch_logits, signature, autograph=False)

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint, parts: Parts = NO_PARTS) -> Classifier:
        """Loads the latest discriminators of `checkpoint`, and all of its posterior samples.

        Raises:
            RunError: If the run has no labels, or `checkpoint` is a generators file.
            ConfigError: If `parts` are not the run's.
        """
        if not checkpoint.config.task.has_labels:
            raise RunError(NO_CLASSIFIER_MESSAGE)
        if not checkpoint.has_classifier:
            raise RunError(
                "A generators file holds no classifier. Use the run that it was exported from."
            )
        snapshots = list_snapshots(checkpoint, ArrayGroup.CLASSIFIER)
        classifier = cls(
            checkpoint.config,
            load_transform(checkpoint),
            LabelledSubset.from_checkpoint(checkpoint).classes,
            restore_builders(checkpoint.networks, parts),
            len(snapshots),
            float(checkpoint.arrays.get(TEMPERATURE_KEY, 1.0)),
        )
        classifier.snapshots.load_arrays(snapshots)
        validate_parts(checkpoint, parts, classifier.snapshots.latest.models)
        return classifier

    def load_training_weights(
        self, weights: Variables, dataset: Dataset, indices: np.ndarray
    ) -> None:
        """Copies `weights`, and estimates batch-norm statistics on `dataset` at `indices`."""
        random = np.random.default_rng(self._config.seed)
        self.snapshots.load_training_weights(
            weights,
            lambda _: dataset.get_normalized_examples(
                random.choice(indices, ESTIMATION_BATCH_SIZE)
            ),
        )

    def _compute_batch_logits(self, inputs: tf.Tensor) -> tf.Tensor:
        views = [inputs]
        config = self._config
        if config.flip and config.flip_predictions and self.transform.kind is DataKind.IMAGES:
            views.append(tf.reverse(inputs, [2]))
        pairs = itertools.product(self.snapshots.networks, views)
        return tf.concat([network(view, training=False).class_logits for network, view in pairs], 0)

    def _summarize_logits(self, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        probabilities = tf.nn.softmax(logits / self._temperature)
        mean = tf.reduce_mean(probabilities, 0)
        entropy = _compute_entropy(mean)
        expected_entropy = tf.reduce_mean(_compute_entropy(probabilities), 0)
        return {
            "probabilities": mean,
            "predictive_entropy": entropy,
            "mutual_information": tf.nn.relu(entropy - expected_entropy),
        }

    def compute_posterior_mean(self, inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        """Returns the classifier's fields of `Predictions`, for `inputs` in network units."""
        return self._summarize_logits(self._compute_batch_logits(inputs))

    def _iterate_logits(self, examples: np.ndarray) -> Iterator[tf.Tensor]:
        batches = split_batches(examples, PREDICTION_BATCH_SIZES[self.transform.kind])
        for batch in track_progress(batches, "Predicting", "batch"):
            yield self._traced_logits(self.transform.transform(batch))

    def compute_logits(self, examples: np.ndarray) -> np.ndarray:
        """Returns the uncalibrated logits [discriminator, example, class] of `examples`."""
        return np.concatenate(list(self._iterate_logits(examples)), 1)

    def predict(self, examples: np.ndarray) -> dict[str, np.ndarray]:
        """Returns the classifier's fields of `Predictions`, for `examples` in the data's units."""
        results = list(map(self._summarize_logits, self._iterate_logits(examples)))
        arrays = {name: np.concatenate([result[name] for result in results]) for name in results[0]}
        return arrays | {"class_names": self.classes.names}


def _compute_entropy(probabilities: tf.Tensor) -> tf.Tensor:
    return -tf.reduce_sum(tf.math.xlogy(probabilities, probabilities), -1)
