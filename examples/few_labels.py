"""Classifies three clusters from nine labels, and reports the predictive entropy."""

import numpy as np

import probgan_tf

random = np.random.default_rng(0)
classes = np.arange(3000) % 3
points = random.normal(4 * np.eye(3)[classes])
labels = np.where(np.arange(2000) < 9, classes[:2000], -1)  # -1 is unlabelled

run = probgan_tf.train((points[:2000], labels), num_labels="all", steps=500, workdir="runs/nine")
accuracy = run.test((points[2000:], classes[2000:]))["accuracy"]
print(f"accuracy {accuracy:.1%}")
predictions = run.predict([[4, 0, 0], [2, 2, 0]])
print(predictions.classes, predictions.predictive_entropy)
