import errno

import numpy as np
import pytest
from helpers import find_differing_keys, make_vectors

import probgan_tf
from probgan_tf.errors import RunError
from probgan_tf.storage.checkpoints import CorruptCheckpointError, find_checkpoint, read_checkpoint

pytestmark = pytest.mark.slow


def test_bit_flip_is_detected_or_changes_no_value(copied_run):
    path, random = copied_run.get_checkpoint_path(2), np.random.default_rng(0)
    content, intact = path.read_bytes(), read_checkpoint(path)
    detected_count = 0
    for position in random.integers(len(content), size=300):
        corrupt_content = bytearray(content)
        corrupt_content[position] ^= 1 << random.integers(8)
        path.write_bytes(corrupt_content)
        try:
            checkpoint = read_checkpoint(path)
        except CorruptCheckpointError:
            detected_count += 1
        else:  # the bit was in a timestamp or in padding
            assert checkpoint.config == intact.config
            assert not find_differing_keys(checkpoint.arrays, intact.arrays)
    assert detected_count > 200


@pytest.mark.usefixtures("eager_training")
def test_full_disk_leaves_earlier_checkpoints_intact(copied_run, monkeypatch):
    def write_until_disk_is_full(file, **_):
        file.write(b"PK")
        raise OSError(errno.ENOSPC, "No space left on device")

    copied_run.get_checkpoint_path(6).unlink()
    expected_paths = copied_run.list_checkpoints()
    monkeypatch.setattr(np, "savez", write_until_disk_is_full)
    with pytest.raises(RunError, match="No space left"):
        probgan_tf.train(workdir="run", keep_checkpoints=1)
    assert set(expected_paths[0].parent.iterdir()) == set(expected_paths)
    assert find_checkpoint(copied_run.root).step == 4


@pytest.mark.usefixtures("eager_training")
def test_samples_near_float32_limit_stay_finite(train_one_layer_run):
    examples = np.column_stack([np.linspace(-3.3e38, 3.3e38, 40), make_vectors()])
    samples = (
        train_one_layer_run(examples, column_types="none", steps=1, output_gain=100)
        .sample(100)
        .examples
    )
    assert np.abs(samples).max() == np.finfo(np.float32).max
