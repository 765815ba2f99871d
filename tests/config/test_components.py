import dataclasses

import pytest

from probgan_tf.config.choices import ArchitectureName, DataKind
from probgan_tf.config.components import (
    BatchConfig,
    LossConfig,
    PosteriorConfig,
    PriorConfig,
    SamplerConfig,
    ScheduleConfig,
    build_augmentation_config,
    build_discriminator_config,
    build_generator_config,
)
from probgan_tf.config.parts import NO_PARTS, Parts
from probgan_tf.config.schema import Config

EXAMPLE_SHAPES = {DataKind.IMAGES: (8, 8, 3), DataKind.VECTORS: (5,)}
CUSTOM_GENERATOR = Parts(generator=lambda: None)
CUSTOM_DISCRIMINATOR = Parts(discriminator=lambda _: None)


def build_network_configs(kind=DataKind.IMAGES, parts=NO_PARTS, **settings):
    arguments = (Config(**settings), kind, EXAMPLE_SHAPES[kind], parts)
    return build_generator_config(*arguments), build_discriminator_config(*arguments)


@pytest.mark.parametrize(
    ("config_type", "field", "setting", "value"),
    [
        (BatchConfig, "batch_size", "batch_size", 7),
        (ScheduleConfig, "step_count", "steps", 7),
        (ScheduleConfig, "generator_learning_rate_multiplier", "generator_pace", 0.7),
        (ScheduleConfig, "learning_rate_decay_fraction", "decay_share", 0.7),
        (ScheduleConfig, "instance_noise_stddev", "instance_noise", 0.7),
        (ScheduleConfig, "ema_decay", "average_decay", 0.7),
        (SamplerConfig, "gradient_noise_stddev", "noise", 0.7),
        (PriorConfig, "weight_prior_scale", "prior_stddev", 0.7),
        (LossConfig, "consistency_weight", "consistency", 0.7),
        (LossConfig, "propagation_weight", "propagation", 0.7),
        (LossConfig, "rotation_weight", "rotation", 0.7),
        (LossConfig, "feature_matching_weight", "feature_matching", 0.7),
        (LossConfig, "source_classifier_weight", "classifier_weight", 0.7),
        (LossConfig, "gradient_penalty_weight", "gradient_penalty", 0.7),
        (PosteriorConfig, "max_sample_count", "posterior_samples", 7),
        (PosteriorConfig, "min_spacing", "posterior_every", 7),
        (PosteriorConfig, "burn_in_fraction", "burn_in", 0.7),
    ],
)
def test_setting_changes_exactly_its_field(config_type, field, setting, value):
    default = config_type.from_config(Config())
    changed = config_type.from_config(Config(**{setting: value}))
    assert changed == dataclasses.replace(default, **{field: value}) != default


def test_from_config_prefers_given_values_and_returns_a_frozen_config():
    config = BatchConfig.from_config(Config(seed=1, batch_size=4), seed=2)
    assert (config.seed, config.batch_size) == (2, 4)
    with pytest.raises(dataclasses.FrozenInstanceError):
        config.seed = 3


@pytest.mark.parametrize(
    ("kind", "parts", "residual_trunk", "expected_names"),
    [
        (DataKind.IMAGES, NO_PARTS, False, ["DCGAN", "DCGAN"]),
        (DataKind.IMAGES, NO_PARTS, True, ["DCGAN", "RESIDUAL_CLASSIFIER"]),
        (DataKind.VECTORS, NO_PARTS, True, ["MLP", "MLP"]),
        (DataKind.VECTORS, CUSTOM_GENERATOR, False, ["CUSTOM", "MLP"]),
        (DataKind.IMAGES, CUSTOM_DISCRIMINATOR, True, ["DCGAN", "CUSTOM"]),
    ],
)
def test_architectures_follow_the_kind_and_the_parts(kind, parts, residual_trunk, expected_names):
    configs = build_network_configs(kind, parts, residual_trunk=residual_trunk)
    expected = [ArchitectureName[name] for name in expected_names]
    assert [config.architecture for config in configs] == expected


def test_discriminator_width_and_depth_default_to_the_generators():
    _, config = build_network_configs(width=5, depth=2)
    assert (config.width, config.depth) == (5, 2)
    configs = build_network_configs(width=5, depth=2, discriminator_width=7, discriminator_depth=3)
    assert [(config.width, config.depth) for config in configs] == [(5, 2), (7, 3)]


@pytest.mark.parametrize(("parts", "expected"), [(NO_PARTS, False), (CUSTOM_DISCRIMINATOR, True)])
def test_only_custom_discriminator_ignores_share_discriminators(parts, expected):
    _, config = build_network_configs(parts=parts, share_discriminators=False)
    assert config.share_trunk is expected


@pytest.mark.parametrize(
    ("latent_prior", "distribution", "uses_kernel_density"),
    [("laplace", "laplace", False), ("reversal", "normal", True)],
)
def test_latent_config_separates_reversal_from_the_distribution(
    latent_prior, distribution, uses_kernel_density
):
    config, _ = build_network_configs(latent_prior=latent_prior, latent_size=5, latent_bits=2)
    assert (config.latent.distribution, config.latent.uses_kernel_density) == (
        distribution,
        uses_kernel_density,
    )
    assert (config.latent.size, config.latent.binary_size) == (7, 2)


@pytest.mark.parametrize(
    ("kind", "flip", "ramp_epochs"), [(DataKind.IMAGES, True, 9), (DataKind.VECTORS, False, 0)]
)
def test_augmentation_config_is_enabled_only_for_images(kind, flip, ramp_epochs):
    config = Config(flip=True, distort_epochs=9, batch_size=10, inner_steps=2)
    augmentation = build_augmentation_config(config, kind, example_count=80)
    assert (augmentation.flip, augmentation.ramp_epochs) == (flip, ramp_epochs)
    assert augmentation.epochs_per_step == 0.25
