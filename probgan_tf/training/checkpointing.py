"""Turns the training state into inference models, posterior samples and checkpoints."""

import dataclasses
import functools
from collections.abc import Mapping

import numpy as np

from probgan_tf.config.components import PosteriorConfig
from probgan_tf.config.schema import Config
from probgan_tf.data.dataset import Dataset
from probgan_tf.data.row_hashes import hash_rows
from probgan_tf.errors import DivergenceError
from probgan_tf.inference.anomaly import AnomalyDetector
from probgan_tf.inference.classifier import Classifier
from probgan_tf.inference.sampling import SampleGenerator
from probgan_tf.storage.array_groups import (
    CALIBRATION_LOGITS_KEY,
    COLUMN_NAMES_KEY,
    LABELLED_HASHES_KEY,
    PIXEL_RANGE_KEY,
    TEMPERATURE_KEY,
    ArrayGroup,
    add_prefix,
)
from probgan_tf.storage.checkpoints import Checkpoint, prune_checkpoints, write_checkpoint
from probgan_tf.storage.posterior_samples import (
    Arrays,
    flatten_posterior_samples,
    is_retained,
    read_posterior_samples,
)
from probgan_tf.storage.run_directory import RunDirectory
from probgan_tf.training.calibration import CalibrationSet
from probgan_tf.training.state import TrainState


class Checkpointer:
    """Saves `state` in `run_directory`. It keeps the samples of `resumed_checkpoint`.

    Each method takes the number of steps that `state` has taken, and raises DivergenceError if
    a variable is not finite.
    """

    def __init__(
        self,
        config: Config,
        state: TrainState,
        dataset: Dataset,
        run_directory: RunDirectory,
        resumed_checkpoint: Checkpoint | None,
    ) -> None:
        self._config, self._state, self._dataset, self._run_directory = (
            config,
            state,
            dataset,
            run_directory,
        )
        self._posterior_config = PosteriorConfig.from_config(config)
        self._posterior_samples = (
            read_posterior_samples(resumed_checkpoint) if resumed_checkpoint else {}
        )
        self._snapshot: Arrays = {}
        self._snapshot_step, self._saved_step = (
            -1,
            resumed_checkpoint.step if resumed_checkpoint else -1,
        )

    def get_sample_generator(self, step: int) -> SampleGenerator:
        """Returns the generators as users would sample from them."""
        self._take_snapshot(step)
        return self._sample_generator

    def update_posterior_samples(self, step: int) -> None:
        """Stores a posterior sample if one is due, and drops those that thinning removes."""
        if is_retained(step, step, self._posterior_config):
            self._posterior_samples[step] = self._take_snapshot(step)
        self._posterior_samples = {
            sample_step: arrays
            for sample_step, arrays in self._posterior_samples.items()
            if is_retained(sample_step, step, self._posterior_config)
        }

    def save_checkpoint(self, step: int, scalars: Mapping[str, float]) -> None:
        """Writes the checkpoint with the step's `scalars`, at most once, and prunes old ones."""
        if step != self._saved_step:
            checkpoint = dataclasses.replace(self.build_checkpoint(step), scalars=scalars)
            write_checkpoint(self._run_directory.get_checkpoint_path(step), checkpoint)
            prune_checkpoints(self._run_directory, step, self._config.keep_checkpoints)
            self._saved_step = step

    def build_checkpoint(self, step: int) -> Checkpoint:
        """Returns the checkpoint for `step`."""
        state_arrays = {key: variable.numpy() for key, variable in self._state.variables.items()}
        self._check_finite(state_arrays, step)
        arrays = {
            **self._take_snapshot(step),
            **state_arrays,
            **flatten_posterior_samples(self._posterior_samples),
            **self._constant_arrays,
        }
        if self._calibration_set:
            snapshots = (self._posterior_samples | {step: self._take_snapshot(step)}).values()
            # The samples of a resumed run may hold the logits of other examples, or none.
            shape = self._take_snapshot(step)[CALIBRATION_LOGITS_KEY].shape
            all_logits = (snapshot.get(CALIBRATION_LOGITS_KEY, ()) for snapshot in snapshots)
            logits = np.concatenate([value for value in all_logits if np.shape(value) == shape])
            arrays[TEMPERATURE_KEY] = np.array(self._calibration_set.fit_temperature(logits))
        return Checkpoint(
            config=self._config,
            step=step,
            data_kind=self._dataset.kind,
            example_shape=self._dataset.example_shape,
            data_fingerprint=self._dataset.fingerprint,
            arrays=arrays,
            networks=self._state.custom_networks,
        )

    def _take_snapshot(self, step: int) -> Arrays:
        """Updates the inference models, once for each step, and returns their arrays."""
        if step == self._snapshot_step:
            return self._snapshot
        state, arrays = self._state, dict[str, np.ndarray]()
        if state.task.has_generators:
            self._sample_generator.load_training_weights(state.sampling_weights)
            generator_arrays = self._sample_generator.snapshots.get_latest_arrays()
            arrays |= add_prefix(ArrayGroup.SAMPLING_GENERATORS, generator_arrays)
        if classifier := self._classifier:
            indices = state.get_training_indices(self._dataset)
            classifier.load_training_weights(state.discriminators.variables, self._dataset, indices)
            arrays |= add_prefix(ArrayGroup.CLASSIFIER, classifier.snapshots.get_latest_arrays())
            if self._calibration_set:
                examples = self._dataset.examples[self._calibration_set.indices]
                arrays[CALIBRATION_LOGITS_KEY] = classifier.compute_logits(examples)
        self._check_finite(arrays, step)
        self._snapshot, self._snapshot_step = arrays, step
        return arrays

    @functools.cached_property
    def _sample_generator(self) -> SampleGenerator:
        state, transform = self._state, self._dataset.transform
        return SampleGenerator(
            self._config, transform, state.parts, conditioning=state.conditioning
        )

    @functools.cached_property
    def _classifier(self) -> Classifier | None:
        if not (labelled := self._state.labelled):
            return None
        return Classifier(
            self._config, self._dataset.transform, labelled.classes, self._state.parts
        )

    @functools.cached_property
    def _calibration_set(self) -> CalibrationSet | None:
        label_state = self._state.label_state
        return label_state.select_calibration_set() if label_state else None

    @functools.cached_property
    def _constant_arrays(self) -> dict[str, np.ndarray]:
        dataset = self._dataset
        arrays = dataset.transform.get_arrays() | self._state.label_arrays
        arrays |= add_prefix(ArrayGroup.GROUND_TRUTH, dataset.ground_truth)
        arrays |= add_prefix(ArrayGroup.PART_FINGERPRINTS, self._state.part_fingerprints)
        if labelled := self._state.labelled:
            arrays[LABELLED_HASHES_KEY] = hash_rows(dataset, labelled.indices)
        arrays[PIXEL_RANGE_KEY] = np.array(dataset.pixel_range.value)
        if dataset.column_names:
            arrays[COLUMN_NAMES_KEY] = np.array(dataset.column_names)
        return arrays | AnomalyDetector.fit(dataset, self._config.seed).get_arrays()

    def _check_finite(self, arrays: Mapping[str, np.ndarray], step: int) -> None:
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise DivergenceError(step, self._config.learning_rate)
