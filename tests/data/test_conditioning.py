import numpy as np
import pytest
from helpers import make_dataset, make_vectors
from hypothesis import given
from hypothesis import strategies as st

from probgan_tf.config.components import BatchConfig
from probgan_tf.config.schema import Config
from probgan_tf.data.batching import BatchLoader
from probgan_tf.data.conditioning import build_conditioning, find_class_index
from probgan_tf.errors import ConfigError, DataError


@given(st.lists(st.integers(0, 20), min_size=2).filter(lambda labels: len(set(labels)) > 1))
def test_batches_and_frequencies_match_the_labels(labels):
    labels, config = np.array(labels), Config(conditional=True, batch_size=8, inner_steps=2)
    dataset = make_dataset(labels[:, None].astype(float), labels)
    conditioning = build_conditioning(config, dataset)
    values = conditioning.classes.values
    assert conditioning.frequencies == pytest.approx([np.mean(labels == value) for value in values])
    assert values[find_class_index(conditioning, labels[0])] == labels[0]
    batch = BatchLoader(dataset, BatchConfig.from_config(config)).get_batch(3)
    examples = dataset.transform.inverse_transform(batch.examples)
    np.testing.assert_allclose(examples[..., 0], values[batch.labels], atol=1e-4)


@pytest.mark.parametrize(
    ("labels", "settings", "error_type", "message"),
    [
        (None, {}, DataError, "needs labels, but the data has none"),
        ([0, 1, -1], {}, DataError, "1 of 3 have none. The first is at index 2"),
        ([4, 4, 4], {}, DataError, "the data's labels have 1"),
        ([0, 1, 1], {"num_labels": 2}, ConfigError, "`num_labels`. Omit one"),
        ([0, 1, 1], {"latent_prior": "reversal"}, ConfigError, "Choose another `latent_prior`"),
    ],
)
def test_unsupported_data_or_settings_raise(labels, settings, error_type, message):
    dataset = make_dataset(make_vectors(3), labels and np.array(labels))
    with pytest.raises(error_type, match=message):
        build_conditioning(Config(conditional=True, **settings), dataset)


def test_unknown_class_lists_only_the_closest_of_many_names():
    names = tuple(f"class_{index}" for index in range(500))
    dataset = make_dataset(make_vectors(500), np.arange(500), class_names=names)
    with pytest.raises(ConfigError, match="The closest names are class_123,") as info:
        find_class_index(build_conditioning(Config(conditional=True), dataset), "class123")
    assert len(str(info.value)) < 400
