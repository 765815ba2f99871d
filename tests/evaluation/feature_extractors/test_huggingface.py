import os
import re
import sys
from pathlib import Path

import httpx2
import huggingface_hub
import numpy as np
import pytest
import safetensors.numpy
from helpers import make_images

from probgan_tf.errors import FeatureError
from probgan_tf.evaluation.feature_extractors.registry import load_feature_extractor

# From timm 1.0.32 and transformers 5.27.1, on PyTorch 2.13: columns, their values, and row norms.
PYTORCH_FEATURES = {
    "dinov2": (
        [111, 196, 235, 375],
        [[-7.10851, 4.89165, -4.93744, -5.52317], [-7.17634, 5.32727, -4.44744, -5.59443]],
        [49.093838, 48.8239],
    ),
    "resnet18": (
        [15, 102, 203, 352],
        [[0.54417, 0.77706, 3.17162, 0.35305], [0.48136, 0.80713, 2.83031, 0.54218]],
        [6.315674, 6.128137],
    ),
}
HUB_EXTRACTOR_NAMES = [*PYTORCH_FEATURES, "inception_torchvision"]


@pytest.mark.slow
@pytest.mark.skipif(not os.environ.get("PROBGAN_TEST_DOWNLOADS"), reason="downloads weights")
@pytest.mark.parametrize("name", PYTORCH_FEATURES)
def test_features_match_pytorch(name):
    columns, expected_values, expected_norms = PYTORCH_FEATURES[name]
    images = make_images(2).repeat(4, 1).repeat(4, 2)
    features = load_feature_extractor(name).extract_features([images], len(images), "")
    np.testing.assert_allclose(features[:, columns], expected_values, rtol=2e-4)
    np.testing.assert_allclose(np.linalg.norm(features, axis=1), expected_norms, rtol=1e-4)


@pytest.mark.parametrize("name", HUB_EXTRACTOR_NAMES)
@pytest.mark.parametrize(
    "content", [b"text", safetensors.numpy.save({"other": np.zeros(1)})], ids=["text", "other"]
)
def test_invalid_weights_file_is_rejected(name, content):
    Path("invalid.safetensors").write_bytes(content)
    with pytest.raises(FeatureError, match=rf"invalid\.safetensors.*{name}.*`feature_weights`"):
        load_feature_extractor(name, "invalid.safetensors")


@pytest.mark.parametrize("package", ["safetensors", "huggingface_hub"])
def test_missing_package_error_names_extra(package, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(FeatureError, match=rf"{package}.*\[features\]"):
        load_feature_extractor("resnet18")


def test_offline_error_names_feature_weights(offline, monkeypatch):
    huggingface_hub.close_session()  # an earlier download's connection would still work
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", "empty")
    monkeypatch.setattr("time.sleep", lambda _: None)  # between the client's retries
    with pytest.raises(FeatureError, match="`feature_weights`"):
        load_feature_extractor("dinov2")


@pytest.mark.parametrize("name", HUB_EXTRACTOR_NAMES)
def test_download_pins_revision_and_reports_timeout(name, monkeypatch):
    revisions = []

    def raise_timeout(*_, revision):
        revisions.append(revision)
        raise httpx2.ReadTimeout("timed out")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", raise_timeout)
    with pytest.raises(FeatureError, match=r"(?s)timed out.*`feature_weights`"):
        load_feature_extractor(name)
    (revision,) = revisions
    assert re.fullmatch("[0-9a-f]{40}", revision)
