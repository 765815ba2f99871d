"""Exports a sampler or a classifier as a SavedModel that needs only TensorFlow."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from probgan_tf import __version__
from probgan_tf.data.conditioning import MAX_LISTED_NAMES
from probgan_tf.data.labels import ClassVocabulary
from probgan_tf.data.tables.transform import TableTransform
from probgan_tf.inference.anomaly import AnomalyDetector
from probgan_tf.inference.classifier import Classifier
from probgan_tf.inference.sampling import SampleGenerator, derive_sampling_seed
from probgan_tf.inference.table_export import (
    GRAPH_NUMPY,
    build_input_spec,
    build_table_outputs,
    convert_table_inputs,
)
from probgan_tf.storage import outputs
from probgan_tf.storage.files import make_write_error

SEED_COUNT = 2**16  # a seed is hashed with SHA-256, which a graph can only look up
_METADATA_PATH = Path("assets.extra", "probgan_tf.json")


def export_sampler(sample_generator: SampleGenerator, output_directory: Path, step: int) -> None:
    """Exports `sample_generator.sample` as `sample(num, seed)`, and records the run's `step`.

    A conditional run's function is `sample(num, seed, class_name="")`.
    """
    signature = [tf.TensorSpec([], tf.int32, name) for name in ("num", "seed")]
    sample: Callable[..., Mapping[str, tf.Tensor]]
    if classes := sample_generator.classes:
        signature.append(tf.TensorSpec([], tf.string, "class_name"))
        sample = _build_conditional_sampler(sample_generator, classes)
    else:
        sample = _build_unconditional_sampler(sample_generator)
    _write_saved_model(
        sample, signature, sample_generator.snapshots.variables, output_directory, step
    )


def _build_unconditional_sampler(sample_generator: SampleGenerator) -> Callable[..., Any]:
    def sample(num: tf.Tensor, seed: tf.Tensor) -> Mapping[str, tf.Tensor]:
        return _draw_samples(sample_generator, num, seed, lambda *_: None)

    return sample


def _build_conditional_sampler(
    sample_generator: SampleGenerator, classes: ClassVocabulary
) -> Callable[..., Any]:
    def sample(num: tf.Tensor, seed: tf.Tensor, class_name: Any = "") -> Mapping[str, tf.Tensor]:
        names = _convert_class_names(classes)
        is_match, is_random = names == class_name, tf.equal(class_name, "")
        message = ["class_name must be empty, or one of", names]
        assertion = tf.Assert(is_random | tf.reduce_any(is_match), message, MAX_LISTED_NAMES)
        with tf.control_dependencies([assertion]):
            class_index = tf.argmax(tf.cast(is_match, tf.int32), output_type=tf.int32)

        def get_class_indices(sampling_seed: tf.Tensor, batch_index: tf.Tensor) -> tf.Tensor:
            random_indices = sample_generator.draw_class_indices(sampling_seed, batch_index)
            return tf.where(is_random, random_indices, class_index)

        results = _draw_samples(sample_generator, num, seed, get_class_indices)
        indices = results.pop("class_indices")
        labels = tf.gather(classes.values, indices)
        return results | {"labels": labels, "classes": tf.gather(names, indices)}

    return sample


def _draw_samples(
    sample_generator: SampleGenerator,
    num: tf.Tensor,
    seed: tf.Tensor,
    get_class_indices: Callable[[tf.Tensor, tf.Tensor], tf.Tensor | None],
) -> dict[str, tf.Tensor]:
    """Returns `examples`, `generator` and, in a conditional run, `class_indices`.

    `get_class_indices` maps the first two arguments of `draw_batch` to the third.
    """
    transform = sample_generator.transform
    sampling_seeds = np.array([derive_sampling_seed(seed) for seed in range(SEED_COUNT)], np.int32)
    is_valid = (num > 0) & (seed >= 0) & (seed < SEED_COUNT)
    message = f"num must be 1 or more, and seed from 0 to {SEED_COUNT - 1}."
    with tf.control_dependencies([tf.Assert(is_valid, [message])]):
        sampling_seed = tf.gather(sampling_seeds, seed)
        batch_indices = tf.range((num - 1) // sample_generator.batch_size + 1)
    dtypes = {"examples": tf.as_dtype(transform.sample_dtype)}
    if sample_generator.classes:
        dtypes["class_indices"] = tf.int32

    def draw_batch(batch_index: tf.Tensor) -> dict[str, tf.Tensor]:
        class_indices = get_class_indices(sampling_seed, batch_index)
        outputs = sample_generator.draw_batch(sampling_seed, batch_index, class_indices)
        batch = {"examples": transform.inverse_transform(outputs, GRAPH_NUMPY)}
        return batch if class_indices is None else batch | {"class_indices": class_indices}

    batches = tf.map_fn(
        draw_batch, batch_indices, fn_output_signature=dtypes, parallel_iterations=1
    )
    results = {
        name: tf.reshape(values, [-1, *values.shape[2:]])[:num] for name, values in batches.items()
    }
    if isinstance(transform, TableTransform):
        results |= build_table_outputs(transform, results.pop("examples"))
    member_indices = tf.range(num) % sample_generator.generator_count
    return results | {"generator": tf.gather(sample_generator.generator_indices, member_indices)}


def _convert_class_names(classes: ClassVocabulary) -> tf.Tensor:
    # A name from a directory keeps any bytes that are not valid UTF-8.
    return tf.constant([name.encode(errors="surrogateescape") for name in classes.names.tolist()])


def export_classifier(
    classifier: Classifier, detector: AnomalyDetector | None, output_directory: Path, step: int
) -> None:
    """Exports `classifier` and any `detector` as `predict(examples)`, and records `step`."""
    transform = classifier.transform

    def predict(examples: Any) -> Mapping[str, tf.Tensor]:
        if isinstance(transform, TableTransform):
            examples = convert_table_inputs(transform, examples)
        inputs = transform.transform(examples, GRAPH_NUMPY)
        results = classifier.compute_posterior_mean(inputs)
        if detector:
            results["anomaly_score"] = detector.score_batch(examples, GRAPH_NUMPY)
        class_names = _convert_class_names(classifier.classes)
        classes = tf.gather(class_names, tf.argmax(results["probabilities"], 1))
        return {**results, "classes": classes, "class_names": class_names}

    signature = [tf.TensorSpec([None, *transform.shape], transform.sample_dtype, "examples")]
    if isinstance(transform, TableTransform):
        signature = [build_input_spec(transform)]
    _write_saved_model(predict, signature, classifier.snapshots.variables, output_directory, step)


def _write_saved_model(
    function: Callable[..., Any],
    signature: list[tf.TensorSpec],
    variables: list[tf.Variable],
    output_directory: Path,
    step: int,
) -> None:
    module, traced = tf.Module(), tf.function(function, signature, autograph=False)
    module.weights = variables
    setattr(module, function.__name__, traced)
    with outputs.write_directory(output_directory, outputs.OutputKind.EXPORT) as directory:
        try:
            options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
            tf.saved_model.save(module, str(directory), traced, options)
        except tf.errors.OpError as error:
            raise make_write_error(output_directory, error) from error
        (directory / _METADATA_PATH).parent.mkdir()
        (directory / _METADATA_PATH).write_text(json.dumps({"version": __version__, "step": step}))
