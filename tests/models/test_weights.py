import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import StepRunner, make_vectors

from probgan_tf.config.choices import ArchitectureName
from probgan_tf.models import layers
from probgan_tf.models.architectures.registry import GENERATOR_BUILDERS
from probgan_tf.models.layers import WeightLayout
from probgan_tf.models.weights import NetworkEnsemble


class DisconnectedLayer(layers.EnsembleLayer):
    """A layer type that the package does not know. Its gradient is 0, so only noise changes it."""

    def build(self, input_shape):
        shape = (self.member_count, 16)
        self.weight = self.add_weight(name="weight", shape=shape, initializer="zeros")
        self.state = self.add_weight(name="state", shape=shape, trainable=False)

    def call(self, inputs):
        return inputs + 0 * tf.reduce_sum(self.weight)


def build_model(layer, input_size=3):
    inputs = keras.Input((input_size,))
    return keras.Model(inputs, layer(inputs), name="generator")


@pytest.mark.parametrize(
    ("name", "layout", "is_sampled", "is_per_member"),
    [
        ("new_layer", WeightLayout.create_per_member(3), True, True),
        ("shared", WeightLayout.create_per_member(3), True, True),
        ("new_layer", WeightLayout.create_per_member(1), True, True),
        ("dense_0", WeightLayout.create_shared(is_sampled=False), False, False),
        ("own", WeightLayout.create_shared(is_sampled=True), True, False),
    ],
)
def test_weights_are_classified_by_layout_and_not_by_name(name, layout, is_sampled, is_per_member):
    network = NetworkEnsemble(3, [build_model(DisconnectedLayer(layout, name=name))])
    weight_name, state_name = f"generator/{name}/weight", f"generator/{name}/state"
    assert set(network.weights) == {weight_name}
    assert set(network.non_trainable_weights) == {state_name}
    assert set(network.sampled_weights) == ({weight_name} if is_sampled else set())
    assert network.per_member_names == ({weight_name, state_name} if is_per_member else set())


def test_step_adds_noise_to_new_per_member_layer(monkeypatch, run_eager_steps):
    def build_generator(config, dtype_policy):
        per_member = DisconnectedLayer(WeightLayout.create_per_member(3), name="new_layer")
        shared = DisconnectedLayer(WeightLayout.create_shared(is_sampled=False), name="dense_0")
        return build_model(lambda inputs: shared(per_member(inputs)))

    monkeypatch.setitem(GENERATOR_BUILDERS, ArchitectureName.MLP, build_generator)
    runner = StepRunner(make_vectors(), latent_bits=0)
    run_eager_steps(runner)
    values = runner.get_values("")
    assert np.all(values["weights/generator/new_layer/weight"])
    assert not np.any(values["weights/generator/dense_0/weight"])
    assert "fixed/generator/new_layer/state" in values


def test_plain_trainable_keras_layer_raises():
    with pytest.raises(TypeError, match=r"plain_dense.*EnsembleLayer"):
        NetworkEnsemble(3, [build_model(keras.layers.Dense(2, name="plain_dense"))])
