"""Dispatches a dataset name, a path or data in memory to its reader."""

import dataclasses
import os
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from probgan_tf.config.choices import DATASETS, DataKind, is_builtin_dataset
from probgan_tf.config.schema import Config
from probgan_tf.data.dataset import Dataset, ModelInput
from probgan_tf.data.images import AUTO_SIZE, TargetSize, convert_image, to_pil_image
from probgan_tf.data.readers.array_files import read_array_file
from probgan_tf.data.readers.arrays import CHANNEL_COUNTS, read_array
from probgan_tf.data.readers.image_files import IMAGE_SUFFIXES, IndexSelector, read_image_files
from probgan_tf.data.readers.synthetic import make_synthetic_dataset
from probgan_tf.data.readers.table_files import is_table_path, read_table_file
from probgan_tf.data.readers.tf_data import is_tf_dataset, read_tf_dataset
from probgan_tf.data.readers.tfds import read_tfds_dataset
from probgan_tf.data.splits import DataUse
from probgan_tf.data.tables.reading import TableOptions, convert_frame, convert_vectors
from probgan_tf.data.tables.table_dataset import TableDataset
from probgan_tf.data.tables.transform import TableTransform
from probgan_tf.errors import DataError, format_unknown_name
from probgan_tf.storage.files import PathLike

if TYPE_CHECKING:
    import tensorflow as tf

type Examples = ArrayLike | pd.DataFrame
type DataSource = PathLike | Examples | tuple[Examples, ArrayLike] | tf.data.Dataset | Dataset

_VECTOR_OPTIONS = TableOptions()


def is_tfds_dataset(name: str) -> bool:
    """Returns whether the dataset `name` is read through TensorFlow Datasets."""
    return is_builtin_dataset(name) and name != "synthetic"


def load_training_data(config: Config) -> Dataset:
    """Returns the training data that `config` names. Raises DataError if it is unreadable."""
    return read_dataset(
        config.dataset,
        config.image_size,
        config.data_dir,
        config.data_seed,
        use=DataUse.TRAIN_WITH_LABELS if config.task.has_labels else DataUse.TRAIN,
        detect_splits=config.detect_splits,
        table_options=TableOptions(config.column_types, config.label_column),
    )


def is_table_source(source: DataSource) -> bool:
    """Returns whether `source` is a data frame, alone or with labels, or the path of a table."""
    if isinstance(source, str | os.PathLike):
        return is_table_path(Path(source))
    return isinstance(source[0] if isinstance(source, tuple) and source else source, pd.DataFrame)


def read_dataset(
    source: DataSource,
    image_size: TargetSize = AUTO_SIZE,
    data_dir: PathLike = "",
    data_seed: int = 0,
    *,
    select_indices: IndexSelector | None = None,
    use: DataUse = DataUse.TRAIN,
    model_input: ModelInput | None = None,
    detect_splits: bool = True,
    cache_image_files: bool = True,
    table_options: TableOptions = _VECTOR_OPTIONS,
) -> Dataset:
    """Returns the examples and labels of `source`.

    Args:
        source: A built-in dataset's name, a path, examples, `(examples, labels)`, or a
            `tf.data.Dataset` of either. A name takes precedence over a path that equals it.
        image_size: The size that images are cropped and resized to.
        data_dir: The TensorFlow Datasets directory. Empty selects its default.
        data_seed: The seed of the synthetic dataset.
        select_indices: Selects the image files to decode. Other sources ignore it.
        use: Selects the split.
        model_input: The input of the trained network that the data is for, if any.
        detect_splits: Whether `train` and `test` subdirectories are splits, not classes.
        cache_image_files: Whether decoded image files are cached. A subset never is.
        table_options: How rows are read. By default they are vectors.

    Raises:
        DataError: If `source` is missing, unreadable or ambiguous.
    """
    if isinstance(source, Dataset):
        return source
    if not isinstance(source, str | os.PathLike):
        return _read_in_memory_data(source, image_size, model_input, table_options)
    if source == "synthetic":
        return make_synthetic_dataset(data_seed)
    if isinstance(source, str) and is_tfds_dataset(source):
        return convert_vectors(
            read_tfds_dataset(source, str(data_dir), image_size, use), table_options
        )
    path = Path(source).expanduser()
    if not path.exists() and (path.suffix or len(path.parts) > 1):
        raise DataError(f"{path.absolute()} does not exist. Check the path.")
    if not source or not path.exists():
        raise DataError(
            f"{format_unknown_name('dataset', str(source), DATASETS)} Or give tfds:NAME, or "
            "the path of an image directory or .zip, a .npy, an .npz or a table; "
            f"{path.absolute()} does not exist."
        )
    if is_table_path(path):
        frame, notes = read_table_file(path, table_options.text_names, table_options.label_names)
        return convert_frame(frame, None, table_options, model_input, notes)
    if path.is_dir() or path.suffix.lower() in (".zip", *IMAGE_SUFFIXES):
        return read_image_files(
            path,
            image_size,
            use=use,
            detect_splits=detect_splits,
            select_indices=select_indices,
            use_cache=cache_image_files,
        )
    dataset = read_array_file(path, image_size, model_input)
    try:
        return convert_vectors(dataset, table_options)
    except DataError as error:
        raise DataError(f"{path}: {error}") from None


