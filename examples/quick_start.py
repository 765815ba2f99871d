"""Learns a ring of eight Gaussians from an array, then samples, evaluates and exports."""

import numpy as np

import probgan_tf

random = np.random.default_rng(0)
angles = random.integers(8, size=5000) * np.pi / 4
ring = random.normal(np.column_stack([np.cos(angles), np.sin(angles)]), 0.05)

run = probgan_tf.train(ring, steps=4000, workdir="runs/ring")
print(run.sample(3).examples)
scores = run.score(num=2000)
print(f"precision {scores['precision']:.2f}, recall {scores['recall']:.2f}")
run.export("runs/ring/exported")
