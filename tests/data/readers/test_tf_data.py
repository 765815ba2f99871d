import numpy as np
import pytest
import tensorflow as tf
from helpers import make_images, make_vectors

from probgan_tf.data.loading import read_dataset
from probgan_tf.data.readers import tf_data
from probgan_tf.errors import DataError
from probgan_tf.training.setup import resolve_config_and_dataset

from_tensor_slices = tf.data.Dataset.from_tensor_slices
VECTORS = make_vectors()


@pytest.mark.parametrize(
    "examples", [make_images(), make_images(channels=1), make_vectors(24)], ids=np.shape
)
@pytest.mark.parametrize("batch_size", [None, 5])
def test_tf_dataset_gives_its_examples_and_labels(examples, batch_size):
    pipeline = from_tensor_slices((examples, ["a", "b"] * 12))
    dataset = read_dataset(pipeline.batch(batch_size) if batch_size else pipeline)
    np.testing.assert_array_equal(dataset.examples, examples)
    assert (dataset.labels.tolist(), dataset.class_names) == ([0, 1] * 12, ("a", "b"))


def test_shuffled_tf_dataset_gives_deterministic_training_data():
    examples = np.repeat(make_images(6), 2, axis=0)
    pipeline = from_tensor_slices((examples, np.arange(12))).shuffle(12)
    first, second = (resolve_config_and_dataset([], pipeline)[1] for _ in range(2))
    np.testing.assert_array_equal(first.labels, second.labels)
    np.testing.assert_array_equal(first.examples, examples[first.labels])


@pytest.mark.parametrize(
    ("build_pipeline", "pattern"),
    [
        (lambda: from_tensor_slices(VECTORS).repeat(), "infinite"),
        (lambda: from_tensor_slices(VECTORS).repeat().filter(lambda _: True), "100,000 bytes"),
        (lambda: from_tensor_slices(VECTORS).take(0), "empty"),
        (lambda: from_tensor_slices({"x": VECTORS}), "yields {'x'"),
        (lambda: from_tensor_slices(VECTORS).batch(8, drop_remainder=True), r"shape \(8, 3\)"),
        (lambda: from_tensor_slices(np.ones(64)).batch(8), r"shape \(None,\)"),
        (lambda: tf.data.Dataset.range(1, 3).map(lambda size: tf.ones([size, 8, 3])), "one shape"),
    ],
)
def test_unusable_tf_dataset_is_rejected(build_pipeline, pattern, monkeypatch):
    monkeypatch.setattr(tf_data, "MAX_BYTES", 10**5)
    with pytest.raises(DataError, match=pattern):
        read_dataset(build_pipeline())
