import dataclasses

import numpy as np
import pytest
from helpers import make_dataset, make_images, make_vectors

from probgan_tf.evaluation.feature_extractors.registry import load_feature_extractor
from probgan_tf.evaluation.metrics.distances import Gaussian
from probgan_tf.evaluation.reference import Reference
from probgan_tf.evaluation.sample_stream import SampleStream
from probgan_tf.evaluation.scoring import compute_metrics, compute_metrics_from_statistics


def compute_scores(samples, real_examples, extractor=None, generator_count=0):
    stream = SampleStream.from_dataset(make_dataset(samples), np.arange(len(samples)))
    stream = dataclasses.replace(stream, generator_count=generator_count)
    reference = Reference(make_dataset(real_examples), extractor, len(real_examples))
    return compute_metrics(stream, reference)[0]


def test_collapsed_generator_is_flagged_with_high_distance_and_low_coverage(tiny_inception):
    samples = make_images(600, seed=1)
    samples[1::3] = 100 + samples[1::3] // 32
    extractor = load_feature_extractor("inception")
    generators = compute_scores(samples, make_images(600), extractor, generator_count=3).generators
    assert [generator.collapsed for generator in generators] == [False, True, False]
    diverse, collapsed, _ = generators
    assert diverse.spread == pytest.approx(3**-0.5, rel=0.02)  # uniform on [-1, 1]
    assert collapsed.frechet_distance > 10 * diverse.frechet_distance
    assert collapsed.coverage_share < 0.1
    assert sum(generator.coverage_share for generator in generators) == pytest.approx(1)


def test_vectors_are_compared_after_reference_standardisation():
    samples, real_examples = make_vectors(2000, seed=1) + 1, make_vectors(2000)
    scores = compute_scores(samples, real_examples)
    column_scales = np.array([1e-6, 1, 1e6])
    rescaled_scores = compute_scores(samples * column_scales, real_examples * column_scales)
    assert scores.frechet_distance == pytest.approx(3, rel=0.1)  # three means shifted by 1
    assert rescaled_scores.frechet_distance == pytest.approx(scores.frechet_distance, rel=1e-4)
    assert (scores.inception_score, scores.selection_score) == (None, -scores.frechet_distance)


def test_dropped_mode_lowers_recall_but_not_precision():
    real_examples = make_vectors(2000)
    real_examples[::2] += 50
    scores = compute_scores(make_vectors(2000, seed=1), real_examples)
    assert scores.precision > 0.95
    assert (scores.recall, scores.coverage) == pytest.approx((0.5, 0.5), abs=0.03)


def test_few_identical_images_get_bias_notes(tiny_inception):
    samples = make_images(1).repeat(4, axis=0)
    scores = compute_scores(samples, make_images(100), load_feature_extractor("inception"))
    assert 0 < scores.frechet_distance < np.inf
    assert (scores.precision, scores.inception_score) == (None, pytest.approx(1))
    assert scores.selection_score == pytest.approx(1 - 0.1 * scores.frechet_distance)
    rank_note, duplicates_note, reference_count_note = scores.notes
    assert "4 samples" in rank_note and "16 features" in rank_note
    assert "1 of the 4 samples" in duplicates_note
    assert "100 reference examples" in reference_count_note


def test_inception_score_applies_class_bias(tiny_inception):
    extractor, images = load_feature_extractor("inception"), make_images(40)
    assert compute_scores(images, images, extractor).inception_score > 1.5
    # With this bias, every image has the same predicted class.
    extractor = dataclasses.replace(extractor, class_bias=200 * np.eye(7)[0])
    assert compute_scores(images, images, extractor).inception_score == pytest.approx(1)


@pytest.mark.parametrize("name", ["inception", "inception_torchvision"])
def test_only_torchvision_metrics_get_comparability_notes(name, tiny_inception):
    extractor = dataclasses.replace(load_feature_extractor("inception"), name=name)
    images, is_torchvision = make_images(), name == "inception_torchvision"
    assert (
        "not comparable" in compute_scores(images, images, extractor).notes[0]
    ) == is_torchvision
    stream = SampleStream.from_dataset(make_dataset(images), np.arange(len(images)))
    statistics = Gaussian(np.zeros(16), np.eye(16))
    notes = compute_metrics_from_statistics(stream, statistics, extractor).notes
    assert ("not comparable" in notes[0]) == ("meaningless" in notes[-1]) == is_torchvision
