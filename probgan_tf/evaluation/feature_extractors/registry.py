"""Maps each feature extractor's name to its loader."""

from pathlib import Path

from probgan_tf.config.choices import FeatureExtractorName
from probgan_tf.evaluation.feature_extractors.base import FeatureExtractor
from probgan_tf.evaluation.feature_extractors.dinov2 import load_dinov2
from probgan_tf.evaluation.feature_extractors.inception import load_inception
from probgan_tf.evaluation.feature_extractors.inception_torchvision import (
    load_inception_torchvision,
)
from probgan_tf.evaluation.feature_extractors.resnet18 import load_resnet18
from probgan_tf.storage.files import PathLike

LOADERS = {
    FeatureExtractorName.INCEPTION: load_inception,
    FeatureExtractorName.INCEPTION_TORCHVISION: load_inception_torchvision,
    FeatureExtractorName.DINOV2: load_dinov2,
    FeatureExtractorName.RESNET18: load_resnet18,
}


def load_feature_extractor(name: str, weights_path: PathLike = "") -> FeatureExtractor:
    """Loads the extractor `name` from `weights_path`, or if that is empty, from a cached download.

    Raises:
        FeatureError: If the download fails, or the file has other content.
    """
    load_extractor = LOADERS[FeatureExtractorName(name)]
    return load_extractor(Path(weights_path).expanduser() if weights_path else None)
