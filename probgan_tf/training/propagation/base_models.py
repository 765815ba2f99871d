"""The linear, kernel and graph classifiers that the teacher combines."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from probgan_tf.training.propagation.graph import AnchorGraph

_KERNEL_COMPONENT_COUNT = 256
_KERNEL_FEATURE_SCALE = 5  # equivalent to an inverse regularisation strength of 25
_SMOOTHING_ITERATIONS = 10
_SPREADING_ITERATIONS = 100
_MIN_SPREAD_PROBABILITY = 0.01


class ModelInputs(NamedTuple):
    """The views [example, feature] that the regressions read, and the weights of the anchors."""

    views: list[np.ndarray]
    anchor_weights: sparse.csr_array


class InputEncoder:
    """Everything that is fitted to the feature vectors `anchors` without labels.

    Attributes:
        anchor_inputs: The result of `encode_features` for `anchors`.
    """

    def __init__(self, anchors: np.ndarray, seed: int) -> None:
        self.graph = AnchorGraph(anchors)
        self._scaler = StandardScaler().fit(anchors)
        self._scale = float(np.sqrt(self._scaler.var_.mean())) or 1.0
        component_count = min(_KERNEL_COMPONENT_COUNT, len(anchors))
        self._kernel_map = Nystroem(n_components=component_count, random_state=seed)
        self._kernel_map.fit(self._build_linear_views(anchors)[0])
        self.anchor_inputs = ModelInputs(self._build_views(anchors), self.graph.anchor_weights)

    def encode_features(self, features: np.ndarray) -> ModelInputs:
        """Returns the inputs of the base models for any `features`."""
        return ModelInputs(self._build_views(features), self.graph.compute_weights(features))

    def _build_linear_views(self, features: np.ndarray) -> list[np.ndarray]:
        return [(features - self._scaler.mean_) / self._scale, self._scaler.transform(features)]

    def _build_views(self, features: np.ndarray) -> list[np.ndarray]:
        views = self._build_linear_views(features)
        return [*views, _KERNEL_FEATURE_SCALE * self._kernel_map.transform(views[0])]


class BaseModels:
    """Fits the models to the anchors at `indices`, whose `targets` include every class.

    They are a logistic regression on each view, the first of those smoothed over the graph, and
    the labels spread over the graph.
    """

    def __init__(self, encoder: InputEncoder, indices: np.ndarray, targets: np.ndarray) -> None:
        views = encoder.anchor_inputs.views
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self._regressions = [LogisticRegression().fit(view[indices], targets) for view in views]
        logits = _compute_logits(self._regressions[0], views[0])
        self._smoothed_logits = encoder.graph.spread_scores(logits, _SMOOTHING_ITERATIONS)
        sources = np.zeros_like(logits)
        sources[indices, targets] = 1
        masses = encoder.graph.spread_scores(sources, _SPREADING_ITERATIONS)
        masses += np.finfo(np.float32).tiny  # a component of the graph may have no label
        self._spread_probabilities = masses / masses.sum(axis=1, keepdims=True)

    def compute_logits(self, inputs: ModelInputs) -> np.ndarray:
        """Returns float32 logits [model, example, class]."""
        spread_probabilities = inputs.anchor_weights @ self._spread_probabilities
        logits = [
            *map(_compute_logits, self._regressions, inputs.views, strict=True),
            inputs.anchor_weights @ self._smoothed_logits,
            np.log(spread_probabilities + _MIN_SPREAD_PROBABILITY),
        ]
        return np.array(logits, np.float32)


def _compute_logits(regression: LogisticRegression, features: np.ndarray) -> np.ndarray:
    logits = regression.decision_function(features)
    return np.asarray(np.stack([-logits, logits], 1) / 2 if logits.ndim == 1 else logits)
