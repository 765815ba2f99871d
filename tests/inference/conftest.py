"""Trained runs that the inference tests share. Tests must not change them."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import make_blobs, make_images, make_vectors, train_tiny_run
from PIL import Image

from probgan_tf import Parts

CLASS_NAMES = ("=red()", "green", "indigo")


@pytest.fixture(scope="package")
def image_directory(tmp_path_factory):
    """Images of three colours: 12 labelled and 48 unlabelled in `train`, and 30 in `test`."""
    root = tmp_path_factory.mktemp("images")
    for index, pixels in enumerate(make_images(90) // 8):
        pixels[..., index % 3] += 200
        split = "test" if index >= 60 else "train"
        class_name = "unlabelled" if 12 <= index < 60 else CLASS_NAMES[index % 3]
        directory = root / split / class_name
        directory.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(directory / f"{index}.png")
    return root


@pytest.fixture(scope="package")
def image_classifier_run(image_directory, tmp_path_factory):
    """A semi-supervised run with 9 labels, and snapshots of steps 80, 100 and 120."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        return train_tiny_run(
            image_directory / "train",
            width=8,
            batch_size=16,
            labelled_batch_size=16,
            num_labels=9,
            steps=120,
            posterior_every=20,
            posterior_samples=8,
            workdir=tmp_path_factory.mktemp("image_classifier"),
        )


@pytest.fixture(scope="package")
def vector_classifier_settings():
    return {
        "parts": Parts(generator=lambda: keras.Sequential([keras.layers.Dense(3)])),
        "latent_prior": "reversal",
        "reversal_every": 2,
        "discriminator_depth": 1,
        "num_labels": 6,
        "steps": 4,
        "posterior_every": 1,
    }


@pytest.fixture(scope="package")
def vector_classifier_run(vector_classifier_settings, tmp_path_factory):
    """A semi-supervised run on `make_blobs()`, with a custom generator and fitted latents."""
    workdir = tmp_path_factory.mktemp("vector_classifier")
    return train_tiny_run(make_blobs(), workdir=workdir, **vector_classifier_settings)


@pytest.fixture(scope="package")
def signed_images():
    """Images in [-1, 1]. The first has no negative pixel, so alone its range is ambiguous."""
    images = make_images() / 127.5 - 1
    images[0] = np.abs(images[0])
    return images


@pytest.fixture(scope="package")
def signed_dataset(signed_images):
    return tf.data.Dataset.from_tensor_slices((signed_images, np.arange(24) % 2)).shuffle(24)


@pytest.fixture(scope="package")
def labels_only_run(signed_dataset, tmp_path_factory):
    """A supervised run on 4 labels of `signed_dataset`."""
    workdir = tmp_path_factory.mktemp("labels_only")
    return train_tiny_run(signed_dataset, num_labels=4, labels_only=True, steps=2, workdir=workdir)


@pytest.fixture(scope="package")
def dependent_vectors():
    """Columns of very different scales. The third is constant, and the fourth is dependent."""
    first, second = make_vectors(500, 2).T
    return np.column_stack([1e6 + 1e4 * first, 1e-6 * second, np.full(500, 7.25), first - second])


@pytest.fixture(scope="package")
def generative_run(dependent_vectors, tmp_path_factory):
    """A run without labels that has converged on `dependent_vectors`."""
    return train_tiny_run(
        dependent_vectors,
        steps=1500,
        width=16,
        batch_size=64,
        fakes_per_generator=16,
        workdir=tmp_path_factory.mktemp("generative"),
    )
