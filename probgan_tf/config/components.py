"""The small config that each component receives, derived once from the flat `Config`.

A field takes the setting of its own name, unless `_from_setting` names another.
"""

import dataclasses
import math
from typing import Any, NamedTuple, Self, dataclass_transform

from probgan_tf.config.choices import (
    ArchitectureName,
    DataKind,
    DistributionName,
    ImageArchitecture,
)
from probgan_tf.config.parts import Parts
from probgan_tf.config.schema import Config

type Shape = tuple[int, ...]

IMAGE_ARCHITECTURES: dict[str, ArchitectureName] = {
    ImageArchitecture.DCGAN: ArchitectureName.DCGAN,
    ImageArchitecture.RESIDUAL: ArchitectureName.RESIDUAL,
}


NOISE_PER_FIELD = 2  # latent values: one selects the option or the Gaussian, and one draws from it


class FieldSpec(NamedTuple):
    """One of the variables that encode a table's row. It has a score, and maybe an option.

    Attributes:
        option_frequencies: The fraction of the rows with each option.
        option_scores: The score that each option implies.
        is_continuous: Whether the remaining rows have no option, and any score.
    """

    option_frequencies: tuple[float, ...]
    option_scores: tuple[float, ...]
    is_continuous: bool


def _from_setting(name: str) -> Any:
    return dataclasses.field(metadata={"setting": name})


@dataclass_transform(frozen_default=True, kw_only_default=True)
class _ComponentConfig:
    """Each subclass is a frozen dataclass."""

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, kw_only=True)(cls)

    @classmethod
    def from_config(cls, config: Config, **values: Any) -> Self:
        """Fills each field from `values`, or else from its setting in `config`."""
        for field in dataclasses.fields(cls):  # type: ignore[arg-type]
            if field.name not in values:
                values[field.name] = getattr(config, field.metadata.get("setting", field.name))
        return cls(**values)


class LatentConfig(_ComponentConfig):
    member_count: int = _from_setting("num_generators")
    continuous_size: int = _from_setting("latent_size")
    binary_size: int = _from_setting("latent_bits")
    field_noise_size: int  # a table's N(0, 1) values, which follow the others
    distribution: str  # a DistributionName, or CUSTOM
    uses_kernel_density: bool  # whether generator reversal fits a kernel density
    class_frequencies: tuple[float, ...]  # empty in an unconditional run

    @property
    def noise_size(self) -> int:
        return self.continuous_size + self.binary_size + self.field_noise_size

    @property
    def size(self) -> int:
        """The size of a generator's input: the noise, then the class code."""
        return self.noise_size + len(self.class_frequencies)


class GeneratorConfig(_ComponentConfig):
    architecture: ArchitectureName
    example_shape: Shape
    fields: tuple[FieldSpec, ...]  # empty unless the data is a table
    latent: LatentConfig
    parts: Parts
    seed: int
    member_count: int = _from_setting("num_generators")
    share_body: bool = _from_setting("share_generators")
    width: int
    depth: int  # 0 selects the architecture's default
    max_start_size: int
    share_modulation: bool
    modulate: bool
    smooth_upsampling: bool
    patch_colouring: float
    correlate: bool
    output_gain: float


class DiscriminatorConfig(_ComponentConfig):
    architecture: ArchitectureName
    example_shape: Shape
    parts: Parts
    seed: int
    member_count: int = _from_setting("num_discriminators")
    share_trunk: bool
    width: int
    depth: int  # 0 selects the architecture's default
    max_start_size: int
    use_batch_norm: bool = _from_setting("discriminator_norm")
    use_bias: bool = _from_setting("discriminator_bias")
    pool_features: bool
    input_gain: float
    batch_divisor: int  # of the sizes of the real and the generated batch


class BatchConfig(_ComponentConfig):
    """The sizes are totals over all replicas."""

    seed: int
    inner_steps: int
    batch_size: int
    labelled_batch_size: int
    fakes_per_generator: int
    conditional: bool


class AugmentationConfig(_ComponentConfig):
    seed: int
    flip: bool
    ramp_epochs: int = _from_setting("distort_epochs")  # 0 disables DiffAugment
    is_strong: bool = _from_setting("strong_distortion")
    epochs_per_step: float


class ScheduleConfig(_ComponentConfig):
    step_count: int = _from_setting("steps")
    learning_rate: float
    generator_learning_rate_multiplier: float = _from_setting("generator_pace")
    learning_rate_decay_fraction: float = _from_setting("decay_share")
    instance_noise_stddev: float = _from_setting("instance_noise")
    ema_decay: float = _from_setting("average_decay")


