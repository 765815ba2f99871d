"""Parses labels, and selects the labelled subset of a semi-supervised run."""

import dataclasses
from collections import Counter
from collections.abc import Sequence

import numpy as np

from probgan_tf.config.choices import ALL_LABELS
from probgan_tf.data.dataset import Dataset
from probgan_tf.errors import ConfigError, DataError
from probgan_tf.runtime.rng_streams import LABELLED_SUBSET_TAG
from probgan_tf.storage.array_groups import ArrayGroup, add_prefix
from probgan_tf.storage.checkpoints import Checkpoint

UNLABELLED = -1
MAX_CLASS_COUNT = 10_000
UNLABELLED_NAMES = ("unlabelled", "unlabeled")
_MISSING_CLASS_NAMES = {"", "-1", *UNLABELLED_NAMES}


def encode_class_names(names: Sequence[str]) -> tuple[np.ndarray, tuple[str, ...]]:
    """Returns an integer label for each of `names`, and the sorted class names that they index."""
    class_names = sorted(
        name for name in set(names) if name.strip().lower() not in _MISSING_CLASS_NAMES
    )
    label_by_name = {name: label for label, name in enumerate(class_names)}
    return np.array([label_by_name.get(name, UNLABELLED) for name in names]), tuple(class_names)


def decode_strings(values: np.ndarray) -> list[str]:
    """Returns the flattened `values` as strings, decoding any bytes."""
    decoded = np.char.decode(values, errors="replace") if values.dtype.kind == "S" else values
    return [str(value) for value in decoded.flat]


def parse_labels(
    labels: np.ndarray | None, example_count: int
) -> tuple[np.ndarray | None, tuple[str, ...]]:
    """Returns `labels` as integers, and the class names if they were strings.

    They may be integers, strings or one-hot rows. A missing or masked label becomes UNLABELLED.

    Raises:
        DataError: Unless there is one valid label for each of `example_count` examples.
    """
    if labels is None:
        return None, ()
    if np.ma.is_masked(labels) and len(labels) == example_count:
        is_known = ~np.ma.getmaskarray(labels).reshape(example_count, -1).any(axis=1)
        known_labels, class_names = parse_labels(np.asarray(labels)[is_known], int(is_known.sum()))
        parsed_labels = np.full(example_count, UNLABELLED)
        parsed_labels[is_known] = known_labels
        return parsed_labels, class_names
    labels = np.atleast_1d(np.asarray(labels))
    if labels.ndim == 2 and labels.shape[1] > 1 and (np.count_nonzero(labels, axis=1) <= 1).all():
        labels = np.where(labels.any(axis=1), labels.argmax(axis=1), UNLABELLED)  # one-hot
    if labels.shape not in ((example_count,), (example_count, 1)):
        raise DataError(
            f"`labels` has shape {labels.shape}, but there are {example_count} examples. "
            "Give one class for each example, or omit `labels`."
        )
    labels = labels.reshape(example_count)
    if labels.dtype == object:
        labels = _convert_object_labels(labels)
    if labels.dtype.kind in "US":
        return encode_class_names(decode_strings(labels))
    if labels.dtype.kind == "f":
        labels = np.where(np.isnan(labels), UNLABELLED, labels)
    if labels.dtype.kind not in "buif" or not np.all((labels >= UNLABELLED) & (labels % 1 == 0)):
        raise DataError(
            f"`labels` of dtype {labels.dtype} has invalid values. Expected strings, or "
            "non-negative integers with -1 for unlabelled."
        )
    return labels.astype(np.int64), ()


def _convert_object_labels(labels: np.ndarray) -> np.ndarray:
    """Returns a data frame's column as strings or numbers. None, NaN and NA mean unlabelled."""
    is_missing = [
        str(label) in ("None", "nan", "<NA>") and not isinstance(label, str) for label in labels
    ]
    has_strings = any(isinstance(label, str) for label in labels)
    return np.array(np.where(is_missing, "" if has_strings else UNLABELLED, labels).tolist())


