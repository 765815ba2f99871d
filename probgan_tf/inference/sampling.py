"""Draws samples from trained generators, in the units of the data."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from probgan_tf.config.choices import DataKind, PosteriorSelection
from probgan_tf.config.components import build_generator_config
from probgan_tf.config.parts import NO_PARTS, Parts
from probgan_tf.config.schema import Config
from probgan_tf.data.conditioning import Conditioning, get_class_frequencies
from probgan_tf.data.stored_transforms import load_transform
from probgan_tf.data.transforms import DataTransform
from probgan_tf.errors import ConfigError
from probgan_tf.inference.snapshots import Snapshots
from probgan_tf.models.fingerprints import validate_parts
from probgan_tf.models.generator import GeneratorEnsemble
from probgan_tf.models.serialization import restore_builders
from probgan_tf.models.weights import Variables
from probgan_tf.runtime import memory, rng
from probgan_tf.runtime.progress import track_progress
from probgan_tf.runtime.rng_streams import RngStream
from probgan_tf.storage.checkpoints import Checkpoint
from probgan_tf.storage.posterior_samples import list_generator_snapshots

# They determine which latent each sample gets, so a change would alter stored runs' samples.
SAMPLING_BATCH_SIZES = {DataKind.IMAGES: 120, DataKind.VECTORS: 4000, DataKind.TABLE: 2000}


@dataclasses.dataclass(frozen=True)
class Samples:
    """Generated examples.

    Attributes:
        examples: uint8 NHWC images, vectors in the units of the data, or a table's rows as a
            pandas `DataFrame`. Vectors are float32, unless the data needs float64.
        generator: The index of each example's generator.
        labels: The label that each example's class has in the training data. None unless the run
            is conditional.
        classes: The name of each example's class. None unless the run is conditional.
    """

    examples: Any
    generator: np.ndarray
    labels: np.ndarray | None = None
    classes: np.ndarray | None = None


class SampleGenerator:
    """Samples round-robin from the generators, and then from their `snapshot_count` snapshots.

    A conditional run needs its `conditioning`.
    """

    def __init__(
        self,
        config: Config,
        transform: DataTransform,
        parts: Parts = NO_PARTS,
        snapshot_count: int = 1,
        conditioning: Conditioning | None = None,
    ) -> None:
        self.transform, self.generator_count = transform, config.num_generators
        self.generator_indices = np.arange(self.generator_count)  # in the run
        self.classes = conditioning.classes if conditioning else None
        class_frequencies = get_class_frequencies(conditioning)
        self.generator_config = build_generator_config(
            config, transform.kind, transform.shape, parts, class_frequencies, transform.fields
        )
        self._training_batch_size = config.fakes_per_generator
        networks = [GeneratorEnsemble(self.generator_config) for _ in range(snapshot_count)]
        self.snapshots, self.latest = Snapshots(networks, self._run_training_batch), networks[0]
        default_batch_size = SAMPLING_BATCH_SIZES[transform.kind]
        self._count_per_generator = max(1, default_batch_size // self.generator_count)
        self.batch_size = self._count_per_generator * snapshot_count * self.generator_count
        self._traced_draw_batch = tf.function(self.draw_batch, autograph=False)
        self._traced_draw_class_indices = tf.function(self.draw_class_indices, autograph=False)

    @classmethod
    def from_checkpoint(
        cls,
        checkpoint: Checkpoint,
        parts: Parts = NO_PARTS,
        posterior: PosteriorSelection = PosteriorSelection.LATEST,
        generator: int | None = None,
    ) -> SampleGenerator:
        """Loads the snapshots that `posterior` selects, with all generators or only `generator`.

        Raises:
            RunError: If `checkpoint` lacks those generators.
            ConfigError: If `generator` is out of range, or `parts` are not the run's.
        """
        config = checkpoint.config
        snapshots = list_generator_snapshots(checkpoint, posterior)
        if generator is not None:
            if generator not in range(config.num_generators):
                raise ConfigError(
                    f"`generator` must be from 0 to {config.num_generators - 1}, "
                    f"but got {generator!r}."
                )
            config = dataclasses.replace(config, num_generators=1)
        all_parts = restore_builders(checkpoint.networks, parts)
        conditioning = Conditioning.from_checkpoint(checkpoint)
        instance = cls(config, load_transform(checkpoint), all_parts, len(snapshots), conditioning)
        if generator is not None:
            instance.generator_indices = indices = np.array([generator], int)
            names = instance.latest.per_member_names
            snapshots = [
                {name: array[indices] if name in names else array for name, array in arrays.items()}
                for arrays in snapshots
            ]
        instance.snapshots.load_arrays(snapshots)
        validate_parts(checkpoint, parts, instance.latest.models)
        return instance

    def load_training_weights(self, weights: Variables) -> None:
        """Copies `weights` from training, and estimates batch-norm statistics for them."""
        seed, stream = self.generator_config.seed, RngStream.BATCH_NORM_ESTIMATION
        self.snapshots.load_training_weights(
            weights, lambda batch_index: rng.derive_step_seed(seed, batch_index, stream)
        )

    def _run_training_batch(self, seed: tf.Tensor) -> tf.Tensor:
        latents = self.latest.latents.sample(self._training_batch_size, seed)
        return self.latest(latents, training=True)

    def draw_batch(
        self,
        sampling_seed: tf.Tensor,
        batch_index: tf.Tensor,
        class_indices: tf.Tensor | None = None,
    ) -> tf.Tensor:
        """Returns `batch_size` outputs in network units, for a seed from `derive_sampling_seed`.

        `class_indices` [batch_size] select their classes, and default to `draw_class_indices`.
        """
        networks, outputs = self.snapshots.networks, []
        labels = [None] * len(networks)
        if class_indices is not None:
            shape = [self._count_per_generator, len(networks), self.generator_count]
            labels = tf.unstack(tf.transpose(tf.reshape(class_indices, shape), [1, 2, 0]))
        seeds = self._derive_snapshot_seeds(sampling_seed, batch_index)
        for generators, seed, snapshot_labels in zip(networks, seeds, labels, strict=True):
            latents = generators.latents.sample(self._count_per_generator, seed, snapshot_labels)
            outputs.append(generators(latents, training=False))
        return _interleave_snapshots(outputs)

    def draw_class_indices(self, sampling_seed: tf.Tensor, batch_index: tf.Tensor) -> tf.Tensor:
        """Draws the classes of a conditional run's batch, at their frequencies in the data."""
        seeds = self._derive_snapshot_seeds(sampling_seed, batch_index)
        return _interleave_snapshots(
            [self.latest.latents.sample_labels(self._count_per_generator, seed) for seed in seeds]
        )

    def _derive_snapshot_seeds(
        self, sampling_seed: tf.Tensor, batch_index: tf.Tensor
    ) -> list[tf.Tensor]:
        count = len(self.snapshots.networks)
        return [tf.stack([sampling_seed, batch_index * count + index]) for index in range(count)]

    def iterate_batches(
        self, num: int, seed: int, show_progress: bool = False, class_cycle: Sequence[int] = ()
    ) -> Iterator[Samples]:
        """Yields `num` samples. Sample i comes from generator i mod their count.

        It depends only on `seed`, i and its class, so a longer draw extends a shorter one. Each
        generator cycles through the class indices of `class_cycle`. If that is empty, the classes
        of a conditional run are random.
        """
        sampling_seed = tf.constant(derive_sampling_seed(seed))
        cycle = np.array(class_cycle, np.int32)
        with track_progress(
            None, "Sampling", "sample", total=num, disable=not show_progress
        ) as bar:
            for index, start in enumerate(range(0, num, self.batch_size)):
                class_indices = None
                if class_cycle:
                    rounds = (start + np.arange(self.batch_size)) // self.generator_count
                    class_indices = tf.constant(cycle[rounds % len(cycle)])
                elif self.classes:
                    class_indices = self._traced_draw_class_indices(
                        sampling_seed, tf.constant(index)
                    )
                outputs = self._traced_draw_batch(sampling_seed, tf.constant(index), class_indices)
                examples = self.transform.inverse_transform(outputs.numpy()[: num - start])
                yield self._build_samples(examples, class_indices)
                bar.update(len(examples))

    def _build_samples(self, examples: np.ndarray, class_indices: tf.Tensor | None) -> Samples:
        generator_indices = self.get_generator_indices(len(examples))
        if self.classes is None or class_indices is None:
            return Samples(examples, generator_indices)
        indices = class_indices.numpy()[: len(examples)]
        labels, names = self.classes.values[indices], self.classes.names[indices]
        return Samples(examples, generator_indices, labels, names)

    def sample(
        self, num: int, seed: int, show_progress: bool = False, class_cycle: Sequence[int] = ()
    ) -> Samples:
        """Returns all of `iterate_batches`. Raises LimitError if they do not fit in memory."""
        self.require_sample_memory(num)
        specs = self._get_sample_specs()
        arrays = {name: np.empty((num, *shape), dtype) for name, (shape, dtype) in specs.items()}
        for index, batch in enumerate(self.iterate_batches(num, seed, show_progress, class_cycle)):
            for name, array in arrays.items():
                array[index * self.batch_size :][: self.batch_size] = getattr(batch, name)
        return Samples(**arrays)

    def _get_sample_specs(self) -> dict[str, tuple[tuple[int, ...], np.dtype[Any]]]:
        """Returns the shape and dtype of one sample's value, by field of `Samples`."""
        specs = {
            "examples": (self.transform.sample_shape, self.transform.sample_dtype),
            "generator": ((), self.generator_indices.dtype),
        }
        if self.classes:
            specs["labels"] = ((), self.classes.values.dtype)
            specs["classes"] = ((), self.classes.names.dtype)
        return specs

    def require_sample_memory(self, num: int) -> None:
        """Raises LimitError if `num` samples do not fit in memory."""
        specs = self._get_sample_specs().values()
        memory.require_memory(
            num * sum(math.prod(shape) * dtype.itemsize for shape, dtype in specs),
            f"Drawing {num:,} samples",
            "Lower `num`, and draw more with other seeds.",
        )

    def get_generator_indices(self, sample_count: int) -> np.ndarray:
        """Returns the generator of each of the first `sample_count` samples."""
        return self.generator_indices[np.arange(sample_count) % self.generator_count]


def _interleave_snapshots(values: Sequence[tf.Tensor]) -> tf.Tensor:
    """Merges each snapshot's `values` [generator, batch, ...] into one batch in sampling order."""
    stacked = tf.stack([tf.experimental.numpy.swapaxes(value, 0, 1) for value in values], 1)
    return tf.reshape(stacked, [-1, *stacked.shape[3:]])


def derive_sampling_seed(seed: int) -> int:
    """Returns the seed of `draw_batch` for a user's `seed`."""
    return rng.derive_seed(seed, RngStream.SAMPLING)
