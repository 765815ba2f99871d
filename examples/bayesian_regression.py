"""Samples an ordinary Keras network's posterior with SGHMC. Uncertainty grows off the data."""

import keras
import numpy as np

import probgan_tf

keras.utils.set_random_seed(0)
EXAMPLE_COUNT = 200
NOISE_STDDEV = 0.2
x = np.random.uniform(-2, 2, (EXAMPLE_COUNT, 1))
y = np.sin(2 * x) + np.random.normal(0, NOISE_STDDEV, x.shape)

prior = keras.regularizers.L2(0.5 / EXAMPLE_COUNT)  # N(0, 1), for each example
priors = {"kernel_regularizer": prior, "bias_regularizer": prior}
model = keras.Sequential(
    [keras.layers.Dense(16, "tanh", **priors), keras.layers.Dense(1, **priors)]
)
model.compile(
    probgan_tf.SGHMC(EXAMPLE_COUNT, learning_rate=1e-3, friction=0.02),
    loss=lambda target, output: (target - output) ** 2 / (2 * NOISE_STDDEV**2),
    steps_per_execution=100,
)
predictions = []
record_predictions = keras.callbacks.LambdaCallback(
    on_epoch_end=lambda *_: predictions.append(model(np.array([[0.8], [5.0]])))
)
model.fit(
    x.repeat(100, 0),
    y.repeat(100, 0),
    EXAMPLE_COUNT,
    epochs=40,
    callbacks=[record_predictions],
    verbose=0,
)
near_stddev, far_stddev = np.std(predictions[10:], axis=0).ravel()  # after burn-in
print(f"stddev within the data {near_stddev:.2f}, far from it {far_stddev:.2f}")
