"""Maps examples between the units of the data and those of the networks."""

import abc
import dataclasses
import math
from typing import Any, ClassVar, Self

import numpy as np

from probgan_tf.config.choices import DataKind
from probgan_tf.config.components import FieldSpec
from probgan_tf.data.blocks import iterate_blocks
from probgan_tf.storage.array_groups import ArrayGroup, add_prefix

FLOAT32_MAX = float(np.finfo(np.float32).max)
_DEPENDENCY_ROW_COUNT = 4000
_NULL_EIGENVALUE = 1e-8
_MAX_FLOAT32_OFFSET = 100  # times a column's range, which then has 80,000 or more float32 values


class DataTransform(abc.ABC):
    """Its methods take the array module `xp`: NumPy, or its equivalent inside a graph."""

    kind: ClassVar[DataKind]

    @property
    @abc.abstractmethod
    def shape(self) -> tuple[int, ...]:
        """The shape of one example in the networks."""

    @property
    def sample_shape(self) -> tuple[int, ...]:
        """The shape of one example in the units of the data."""
        return self.shape

    @property
    @abc.abstractmethod
    def sample_dtype(self) -> np.dtype[Any]:
        """The dtype that `inverse_transform` returns."""

    @property
    def fields(self) -> tuple[FieldSpec, ...]:
        """The variables that encode a table's row. Other data has none."""
        return ()

    @property
    def column_names(self) -> tuple[str, ...]:
        """The header of a table. Other data, including any array, has none."""
        return ()

    @abc.abstractmethod
    def transform(self, examples: Any, xp: Any = np) -> Any:
        """Returns `examples` as float32 network inputs."""

    @abc.abstractmethod
    def inverse_transform(self, outputs: Any, xp: Any = np) -> Any:
        """Returns generator `outputs` in the units of the data, as `sample_dtype`."""

    def embed_examples(self, examples: Any, xp: Any = np) -> Any:
        """Returns `examples` as vectors whose Euclidean distances measure their dissimilarity."""
        return xp.reshape(self.transform(examples, xp), [-1, math.prod(self.shape)])

    def format_examples(self, examples: np.ndarray) -> Any:
        """Returns a result of `inverse_transform` in the form that users receive."""
        return examples

    @abc.abstractmethod
    def get_arrays(self) -> dict[str, np.ndarray]:
        """Returns the checkpoint arrays that `load_transform` reads."""


@dataclasses.dataclass(frozen=True)
class AffineTransform(DataTransform):
    """A network's input is (example - offset) / scale. A constant column has scale 0."""

    example_shape: tuple[int, ...]
    offset: np.ndarray
    scale: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.example_shape

    @classmethod
    @abc.abstractmethod
    def fit(cls, examples: np.ndarray) -> Self:
        """Returns the transform for the training data `examples`."""

    @abc.abstractmethod
    def _clip_to_sample_dtype(self, values: Any, xp: Any) -> Any:
        """Returns the nearest values that `sample_dtype` can represent."""

    def transform(self, examples: Any, xp: Any = np) -> Any:
        centred = xp.asarray(examples, self.offset.dtype) - self.offset
        return xp.asarray(centred / np.where(self.scale, self.scale, 1), np.float32)

    def inverse_transform(self, outputs: Any, xp: Any = np) -> Any:
        values = xp.asarray(outputs, self.scale.dtype) * self.scale + self.offset
        return xp.asarray(self._clip_to_sample_dtype(values, xp), self.sample_dtype)

    def get_arrays(self) -> dict[str, np.ndarray]:
        return add_prefix(ArrayGroup.TRANSFORM, {"offset": self.offset, "scale": self.scale})


class ImageTransform(AffineTransform):
    """Maps uint8 pixels to [-1, 1]."""

    kind = DataKind.IMAGES

    @property
    def sample_dtype(self) -> np.dtype[Any]:
        return np.dtype(np.uint8)

    @classmethod
    def fit(cls, examples: np.ndarray) -> Self:
        half_range = np.array(127.5, np.float32)
        return cls(examples.shape[1:], half_range, half_range)

    def _clip_to_sample_dtype(self, values: Any, xp: Any) -> Any:
        return xp.clip(xp.round(values), np.float32(0), np.float32(255))


