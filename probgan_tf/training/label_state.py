"""The labels of a classifier's run, and the variables that the teacher derives from them."""

import numpy as np
import tensorflow as tf

from probgan_tf.algorithms.losses.registry import LabelTermInputs
from probgan_tf.config.choices import Task
from probgan_tf.config.schema import Config
from probgan_tf.data.dataset import Dataset
from probgan_tf.data.labels import LabelledSubset
from probgan_tf.models.weights import Variables, copy_to_variable
from probgan_tf.storage.array_groups import ESTIMATED_FREQUENCIES_KEY, PROPAGATION_LOGITS_KEY
from probgan_tf.training import calibration
from probgan_tf.training.propagation.limits import MAX_CLASS_COUNT, has_few_labels


class LabelState:
    """Splits `labelled`, and creates the variables that the loss terms of `config` read.

    Attributes:
        training_subset: The labels that are not held out for calibration.
        class_frequencies: Those of the dataset. It is None without a consistency term.
        propagation_logits: The teacher's logits [example, class], if a term reads them.
        calibration_indices: The unlabelled examples on which the teacher calibrates the network.
    """

    def __init__(self, config: Config, dataset: Dataset, labelled: LabelledSubset) -> None:
        self._config, self._dataset, self._labelled = config, dataset, labelled
        is_few = has_few_labels(dataset.kind, labelled)
        self.training_subset, self._held_out = calibration.hold_out_labels(
            labelled, 0 if is_few else config.calibration_share, config.seed
        )
        self.class_frequencies: tf.Variable | None = None
        self.propagation_logits: tf.Variable | None = None
        self.calibration_indices = np.zeros(0, int)
        if config.task is not Task.SEMI_SUPERVISED:
            return
        if config.consistency:
            self.class_frequencies = copy_to_variable(self.training_subset.class_frequencies)
        if is_few and (config.distillation or (config.consistency and config.propagation)):
            shape = [len(dataset.examples), len(labelled.classes.names)]
            self.propagation_logits = copy_to_variable(tf.zeros(shape))
            self.calibration_indices = calibration.select_unlabelled_indices(
                labelled.get_unlabelled_indices(shape[0]), config.calibration_share, config.seed
            )

    @property
    def variables(self) -> Variables:
        """The variables, by checkpoint key."""
        variables = {
            ESTIMATED_FREQUENCIES_KEY: self.class_frequencies,
            PROPAGATION_LOGITS_KEY: self.propagation_logits,
        }
        return {key: variable for key, variable in variables.items() if variable is not None}

    @property
    def term_inputs(self) -> LabelTermInputs:
        """What the loss terms read."""
        return LabelTermInputs(
            self.training_subset.class_frequencies,
            self.class_frequencies,
            self.propagation_logits,
            self.calibration_indices,
        )

    def fit_teacher(self) -> None:
        """Assigns the variables of a new run."""
        labelled = self.training_subset
        needs_frequencies = (
            self.class_frequencies is not None
            and len(self._labelled.indices) < len(self._dataset.examples)
            and len(labelled.classes.names) <= MAX_CLASS_COUNT
        )
        if self.propagation_logits is None and not needs_frequencies:
            return
        from probgan_tf.training.propagation.teacher import Teacher  # scikit-learn loads slowly

        teacher = Teacher(self._dataset, labelled, self._config.seed)
        if self.class_frequencies is not None:
            self.class_frequencies.assign(teacher.class_frequencies)
        if self.propagation_logits is not None:
            # The consistency term aligns its pseudo-labels, so the teacher must not oppose that.
            align = self.class_frequencies is not None
            self.propagation_logits.assign(teacher.compute_logits(align))

    def select_calibration_set(self) -> calibration.CalibrationSet | None:
        """Returns None if the classifier is not calibrated. Call it once the variables are set."""
        if not (indices := self.calibration_indices).size:
            return self._held_out
        probabilities = tf.nn.softmax(tf.gather(self.propagation_logits, indices))
        accuracy = float(np.max(probabilities, axis=1).mean())
        return calibration.CalibrationSet(indices, teacher_accuracy=accuracy)
