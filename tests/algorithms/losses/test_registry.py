import numpy as np
import pytest

from probgan_tf.algorithms.losses.adversarial import (
    AdversarialTerm,
    FeatureMatchingTerm,
    SourceClassifierTerm,
)
from probgan_tf.algorithms.losses.registry import LabelTermInputs, build_loss_terms
from probgan_tf.algorithms.losses.regularizers import GradientPenaltyTerm
from probgan_tf.algorithms.losses.semi_supervised import (
    ConsistencyTerm,
    DistillationTerm,
    LabelTerm,
    RotationTerm,
)
from probgan_tf.algorithms.methods import METHODS
from probgan_tf.algorithms.objectives import OBJECTIVES
from probgan_tf.config.choices import DataKind
from probgan_tf.config.components import LossConfig
from probgan_tf.config.schema import Config

CLASS_FREQUENCIES = (0.5, 0.5)  # unlike an array, a tuple lets terms be compared with ==
# Every term applies, and no two weights are equal.
LABEL_FREQUENCIES = object()
ALL_TERM_SETTINGS = {
    "method": "mgan",
    "objective": "wgan",
    "num_labels": 6,
    "num_generators": 9,
    "label_weight": 2,
    "consistency": 3,
    "propagation": 4,
    "propagation_share": 0.25,
    "steps": 40,
    "distillation": 11,
    "rotation": 5,
    "classifier_weight": 6,
    "gradient_penalty": 7,
    "feature_matching": 8,
}


def build_terms(kind=DataKind.IMAGES, propagation_logits=None, **settings):
    config = Config(**ALL_TERM_SETTINGS | settings)
    labels = LabelTermInputs(LABEL_FREQUENCIES, CLASS_FREQUENCIES, propagation_logits, np.arange(2))
    return build_loss_terms(
        LossConfig.from_config(config),
        task=config.task,
        kind=kind,
        method=METHODS[config.method],
        objective=OBJECTIVES[config.objective],
        generator_count=config.num_generators,
        labels=labels if config.task.has_labels else None,
    )


def test_build_loss_terms_passes_each_setting_to_its_term_in_fixed_order():
    propagation_logits = object()
    assert build_terms(propagation_logits=propagation_logits) == (
        LabelTerm(2, CLASS_FREQUENCIES, LABEL_FREQUENCIES),
        ConsistencyTerm(3, CLASS_FREQUENCIES, 4, propagation_logits, 10),
        DistillationTerm(11, propagation_logits, [0, 1]),
        RotationTerm(5),
        AdversarialTerm(OBJECTIVES["wgan"], METHODS["mgan"].likelihood),
        SourceClassifierTerm(9, 6),
        GradientPenaltyTerm(7),
        FeatureMatchingTerm(8),
    )


@pytest.mark.parametrize(
    ("changes", "omitted_types"),
    [
        ({"num_labels": 0}, {LabelTerm, ConsistencyTerm, RotationTerm}),
        ({"kind": DataKind.VECTORS}, {RotationTerm}),
        ({"method": "probgan_psa"}, {SourceClassifierTerm}),
        ({"objective": "ns"}, {GradientPenaltyTerm}),
        ({"consistency": 0}, {ConsistencyTerm}),
        ({"rotation": 0}, {RotationTerm}),
        ({"gradient_penalty": 0}, {GradientPenaltyTerm}),
        ({"feature_matching": 0}, {FeatureMatchingTerm}),
        # These terms still log a metric or train a head.
        ({"label_weight": 0, "classifier_weight": 0}, set()),
    ],
)
def test_build_loss_terms_omits_terms_that_do_not_apply(changes, omitted_types):
    expected = [type(term) for term in build_terms() if type(term) not in omitted_types]
    assert [type(term) for term in build_terms(**changes)] == expected


def test_supervised_task_has_only_the_label_term():
    assert build_terms(labels_only=True) == (LabelTerm(2, CLASS_FREQUENCIES, LABEL_FREQUENCIES),)


@pytest.mark.parametrize(
    ("method", "likelihood_name"),
    [
        ("bgan", "compute_mean_of_objectives"),
        ("probgan_gma", "compute_objective_of_mean"),
        ("probgan_psa", "compute_objective_of_mean"),
    ],
)
def test_adversarial_term_uses_the_methods_likelihood(method, likelihood_name):
    (term,) = build_terms(method=method, objective="ns", num_labels=0, feature_matching=0)
    assert term.generator_likelihood.__name__ == likelihood_name
