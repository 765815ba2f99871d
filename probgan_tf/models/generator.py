"""The ensemble of generators."""

import tensorflow as tf

from probgan_tf.config.components import GeneratorConfig
from probgan_tf.models.architectures.registry import GENERATOR_BUILDERS
from probgan_tf.models.latents import LatentDistribution
from probgan_tf.models.weights import NetworkEnsemble


class GeneratorEnsemble(NetworkEnsemble):
    """All generators as one vectorised model, with their latent distribution."""

    def __init__(self, config: GeneratorConfig, dtype_policy: str = "float32") -> None:
        self.example_shape = config.example_shape
        self.model = GENERATOR_BUILDERS[config.architecture](config, dtype_policy)
        super().__init__(config.member_count, [self.model])
        self.latents = LatentDistribution(config.latent, config.parts)
        self.non_trainable_weights |= self.latents.variables
        self.per_member_names.update(self.latents.variables)

    def __call__(self, latents: tf.Tensor, training: bool) -> tf.Tensor:
        """Maps latents [generator, batch, latent] to float32 examples [generator, batch, ...]."""
        outputs = self.model(tf.reshape(latents, [-1, self.latents.size]), training=training)
        shape = [self.member_count, -1, *self.example_shape]
        return tf.reshape(tf.cast(outputs, tf.float32), shape)


def flatten_member_axis(examples: tf.Tensor) -> tf.Tensor:
    """Reshapes [generator, batch, ...] to [generator x batch, ...]."""
    return tf.reshape(examples, [-1, *examples.shape[2:]])
