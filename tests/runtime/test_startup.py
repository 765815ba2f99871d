import os

import pytest

from probgan_tf.runtime.startup import start_tensorflow


@pytest.mark.parametrize("log_level", ["0", "3"])
def test_start_tensorflow_enables_gpu_memory_growth(log_level, monkeypatch):
    monkeypatch.delenv("TF_FORCE_GPU_ALLOW_GROWTH")
    monkeypatch.setenv("TF_CPP_MIN_LOG_LEVEL", log_level)
    start_tensorflow()
    assert os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] == "true"
