"""Counts the floating-point operations of a generative training step."""

import math
from collections.abc import Iterable

import keras

from probgan_tf.algorithms.losses.regularizers import R1_EXAMPLE_COUNT
from probgan_tf.config.schema import Config
from probgan_tf.models import layers
from probgan_tf.training.state import TrainState


def _count_forward_flops(models: Iterable[keras.Model]) -> tuple[int, int]:
    """Returns one example's operations in all layers, and in those that read the input."""
    counts, input_count = [], 0
    for model in models:
        for layer in model.layers:
            if not isinstance(layer, layers.LinearLayer):
                continue
            inputs = keras.tree.flatten(layer.input)[0]
            # A kernel is applied once for each pixel of the smaller feature map.
            pixel_count = min(math.prod(tensor.shape[1:-1]) for tensor in (inputs, layer.output))
            counts.append(2 * pixel_count * math.prod(layer.kernel.shape[1:]))
            if inputs is model.input and len(model.input.shape) != len(model.output.shape):
                input_count += counts[-1]
    return sum(counts), input_count


def count_flops_per_step(config: Config, state: TrainState) -> int:
    """Returns the multiplications and additions with kernels, including those on padding.

    It assumes a shared trunk, one inner step, and no other penalty than R1.
    """
    generator, generator_input = _count_forward_flops(state.generators.models)
    discriminator, discriminator_input = _count_forward_flops(state.discriminators.models)
    fake_count = config.num_generators * config.fakes_per_generator
    # A layer's input gradient and kernel gradient each cost as much as its forward pass. An update
    # needs no input gradient for its network's first layers, and no kernel gradient for the other.
    flop_count = (config.batch_size + fake_count) * (3 * discriminator - discriminator_input)
    flop_count += fake_count * (3 * generator - generator_input + 2 * discriminator)
    if config.r1_weight:  # a forward and a backward pass, and both gradients of each
        flop_count += R1_EXAMPLE_COUNT * (6 * discriminator - discriminator_input)
    return flop_count