class VectorTransform(AffineTransform):
    """Standardises each column."""

    kind = DataKind.VECTORS

    @property
    def sample_dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float32)

    @classmethod
    def fit(cls, examples: np.ndarray) -> Self:
        # Relative to the first row, the mean of a constant column is exact.
        first_row, count = examples[0].astype(np.float64), len(examples)
        deviation_sum = sum((block - first_row).sum(0) for block in iterate_blocks(examples))
        mean = first_row + deviation_sum / count
        sum_of_squares = sum(np.square(block - mean).sum(0) for block in iterate_blocks(examples))
        return cls(examples.shape[1:], mean, np.sqrt(sum_of_squares / count))

    def _clip_to_sample_dtype(self, values: Any, xp: Any) -> Any:
        return xp.clip(values, -FLOAT32_MAX, FLOAT32_MAX)


@dataclasses.dataclass(frozen=True)
class BoundedVectorTransform(VectorTransform):
    """Also keeps samples within each column's range, and in the dtype of `minimum`.

    The columns that `is_dependent` marks have linear relations, which clipping would break.
    """

    minimum: np.ndarray
    maximum: np.ndarray
    is_dependent: np.ndarray

    @property
    def sample_dtype(self) -> np.dtype[Any]:
        return self.minimum.dtype

    @classmethod
    def fit(cls, examples: np.ndarray) -> Self:
        unbounded, dtype = VectorTransform.fit(examples), select_float_dtype(examples)
        bounds = examples.min(0).astype(dtype), examples.max(0).astype(dtype)
        is_dependent = _find_dependent_columns(examples)
        return cls(unbounded.shape, unbounded.offset, unbounded.scale, *bounds, is_dependent)

    def _clip_to_sample_dtype(self, values: Any, xp: Any) -> Any:
        minimum, maximum = self.minimum.astype(np.float64), self.maximum.astype(np.float64)
        if self.is_dependent.any():  # scaling them together towards the mean keeps the relations
            deviations = (values - self.offset) * self.is_dependent.astype(np.float64)
            limits = xp.where(deviations > 0, maximum - self.offset, self.offset - minimum)
            ratios = xp.abs(deviations) / xp.maximum(limits, np.finfo(np.float32).tiny)
            values -= deviations * (1 - 1 / xp.maximum(xp.max(ratios, -1, keepdims=True), 1.0))
        return xp.clip(values, minimum, maximum)

    def get_arrays(self) -> dict[str, np.ndarray]:
        bounds = {
            "minimum": self.minimum,
            "maximum": self.maximum,
            "is_dependent": self.is_dependent,
        }
        return super().get_arrays() | add_prefix(ArrayGroup.TRANSFORM, bounds)


def _find_dependent_columns(vectors: np.ndarray) -> np.ndarray:
    """Returns a mask of the varying columns that are linear functions of others."""
    rows = vectors[:: max(1, len(vectors) // _DEPENDENCY_ROW_COUNT)]
    is_dependent = np.zeros(rows.shape[1], bool)
    if len(rows) < 2 * rows.shape[1]:  # so few rows are dependent by chance
        return is_dependent
    rows = rows - rows[0].astype(np.float64)
    if (is_varying := rows.any(0)).sum() > 1:
        eigenvalues, eigenvectors = np.linalg.eigh(np.corrcoef(rows[:, is_varying].T))
        null_space = eigenvectors[:, eigenvalues < _NULL_EIGENVALUE]
        is_dependent[is_varying] = np.square(null_space).sum(1) > _NULL_EIGENVALUE
    return is_dependent


def select_float_dtype(vectors: np.ndarray) -> np.dtype[Any]:
    """Returns float32, unless it cannot resolve a column's variation or hold its integers."""
    minimum, maximum = (
        np.nan_to_num(ufunc.reduce(vectors).astype(np.float64)) for ufunc in (np.fmin, np.fmax)
    )
    magnitudes = np.maximum(-minimum, maximum)
    is_coarse = np.where(
        maximum > minimum,
        magnitudes > _MAX_FLOAT32_OFFSET * (maximum - minimum),
        maximum.astype(np.float32) != maximum,
    )
    has_long_integers = (magnitudes > 2**24) & (maximum % 1 == 0) & (minimum % 1 == 0)
    needs_float64 = vectors.dtype != np.float32 and (is_coarse | has_long_integers).any()
    return np.dtype(np.float64 if needs_float64 else np.float32)
