import hashlib
import os
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from helpers import make_images

from probgan_tf.errors import FeatureError
from probgan_tf.evaluation.feature_extractors import inception_torchvision
from probgan_tf.evaluation.feature_extractors.registry import load_feature_extractor

# From timm 1.1.0 on PyTorch 2.16: columns, their values, and row norms.
TIMM_FEATURES = (
    [446, 661, 1058, 2022],
    [[2.85162, 4.04862, 5.51683, 2.69562], [2.85018, 3.67976, 4.64012, 2.74388]],
    [24.806858, 25.169907],
)
TIMM_LOGITS = (
    [741, 772, 885, 906],
    [[6.46510, 8.56175, 6.66148, 8.48361], [8.36989, 5.79153, 5.59437, 5.65326]],
    [47.89381, 48.84103],
)


@pytest.mark.slow
@pytest.mark.skipif(not os.environ.get("PROBGAN_TEST_DOWNLOADS"), reason="downloads weights")
def test_features_and_logits_match_timm():
    extractor = load_feature_extractor("inception_torchvision")
    images = make_images(2).repeat(4, 1).repeat(4, 2)
    features = extractor.extract_features([images], len(images), "")
    logits = features @ extractor.class_weights + extractor.class_bias
    for actual, (columns, values, norms) in ((features, TIMM_FEATURES), (logits, TIMM_LOGITS)):
        np.testing.assert_allclose(actual[:, columns], values, rtol=1e-4)
        np.testing.assert_allclose(np.linalg.norm(actual, axis=1), norms, rtol=1e-4)


def test_local_weights_are_loaded_only_with_expected_checksum(offline, monkeypatch):
    path = Path("local.safetensors")
    safetensors.numpy.save_file({"fc.weight": np.ones((3, 5)), "fc.bias": np.ones(3)}, path)
    with pytest.raises(FeatureError, match=r"local\.safetensors.*tv_in1k.*`feature_weights`"):
        load_feature_extractor("inception_torchvision", path)
    checksum = hashlib.sha256(path.read_bytes()).hexdigest()
    monkeypatch.setattr(inception_torchvision, "SHA256", checksum)
    extractor = load_feature_extractor("inception_torchvision", path)
    assert (extractor.checksum, extractor.class_weights.shape) == (checksum, (5, 3))
