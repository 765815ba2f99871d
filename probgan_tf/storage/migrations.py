"""Upgrades what earlier releases stored."""

from collections.abc import Mapping
from typing import Any

import numpy as np

FORMAT_VERSION = 4

# For each setting added since format 1, the value that reproduces the earlier behaviour.
# Add every new setting here.
_SETTINGS_ADDED_LATER = {
    "detect_splits": False,
    "distort_epochs": 0,
    "strong_distortion": False,
    "latent_prior": "normal",
    "reversal_every": 1000,
    "weight_prior": "auto",
    "num_labels": 0,
    "labels_only": False,
    "labelled_batch_size": 32,
    "label_weight": 1.0,
    "consistency": 0.0,
    "propagation": 0.0,
    "rotation": 0.0,
    "feature_matching": 0.0,
    "latent_bits": 0,
    "residual_trunk": False,
    "modulate": False,
    "smooth_upsampling": False,
    "pool_features": False,
    "patch_colouring": 0.0,
    "generator_pace": 1.0,
    "full_rate_inputs": 0,
    "posterior_samples": 8,
    "posterior_every": 250,
    "burn_in": 0.5,
    "conditional": False,
    "init_from": "",
    "architecture": "dcgan",
    "r1_weight": 0.0,
    "weight_decay": 0.0,
    "max_start_size": 7,
    "share_modulation": False,
    "column_types": "none",
    "label_column": "",
    "likelihood_weight": 0.0,
    "kernel_precision": 0.0,
    "propagation_share": 0.0,
    "distillation": 0.0,
    "calibration_share": 0.0,
    "precondition": False,
    "discriminator_weight_decay": 0.0,
    "flip_predictions": False,
}


def complete_settings(stored_settings: Mapping[str, Any]) -> dict[str, Any]:
    """Returns `stored_settings` with a value for each setting added since they were stored."""
    return _SETTINGS_ADDED_LATER | dict(stored_settings)


def migrate_header(header: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a checkpoint header in the current format, apart from its `format_version`."""
    migrated = dict(header) | {"config": complete_settings(header["config"])}
    if header["format_version"] < 2:
        migrated["networks"] = {}
    if header["format_version"] < 3:
        migrated["data_kind"] = "vectors" if len(header["example_shape"]) == 1 else "images"
        migrated["scalars"] = {}
    if header["format_version"] < 4:
        migrated["is_generators_file"] = False
    return migrated


def migrate_arrays(arrays: Mapping[str, np.ndarray], format_version: int) -> dict[str, np.ndarray]:
    """Returns a checkpoint's `arrays`, or some groups of them, in the current format."""
    if format_version >= 3:
        return dict(arrays)
    # Drop the unused rotation head from the inference groups.
    migrated = {
        key: array
        for key, array in arrays.items()
        if not (key.startswith(("classifier/", "posterior/")) and "/rotation/" in key)
    }
    # A DCGAN trunk's batch-norm statistics were not stored, and training never changes them.
    for key, gamma in arrays.items():
        if key.startswith("weights/trunk/") and key.endswith("/gamma"):
            layer = key.removeprefix("weights/").removesuffix("/gamma")
            migrated.setdefault(f"fixed/{layer}/mean", np.zeros_like(gamma))
            migrated.setdefault(f"fixed/{layer}/variance", np.ones_like(gamma))
    if "labelled/signed_pixels" in migrated:
        is_signed = migrated.pop("labelled/signed_pixels")
        is_binary = migrated.pop("labelled/binary_pixels", None)
        if is_signed:
            pixel_range = "signed"
        elif is_binary is None:
            pixel_range = "unknown"
        else:
            pixel_range = "binary" if is_binary else "byte"
        migrated["labelled/pixel_range"] = np.array(pixel_range)
    return migrated
