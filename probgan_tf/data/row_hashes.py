"""Content hashes that identify examples regardless of their order or dtype."""

import hashlib

import numpy as np

from probgan_tf.config.choices import DataKind
from probgan_tf.data.dataset import Dataset


def hash_rows(dataset: Dataset, indices: np.ndarray) -> np.ndarray:
    """Returns uint64 hashes [example, variant] of the examples at `indices`.

    An image has one variant. A vector has two: exact, and rounded to float32.
    """

    def hash_row(row: np.ndarray) -> list[int]:
        variants = [row]
        if dataset.kind is DataKind.VECTORS:
            # Adding zero turns -0.0 into 0.0.
            variants = [row.astype(dtype).astype("<f8") + 0.0 for dtype in ("f8", "f4")]
        digests = (hashlib.sha256(variant.tobytes()).digest() for variant in variants)
        return [int.from_bytes(digest[:8]) for digest in digests]

    return np.array([hash_row(dataset.examples[index]) for index in indices], np.uint64)


def find_matches(hashes: np.ndarray, known_hashes: np.ndarray) -> np.ndarray:
    """Returns a mask of the `hashes` whose row equals a known row, or its float32 rounding.

    Either row may be the rounded one. Two float64 rows that merely round to the same float32
    values, as timestamps do, do not match.
    """
    is_copy = np.isin(hashes[:, 0], known_hashes)
    return np.asarray(is_copy | np.isin(hashes[:, -1], known_hashes[:, 0]))
