"""Real processes and real signals: one trainer, and two workers over loopback."""

import contextlib
import dataclasses
import itertools
import json
import multiprocessing
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, find_differing_keys, make_images
from trainer_process import run_train_command

from probgan_tf.cli import train
from probgan_tf.storage.checkpoints import find_checkpoint
from probgan_tf.storage.run_directory import RunDirectory

pytestmark = pytest.mark.slow

RUN = RunDirectory(Path("run"))
TIMEOUT_SECONDS = 180
LOST_WORKER_TIMEOUT_SECONDS = 60  # as docs/distribution.md states
# Users get all threads, which could reorder sums.
USER_ENVIRONMENT = {
    "CUDA_VISIBLE_DEVICES": "-1",
    "TF_NUM_INTRAOP_THREADS": "0",
    "TF_NUM_INTEROP_THREADS": "0",
}


@dataclasses.dataclass(frozen=True)
class Trainer:
    process: multiprocessing.Process
    log_path: Path

    def send_signal(self, number):
        os.kill(self.process.pid, number)

    def wait_for_exit(self, timeout=TIMEOUT_SECONDS):
        """Returns the exit code, and the last line of stderr."""
        self.process.join(timeout)
        return self.process.exitcode, self.log_path.read_text().strip().rpartition("\n")[2]

    def wait_until(self, condition, poll_interval=0.02):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not condition():
            assert self.process.is_alive(), self.log_path.read_text()
            assert time.monotonic() < deadline
            time.sleep(poll_interval)


@pytest.fixture
def start_trainer():
    context, log_indices = multiprocessing.get_context("forkserver"), itertools.count()
    context.set_forkserver_preload(["trainer_process"])
    with contextlib.ExitStack() as stack:

        def start_process(*arguments, **environment):
            log_path = Path(f"trainer{next(log_indices)}.log").absolute()
            log_path.touch()
            environment = (
                USER_ENVIRONMENT | {"XDG_CACHE_HOME": os.environ["XDG_CACHE_HOME"]} | environment
            )
            process = context.Process(
                target=run_train_command, args=(arguments, environment, log_path)
            )
            process.start()
            stack.callback(process.kill)
            return Trainer(process, log_path)

        yield start_process


def read_logged_steps(run=RUN):
    return [record["step"] for record in run.read_scalars()]


def read_final_arrays(workdir):
    return find_checkpoint(Path(workdir)).arrays


def is_saving():
    return bool(RUN.list_checkpoints()) and any(RUN.root.glob("checkpoints/.*.partial"))


def start_workers(start_trainer, *arguments, second_arguments=()):
    """The second worker gets its own directory, as on a host that shares no disk."""
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (a, b)]}
    return [
        start_trainer(
            *arguments,
            *worker_arguments,
            no_proxy="127.0.0.1",
            TF_NUM_INTRAOP_THREADS="1",  # more would spin while they wait for the other worker
            TF_CONFIG=json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}}),
        )
        for index, worker_arguments in enumerate(
            [("--workdir=run",), ("--workdir=second", *second_arguments)]
        )
    ]


