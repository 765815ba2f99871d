"""Selects the distribution strategy, shards batches and reduces across replicas."""

import contextlib
import contextvars
import functools
import logging
import math
import os
from collections.abc import Iterator, Mapping, Sequence

import tensorflow as tf

from probgan_tf.errors import ConfigError
from probgan_tf.runtime import hardware
from probgan_tf.runtime.batch_sizes import round_up_batch_sizes

_WORKER_TASK_TYPES = ("chief", "worker")
_EXAMPLE_TF_CONFIG = (
    '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}'
)

_log = logging.getLogger(__name__)
# Two mirrored strategies would share their collective keys, so a process creates at most one.
_mirrored_strategies: list[tf.distribute.Strategy] = []
# Each replica traces in its own thread, and so has its own value.
_ARE_COLLECTIVES_FORBIDDEN = contextvars.ContextVar("are_collectives_forbidden", default=False)


class CollectiveInXlaError(Exception):
    """A function that XLA must compile synchronises the replicas."""


def select_strategy(
    batch_sizes: Mapping[str, int], shard_multiple: int = 1
) -> tf.distribute.Strategy:
    """Returns a strategy over the hosts in TF_CONFIG, or else local GPUs, or else the CPU.

    It uses the largest number of local GPUs that splits all `batch_sizes` into equal shards,
    whose sizes are multiples of `shard_multiple`.
    """
    if strategy := join_hosts():
        return strategy
    gpus = tf.config.list_logical_devices("GPU")
    divisor = math.gcd(*batch_sizes.values()) // shard_multiple
    gpu_count = max((count for count in range(1, len(gpus) + 1) if divisor % count == 0), default=0)
    if gpu_count > 1 and not _mirrored_strategies:
        _mirrored_strategies.append(tf.distribute.MirroredStrategy(gpus[:gpu_count]))
    if gpu_count > 1 and divisor % _mirrored_strategies[0].num_replicas_in_sync == 0:
        return _mirrored_strategies[0]
    return tf.distribute.OneDeviceStrategy(gpus[0].name if gpus else "/cpu:0")


def describe_gpu_selection(
    batch_sizes: Mapping[str, int], used_count: int, shard_multiple: int
) -> str:
    """Returns how to use other than `used_count` local GPUs, or "" if there are fewer than two."""
    gpu_count = len(tf.config.list_logical_devices("GPU"))
    if gpu_count < 2:
        return ""
    advice = "CUDA_VISIBLE_DEVICES selects the GPUs."
    rounded_sizes = round_up_batch_sizes(batch_sizes, gpu_count * shard_multiple)
    rounded_settings = [f"`{name}={size}`" for name, size in rounded_sizes.items()]
    if used_count == gpu_count or not rounded_settings:
        return advice
    return (
        f"To use all {gpu_count} GPUs, batch sizes must be divisible by "
        f"{gpu_count * shard_multiple}, so start a run with {' '.join(rounded_settings)}. {advice}"
    )


def join_hosts() -> tf.distribute.Strategy | None:
    """Returns the strategy for TF_CONFIG, if it is set. Call it before any TensorFlow operation.

    Raises:
        ConfigError: If TF_CONFIG is invalid, or has an unsupported task type.
    """
    return _join_hosts() if os.environ.get("TF_CONFIG") else None


@functools.cache
def _join_hosts() -> tf.distribute.Strategy:
    try:
        resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
        cluster_spec = resolver.cluster_spec()
        # An evaluator in the cluster takes no part in training, unless this process is one.
        task_types = (set(cluster_spec.jobs) - {"evaluator"}) | {resolver.task_type}
        if unsupported_types := sorted(task_types - {None, *_WORKER_TASK_TYPES}):
            raise ConfigError(
                f"TF_CONFIG has a {unsupported_types[0]!r} task, but training uses only 'chief' "
                "and 'worker' tasks. Remove it, and use `eval_every` to evaluate during training."
            )
        address = cluster_spec.task_address(resolver.task_type, resolver.task_id)
    except (AttributeError, TypeError, ValueError) as error:
        raise ConfigError(
            f"TF_CONFIG is invalid ({error}). Unset it, or give JSON such as {_EXAMPLE_TF_CONFIG}."
        ) from None
    _log.info("Waiting at %s for the other workers.", address)
    implementations = tf.distribute.experimental.CommunicationImplementation
    # On several hosts, AUTO reduces through host memory even when there are GPUs.
    implementation = implementations.NCCL if hardware.has_gpu() else implementations.AUTO
    options = tf.distribute.experimental.CommunicationOptions(implementation=implementation)
    return tf.distribute.MultiWorkerMirroredStrategy(resolver, options)


