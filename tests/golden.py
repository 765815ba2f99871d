"""Defines and records the golden runs, which pin checkpoint keys and random streams.

    .venv/bin/python tests/golden.py OUTPUT_DIRECTORY [CASE ...]

Each run is stored at STORED_STEP, with its outputs there and its state at FINAL_STEP.
"""

import dataclasses
import shutil
import sys
import tempfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from helpers import TINY_SETTINGS, make_blobs, make_images, make_stripes, make_vectors
from keras import layers

import probgan_tf
from probgan_tf.storage.checkpoints import find_checkpoint, read_checkpoint, write_checkpoint

STORED_STEP, FINAL_STEP = 4, 6
CHECKPOINT = f"checkpoints/step-{STORED_STEP:09d}.npz"
COMMON_SETTINGS = TINY_SETTINGS | {
    "architecture": "dcgan",
    "width": 2,
    "steps": FINAL_STEP,
    "checkpoint_every": 2,
    "posterior_samples": 2,
    "posterior_every": 3,
    "burn_in": 0.4,
    "discriminator_weight_decay": 0,
}


@dataclasses.dataclass(frozen=True)
class Case:
    data: object
    settings: dict
    parts: probgan_tf.Parts = dataclasses.field(default_factory=probgan_tf.Parts)


def add_labels(examples):
    return examples, np.arange(len(examples)) % 3


CUSTOM_PARTS = probgan_tf.Parts(
    generator=lambda: keras.Sequential(
        [layers.Dense(4, use_bias=False), layers.BatchNormalization()]
    ),
    shared_generator=lambda: keras.Sequential([layers.Dense(64), layers.Reshape((8, 8, 1))]),
    shared_discriminator=lambda: keras.Sequential([layers.Conv2D(2, 3, 2), layers.ReLU()]),
    discriminator=lambda outputs: keras.Sequential([layers.Flatten(), layers.Dense(outputs)]),
)
ALGORITHM_1 = {
    "sampler": "sghmc",
    "precondition": False,
    "learning_rate": 0.01,
    "friction": 0.5,
    "temperature": 1e-7,
}
CASES = {
    "dcgan": Case(
        make_images(size=16, channels=1), {"flip": True, "distort_epochs": 1, "psa_every": 1}
    ),
    "residual": Case(
        add_labels(make_images(size=16)), {"architecture": "residual", "conditional": True}
    ),
    "mgan": Case(
        make_images(),
        {"method": "mgan", "objective": "mm", "share_generators": False, "patch_colouring": 0},
    ),
    "reservoir": Case(
        make_vectors(),
        {
            "objective": "wgan",
            "psa_history": "reservoir",
            "psa_every": 1,
            "psa_size": 3,
            "psa_weight": 1,
            "inner_steps": 2,
        },
    ),
    "synthetic": Case(
        "synthetic",
        {"method": "probgan_gma", "gma_lag": 3, "correlate": False} | ALGORITHM_1,
    ),
    "reversal": Case(
        make_blobs(60),
        {"method": "bgan", "num_labels": 6, "latent_prior": "reversal", "reversal_every": 3},
    ),
    "hints": Case(
        add_labels(make_stripes()), {"num_labels": 12, "feature_matching": 0, "flip": True}
    ),
    "feature_matching": Case(add_labels(make_images()), {"num_labels": 6, "propagation": 0}),
    "gradient_penalty": Case(make_images(size=16, channels=1), {"objective": "wgan"}),
    "labels_only": Case(
        add_labels(make_images(channels=1)), {"num_labels": 6, "labels_only": True}
    ),
    "custom": Case(
        add_labels(make_images(channels=1)),
        {"method": "mgan", "num_labels": 6, "feature_matching": 0},
        CUSTOM_PARTS,
    ),
}


def train_case(case, workdir, **overrides):
    settings = COMMON_SETTINGS | case.settings | overrides | {"workdir": workdir}
    return probgan_tf.train(case.data, parts=case.parts, progress=False, **settings)


def compute_outputs(case, run):
    outputs = {}
    if not run.config.labels_only:
        outputs["samples"] = run.sample(12, seed=1, posterior="all").examples
        if outputs["samples"].ndim == 4:
            outputs["interpolation"] = np.asarray(run.interpolate(seed=1))
    if run.config.num_labels:
        outputs["probabilities"] = run.predict(case.data[0][:12]).probabilities
    return outputs


def run_keras_optimizer():
    weights = keras.Variable(np.zeros(4, np.float32))
    optimizer = probgan_tf.SGHMC(num_examples=10, seed=1)
    for _ in range(2):
        optimizer.apply([tf.ones(4)], [weights])
    return weights.numpy()


def record_case(case, output_directory):
    with tempfile.TemporaryDirectory() as workdir:
        train_case(case, workdir)
        stored = read_checkpoint(Path(workdir, CHECKPOINT))
        final_arrays = find_checkpoint(Path(workdir)).arrays
    shutil.rmtree(output_directory, ignore_errors=True)
    portable_config = dataclasses.replace(stored.config, workdir="run")
    checkpoint_path = output_directory / CHECKPOINT
    write_checkpoint(checkpoint_path, dataclasses.replace(stored, config=portable_config))
    outputs = compute_outputs(case, probgan_tf.load(checkpoint_path, case.parts))
    np.savez_compressed(output_directory / "outputs.npz", **outputs)
    np.savez_compressed(output_directory / "final.npz", **final_arrays)


if __name__ == "__main__":
    root, *names = sys.argv[1:]
    for name in names or CASES:
        record_case(CASES[name], Path(root, name))
    np.save(Path(root, "keras_optimizer.npy"), run_keras_optimizer())
