import numpy as np
import pytest
from helpers import make_blobs, make_dataset, make_stripes, make_vectors
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from sklearn.datasets import make_moons

from probgan_tf.data.labels import select_labelled_subset
from probgan_tf.training.propagation import teacher
from probgan_tf.training.propagation.class_frequencies import (
    align_logits,
    estimate_class_frequencies,
)
from probgan_tf.training.propagation.teacher import Teacher

LABELS = np.arange(240) % 3

pytestmark = pytest.mark.usefixtures("reduce_patch_count")


def fit_teacher(examples, labels, label_count):
    """The teacher's dataset has no labels, so it can read only those of the subset."""
    labelled = select_labelled_subset(make_dataset(examples, labels), label_count, 0)
    return Teacher(make_dataset(examples, None), labelled, 0)


@pytest.mark.parametrize(
    ("examples", "labels", "label_count"),
    [
        pytest.param(make_stripes(), LABELS, 12, id="images"),
        pytest.param(*make_moons(600, noise=0.05, random_state=0), 10, id="not_linear"),
        pytest.param(*make_blobs(), 3, id="one_label_per_class"),
        pytest.param(*make_blobs(), 300, id="all_labels"),
        pytest.param(np.tile(make_blobs(60)[0], 100), LABELS[:60], 9, id="wide"),
        pytest.param(np.eye(3)[LABELS], LABELS, 9, id="duplicates"),
    ],
)
def test_teacher_classifies_separable_examples(examples, labels, label_count):
    logits = fit_teacher(examples, labels, label_count).compute_logits()
    assert np.mean(logits.argmax(axis=1) == labels) > 0.99


def test_teacher_classifies_examples_that_are_not_anchors(monkeypatch):
    monkeypatch.setattr(teacher, "_MAX_UNLABELLED_ANCHORS", 30)
    monkeypatch.setattr(teacher, "_BATCH_SIZE", 70)
    examples, labels = make_blobs()
    logits = fit_teacher(examples, labels, 9).compute_logits()
    np.testing.assert_array_equal(logits.argmax(axis=1), labels)


@pytest.mark.parametrize("examples", [make_vectors(240), np.zeros_like(make_stripes())])
def test_teacher_is_uncertain_if_labels_are_unrelated_to_examples(examples):
    probabilities = special.softmax(fit_teacher(examples, LABELS, 60).compute_logits(), -1)
    assert probabilities.max(axis=1).mean() < 0.45


@pytest.mark.parametrize("minority_count", [50, 500])
def test_teacher_estimates_class_frequencies_from_balanced_labels(minority_count):
    labels = (np.arange(1000) < minority_count).astype(int)
    frequencies = fit_teacher(
        make_vectors(1000) + 2.5 * labels[:, None], labels, 40
    ).class_frequencies
    assert frequencies[1] == pytest.approx(minority_count / 1000, abs=0.04)


@given(st.integers(0, 1000), st.integers(2, 6), st.integers(1, 10))
def test_estimated_frequencies_are_positive_and_sum_to_one(seed, class_count, labels_per_class):
    random, targets = np.random.default_rng(seed), np.arange(class_count).repeat(labels_per_class)
    probabilities = random.dirichlet(np.full(class_count, 0.2), len(targets) + 50)
    frequencies = estimate_class_frequencies(probabilities[50:], targets, probabilities[:50] ** 2)
    assert frequencies.min() > 0
    assert frequencies.sum() == pytest.approx(1)


@given(st.integers(0, 1000), st.integers(2, 6))
def test_aligned_logits_have_the_class_frequencies_as_their_mean(seed, class_count):
    frequencies = np.random.default_rng(seed).dirichlet(np.full(class_count, 2))
    logits = align_logits(2 * make_vectors(200, class_count, seed), frequencies)
    np.testing.assert_allclose(special.softmax(logits, -1).mean(axis=0), frequencies, atol=1e-4)
