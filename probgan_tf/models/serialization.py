"""The Keras configs of custom networks, which a checkpoint stores in place of their code."""

import dataclasses
import functools
import json
from collections.abc import Iterable, Mapping
from typing import Any

import keras

from probgan_tf.config.parts import Parts
from probgan_tf.errors import ConfigError
from probgan_tf.models.architectures.custom import find_custom_models
from probgan_tf.runtime.process_state import suppress_library_warnings

# These config keys can differ between two instances of one architecture.
_INSTANCE_SPECIFIC_KEYS = {
    "synchronized",
    "name",
    "keras_history",
    "input_layers",
    "output_layers",
    "shared_object_id",
    "code",
}


def serialize_models(models: Iterable[keras.Model]) -> dict[str, Any]:
    """Returns the Keras config of each custom network in `models`, by its name in `Parts`.

    The config is None for a network that Keras cannot serialise.
    """
    return {built.part_name: _serialize_model(built.model) for built in find_custom_models(models)}


def _serialize_model(model: keras.Layer) -> Any:
    try:
        # Keras warns about Lambda layers, for which `restore_builders` has its own error.
        with suppress_library_warnings():
            return json.loads(json.dumps(keras.saving.serialize_keras_object(model)))
    except NotImplementedError, TypeError:
        return None


def is_same_architecture(stored: Any, current: Any) -> bool:
    """Returns whether two Keras configs describe one architecture.

    A key that only one of them has is ignored, since Keras releases add layer arguments.
    """
    if isinstance(stored, dict) and isinstance(current, dict):
        keys = (stored.keys() & current.keys()) - _INSTANCE_SPECIFIC_KEYS
        return all(is_same_architecture(stored[key], current[key]) for key in keys)
    if isinstance(stored, list) and isinstance(current, list) and len(stored) == len(current):
        return all(map(is_same_architecture, stored, current, strict=True))
    return bool(stored == current)


def restore_builders(model_configs: Mapping[str, Any], parts: Parts) -> Parts:
    """Returns `parts` with a builder for each network that only `model_configs` has.

    Such a builder raises ConfigError if Keras cannot deserialise the network in safe mode.
    """
    builders: dict[str, Any] = {
        part_name: functools.partial(_deserialize_model, part_name, model_config)
        for part_name, model_config in model_configs.items()
        if not getattr(parts, part_name)
    }
    return dataclasses.replace(parts, **builders)


def _deserialize_model(part_name: str, model_config: Any, *_builder_arguments: int) -> keras.Layer:
    try:
        if model_config is None:
            raise ValueError(f"The {part_name} does not implement get_config.")
        return keras.saving.deserialize_keras_object(model_config, safe_mode=True)
    except (TypeError, ValueError) as error:
        raise ConfigError(
            f"This run's {part_name} has layers that Keras cannot deserialise without their code. "
            f"Open the run with probgan_tf.load(path, parts=Parts({part_name}=...)), and use or "
            "export it from Python."
        ) from error
