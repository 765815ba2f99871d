import dataclasses
import random
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from helpers import (
    StepRunner,
    assert_same_updates,
    find_differing_keys,
    make_blobs,
    make_images,
    make_vectors,
    train_tiny_run,
)
from keras import layers

import probgan_tf
from probgan_tf import Parts
from probgan_tf.cli import sample
from probgan_tf.config.choices import DataKind
from probgan_tf.errors import ConfigError, RunError
from probgan_tf.inference.sampling import SampleGenerator
from probgan_tf.storage.checkpoints import find_checkpoint


def build_mlp(*output_layers):
    return keras.Sequential([layers.Dense(6, "tanh"), *output_layers])


def build_image_decoder():
    return keras.Sequential(
        [layers.Dense(192), layers.BatchNormalization(), layers.Reshape((8, 8, 3))]
    )


def build_convolutional_trunk():
    return keras.Sequential([layers.Conv2D(4, 3, 2), layers.BatchNormalization(), layers.ReLU()])


def build_linear_head(logit_count):
    return keras.Sequential([layers.Flatten(), layers.Dense(logit_count)])


IMAGE_PARTS = Parts(build_mlp, build_image_decoder, build_linear_head, build_convolutional_trunk)
VECTOR_PARTS = Parts(
    generator=lambda: build_mlp(layers.Dense(3)),
    discriminator=lambda logit_count: build_mlp(layers.Dropout(0.2), layers.Dense(logit_count)),
)
# The cost of tracing a custom network is proportional to its member count.
TWO_MEMBERS = {"num_generators": 2, "num_discriminators": 2}
# Algorithm 1 is linear in the gradient, so unlike Adam it does not amplify rounding errors.
LINEAR_UPDATE = {"sampler": "sghmc", "precondition": False, "learning_rate": 1e-3}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "kind"),
    [
        ("gan", DataKind.VECTORS),
        ("mgan", DataKind.IMAGES),
        ("mgan", DataKind.VECTORS),
        ("bgan", DataKind.VECTORS),
        ("probgan_gma", DataKind.VECTORS),
        ("probgan_psa", DataKind.IMAGES),
        ("probgan_psa", DataKind.VECTORS),
    ],
)
def test_method_updates_every_weight_of_distinct_members(method, kind, run_eager_steps):
    examples, parts = make_vectors(), VECTOR_PARTS
    if kind is DataKind.IMAGES:
        examples, parts = make_images(), IMAGE_PARTS
    runner = StepRunner(examples, parts=parts, method=method, objective="wgan", num_labels=6)
    initial = runner.get_values()
    assert len(np.unique(initial["weights/generator/own/weight_0"], axis=0)) == 3
    assert np.isfinite(list(run_eager_steps(runner).values())).all()
    assert find_differing_keys(initial, runner.get_values()) == set(initial)


def test_shared_generator_is_not_sampled(build_generators):
    generators = build_generators(DataKind.IMAGES, (8, 8, 3), IMAGE_PARTS)
    assert set(generators.sampled_weights) == {"generator/own/weight_0", "generator/own/weight_1"}


@pytest.mark.slow
def test_two_replicas_match_one_replica(strategy, run_eager_steps):
    settings = {"parts": IMAGE_PARTS, "psa_history": "reservoir", **LINEAR_UPDATE, **TWO_MEMBERS}
    settings["distort_epochs"] = 0  # it is independent of the networks, and slow to trace
    single = StepRunner(make_images(), **settings)
    mirrored = StepRunner(make_images(), strategy, **settings)
    initial = single.get_values("")
    assert mirrored.run_steps(2) == pytest.approx(run_eager_steps(single, 2), rel=1e-2, abs=1e-5)
    assert_same_updates(single, mirrored, initial)


@pytest.mark.slow
def test_xla_step_updates_every_weight():
    runner = StepRunner(
        make_vectors(), xla=True, parts=VECTOR_PARTS, method="gan", num_generators=2
    )
    initial = runner.get_values()
    assert np.isfinite(list(runner.run_steps().values())).all()
    assert find_differing_keys(initial, runner.get_values()) == set(initial)


@pytest.mark.slow
def test_run_resumes_bit_exactly_and_loads_without_builders():
    random_state = random.getstate()
    settings = {"parts": VECTOR_PARTS, "steps": 4, "checkpoint_every": 2, "num_labels": 6}
    settings |= TWO_MEMBERS
    run = train_tiny_run(make_blobs(), **settings)
    assert random.getstate() == random_state
    expected = find_checkpoint(run.path).arrays
    Path("run/checkpoints/step-000000004.npz").unlink()
    resumed = train_tiny_run(make_blobs(), **settings)
    assert not find_differing_keys(expected, find_checkpoint(resumed.path).arrays)

    assert sample.main(["--ckpt=run", "--num=9"]) == 0
    np.testing.assert_array_equal(np.load("samples.npz")["vectors"], run.sample(9).examples)
    loaded = probgan_tf.load("run").predict(make_vectors())
    np.testing.assert_array_equal(loaded.probabilities, run.predict(make_vectors()).probabilities)

    for generator in (lambda: build_mlp(layers.Dense(3, "relu")), None):
        other_parts = dataclasses.replace(VECTOR_PARTS, generator=generator)
        changes = {"parts": other_parts, "steps": 5, "latent_bits": 0}
        with pytest.raises(RunError, match="`parts`"):
            train_tiny_run(make_blobs(), **settings | changes)


