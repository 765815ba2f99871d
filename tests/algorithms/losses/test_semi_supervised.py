import numpy as np
import pytest
import tensorflow as tf
from scipy.special import softmax

from probgan_tf.algorithms.losses import semi_supervised
from probgan_tf.algorithms.losses.base import LabelledInputs
from probgan_tf.algorithms.losses.semi_supervised import (
    ConsistencyTerm,
    DistillationTerm,
    LabelTerm,
    RotationTerm,
    compute_pseudo_labels,
)
from probgan_tf.data.batching import Batch
from probgan_tf.models.discriminator import DiscriminatorOutput

# [discriminator, example, class]
LOGITS = np.random.default_rng(0).normal(size=(3, 4, 2)).astype(np.float32)
BALANCED_FREQUENCIES = np.float32([0.5, 0.5])
# The teacher is confident about the first two examples only.
TEACHER_LOGITS = np.log(np.float32([[[0.9, 0.1], [0.1, 0.9], [0.6, 0.4], [0.4, 0.6]]]))
PSEUDO_LABELS = np.float32([[1, 0], [0, 1], [0, 0], [0, 0]])


def make_output(class_logits):
    """Also serves as discriminators whose logits are their input."""
    return DiscriminatorOutput(None, None, class_logits)


def compute_expected_likelihood(logits, targets):
    """Returns the mean log likelihood of `targets`, and its gradient with respect to `logits`."""
    probabilities, row_count = softmax(logits, axis=-1), logits[..., 0].size
    gradient = (targets - targets.sum(axis=-1, keepdims=True) * probabilities) / row_count
    return np.sum(targets * np.log(probabilities)) / row_count, gradient


def test_label_term_maximises_label_probability_and_logs_unweighted_loss():
    logits, labels = tf.Variable(LOGITS), np.array([0, 1, 1, 0])
    with tf.GradientTape() as tape:
        inputs = LabelledInputs(make_output(logits), labels)
        value = LabelTerm(weight=20.0).compute_for_labels(inputs)
    likelihood, gradient = compute_expected_likelihood(LOGITS, np.eye(2)[labels])
    assert float(value.objective) == pytest.approx(20 * likelihood, rel=1e-5)
    assert value.metrics.keys() == {"loss/labels"}
    assert float(value.metrics["loss/labels"]) == pytest.approx(-likelihood, rel=1e-5)
    np.testing.assert_allclose(tape.gradient(value.objective, logits), 20 * gradient, rtol=1e-4)


@pytest.mark.parametrize(("step", "ramp_up_weight"), [(0, 0.0), (125, 0.25), (5000, 1.0)])
def test_consistency_term_trains_student_on_confident_pseudo_labels(
    step, ramp_up_weight, make_inputs
):
    term = ConsistencyTerm(weight=2.0, class_frequencies=BALANCED_FREQUENCIES)
    teacher, student = tf.Variable(TEACHER_LOGITS), tf.Variable(LOGITS)
    inputs = make_inputs(
        step, discriminators=make_output, global_batch=Batch(teacher), real=make_output(student)
    )
    with tf.GradientTape() as tape:
        value = term.compute_for_discriminators(inputs)
    likelihood, gradient = compute_expected_likelihood(LOGITS, PSEUDO_LABELS)
    assert float(value.objective) == pytest.approx(2 * ramp_up_weight * likelihood, rel=1e-5)
    assert value.metrics == {}
    student_gradient, teacher_gradient = tape.gradient(value.objective, [student, teacher])
    np.testing.assert_allclose(student_gradient, 2 * ramp_up_weight * gradient, atol=1e-6)
    assert teacher_gradient is None


@pytest.mark.parametrize(
    ("propagation_weight", "decay_steps", "pseudo_labels"),
    [
        (0.1, 0, PSEUDO_LABELS),
        (50.0, 0, np.eye(2)[[1, 0, 0, 1]]),
        (50.0, 10_000, np.eye(2)[[1, 0, 0, 1]]),
        (50.0, 4000, PSEUDO_LABELS),
    ],
)
def test_consistency_term_adds_weighted_propagation_logits_of_each_example(
    propagation_weight, decay_steps, pseudo_labels, make_inputs
):
    propagation_logits = tf.Variable(np.eye(2, dtype=np.float32)[[0, 0, 1, 1, 1]])
    term = ConsistencyTerm(
        1.0, BALANCED_FREQUENCIES, propagation_weight, propagation_logits, decay_steps
    )
    inputs = make_inputs(
        5000,
        discriminators=make_output,
        global_batch=Batch(tf.constant(TEACHER_LOGITS), indices=tf.constant([4, 0, 1, 2])),
        real=make_output(LOGITS),
    )
    likelihood, _ = compute_expected_likelihood(LOGITS, pseudo_labels)
    value = term.compute_for_discriminators(inputs)
    assert float(value.objective) == pytest.approx(likelihood, rel=1e-5)