@dataclasses.dataclass(frozen=True)
class ClassVocabulary:
    """The classes of a classifier or of conditional generators, in the networks' order."""

    names: np.ndarray
    values: np.ndarray  # their labels in the training data

    @classmethod
    def from_label_values(cls, dataset: Dataset, values: np.ndarray) -> ClassVocabulary:
        """Names the label `values` of `dataset`. Raises DataError if two names are equal."""
        names = [_get_class_name(dataset, value) for value in values.tolist()]
        if duplicates := [name for name, count in Counter(names).items() if count > 1]:
            raise DataError(
                f"Several classes are named {duplicates[0]!r}. Give each a unique name."
            )
        return cls(np.array(names), values)

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint) -> ClassVocabulary:
        """Returns the classes of a classifier's or a conditional run's `checkpoint`."""
        arrays = checkpoint.get_group(ArrayGroup.CLASSES)
        return cls(arrays["names"], arrays["values"])

    def get_arrays(self) -> dict[str, np.ndarray]:
        """Returns the checkpoint arrays that `from_checkpoint` reads."""
        return add_prefix(ArrayGroup.CLASSES, {"names": self.names, "values": self.values})

    def list_names_by_label(self) -> list[str]:
        """Returns the `class_names` of a dataset with these labels: none for unnamed integers."""
        names = dict(zip(self.values.tolist(), self.names.tolist(), strict=True))
        if all(name == str(label) for label, name in names.items()):
            return []
        return [names.get(label, "") for label in range(max(names) + 1)]

    def encode_labels(self, dataset: Dataset) -> np.ndarray:
        """Returns the class index of each example of `dataset`, or UNLABELLED.

        Classes are matched by name if `dataset` has names or all of these names are digits, and
        otherwise by label value.

        Raises:
            DataError: If `dataset` has no labels, or has a class that is not in the vocabulary.
        """
        if dataset.labels is None:
            raise DataError(
                "The held-out data has no labels. Put images in a subdirectory for each class, "
                "add `labels` to the .npz, or include a table's label column."
            )
        match_by_name = dataset.class_names or all(name.isdigit() for name in self.names)
        known_classes = (self.names if match_by_name else self.values).tolist()
        index_by_class = {key: index for index, key in enumerate(known_classes)}
        class_by_label = {
            label: _get_class_name(dataset, label) if match_by_name else label
            for label in np.unique(dataset.labels).tolist()
            if label != UNLABELLED
        }
        if unknown_classes := [key for key in class_by_label.values() if key not in index_by_class]:
            raise DataError(
                f"The run was not trained on the classes {unknown_classes[:10]}. Expected any of "
                f"{known_classes[:20]}. Rename them to match, or remove their examples."
            )
        index_by_label = {label: index_by_class[key] for label, key in class_by_label.items()}
        return np.array(
            [index_by_label.get(label, UNLABELLED) for label in dataset.labels.tolist()]
        )


@dataclasses.dataclass(frozen=True)
class LabelledSubset:
    """The examples whose labels training uses."""

    indices: np.ndarray  # into the dataset
    targets: np.ndarray  # indices into `classes`
    classes: ClassVocabulary

    @property
    def class_frequencies(self) -> np.ndarray:
        """The fraction of the subset in each class."""
        return np.asarray(np.bincount(self.targets) / len(self.targets), np.float32)

    def get_unlabelled_indices(self, example_count: int) -> np.ndarray:
        """Returns the indices of the other examples, in a dataset of `example_count`."""
        return np.delete(np.arange(example_count), self.indices)

    def get_arrays(self) -> dict[str, np.ndarray]:
        """Returns the checkpoint arrays that `from_checkpoint` reads."""
        subset_arrays = {"rows": self.indices, "targets": self.targets}
        return add_prefix(ArrayGroup.LABELLED_SUBSET, subset_arrays) | self.classes.get_arrays()

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint) -> LabelledSubset:
        """Returns the subset of a run with labels."""
        subset_arrays = checkpoint.get_group(ArrayGroup.LABELLED_SUBSET)
        classes = ClassVocabulary.from_checkpoint(checkpoint)
        return cls(subset_arrays["rows"], subset_arrays["targets"], classes)


def _get_class_name(dataset: Dataset, label: int) -> str:
    names = dataset.class_names
    if names and label >= len(names):
        raise DataError(
            f"The data has label {label}, but only {len(names)} `class_names`. Labels index "
            "`class_names`, so number them from 0, or give a name for each label."
        )
    return names[label] if names else str(label)


def rank_within_classes(targets: np.ndarray) -> np.ndarray:
    """Returns, for each of `targets`, the number of earlier ones with the same class."""
    order = np.argsort(targets, kind="stable")
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - np.searchsorted(targets[order], targets[order])
    return ranks


def select_labelled_subset(dataset: Dataset, num_labels: int, seed: int) -> LabelledSubset | None:
    """Draws `num_labels` labelled examples round-robin over the classes. Returns None for 0.

    For the same `seed`, a smaller subset is a prefix of a larger one.

    Raises:
        DataError: If `dataset` has too few or too many classes, or duplicate class names.
        ConfigError: If `num_labels` is below the class count or above the label count.
    """
    if not num_labels:
        return None
    labels = np.full(0, UNLABELLED) if dataset.labels is None else dataset.labels
    random = np.random.default_rng([seed, 0, LABELLED_SUBSET_TAG])
    indices = random.permutation(np.flatnonzero(labels >= 0))
    values, targets = np.unique(labels[indices], return_inverse=True)
    class_count, label_count = len(values), len(indices)
    if not 2 <= class_count <= MAX_CLASS_COUNT:
        raise DataError(
            f"A classifier needs 2 to {MAX_CLASS_COUNT:,} classes, but the data's labels have "
            f"{class_count:,}. Put images in a subdirectory for each class, add `labels` to "
            "the .npz, or name a table's `label_column`. Or omit `num_labels`."
        )
    subset_size = label_count if num_labels == ALL_LABELS else num_labels
    if not class_count <= subset_size <= label_count:
        raise ConfigError(
            f"`num_labels={subset_size}` is out of range for {label_count:,} labelled examples in "
            f'{class_count} classes. Give {class_count} to {label_count}, or `num_labels="all"`.'
        )
    selected = np.lexsort((targets, rank_within_classes(targets)))[:subset_size]
    classes = ClassVocabulary.from_label_values(dataset, values)
    return LabelledSubset(indices[selected], targets[selected], classes)
