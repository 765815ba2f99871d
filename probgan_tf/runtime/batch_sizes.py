"""Fits the global batch sizes to the number of replicas. It imports no TensorFlow."""

import math
from collections.abc import Mapping


def round_up_batch_sizes(batch_sizes: Mapping[str, int], divisor: int) -> dict[str, int]:
    """Returns the next multiple of `divisor` for each size that is not one already."""
    return {
        name: math.ceil(size / divisor) * divisor
        for name, size in batch_sizes.items()
        if size % divisor
    }
