import dataclasses

import numpy as np
import pytest
from helpers import make_images, make_vectors

import probgan_tf
from probgan_tf.data import loading
from probgan_tf.data.readers.synthetic import make_synthetic_dataset
from probgan_tf.errors import ConfigError


@pytest.mark.slow
def test_builtin_reference_uses_data_seed_and_data_dir_of_run(runs, monkeypatch):
    run = probgan_tf.load(runs / "synthetic")
    config = dataclasses.replace(run.config, data_seed=3, data_dir="/datasets")
    run.checkpoint = dataclasses.replace(run.checkpoint, config=config)
    dataset, data_dirs = make_synthetic_dataset(3), []
    assert run.score("synthetic", num=200) == run.score(dataset, num=200)

    def read_tfds_dataset(name, data_dir, *_, **__):
        data_dirs.append(data_dir)
        return dataset

    monkeypatch.setattr(loading, "read_tfds_dataset", read_tfds_dataset)
    run.score("tfds:iris", num=20)
    run.score("tfds:iris", num=20, data_dir="/other")
    assert data_dirs == ["/datasets", "/other"]


@pytest.mark.usefixtures("tiny_inception")
@pytest.mark.parametrize(
    ("samples", "figure", "parameter_name"),
    [(make_vectors(), False, "`reference`"), (make_images(), True, "`figure`")],
)
def test_statistics_file_rejects_vectors_and_figure(samples, figure, parameter_name):
    np.savez("stats.npz", mu=np.zeros(16), sigma=np.eye(16))
    with pytest.raises(ConfigError, match=parameter_name):
        probgan_tf.score(samples, "stats.npz", figure=figure)
