"""The printed names of the metrics, which depend on the feature extractor."""

from typing import NamedTuple

from probgan_tf.config.choices import FeatureExtractorName


class MetricLabels(NamedTuple):
    frechet_distance: str
    inception_score: str
    kernel_distance: str


def get_metric_labels(features: str) -> MetricLabels:
    """Returns the labels for the extractor `features`. Only the official graph gets a bare FID."""
    match features:
        case FeatureExtractorName.INCEPTION:
            return MetricLabels("FID", "IS", "KID")
        case FeatureExtractorName.INCEPTION_TORCHVISION:
            return MetricLabels("FID (torchvision)", "IS (torchvision)", "KID (torchvision)")
    return MetricLabels("Fréchet distance", "IS", "kernel distance")