class SamplerConfig(_ComponentConfig):
    beta1: float
    beta2: float
    gradient_noise_stddev: float = _from_setting("noise")
    friction: float
    temperature: float


class PriorConfig(_ComponentConfig):
    seed: int
    temperature: float
    weight_prior_scale: float = _from_setting("prior_stddev")
    gma_stddev: float
    gma_lag: int
    psa_history: str
    psa_weight: float
    psa_every: int
    psa_size: int


class LossConfig(_ComponentConfig):
    label_weight: float
    consistency_weight: float = _from_setting("consistency")
    propagation_weight: float = _from_setting("propagation")
    propagation_decay_fraction: float = _from_setting("propagation_share")
    step_count: int = _from_setting("steps")
    distillation_weight: float = _from_setting("distillation")
    rotation_weight: float = _from_setting("rotation")
    feature_matching_weight: float = _from_setting("feature_matching")
    source_classifier_weight: float = _from_setting("classifier_weight")
    gradient_penalty_weight: float = _from_setting("gradient_penalty")
    r1_weight: float
    likelihood_weight: float
    kernel_precision: float


class PosteriorConfig(_ComponentConfig):
    max_sample_count: int = _from_setting("posterior_samples")
    min_spacing: int = _from_setting("posterior_every")
    burn_in_fraction: float = _from_setting("burn_in")


def _select_architecture(config: Config, kind: DataKind) -> ArchitectureName:
    if kind is DataKind.IMAGES:
        return IMAGE_ARCHITECTURES[config.architecture]
    return ArchitectureName.AUTOREGRESSIVE if kind is DataKind.TABLE else ArchitectureName.MLP


def build_generator_config(
    config: Config,
    kind: DataKind,
    example_shape: Shape,
    parts: Parts,
    class_frequencies: tuple[float, ...] = (),
    fields: tuple[FieldSpec, ...] = (),
) -> GeneratorConfig:
    """Returns the generators' config, with the architecture for `kind` or that of `parts`.

    A conditional run needs the `class_frequencies` of its data, and a table its `fields`.
    """
    uses_kernel_density = config.latent_prior == "reversal"
    distribution = DistributionName.NORMAL.value if uses_kernel_density else config.latent_prior
    return GeneratorConfig.from_config(
        config,
        architecture=ArchitectureName.CUSTOM
        if parts.generator
        else _select_architecture(config, kind),
        example_shape=example_shape,
        fields=fields,
        latent=LatentConfig.from_config(
            config,
            field_noise_size=NOISE_PER_FIELD * len(fields),
            distribution=distribution,
            uses_kernel_density=uses_kernel_density,
            class_frequencies=class_frequencies if config.conditional else (),
        ),
        parts=parts,
    )


def build_discriminator_config(
    config: Config, kind: DataKind, example_shape: Shape, parts: Parts
) -> DiscriminatorConfig:
    """Returns the discriminators' config, with the architecture for `kind` or that of `parts`."""
    architecture = _select_architecture(config, kind)
    if parts.discriminator:
        architecture = ArchitectureName.CUSTOM
    elif config.residual_trunk and kind is DataKind.IMAGES:
        architecture = ArchitectureName.RESIDUAL_CLASSIFIER
    fake_count = config.num_generators * config.fakes_per_generator
    # A classifier's prediction must not depend on the rest of its batch.
    batch_divisor = 1 if config.task.has_labels else math.gcd(config.batch_size, fake_count)
    return DiscriminatorConfig.from_config(
        config,
        architecture=architecture,
        example_shape=example_shape,
        parts=parts,
        # All per-member layers of a custom discriminator count as its head.
        share_trunk=config.share_discriminators or architecture is ArchitectureName.CUSTOM,
        width=config.discriminator_width or config.width,
        depth=config.discriminator_depth or config.depth,
        batch_divisor=batch_divisor,
    )


def build_augmentation_config(
    config: Config, kind: DataKind, example_count: int
) -> AugmentationConfig:
    """Returns the config for `example_count` examples of `kind`. Only images are augmented."""
    disabled = {} if kind is DataKind.IMAGES else {"flip": False, "ramp_epochs": 0}
    epochs_per_step = config.batch_size * config.inner_steps / example_count
    return AugmentationConfig.from_config(config, epochs_per_step=epochs_per_step, **disabled)
