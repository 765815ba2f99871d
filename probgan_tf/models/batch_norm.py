"""Estimates the batch-norm statistics that a network uses for inference."""

from collections.abc import Callable, Iterable

import keras
import tensorflow as tf

from probgan_tf.models import layers
from probgan_tf.models.architectures import custom

ESTIMATION_BATCH_COUNT = 16
ESTIMATION_BATCH_SIZE = 128  # of real examples, for a classifier


def find_batch_norm_layers(models: Iterable[keras.Model]) -> list[keras.Layer]:
    """Returns the batch-norm layers of `models`, including those inside custom networks."""
    norm_layers = []
    for model in models:
        for layer in model.layers:
            if isinstance(layer, layers.EnsembleBatchNorm):
                norm_layers.append(layer)
            elif isinstance(layer, custom.StackedModel):
                norm_layers += layer.find_layers(keras.layers.BatchNormalization)
    return norm_layers


class BatchNormEstimator:
    """Sets the batch-norm statistics of `models` to their mean over several batches.

    `run_batch` runs the models in training mode. It is traced once, for all estimates.
    """

    def __init__(
        self, models: Iterable[keras.Model], run_batch: Callable[[tf.Tensor], object]
    ) -> None:
        self._norm_layers, self._run_batch = find_batch_norm_layers(models), run_batch
        self._traced_update = tf.function(self._update_statistics, autograph=False)

    def estimate_statistics(self, get_batch: Callable[[int], tf.Tensor]) -> None:
        """Replaces the statistics. `get_batch` maps a batch index to `run_batch`'s argument."""
        if not self._norm_layers:
            return
        for batch_index in range(ESTIMATION_BATCH_COUNT):
            momentum = batch_index / (batch_index + 1)  # gives every batch the same weight
            self._traced_update(get_batch(batch_index), tf.constant(momentum))

    def _update_statistics(self, inputs: tf.Tensor, momentum: tf.Tensor) -> None:
        original_momenta = [layer.momentum for layer in self._norm_layers]
        for layer in self._norm_layers:
            layer.momentum = momentum
        self._run_batch(inputs)
        for layer, original_momentum in zip(self._norm_layers, original_momenta, strict=True):
            layer.momentum = original_momentum