def test_distillation_term_mixes_examples_and_their_targets_equally(make_inputs, monkeypatch):
    monkeypatch.setattr(semi_supervised, "_MAX_DISTILLATION_NOISE_STDDEV", 0.0)
    teacher_logits = np.random.default_rng(0).normal(size=(5, 40)).astype("f4")
    indices = [4, 0, 1, 2]
    targets, network_inputs = tf.nn.softmax(teacher_logits[indices]), []

    def predict_inputs(examples):
        network_inputs.append(examples.numpy())
        return make_output(tf.math.log(examples)[None])

    inputs = make_inputs(
        discriminators=predict_inputs, global_batch=Batch(targets, indices=tf.constant(indices))
    )
    value = DistillationTerm(2.0, tf.Variable(teacher_logits)).compute_for_discriminators(inputs)
    (mixed,) = network_inputs
    assert np.abs(mixed - targets).max() > 0.005
    expected = 2 * np.mean(np.sum(mixed * np.log(mixed), axis=1))
    assert float(value.objective) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(("calibration_indices", "is_trained"), [([2], True), ([0, 1], False)])
def test_distillation_term_ignores_calibration_examples(
    make_inputs, calibration_indices, is_trained
):
    inputs = make_inputs(
        discriminators=lambda examples: make_output(examples[None]),
        global_batch=Batch(tf.ones([2, 3]), indices=tf.range(2)),
    )
    term = DistillationTerm(1.0, tf.Variable(tf.zeros([3, 3])), calibration_indices)
    assert (float(term.compute_for_discriminators(inputs).objective) < 0) == is_trained


@pytest.mark.parametrize(("frequencies", "expected"), [([0.5, 0.5], [0, 0]), ([0.9, 0.1], [1, 0])])
def test_pseudo_labels_are_aligned_with_class_frequencies(frequencies, expected):
    teacher_logits = np.log(np.float32([[[0.9, 0.1]] * 4]))
    pseudo_labels = compute_pseudo_labels(teacher_logits, np.float32(frequencies))
    np.testing.assert_array_equal(pseudo_labels, [expected] * 4)


def test_rotation_term_maximises_probability_of_each_images_rotation(
    discriminators, images, make_inputs
):
    term = RotationTerm(weight=10.0)
    assert term.auxiliary_heads == {"rotation": 4}
    inputs = make_inputs(discriminators=discriminators, global_batch=Batch(images))
    with tf.GradientTape() as tape:
        value = term.compute_for_discriminators(inputs)
    labels = [0, 1, 2, 3, 0, 1]
    rotated = np.stack(list(map(np.rot90, images.numpy(), labels, strict=True)))
    features = discriminators(rotated).features.numpy()
    kernel = discriminators.weights["rotation/dense_out/kernel"]  # the bias is still 0
    likelihood, gradient = compute_expected_likelihood(features @ kernel.numpy(), np.eye(4)[labels])
    assert float(value.objective) == pytest.approx(10 * likelihood, rel=1e-5)
    assert value.metrics == {}
    np.testing.assert_allclose(
        tape.gradient(value.objective, kernel), 10 * features.mT @ gradient, atol=1e-4
    )


def test_label_term_is_maximal_at_the_logits_of_the_class_frequencies():
    """Balanced labels on indistinguishable examples leave the data's prior as the prediction."""
    class_frequencies = np.float32([0.9, 0.1])
    term = LabelTerm(1.0, tf.Variable(class_frequencies), np.float32([0.5, 0.5]))
    logits = tf.Variable(np.log(class_frequencies))
    with tf.GradientTape() as tape:
        output = make_output(tf.broadcast_to(logits, [1, 2, 2]))
        value = term.compute_for_labels(LabelledInputs(output, tf.constant([0, 1])))
    np.testing.assert_allclose(tape.gradient(value.objective, logits), 0, atol=1e-6)
