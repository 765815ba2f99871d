"""Deterministic batches: the order of the examples depends only on the seed and the step."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from probgan_tf.config.components import BatchConfig
from probgan_tf.data.conditioning import compute_class_indices
from probgan_tf.data.dataset import Dataset
from probgan_tf.data.labels import LabelledSubset
from probgan_tf.runtime.rng_streams import LABELLED_ORDER_TAG


class Batch(NamedTuple):
    """The inputs of one step, as arrays or tensors [inner step, example, ...].

    A classifier's batch has every field. A conditional run's has only `examples` and `labels`.
    """

    examples: Any
    labels: Any = None  # of `labelled_examples`, or in a conditional run of `examples`
    labelled_examples: Any = None
    indices: Any = None  # of `examples` in the dataset

    def get_arrays(self) -> list[Any]:
        """Returns the fields that are present, from which `Batch(*arrays)` is rebuilt."""
        return [array for array in self if array is not None]


class EpochSampler:
    """Splits an infinite sequence of shuffled epochs into full batches of indices.

    `batch_shape` is (inner steps, batch size). `seed` and `stream_tags` determine the order.
    """

    def __init__(
        self, example_count: int, batch_shape: tuple[int, int], seed: int, *stream_tags: int
    ) -> None:
        self._example_count, self._batch_shape = example_count, batch_shape

        @functools.lru_cache(maxsize=2)
        def shuffle_epoch(epoch: int) -> np.ndarray:
            return np.random.default_rng([seed, epoch, *stream_tags]).permutation(example_count)

        self._shuffle_epoch = shuffle_epoch

    def get_indices(self, step: int) -> np.ndarray:
        """Returns the indices [inner step, example] for `step`."""
        size = math.prod(self._batch_shape)
        epoch, start = divmod(step * size, self._example_count)
        chunks = [self._shuffle_epoch(epoch)[start : start + size]]
        while missing_count := size - sum(map(len, chunks)):
            chunks.append(self._shuffle_epoch(epoch + len(chunks))[:missing_count])
        return np.concatenate(chunks).reshape(self._batch_shape)


class BatchLoader:
    """Builds the batch of any step from `dataset` and, with labels, from `labelled`."""

    def __init__(
        self, dataset: Dataset, config: BatchConfig, labelled: LabelledSubset | None = None
    ) -> None:
        self._dataset, self._labelled = dataset, labelled
        self._class_indices = compute_class_indices(dataset) if config.conditional else None
        shape = (config.inner_steps, config.batch_size)
        self._sampler = EpochSampler(len(dataset.examples), shape, config.seed)
        if labelled:
            shape = (config.inner_steps, config.labelled_batch_size)
            self._labelled_sampler = EpochSampler(
                len(labelled.indices), shape, config.seed, LABELLED_ORDER_TAG
            )

    def get_batch(self, step: int) -> Batch:
        """Returns the normalised batch for `step`, counted from 0."""
        indices = self._sampler.get_indices(step)
        examples = self._dataset.get_normalized_examples(indices)
        if self._class_indices is not None:
            return Batch(examples, self._class_indices[indices])
        if not self._labelled:
            return Batch(examples)
        subset_indices = self._labelled_sampler.get_indices(step)
        return Batch(
            examples,
            self._labelled.targets[subset_indices],
            self._dataset.get_normalized_examples(self._labelled.indices[subset_indices]),
            indices,
        )
