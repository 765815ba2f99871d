"""The groups of a checkpoint's array keys. They are the stored format, so they never change."""

import enum
from collections.abc import Mapping


class ArrayGroup(enum.StrEnum):
    SAMPLING_GENERATORS = "ensemble"
    CLASSIFIER = "classifier"
    POSTERIOR_SAMPLES = "posterior"
    CLASSES = "classes"
    LABELLED_SUBSET = "labelled"
    TRANSFORM = "units"
    GROUND_TRUTH = "truth"
    PART_FINGERPRINTS = "parts"
    TRAINABLE_WEIGHTS = "weights"
    NON_TRAINABLE_WEIGHTS = "fixed"
    SAMPLER_SLOTS = "sampler"
    GENERATOR_PRIOR = "prior"
    ANOMALY_DETECTOR = "anomaly"


STEP_KEY = "step"
PROPAGATION_LOGITS_KEY = "hints"
ESTIMATED_FREQUENCIES_KEY = "estimated_frequencies"
CALIBRATION_LOGITS_KEY = "calibration_logits"
TEMPERATURE_KEY = "labelled/temperature"
PIXEL_RANGE_KEY = "labelled/pixel_range"
COLUMN_NAMES_KEY = "labelled/column_names"
LABELLED_HASHES_KEY = "labelled/hashes"
CLASS_FREQUENCIES_KEY = "classes/frequencies"
LABEL_CHECKSUM_KEY = "classes/label_checksum"
INFERENCE_GROUPS = (
    ArrayGroup.SAMPLING_GENERATORS,
    ArrayGroup.CLASSIFIER,
    ArrayGroup.POSTERIOR_SAMPLES,
    ArrayGroup.CLASSES,
    ArrayGroup.LABELLED_SUBSET,
    ArrayGroup.TRANSFORM,
    ArrayGroup.GROUND_TRUTH,
    ArrayGroup.PART_FINGERPRINTS,
    ArrayGroup.ANOMALY_DETECTOR,
)


def add_prefix[Value](prefix: str, values: Mapping[str, Value]) -> dict[str, Value]:
    """Returns `values` under the keys `prefix/NAME`."""
    return {f"{prefix}/{name}": value for name, value in values.items()}


def select_group[Value](values: Mapping[str, Value], prefix: str) -> dict[str, Value]:
    """Returns the `values` under `prefix/`, by the rest of their keys: `add_prefix`'s inverse."""
    return {
        key.removeprefix(f"{prefix}/"): value
        for key, value in values.items()
        if key.startswith(f"{prefix}/")
    }
