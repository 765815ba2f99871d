"""Trains with the hinge objective and heavy-tailed latents, neither of which is built in."""

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

import probgan_tf

hinge = probgan_tf.Objective(
    real=lambda logits: -tf.nn.relu(1 - logits),
    fake=lambda logits: -tf.nn.relu(1 + logits),
    generator=lambda logits: logits,
    probabilities=False,
)
parts = probgan_tf.Parts(objective=hinge, latent_prior=tfp.distributions.StudentT(5.0, 0.0, 1.0))
data = np.random.default_rng(0).normal([10, -3], [2, 0.5], (5000, 2))
samples = probgan_tf.train(data, parts=parts, steps=1000, workdir="runs/hinge").sample(5000)
print(f"mean {samples.examples.mean(axis=0)}, stddev {samples.examples.std(axis=0)}")
