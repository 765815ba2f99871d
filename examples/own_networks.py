"""Trains custom Keras models, with shared layers, on a `tf.data.Dataset` of blobs."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers

import probgan_tf


def build_generator() -> keras.Model:
    return keras.Sequential([layers.Dense(4 * 4 * 16, "relu"), layers.Reshape((4, 4, 16))])


def build_shared_generator() -> keras.Model:
    return keras.Sequential(
        [
            layers.Conv2DTranspose(16, 4, 2, "same", activation="relu"),
            layers.Conv2D(1, 3, 1, "same", activation="tanh"),  # pixels are in [-1, 1]
        ]
    )


def build_shared_discriminator() -> keras.Model:
    return keras.Sequential([layers.Conv2D(32, 4, 2, activation="leaky_relu"), layers.Flatten()])


def build_discriminator(outputs: int) -> keras.Model:
    return keras.Sequential([layers.Dense(32, "leaky_relu"), layers.Dense(outputs)])


def print_loss(progress: probgan_tf.Progress) -> None:
    print(f"step {progress.step}: loss {progress.scalars['loss/generator']:.2f}")


centres = np.random.default_rng(0).uniform(1.5, 5.5, (2000, 2, 1, 1))
blobs = np.exp(-np.square(np.indices((8, 8)) - centres).sum(axis=1) / 3)
run = probgan_tf.train(
    tf.data.Dataset.from_tensor_slices(blobs[..., None]).batch(100),
    parts=probgan_tf.Parts(
        generator=build_generator,
        shared_generator=build_shared_generator,
        discriminator=build_discriminator,
        shared_discriminator=build_shared_discriminator,
    ),
    callbacks=[print_loss],
    progress=False,
    num_generators=4,
    steps=1000,
    log_every=250,
    workdir="runs/blobs",
)
run.interpolate().save("runs/blobs/interpolation.png")
