import dataclasses
from pathlib import Path

import numpy as np
import pytest
from helpers import make_dataset, make_images

from probgan_tf.evaluation.feature_extractors.registry import load_feature_extractor
from probgan_tf.evaluation.reference import Reference


def test_subset_of_sorted_dataset_is_drawn_from_all_rows():
    reference = Reference(make_dataset(np.arange(10_000.0)[:, None]), None, 1000)
    assert (reference.features.mean(), reference.features.std()) == pytest.approx((0, 1), abs=0.1)


def test_features_are_cached_by_content_checksum_and_preprocessing(tiny_inception):
    extractor, embedded_batch_sizes = load_feature_extractor("inception"), tiny_inception

    def is_cache_hit(images, **extractor_fields):
        embedded_batch_sizes.clear()
        modified_extractor = dataclasses.replace(extractor, **extractor_fields)
        features = Reference(make_dataset(images), modified_extractor, len(images)).features
        is_hit = not embedded_batch_sizes
        np.testing.assert_allclose(features, extractor.embed_images(images), atol=1e-6)
        return is_hit

    images = make_images(8)
    assert not is_cache_hit(images)
    assert is_cache_hit(images.copy())
    next(Path(".cache").rglob("*.npz")).write_bytes(b"corrupt")
    assert not is_cache_hit(images)
    assert not is_cache_hit(images, checksum="other")
    assert not is_cache_hit(images, preprocessing="other")
    assert not is_cache_hit(images.reshape(8, 4, 16, 3))
    for value in range(6):
        images[-1, -1, -1, -1] = value
        assert not is_cache_hit(images)
    assert len(list(Path(".cache").rglob("*.npz"))) == 8  # two of the ten were evicted
