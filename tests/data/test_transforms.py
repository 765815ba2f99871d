import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from probgan_tf.data.transforms import ImageTransform, VectorTransform


@given(
    arrays(np.float64, (7, 3), elements=st.integers(-100, 100)),
    arrays(np.float64, 3, elements=st.sampled_from([1e-9, 0.1, 1e9])),
)
def test_vector_transform_standardises_and_round_trips(values, column_scales):
    examples = (values + 1000) * column_scales
    transform = VectorTransform.fit(examples)
    normalized = transform.transform(examples)
    np.testing.assert_allclose(normalized.mean(0), 0, atol=1e-5)
    np.testing.assert_allclose(normalized.std(0), np.ptp(values, axis=0) > 0, atol=1e-5)
    np.testing.assert_allclose(transform.inverse_transform(normalized), examples, rtol=1e-6)


def test_image_transform_round_trips_every_pixel_value():
    pixels = np.arange(256, dtype=np.uint8).reshape(1, 16, 16, 1)
    transform = ImageTransform.fit(pixels)
    normalized = transform.transform(pixels)
    assert (normalized.min(), normalized.max()) == (-1, 1)
    np.testing.assert_array_equal(transform.inverse_transform(normalized), pixels, strict=True)
