import json
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import probgan_tf
from probgan_tf.storage.run_directory import RunDirectory
from probgan_tf.training.summaries import SummaryWriter

pytestmark = pytest.mark.slow


def read_logs(run):
    """Returns the JSON records and the TensorBoard events. An incomplete line raises."""
    records = [json.loads(line) for line in run.scalars_path.read_text().splitlines()]
    events = EventAccumulator(
        str(run.tensorboard_directory), {"tensors": 0}, purge_orphaned_data=False
    )
    return records, events.Reload()


def test_json_lines_and_tensorboard_hold_the_same_scalars(reference_run):
    records, events = read_logs(reference_run)
    assert {name.split("/")[0] for name in records[0]} == {
        "step",
        "loss",
        "score",
        "noise_to_gradient",
        "spread",
        "throughput",
        "learning_rate",
    }
    for name in records[0].keys() - {"step"}:
        contents = [event.tensor_proto.tensor_content for event in events.Tensors(name)]
        values = np.frombuffer(b"".join(contents), np.float32)
        np.testing.assert_allclose(values, [record[name] for record in records], rtol=1e-6)
    assert [event.step for event in events.Tensors("samples")] == [3, 6]


@pytest.mark.usefixtures("eager_training")
def test_resume_truncates_logs_beyond_the_checkpoint(copied_run):
    for step in (4, 6):
        copied_run.get_checkpoint_path(step).unlink()
    with copied_run.scalars_path.open("a") as file:
        file.write('{"step": 7, "los')
    probgan_tf.train(workdir="run")
    records, events = read_logs(copied_run)
    assert [record["step"] for record in records] == [1, 2, 3, 4, 5, 6]
    assert [event.step for event in events.Tensors("loss/generator")] == [1, 2, 3, 4, 5, 6]


def test_bytes_left_by_a_power_loss_are_dropped():
    run_directory = RunDirectory(Path())
    run_directory.scalars_path.write_bytes(b'{"step": 1}\n' + bytes(8) + b'{"step": 2}\n')
    SummaryWriter(run_directory, 5).close()
    assert run_directory.scalars_path.read_bytes() == b'{"step": 1}\n'