def _read_in_memory_data(
    source: DataSource,
    image_size: TargetSize,
    model_input: ModelInput | None,
    table_options: TableOptions,
) -> Dataset:
    if is_tf_dataset(source):
        source = read_tf_dataset(source)
    elements = source if isinstance(source, tuple) else (source,)
    if len(elements) not in (1, 2):
        raise DataError(f"Expected examples or (examples, labels), not a tuple of {len(elements)}.")
    if isinstance(elements[0], pd.DataFrame):
        frame_labels = _convert_to_array(elements[1]) if elements[1:] else None
        return convert_frame(elements[0], frame_labels, table_options, model_input)
    try:
        examples, *labels = map(_convert_to_array, elements)
    except ValueError as error:
        raise DataError(f"The examples must all have one shape: {error}") from None
    is_list_of_matrices = isinstance(elements[0], list) and examples.ndim == 3
    if is_list_of_matrices and examples.shape[-1] > max(CHANNEL_COUNTS):
        examples = examples[..., None]  # a list is a batch of greyscale images, never a CHW image
    try:
        dataset = read_array(examples, *labels, image_size=image_size, model_input=model_input)
        return convert_vectors(dataset, table_options)
    except DataError as error:
        raise DataError(f"In the given data, {error}") from None


def _convert_to_array(values: object) -> np.ndarray:
    """Like `np.asarray`, but preserves the mask of a masked array, or of a list of them."""
    if isinstance(values, np.ma.MaskedArray | list):
        return np.ma.asanyarray(values)
    return np.asarray(values)


def read_model_inputs(
    source: DataSource,
    model_input: ModelInput,
    config: Config,
    use: DataUse,
    table: TableTransform | None = None,
) -> Dataset:
    """Reads the `use` split of `source` for a run's network, converting images to its shape.

    A run on a table needs its transform as `table`.

    Raises:
        DataError: If `source` is unreadable, or its examples do not fit `model_input`.
    """
    expected_shape = model_input.shape
    takes_images = model_input.kind is DataKind.IMAGES
    dataset = read_dataset(
        source,
        (expected_shape[1], expected_shape[0]) if takes_images else AUTO_SIZE,
        config.data_dir,
        config.data_seed,
        use=use,
        model_input=model_input,
        detect_splits=config.detect_splits,
        cache_image_files=False,
        table_options=TableOptions(label_column=config.label_column, table=table),
    )
    if dataset.example_shape == expected_shape or isinstance(dataset, TableDataset):
        return dataset
    if not takes_images or dataset.kind is not DataKind.IMAGES:
        alternative = ", or image files" if takes_images else ""
        raise DataError(
            f"The run takes examples of shape {expected_shape}, but got {dataset.example_shape}. "
            f"Give an array of shape {('count', *expected_shape)}{alternative}."
        )
    height, width, channel_count = expected_shape
    images = [
        convert_image(to_pil_image(image), (width, height), channel_count)
        for image in dataset.examples
    ]
    return dataclasses.replace(dataset, examples=np.stack(images))
