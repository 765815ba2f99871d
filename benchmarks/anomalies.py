"""Measures the AUROC of `anomaly_score`, beside the distance to the nearest training example.

python -m benchmarks.anomalies [--images=train.npz]

Each trial withholds two classes from training. Without --images, the data is scikit-learn's digits.
"""

import argparse
import tempfile

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.neighbors import NearestNeighbors

import probgan_tf

_MAX_TEST_COUNT = 2000
_TEST_FRACTION = 0.3
_SCALE_FACTOR = 10


def measure_trial(
    examples: np.ndarray, labels: np.ndarray, unseen_classes: np.ndarray, seed: int
) -> dict[tuple[str, str], float]:
    """Returns the AUROC for each kind of anomaly and each detector."""
    test_count = min(_MAX_TEST_COUNT, round(_TEST_FRACTION * len(labels)))
    training, test, training_labels, test_labels = train_test_split(
        examples, labels, test_size=test_count, random_state=seed
    )
    training = training[~np.isin(training_labels, unseen_classes)]
    is_unseen = np.isin(test_labels, unseen_classes)
    normal = test[~is_unseen]
    noise = np.random.default_rng(seed).uniform(examples.min(), examples.max(), normal.shape)
    anomalies = {"unseen classes": test[is_unseen], "uniform noise": noise.astype(examples.dtype)}
    if examples.ndim == 2:  # pixels cannot exceed their range
        anomalies["scaled"] = _SCALE_FACTOR * normal
    index = NearestNeighbors(n_neighbors=1).fit(training.reshape(len(training), -1).astype("f"))
    inputs = np.concatenate([normal, *anomalies.values()])
    distances = index.kneighbors(inputs.reshape(len(inputs), -1).astype("f"))[0][:, 0]
    with tempfile.TemporaryDirectory() as workdir:  # the score does not depend on the networks
        run = probgan_tf.train(
            training, steps=1, width=4, seed=seed, workdir=workdir, progress=False
        )
        detectors = {"anomaly_score": run.predict(inputs).anomaly_score, "nearest": distances}
    kinds = np.repeat(["normal", *anomalies], [len(normal), *map(len, anomalies.values())])
    results = {}
    for kind in anomalies:
        is_compared = np.isin(kinds, ["normal", kind])
        for name, scores in detectors.items():
            compared_scores = np.asarray(scores)[is_compared]
            results[kind, name] = roc_auc_score(kinds[is_compared] == kind, compared_scores)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", help="an .npz file with `images` and `labels`")
    path = parser.parse_args().images
    if path:
        with np.load(path) as archive:
            examples, labels = archive["images"], archive["labels"]
    else:
        examples, labels = load_digits(return_X_y=True)
    pairs = np.unique(labels).reshape(-1, 2)
    trials = {
        str(pair): measure_trial(examples, labels, pair, seed) for seed, pair in enumerate(pairs, 1)
    }
    table = pd.DataFrame(trials)
    print(table.assign(mean=table.mean(axis=1)).round(3).to_string())


if __name__ == "__main__":
    main()
