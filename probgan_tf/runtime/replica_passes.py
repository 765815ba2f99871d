"""Runs one replica's share of an update, around the update's one all-reduce.

An XLA program cannot synchronise with other replicas, so the parts before and after the
all-reduce are compiled separately.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from probgan_tf.runtime import distribute


def run_local[Result](compute: Callable[[], Result], use_xla: bool) -> Result:
    """Returns `compute()`, which is a nested structure of tensors.

    Raises:
        CollectiveInXlaError: If `use_xla` is set, and `compute` synchronises the replicas.
    """
    if not use_xla:
        return compute()
    with distribute.forbid_collectives():
        result: Result = tf.function(compute, jit_compile=True, autograph=False)()
    return result


def run_with_all_reduce[Shared, Local, Result](
    compute: Callable[[], tuple[Shared, Local]], apply: Callable[[Shared], Result], use_xla: bool
) -> tuple[Result, Local]:
    """Averages the first result of `compute` over the replicas, and passes that to `apply`.

    Args:
        compute: Returns the float32 tensors to average, and the tensors that stay on this replica.
        apply: Receives the means, in the same nested structure.
        use_xla: Whether XLA compiles each of the two functions, if there are several replicas.

    Returns:
        The result of `apply`, and the second result of `compute`.
    """
    if distribute.get_replica_count() == 1:
        shared, local = compute()
        return apply(shared), local
    specs: Any = None

    def compute_packed() -> tuple[tf.Tensor, Local]:
        nonlocal specs
        shared, local = compute()
        specs = tf.nest.map_structure(tf.TensorSpec.from_tensor, shared)
        return tf.concat([tf.reshape(tensor, [-1]) for tensor in tf.nest.flatten(shared)], 0), local

    def apply_packed() -> Result:
        shapes = [spec.shape for spec in tf.nest.flatten(specs)]
        segments = tf.split(packed_means, [shape.num_elements() for shape in shapes])
        means = list(map(tf.reshape, segments, shapes, strict=True))
        return apply(tf.nest.pack_sequence_as(specs, means))

    packed, local = run_local(compute_packed, use_xla)
    (packed_means,) = distribute.all_reduce_mean([packed])
    return run_local(apply_packed, use_xla), local
