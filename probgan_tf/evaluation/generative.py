"""Evaluates samples or a run: reads the data, loads the extractor and collects the results."""

import dataclasses
import functools
import os
from pathlib import Path
from typing import Any

import numpy as np

from probgan_tf.config.choices import DataKind
from probgan_tf.config.schema import Config
from probgan_tf.data.dataset import Dataset
from probgan_tf.data.images import AUTO_SIZE, NATIVE_SIZE
from probgan_tf.data.loading import DataSource, is_table_source, read_dataset
from probgan_tf.data.tables.transform import TableTransform
from probgan_tf.errors import ConfigError, DataError
from probgan_tf.evaluation.feature_extractors.registry import load_feature_extractor
from probgan_tf.evaluation.metrics.distances import Gaussian
from probgan_tf.evaluation.options import EvaluationOptions
from probgan_tf.evaluation.plots import draw_nearest_neighbours, draw_training_preview
from probgan_tf.evaluation.reference import Reference, read_statistics
from probgan_tf.evaluation.sample_stream import SampleStream, select_indices
from probgan_tf.evaluation.scoring import compute_metrics, compute_metrics_from_statistics
from probgan_tf.evaluation.synthetic import compute_mode_metrics_with_baselines
from probgan_tf.evaluation.training_data import reload_training_data
from probgan_tf.inference.sampling import SampleGenerator
from probgan_tf.storage.array_groups import ArrayGroup
from probgan_tf.storage.checkpoints import Checkpoint


def evaluate_samples(
    samples: DataSource,
    reference: DataSource,
    options: EvaluationOptions,
    held_out: DataSource | None = None,
) -> dict[str, Any]:
    """Implements `probgan_tf.score`, which documents the result and the errors."""
    if is_table_source(samples) or is_table_source(reference):
        from probgan_tf.evaluation.tables.sources import evaluate_table_samples  # slow to import

        return evaluate_table_samples(samples, reference, held_out, options)
    _reject_table_options(options, held_out)
    select_subset = functools.partial(select_indices, max_count=options.num, seed=options.seed)
    dataset = read_dataset(samples, NATIVE_SIZE, options.data_dir, select_indices=select_subset)
    if options.figure and dataset.kind is not DataKind.IMAGES:
        raise ConfigError(
            f"`figure` needs images or a run, but `samples` holds {dataset.kind}. Omit `figure`."
        )
    stream = SampleStream.from_dataset(dataset, select_subset(len(dataset.examples)))
    result = _evaluate_stream(stream, reference, options, Config())
    result["notes"] += dataset.notes
    return result


def evaluate_run(
    checkpoint: Checkpoint,
    sample_generator: SampleGenerator,
    reference: DataSource | None,
    options: EvaluationOptions,
    held_out: DataSource | None = None,
    training_data: Dataset | None = None,
) -> dict[str, Any]:
    """Implements `Run.score`. `training_data` is the run's, if it is still in memory."""
    if isinstance(table := sample_generator.transform, TableTransform):
        training, unseen = _read_real_rows(
            checkpoint, table, reference, held_out, training_data, options
        )
        return _evaluate_table_run(sample_generator, table, training, unseen, options) | {
            "step": checkpoint.step
        }
    _reject_table_options(options, held_out)
    config, ground_truth = checkpoint.config, checkpoint.get_group(ArrayGroup.GROUND_TRUTH)
    if reference is None:
        reference = training_data or reload_training_data(checkpoint, options.data_dir, "reference")
    uses_run_extractor = not options.feature_weights and options.features == config.features
    if uses_run_extractor and Path(config.feature_weights).is_file():
        options = dataclasses.replace(options, feature_weights=config.feature_weights)
    stream = SampleStream.from_generator(sample_generator, options.num, options.seed)
    result = _evaluate_stream(stream, reference, options, config)
    result["step"] = checkpoint.step
    if ground_truth:
        result |= compute_mode_metrics_with_baselines(
            sample_generator, config, ground_truth, options.num, options.seed
        )
    if options.figure and stream.kind is DataKind.VECTORS:
        result["figure"], _ = draw_training_preview(sample_generator, ground_truth)
    return result


def _reject_table_options(options: EvaluationOptions, held_out: DataSource | None) -> None:
    if options.target or held_out is not None:
        raise ConfigError(
            f"`{'target' if options.target else 'held_out'}` applies to samples of a table, but "
            "these are vectors or images. Omit it."
        )


