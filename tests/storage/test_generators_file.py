import dataclasses
import json
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
from helpers import ROOT, make_vectors, train_tiny_run

import probgan_tf
from probgan_tf.cli import export
from probgan_tf.config.choices import PosteriorSelection
from probgan_tf.errors import ProbGANError
from probgan_tf.storage.checkpoints import read_checkpoint
from probgan_tf.storage.generators_file import write_generators_file

CLASSIFIER_RUN = ROOT / "tests/fixtures/golden/hints"


@pytest.mark.slow
def test_file_is_compact_and_portable_and_gives_the_same_samples(tmp_path, eager_training):
    np.save("data.npy", make_vectors())
    run = train_tiny_run("data.npy", width=64, steps=4, posterior_every=1)
    assert export.main(["--ckpt=run", "--out=generators.npz", "--posterior=all"]) == 0
    with np.load("generators.npz") as archive:
        assert tmp_path.name not in archive["header"].item()
        groups = {key.split("/")[0] for key in archive}
        float16_keys = {key for key in archive if archive[key].dtype == np.float16}
    assert groups == {"header", "ensemble", "posterior", "units"}
    kernel_key = "ensemble/generator/dense_1/kernel"
    assert float16_keys == {kernel_key, f"posterior/3/{kernel_key}"}
    loaded = probgan_tf.load("generators.npz")
    actual, expected = (source.sample(60, posterior="all").examples for source in (loaded, run))
    np.testing.assert_allclose(actual, expected, atol=2e-3 * expected.std(0).max())
    with pytest.raises(ProbGANError, match="does not record the path of its data"):
        loaded.score()


def test_operations_that_need_the_run_raise():
    source = probgan_tf.load(CLASSIFIER_RUN)
    with pytest.raises(ProbGANError, match="holds only generators, but `model=classifier`"):
        source.export("generators.npz", "classifier")
    assert source.export("generators.npz") == "sampler"
    loaded = probgan_tf.load("generators.npz")
    with pytest.raises(ProbGANError, match="holds no classifier"):
        loaded.predict(make_vectors())
    with pytest.raises(ProbGANError, match="holds no posterior samples"):
        loaded.sample(1, posterior="all")
    Path("run/checkpoints").mkdir(parents=True)
    checkpoint_name = next(CLASSIFIER_RUN.glob("checkpoints/*")).name
    shutil.copy("generators.npz", f"run/checkpoints/{checkpoint_name}")
    for workdir in ("generators.npz", "run"):
        with pytest.raises(ProbGANError, match="cannot resume from it"):
            probgan_tf.train(make_vectors(), workdir=workdir)


@pytest.mark.filterwarnings("ignore:.*lambda")
def test_file_keeps_builtin_dataset_and_overflowing_kernel_but_no_bytecode():
    checkpoint = probgan_tf.load(CLASSIFIER_RUN).checkpoint
    layer_config = keras.saving.serialize_keras_object(keras.layers.Lambda(lambda x: x))
    bytecode = json.dumps(layer_config["config"]["function"]["config"]["code"])
    checkpoint = dataclasses.replace(
        checkpoint,
        config=dataclasses.replace(checkpoint.config, dataset="cifar10"),
        arrays={"ensemble/dense/kernel": np.full(5000, 1e5, np.float32)},
        networks={"generator": {"layers": [layer_config]}, "discriminator": {}},
    )
    write_generators_file(checkpoint, Path("generators.npz"), PosteriorSelection.LATEST)
    stored = read_checkpoint(Path("generators.npz"))
    assert (stored.config.dataset, stored.config.workdir) == ("cifar10", "")
    assert set(stored.arrays["ensemble/dense/kernel"]) == {1e5}
    assert stored.networks.keys() == {"generator"}
    assert bytecode not in json.dumps(stored.networks)
