"""The feature extractor of FID and IS with torchvision's Inception-v3 weights."""

import functools
from pathlib import Path

from probgan_tf.config.choices import FeatureExtractorName
from probgan_tf.evaluation.feature_extractors import inception_v3
from probgan_tf.evaluation.feature_extractors.base import FeatureExtractor, trace_forward
from probgan_tf.evaluation.feature_extractors.huggingface import Weights, load_hub_model

SHA256 = "9c452c63a67fd03a38a78c401ba12d4be0e926df63c93403de3a29f6df20fefb"  # of the weights file
_NAME = FeatureExtractorName.INCEPTION_TORCHVISION.value
_REPOSITORY = "timm/inception_v3.tv_in1k"
_REVISION = "393d84cc85c467d8fbc0dc81a65c04e87a32572c"


def load_inception_torchvision(weights_path: Path | None) -> FeatureExtractor:
    """Loads the extractor from `weights_path`, or from a download. See `load_hub_model`."""
    weights = load_weights(weights_path)
    class_weights = weights["fc.weight"].T
    return FeatureExtractor(
        _NAME,
        SHA256,
        f"bilinear to {inception_v3.INPUT_SIZE} px with half-pixel centres, pixels in [-1, 1]",
        len(class_weights),
        trace_forward(functools.partial(inception_v3.compute_features, weights)),
        class_weights,
        weights["fc.bias"],
    )


def load_weights(weights_path: Path | None = None) -> Weights:
    """Returns the weights for `inception_v3.compute_features`. See `load_hub_model`."""
    return load_hub_model(_NAME, _REPOSITORY, _REVISION, _verify_weights, weights_path)


def _verify_weights(weights: Weights, checksum: str) -> Weights:
    # timm's other Inception-v3 weights have the same names and shapes, but give other metrics.
    if checksum != SHA256:
        raise ValueError(f"The file has the SHA-256 {checksum}. Expected {SHA256}.")
    return weights
