from pathlib import Path

import numpy as np
import pytest
from helpers import make_dataset, make_images, make_vectors
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from probgan_tf.config.choices import ALL_LABELS
from probgan_tf.data.labels import select_labelled_subset
from probgan_tf.data.loading import read_dataset
from probgan_tf.errors import ConfigError, DataError


def make_labelled_dataset(labels, class_names=()):
    return make_dataset(make_vectors(len(labels)), np.array(labels), class_names)


def select_subset(labels, num_labels, seed=0, class_names=()):
    return select_labelled_subset(make_labelled_dataset(labels, class_names), num_labels, seed)


@given(st.lists(st.integers(1, 9), min_size=2, max_size=5), st.integers(0, 99), st.data())
def test_labelled_subset_is_balanced_and_a_prefix_of_larger_ones(class_sizes, seed, data):
    labels = np.repeat([-1, *(7 * np.arange(len(class_sizes)))], [4, *class_sizes])
    num_labels = data.draw(st.integers(len(class_sizes), sum(class_sizes)))
    subset = select_subset(labels, num_labels, seed)
    assert len(set(subset.indices)) == num_labels
    np.testing.assert_array_equal(subset.classes.values[subset.targets], labels[subset.indices])
    counts = np.bincount(subset.targets)
    assert np.all((counts >= counts.max() - 1) | (counts == class_sizes))
    all_indices = select_subset(labels, ALL_LABELS, seed).indices
    np.testing.assert_array_equal(subset.indices, all_indices[:num_labels])


def test_labelled_subset_depends_on_the_seed():
    first, second = (set(select_subset(np.arange(40) % 2, 4, seed).indices) for seed in (0, 1))
    assert first != second


@pytest.mark.parametrize(
    ("labels", "num_labels", "error_type", "pattern"),
    [
        ([0, 0, -1], 2, DataError, "labels have 1"),
        ([0, 1, -1], 3, ConfigError, '`num_labels=3`.*`num_labels="all"`'),
        ([0, 1, 2], 2, ConfigError, "`num_labels=2`.*3 to 3"),
    ],
)
def test_labelled_subset_rejects_too_few_classes_or_labels(labels, num_labels, error_type, pattern):
    with pytest.raises(error_type, match=pattern):
        select_subset(labels, num_labels)


@pytest.mark.parametrize(
    ("labels", "class_names", "pattern"),
    [
        ([1, 2, 3], ["cat", "dog", "fox"], "label 3.* 3 `class_names`"),
        ([0, 1, 1], "cat", "label 1.* 1 `class_names`"),
        ([0, 1, 2], ["crane", "dog", "crane"], "'crane'"),
    ],
)
def test_labelled_subset_rejects_missing_or_duplicate_class_names(labels, class_names, pattern):
    np.savez("x.npz", vectors=make_vectors(3), labels=labels, class_names=class_names)
    dataset = read_dataset("x.npz")
    with pytest.raises(DataError, match=pattern):
        select_labelled_subset(dataset, num_labels=3, seed=0)


@pytest.mark.parametrize(
    "labels",
    [
        [1, -1, 0],
        [1, np.nan, 0],
        ["b", "", "a"],
        [b"b", b"Unlabeled", b"a"],
        [[0, 1], [0, 0], [1, 0]],
    ],
    ids=str,
)
def test_missing_label_in_an_npz_is_unlabelled(labels):
    np.savez("x.npz", vectors=make_vectors(3), labels=labels)
    assert read_dataset("x.npz").labels.tolist() == [1, -1, 0]


@pytest.mark.parametrize("column", [["b", None, "a", np.nan], [1, None, 0, np.nan]], ids=str)
def test_missing_label_in_an_object_array_is_unlabelled(column):
    dataset = read_dataset((make_vectors(4), np.array(column, object)))
    assert dataset.labels.tolist() == [1, -1, 0, -1]


def test_unlabelled_subdirectory_is_not_a_class():
    expected = {"cat/x.png": 0, "Unlabelled/x.png": -1, "zebra/x.png": 1}
    for name, pixels in zip(expected, make_images(3), strict=True):
        path = Path("photos", name)
        path.parent.mkdir(parents=True)
        Image.fromarray(pixels).save(path)
    dataset = read_dataset("photos")
    assert dataset.class_names == ("cat", "zebra")
    assert dict(zip(dataset.files, dataset.labels, strict=True)) == expected


def test_class_names_may_be_bytes():
    class_names = [b"cat", "é".encode()]
    np.savez("x.npz", vectors=make_vectors(4), labels=[0, 1, 1, 0], class_names=class_names)
    assert read_dataset("x.npz").class_names == ("cat", "é")


def test_encode_labels_matches_by_name_or_else_by_value():
    classes = select_subset([0, 2, 3], 3, class_names=("a", "b", "c", "d")).classes
    named_dataset = make_labelled_dataset([1, -1, 0], ("c", "d"))
    assert classes.encode_labels(named_dataset).tolist() == [2, -1, 1]
    assert classes.encode_labels(make_labelled_dataset([3, 0])).tolist() == [2, 0]
    with pytest.raises(DataError, match=r"classes \['b'\]"):
        classes.encode_labels(make_labelled_dataset([0], ("b",)))


def test_encode_labels_matches_integers_to_numeric_class_names():
    classes = select_subset([0, 1, 2], 3, class_names=("1", "10", "2")).classes
    assert classes.encode_labels(make_labelled_dataset([2, 10])).tolist() == [2, 1]
