"""Examples in memory or mapped from disk, with their labels and provenance."""

import dataclasses
import enum
import functools
import hashlib
from collections.abc import Sequence

import numpy as np

from probgan_tf.config.choices import DataKind
from probgan_tf.data.blocks import iterate_blocks
from probgan_tf.data.transforms import (
    BoundedVectorTransform,
    DataTransform,
    ImageTransform,
    VectorTransform,
)


class PixelRange(enum.StrEnum):
    """How the pixels of an image source were scaled. Checkpoints store the values."""

    BYTE = "byte"
    UNIT = "unit"
    SIGNED = "signed"
    BINARY = "binary"  # 0 and 1, as integers or booleans
    UNKNOWN = "unknown"  # not SIGNED, but an older checkpoint did not record which other range

    @property
    def limits(self) -> tuple[int, int]:
        """The values of black and white."""
        return {PixelRange.BYTE: (0, 255), PixelRange.SIGNED: (-1, 1)}.get(self, (0, 1))


@dataclasses.dataclass(frozen=True)
class ModelInput:
    """The input spec of a trained network, which resolves ambiguous layouts and pixel ranges."""

    kind: DataKind
    shape: tuple[int, ...]
    pixel_range: PixelRange = PixelRange.BYTE  # of its training data
    column_names: tuple[str, ...] = ()  # of vectors that were read from a table


@dataclasses.dataclass(frozen=True)
class Dataset:
    """The result of every reader.

    Attributes:
        examples: uint8 NHWC images, or vectors [example, column].
        labels: An integer for each example, where -1 means unlabelled.
        ground_truth: The parameters that generated a synthetic dataset.
        files: Each example's path within its directory.
        pixel_range: The range of the source's pixels.
        held_out_split: The source's labelled test subdirectory, if it has one.
        notes: Sentences about any part of the source that was excluded.
        keeps_range: Whether generated vectors are limited to the range of each column.
        column_names: The header of a table that was read as vectors.
    """

    examples: np.ndarray
    kind: DataKind
    labels: np.ndarray | None = None
    class_names: tuple[str, ...] = ()
    ground_truth: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    files: Sequence[str] = ()
    pixel_range: PixelRange = PixelRange.BYTE
    held_out_split: str = ""
    notes: tuple[str, ...] = ()
    keeps_range: bool = False
    column_names: tuple[str, ...] = ()

    @property
    def example_shape(self) -> tuple[int, ...]:
        return self.examples.shape[1:]

    @property
    def model_input(self) -> ModelInput:
        """The input of a network that is trained on this dataset."""
        return ModelInput(self.kind, self.example_shape, self.pixel_range)

    @functools.cached_property
    def transform(self) -> DataTransform:
        """The normalisation that is fitted to these examples."""
        if self.kind is DataKind.IMAGES:
            return ImageTransform.fit(self.examples)
        return (BoundedVectorTransform if self.keeps_range else VectorTransform).fit(self.examples)

    @functools.cached_property
    def fingerprint(self) -> str:
        """A hash of the examples, which a resumed run must match."""
        digest = hashlib.sha256(str(self.examples.shape).encode())
        for block in iterate_blocks(self.examples):
            digest.update(np.ascontiguousarray(block).data)
        return digest.hexdigest()

    def get_normalized_examples(self, indices: np.ndarray) -> np.ndarray:
        """Returns the examples at `indices` as network inputs."""
        return np.asarray(self.transform.transform(self.examples[indices]))

    def format_summary(self) -> str:
        """Returns text such as "5,000 images of 32x32x3"."""
        return f"{len(self.examples):,} {self.kind} of {'x'.join(map(str, self.example_shape))}"
