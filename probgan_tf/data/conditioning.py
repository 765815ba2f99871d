"""The classes that a conditional run's generators and discriminators are conditioned on."""

import dataclasses
import difflib

import numpy as np

from probgan_tf.config.schema import Config
from probgan_tf.data.dataset import Dataset
from probgan_tf.data.labels import MAX_CLASS_COUNT, UNLABELLED, ClassVocabulary
from probgan_tf.errors import ConfigError, DataError, format_unknown_name
from probgan_tf.storage.array_groups import CLASS_FREQUENCIES_KEY, LABEL_CHECKSUM_KEY
from probgan_tf.storage.checkpoints import Checkpoint
from probgan_tf.storage.files import hash_value

MAX_LISTED_NAMES = 20  # in an error message


@dataclasses.dataclass(frozen=True)
class Conditioning:
    """The classes of a conditional run.

    Attributes:
        frequencies: The fraction of the training examples in each of `classes`.
        label_checksum: A hash of the training labels, which a resumed run must match.
    """

    classes: ClassVocabulary
    frequencies: tuple[float, ...]
    label_checksum: str

    def get_arrays(self) -> dict[str, np.ndarray]:
        """Returns the checkpoint arrays that `from_checkpoint` reads."""
        return self.classes.get_arrays() | {
            CLASS_FREQUENCIES_KEY: np.array(self.frequencies),
            LABEL_CHECKSUM_KEY: np.array(self.label_checksum),
        }

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint) -> Conditioning | None:
        """Returns the classes of `checkpoint`, or None if its run is unconditional."""
        if not checkpoint.config.conditional:
            return None
        return cls(
            ClassVocabulary.from_checkpoint(checkpoint),
            tuple(checkpoint.arrays[CLASS_FREQUENCIES_KEY].tolist()),
            checkpoint.arrays[LABEL_CHECKSUM_KEY].item(),
        )


def build_conditioning(config: Config, dataset: Dataset) -> Conditioning | None:
    """Returns the classes of `dataset`, or None unless `config.conditional` is set.

    Raises:
        ConfigError: If another setting of `config` conflicts with `conditional`.
        DataError: If an example is unlabelled, or there are too few or too many classes.
    """
    if not config.conditional:
        return None
    _validate_settings(config)
    labels = _get_complete_labels(dataset)
    values, counts = np.unique(labels, return_counts=True)
    if not 2 <= len(values) <= MAX_CLASS_COUNT:
        raise DataError(
            f"`conditional` needs 2 to {MAX_CLASS_COUNT:,} classes, but the data's labels have "
            f"{len(values):,}. Change the labels, or omit `conditional`."
        )
    return Conditioning(
        ClassVocabulary.from_label_values(dataset, values),
        tuple((counts / len(labels)).tolist()),
        hash_value(labels.tolist()),
    )


def get_class_frequencies(conditioning: Conditioning | None) -> tuple[float, ...]:
    """Returns the frequencies of `conditioning`, which are empty in an unconditional run."""
    return conditioning.frequencies if conditioning else ()


def compute_class_indices(dataset: Dataset) -> np.ndarray:
    """Returns each example's index into the classes that `build_conditioning` finds."""
    return np.unique(_get_complete_labels(dataset), return_inverse=True)[1].astype(np.int32)


def find_class_index(conditioning: Conditioning | None, class_name: str | int) -> int:
    """Returns the index of `class_name` in `conditioning`.

    Raises:
        ConfigError: If the run is unconditional, or has no such class.
    """
    if conditioning is None:
        raise ConfigError(
            f"`class_name` is {class_name!r}, but this run is not conditioned on classes. Omit "
            "`class_name`, or train a new run on labelled data with `conditional`."
        )
    names: list[str] = conditioning.classes.names.tolist()
    if str(class_name) in names:
        return names.index(str(class_name))
    if len(names) <= MAX_LISTED_NAMES:
        raise ConfigError(format_unknown_name("`class_name`", class_name, names))
    closest_names = difflib.get_close_matches(str(class_name), names, MAX_LISTED_NAMES, cutoff=0)
    raise ConfigError(
        f"Unknown `class_name` {class_name!r}. Give one of the run's {len(names):,} classes. "
        f"The closest names are {', '.join(closest_names)}."
    )


def _validate_settings(config: Config) -> None:
    if config.num_labels:
        raise ConfigError(
            "`conditional` gives the labels to the discriminators as inputs, so they cannot also "
            "learn to predict them with `num_labels`. Omit one of the two settings."
        )
    if config.latent_prior == "reversal":
        raise ConfigError(
            "`latent_prior=reversal` fits one latent distribution to all classes, so it does not "
            "support `conditional`. Choose another `latent_prior`, or omit `conditional`."
        )


def _get_complete_labels(dataset: Dataset) -> np.ndarray:
    if dataset.labels is None or (dataset.labels == UNLABELLED).all():
        raise DataError(
            "`conditional` needs labels, but the data has none. Put images in a subdirectory for "
            "each class, add `labels` to the .npz, or pass (examples, labels) to probgan_tf.train. "
            "Or omit `conditional`."
        )
    if len(indices := np.flatnonzero(dataset.labels == UNLABELLED)):
        first = dataset.files[indices[0]] if len(dataset.files) else f"at index {indices[0]}"
        raise DataError(
            f"`conditional` needs a label for every example, but {len(indices):,} of "
            f"{len(dataset.labels):,} have none. The first is {first}. Label or remove those "
            "examples, or omit `conditional`."
        )
    return dataset.labels
