"""Detects `train` and `test` subdirectories, and selects the files of one split."""

import dataclasses
import enum
import posixpath
import re
from collections.abc import Sequence

from probgan_tf.data.labels import UNLABELLED_NAMES
from probgan_tf.errors import DataError

_TRAINING_NAMES = ("train", "training")
_HELD_OUT_NAMES = ("test", "testing", "val", "valid", "validation", "dev", "eval")  # by preference


class DataUse(enum.Enum):
    """What the data is read for, which selects the split."""

    TRAIN = enum.auto()
    TRAIN_WITH_LABELS = enum.auto()
    TEST = enum.auto()
    PREDICT = enum.auto()


@dataclasses.dataclass(frozen=True)
class FileSelection:
    """The selected files. The last two attributes are those of `Dataset`."""

    class_name_by_file: dict[str, str]  # "" for an unlabelled file
    held_out_split: str = ""
    notes: tuple[str, ...] = ()


def select_files(
    file_names: Sequence[str], use: DataUse, *, detect_splits: bool, is_archive: bool
) -> FileSelection:
    """Returns the files of the split for `use`, with their class names.

    Args:
        file_names: POSIX paths relative to the root of the source.
        use: Selects the split. PREDICT selects all of them.
        detect_splits: If False, or if there are no splits, the top directories are classes.
        is_archive: An archive often has one enclosing directory, which is then not a class.

    Raises:
        DataError: If `use` is TEST, and there are splits but no labelled held-out one.
    """
    common_prefix = posixpath.commonpath([posixpath.dirname(name) for name in file_names])
    path_parts = {name: name.removeprefix(f"{common_prefix}/").split("/") for name in file_names}
    directories = sorted({parts[0] for parts in path_parts.values() if len(parts) > 1})
    unlabelled = [name for name in directories if name.lower() in UNLABELLED_NAMES]
    training, held_out = _find_splits([name for name in directories if name not in unlabelled])
    if not (detect_splits and training):
        is_prefix_a_split = (
            detect_splits and posixpath.basename(common_prefix).lower() in _TRAINING_NAMES
        )
        if not (is_archive or is_prefix_a_split):
            path_parts = {name: name.split("/") for name in file_names}
        return FileSelection(
            {name: parts[0] if len(parts) > 1 else "" for name, parts in path_parts.items()}
        )

    labelled_splits = {parts[0] for parts in path_parts.values() if len(parts) > 2}
    held_out_split = next((split for split in held_out if split in labelled_splits), "")
    if use is DataUse.PREDICT:
        selected_splits = {parts[0] for parts in path_parts.values()}
    elif use is DataUse.TEST:
        if not held_out_split:
            raise DataError(
                f"The directory has the splits {', '.join([*training, *held_out])}, but no test "
                "split with class subdirectories. Give a directory of labelled images."
            )
        selected_splits = {held_out_split}
    else:
        selected_splits = {*training, *unlabelled}
    class_name_by_file = {
        name: parts[1] if len(parts) > 2 and parts[0] not in unlabelled else ""
        for name, parts in path_parts.items()
        if parts[0] in selected_splits
    }
    notes: tuple[str, ...] = ()
    if excluded_count := len(file_names) - len(class_name_by_file):
        split_list = " and ".join(f"{split}/" for split in sorted(selected_splits))
        notes = (f"The {excluded_count:,} images outside {split_list} are excluded.",)
    return FileSelection(class_name_by_file, held_out_split, notes)


def _find_splits(directories: Sequence[str]) -> tuple[list[str], list[str]]:
    """Returns the training and the held-out `directories`, or empty lists if they are classes."""
    words_by_name = {name: re.findall("[a-z]+", name.lower()) for name in directories}
    split_words = {*_TRAINING_NAMES, *_HELD_OUT_NAMES}
    if any(split_words.isdisjoint(words) for words in words_by_name.values()):
        # Among other class names, train_station is a class too, so only exact names match.
        words_by_name = {name: [name.lower()] for name in directories}
    training = [
        name for name in directories if any(word in words_by_name[name] for word in _TRAINING_NAMES)
    ]
    held_out = [
        name
        for word in _HELD_OUT_NAMES
        for name in directories
        if word in words_by_name[name] and name not in training
    ]
    # Without a held-out split, "train" is a class, as in a dataset of vehicles.
    is_split_layout = training and (held_out or len(directories) == 1)
    return (training, held_out) if is_split_layout else ([], [])