@pytest.mark.slow
def test_image_classifier_run_loads_without_builders_and_with_estimated_statistics():
    data = (make_images(), np.arange(24) % 3)
    settings = {"num_labels": 6, "steps": 1, "fakes_per_generator": 64, **TWO_MEMBERS}
    run = train_tiny_run(data, parts=IMAGE_PARTS, **settings)
    loaded = probgan_tf.load("run")
    expected = run.predict(make_images()).probabilities
    np.testing.assert_array_equal(loaded.predict(make_images()).probabilities, expected)
    assert loaded.export("model") == "classifier"

    # The generator ends in batch norm, so correct statistics give each pixel unit variance.
    generators = SampleGenerator.from_checkpoint(loaded.checkpoint).latest
    outputs = generators(generators.latents.sample(2000, [0, 0]), training=False).numpy()
    assert outputs.reshape(-1, 192).std(axis=0).mean() == pytest.approx(1, abs=0.05)


def test_spectral_norm_is_equal_in_training_and_inference(run_eager_steps):
    def build_generator():
        dense = layers.Dense(3, kernel_initializer=keras.initializers.RandomNormal(stddev=9))
        return layers.SpectralNormalization(dense)

    runner = StepRunner(make_vectors(), parts=Parts(generator=build_generator))
    run_eager_steps(runner, 2)
    generators = runner.state.generators
    latents = generators.latents.sample(4, [0, 0])
    np.testing.assert_allclose(generators(latents, False), generators(latents, True), rtol=1e-5)


@pytest.mark.slow
def test_load_needs_parts_for_lambda_layer_and_custom_latent_prior():
    parts = Parts(
        generator=lambda: build_mlp(layers.Dense(3), layers.Lambda(lambda x: 2 * x)),
        latent_prior=tfp.distributions.Laplace(0.0, 1.0),
    )
    run = train_tiny_run(make_vectors(), parts=parts, steps=1, discriminator_depth=1, **TWO_MEMBERS)
    for part_name in ("generator", "latent_prior"):
        with pytest.raises(ConfigError, match=rf"Parts\({part_name}="):
            probgan_tf.load("run", dataclasses.replace(parts, **{part_name: None})).sample(4)
    actual = probgan_tf.load("run", parts).sample(4).examples
    np.testing.assert_array_equal(actual, run.sample(4).examples)


REUSED_MODEL = build_mlp()


@pytest.mark.parametrize(
    ("parts", "pattern"),
    [
        ({"generator": build_mlp}, r"^generator .*\[batch, 6\].*\[batch, 3\]"),
        (
            {"generator": build_mlp, "shared_generator": build_image_decoder},
            r"^shared_generator .*\[batch, 8, 8, 3\]",
        ),
        ({"discriminator": lambda _: build_mlp()}, r"^discriminator .*\[batch, 6\].*\[batch, 1\]"),
        (
            {"discriminator": lambda _: build_convolutional_trunk()},
            r"^discriminator .*inputs .*\[batch, 3\]",
        ),
        ({"generator": build_mlp()}, r"generator.*function"),
        ({"generator": lambda: "model"}, r"^generator .*'model'"),
        ({"generator": lambda: layers.Lambda(lambda x: [x, x])}, r"^generator .*list"),
        ({"generator": lambda: REUSED_MODEL}, r"^generator .*share weights"),
        (
            {"generator": lambda: layers.Dense(3, kernel_regularizer="l2")},
            r"regularisers.*`weight_prior`",
        ),
        (
            {"generator": lambda: layers.Dense(3, kernel_constraint="max_norm")},
            r"constraints.*`weight_prior`",
        ),
        ({"discriminator": build_convolutional_trunk}, r"discriminator\(outputs\)"),
        ({"shared_discriminator": build_mlp}, "shared_discriminator"),
        ({"latent_prior": tfp.distributions.Normal([0.0, 0.0], 1.0)}, r"^latent_prior .*\[2\]"),
        ({"weight_prior": tfp.distributions.Uniform(1.0, 2.0)}, r"^weight_prior .*Uniform"),
    ],
)
def test_invalid_part_raises_before_run_directory_is_created(parts, pattern):
    with pytest.raises(ConfigError, match=pattern):
        train_tiny_run(make_vectors(), parts=Parts(**parts))
    assert not Path("run").exists()


@pytest.mark.slow
def test_custom_objective_and_priors_match_built_in_equivalents(run_eager_steps):
    softplus = tf.nn.softplus
    minimax = probgan_tf.Objective(
        real=lambda logits: -softplus(-logits),
        fake=lambda logits: -softplus(logits),
        generator=softplus,
        probabilities=True,
    )
    parts = Parts(
        objective=minimax,
        latent_prior=tfp.distributions.Laplace(0.0, 1.0),
        weight_prior=tfp.distributions.Uniform(-1.0, 1.0),
    )
    custom = StepRunner(make_vectors(), parts=parts)
    built_in = StepRunner(
        make_vectors(), objective="mm", r1_weight=0, latent_prior="laplace", weight_prior="uniform"
    )
    assert run_eager_steps(custom, 2) == run_eager_steps(built_in, 2)
    assert not find_differing_keys(custom.get_values(""), built_in.get_values(""))


@pytest.mark.slow
def test_batch_norm_run_resumes_with_another_replica_count(strategy):
    parts = Parts(generator=lambda: keras.Sequential([layers.BatchNormalization()]))
    settings = {"parts": parts, "method": "gan", "num_generators": 1, "discriminator_depth": 1}
    train_tiny_run(make_vectors(), steps=1, strategy=strategy, **settings)
    assert train_tiny_run(make_vectors(), steps=2, **settings).step == 2
