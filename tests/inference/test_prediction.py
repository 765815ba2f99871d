import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
from helpers import (
    StepRunner,
    find_differing_keys,
    make_blobs,
    make_images,
    make_vectors,
    train_tiny_run,
)
from PIL import Image
from scipy import special, stats

from probgan_tf.cli import evaluate, predict, train
from probgan_tf.config.choices import MethodName, ObjectiveName
from probgan_tf.errors import RunError
from probgan_tf.inference.classifier import Classifier
from probgan_tf.training.step import build_replica_step

pytestmark = pytest.mark.slow

SHALLOW_NETWORKS = {"width": 16, "depth": 1, "discriminator_depth": 1}


def run_eager_steps(runner, step_count):
    run_step = build_replica_step(runner.state, [])
    for step in range(step_count):
        run_step(*map(tf.constant, runner.batches.get_batch(step).get_arrays()))


def compute_accuracy(runner, examples):
    """Example i has class i mod 3, as in the data of a `StepRunner`."""
    classifier = Classifier(runner.config, runner.dataset.transform, runner.state.labelled.classes)
    indices = runner.state.get_training_indices(runner.dataset)
    classifier.load_training_weights(runner.state.discriminators.variables, runner.dataset, indices)
    predicted = classifier.predict(examples)["probabilities"].argmax(axis=1)
    return np.mean(predicted == np.arange(len(examples)) % 3)


def make_overlapping_clusters(seed):
    """Three classes in 30 dimensions, where six labels give poor estimates of the means."""
    directions = np.linalg.qr(make_vectors(30, 3, seed=9)).Q.T
    return 4.5 * directions[np.arange(600) % 3] + make_vectors(600, 30, seed)


@pytest.mark.parametrize(
    ("method", "objective"), list(zip(MethodName, [*ObjectiveName, "ns"], strict=True))
)
def test_method_learns_separable_classes_from_six_labels(method, objective):
    settings = {"num_labels": 6, "labelled_batch_size": 6, "learning_rate": 0.05}
    runner = StepRunner(
        make_blobs()[0],
        method=method,
        objective=objective,
        instance_noise=0,
        distillation=0,
        **settings | SHALLOW_NETWORKS,
    )
    run_eager_steps(runner, 4)
    assert compute_accuracy(runner, make_blobs(seed=1)[0]) > 0.95


def test_unlabelled_examples_improve_accuracy_over_supervised_baseline():
    def train_and_test(**task_settings):
        settings = {"num_labels": 6, "batch_size": 64, "learning_rate": 0.01, "instance_noise": 1}
        settings |= SHALLOW_NETWORKS | task_settings
        runner = StepRunner(make_overlapping_clusters(0), steps=600, seed=1, **settings)
        runner.state.label_state.fit_teacher()
        runner.run_steps(600)
        return compute_accuracy(runner, make_overlapping_clusters(1))

    # The expected accuracies are 0.83 and 0.99, with standard errors of 0.015 and 0.004.
    assert 0.6 < train_and_test(labels_only=True) < 0.9
    assert train_and_test(consistency=5, distillation=0, label_weight=1) > 0.95
    assert train_and_test() > 0.95


@pytest.mark.parametrize("labels_only", [False, True])
def test_unlabelled_images_affect_trunk_unless_labels_only(labels_only):
    settings = {"num_labels": 6, "labels_only": labels_only, "sampler": "sghmc"}
    original = StepRunner(make_images(), **settings)
    labelled_indices, changed_images = original.state.labelled.indices, make_images() // 2
    changed_images[labelled_indices] = make_images()[labelled_indices]
    changed = StepRunner(changed_images, **settings)
    run_eager_steps(original, 1)
    run_eager_steps(changed, 1)
    differing_keys = find_differing_keys(original.get_values(), changed.get_values())
    assert any(key.startswith("weights/trunk/") for key in differing_keys) != labels_only


def test_training_uses_only_labelled_subset_and_test_excludes_it(vector_classifier_run):
    examples, _ = make_blobs()
    indices = vector_classifier_run.checkpoint.arrays["labelled/rows"]
    assert len(indices) == 6
    runner = StepRunner(examples, num_labels=6)
    batches = [runner.batches.get_batch(step).labelled_examples[0] for step in range(30)]
    np.testing.assert_array_equal(
        np.unique(np.concatenate(batches), axis=0),
        np.unique(runner.dataset.get_normalized_examples(indices), axis=0),
    )
    assert vector_classifier_run.test()["num_examples"] == len(examples) - 6


def test_resume_with_other_labels_raises(vector_classifier_run, vector_classifier_settings):
    shutil.copytree(vector_classifier_run.path, "run")
    examples, labels = make_blobs()
    with pytest.raises(RunError, match=r"\blabels\b"):
        train_tiny_run((examples, np.roll(labels, 1)), **vector_classifier_settings | {"steps": 5})


