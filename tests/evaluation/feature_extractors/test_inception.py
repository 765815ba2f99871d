import collections
import math
import os
import tarfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from fake_inception import build_full_graph, build_stem_graph
from helpers import make_dataset, make_images
from PIL import Image
from scipy.special import softmax

from probgan_tf.data.loading import read_dataset
from probgan_tf.evaluation.feature_extractors import inception_graph
from probgan_tf.evaluation.feature_extractors.inception import build_inception_extractor
from probgan_tf.evaluation.feature_extractors.inception_download import GRAPH_NAME
from probgan_tf.evaluation.feature_extractors.inception_graph import (
    build_session_forward,
    build_traced_forward,
)
from probgan_tf.evaluation.feature_extractors.registry import load_feature_extractor
from probgan_tf.evaluation.metrics.distances import compute_inception_score
from probgan_tf.evaluation.reference import Reference
from probgan_tf.evaluation.sample_stream import SampleStream
from probgan_tf.evaluation.scoring import compute_metrics

OFFICIAL_ARCHIVE_PATH = os.environ.get("PROBGAN_INCEPTION_ARCHIVE")
requires_official_archive = pytest.mark.skipif(
    not OFFICIAL_ARCHIVE_PATH, reason="set PROBGAN_INCEPTION_ARCHIVE to run it"
)


def assert_features_close(actual, expected):
    max_feature = np.abs(expected).max()
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5 * max_feature)
    # The comparison would be vacuous if the features did not depend on the input.
    assert np.abs(expected[0] - expected[1]).max() > 5e-3 * max_feature


@pytest.mark.slow
def test_traced_forward_matches_session_on_full_graph():
    graph = build_full_graph()
    op_counts = collections.Counter(node.op for node in graph.node)
    constants = (node.attr["value"].tensor for node in graph.node if node.op == "Const")
    value_count = sum(math.prod(tf.TensorShape(tensor.tensor_shape)) for tensor in constants)
    # The totals of the official graph.
    assert (len(graph.node), op_counts["Const"], op_counts["Conv2D"]) == (1004, 489, 94)
    assert value_count == 23_885_411
    traced_forward, session_forward = build_traced_forward(graph), build_session_forward(graph)
    for images in (make_images(3, 32), make_images(2, 400)[:, :170]):
        assert_features_close(traced_forward(images), session_forward(images))


def test_traced_forward_applies_gamma_only_if_graph_enables_it():
    graph, images = build_stem_graph(scale_after_normalization=True), make_images(2, 32)
    features = build_traced_forward(graph)(images)
    assert_features_close(features, build_session_forward(graph)(images))
    assert np.abs(features - build_traced_forward(build_stem_graph())(images)).max() > 0.01


def test_implementations_are_compared_only_on_first_use(monkeypatch, caplog):
    graph, images = build_stem_graph(), make_images(11, 28, channels=1)
    expected = build_session_forward(graph)(images.repeat(3, -1))
    build_inception_extractor(graph.SerializeToString())
    assert len(list(Path(".cache").rglob("*.verified"))) == 1
    monkeypatch.delattr(inception_graph, "build_session_forward")
    extractor = build_inception_extractor(graph.SerializeToString())
    assert_features_close(extractor.extract_features([images[:5], images[5:]], 11, ""), expected)
    assert extractor.class_weights.shape == (expected.shape[1], 1008)
    assert not caplog.text


@pytest.mark.parametrize("unsupported", ["attribute", "op"])
def test_mismatch_warns_and_falls_back_to_session(unsupported, caplog):
    graph, images = build_stem_graph(), make_images(2, 32)
    nodes = {node.name: node for node in graph.node}
    if unsupported == "attribute":
        nodes["ResizeBilinear"].attr["half_pixel_centers"].b = True
    else:
        nodes["conv_2"].op = "Softplus"
    extractor = build_inception_extractor(graph.SerializeToString())
    assert "Session" in caplog.text
    expected = build_session_forward(graph)(images)
    np.testing.assert_array_equal(extractor.embed_images(images), expected)
    assert not list(Path(".cache").rglob("*.verified"))


@pytest.mark.slow
@requires_official_archive
def test_official_graph_classifies_bundled_panda_image():
    with tarfile.open(OFFICIAL_ARCHIVE_PATH) as archive:
        files = {Path(member.name).name: archive.extractfile(member) for member in archive}
        image = np.asarray(Image.open(files["cropped_panda.jpg"]))
        graph = tf.compat.v1.GraphDef.FromString(files[GRAPH_NAME].read())
    extractor = load_feature_extractor("inception", OFFICIAL_ARCHIVE_PATH)
    bias_node = next(node for node in graph.node if node.name == "softmax/biases")
    logits = extractor.embed_images(image[None])[0] @ extractor.class_weights
    probabilities = softmax(logits + tf.make_ndarray(bias_node.attr["value"].tensor))
    # JPEG decoders differ, which changes the published 0.89107 by up to 0.007.
    assert (probabilities.argmax(), probabilities.max()) == (169, pytest.approx(0.89107, abs=0.01))


@pytest.mark.slow
@requires_official_archive
def test_official_graph_reproduces_published_cifar10_metrics():
    import tensorflow_datasets as tfds  # slow to import

    extractor = load_feature_extractor("inception", OFFICIAL_ARCHIVE_PATH)
    reference = Reference(read_dataset("cifar10", 0), extractor, 50_000)
    test_images = tfds.as_numpy(tfds.load("cifar10", split="test", batch_size=-1))["image"]
    stream = SampleStream.from_dataset(make_dataset(test_images), np.arange(len(test_images)))
    scores, _ = compute_metrics(stream, reference)
    train_score, _ = compute_inception_score(reference.features, extractor.class_weights)
    assert scores.frechet_distance == pytest.approx(3.1508, abs=0.01)
    # The published splits were not shuffled, which changes a mean by a few hundredths.
    assert (train_score, scores.inception_score) == pytest.approx((11.24, 10.98), abs=0.08)
