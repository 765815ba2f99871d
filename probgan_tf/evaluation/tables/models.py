"""Detection and utility, measured with scikit-learn's default gradient-boosted trees."""

from collections.abc import Sequence

import numpy as np
from sklearn import ensemble, metrics, model_selection

from probgan_tf.data.tables.detection import Column
from probgan_tf.data.tables.encodings import CategoryEncoding, convert_to_keys
from probgan_tf.data.tables.formats import ValueKind

MAX_ROW_COUNT = 20_000  # of each set that a model sees
MAX_CLASS_COUNT = 100
_FOLD_COUNT = 3
_MAX_TREE_CATEGORIES = 254  # the trees take 255, and the last stands for all rarer ones


def _build_features(
    columns: Sequence[Column], rows: np.ndarray, excluded_index: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the trees' inputs for `rows`, and a mask of the categorical ones."""
    features, is_categorical = [], []
    for index, column in enumerate(columns):
        values, is_label = rows[:, index], column.format.kind is ValueKind.LABEL
        if column.is_omitted or index == excluded_index:
            continue
        if is_label:
            _, groups, counts = np.unique(values, return_inverse=True, return_counts=True)
            ranks = np.argsort(np.argsort(-counts, kind="stable"))
            values = np.minimum(ranks, _MAX_TREE_CATEGORIES)[groups]
        features.append(values if np.isfinite(values).any() else np.zeros(len(rows)))
        is_categorical.append(is_label)
    return np.column_stack(features or [np.zeros(len(rows))]), np.array(is_categorical or [False])


def compute_detection_auc(
    columns: Sequence[Column], rows: np.ndarray, real_rows: np.ndarray
) -> float | None:
    """Returns the cross-validated AUC of telling `rows` from as many `real_rows`. 0.5 is ideal.

    Both must be in random order. Returns None if there are too few.
    """
    count = min(len(rows), len(real_rows), MAX_ROW_COUNT)
    if count < _FOLD_COUNT:
        return None
    features, is_categorical = _build_features(
        columns, np.concatenate([rows[:count], real_rows[:count]])
    )
    model = ensemble.HistGradientBoostingClassifier(
        categorical_features=is_categorical, random_state=0
    )
    folds = model_selection.StratifiedKFold(_FOLD_COUNT, shuffle=True, random_state=0)
    targets = np.repeat([1, 0], count)
    scores = model_selection.cross_val_score(model, features, targets, scoring="roc_auc", cv=folds)
    return float(scores.mean())


def is_class_target(column: Column) -> bool:
    """Returns whether utility for `column` is a classifier's AUC, and not a regressor's R²."""
    is_category = isinstance(column.encoding, CategoryEncoding)
    return is_category or column.format.kind is ValueKind.LABEL


def compute_utility(
    columns: Sequence[Column], target_index: int, rows: np.ndarray, real_rows: np.ndarray
) -> float | None:
    """Trains a model of the target on `rows`, and returns its score on `real_rows`.

    The AUC is a mean over the classes. Returns None if either set has too few target values.
    """
    rows, real_rows = (
        subset[~np.isnan(subset[:, target_index])][:MAX_ROW_COUNT] for subset in (rows, real_rows)
    )
    targets, real_targets = rows[:, target_index], real_rows[:, target_index]
    if min(len(np.unique(targets)), len(np.unique(real_targets))) < 2:
        return None
    features, is_categorical = _build_features(
        columns, np.concatenate([rows, real_rows]), target_index
    )
    features, real_features = np.split(features, [len(rows)])
    features[:, np.isnan(features).all(0)] = 0
    options = {"categorical_features": is_categorical, "random_state": 0}
    if not is_class_target(columns[target_index]):
        regressor = ensemble.HistGradientBoostingRegressor(**options).fit(features, targets)
        return float(regressor.score(real_features, real_targets))
    classes, labels, counts = np.unique(
        convert_to_keys(targets), return_inverse=True, return_counts=True
    )
    # Early stopping holds out a stratified subset, which a class of one row cannot join.
    model = ensemble.HistGradientBoostingClassifier(
        early_stopping="auto" if counts.min() > 1 else False, **options
    )
    probabilities = model.fit(features, labels).predict_proba(real_features)
    aucs = [
        metrics.roc_auc_score(real_targets == value, probabilities[:, classes == value].sum(1))
        for value in np.unique(real_targets)
    ]
    return float(np.mean(aucs))
