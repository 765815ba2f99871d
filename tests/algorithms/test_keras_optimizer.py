import keras
import numpy as np
import pytest
import tensorflow as tf

from probgan_tf import SGHMC, ProbGANError

EXAMPLE_COUNT = 50
CHAIN_COUNT = 4000
INPUTS, NOISE = np.random.default_rng(0).normal(size=(2, EXAMPLE_COUNT, 1)).astype(np.float32)
TARGETS = 2 * INPUTS + NOISE


def build_regression_model(loss, seed=0, precondition=False):
    """Each output is an independent chain for y ~ N(w x, 1) with the prior w ~ N(0, 1)."""
    prior = keras.regularizers.L2(0.5 / EXAMPLE_COUNT)
    layer = keras.layers.Dense(
        CHAIN_COUNT, use_bias=False, kernel_initializer="zeros", kernel_regularizer=prior
    )
    model = keras.Sequential([keras.Input([1]), layer])
    model.compile(SGHMC(EXAMPLE_COUNT, 0.05, 0.3, seed=seed, precondition=precondition), loss)
    return model


def compute_negative_log_likelihood(targets, outputs):
    return keras.ops.sum(keras.ops.square(targets - outputs), axis=-1) / 2


@pytest.mark.slow
@pytest.mark.parametrize(("precondition", "step_count"), [(False, 200), (True, 800)])
def test_fit_samples_exact_posterior_of_linear_model(precondition, step_count):
    model = build_regression_model(compute_negative_log_likelihood, precondition=precondition)
    batches = tf.data.Dataset.from_tensors((INPUTS, TARGETS)).repeat(step_count)
    model.fit(batches, verbose=0, shuffle=False)
    precision, weights = 1 + float(np.sum(INPUTS**2)), model.get_weights()[0]
    # Four standard errors, and 2% for the bias of a finite step size.
    assert weights.mean() == pytest.approx(
        np.sum(INPUTS * TARGETS) / precision, abs=4 / (precision * CHAIN_COUNT) ** 0.5
    )
    assert weights.var() == pytest.approx(1 / precision, rel=0.02 + 4 * (2 / CHAIN_COUNT) ** 0.5)


@pytest.mark.slow
@pytest.mark.parametrize("precondition", [False, True])
def test_loaded_model_resumes_chain_bit_exactly(precondition):
    model = build_regression_model("mse", seed=3, precondition=precondition)
    model.train_on_batch(INPUTS, TARGETS)
    model.save("model.keras")
    loaded = keras.saving.load_model("model.keras", {"SGHMC": SGHMC})
    model.train_on_batch(INPUTS, TARGETS)
    loaded.train_on_batch(INPUTS, TARGETS)
    np.testing.assert_array_equal(model.get_weights()[0], loaded.get_weights()[0])


def test_replicas_draw_same_noise_as_single_device(strategy):
    def apply_zero_gradient(strategy):
        with strategy.scope():
            weight, optimizer = keras.Variable(np.zeros(5, np.float32)), SGHMC(10)
            optimizer.build([weight])
        update = tf.function(lambda: strategy.run(lambda: optimizer.apply([tf.zeros(5)], [weight])))
        update()
        return strategy.experimental_local_results(weight.value)

    (expected,) = apply_zero_gradient(tf.distribute.get_strategy())
    assert np.all(expected.numpy())
    for replica_weight in apply_zero_gradient(strategy):
        np.testing.assert_array_equal(replica_weight, expected)


def test_sparse_gradient_and_zero_learning_rate_are_supported():
    weight = keras.Variable(np.zeros((3, 1), np.float32))
    gradient = tf.IndexedSlices(tf.ones([1, 1]), tf.constant([1]), tf.constant([3, 1]))
    SGHMC(10, 0.0).apply([gradient], [weight])
    SGHMC(10, 0.5, temperature=0).apply([gradient], [weight])
    assert weight.numpy().ravel().tolist() == [0, -0.5, 0]


def test_learning_rate_passed_as_num_examples_raises():
    with pytest.raises(ProbGANError, match=r"`num_examples`.*0\.001"):
        SGHMC(1e-3)


def test_zero_friction_raises():
    with pytest.raises(ProbGANError, match="`friction` must be above 0"):
        SGHMC(10, friction=0)


def test_preconditioned_step_is_independent_of_gradient_scale():
    weight = keras.Variable(np.zeros(2, np.float32))
    optimizer = SGHMC(10, 0.5, friction=0.1, temperature=0, precondition=True)
    optimizer.apply([tf.constant([0.01, -100.0])], [weight])
    np.testing.assert_allclose(weight.numpy(), [-0.05, 0.05], rtol=1e-5)
