"""Communication between the worker processes of one job, outside the training step."""

import contextlib
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import tensorflow as tf

from probgan_tf.errors import RunError

_CONNECTION_ERRORS = (
    tf.errors.AbortedError,
    tf.errors.CancelledError,
    tf.errors.DeadlineExceededError,
    tf.errors.UnavailableError,
)


class Cluster:
    """Collective operations over the workers of `strategy`.

    Every worker must make the same calls in the same order. A single worker runs no collectives.
    """

    def __init__(self, strategy: tf.distribute.Strategy) -> None:
        self._strategy = strategy
        self.replica_count: int = strategy.num_replicas_in_sync
        self.is_multi_worker = strategy.num_replicas_in_sync > len(strategy.extended.worker_devices)
        self.is_chief = not self.is_multi_worker or bool(strategy.extended.should_checkpoint)
        self._traced_gather_vector = tf.function(
            self._gather_vector, [tf.TensorSpec([None], tf.int64)], autograph=False
        )

    def _gather_vector(self, vector: tf.Tensor) -> tf.Tensor:
        return self._strategy.gather(self._strategy.run(tf.identity, args=(vector,)), axis=0)

    def gather_integer(self, number: int) -> list[int]:
        """Returns each replica's `number`, the chief's first. Blocks until all workers call it."""
        if not self.is_multi_worker:
            return [number]
        return list(self._traced_gather_vector(tf.constant([number], tf.int64)).numpy().tolist())

    def broadcast_integer(self, value: int) -> int:
        """Returns the chief's `value` on every worker."""
        return self.gather_integer(value)[0]

    def gather_json(self, value: Any) -> list[Any]:
        """Like `gather_integer`, for any JSON-serialisable `value`."""
        if not self.is_multi_worker:
            return [value]
        encoded = json.dumps(value).encode()
        with self._convert_connection_errors():
            padded = encoded.ljust(max(self.gather_integer(len(encoded))))
            gathered = self._traced_gather_vector(tf.constant(list(padded), tf.int64)).numpy()
        return [json.loads(row.tobytes()) for row in gathered.astype("u1").reshape(-1, len(padded))]

    def require_equal(self, values: Mapping[str, Any]) -> None:
        """Raises RunError on every worker unless all have the same `values`."""
        chief_values, *other_replica_values = self.gather_json(values)
        differences = {
            f"{name}={replica_values.get(name)} where the chief has {expected}"
            for replica_values in other_replica_values
            for name, expected in chief_values.items()
            if replica_values.get(name) != expected
        }
        if differences:
            raise RunError(
                f"The workers differ: one has {'; '.join(sorted(differences))}. "
                "Start all workers with the same settings and data."
            )

    def copy_from_chief(self, variables: Iterable[tf.Variable]) -> None:
        """Broadcasts the chief's `variables`, so that only the chief needs the run directory."""

        @tf.autograph.experimental.do_not_convert
        def broadcast_variables() -> None:
            context = tf.distribute.get_replica_context()
            is_first_replica = tf.equal(context.replica_id_in_sync_group, 0)
            for variable in variables:
                summand = tf.where(is_first_replica, variable, tf.zeros_like(variable))
                variable.assign(context.all_reduce(tf.distribute.ReduceOp.SUM, summand))

        if self.is_multi_worker:
            variables = list(variables)
            tf.function(lambda: self._strategy.run(broadcast_variables), autograph=False)()

    @contextlib.contextmanager
    def synchronize_exit(self) -> Iterator[None]:
        """Ends the block with a barrier, so that no worker exits while the chief is saving.

        Raises:
            RunError: If the connection to another worker fails inside the block.
        """
        with self._convert_connection_errors():
            yield
            self.gather_integer(0)

    @contextlib.contextmanager
    def _convert_connection_errors(self) -> Iterator[None]:
        try:
            yield
        except _CONNECTION_ERRORS as error:
            if not self.is_multi_worker:
                raise
            raise RunError(
                "Another worker has stopped or is unreachable, so this one stops too. "
                "Restart all workers to resume from the last checkpoint."
            ) from error
