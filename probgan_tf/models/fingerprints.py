"""Detects a change to a user's networks, objective or priors from their values on fixed probes.

A checkpoint cannot store their code, and their names say nothing about their behaviour.
"""

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import keras
import numpy as np
import tensorflow as tf

from probgan_tf.config.parts import NO_PARTS, SETTING_PART_NAMES, Parts
from probgan_tf.errors import ConfigError
from probgan_tf.models.architectures import custom
from probgan_tf.models.distributions import Distribution, get_support_bounds
from probgan_tf.storage.array_groups import ArrayGroup
from probgan_tf.storage.checkpoints import Checkpoint

if TYPE_CHECKING:
    from probgan_tf.algorithms.objectives import Objective

_MAGNITUDES = np.geomspace(1e-3, 100, 64)
_PROBES = np.concatenate([-_MAGNITUDES, [0], _MAGNITUDES]).astype(np.float32)
_LATENT_DRAW_COUNT = 256
_TOLERANCE = 1e-4
_NETWORK_TOLERANCE = 0.02  # of the outputs' norm, since a network may compute in bfloat16


def compute_fingerprints(parts: Parts, models: Iterable[keras.Model]) -> dict[str, np.ndarray]:
    """Returns an array for each custom part, by its name in `Parts`."""
    probes: dict[str, Callable[[], Any]] = {
        built.part_name: functools.partial(_probe_network, built.model, built.input_shape)
        for built in custom.find_custom_models(models)
    }
    if parts.objective is not None:
        probes["objective"] = functools.partial(_probe_objective, parts.objective)
    if parts.latent_prior is not None:
        draw = parts.latent_prior.sample
        probes["latent_prior"] = functools.partial(draw, _LATENT_DRAW_COUNT, seed=[0, 0])
    if parts.weight_prior is not None:
        probes["weight_prior"] = functools.partial(_probe_weight_prior, parts.weight_prior)
    with tf.device("CPU:0"):  # a GPU would round and sample differently
        return {name: _evaluate_probe(probe) for name, probe in probes.items()}


def find_changed_parts(
    stored: Mapping[str, np.ndarray], current: Mapping[str, np.ndarray]
) -> list[str]:
    """Returns the names in both `stored` and `current` whose fingerprints differ."""
    names = sorted(stored.keys() & current.keys())
    return [name for name in names if not _is_close(name, stored[name], current[name])]


def validate_parts(checkpoint: Checkpoint, parts: Parts, models: Iterable[keras.Model]) -> None:
    """Raises ConfigError if `parts` given for inference are not those that the run trained with."""
    given_models = [] if parts is NO_PARTS else models
    current = compute_fingerprints(parts, given_models)
    if changed := find_changed_parts(checkpoint.get_group(ArrayGroup.PART_FINGERPRINTS), current):
        raise ConfigError(
            f"The given {' and '.join(changed)} differs from the one that this run trained with. "
            "Pass the `parts` that it was trained with."
        )


def _is_close(name: str, stored: np.ndarray, current: np.ndarray) -> bool:
    if stored.shape != current.shape:
        return False
    if name in SETTING_PART_NAMES:
        return np.allclose(stored, current, _TOLERANCE, 1e-6, equal_nan=True)
    stored, current = np.nan_to_num(stored).astype(float), np.nan_to_num(current).astype(float)
    return bool(np.linalg.norm(stored - current) <= _NETWORK_TOLERANCE * np.linalg.norm(stored))


def _evaluate_probe(probe: Callable[[], Any]) -> np.ndarray:
    """Returns the values of `probe`, or an empty array if it raises or is non-deterministic."""
    try:
        first, second = (np.asarray(probe(), np.float32).ravel() for _ in range(2))
    except Exception:  # user code may raise anything, and need not accept such extreme inputs
        return np.zeros(0, np.float32)
    return first if np.array_equal(first, second, equal_nan=True) else first[:0]


def _probe_objective(objective: Objective) -> np.ndarray:
    logits = tf.constant(_PROBES[None])
    functions = (objective.real, objective.fake, objective.generator)
    values = [function(logits) for function in functions]
    return np.concatenate([*values, [objective.probabilities, objective.lipschitz]], axis=None)


def _probe_weight_prior(prior: Distribution) -> np.ndarray:
    low, high = get_support_bounds(prior, 1.0) or (-np.inf, np.inf)
    return np.append(prior.log_prob(_PROBES.clip(low, high)), [low, high])


def _probe_network(model: keras.Layer, input_shape: tuple[int, ...]) -> tf.Tensor:
    """Runs `model` on fixed weights, since its initial ones may change with the Keras version."""
    random = np.random.RandomState(0)  # NumPy promises not to change this stream

    def draw_value(variable: keras.Variable) -> tf.Tensor:
        shape = tuple(variable.shape)
        if not keras.backend.is_float_dtype(variable.dtype):
            return tf.zeros(shape, variable.dtype)
        if len(shape) < 2:  # positive, as a variance must be
            return tf.constant(random.uniform(0.5, 1, shape), variable.dtype)
        return tf.constant(random.normal(0, np.prod(shape[:-1]) ** -0.5, shape), variable.dtype)

    with keras.StatelessScope([(variable, draw_value(variable)) for variable in model.variables]):
        inputs = tf.constant(random.normal(size=(4, *input_shape)), tf.float32)
        return tf.cast(model(inputs, training=False), tf.float32)
