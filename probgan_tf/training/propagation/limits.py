"""The sizes for which the teacher is used."""

from probgan_tf.config.choices import DataKind
from probgan_tf.data.labels import LabelledSubset

MAX_CLASS_COUNT = 100
MAX_LABEL_COUNT = 5000
_MAX_IMAGE_LABELS_PER_CLASS = 25  # with more, the network soon surpasses the patch features


def has_few_labels(kind: DataKind, labelled: LabelledSubset) -> bool:
    """Returns whether the teacher's logits suit a run on `kind` with the labels `labelled`."""
    class_count, max_label_count = len(labelled.classes.names), MAX_LABEL_COUNT
    if kind is DataKind.IMAGES:
        max_label_count = _MAX_IMAGE_LABELS_PER_CLASS * class_count
    return class_count <= MAX_CLASS_COUNT and len(labelled.indices) <= max_label_count
