"""The feature extractor of FID and IS, from the official Inception graph."""

import hashlib
import inspect
import logging
from pathlib import Path

import numpy as np
import tensorflow as tf

from probgan_tf.config.choices import FeatureExtractorName
from probgan_tf.evaluation.feature_extractors import convolution, inception_graph
from probgan_tf.evaluation.feature_extractors.base import EmbeddingFunction, FeatureExtractor
from probgan_tf.evaluation.feature_extractors.inception_download import read_inception_graph
from probgan_tf.runtime import hardware
from probgan_tf.storage.files import atomic_write, get_cache_directory, hash_value

TOLERANCE = 1e-4  # relative to the largest feature

_log = logging.getLogger(__name__)


def load_inception(weights_path: Path | None) -> FeatureExtractor:
    """Loads Inception from `weights_path`, or from a download. See `read_inception_graph`."""
    return build_inception_extractor(read_inception_graph(weights_path))


def build_inception_extractor(serialized_graph: bytes) -> FeatureExtractor:
    """Returns the extractor for `serialized_graph`, a GraphDef with the official structure."""
    graph_def = tf.compat.v1.GraphDef.FromString(serialized_graph)
    checksum = hashlib.sha256(serialized_graph).hexdigest()
    class_weights = inception_graph.get_class_weights(graph_def)
    return FeatureExtractor(
        FeatureExtractorName.INCEPTION.value,
        checksum,
        "the graph's own bilinear resize to 299 px",
        len(class_weights),
        _select_verified_implementation(graph_def, checksum),
        class_weights,
    )


def _select_verified_implementation(
    graph_def: tf.compat.v1.GraphDef, checksum: str
) -> EmbeddingFunction:
    """Returns the traced implementation if it matches the Session, and otherwise the Session.

    A match is cached for the graph, the TensorFlow version, the devices and the source code.
    """
    traced_forward = inception_graph.build_traced_forward(graph_def)
    devices = [device.device_type for device in tf.config.get_visible_devices()]
    sources = [inspect.getsource(module) for module in (inception_graph, convolution)]
    key = hash_value((checksum, tf.__version__, devices, sources))
    marker_path = get_cache_directory("inception") / f"{key}.verified"
    if marker_path.exists():
        return traced_forward
    session_forward = inception_graph.build_session_forward(graph_def)
    mismatch = _find_mismatch(traced_forward, session_forward)
    if mismatch is not None:
        _log.warning(
            "The optimised Inception implementation does not match the unmodified graph (%s), so "
            "evaluation runs that graph in a Session, which is slower.",
            mismatch,
        )
        return session_forward
    with atomic_write(marker_path):
        pass  # an empty file is the record
    return traced_forward


def _find_mismatch(
    traced_forward: EmbeddingFunction, session_forward: EmbeddingFunction
) -> str | None:
    """Returns a description of how the two implementations differ, or None if they match."""
    images = _make_verification_images()
    try:
        with hardware.disable_tf32():
            expected, actual = session_forward(images), traced_forward(images)
    except inception_graph.UnsupportedGraphError as error:
        return str(error)
    difference = np.abs(actual - expected).max() / np.abs(expected).max()
    return None if difference <= TOLERANCE else f"their relative difference is {difference:.1e}"


def _make_verification_images() -> np.ndarray:
    """Returns four noise images, with constant blocks of 1 to 16 px."""
    noise = np.random.default_rng(0).integers(256, size=(4, 32, 32, 3), dtype=np.uint8)
    return np.stack(
        [
            image[::block_size, ::block_size].repeat(block_size, 0).repeat(block_size, 1)
            for image, block_size in zip(noise, (1, 2, 4, 16), strict=True)
        ]
    )
