"""Reads datasets through TensorFlow Datasets."""

import contextlib
import difflib
import itertools
import socket
import sys
import time
import urllib.parse
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from probgan_tf.config.choices import DataKind
from probgan_tf.data.cache import DecodedImages, load_or_decode
from probgan_tf.data.dataset import Dataset
from probgan_tf.data.images import TargetSize, convert_pixels, get_image_shape, select_image_size
from probgan_tf.data.labels import UNLABELLED
from probgan_tf.data.readers.arrays import read_array
from probgan_tf.data.splits import DataUse
from probgan_tf.errors import DataError
from probgan_tf.runtime.process_state import share_across_threads

_BUILDER_NAMES = {"imagenet32": "imagenet_resized/32x32", "svhn": "svhn_cropped"}
_TEST_SPLITS = {"imagenet32": "validation"}
_STL10_TRAINING_SPLITS = {
    DataUse.TRAIN: "unlabelled",
    DataUse.TRAIN_WITH_LABELS: "train+unlabelled",
}
_SIZE_SAMPLE_COUNT = 256  # the images whose sizes determine the dataset's size
_READ_BATCH_SIZE = 512
_DNS_ATTEMPT_COUNT = 3


def read_tfds_dataset(name: str, data_dir: str, image_size: TargetSize, use: DataUse) -> Dataset:
    """Returns the split for `use` of the dataset `name`, downloading it to `data_dir` if needed.

    Raises:
        DataError: If `name` is unknown, cannot be downloaded, or lacks the split or examples.
    """
    import tensorflow_datasets as tfds  # slow to import, and only needed here

    builder = _create_builder(name, data_dir)
    features = dict(builder.info.features.items())
    input_key, target_key = builder.info.supervised_keys or (None, None)
    label_key = _find_feature_key(features, tfds.features.ClassLabel, target_key)
    image_key = _find_feature_key(features, tfds.features.Image, input_key)
    example_key = image_key or _find_feature_key(features, tfds.features.Tensor, input_key)
    if (
        example_key is None
        or example_key == label_key
        or not np.issubdtype(features[example_key].np_dtype, np.number)
    ):
        raise DataError(
            f"{name} has no image or vector feature, only {', '.join(features)}. "
            "Save the values to train on as a .npy."
        )
    _download_and_prepare(builder, name)
    split = _select_split(name, use)
    if not set(split.split("+")) <= set(builder.info.splits):
        raise DataError(
            f"{name} has no {split!r} split, only {', '.join(builder.info.splits)}. "
            "Save the examples as an .npz, and give its path."
        )

    def iterate_examples() -> Iterator[tuple[np.ndarray, int]]:
        records = builder.as_dataset(split, read_config=tfds.ReadConfig(try_autocache=False))
        pairs = records.map(
            lambda record: (record[example_key], record[label_key] if label_key else UNLABELLED)
        )
        if None in features[example_key].shape:
            yield from pairs.as_numpy_iterator()
        else:
            for batch in pairs.batch(_READ_BATCH_SIZE).prefetch(1).as_numpy_iterator():
                yield from zip(*batch, strict=True)

    def decode_images() -> DecodedImages:
        first_examples = itertools.islice(iterate_examples(), _SIZE_SAMPLE_COUNT)
        shapes = [pixels.shape for pixels, _ in first_examples]
        size = select_image_size([(width, height) for height, width, _ in shapes], image_size)
        shape = (builder.info.splits[split].num_examples, *get_image_shape(size, shapes[0][-1]))
        converted = ((convert_pixels(pixels, size), label) for pixels, label in iterate_examples())
        return DecodedImages(shape, converted)

    if image_key and features[image_key].np_dtype == np.uint8:
        directory = builder.data_path.resolve()
        modification_time = (directory / "dataset_info.json").stat().mtime
        source_key = (directory, split, image_size)
        examples, labels = load_or_decode(source_key, modification_time, decode_images)
        kind = DataKind.IMAGES
    else:
        examples, labels = map(np.stack, zip(*iterate_examples(), strict=True))
        dataset = read_array(examples, image_size=image_size)
        examples, kind = dataset.examples, dataset.kind
    if label_key is None or labels.max() < 0:
        return Dataset(examples, kind)
    return Dataset(examples, kind, labels, tuple(features[label_key].names))


