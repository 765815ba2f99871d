import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from helpers import make_dataset, make_images, make_vectors

from probgan_tf.config.components import BatchConfig
from probgan_tf.config.schema import Config
from probgan_tf.data import blocks
from probgan_tf.data.batching import BatchLoader
from probgan_tf.data.loading import read_dataset
from probgan_tf.data.readers import array_files
from probgan_tf.errors import DataError

PIXELS = make_images()
ENCODINGS = {
    "nhwc": PIXELS,
    "nchw": PIXELS.transpose(0, 3, 1, 2),
    "fortran": np.asfortranarray(PIXELS),
    "unit": PIXELS / 255,
    "signed": (PIXELS / 127.5 - 1).astype(">f4"),
    "float255": PIXELS.astype(np.float16),
    "int64": PIXELS.astype(np.int64),
    "rgba": np.concatenate([PIXELS, np.full_like(PIXELS[..., :1], 255)], -1),
}


def save_images(path, images):
    if path.endswith(".npy"):
        np.save(path, images)
    else:
        np.savez_compressed(path, images=images)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_layouts_and_pixel_ranges_give_equal_images(encoding):
    for path in ("x.npy", "x.npz"):
        save_images(path, ENCODINGS[encoding])
        dataset = read_dataset(path)
        np.testing.assert_array_equal(dataset.examples, PIXELS, strict=True)
        assert dataset.fingerprint == make_dataset(PIXELS).fingerprint


@pytest.mark.slow
@pytest.mark.parametrize(("path", "dtype"), [("x.npy", "u1"), ("x.npy", "f4"), ("x.npz", "u1")])
def test_large_arrays_stream_from_disk(path, dtype, monkeypatch):
    monkeypatch.setattr(array_files, "_MAX_IN_MEMORY_BYTES", 1 << 20)
    monkeypatch.setattr(blocks, "_VALUES_PER_BLOCK", 1 << 16)
    pixels = np.tile(make_images(8, 32), (500, 1, 1, 1))
    save_images(path, pixels if dtype == "u1" else pixels / np.float32(255))
    tracemalloc.start()
    dataset = read_dataset(path)
    BatchLoader(dataset, BatchConfig.from_config(Config())).get_batch(0)
    fingerprint = dataset.fingerprint
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert fingerprint == make_dataset(pixels).fingerprint
    assert peak_bytes < pixels.nbytes / 3


@pytest.mark.parametrize(
    ("labels", "expected_labels", "expected_names"),
    [
        ([[2.0], [-1.0], [0.0]], [2, -1, 0], ()),
        (np.eye(4)[[3, 0, 1]], [3, 0, 1], ()),
        (["dog", "cat", "dog"], [1, 0, 1], ("cat", "dog")),
    ],
)
def test_npz_labels_may_be_numbers_one_hot_or_strings(labels, expected_labels, expected_names):
    np.savez("x.npz", vectors=make_vectors(3), labels=labels)
    dataset = read_dataset("x.npz")
    assert (dataset.labels.tolist(), dataset.class_names) == (expected_labels, expected_names)


@pytest.mark.parametrize(
    ("arrays", "pattern"),
    [
        ({"x": PIXELS}, r"`images` or `vectors`.*\['x'\]"),
        ({"vectors": np.array([[1, 2], [3, np.nan]])}, "NaN.*row 1"),
        ({"vectors": np.array([[1], [2, 3]], object)}, "Python objects"),
        ({"vectors": np.array([["a"]])}, "dtype <U1"),
        ({"vectors": np.zeros((0, 3))}, r"shape \(0, 3\)"),
        ({"vectors": PIXELS}, r"shape \(24, 8, 8, 3\).* vectors"),
        ({"images": np.zeros((5, 3, 8, 3))}, "channel axis"),
        ({"images": PIXELS[0]}, "channel axis"),
        ({"images": PIXELS / 50 - 2}, "min=-2, max=3.1"),
        ({"images": PIXELS, "labels": [1, 2]}, "`labels`.*24 examples"),
        ({"vectors": make_vectors(2), "labels": [0.5, 1]}, "`labels`.*integers"),
    ],
)
def test_invalid_npz_error_names_the_file_and_the_cause(arrays, pattern):
    np.savez("x.npz", **arrays)
    with pytest.raises(DataError, match=f"x.npz: .*{pattern}"):
        read_dataset("x.npz")


@pytest.mark.parametrize("content", [b"", b"1,2\n3,4\n", b"PK\x03\x04cut", pickle.dumps([1.0])])
def test_other_formats_are_rejected_and_never_unpickled(content):
    Path("x.npy").write_bytes(content)
    with pytest.raises(DataError, match=r"x\.npy: .*\.npy or \.npz"):
        read_dataset("x.npy")
