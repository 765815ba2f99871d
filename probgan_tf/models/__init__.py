"""Ensembles of generators and discriminators, each run as one Keras model."""

import keras

from probgan_tf.errors import ConfigError

if keras.backend.backend() != "tensorflow":
    raise ConfigError(
        f"The Keras backend is {keras.backend.backend()}, but probgan_tf needs TensorFlow. "
        "Set KERAS_BACKEND=tensorflow before Keras is imported."
    )
