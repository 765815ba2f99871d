"""Evaluates a run during training, and keeps its best checkpoint."""

import dataclasses
import logging
import math
import threading
from collections.abc import Callable, Iterator

import numpy as np

from probgan_tf.config.choices import DataKind
from probgan_tf.config.parts import Parts
from probgan_tf.config.schema import Config
from probgan_tf.data.dataset import Dataset
from probgan_tf.evaluation.feature_extractors.registry import load_feature_extractor
from probgan_tf.evaluation.reference import Reference
from probgan_tf.evaluation.sample_stream import SampleStream, validate_example_count
from probgan_tf.evaluation.scoring import Scores, compute_metrics
from probgan_tf.inference.sampling import SampleGenerator
from probgan_tf.storage.array_groups import INFERENCE_GROUPS
from probgan_tf.storage.checkpoints import (
    Checkpoint,
    CorruptCheckpointError,
    read_checkpoint,
    write_checkpoint,
)
from probgan_tf.storage.files import hash_value
from probgan_tf.storage.run_directory import RunDirectory
from probgan_tf.training.evaluation_tags import get_evaluation_tag

_log = logging.getLogger(__name__)


class _StopRequestedError(Exception):
    """A request to stop arrived during an evaluation."""


class PeriodicEvaluator:
    """Evaluates the generators against their training data, and keeps the best checkpoint.

    Args:
        config: Gives the sample count and the feature extractor.
        dataset: The training data.
        best_directory: Holds the checkpoint with the highest selection score.
        stop_requested: Cancels a running evaluation when it is set.
        parts: The run's custom components.

    Raises:
        FeatureError: If the feature extractor's weights are unavailable.
        LimitError: If `config.eval_num` is too large.
    """

    def __init__(
        self,
        config: Config,
        dataset: Dataset,
        best_directory: RunDirectory,
        stop_requested: threading.Event,
        parts: Parts,
    ) -> None:
        validate_example_count(config.eval_num)
        self._sample_count = config.eval_num
        self._best_directory = best_directory
        self._stop_requested = stop_requested
        self._parts = parts
        extractor, extractor_identity = None, None
        if dataset.kind is DataKind.IMAGES:
            extractor = load_feature_extractor(config.features, config.feature_weights)
            extractor_identity = (extractor.checksum, extractor.preprocessing)
        self._tag = get_evaluation_tag(extractor.name if extractor else None)
        self._reference = Reference(dataset, extractor, config.eval_num, config.eval_num)
        self._protocol_hash = hash_value((self._sample_count, extractor_identity))
        self._best_score = self._load_best_score()

    def evaluate_and_save_best(
        self, sample_generator: SampleGenerator, build_checkpoint: Callable[[], Checkpoint]
    ) -> dict[str, float] | None:
        """Evaluates `sample_generator`, and saves `build_checkpoint()` if it is the best so far.

        Returns:
            The scalars to log, or None if a request to stop cancelled the evaluation.
        """
        try:
            scores = self._compute_scores(sample_generator)
        except _StopRequestedError:  # an evaluation can outlast a preemption's grace period
            return None
        if scores.selection_score > self._best_score:
            self._best_score = scores.selection_score
            self._replace_best_checkpoint(build_checkpoint())
        return self._flatten_scores(scores)

    def _compute_scores(self, sample_generator: SampleGenerator) -> Scores:
        stream = SampleStream.from_generator(sample_generator, self._sample_count, seed=0)

        def iterate_batches() -> Iterator[np.ndarray]:
            for batch in stream.iterate_batches():
                if self._stop_requested.is_set():
                    raise _StopRequestedError
                yield batch

        cancellable_stream = dataclasses.replace(stream, iterate_batches=iterate_batches)
        return compute_metrics(cancellable_stream, self._reference)[0]

    def _load_best_score(self) -> float:
        for path in self._best_directory.list_checkpoints():
            try:
                stored = read_checkpoint(path, INFERENCE_GROUPS)
            except CorruptCheckpointError:
                _log.warning("%s is corrupt, so the next evaluation replaces it.", path)
                continue
            if self._protocol_hash in stored.selection_score_by_protocol:
                return stored.selection_score_by_protocol[self._protocol_hash]
            # Scores from another sample count or feature extractor are not comparable.
            sample_generator = SampleGenerator.from_checkpoint(stored, self._parts)
            return self._compute_scores(sample_generator).selection_score
        return -math.inf

    def _replace_best_checkpoint(self, checkpoint: Checkpoint) -> None:
        selection_score = {self._protocol_hash: self._best_score}
        path = self._best_directory.get_checkpoint_path(checkpoint.step)
        write_checkpoint(
            path, dataclasses.replace(checkpoint, selection_score_by_protocol=selection_score)
        )
        for previous_path in set(self._best_directory.list_checkpoints()) - {path}:
            previous_path.unlink()

    def _flatten_scores(self, scores: Scores) -> dict[str, float]:
        records = {self._tag: scores} | {
            f"{self._tag}_generator_{index}": generator_scores
            for index, generator_scores in enumerate(scores.generators)
        }
        return {f"{self._tag}/num_samples": float(self._sample_count)} | {
            f"{tag}/{name}": float(value)
            for tag, record in records.items()
            for name, value in vars(record).items()
            if isinstance(value, float | bool)
        }
