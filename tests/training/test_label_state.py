from types import SimpleNamespace

import numpy as np
import pytest
from helpers import (
    StepRunner,
    make_dataset,
    make_stripes,
    make_tiny_config,
    make_vectors,
    train_tiny_run,
)

from probgan_tf.data.labels import select_labelled_subset
from probgan_tf.storage.array_groups import PROPAGATION_LOGITS_KEY
from probgan_tf.storage.checkpoints import find_checkpoint
from probgan_tf.training.label_state import LabelState
from probgan_tf.training.propagation import teacher

INDICES = np.arange(240)
LABELS = INDICES % 3

pytestmark = pytest.mark.usefixtures("reduce_patch_count")


def build_label_state(examples, **settings):
    dataset = make_dataset(examples, LABELS)
    config = make_tiny_config(dataset.kind, **settings)
    return LabelState(config, dataset, select_labelled_subset(dataset, config.num_labels, 0))


@pytest.mark.parametrize(
    ("examples", "settings", "expected"),
    [
        (make_stripes(), {"num_labels": 75}, True),
        (make_stripes(), {"num_labels": 76}, False),
        (make_stripes(), {"num_labels": 12, "labels_only": True}, False),
        (make_stripes(), {"num_labels": 12, "consistency": 0}, False),
        (make_stripes(), {"num_labels": 12, "propagation": 0}, False),
        (make_vectors(240), {"num_labels": "all"}, True),
        (make_vectors(240), {"num_labels": 12, "distillation": 0}, False),
    ],
)
def test_teacher_logits_exist_only_for_few_labels_and_a_term_that_reads_them(
    examples, settings, expected
):
    assert (build_label_state(examples, **settings).propagation_logits is not None) == expected


@pytest.mark.parametrize("labels_only", [False, True])
def test_calibration_labels_are_excluded_from_training(labels_only):
    state = build_label_state(make_stripes(), num_labels="all", labels_only=labels_only)
    held_out = state.select_calibration_set()
    assert len(held_out.indices) == 24
    np.testing.assert_array_equal(held_out.targets, LABELS[held_out.indices])
    assert sorted([*held_out.indices, *state.training_subset.indices]) == list(INDICES)


def test_teacher_reads_no_calibration_label(monkeypatch):
    subsets = []

    def record_subset(dataset, labelled, seed):
        subsets.append(labelled)
        return SimpleNamespace(class_frequencies=labelled.class_frequencies)

    monkeypatch.setattr(teacher, "Teacher", record_subset)
    state = build_label_state(make_stripes(), num_labels=210)
    state.fit_teacher()
    assert not set(subsets[0].indices) & set(state.select_calibration_set().indices)


@pytest.mark.parametrize("num_labels", [12, "all"])
def test_zero_calibration_share_disables_calibration(num_labels):
    state = build_label_state(make_stripes(), num_labels=num_labels, calibration_share=0)
    assert state.select_calibration_set() is None


@pytest.mark.slow
def test_classifier_learns_the_propagated_class_of_each_image():
    """The propagated classes contradict the labels, whose weight is 0."""
    runner = StepRunner(
        make_stripes(),
        method="gan",
        num_labels=12,
        label_weight=0,
        rotation=0,
        distort_epochs=0,
        width=8,
        steps=10_000,
    )
    propagated_classes = (LABELS + 1) % 3
    runner.state.step.assign(1000)  # after the consistency term's ramp-up
    runner.state.label_state.propagation_logits.assign(20 * np.eye(3)[propagated_classes])
    runner.run_steps(150)
    output = runner.state.discriminators(runner.dataset.get_normalized_examples(INDICES))
    predictions = np.mean(output.class_logits, axis=0).argmax(axis=1)
    assert np.mean(predictions == propagated_classes) > 0.95


@pytest.mark.slow
@pytest.mark.usefixtures("eager_training")
def test_resume_restores_propagation_logits_without_recomputing_them(monkeypatch):
    data = (make_stripes(), LABELS)
    settings = {"num_labels": 12, "residual_trunk": False, "rotation": 0, "distort_epochs": 0}
    run_path = train_tiny_run(data, steps=1, **settings).path
    expected = find_checkpoint(run_path).arrays[PROPAGATION_LOGITS_KEY]
    monkeypatch.delattr(teacher, "Teacher")
    resumed = find_checkpoint(train_tiny_run(data, steps=2, **settings).path)
    assert resumed.step == 2
    assert expected.any()
    np.testing.assert_array_equal(resumed.arrays[PROPAGATION_LOGITS_KEY], expected)
