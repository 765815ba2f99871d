"""Names every random stream. The values seed stored runs, so they never change."""

import enum


class RngStream(enum.StrEnum):
    """Components of the key that `rng.derive_seed` hashes."""

    LATENTS = "z"
    FAKE = "fake"
    REAL = "real"
    LABELLED = "labelled"
    FLIP = "flip"
    INSTANCE_NOISE = "blur"
    DIFFAUGMENT = "distort"
    GRADIENT_NOISE = "noise"
    GENERATOR = "generator"
    DISCRIMINATOR = "discriminator"
    PENALTY_PAIRING = "partner"
    PENALTY_INTERPOLATION = "mix"
    PENALTY_DISCRIMINATOR = "judge"
    RESERVOIR_READ = "recall"
    RESERVOIR_WRITE = "retain"
    SAMPLING = "sample"
    BATCH_NORM_ESTIMATION = "calibration"
    INTERPOLATION = "interpolation"
    REVERSAL = "reversal"
    ROW_LIKELIHOOD = "rows"
    MIXUP = "mixup"
    KERAS_OPTIMIZER = "optimizer"


# The last entry of a NumPy seed sequence [run seed, epoch or step, tag].
LABELLED_ORDER_TAG = 1
LABELLED_SUBSET_TAG = 2
PATCH_FEATURES_TAG = 3
REVERSAL_TAG = 3  # equal to the one above, which stored runs depend on
ANOMALY_TAG = 4
CALIBRATION_TAG = 5
