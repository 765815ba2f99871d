"""Evaluates samples against the known modes of ProbGAN's Eq. 10."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from probgan_tf.config.schema import Config
from probgan_tf.data.readers.synthetic import SyntheticModes
from probgan_tf.evaluation.metrics.modes import compute_mode_scores, project_onto_modes
from probgan_tf.inference.sampling import SampleGenerator

_PAPER_METRIC_NAMES = ("hit_ratio", "hit_distance", "cover_error")
# ProbGAN's Table 2: those metrics, by method and objective.
PAPER_TABLE_2 = {
    "gan": {
        "mm": (0.86, 22.6, 12.11),
        "ns": (0.85, 23.1, 8.86),
        "wgan": (0.78, 26.7, 7.20),
        "lsgan": (0.74, 23.1, np.inf),
    },
    "mgan": {
        "mm": (0.82, 24.2, 5.46),
        "ns": (0.84, 25.5, 6.31),
        "wgan": (0.67, 31.7, 5.00),
        "lsgan": (0.81, 23.6, np.inf),
    },
    "bgan": {
        "mm": (1.0, 5.5, np.inf),
        "ns": (1.0, 6.4, 1.76),
        "wgan": (1.0, 12.1, 4.32),
        "lsgan": (1.0, 6.3, 1.80),
    },
    "probgan_gma": {
        "mm": (1.0, 7.4, 1.84),
        "ns": (1.0, 7.7, 1.73),
        "wgan": (1.0, 15.5, 3.01),
        "lsgan": (1.0, 5.3, 1.79),
    },
    "probgan_psa": {
        "mm": (1.0, 5.8, 1.75),
        "ns": (1.0, 6.4, 1.75),
        "wgan": (1.0, 12.5, 2.28),
        "lsgan": (1.0, 6.4, 1.74),
    },
}
# Where Table 2's cover error is infinite, its brackets give the mean over the covered modes.
PAPER_BRACKETED_COVER_ERRORS = {
    ("gan", "lsgan"): 12.07,
    ("mgan", "lsgan"): 4.25,
    ("bgan", "mm"): 1.73,
}


def get_paper_metrics(method: str, objective: str) -> dict[str, float]:
    """Returns Table 2's values by the field names of `ModeScores`: none for a custom objective."""
    if objective not in PAPER_TABLE_2[method]:
        return {}
    metrics = dict(zip(_PAPER_METRIC_NAMES, PAPER_TABLE_2[method][objective], strict=True))
    covered_error = PAPER_BRACKETED_COVER_ERRORS.get((method, objective), metrics["cover_error"])
    return metrics | {"cover_error_of_covered": covered_error}


def compute_mode_metrics_with_baselines(
    sample_generator: SampleGenerator,
    config: Config,
    ground_truth: Mapping[str, np.ndarray],
    num: int,
    seed: int,
) -> dict[str, Any]:
    """Returns the mode metrics of `num` samples drawn with `seed`, and two baselines.

    "real_data" holds the metrics of as many new examples from `ground_truth`. "paper" holds Table
    2's values for the method and objective of `config`, and is empty for a custom objective.
    """

    def compute_mode_metrics(examples: np.ndarray) -> dict[str, float]:
        return dataclasses.asdict(compute_mode_scores(project_onto_modes(examples, **ground_truth)))

    real_examples = SyntheticModes(**ground_truth).sample(num, np.random.default_rng([seed, num]))
    return {
        **compute_mode_metrics(sample_generator.sample(num, seed).examples),
        "real_data": compute_mode_metrics(real_examples),
        "paper": get_paper_metrics(config.method, config.objective),
    }