def test_predictions_average_all_discriminators_of_all_snapshots(image_classifier_run):
    examples, classifier = (
        make_images(5),
        Classifier.from_checkpoint(image_classifier_run.checkpoint),
    )
    inputs = classifier.transform.transform(examples)
    networks = classifier.snapshots.networks
    logits = np.concatenate([network(inputs, training=False).class_logits for network in networks])
    temperature = image_classifier_run.checkpoint.arrays["labelled/temperature"]
    member_probabilities = special.softmax(logits / temperature, axis=-1)
    assert len(np.unique(member_probabilities, axis=0)) == 3 * 4  # snapshots x discriminators
    probabilities = member_probabilities.mean(axis=0)
    entropy = stats.entropy(probabilities, axis=-1)
    mutual_information = entropy - stats.entropy(member_probabilities, axis=-1).mean(axis=0)
    actual = image_classifier_run.predict(examples)
    np.testing.assert_allclose(actual.probabilities, probabilities, atol=1e-6)
    np.testing.assert_allclose(actual.predictive_entropy, entropy, atol=1e-5)
    np.testing.assert_allclose(actual.mutual_information, mutual_information, atol=1e-5)
    single = image_classifier_run.predict(examples[2:3])
    np.testing.assert_allclose(single.probabilities, actual.probabilities[2:3], atol=1e-5)


def test_predict_converts_image_size_and_mode(image_classifier_run):
    Image.new("RGBA", (50, 30), (15, 215, 15, 255)).save("green.png")
    assert image_classifier_run.predict("green.png").classes.tolist() == ["green"]
    grey_images = make_images(2, channels=1)
    expected = image_classifier_run.predict(grey_images.repeat(3, axis=-1)).probabilities
    np.testing.assert_array_equal(image_classifier_run.predict(grey_images).probabilities, expected)


def test_predict_uses_pixel_range_of_training_data(labels_only_run, signed_images, signed_dataset):
    expected = labels_only_run.predict(signed_images).probabilities[:1]
    actual = labels_only_run.predict(signed_images[:1]).probabilities
    np.testing.assert_allclose(actual, expected, atol=1e-6)
    assert labels_only_run.test(signed_dataset)["num_examples"] == 24 - 4


@pytest.mark.usefixtures("tiny_inception")
def test_evaluate_command_tests_only_unseen_labels(image_classifier_run, image_directory, capsys):
    checkpoint_flag = f"--ckpt={image_classifier_run.path}"

    def run_evaluate(*flags):
        assert evaluate.main([checkpoint_flag, "--json", *flags]) == 0
        return json.loads(capsys.readouterr().out)

    result = run_evaluate(f"--held_out={image_directory}/test")
    assert (result["classifier"]["num_examples"], result["classifier"]["accuracy"]) == (30, 1)
    assert "frechet_distance" not in result
    assert "classifier" not in run_evaluate("--num=20")
    result = run_evaluate("--num=20", f"--held_out={image_directory}/test")
    assert result.keys() >= {"classifier", "frechet_distance"}
    for flags in ((), (f"--held_out={image_directory}/train",)):
        assert run_evaluate(*flags)["classifier"]["num_examples"] == 12 - 9
    assert evaluate.main([checkpoint_flag]) == 0
    assert "calibration error" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("command", "run_fixture", "flags", "exit_code", "expected_text"),
    [
        (predict, "image_classifier_run", ["--inputs=vectors.npy"], 1, "(8, 8, 3)"),
        (predict, "generative_run", ["--inputs=vectors.npy"], 1, "shape (4,)"),
        (evaluate, "labels_only_run", [], 1, "--held_out"),
        (evaluate, "labels_only_run", ["--held_out=images.npy"], 1, "no labels"),
        (train, None, ["--dataset=vectors.npy", "--num_labels=5"], 1, "--num_labels"),
        (train, None, ["--labels_only"], 2, "--num_labels"),
    ],
)
def test_command_reports_invalid_classifier_usage(
    command, run_fixture, flags, exit_code, expected_text, request, capsys
):
    np.save("vectors.npy", make_vectors())
    np.save("images.npy", make_images())
    if run_fixture:
        flags = [f"--ckpt={request.getfixturevalue(run_fixture).path}", *flags]
    capsys.readouterr()
    assert command.main(flags) == exit_code
    assert expected_text in capsys.readouterr().err


@pytest.mark.parametrize("flip_predictions", [True, False])
def test_flip_predictions_makes_a_prediction_mirror_invariant(flip_predictions):
    images = make_images()
    runner = StepRunner(images, num_labels=6, flip=True, flip_predictions=flip_predictions)
    classifier = Classifier(runner.config, runner.dataset.transform, runner.state.labelled.classes)
    original, mirrored = (
        classifier.predict(x)["probabilities"] for x in (images, images[:, :, ::-1])
    )
    assert np.allclose(original, mirrored, atol=1e-6) == flip_predictions