def test_two_workers_survive_signals_and_match_one_process(start_trainer):
    np.save("data.npy", make_images(7))  # fewer than a batch, and odd
    arguments = [
        "--config=smoke",
        "--dataset=data.npy",
        "--steps=120",
        "--objective=wgan",
        "--sample_every=1000",
        # SGHMC with a small step size keeps rounding errors small, so that the runs compare.
        "--sampler=sghmc",
        "--noprecondition",
        "--nopool_features",
        "--friction=0.5",
        "--temperature=1e-7",
        "--learning_rate=1e-7",
        "--precision=float32",
    ]
    chief, second = start_workers(start_trainer, *arguments)
    chief.wait_until(RUN.list_checkpoints)
    second.send_signal(signal.SIGTERM)
    for exit_code, message in [chief.wait_for_exit(), second.wait_for_exit()]:
        assert exit_code == 0
        assert f"step {find_checkpoint(RUN.root).step}." in message

    for killed_index in (1, 0):
        newest_path, workers = RUN.list_checkpoints()[0], start_workers(start_trainer, *arguments)
        workers[0].wait_until(lambda: RUN.list_checkpoints()[0] > newest_path)  # noqa: B023
        workers[killed_index].send_signal(signal.SIGKILL)
        exit_code, message = workers[1 - killed_index].wait_for_exit(LOST_WORKER_TIMEOUT_SECONDS)
        assert exit_code == 1
        assert "Another worker" in message

    # Without flags, the second worker needs the chief's stored settings.
    assert [worker.wait_for_exit()[0] for worker in start_workers(start_trainer)] == [0, 0]
    assert not Path("second").exists()
    assert train.main([*arguments, "--workdir=single", "--keep_checkpoints=0"]) == 0
    actual, expected = read_final_arrays("run"), read_final_arrays("single")
    early = read_final_arrays(RunDirectory(Path("single")).list_checkpoints()[-1])
    for key in (key for key in expected if key.startswith("weights/") and key.endswith("kernel")):
        distance = np.abs(expected[key] - early[key]).max()
        np.testing.assert_allclose(actual[key], expected[key], atol=0.02 * distance, err_msg=key)


def test_workers_with_different_settings_are_refused(start_trainer):
    second_arguments = ["--seed=1", "--log_every=7"]
    for worker in start_workers(start_trainer, "--config=smoke", second_arguments=second_arguments):
        exit_code, message = worker.wait_for_exit()
        assert exit_code == 1
        assert "log_every=7" in message and "seed=1" in message
    assert not RUN.root.exists()


def test_resume_after_signals_is_bit_exact(start_trainer):
    np.save("data.npy", make_images(50))
    arguments = [
        "--config=smoke",
        "--dataset=data.npy",
        "--flip",
        "--steps=300",
        "--latent_size=100",
        "--psa_history=reservoir",
        "--psa_every=3",
        "--checkpoint_every=20",
        "--sample_every=100",
    ]

    def interrupt_after(step_count, number):
        target_step = max(read_logged_steps(), default=0) + step_count
        trainer = start_trainer(*arguments, "--workdir=run")
        trainer.wait_until(lambda: max(read_logged_steps(), default=0) >= target_step)
        trainer.send_signal(number)
        return trainer.wait_for_exit()

    for number in (signal.SIGINT, signal.SIGTERM):
        exit_code, message = interrupt_after(10, number)
        assert exit_code == 0
        assert f"step {find_checkpoint(RUN.root).step}." in message
    assert interrupt_after(25, signal.SIGKILL)[0] == -signal.SIGKILL
    for _ in range(4):
        trainer = start_trainer(*arguments, "--workdir=run")
        trainer.wait_until(is_saving, poll_interval=0.0005)
        trainer.send_signal(signal.SIGKILL)
        trainer.wait_for_exit()
        if is_saving():  # the kill left a partial checkpoint
            break
    assert is_saving()
    assert start_trainer(*arguments, "--workdir=run").wait_for_exit()[0] == 0

    # The reference starts as users start it, which also shows what reaches their log.
    result = subprocess.run(
        [ROOT / "bin/train", *arguments, "--workdir=uninterrupted"],
        env=os.environ | USER_ENVIRONMENT,
        capture_output=True,
        check=True,
    )
    assert b"\r" not in result.stderr
    own_prefixes = (b"Using the CPU", b"Training", b"Settings", b"Expected", b"These generators")
    assert result.stderr.startswith(own_prefixes[0])
    assert all(line.startswith(own_prefixes) for line in result.stderr.splitlines())
    assert not find_differing_keys(read_final_arrays("run"), read_final_arrays("uninterrupted"))
    assert read_logged_steps() == sorted(set(read_logged_steps()))
    assert set(read_logged_steps()) >= set(read_logged_steps(RunDirectory(Path("uninterrupted"))))
    assert not is_saving()
