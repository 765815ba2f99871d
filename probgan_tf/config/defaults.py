"""Defaults that depend on the kind of data, the task, the method and the dataset."""

import math
from collections.abc import Mapping
from typing import Any

_MAX_TABLE_STEPS = 20_000

# It has the structure of a preset: a section applies when the run matches its name.
DEFAULTS: Mapping[str, Any] = {
    "vectors": {
        "width": 64,
        "depth": 2,
        "discriminator_width": 128,
        "discriminator_depth": 3,
        "latent_size": 10,
        "latent_bits": 4,
        "share_generators": False,
        "input_gain": 3.0,
        "output_gain": 0.01,
        "learning_rate": 1e-3,
        "decay_share": 0.7,
        "beta1": 0.5,
        "noise": 2e-4,
        "psa_weight": 0.1,
        "batch_size": 128,
        "fakes_per_generator": 16,
        "instance_noise": 3.0,
        "average_decay": 0.995,
        "steps": 60_000,
        "checkpoint_every": 5000,
        "log_every": 250,
        "sample_every": 5000,
        "classifier": {"label_weight": 20.0, "distillation": 200.0},
        # A generator that saturated discriminators reject gets no minimax gradient, and never
        # returns to its mode. The R1 penalty prevents that, but it flattens class logits.
        "mm": {"r1_weight": 10.0, "classifier": {"r1_weight": 0.0}},
    },
    # The vectors section applies to tables too, before this one.
    "tables": {
        "likelihood_weight": 30.0,
        "kernel_precision": 1.0,
        "r1_weight": 30.0,
        "width": 128,
        "discriminator_depth": 2,
        "latent_size": 4,
        "latent_bits": 0,
        "share_generators": True,
        "input_gain": 1.0,
        "learning_rate": 1e-3,
        "generator_pace": 25.0,
        "beta1": 0.9,
        "beta2": 0.999,  # a shorter memory lowers a rare category's logit between its rows
        "batch_size": 240,
        "fakes_per_generator": 8,
        "instance_noise": 0.0,
        "average_decay": 0.99,
        "precision": "float32",
        # R1 flattens the class logits. Only the discriminators get a higher learning rate.
        "classifier": {"r1_weight": 0.0, "learning_rate": 4e-3, "generator_pace": 6.25},
    },
    "images": {
        "architecture": "residual",
        "distort_epochs": 100,
        "residual": {
            "width": 64,
            "max_start_size": 5,
            "latent_size": 64,
            "share_modulation": True,
            "r1_weight": 0.03,
            "learning_rate": 2e-3,
            "generator_pace": 2.0,
            "weight_decay": 0.05,
            "decay_share": 0.5,
            "batch_size": 32,
            "fakes_per_generator": 4,
        },
        "dcgan": {
            "modulate": True,
            "smooth_upsampling": True,
            "pool_features": True,
            "patch_colouring": 0.3,
            "full_rate_inputs": 1024,
        },
        # The minimax gradient vanishes when a discriminator saturates, as it can early on.
        "mm": {"instance_noise": 1.0},
        "classifier": {
            "architecture": "dcgan",
            # Its trunk needs these two values even if `init_from` selects residual generators.
            "full_rate_inputs": 1024,
            "r1_weight": 0.0,
            "label_weight": 20.0,
            "consistency": 20.0,
            "propagation": 3.0,
            "propagation_share": 1.0,
            "rotation": 10.0,
            "feature_matching": 30.0,
            "distort_epochs": 1,
            "strong_distortion": True,
            "residual_trunk": True,
            "batch_size": 96,
            "fakes_per_generator": 4,
            "learning_rate": 5e-3,
            "generator_pace": 0.2,  # at the full learning rate, generators can saturate
            "beta1": 0.9,
            "discriminator_weight_decay": 0.1,
            "posterior_samples": 2,  # each is a pass in prediction, and more add no accuracy
            "decay_share": 0.5,
            "baseline": {"learning_rate": 2e-3},
        },
    },
    "gan": {"num_discriminators": 1},
    "mgan": {"num_discriminators": 1},
    # Flipped digits and text are not valid examples, so only photographs are flipped.
    "cifar10": {"flip": True},
    "cifar100": {"flip": True},
    "stl10": {"flip": True, "image_size": 48},
    "imagenet32": {"flip": True},
}


def compute_table_defaults(row_count: int) -> dict[str, Any]:
    """Returns the defaults that depend on a table's size, so that few rows are not memorised."""
    root = math.sqrt(row_count)
    return {
        "steps": min(_MAX_TABLE_STEPS, 50 * math.ceil(root / 2)),
        "weight_decay": min(1.0, round(8 / root, 3)),
    }
