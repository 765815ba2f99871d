"""The generators' latent distribution."""

import numpy as np
import tensorflow as tf

from probgan_tf.config.components import LatentConfig
from probgan_tf.config.parts import Parts
from probgan_tf.models.distributions import get_distribution

_KERNEL_COUNT = 256  # in each generator's kernel density
# A fraction of the noise's norm. At 1, the generators lose much of the variety within a class.
_CLASS_CODE_GAIN = 0.25


class LatentDistribution:
    """`noise_size` independent values, of which the first `binary_size` are -1 or 1.

    In a conditional run a scaled one-hot class code follows them, which makes `size` values.
    With `uses_kernel_density`, each generator has its own density, which is N(0, I) until `fit`.
    """

    def __init__(self, config: LatentConfig, parts: Parts) -> None:
        self.size, self.binary_size = config.size, config.binary_size
        self.noise_size, self.class_count = config.noise_size, len(config.class_frequencies)
        self._field_noise_size = config.field_noise_size
        self._class_boundaries = np.cumsum(config.class_frequencies[:-1]).astype(np.float32)
        self.uses_kernel_density, self._member_count = (
            config.uses_kernel_density,
            config.member_count,
        )
        self._distribution = get_distribution("latent_prior", config.distribution, parts)
        self.variables = {}
        if config.uses_kernel_density:
            centres = tf.zeros([config.member_count, _KERNEL_COUNT, self.size])
            self._centres = tf.Variable(centres, trainable=False)
            self._bandwidth = tf.Variable(tf.ones_like(centres[:, :1]), trainable=False)
            self.variables = {"latents/codes": self._centres, "latents/bandwidth": self._bandwidth}

    def sample(
        self, count_per_generator: int, seed: tf.Tensor, labels: tf.Tensor | None = None
    ) -> tf.Tensor:
        """Returns latents [generator, count_per_generator, latent] for a stateless `seed`.

        `labels` select the classes, and default to `sample_labels`. They do not affect the noise.
        """
        noise = self._sample_noise(count_per_generator, seed)
        if not self.class_count:
            return noise
        if labels is None:
            labels = self.sample_labels(count_per_generator, seed)
        codes = tf.one_hot(labels, self.class_count, _CLASS_CODE_GAIN * self.noise_size**0.5)
        return tf.concat([noise, codes], -1)

    def sample_labels(self, count_per_generator: int, seed: tf.Tensor) -> tf.Tensor | None:
        """Draws class indices [generator, count_per_generator] at the data's frequencies.

        Returns None in an unconditional run.
        """
        if not self.class_count:
            return None
        shape = [self._member_count, count_per_generator, 1]
        quantiles = tf.random.stateless_uniform(shape, tf.random.fold_in(seed, 2))
        return tf.reduce_sum(tf.cast(quantiles >= self._class_boundaries, tf.int32), -1)

    def _sample_noise(self, count_per_generator: int, seed: tf.Tensor) -> tf.Tensor:
        shape = [self._member_count, count_per_generator]
        latents = self._distribution.sample([*shape, self.noise_size], seed=seed)
        if self.uses_kernel_density:
            index_seed = tf.random.fold_in(seed, 1)
            indices = tf.random.stateless_uniform(shape, index_seed, 0, _KERNEL_COUNT, tf.int32)
            latents = tf.gather(self._centres, indices, batch_dims=1) + self._bandwidth * latents
        if self._field_noise_size:  # the row likelihood assumes that it is normal
            noise_shape = [*shape, self._field_noise_size]
            field_noise = tf.random.stateless_normal(noise_shape, tf.random.fold_in(seed, 3))
            latents = tf.concat([latents[..., : -self._field_noise_size], field_noise], -1)
        if not self.binary_size:
            return latents
        return tf.where(tf.range(self.noise_size) < self.binary_size, tf.sign(latents), latents)

    def fit(self, latents: np.ndarray) -> None:
        """Fits each kernel density to `latents` [generator, at most 256, latent].

        The bandwidth follows Scott's rule. The centres then shrink towards their mean, so that
        the density has the variance of `latents` and does not widen with every fit.
        """
        scott_factor = latents.shape[1] ** (-1 / (self.size - self.binary_size + 4))
        factor = np.where(np.arange(self.size) < self.binary_size, 0, scott_factor)
        mean, shrinkage = latents.mean(1, keepdims=True), (1 + factor**2) ** -0.5
        centres = mean + shrinkage * (latents - mean)
        bandwidth = shrinkage * factor * latents.std(1, keepdims=True)
        indices = np.arange(_KERNEL_COUNT) % latents.shape[1]
        self._centres.assign(centres[:, indices].astype(np.float32))
        self._bandwidth.assign(bandwidth.astype(np.float32))
