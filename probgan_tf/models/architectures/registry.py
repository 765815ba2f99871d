"""Maps each `ArchitectureName` to its builders.

A generator maps latents [generator x batch, latent] to examples. A trunk maps a batch of examples
to features, repeated for each discriminator unless they share it. A head maps features to logits.
"""

import dataclasses
from collections.abc import Callable

import keras

from probgan_tf.config.choices import ArchitectureName
from probgan_tf.config.components import DiscriminatorConfig, GeneratorConfig
from probgan_tf.models.architectures.autoregressive import build_autoregressive_generator
from probgan_tf.models.architectures.custom import (
    build_custom_generator,
    build_custom_head,
    build_custom_trunk,
)
from probgan_tf.models.architectures.dcgan import build_dcgan_generator, build_dcgan_trunk
from probgan_tf.models.architectures.factory import build_linear_head
from probgan_tf.models.architectures.mlp import build_mlp_generator, build_mlp_trunk
from probgan_tf.models.architectures.residual import (
    build_equalized_head,
    build_residual_generator,
    build_residual_trunk,
)
from probgan_tf.models.architectures.residual_classifier import build_residual_classifier_trunk
from probgan_tf.models.layers import WeightLayout


@dataclasses.dataclass(frozen=True)
class DiscriminatorArchitecture:
    """How to build a discriminator.

    Attributes:
        build_trunk: Takes the config and a Keras dtype policy.
        build_head: Takes the config, the trunk, a name, a layout and the number of logits.
        has_linear_heads: Whether the heads on a shared trunk can be the columns of one layer.
        may_couple_examples: Whether an output may depend on the rest of the batch, even without
            batch norm.
    """

    build_trunk: Callable[[DiscriminatorConfig, str], keras.Model]
    build_head: Callable[
        [DiscriminatorConfig, keras.Model, str, WeightLayout, int], keras.Model
    ] = build_linear_head
    has_linear_heads: bool = True
    may_couple_examples: bool = False


GENERATOR_BUILDERS: dict[ArchitectureName, Callable[[GeneratorConfig, str], keras.Model]] = {
    ArchitectureName.MLP: build_mlp_generator,
    ArchitectureName.AUTOREGRESSIVE: build_autoregressive_generator,
    ArchitectureName.DCGAN: build_dcgan_generator,
    ArchitectureName.RESIDUAL: build_residual_generator,
    ArchitectureName.CUSTOM: build_custom_generator,
}
DISCRIMINATOR_ARCHITECTURES = {
    ArchitectureName.MLP: DiscriminatorArchitecture(build_mlp_trunk),
    ArchitectureName.AUTOREGRESSIVE: DiscriminatorArchitecture(build_mlp_trunk),
    ArchitectureName.DCGAN: DiscriminatorArchitecture(build_dcgan_trunk),
    ArchitectureName.RESIDUAL: DiscriminatorArchitecture(
        build_residual_trunk, build_equalized_head
    ),
    ArchitectureName.RESIDUAL_CLASSIFIER: DiscriminatorArchitecture(
        build_residual_classifier_trunk
    ),
    ArchitectureName.CUSTOM: DiscriminatorArchitecture(
        build_custom_trunk, build_custom_head, has_linear_heads=False, may_couple_examples=True
    ),
}
