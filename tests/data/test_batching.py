import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from probgan_tf.data.batching import EpochSampler


@given(st.integers(1, 30), st.tuples(st.integers(1, 3), st.integers(2, 40)))
def test_epoch_sampler_visits_each_example_once_per_epoch_and_is_stateless(
    example_count, batch_shape
):
    sampler = EpochSampler(example_count, batch_shape, seed=0)
    indices = np.stack([sampler.get_indices(step) for step in range(example_count)])
    assert indices.shape[1:] == batch_shape
    assert (np.sort(indices.reshape(-1, example_count)) == np.arange(example_count)).all()
    resumed_sampler = EpochSampler(example_count, batch_shape, seed=0)
    np.testing.assert_array_equal(resumed_sampler.get_indices(example_count - 1), indices[-1])
