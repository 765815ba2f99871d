import itertools

import numpy as np
import pytest
from helpers import make_images
from hypothesis import given
from hypothesis import strategies as st

from probgan_tf.config.choices import DataKind
from probgan_tf.data.dataset import ModelInput, PixelRange
from probgan_tf.data.readers.arrays import read_array
from probgan_tf.errors import DataError

PIXELS = make_images(6)
ENCODINGS = {
    "uint8": PIXELS,
    "int16": PIXELS.astype("i2"),
    "byte": PIXELS.astype("f4"),
    "unit": PIXELS / 255,
    "signed": PIXELS / 127.5 - 1,
}


def read_for_prediction(examples, training_range=PixelRange.BYTE):
    model_input = ModelInput(DataKind.IMAGES, (8, 8, 3), training_range)
    return read_array(examples, model_input=model_input).examples


def read_or_none(read_images, *arguments):
    try:
        return read_images(*arguments)
    except DataError:
        return None


@given(
    st.sampled_from(["unit", "signed", "byte"]),
    st.integers(0, PIXELS.size - 1),
    st.floats(-2, 3) | st.floats(-1000, 1000),
)
def test_single_outlier_never_changes_the_other_pixels(encoding, index, value):
    changed = ENCODINGS[encoding].copy()
    changed.flat[index] = value
    dataset = read_or_none(read_array, changed)
    if -1 <= value <= 2:
        assert dataset is not None
    if dataset is not None:
        np.testing.assert_array_equal(np.delete(dataset.examples, index), np.delete(PIXELS, index))


@pytest.mark.parametrize(
    ("majority", "minority"),
    [
        (ENCODINGS["unit"], ENCODINGS["byte"]),
        (ENCODINGS["byte"], ENCODINGS["unit"]),
        (ENCODINGS["unit"], ENCODINGS["signed"]),
        (PIXELS // 128, PIXELS),
    ],
)
def test_image_on_another_scale_is_rejected_by_index(majority, minority):
    with pytest.raises(DataError, match="image 6"):
        read_array(np.concatenate([majority, minority[:1]]))


def test_standardised_images_are_rejected_despite_one_large_value():
    standardised = np.abs(PIXELS / 50 - 2)
    standardised.flat[0] = 20
    for read_images in (read_array, read_for_prediction):
        with pytest.raises(DataError, match=r"pixel range.*max=20"):
            read_images(standardised)


@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_sparse_and_blank_images_keep_their_range(dtype):
    sparse = np.zeros((500, 8, 8, 1), np.uint8)
    sparse[::50, 3, 3] = 200
    np.testing.assert_array_equal(read_array(sparse.astype(dtype)).examples, sparse)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_prediction_reads_every_encoding(encoding):
    np.testing.assert_array_equal(read_for_prediction(ENCODINGS[encoding]), PIXELS)


IMAGE_POOL = [
    *(encoded[0] for encoded in ENCODINGS.values()),
    np.zeros((8, 8, 3)),
    np.ones((8, 8, 3)),
    np.abs(ENCODINGS["signed"][1]),
    np.where(np.arange(192).reshape(8, 8, 3) == 0, -0.3, ENCODINGS["unit"][2]),
]


@pytest.mark.parametrize("training_range", PixelRange)
def test_prediction_input_never_depends_on_its_batch(training_range):
    for image, other_image in itertools.product(IMAGE_POOL, repeat=2):
        batch = np.array([image, other_image], np.float32)
        batch_result = read_or_none(read_for_prediction, batch, training_range)
        single_result = read_or_none(read_for_prediction, batch[:1], training_range)
        if batch_result is not None:
            np.testing.assert_array_equal(batch_result[:1], single_result)


@pytest.mark.parametrize("training_range", [PixelRange.BYTE, PixelRange.UNIT, PixelRange.SIGNED])
def test_uint8_is_always_0_to_255_at_prediction(training_range):
    binary = PIXELS // 128
    np.testing.assert_array_equal(read_for_prediction(binary, training_range), binary)


def test_run_trained_on_binary_integers_requires_bool():
    binary = PIXELS // 128
    with pytest.raises(DataError, match="to bool"):
        read_for_prediction(binary, read_array(binary).pixel_range)
    np.testing.assert_array_equal(read_for_prediction(binary > 0, PixelRange.BINARY), 255 * binary)


def test_run_with_an_unrecorded_range_rejects_binary_integers():
    with pytest.raises(DataError, match="bool"):
        read_for_prediction(PIXELS // 128, PixelRange.UNKNOWN)
    np.testing.assert_array_equal(read_for_prediction(PIXELS, PixelRange.UNKNOWN), PIXELS)


def test_bright_signed_image_is_recognised_by_a_few_dark_pixels():
    bright = np.full((1, 8, 8, 3), 220, np.uint8)
    bright.flat[:2] = 60
    np.testing.assert_array_equal(read_for_prediction(bright / 127.5 - 1), bright)
