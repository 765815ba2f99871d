"""Checks that the networks and batches fit in memory, before any weight is allocated."""

import math

import keras
import tensorflow as tf

from probgan_tf.config.choices import ArchitectureName
from probgan_tf.config.components import build_discriminator_config, build_generator_config
from probgan_tf.config.parts import Parts
from probgan_tf.config.schema import Config
from probgan_tf.data.conditioning import build_conditioning, get_class_frequencies
from probgan_tf.data.dataset import Dataset
from probgan_tf.models import layers
from probgan_tf.models.architectures.registry import DISCRIMINATOR_ARCHITECTURES, GENERATOR_BUILDERS
from probgan_tf.runtime import hardware, memory

_HOST_COPIES_WITH_GPU = 2  # a checkpoint copies each weight and at least one optimiser slot
_HOST_COPIES_WITH_CPU = 5  # the host also holds the weight, the slot and the gradient
_BYTES_PER_WEIGHT = 4
_BYTES_PER_ACTIVATION = 2  # in bfloat16


def check_training_memory(config: Config, dataset: Dataset, parts: Parts) -> None:
    """Raises LimitError if training with `config` on `dataset` exceeds the host's memory.

    The estimate is a lower bound, which excludes any custom networks in `parts`.
    """
    fake_count = config.num_generators * config.fakes_per_generator
    class_frequencies = get_class_frequencies(build_conditioning(config, dataset))
    generator_config = build_generator_config(
        config,
        dataset.kind,
        dataset.example_shape,
        parts,
        class_frequencies,
        dataset.transform.fields,
    )
    trunk_config = build_discriminator_config(config, dataset.kind, dataset.example_shape, parts)
    models_and_batch_sizes = []
    with tf.Graph().as_default():  # graph-mode variables allocate no memory
        if generator_config.architecture is not ArchitectureName.CUSTOM:
            build_generator = GENERATOR_BUILDERS[generator_config.architecture]
            models_and_batch_sizes.append(
                (build_generator(generator_config, "float32"), fake_count)
            )
        if trunk_config.architecture is not ArchitectureName.CUSTOM:
            architecture = DISCRIMINATOR_ARCHITECTURES[trunk_config.architecture]
            trunk = architecture.build_trunk(trunk_config, "float32")
            models_and_batch_sizes.append((trunk, fake_count + config.batch_size))
    weight_count = sum(model.count_params() for model, _ in models_and_batch_sizes)
    activation_count = sum(
        batch_size * _count_activations(model) for model, batch_size in models_and_batch_sizes
    )
    copy_count = _HOST_COPIES_WITH_GPU if hardware.has_gpu() else _HOST_COPIES_WITH_CPU
    byte_count = _BYTES_PER_WEIGHT * copy_count * weight_count
    if not hardware.has_gpu():
        byte_count += _BYTES_PER_ACTIVATION * activation_count
    memory.require_memory(
        byte_count,
        f"Training {weight_count:,} weights (`width={config.width}`) on batches of "
        f"{config.batch_size:,} real and {fake_count:,} generated examples",
        "Lower `width`, `depth`, `num_generators`, `batch_size` or `fakes_per_generator`.",
    )


def _count_activations(model: keras.Model) -> int:
    """Returns a lower bound on the activations that backpropagation stores for one example."""
    linear_layers = (layer for layer in model.layers if isinstance(layer, layers.LinearLayer))
    return sum(math.prod(layer.output.shape[1:]) for layer in linear_layers)
