"""Maps each experiment's name to its definition."""

from probgan_tf.experiments import (
    ExperimentName,
    ablations,
    categorical,
    images,
    semi_supervised,
    synthetic,
    synthetic_defaults,
    width,
)
from probgan_tf.experiments.experiment import Experiment

EXPERIMENTS: dict[ExperimentName, Experiment] = {
    ExperimentName.CATEGORICAL: categorical.CATEGORICAL,
    ExperimentName.SYNTHETIC: synthetic.SYNTHETIC,
    ExperimentName.SYNTHETIC_DEFAULTS: synthetic_defaults.SYNTHETIC_DEFAULTS,
    ExperimentName.IMAGES: images.IMAGES,
    ExperimentName.LATENT_PRIOR: ablations.LATENT_PRIOR,
    ExperimentName.WEIGHT_PRIOR: ablations.WEIGHT_PRIOR,
    ExperimentName.REVERSAL: ablations.REVERSAL,
    ExperimentName.DEPTH: ablations.DEPTH,
    ExperimentName.WIDTH: width.WIDTH,
    ExperimentName.CIFAR100: semi_supervised.CIFAR100,
    ExperimentName.LABELS: semi_supervised.LABELS,
    ExperimentName.CIFAR10: semi_supervised.CIFAR10,
    ExperimentName.FASHION: semi_supervised.FASHION,
}
