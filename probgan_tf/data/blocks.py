"""Iterates over large arrays in bounded memory."""

from collections.abc import Iterator

import numpy as np

_VALUES_PER_BLOCK = 1 << 22


def iterate_blocks(array: np.ndarray) -> Iterator[np.ndarray]:
    """Yields consecutive row blocks of `array`, so that a pass never copies all of it."""
    row_count = max(1, _VALUES_PER_BLOCK // array[0].size)
    for start in range(0, len(array), row_count):
        yield array[start : start + row_count]


def split_batches(array: np.ndarray, batch_size: int) -> list[np.ndarray]:
    """Returns views of `batch_size` consecutive rows of `array`. The last may be shorter."""
    return [array[start : start + batch_size] for start in range(0, len(array), batch_size)]
