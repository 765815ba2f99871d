"""Reads a run's transform from its checkpoint."""

from probgan_tf.config.choices import DataKind
from probgan_tf.data.tables.transform import TableTransform
from probgan_tf.data.transforms import (
    BoundedVectorTransform,
    DataTransform,
    ImageTransform,
    VectorTransform,
)
from probgan_tf.storage.array_groups import ArrayGroup
from probgan_tf.storage.checkpoints import Checkpoint


def load_transform(checkpoint: Checkpoint) -> DataTransform:
    """Returns the transform of the data that `checkpoint` was trained on."""
    arrays, shape = checkpoint.get_group(ArrayGroup.TRANSFORM), checkpoint.example_shape
    if checkpoint.data_kind is DataKind.TABLE:
        return TableTransform.from_arrays(arrays)
    if checkpoint.data_kind is DataKind.IMAGES:
        return ImageTransform(shape, **arrays)
    return (BoundedVectorTransform if "minimum" in arrays else VectorTransform)(shape, **arrays)
