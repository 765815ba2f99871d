"""The spread of each generator's samples, from statistics that can be averaged over replicas."""

import tensorflow as tf

from probgan_tf.runtime import distribute


def get_spread_metric_names(generator_count: int) -> list[str]:
    """Returns the names of the metrics that hold each generator's standard deviation."""
    return [f"spread/generator_{index}" for index in range(generator_count)]


def compute_spread_statistics(samples: tf.Tensor) -> list[tf.Tensor]:
    """Returns the statistics of one replica's `samples` [generator, batch, ...]."""
    flat_samples = tf.reshape(samples, [*samples.shape[:2], -1])
    mean, variance = distribute.compute_local_moments(flat_samples, axis=1)
    statistics = [tf.reduce_mean(variance, axis=[1, 2])]
    if distribute.get_replica_count() > 1:
        statistics += [mean, _compute_mean_square(mean)]
    return statistics


def compute_spread_metrics(mean_statistics: list[tf.Tensor]) -> dict[str, tf.Tensor]:
    """Returns the spreads of the global batch, from the replicas' mean statistics."""
    variance, *shard_mean_moments = mean_statistics
    if shard_mean_moments:  # the law of total variance adds the variance of the shards' means
        mean, mean_square = shard_mean_moments
        variance += tf.nn.relu(mean_square - _compute_mean_square(mean))
    spreads = tf.unstack(tf.sqrt(variance))
    return dict(zip(get_spread_metric_names(len(spreads)), spreads, strict=True))


def _compute_mean_square(values: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(tf.square(values), axis=[1, 2])
