"""A set of examples that an evaluation reads in batches, without holding all of them."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator

import numpy as np

from probgan_tf.config.choices import DataKind
from probgan_tf.data.dataset import Dataset
from probgan_tf.errors import DataError, LimitError
from probgan_tf.inference.sampling import SampleGenerator

MAX_EVALUATED_EXAMPLES = 1_000_000
_DATASET_BATCH_SIZE = 64


def validate_example_count(count: int) -> None:
    """Raises DataError if `count` examples are too few to evaluate, or LimitError if too many."""
    if count < 2:
        raise DataError(
            f"Evaluation needs at least 2 samples and 2 reference examples, but one set has "
            f"{count}. Give more examples, or a higher `num`."
        )
    if count > MAX_EVALUATED_EXAMPLES:
        raise LimitError(
            f"Evaluation takes at most {MAX_EVALUATED_EXAMPLES:,} examples in each set, because "
            f"the neighbour search is quadratic, but got {count:,}. Lower `num` or `eval_num`."
        )


@dataclasses.dataclass(frozen=True)
class SampleStream:
    """Examples in the units of the data. The constructor applies `validate_example_count`.

    Attributes:
        count: The number of examples.
        shape: The shape of one example.
        iterate_batches: Returns a new iterator over the same examples on each call.
        generator_count: Example i is from generator i mod this count. 0 if the origin is unknown.
    """

    count: int
    kind: DataKind
    shape: tuple[int, ...]
    iterate_batches: Callable[[], Iterator[np.ndarray]]
    generator_count: int = 0

    def __post_init__(self) -> None:
        validate_example_count(self.count)

    @classmethod
    def from_generator(cls, sample_generator: SampleGenerator, num: int, seed: int) -> SampleStream:
        """Returns the `num` samples that `sample_generator` draws for `seed`."""

        def iterate_batches() -> Iterator[np.ndarray]:
            return (batch.examples for batch in sample_generator.iterate_batches(num, seed))

        transform, generator_count = sample_generator.transform, sample_generator.generator_count
        return cls(num, transform.kind, transform.shape, iterate_batches, generator_count)

    @classmethod
    def from_dataset(cls, dataset: Dataset, indices: np.ndarray) -> SampleStream:
        """Returns the examples of `dataset` at `indices`."""

        def iterate_batches() -> Iterator[np.ndarray]:
            for start in range(0, len(indices), _DATASET_BATCH_SIZE):
                yield dataset.examples[indices[start : start + _DATASET_BATCH_SIZE]]

        return cls(len(indices), dataset.kind, dataset.example_shape, iterate_batches)

    def get_first(self, count: int) -> np.ndarray:
        """Returns the first `count` examples, or all of them if there are fewer."""
        examples = itertools.chain.from_iterable(self.iterate_batches())
        return np.stack(list(itertools.islice(examples, count)))


def select_indices(example_count: int, max_count: int, seed: int = 0) -> np.ndarray:
    """Returns up to `max_count` sorted indices below `example_count`.

    They are drawn at random, because datasets are often sorted by class.
    """
    return np.sort(np.random.default_rng(seed).permutation(example_count)[:max_count])
