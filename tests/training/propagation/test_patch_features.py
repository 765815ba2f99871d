import numpy as np
import pytest
from helpers import make_images

from probgan_tf.training.propagation import patch_features


@pytest.mark.parametrize(
    ("image_size", "channel_count", "is_first_blank"),
    [(4, 1, True), (7, 3, False), (28, 1, False), (48, 3, True)],
)
def test_patch_features_are_unit_vectors_independent_of_the_batch(
    image_size, channel_count, is_first_blank, monkeypatch
):
    monkeypatch.setattr(patch_features, "_PATCH_COUNT", 2000)
    images = make_images(14, image_size, channel_count)
    if is_first_blank:
        images[0] = 0
    extract_features = patch_features.fit_patch_features(images, np.random.default_rng(0))
    features = extract_features(images)
    np.testing.assert_allclose(np.linalg.norm(features, axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(extract_features(images[:1]), features[:1], atol=2e-3)
