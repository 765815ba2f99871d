"""Tiny data, settings and trainers for the tests."""

import dataclasses
import functools
from pathlib import Path

import numpy as np
import pandas as pd

import probgan_tf
from probgan_tf.config.choices import DataKind
from probgan_tf.config.parts import NO_PARTS
from probgan_tf.config.presets import resolve_config
from probgan_tf.data.batching import BatchLoader
from probgan_tf.data.dataset import Dataset
from probgan_tf.runtime import distribute
from probgan_tf.training.state import build_train_state
from probgan_tf.training.step import CompiledStep

ROOT = Path(__file__).parent.parent


def make_images(count=24, size=8, channels=3, seed=0):
    return np.random.default_rng(seed).integers(256, size=(count, size, size, channels), dtype="u1")


def make_vectors(count=40, columns=3, seed=0):
    return np.random.default_rng(seed).normal(size=(count, columns))


def make_blobs(count=300, seed=0):
    """Three classes of vectors, far apart and far from the origin."""
    labels = np.arange(count) % 3
    return 100 + 8 * np.eye(3)[labels] + make_vectors(count, seed=seed), labels


def make_table(count=400, seed=0):
    """A column of every type. `income` depends on `age`, and `city` determines `zip`."""
    random = np.random.default_rng(seed)
    age, city_indices = random.integers(18, 90, count), random.choice(3, count, p=[0.6, 0.37, 0.03])
    return pd.DataFrame(
        {
            "customer_id": 1000 + 7 * np.arange(count),
            "age": age,
            "height": random.normal(170, 8, count),
            "wealth": random.lognormal(5, 1.5, count).round(2),
            "gain": np.where(random.random(count) < 0.7, 0, random.lognormal(7, 1, count).round()),
            "city": np.array(["Oslo", "Lima", "=Rome"])[city_indices],
            "zip": np.array(["0150", "0150", "00118"])[city_indices],
            "member": random.random(count) < 0.3,
            "joined": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(random.integers(0, 999, count), "D"),
            "rating": pd.Series(random.integers(1, 6, count), dtype="Int64").mask(age % 5 == 0),
            "note": [f"a private remark number {index}" for index in range(count)],
            "income": np.where(age + random.normal(0, 3, count) > 55, ">50K", "<=50K"),
        }
    )


def make_stripes(count=240, noise=5):
    """Noisy stripes at any offset: across, down or diagonal, by the row's class."""
    random, (y, x) = np.random.default_rng(0), np.indices((8, 8))
    waves = np.stack([y, x, x + y])[np.arange(count) % 3] + 4 * random.random((count, 1, 1))
    pixels = 128 + 70 * np.sin(waves * np.pi / 2) + random.uniform(-noise, noise, waves.shape)
    return pixels[..., None].astype("u1")


TINY_SETTINGS = {
    "width": 4,
    "discriminator_width": 0,
    "latent_size": 3,
    "num_generators": 3,
    "batch_size": 8,
    "labelled_batch_size": 4,
    "fakes_per_generator": 4,
    "precision": "float32",
    "steps": 100,
    "workdir": "run",
}


def make_tiny_config(kind, **settings):
    return resolve_config(TINY_SETTINGS, settings, kind=kind)


def train_tiny_run(data, **arguments):
    return probgan_tf.train(data, progress=False, **TINY_SETTINGS | arguments)


def assert_same_updates(reference, other, start):
    for name, expected in reference.get_values("").items():
        change = np.abs(expected - start[name]).max()
        np.testing.assert_allclose(
            other.get_values(name)[name], expected, atol=1e-6 + 2e-3 * change, err_msg=name
        )


def make_dataset(examples, *labels, **fields):
    kind = DataKind.VECTORS if examples.ndim == 2 else DataKind.IMAGES
    return Dataset(examples, kind, *labels, **fields)


class StepRunner:
    """A training state and its compiled step, without a run directory."""

    def __init__(
        self, examples, strategy=None, xla=False, policy="float32", parts=NO_PARTS, **settings
    ):
        self.dataset = make_dataset(examples, np.arange(len(examples)) % 3)
        self.config = make_tiny_config(self.dataset.kind, **settings, **parts.get_settings())
        self._strategy = strategy or distribute.select_strategy(
            self.config.get_batch_sizes(), self.config.shard_multiple
        )
        self._use_xla = xla
        with self._strategy.scope():
            self.state = build_train_state(self.config, self.dataset, policy, parts)
        dataclasses.replace(self.state, label_state=None).initialize_from_data(self.dataset)
        self.batches = BatchLoader(
            self.dataset, self.state.batch_config, self.state.training_labels
        )

    @functools.cached_property
    def _step(self):
        return CompiledStep(self.state, self._strategy, self.batches.get_batch(0), self._use_xla)

    def run_steps(self, steps=1):
        for _ in range(steps):
            metrics = self._step(self.batches.get_batch(int(self.state.step.numpy())))
        return dict(zip(self._step.metric_names, metrics.numpy(), strict=True))

    def get_values(self, prefix="weights/"):
        return {n: v.numpy() for n, v in self.state.variables.items() if n.startswith(prefix)}


def find_differing_keys(first, second):
    """Names the arrays that two dictionaries disagree on."""
    assert first.keys() == second.keys()
    return {name for name in first if not np.array_equal(first[name], second[name])}
