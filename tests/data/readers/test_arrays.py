import numpy as np
import pytest
from helpers import make_images

from probgan_tf.data.readers.arrays import read_array

PIXELS = make_images()


@pytest.mark.parametrize(("black", "white"), [(0, 1), (-1, 1), (0, 255)])
def test_read_array_clips_the_overshoot_of_resized_floats(black, white):
    floats = np.select([PIXELS == 0, PIXELS == 255], [-0.05, 1.05], PIXELS / 255)
    np.testing.assert_array_equal(read_array(black + floats * (white - black)).examples, PIXELS)


def test_read_array_adds_a_channel_axis_to_greyscale_and_binary_images():
    np.testing.assert_array_equal(read_array(PIXELS[..., 0]).examples, PIXELS[..., :1])
    for binary in (PIXELS[..., 0] > 127, PIXELS[..., 0] // 128):
        np.testing.assert_array_equal(read_array(binary).examples, PIXELS[..., :1] // 128 * 255)


def test_read_array_centre_crops_and_downsamples_large_images():
    images = np.zeros((2, 100, 300, 3), np.uint8)
    images[:, :, 90:210] = 200
    np.testing.assert_array_equal(read_array(images).examples, np.full((2, 64, 64, 3), 200))
    assert read_array(images, image_size=32).examples.shape == (2, 32, 32, 3)
