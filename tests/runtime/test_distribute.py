import json
import logging
import re
from types import SimpleNamespace

import pytest
import tensorflow as tf
from helpers import make_images, make_vectors, train_tiny_run

from probgan_tf.config.choices import DataKind
from probgan_tf.config.presets import resolve_config
from probgan_tf.errors import ConfigError
from probgan_tf.runtime import distribute, hardware
from probgan_tf.training.setup import resolve_config_and_dataset

WORKERS = ["127.0.0.1:1", "127.0.0.1:2"]


def mock_gpus(monkeypatch, count):
    devices = [tf.config.LogicalDevice(f"/device:GPU:{index}", "GPU") for index in range(count)]
    monkeypatch.setattr(tf.config, "list_logical_devices", lambda _: devices)


@pytest.fixture
def join_hosts(monkeypatch):
    """Returns a function that gives the communication options, and opens no connection."""
    monkeypatch.setattr(tf.distribute, "MultiWorkerMirroredStrategy", lambda _, options: options)

    def join_with_tf_config(tf_config):
        text = tf_config if isinstance(tf_config, str) else json.dumps(tf_config)
        monkeypatch.setenv("TF_CONFIG", text)
        return distribute._join_hosts.__wrapped__()

    return join_with_tf_config


@pytest.mark.parametrize("num_labels", [0, 10])
@pytest.mark.parametrize("kind", DataKind)
@pytest.mark.parametrize("gpu_count", range(1, 9))
def test_default_batch_sizes_and_advice_fit_any_gpu_count(gpu_count, kind, num_labels, monkeypatch):
    def count_used_gpus(config):
        monkeypatch.setattr(distribute, "_mirrored_strategies", [])
        return distribute.select_strategy(
            config.get_batch_sizes(), config.shard_multiple
        ).num_replicas_in_sync

    mock_gpus(monkeypatch, gpu_count)
    monkeypatch.setattr(
        tf.distribute,
        "MirroredStrategy",
        lambda gpus: SimpleNamespace(num_replicas_in_sync=len(gpus)),
    )
    config = resolve_config({"num_labels": num_labels}, kind=kind)
    used_count = count_used_gpus(config)
    distribute.validate_batch_sizes(config.get_batch_sizes(), used_count)
    max_count = 8 if kind is not DataKind.IMAGES else 4 if num_labels else 1
    assert used_count == max(count for count in (1, 2, 4, 8) if count <= min(gpu_count, max_count))
    advice = distribute.describe_gpu_selection(
        config.get_batch_sizes(), used_count, config.shard_multiple
    )
    advised_settings = dict(re.findall(r"`(\w+)=(\d+)`", advice))
    advised_config = resolve_config({"num_labels": num_labels}, advised_settings, kind=kind)
    assert count_used_gpus(advised_config) == gpu_count


@pytest.mark.slow
def test_training_logs_its_devices_and_the_batch_sizes_for_all_gpus(strategy, monkeypatch, caplog):
    mock_gpus(monkeypatch, 3)
    monkeypatch.setattr(distribute, "_mirrored_strategies", [strategy])  # two logical CPUs
    with caplog.at_level(logging.INFO, "probgan_tf"):
        run = train_tiny_run(make_vectors(), steps=1, method="gan", depth=1, discriminator_depth=1)
    assert run.step == 1
    pattern = r"the CPU.*float32.*3 GPUs.*`batch_size=9` `fakes_per_generator=6`"
    assert re.search(pattern, caplog.messages[0])


def test_only_default_batch_sizes_are_rounded_up_to_the_replica_count():
    overrides = [{"fakes_per_generator": 16}]
    config, _ = resolve_config_and_dataset(overrides, make_vectors(), replica_count=3)
    assert config.get_batch_sizes() == {"batch_size": 129, "fakes_per_generator": 16}


def test_default_image_shards_are_multiples_of_the_minibatch_group_size():
    config, _ = resolve_config_and_dataset([], make_images(), replica_count=3)
    assert config.get_batch_sizes() == {"batch_size": 36, "fakes_per_generator": 12}


@pytest.mark.parametrize(("size", "nearest_size"), [(2, 8), (11, 8), (12, 16)])
def test_validate_batch_sizes_suggests_the_nearest_multiple(size, nearest_size):
    pattern = f"^`fakes_per_generator={size}` .* `fakes_per_generator={nearest_size}`"
    with pytest.raises(ConfigError, match=pattern):
        distribute.validate_batch_sizes({"batch_size": 64, "fakes_per_generator": size}, 8)


@pytest.mark.parametrize(
    "text", ["{", "[]", '{"cluster": {"worker": ["a:1"]}, "task": {"index": 3}}']
)
def test_join_hosts_rejects_invalid_tf_config(text, join_hosts):
    with pytest.raises(ConfigError, match="TF_CONFIG is invalid"):
        join_hosts(text)


@pytest.mark.parametrize(
    ("other_jobs", "task_type", "rejected_type"),
    [(["ps"], "ps", "ps"), (["ps"], "worker", "ps"), ([], "evaluator", "evaluator")],
)
def test_join_hosts_rejects_ps_and_evaluator_tasks(
    other_jobs, task_type, rejected_type, join_hosts
):
    cluster = {"worker": WORKERS} | dict.fromkeys(other_jobs, WORKERS[:1])
    with pytest.raises(ConfigError, match=f"a '{rejected_type}' task"):
        join_hosts({"cluster": cluster, "task": {"type": task_type, "index": 0}})


@pytest.mark.parametrize(("has_gpu", "expected"), [(True, "NCCL"), (False, "AUTO")])
def test_join_hosts_selects_nccl_for_gpus(has_gpu, expected, join_hosts, monkeypatch):
    monkeypatch.setattr(hardware, "has_gpu", lambda: has_gpu)
    cluster = {"worker": WORKERS, "evaluator": WORKERS[:1]}  # a worker ignores the evaluator
    options = join_hosts({"cluster": cluster, "task": {"type": "worker", "index": 0}})
    assert options.implementation.name == expected
