import keras

from probgan_tf.models.serialization import is_same_architecture


def serialize_dense_stack(*activations):
    model = keras.Sequential([keras.layers.Dense(2, activation) for activation in activations])
    return keras.saving.serialize_keras_object(model)


def test_same_architecture_ignores_arguments_that_another_keras_release_lacks():
    stored, current = serialize_dense_stack("relu"), serialize_dense_stack("relu")
    current["config"]["layers"][0]["config"]["new_argument"] = False
    assert is_same_architecture(stored, current)


def test_same_architecture_detects_a_changed_argument_or_layer_count():
    stored = serialize_dense_stack("relu")
    assert not is_same_architecture(stored, serialize_dense_stack("tanh"))
    assert not is_same_architecture(stored, serialize_dense_stack("relu", "relu"))
