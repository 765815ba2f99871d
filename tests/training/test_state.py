import keras
import pytest
import tensorflow as tf
from helpers import StepRunner, make_images, make_vectors

from probgan_tf import Parts


def build_stateful_network(units):
    """Returns a network with moving statistics and a dropout seed, which are not trainable."""
    layers = keras.layers
    return keras.Sequential([layers.BatchNormalization(), layers.Dropout(0.1), layers.Dense(units)])


CUSTOM_PARTS = Parts(
    generator=lambda: build_stateful_network(3), discriminator=build_stateful_network
)


def list_model_variables(network):
    """Returns the `tf.Variable` of everything that Keras tracks in the models of `network`."""
    return [variable.value for model in network.models for variable in model.variables]


@pytest.mark.parametrize(
    ("examples", "settings"),
    [
        pytest.param(make_images(size=16), {"method": "mgan"}, id="dcgan"),
        pytest.param(make_images(size=16), {"num_labels": 6}, id="residual_classifier"),
        pytest.param(make_vectors(), {"parts": CUSTOM_PARTS}, id="custom"),
    ],
)
def test_state_variables_include_every_model_variable(examples, settings):
    state = StepRunner(examples, **settings).state
    state_ids = {id(variable) for variable in state.variables.values()}
    for network in (state.generators, state.discriminators):
        assert any(model.non_trainable_variables for model in network.models)
        missing_names = [
            variable.name
            for variable in list_model_variables(network)
            if id(variable) not in state_ids
        ]
        assert not missing_names


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "probgan_gma", "sampler": "sghmc", "latent_prior": "reversal"},
        {"psa_history": "reservoir", "num_labels": 6},
    ],
    ids=["gma", "psa"],
)
def test_state_variables_include_every_created_variable(settings):
    """This also covers the samplers, priors, loss terms and moving averages."""
    created_variables = []

    def record_variable(create_variable, **arguments):
        created_variables.append(create_variable(**arguments))
        return created_variables[-1]

    with tf.variable_creator_scope(record_variable):
        state = StepRunner(make_images(), **settings).state
    assert sorted(map(id, state.variables.values())) == sorted(map(id, created_variables))


def test_each_weight_decay_applies_to_its_own_network():
    state = StepRunner(make_images(), weight_decay=0.2, discriminator_weight_decay=0.3).state
    assert set(state.generator_state.sampler.weight_decays.values()) == {0.2}
    assert set(state.discriminator_state.sampler.weight_decays.values()) == {0.3}