def _create_builder(name: str, data_dir: str) -> Any:
    import tensorflow_datasets as tfds

    builder_name = _BUILDER_NAMES.get(name, name.removeprefix("tfds:"))
    try:
        return tfds.builder(builder_name, data_dir=data_dir or None)
    except tfds.core.DatasetNotFoundError:
        valid_names = tfds.list_builders(with_community_datasets=False)
        closest_names = difflib.get_close_matches(builder_name, valid_names, n=5)
        raise DataError(
            f"TensorFlow Datasets has no {builder_name!r}. Closest names: "
            f"{', '.join(closest_names) or 'none'}. See tensorflow.org/datasets/catalog for all."
        ) from None
    except ValueError as error:
        raise DataError(f"Cannot use {name}: {error}") from None


def _select_split(name: str, use: DataUse) -> str:
    if use in (DataUse.TEST, DataUse.PREDICT):
        return _TEST_SPLITS.get(name, "test")
    return _STL10_TRAINING_SPLITS[use] if name == "stl10" else "train"


def _find_feature_key(
    features: dict[str, Any], feature_type: type, preferred_key: object
) -> str | None:
    """Returns `preferred_key` if its feature is a `feature_type`, or else the first that is."""
    keys = [key for key, feature in features.items() if isinstance(feature, feature_type)]
    return next((key for key in keys if key == preferred_key), next(iter(keys), None))


def _download_and_prepare(builder: Any, name: str) -> None:
    """Prepares `builder` unless it is prepared. On failure, DataError lists the files it needs."""
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core.download import download_manager

    download_config = tfds.download.DownloadConfig(try_download_gcs=False)
    try:
        _check_host_resolves(builder)
        with contextlib.nullcontext() if sys.stderr.isatty() else _hide_progress_bars():
            builder.download_and_prepare(download_config=download_config)
    except (
        AssertionError,  # raised by a builder that needs manually downloaded files
        OSError,
        tfds.download.DownloadError,
        download_manager.NonMatchingChecksumError,
    ) as error:
        urls = list(builder.url_infos or ())
        if name == "imagenet32":  # its builder lists the files of every resolution
            urls = [url for url in urls if "Imagenet32_" in url]
        manual_directory = Path(builder.data_dir_root, "downloads", "manual")
        url_lines = "".join(f"  {url}\n" for url in urls)
        raise DataError(
            f"Cannot download {name}: {error}\n\nPut these files, unchanged, in {manual_directory} "
            f"and retry:\n{url_lines}Or set `data_dir` to a prepared TensorFlow Datasets "
            "directory, or `dataset` to an image directory or an .npz."
        ) from None


def _check_host_resolves(builder: Any) -> None:
    """Raises OSError quickly on an offline machine, where TFDS would retry for minutes."""
    downloaded_paths = Path(builder.data_dir_root, "downloads").rglob("*")
    has_local_files = builder.is_prepared() or any(path.is_file() for path in downloaded_paths)
    if has_local_files or urllib.request.getproxies() or not builder.url_infos:
        return
    host = urllib.parse.urlparse(next(iter(builder.url_infos))).hostname
    for remaining_attempts in reversed(range(_DNS_ATTEMPT_COUNT)):
        try:
            socket.getaddrinfo(host, None)
        except socket.gaierror:
            if not remaining_attempts:
                raise
            time.sleep(1)
        else:
            return


@share_across_threads
def _hide_progress_bars() -> Iterator[None]:
    import tensorflow_datasets as tfds

    tfds.disable_progress_bar()
    yield
    tfds.enable_progress_bar()
