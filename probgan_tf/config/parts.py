"""Custom components: a user's networks, objective and priors."""

# Without it `inspect.signature` would evaluate names that are imported only for type checking.
from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from probgan_tf.config.choices import CUSTOM
from probgan_tf.errors import ConfigError

if TYPE_CHECKING:
    import keras
    import tensorflow_probability as tfp

    from probgan_tf.algorithms.objectives import Objective

SETTING_PART_NAMES = ("objective", "latent_prior", "weight_prior")


def _validate_builder(name: str, builder: Any, *parameter_names: str) -> None:
    """Raises ConfigError unless `builder` is None or a function of `parameter_names`."""
    if builder is None:
        return
    try:
        if hasattr(builder, "weights") and not inspect.isclass(builder):
            raise TypeError("it is a model already")
        inspect.signature(builder).bind(*parameter_names)
    except TypeError as error:
        raise ConfigError(
            f"Cannot call {name}({', '.join(parameter_names)}): {error}. Give a function with "
            "that signature that returns a new Keras model."
        ) from None


@dataclasses.dataclass(frozen=True)
class Parts:
    """Custom components of a run. Each one that is None takes its built-in default.

    The first four are builders: functions that return a new Keras model on each call.

    Args:
        generator: Builds one generator, which maps latents to examples, or to the input of
            `shared_generator`.
        shared_generator: Builds the last layers, which all generators share.
        discriminator: Takes the number of logits, and builds one discriminator. It maps examples,
            or the output of `shared_discriminator`, to those logits.
        shared_discriminator: Builds the first layers, which all discriminators share.
        objective: The generator and discriminator objectives, as functions of logits.
        latent_prior: A TensorFlow Probability distribution of one latent dimension.
        weight_prior: A distribution of one weight, which the `prior_stddev` setting scales.

    Raises:
        ConfigError: If a builder is a model or has the wrong signature, or if a shared builder is
            given without its per-member builder.
    """

    generator: Callable[[], keras.Layer] | None = None
    shared_generator: Callable[[], keras.Layer] | None = None
    discriminator: Callable[[int], keras.Layer] | None = None
    shared_discriminator: Callable[[], keras.Layer] | None = None
    objective: Objective | None = None
    latent_prior: tfp.distributions.Distribution | None = None
    weight_prior: tfp.distributions.Distribution | None = None

    def __post_init__(self) -> None:
        for name, parameter_names in {"generator": (), "discriminator": ("outputs",)}.items():
            builder, shared_builder = getattr(self, name), getattr(self, f"shared_{name}")
            _validate_builder(name, builder, *parameter_names)
            _validate_builder(f"shared_{name}", shared_builder)
            if shared_builder and not builder:
                raise ConfigError(
                    f"shared_{name} needs {name} too, which builds the per-member layers."
                )

    def get_settings(self) -> dict[str, str]:
        """Returns the value "custom" for each setting that one of these components replaces."""
        return {name: CUSTOM for name in SETTING_PART_NAMES if getattr(self, name) is not None}

    def get_required(self, name: str) -> Any:
        """Returns the component `name`, or raises ConfigError if it was not given."""
        if (part := getattr(self, name)) is None:
            raise ConfigError(
                f"This run's {name} is {CUSTOM}, so it must be given from Python: pass "
                f"parts=Parts({name}=...) to probgan_tf.train or probgan_tf.load."
            )
        return part


NO_PARTS = Parts()
