import csv
import dataclasses
from pathlib import Path

import numpy as np
import pytest
from helpers import make_blobs, make_images, make_stripes, make_table, make_vectors, train_tiny_run
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import probgan_tf
from probgan_tf.cli import predict
from probgan_tf.data.dataset import DataKind, Dataset
from probgan_tf.data.tables.table_dataset import fit_table, match_table
from probgan_tf.errors import RunError
from probgan_tf.inference.anomaly import AnomalyDetector
from probgan_tf.storage.checkpoints import find_checkpoint, write_checkpoint


@given(st.integers(2, 80), st.sampled_from([1, 3, 100]), st.integers(0, 100))
def test_score_is_the_scaled_distance_to_the_nearest_centroid(count, columns, seed):
    dataset = Dataset(make_vectors(count, columns, seed), DataKind.VECTORS)
    detector, queries = AnomalyDetector.fit(dataset, seed), 3 * make_vectors(5, columns, seed + 1)
    centroids = detector.projection.mean + detector.centroids @ detector.projection.axes.T
    distances = cdist(dataset.transform.transform(queries), centroids).min(axis=1)
    scores = detector.score_examples(queries)
    np.testing.assert_allclose(scores * detector.typical_distance, distances, atol=1e-3)
    assert np.square(detector.score_examples(dataset.examples)).mean() == pytest.approx(1)


def test_unlike_images_score_higher_than_held_out_ones():
    images = make_stripes(300)
    detector = AnomalyDetector.fit(Dataset(images[:240], DataKind.IMAGES), 0)
    held_out_scores = detector.score_examples(images[240:])
    assert detector.score_examples(make_images(channels=1)).min() > held_out_scores.max()


def test_score_of_a_table_grows_beyond_the_training_range():
    dataset, row = fit_table(make_table(), {}), make_table(1, seed=1)
    detector = AnomalyDetector.fit(dataset, 0)
    rows = row.loc[[0] * 4].assign(height=[170, np.nan, 1700, 17_000])
    scores = detector.score_examples(match_table(rows, dataset.table).examples)
    assert (np.diff(scores) > 0).all()
    assert scores[0] < 2


@pytest.fixture
def unlabelled_run(eager_training):
    return train_tiny_run(make_blobs()[0], steps=1)


@pytest.mark.slow
def test_run_without_labels_predicts_only_anomaly_scores(unlabelled_run):
    inputs = np.concatenate([make_blobs(3, seed=1)[0], 10 * make_blobs(3)[0]])
    predictions = unlabelled_run.predict(inputs)
    assert predictions.anomaly_score[3:].min() > 10 * predictions.anomaly_score[:3].max()
    assert predictions.probabilities is None
    with pytest.raises(RunError, match="num_labels"):
        _ = predictions.classes
    np.save("inputs.npy", inputs)
    for name in ("out.csv", "out.npz"):
        flags = [f"--ckpt={unlabelled_run.path}", "--inputs=inputs.npy", f"--out={name}"]
        assert predict.main(flags) == 0
    header, *rows = csv.reader(Path("out.csv").read_text().splitlines())
    assert header == ["row", "anomaly_score"]
    np.testing.assert_allclose(np.float64(rows)[:, 1], predictions.anomaly_score, rtol=1e-5)
    np.testing.assert_array_equal(np.load("out.npz")["anomaly_score"], predictions.anomaly_score)


@pytest.mark.slow
def test_resuming_adds_a_detector_to_a_checkpoint_without_one(unlabelled_run):
    checkpoint, examples = find_checkpoint(unlabelled_run.path), make_blobs()[0]
    arrays = {key: array for key, array in checkpoint.arrays.items() if "anomaly" not in key}
    (path,) = unlabelled_run.path.glob("checkpoints/*.npz")
    write_checkpoint(path, dataclasses.replace(checkpoint, arrays=arrays))
    with pytest.raises(RunError, match="`steps=2`"):
        probgan_tf.load(unlabelled_run.path).predict(examples)
    assert train_tiny_run(examples, steps=2).predict(examples).anomaly_score.shape == (300,)
