from pathlib import Path

import numpy as np
import pytest
from helpers import make_images, make_vectors
from PIL import Image

from probgan_tf.config.choices import DataKind
from probgan_tf.config.schema import Config
from probgan_tf.data.dataset import ModelInput
from probgan_tf.data.loading import read_dataset, read_model_inputs
from probgan_tf.data.splits import DataUse
from probgan_tf.errors import DataError


def read_prediction_inputs(source, model_shape):
    kind = DataKind.VECTORS if len(model_shape) == 1 else DataKind.IMAGES
    return read_model_inputs(source, ModelInput(kind, model_shape), Config(), DataUse.PREDICT)


def test_read_dataset_lists_valid_names_for_an_unknown_one():
    with pytest.raises(DataError, match=r"'cifar-10'.*'cifar10'.*fashion_mnist"):
        read_dataset("cifar-10")


@pytest.mark.parametrize(
    ("source", "pattern"),
    [
        ([[1, 2], [3]], "one shape"),
        ((make_vectors(40), [0]), r"`labels` has shape \(1,\).*40 examples"),
        ((make_vectors(1), [0], [0]), "tuple of 3"),
    ],
)
def test_read_dataset_rejects_invalid_in_memory_data(source, pattern):
    with pytest.raises(DataError, match=pattern):
        read_dataset(source)


@pytest.mark.parametrize(
    ("model_shape", "input_shape", "expected_count"),
    [
        ((8, 8, 3), (3, 8, 8), 1),
        ((8, 8, 3), (8, 8, 3), 1),
        ((8, 8, 3), (8, 8), 1),
        ((8, 8, 3), (5, 8, 8), 5),
        ((8, 8, 1), (3, 8, 8), 3),
        ((5,), (5,), 1),
        ((1,), (5,), 5),
    ],
)
def test_read_model_inputs_adds_a_missing_batch_axis(model_shape, input_shape, expected_count):
    dataset = read_prediction_inputs(np.full(input_shape, 9, np.uint8), model_shape)
    assert dataset.examples.shape == (expected_count, *model_shape)


def test_list_of_three_greyscale_images_is_a_batch():
    dataset = read_prediction_inputs(list(make_images(3)[..., 0]), (8, 8, 3))
    assert len(dataset.examples) == 3


def test_prediction_inputs_and_subsets_are_not_cached():
    images = make_images(3)
    Path("photos").mkdir()
    for index, image in enumerate(images):
        Image.fromarray(image).save(f"photos/{index}.png")
    np.testing.assert_array_equal(read_prediction_inputs("photos", (8, 8, 3)).examples, images)
    subset = read_dataset("photos", select_indices=lambda count: np.arange(1, count))
    np.testing.assert_array_equal(subset.examples, images[1:])
    assert not list(Path(".cache").rglob("*.npy"))
    read_dataset("photos")
    assert list(Path(".cache").rglob("*.npy"))


def test_masked_examples_are_excluded_and_masked_labels_are_unlabelled():
    examples = np.ma.masked_equal([[1.0, 2], [-9999, 3], [2, 4], [3, 6]], -9999)
    for source in (examples, list(examples)):
        dataset = read_dataset((source, np.ma.masked_equal([0, 1, 9, 1], 9)))
        assert dataset.examples.tolist() == [[1, 2], [2, 4], [3, 6]]
        assert dataset.labels.tolist() == [0, -1, 1]
        assert "1 of 4 examples" in dataset.notes[0]
    with pytest.raises(DataError, match=r"masked.*row 1"):
        read_prediction_inputs(examples, (2,))
    with pytest.raises(DataError, match=r"3 of 4 .*masked"):
        read_dataset(np.ma.masked_greater(examples, 2))
