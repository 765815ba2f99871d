"""The experiments of ProbGAN (He et al., 2019) and of Aziere et al.

Each writes its measurements as JSON, and builds its report from that JSON alone.
"""

import enum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from probgan_tf.experiments.experiment import Experiment


class Scale(enum.StrEnum):
    """The compute budget of an experiment."""

    SMOKE = "smoke"
    CPU = "cpu"
    PAPER = "paper"


class ExperimentName(enum.StrEnum):
    """The keys of `registry.EXPERIMENTS`, in the order of the results page."""

    CATEGORICAL = "categorical"
    SYNTHETIC = "synthetic"
    SYNTHETIC_DEFAULTS = "synthetic_defaults"
    IMAGES = "images"
    LATENT_PRIOR = "latent_prior"
    WEIGHT_PRIOR = "weight_prior"
    REVERSAL = "reversal"
    DEPTH = "depth"
    WIDTH = "width"
    CIFAR100 = "cifar100"
    LABELS = "labels"
    CIFAR10 = "cifar10"
    FASHION = "fashion"


SCALES = tuple(scale.value for scale in Scale)
NAMES = tuple(name.value for name in ExperimentName)


def get_experiment(name: str) -> Experiment:
    """Returns the experiment called `name`, one of `NAMES`. This imports TensorFlow."""
    from probgan_tf.experiments.registry import EXPERIMENTS

    return EXPERIMENTS[ExperimentName(name)]
