import collections
import logging

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import StepRunner, assert_same_updates, make_images, make_vectors

from probgan_tf import Parts
from probgan_tf.runtime import distribute
from probgan_tf.runtime.replica_passes import run_with_all_reduce
from probgan_tf.training.step import CompiledStep

pytestmark = pytest.mark.slow

# Algorithm 1 is linear in the gradient, so unlike Adam it does not amplify rounding errors.
SETTINGS = {
    "depth": 1,
    "discriminator_depth": 1,
    "sampler": "sghmc",
    "precondition": False,
    "learning_rate": 1e-3,
}
NO_XLA = {"jit_compile": False}


def count_operations(function):
    """Counts the collectives and the separately compiled programs of a concrete `function`."""
    counts = collections.Counter()
    for operation in function.graph.get_operations():
        if operation.type.startswith("Collective"):
            counts["collective"] += 1
        elif "_XlaMustCompile" in operation.node_def.attr:
            counts["program"] += 1
    return counts


def test_xla_programs_apply_the_mean_of_shared_tensors_and_keep_local_ones(strategy):
    with strategy.scope():
        variable = tf.Variable(tf.zeros([2, 1]))

    def compute_pass():
        shard = distribute.get_local_shard(tf.constant([1.0, 3.0]))
        return {"update": tf.stack([shard, 2 * shard]), "metric": -shard[0]}, shard

    def apply_means(means):
        variable.assign_add(means["update"])
        return means["metric"]

    function = tf.function(
        lambda: strategy.run(lambda: run_with_all_reduce(compute_pass, apply_means, use_xla=True)),
        autograph=False,
    )
    results = strategy.experimental_local_results(function())
    assert [(float(mean), float(shard[0])) for mean, shard in results] == [(-2, 1), (-2, 3)]
    for component in strategy.experimental_local_results(variable):
        np.testing.assert_array_equal(component, [[2], [4]])
    graph = function.get_concrete_function().graph
    calls = [call for call in graph.get_operations() if call.type.endswith("PartitionedCall")]
    assert [call.get_attr("_XlaMustCompile") for call in calls] == [True] * 4


@pytest.mark.parametrize(
    ("examples", "inner_steps"), [(make_vectors(), 2), (make_images(), 1)], ids=["mlp", "residual"]
)
def test_separate_passes_match_one_replica_with_one_all_reduce_per_update(
    examples, inner_steps, strategy, monkeypatch
):
    """XLA compiles slowly on a CPU and draws other random numbers, so it is disabled."""

    trace_function = tf.function
    monkeypatch.setattr(
        tf, "function", lambda *args, **options: trace_function(*args, **options | NO_XLA)
    )
    settings = SETTINGS | {"conditional": True, "inner_steps": inner_steps, "psa_every": 1}
    settings |= {"architecture": "residual", "fakes_per_generator": 8}  # a group on each replica
    single = StepRunner(examples, **settings)
    mirrored = StepRunner(examples, strategy, xla=True, **settings)
    initial_values = single.get_values("")
    assert mirrored.run_steps(3) == pytest.approx(single.run_steps(3), rel=1e-3, abs=1e-6)
    assert_same_updates(single, mirrored, initial_values)
    # Each of the 2 replicas has 2 programs for each update, and one for the averages.
    update_count = 2 * inner_steps
    expected = {"collective": 2 * update_count, "program": 2 * (2 * update_count + 1)}
    assert count_operations(mirrored._step._function) == expected


def build_custom_generator(layer_type, *arguments):
    return Parts(
        generator=lambda: keras.Sequential([keras.layers.Dense(3), layer_type(*arguments)])
    )


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"feature_matching": 1}, "a loss term"),
        ({"parts": build_custom_generator(keras.layers.BatchNormalization)}, "batch norm"),
        ({"parts": build_custom_generator(keras.layers.Dropout, 0.5)}, "generator's state"),
    ],
    ids=["loss_term", "batch_norm", "stateful_generator"],
)
def test_step_runs_without_xla_if_that_would_change_the_update(arguments, reason, strategy, caplog):
    runner = StepRunner(
        make_vectors(), strategy, method="gan", num_generators=1, **SETTINGS, **arguments
    )
    batch = runner.batches.get_batch(0)
    with caplog.at_level(logging.INFO, "probgan_tf"):
        step = CompiledStep(runner.state, strategy, batch, use_xla=True)
    assert reason in caplog.text
    assert not count_operations(step._function)["program"]
    if not arguments.get("parts"):  # the abandoned trace must leave no unmatched collective
        assert np.isfinite(step(batch)).all()


def test_global_moments_take_one_all_reduce_and_survive_a_large_mean(strategy):
    values = (1000 + make_vectors(8) / 10).astype(np.float32)

    def compute_moments():
        return distribute.compute_global_moments(distribute.get_local_shard(tf.constant(values)), 0)

    function = tf.function(lambda: strategy.run(compute_moments), autograph=False)
    mean, variance = strategy.experimental_local_results(function())[1]
    np.testing.assert_allclose(mean[0], values.mean(0), rtol=1e-6)
    np.testing.assert_allclose(variance[0], values.var(0, dtype=np.float64), rtol=1e-2)
    assert count_operations(function.get_concrete_function()) == {"collective": 2}
