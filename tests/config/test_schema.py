import pytest

from probgan_tf.config.choices import Task
from probgan_tf.config.schema import Config


def test_immutable_settings_include_the_model_and_exclude_the_schedule():
    expected = Config().get_immutable_settings()
    assert Config(steps=5, log_every=1, eval_every=9).get_immutable_settings() == expected
    assert Config(width=3).get_immutable_settings() != expected
    assert Config(seed=1).get_immutable_settings() != expected


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, Task.GENERATIVE),
        ({"num_labels": "all"}, Task.SEMI_SUPERVISED),
        ({"num_labels": 10, "labels_only": True}, Task.SUPERVISED),
    ],
)
def test_task_follows_num_labels_and_labels_only(settings, expected):
    assert Config(**settings).task is expected
