"""The inputs and the result of a prediction. A run without labels needs no TensorFlow for it."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from probgan_tf.data.dataset import Dataset, ModelInput, PixelRange
from probgan_tf.data.loading import DataSource, read_model_inputs
from probgan_tf.data.splits import DataUse
from probgan_tf.data.stored_transforms import load_transform
from probgan_tf.data.tables.transform import TableTransform
from probgan_tf.errors import RunError
from probgan_tf.storage.array_groups import COLUMN_NAMES_KEY, PIXEL_RANGE_KEY
from probgan_tf.storage.checkpoints import Checkpoint
from probgan_tf.storage.files import PathLike

NO_CLASSIFIER_MESSAGE = "This run has no classifier. Train one with `num_labels`."


@dataclasses.dataclass(frozen=True)
class Predictions:
    """The anomaly score and the posterior predictive distribution of each example.

    For a run without labels, the fields that need a classifier are None. Entropies are in nats.

    Attributes:
        probabilities: The calibrated mean over the discriminators, as [example, class].
        predictive_entropy: The total uncertainty.
        mutual_information: The part of it that comes from the discriminators' disagreement.
        class_names: The name of each column of `probabilities`.
        files: Each example's path, if the inputs were files.
        anomaly_score: The distance from the training data, in units of a training example's
            typical distance. It is None for a checkpoint of a release before 0.6.0.
    """

    probabilities: np.ndarray | None = None
    predictive_entropy: np.ndarray | None = None
    mutual_information: np.ndarray | None = None
    class_names: np.ndarray | None = None
    files: Sequence[str] = ()
    anomaly_score: np.ndarray | None = None

    @property
    def example_count(self) -> int:
        """The number of inputs."""
        fields = (self.anomaly_score, self.probabilities)
        return next(len(values) for values in fields if values is not None)

    @property
    def classes(self) -> np.ndarray:
        """The name of each example's most probable class. Raises RunError without a classifier."""
        if self.class_names is None or self.probabilities is None:
            raise RunError(NO_CLASSIFIER_MESSAGE)
        return np.asarray(self.class_names[self.probabilities.argmax(axis=1)])


def read_inputs(
    checkpoint: Checkpoint, source: DataSource, data_dir: PathLike, use: DataUse
) -> Dataset:
    """Reads the split of `source` for `use`, in the shape and pixel range of `checkpoint`'s data.

    `data_dir` overrides the run's. Raises DataError if the examples do not fit.
    """
    transform, config = load_transform(checkpoint), checkpoint.config
    model_input = ModelInput(
        transform.kind,
        transform.sample_shape,
        PixelRange(checkpoint.arrays[PIXEL_RANGE_KEY].item()),
        tuple(map(str, checkpoint.arrays.get(COLUMN_NAMES_KEY, ()))),
    )
    config = dataclasses.replace(config, data_dir=str(data_dir or config.data_dir))
    table = transform if isinstance(transform, TableTransform) else None
    return read_model_inputs(source, model_input, config, use, table)