def _read_real_rows(
    checkpoint: Checkpoint,
    table: TableTransform,
    reference: DataSource | None,
    held_out: DataSource | None,
    training_data: Dataset | None,
    options: EvaluationOptions,
) -> tuple[Dataset, Dataset | None]:
    """Returns the training and the held-out rows. A `reference` of new rows is held out."""
    from probgan_tf.evaluation.tables.sources import read_rows

    unseen = None if held_out is None else read_rows(held_out, table, "held_out")
    given = None if reference is None else read_rows(reference, table, "reference")
    if given and (unseen or given.fingerprint == checkpoint.data_fingerprint):
        return given, unseen
    try:
        training = training_data or reload_training_data(checkpoint, options.data_dir, "reference")
    except DataError:
        if not given:
            raise
        return given, None
    return training, unseen or given


def _evaluate_table_run(
    sample_generator: SampleGenerator,
    table: TableTransform,
    training: Dataset,
    held_out: Dataset | None,
    options: EvaluationOptions,
) -> dict[str, Any]:
    from probgan_tf.evaluation.tables.sources import evaluate_rows

    stream = SampleStream.from_generator(sample_generator, options.num, options.seed)
    samples = np.concatenate(list(stream.iterate_batches()))
    result = evaluate_rows(table, samples, training, held_out, options)
    if table.array_dtype:  # every array has the metrics of vectors too
        real, fake = map(table.format_examples, ((held_out or training).examples, samples))
        means = np.ma.masked_invalid(real).mean(0).filled(0)
        real, fake = (
            Dataset(np.where(np.isnan(x), means, x), DataKind.VECTORS) for x in (real, fake)
        )
        vectors = SampleStream.from_dataset(fake, np.arange(stream.count))
        vectors = dataclasses.replace(vectors, generator_count=stream.generator_count)
        reference = Reference(real, None, options.num, stream.count)
        result |= dataclasses.asdict(compute_metrics(vectors, reference)[0])
    return result


def _evaluate_stream(
    stream: SampleStream, reference_source: DataSource, options: EvaluationOptions, config: Config
) -> dict[str, Any]:
    """`config` gives the data settings with which `reference_source` is read."""
    if isinstance(reference_source, str | os.PathLike):
        statistics = read_statistics(Path(reference_source).expanduser())
        if statistics is not None:
            return _evaluate_against_statistics(stream, statistics, options)
    dataset = _read_reference_dataset(stream, reference_source, options, config)
    has_images, extractor = stream.kind is DataKind.IMAGES, None
    if has_images:
        extractor = load_feature_extractor(options.features, options.feature_weights)
    reference = Reference(dataset, extractor, options.num, stream.count)
    scores, sample_features = compute_metrics(stream, reference)
    result = dataclasses.asdict(scores)
    result["notes"] += dataset.notes
    if has_images and dataset is not reference_source:  # the training data is never resized
        height, width, _ = stream.shape
        result["notes"] += (
            f"The reference is evaluated at the samples' {width}x{height} px. "
            "Images of another size are cropped and resized first, which TTUR does not do.",
        )
    if has_images and options.figure:
        result["figure"] = draw_nearest_neighbours(stream, sample_features, reference)
    return result


def _evaluate_against_statistics(
    stream: SampleStream, statistics: Gaussian, options: EvaluationOptions
) -> dict[str, Any]:
    if stream.kind is not DataKind.IMAGES:
        raise ConfigError(
            f"A statistics file applies only to images, but the samples are {stream.kind}. "
            "Give the real examples as `reference`."
        )
    if options.figure:
        raise ConfigError(
            "`figure` needs the reference images, but `reference` is a statistics file. "
            "Give the images, or omit `figure`."
        )
    extractor = load_feature_extractor(options.features, options.feature_weights)
    return dataclasses.asdict(compute_metrics_from_statistics(stream, statistics, extractor))


def _read_reference_dataset(
    stream: SampleStream, source: DataSource, options: EvaluationOptions, config: Config
) -> Dataset:
    # At the samples' size, both sets go through the same resize in the feature extractor.
    image_size = (stream.shape[1], stream.shape[0]) if stream.kind is DataKind.IMAGES else AUTO_SIZE
    dataset = read_dataset(
        source,
        image_size,
        options.data_dir or config.data_dir,
        config.data_seed,
        detect_splits=config.detect_splits,
    )
    # The channels may differ, because greyscale images are converted to RGB.
    if dataset.kind is not stream.kind or dataset.example_shape[:2] != stream.shape[:2]:
        raise DataError(
            f"The samples have shape {stream.shape}, but the examples in `reference` have shape "
            f"{dataset.example_shape}. Give a reference of the same kind and shape."
        )
    return dataset
