"""Generator reversal (Kilcher et al., 2017): infers the latents of real examples."""

import numpy as np
import tensorflow as tf

from probgan_tf.config.choices import DataKind
from probgan_tf.config.parts import Parts
from probgan_tf.config.schema import Config
from probgan_tf.data.dataset import Dataset
from probgan_tf.evaluation.metrics.neighbours import find_nearest_neighbours
from probgan_tf.inference.sampling import SampleGenerator
from probgan_tf.models.weights import Variables
from probgan_tf.runtime import rng
from probgan_tf.runtime.rng_streams import REVERSAL_TAG, RngStream

LATENT_COUNTS = {DataKind.VECTORS: 256, DataKind.IMAGES: 64}  # for each generator
_MIN_ASSIGNED_EXAMPLES = 8  # a generator with fewer keeps its current latent distribution
_ITERATION_COUNT = 40
_INITIAL_STEP_SIZE = 0.2


class GeneratorReversal:
    """Infers the latents of examples from `dataset`, for the generators of `config` and `parts`.

    Each example is assigned to the generator of its nearest sample. Gradient descent on the
    reconstruction error then starts from that sample's latent.
    """

    def __init__(self, config: Config, dataset: Dataset, parts: Parts) -> None:
        self._seed, self._dataset = config.seed, dataset
        self._sample_generator = SampleGenerator(config, dataset.transform, parts)
        self._compiled_gradient_step = tf.function(self._apply_gradient_step, autograph=False)

    def infer_latents(self, weights: Variables, step: int) -> np.ndarray:
        """Returns latents [generator, example, latent] under `weights`. `step` seeds the draws."""
        self._sample_generator.load_training_weights(weights)
        generators = self._sample_generator.latest
        latent_count = LATENT_COUNTS[self._dataset.kind]
        seed = rng.derive_step_seed(self._seed, step, RngStream.REVERSAL)
        latents = generators.latents.sample(latent_count, seed).numpy()
        samples = generators(latents, training=False).numpy()
        targets = samples.copy()  # a generator with too few assigned examples keeps its latents

        total_count = generators.member_count * latent_count
        random = np.random.default_rng([self._seed, step, REVERSAL_TAG])
        real_indices = random.choice(len(self._dataset.examples), total_count)
        real = self._dataset.get_normalized_examples(real_indices)
        flat_real, flat_samples = real.reshape(total_count, -1), samples.reshape(total_count, -1)
        nearest = find_nearest_neighbours(flat_real, flat_samples, 1)[:, 0]
        for member in range(generators.member_count):
            assigned_indices = np.flatnonzero(nearest // latent_count == member)
            if len(assigned_indices) >= _MIN_ASSIGNED_EXAMPLES:
                indices = np.resize(assigned_indices, latent_count)
                latents[member] = latents[member, nearest[indices] % latent_count]
                targets[member] = real[indices]
        return self._optimize_latents(latents, targets)

    def _optimize_latents(self, initial_latents: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Minimises the squared error by normalised gradient descent with a decaying step size."""
        latents, target_tensor = tf.constant(initial_latents), tf.constant(targets)
        decay = np.linspace(1, 0, _ITERATION_COUNT, endpoint=False, dtype=np.float32) ** 2
        for step_size in _INITIAL_STEP_SIZE * decay:
            latents = self._compiled_gradient_step(latents, target_tensor, tf.constant(step_size))
        return np.asarray(latents)

    def _apply_gradient_step(
        self, latents: tf.Tensor, targets: tf.Tensor, step_size: tf.Tensor
    ) -> tf.Tensor:
        generators = self._sample_generator.latest
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(latents)
            error = tf.nn.l2_loss(generators(latents, training=False) - targets)
        is_continuous = tf.range(generators.latents.size) >= generators.latents.binary_size
        gradients = tf.where(is_continuous, tape.gradient(error, latents), 0.0)
        return latents - step_size * tf.math.l2_normalize(gradients, axis=-1)
