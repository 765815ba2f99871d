import numpy as np
import pytest
from helpers import make_blobs, make_dataset, make_vectors, train_tiny_run
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from probgan_tf.data.labels import select_labelled_subset
from probgan_tf.training import calibration
from probgan_tf.training.calibration import (
    CalibrationSet,
    hold_out_labels,
    select_unlabelled_indices,
)


@pytest.mark.parametrize("temperature", [0.5, 1, 3])
def test_fit_recovers_the_temperature_of_scaled_logits(temperature):
    logits = 2 * make_vectors(20_000, 5)
    targets = (logits + np.random.default_rng(1).gumbel(size=logits.shape)).argmax(axis=1)
    calibration_set = CalibrationSet(np.arange(len(targets)), targets)
    fitted = calibration_set.fit_temperature(temperature * logits[None])
    assert fitted == pytest.approx(temperature, rel=0.04)


def test_fit_without_targets_matches_the_teachers_accuracy():
    logits = 8 * make_vectors(100, 5)
    temperature = CalibrationSet(np.arange(100), teacher_accuracy=0.6).fit_temperature(logits[None])
    confidences = special.softmax(logits / temperature, -1).max(axis=1)
    assert confidences.mean() == pytest.approx(0.6, abs=0.002)


def test_untrained_network_does_not_inherit_the_teachers_confidence():
    logits = 0.3 * make_vectors(100, 5)
    calibration_set = CalibrationSet(np.arange(100), teacher_accuracy=0.95)
    confidences = special.softmax(logits / calibration_set.fit_temperature(logits[None]), -1)
    assert confidences.max(axis=1).mean() < 0.4


@given(st.integers(2, 200), st.floats(0, 0.5), st.integers(0, 100))
def test_held_out_labels_leave_every_class_for_training(class_count, fraction, seed):
    dataset = make_dataset(make_vectors(250), np.arange(250) % class_count)
    training, held_out = hold_out_labels(select_labelled_subset(dataset, 250, 0), fraction, seed)
    assert len(np.unique(training.targets)) == class_count
    assert sorted([*training.indices, *(held_out.indices if held_out else [])]) == list(range(250))


@given(st.integers(0, 20_000), st.floats(0, 0.5), st.integers(0, 100))
def test_calibration_leaves_half_of_the_unlabelled_examples(count, fraction, seed):
    indices = select_unlabelled_indices(np.arange(count), fraction, seed)
    assert len(set(indices)) == len(indices) <= min(1000, (count + 1) // 2)
    assert (len(indices) >= 20) == (count >= 40 and fraction > 0)


@pytest.mark.slow
@pytest.mark.usefixtures("eager_training")
def test_run_resumes_with_posterior_samples_of_another_calibration_set(monkeypatch):
    settings = {"num_labels": 12, "posterior_every": 1, "burn_in": 0}
    with monkeypatch.context() as patch:
        patch.setattr(calibration, "_MIN_EXAMPLE_COUNT", 100)
        train_tiny_run(make_blobs(), steps=2, **settings)
    assert train_tiny_run(make_blobs(), steps=3, **settings).step == 3


@pytest.mark.slow
def test_predictions_of_a_run_are_calibrated_across_posterior_samples():
    def make_data(count, seed):
        labels = np.arange(count) % 2
        return make_vectors(count, seed=seed) + labels[:, None], labels

    settings = {"labels_only": True, "learning_rate": 0.01, "steps": 40, "posterior_every": 10}
    errors = [
        train_tiny_run(
            make_data(6000, 0),
            num_labels="all",
            calibration_share=share,
            workdir=f"run{share}",
            **settings,
        ).test(make_data(5000, 1))["calibration_error"]
        for share in (0, 0.2)
    ]
    assert errors[1] < 0.05 < errors[0]
