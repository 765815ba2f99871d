import numpy as np
from helpers import make_images

from probgan_tf.evaluation.plots import find_nearest_by_pixels


def test_pixel_search_finds_near_copies_and_mirrored_copies():
    images = make_images(500)
    samples = np.stack([images[17] // 2 * 2, images[499, :, ::-1]])
    assert find_nearest_by_pixels(samples, images)[:, 0].tolist() == [17, 499]
