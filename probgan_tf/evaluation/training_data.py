"""Reads a run's training data again, as the default data of an evaluation."""

import dataclasses

from probgan_tf.data.dataset import Dataset
from probgan_tf.data.loading import load_training_data
from probgan_tf.errors import DataError
from probgan_tf.storage.checkpoints import Checkpoint
from probgan_tf.storage.files import PathLike


def reload_training_data(
    checkpoint: Checkpoint, data_dir: PathLike, parameter_name: str
) -> Dataset:
    """Returns the data that `checkpoint` was trained on. `data_dir` overrides the run's.

    Raises:
        DataError: If the data was in memory, is unreadable or has changed. The message tells the
            user to give the data as `parameter_name`.
    """
    config = checkpoint.config
    if not config.dataset and checkpoint.is_generators_file:
        raise DataError(
            f"A generators file does not record the path of its data, so give `{parameter_name}`."
        )
    if not config.dataset:
        raise DataError(f"The run's training data was in memory, so give `{parameter_name}`.")
    try:
        dataset = load_training_data(
            dataclasses.replace(config, data_dir=str(data_dir or config.data_dir))
        )
    except DataError as error:
        raise DataError(
            f"Cannot read the run's training data, so give `{parameter_name}`. {error}"
        ) from None
    if dataset.fingerprint != checkpoint.data_fingerprint:
        raise DataError(
            f"{config.dataset} has changed since the run was trained on it. To evaluate against "
            f'its current content, give `{parameter_name}="{config.dataset}"`.'
        )
    return dataset