def validate_batch_sizes(batch_sizes: Mapping[str, int], replica_count: int) -> None:
    """Raises ConfigError unless all `batch_sizes` are divisible by `replica_count`."""
    messages = []
    for name, size in batch_sizes.items():
        if size % replica_count:
            nearest_size = max(1, math.floor(size / replica_count + 0.5)) * replica_count
            messages.append(
                f"`{name}={size}` is not divisible by the {replica_count} replicas. "
                f"The nearest multiple is `{name}={nearest_size}`."
            )
    if messages:
        raise ConfigError(" ".join(messages))


def get_replica_count() -> int:
    """Returns the number of replicas of the current replica context."""
    return int(tf.distribute.get_replica_context().num_replicas_in_sync)


def get_local_shard(batch: tf.Tensor, axis: int = 0) -> tf.Tensor:
    """Returns this replica's slice along `axis` of a `batch` that is equal on all replicas."""
    replica_count = get_replica_count()
    if replica_count == 1:
        return batch
    shard_size = batch.shape[axis] // replica_count
    start = tf.distribute.get_replica_context().replica_id_in_sync_group * shard_size
    return tf.gather(batch, start + tf.range(shard_size), axis=axis)


@contextlib.contextmanager
def forbid_collectives() -> Iterator[None]:
    """Makes this module's collectives raise CollectiveInXlaError, if there are several replicas."""
    with _ARE_COLLECTIVES_FORBIDDEN.set(True):
        yield


def _get_collective_context() -> tf.distribute.ReplicaContext:
    if _ARE_COLLECTIVES_FORBIDDEN.get():
        raise CollectiveInXlaError
    return tf.distribute.get_replica_context()


def all_reduce_mean(tensors: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    """Returns the mean of each of `tensors` over the replicas. It is differentiable."""
    if get_replica_count() == 1:
        return list(tensors)
    context = _get_collective_context()
    return list(context.all_reduce(tf.distribute.ReduceOp.MEAN, list(tensors)))


def compute_local_moments(values: tf.Tensor, axis: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the mean and variance of this replica's `values` along `axis`, which is kept."""
    mean = tf.reduce_mean(values, axis, keepdims=True)
    return mean, tf.reduce_mean(tf.math.squared_difference(values, mean), axis, keepdims=True)


def compute_global_moments(values: tf.Tensor, axis: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Like `compute_local_moments`, for an `axis` that is sharded. It takes one all-reduce."""
    mean, variance = compute_local_moments(values, axis)
    replica_count = get_replica_count()
    if replica_count == 1:
        return mean, variance
    # Each replica fills its own index, so all receive every shard's moments. Combining those avoids
    # the cancellation in E[x^2] - E[x]^2.
    replica_index = tf.distribute.get_replica_context().replica_id_in_sync_group
    replica_mask = replica_count * tf.one_hot(replica_index, replica_count)
    moments = tf.stack([mean, variance])[..., None] * replica_mask
    shard_means, shard_variances = tf.unstack(all_reduce_mean([moments])[0])
    mean, variance_of_means = compute_local_moments(shard_means, -1)
    return mean[..., 0], tf.reduce_mean(shard_variances, -1) + variance_of_means[..., 0]


def all_gather(shard: tf.Tensor, axis: int) -> tf.Tensor:
    """Concatenates every replica's `shard` along `axis`: the inverse of `get_local_shard`."""
    if get_replica_count() == 1:
        return shard
    gathered = _get_collective_context().all_gather(shard, axis)
    return tf.ensure_shape(gathered, get_global_shape(shard, axis))


def get_global_shape(shard: tf.Tensor, axis: int) -> list[int]:
    """Returns the shape of `all_gather(shard, axis)`."""
    shape: list[int] = shard.shape.as_list()
    shape[axis] *= get_replica_count()
    return shape
