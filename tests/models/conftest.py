import pytest
import tensorflow as tf
from helpers import make_tiny_config

from probgan_tf.config.choices import DataKind
from probgan_tf.config.components import build_discriminator_config, build_generator_config
from probgan_tf.config.parts import NO_PARTS
from probgan_tf.config.presets import read_preset, resolve_config
from probgan_tf.models.discriminator import DiscriminatorEnsemble
from probgan_tf.models.generator import GeneratorEnsemble
from probgan_tf.training.step import build_replica_step

DEFAULT_SHAPES = {DataKind.VECTORS: (5,), DataKind.TABLE: (5,), DataKind.IMAGES: (16, 16, 3)}


def make_network_factory(network_type, build_network_config):
    def build_network(kind, shape=None, parts=NO_PARTS, preset=None, **settings):
        if preset:
            config = resolve_config(read_preset(preset), settings, kind=kind)
        else:
            config = make_tiny_config(kind, **settings)
        shape = shape or DEFAULT_SHAPES[kind]
        return network_type(build_network_config(config, kind, shape, parts))

    return build_network


@pytest.fixture
def build_generators():
    """Returns a factory of generators, with the tiny settings unless it is given a `preset`."""
    return make_network_factory(GeneratorEnsemble, build_generator_config)


@pytest.fixture
def build_discriminators():
    """Returns a factory of discriminators, with the arguments of `build_generators`."""
    return make_network_factory(DiscriminatorEnsemble, build_discriminator_config)


@pytest.fixture
def get_kernel_shapes():
    return lambda network: [tuple(network.weights[name].shape) for name in network.linear_layers]


@pytest.fixture
def run_eager_steps():
    """Returns an untraced `StepRunner.run_steps`, which is faster for one or two steps."""

    def run_steps(runner, step_count=1):
        metric_names = []
        run_step = build_replica_step(runner.state, metric_names)
        for _ in range(step_count):
            batch = runner.batches.get_batch(int(runner.state.step))
            metrics = run_step(*map(tf.constant, batch.get_arrays()))
        return dict(zip(metric_names, metrics.numpy(), strict=True))

    return run_steps
