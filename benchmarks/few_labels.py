"""Compares classifiers from few labels with the supervised baseline and with scikit-learn.

python -m benchmarks.few_labels digits breast_cancer table.csv:LABEL_COLUMN
"""

import argparse
import dataclasses
import json
import tempfile
from typing import Any

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.semi_supervised import LabelSpreading

import probgan_tf
from probgan_tf.data.labels import UNLABELLED, LabelledSubset
from probgan_tf.evaluation.metrics.classification import compute_classification_scores

_TEST_FRACTION = 0.3


def read_table(name: str) -> tuple[Any, np.ndarray]:
    """Returns the rows and class indices of a scikit-learn dataset, or of PATH:LABEL_COLUMN."""
    if ":" not in name:
        rows, targets = getattr(datasets, f"load_{name}")(return_X_y=True)
        return rows, targets
    path, label_column = name.rsplit(":", 1)
    frame = pd.read_csv(path)
    return frame.drop(columns=label_column), pd.factorize(frame[label_column])[0]


def score_peers(
    rows: Any, targets: np.ndarray, training: np.ndarray, test: np.ndarray, labelled: np.ndarray
) -> dict[str, dict[str, Any]]:
    """Returns each peer's scores. `training` and `test` index `rows`, and `labelled` the former."""
    frame = pd.get_dummies(pd.DataFrame(rows)).astype(float)
    values = frame.fillna(frame.median()).to_numpy()
    partial_targets = np.full(len(training), UNLABELLED)
    partial_targets[labelled] = targets[training][labelled]
    scores = {}
    for scaling, scaler in {"standard": StandardScaler(), "range": MinMaxScaler()}.items():
        scaled = scaler.fit(values[training]).transform(values)
        logistic = LogisticRegression(max_iter=1000)
        peers = {"logistic": logistic.fit(scaled[training][labelled], partial_targets[labelled])}
        for kernel in ("knn", "rbf"):
            spreading = LabelSpreading(kernel, max_iter=1000)
            peers[f"LabelSpreading {kernel}"] = spreading.fit(scaled[training], partial_targets)
        for name, peer in peers.items():
            with np.errstate(invalid="ignore"):  # a row may be disconnected from every label
                probabilities = np.nan_to_num(peer.predict_proba(scaled[test]))
            result = compute_classification_scores(probabilities, targets[test])
            scores[f"{name}, {scaling}"] = dataclasses.asdict(result)
    return scores


def score_models(name: str, label_count: int, seed: int) -> dict[str, dict[str, Any]]:
    """Returns the test scores of each model, for the split and the labels that `seed` selects."""
    rows, targets = read_table(name)
    training, test = train_test_split(
        np.arange(len(targets)), test_size=_TEST_FRACTION, random_state=seed, stratify=targets
    )
    training_data, test_data = (
        (rows.take(indices, axis=0), targets[indices]) for indices in (training, test)
    )
    scores = {}
    for model, labels_only in {"defaults": False, "labels_only": True}.items():
        with tempfile.TemporaryDirectory() as workdir:
            settings: dict[str, Any] = {
                "labels_only": labels_only,
                "seed": seed,
                "workdir": workdir,
            }
            run = probgan_tf.train(
                training_data, num_labels=label_count, progress=False, **settings
            )
            scores[model] = run.test(test_data)
            labelled = LabelledSubset.from_checkpoint(run.checkpoint).indices
    return scores | score_peers(rows, targets, training, test, labelled)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+")
    parser.add_argument("--num_labels", type=int, default=50)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    arguments = parser.parse_args()
    for name in arguments.tables:
        results = [score_models(name, arguments.num_labels, seed) for seed in arguments.seeds]
        for model in results[0]:
            percentages = {
                key: [round(100 * result[model][key], 1) for result in results]
                for key in ("accuracy", "calibration_error")
            }
            print(json.dumps({"table": name, "model": model, **percentages}), flush=True)


if __name__ == "__main__":
    main()
