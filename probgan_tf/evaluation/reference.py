"""The real data of an evaluation: examples with cached features, or a statistics file."""

import contextlib
import functools
import hashlib
import zipfile
from pathlib import Path

import numpy as np

from probgan_tf.config.choices import DataKind
from probgan_tf.data.dataset import Dataset
from probgan_tf.errors import DataError
from probgan_tf.evaluation.feature_extractors.base import FeatureExtractor
from probgan_tf.evaluation.metrics.collapse import THRESHOLD_SAMPLE_SIZE, compute_collapse_threshold
from probgan_tf.evaluation.metrics.distances import Gaussian
from probgan_tf.evaluation.metrics.neighbours import compute_squared_radii
from probgan_tf.evaluation.sample_stream import SampleStream, select_indices
from probgan_tf.runtime import memory
from probgan_tf.storage.files import atomic_write, get_cache_directory, hash_value, list_npz_keys

_MAX_CACHE_ENTRIES = 8


class Reference:
    """A subset of the real examples, with its features and statistics computed once.

    Args:
        dataset: The real data.
        extractor: The feature extractor for images. None for vectors, whose features are their
            values after `dataset`'s standardisation.
        num: The maximum size of the subset.
        sample_count: The number of samples that will be compared with it.

    Raises:
        LimitError: If the features of both sets do not fit in memory.
    """

    def __init__(
        self, dataset: Dataset, extractor: FeatureExtractor | None, num: int, sample_count: int = 0
    ) -> None:
        self.dataset, self.extractor = dataset, extractor
        self.indices = select_indices(len(dataset.examples), num)
        stream = SampleStream.from_dataset(dataset, self.indices)
        if stream.kind is DataKind.IMAGES:
            assert extractor is not None
            _require_feature_memory(extractor.feature_count, stream.count, sample_count)
            self.features = _load_or_extract_features(stream, extractor)
        else:
            _require_feature_memory(stream.shape[0], stream.count, sample_count)
            self.features = self.compute_features(stream)

    def compute_features(self, stream: SampleStream) -> np.ndarray:
        """Returns the features [example, feature] of `stream`, comparable with `features`."""
        if stream.kind is DataKind.IMAGES:
            assert self.extractor is not None
            return self.extractor.extract_features(
                stream.iterate_batches(), stream.count, "Samples"
            )
        features, start = np.empty((stream.count, *stream.shape), np.float32), 0
        for batch in stream.iterate_batches():
            features[start : start + len(batch)] = self.dataset.transform.transform(batch)
            start += len(batch)
        return features

    @functools.cached_property
    def gaussian(self) -> Gaussian:
        return Gaussian.fit(self.features)

    @functools.cached_property
    def squared_radii(self) -> np.ndarray:
        return compute_squared_radii(self.features)

    @functools.cached_property
    def collapse_threshold(self) -> float:
        return estimate_collapse_threshold(self.dataset)


def estimate_collapse_threshold(dataset: Dataset) -> float:
    """Returns the spread, in network units, below which a generator of `dataset` is collapsed."""
    indices = select_indices(len(dataset.examples), THRESHOLD_SAMPLE_SIZE)
    return compute_collapse_threshold(dataset.get_normalized_examples(indices))


def _require_feature_memory(feature_count: int, reference_count: int, sample_count: int) -> None:
    feature_bytes = np.float32().nbytes * feature_count * (reference_count + sample_count)
    # The Fréchet distance holds about three arrays of the size of `Gaussian.factor`.
    rank = min(reference_count, sample_count, feature_count)
    factor_bytes = np.float64().nbytes * feature_count * rank
    memory.require_memory(
        feature_bytes + 3 * factor_bytes,
        f"Evaluating {sample_count:,} samples against {reference_count:,} reference examples "
        f"on {feature_count:,} features",
        "Lower `num` or `eval_num`.",
    )


def _load_or_extract_features(stream: SampleStream, extractor: FeatureExtractor) -> np.ndarray:
    """Caches the features on disk, keyed by the pixels, the weights and the preprocessing."""
    digest = hashlib.sha256()
    for batch in stream.iterate_batches():
        digest.update(np.ascontiguousarray(batch).data)
    key = (digest.hexdigest(), stream.shape, extractor.checksum, extractor.preprocessing)
    path = get_cache_directory("features") / f"{hash_value(key)}.npz"
    try:
        with path.open("rb") as file:
            features: np.ndarray = np.lib.npyio.NpzFile(file)["features"]
        path.touch()  # the modification time records the last use
    except FileNotFoundError, zipfile.BadZipFile, ValueError:
        features = extractor.extract_features(stream.iterate_batches(), stream.count, "Reference")
        with atomic_write(path) as file:
            np.savez(file, features=features)
        _evict_least_recently_used(path.parent)
    return features


def _evict_least_recently_used(cache_directory: Path) -> None:
    with contextlib.suppress(FileNotFoundError):  # a concurrent evaluation is evicting too
        paths = sorted(cache_directory.glob("*.npz"), key=lambda path: path.stat().st_mtime_ns)
        for path in paths[:-_MAX_CACHE_ENTRIES]:
            path.unlink()


def read_statistics(path: Path) -> Gaussian | None:
    """Reads a `mu` and `sigma` file from TTUR or pytorch-fid. Returns None for any other `path`.

    Raises:
        DataError: If one of the two arrays is missing, has the wrong shape or is not finite.
    """
    if list_npz_keys(path).isdisjoint({"mu", "sigma"}):
        return None
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            mean, covariance = (archive[key].astype(np.float64) for key in ("mu", "sigma"))
        if mean.ndim != 1 or covariance.shape != (mean.size, mean.size):
            raise ValueError(f"mu has shape {mean.shape} and sigma {covariance.shape}")
        if not (np.isfinite(mean).all() and np.isfinite(covariance).all()):
            raise ValueError("it contains NaN or infinity")
    except (KeyError, ValueError, zipfile.BadZipFile) as error:
        raise DataError(
            f"{path} is not a valid statistics file: {error}. Expected the arrays mu [size] and "
            "sigma [size, size]. Give such a file, or the real images, as `reference`."
        ) from None
    return Gaussian(mean, covariance)
