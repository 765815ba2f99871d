"""Selects the loss terms of a run."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from probgan_tf.algorithms.losses.adversarial import (
    AdversarialTerm,
    FeatureMatchingTerm,
    SourceClassifierTerm,
)
from probgan_tf.algorithms.losses.base import LossTerm
from probgan_tf.algorithms.losses.regularizers import GradientPenaltyTerm, R1Term
from probgan_tf.algorithms.losses.semi_supervised import (
    ConsistencyTerm,
    DistillationTerm,
    LabelTerm,
    RotationTerm,
)
from probgan_tf.algorithms.methods import Method
from probgan_tf.algorithms.objectives import Objective
from probgan_tf.config.choices import DataKind, Task
from probgan_tf.config.components import LossConfig


class LabelTermInputs(NamedTuple):
    """What a classifier's terms read besides the batch."""

    label_frequencies: np.ndarray
    class_frequencies: tf.Variable | None  # of the data; None without a consistency term
    propagation_logits: tf.Variable | None  # None without label propagation
    calibration_indices: np.ndarray


def _build_unlabelled_terms(
    config: LossConfig, kind: DataKind, labels: LabelTermInputs
) -> Iterator[LossTerm]:
    if config.consistency_weight:
        assert labels.class_frequencies is not None
        yield ConsistencyTerm(
            config.consistency_weight,
            labels.class_frequencies,
            config.propagation_weight,
            labels.propagation_logits,
            config.propagation_decay_fraction * config.step_count,
        )
    if config.distillation_weight and labels.propagation_logits is not None:
        yield DistillationTerm(
            config.distillation_weight,
            labels.propagation_logits,
            labels.calibration_indices.tolist(),
        )
    if kind is DataKind.IMAGES and config.rotation_weight:
        yield RotationTerm(config.rotation_weight)


def build_loss_terms(
    config: LossConfig,
    *,
    task: Task,
    kind: DataKind,
    method: Method,
    objective: Objective,
    generator_count: int,
    labels: LabelTermInputs | None,
) -> tuple[LossTerm, ...]:
    """Returns the terms that apply to this run and have a weight in `config`.

    `labels` is None without a classifier. The order affects rounding, so keep that of existing
    terms.
    """
    terms: list[LossTerm] = []
    if labels:
        terms.append(
            LabelTerm(config.label_weight, labels.class_frequencies, labels.label_frequencies)
        )
    if not task.has_generators:
        return tuple(terms)
    if labels:
        terms += _build_unlabelled_terms(config, kind, labels)
    terms.append(AdversarialTerm(objective, method.likelihood))
    if method.has_source_classifier:
        terms.append(SourceClassifierTerm(generator_count, config.source_classifier_weight))
    if objective.lipschitz and config.gradient_penalty_weight:
        terms.append(GradientPenaltyTerm(config.gradient_penalty_weight))
    if config.r1_weight:
        terms.append(R1Term(config.r1_weight))
    if config.feature_matching_weight:
        terms.append(FeatureMatchingTerm(config.feature_matching_weight))
    return tuple(terms)
