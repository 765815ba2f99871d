"""Inference copies of an ensemble, for the latest step and for posterior samples."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from probgan_tf.errors import ConfigError
from probgan_tf.models.batch_norm import BatchNormEstimator
from probgan_tf.models.weights import NetworkEnsemble, Variables


class Snapshots[Network: NetworkEnsemble]:
    """float32 networks with fixed batch-norm statistics, so an output depends on its input alone.

    Args:
        networks: One for each step, newest first.
        run_training_batch: Runs the newest in training mode, to estimate its statistics.
    """

    def __init__(
        self, networks: Sequence[Network], run_training_batch: Callable[[tf.Tensor], object]
    ) -> None:
        self.networks, self.latest = networks, networks[0]
        self._estimator = BatchNormEstimator(self.latest.models, run_training_batch)

    @property
    def variables(self) -> list[tf.Variable]:
        return [variable for network in self.networks for variable in network.variables.values()]

    def load_arrays(self, snapshots: Sequence[Mapping[str, np.ndarray]]) -> None:
        """Assigns the stored `snapshots`. Raises ConfigError if they do not fit the networks."""
        for network, arrays in zip(self.networks, snapshots, strict=True):
            for name, variable in network.variables.items():
                if name not in arrays or arrays[name].shape != variable.shape:
                    raise ConfigError(
                        f"The networks differ from the run's at {name}. Pass the `parts` "
                        "that it was trained with."
                    )
                variable.assign(arrays[name])

    def load_training_weights(self, weights: Variables, get_batch: Callable[[int], Any]) -> None:
        """Copies `weights` to the newest network, and estimates its batch-norm statistics.

        `get_batch` maps a batch index to the argument of `run_training_batch`.
        """
        for name, variable in self.latest.variables.items():
            variable.assign(tf.convert_to_tensor(weights[name]))
        self._estimator.estimate_statistics(get_batch)

    def get_latest_arrays(self) -> dict[str, np.ndarray]:
        """Returns the newest network's variables, as one entry for `load_arrays`."""
        return {name: variable.numpy() for name, variable in self.latest.variables.items()}
