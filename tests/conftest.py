import gc
import importlib.metadata
import os
import shutil
import socket
import sys
import types
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from probgan_tf.runtime.startup import start_tensorflow

start_tensorflow()
# Each test gets an empty cache directory, but downloaded weights are worth keeping.
os.environ.setdefault("HF_HOME", str(Path.home() / ".cache/huggingface"))

import tensorflow as tf
from helpers import make_images

from probgan_tf.cli import train
from probgan_tf.evaluation.feature_extractors import inception
from probgan_tf.evaluation.feature_extractors.base import FeatureExtractor
from probgan_tf.training import loop
from probgan_tf.training.step import build_replica_step

LONGEST_MODULES = {"test_interruptions", "test_step", "test_examples", "test_ablations"}

# The imported modules live until exit, so the garbage collector need not scan them again.
gc.freeze()
gc.set_threshold(100_000)
tf.config.set_visible_devices([], "GPU")
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


def pytest_collection_modifyitems(items):
    """Runs the longest modules first, so that the workers finish together."""
    items.sort(key=lambda item: item.path.stem not in LONGEST_MODULES)


@pytest.fixture(autouse=True)
def isolated_directories(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))
    monkeypatch.chdir(tmp_path)


def import_tfgan_module(name):
    """Imports a part of TF-GAN. Its packages need tf.estimator, so they are stubbed."""
    root = Path(importlib.metadata.distribution("tensorflow-gan").locate_file("tensorflow_gan"))
    for parts in ((), ("python",), ("python", "losses"), ("python", "eval")):
        package = types.ModuleType(".".join(["tensorflow_gan", *parts]))
        package.__path__ = [str(root.joinpath(*parts))]
        sys.modules.setdefault(package.__name__, package)
    return importlib.import_module(f"tensorflow_gan.python.{name}")


@pytest.fixture(scope="session")
def tfgan_losses():
    return import_tfgan_module("losses.losses_impl")


@pytest.fixture(scope="session")
def tfgan_metrics():
    return import_tfgan_module("eval.classifier_metrics")


@pytest.fixture
def offline(monkeypatch):
    def refuse_lookup(*_, **__):
        raise socket.gaierror("no network")

    monkeypatch.setattr(socket, "getaddrinfo", refuse_lookup)


@pytest.fixture
def tiny_inception(monkeypatch):
    """Makes `--features=inception` a small random network. Returns the batches it saw."""
    random, seen = np.random.default_rng(0), []
    projection = random.normal(0, 0.1, (4 * 4 * 3, 16))

    def embed_images(images):
        seen.append(len(images))
        return np.tanh(
            (tf.image.resize(images, (4, 4)).numpy().reshape(-1, 48) / 128 - 1) @ projection
        )

    network = FeatureExtractor(
        "inception", "c0ffee", "4 px", 16, embed_images, random.normal(0, 3, (16, 7))
    )
    monkeypatch.setattr(inception, "read_inception_graph", lambda _: b"")
    monkeypatch.setattr(inception, "build_inception_extractor", lambda _: network)
    return seen


@pytest.fixture(scope="session")
def strategy():
    return tf.distribute.MirroredStrategy(["/cpu:0", "/cpu:1"])


@pytest.fixture(scope="session")
def runs(tmp_path_factory):
    """Two finished runs, moved away from where they trained and from their data."""
    first, moved = tmp_path_factory.mktemp("first"), tmp_path_factory.mktemp("moved")
    np.save(first / "grey.npy", make_images(channels=1))
    for name, dataset in {"images": first / "grey.npy", "synthetic": "synthetic"}.items():
        assert (
            train.main(["--config=smoke", f"--dataset={dataset}", f"--workdir={first / name}"]) == 0
        )
        shutil.move(first / name, moved)
    shutil.rmtree(first)
    return moved


class EagerStep:
    """Has the interface of `CompiledStep`, for one replica."""

    def __init__(self, state, *_):
        self.metric_names = []
        self._run_step = build_replica_step(state, self.metric_names)

    def __call__(self, batch):
        return self._run_step(*map(tf.constant, batch.get_arrays()))


@pytest.fixture
def eager_training(monkeypatch):
    """Runs steps without tracing, which is faster for short runs but may round differently."""
    monkeypatch.setattr(loop, "CompiledStep", EagerStep)
