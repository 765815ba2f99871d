import functools
import multiprocessing
from pathlib import Path

import pytest

from probgan_tf.experiments import process_pool


@pytest.mark.slow
def test_tasks_run_in_parallel_and_errors_propagate(monkeypatch):
    # A picklable function with no effect, so that the workers do not import TensorFlow.
    monkeypatch.setattr(process_pool, "_initialize_worker", int)
    with multiprocessing.get_context("spawn").Manager() as manager:
        # Unless two tasks wait at the same time, the barrier raises BrokenBarrierError.
        wait_for_other_task = functools.partial(manager.Barrier(2).wait, 60)
        tasks = {
            "first": wait_for_other_task,
            "second": wait_for_other_task,
            "failing": Path("missing.txt").read_text,
        }
        with pytest.raises(FileNotFoundError, match=r"missing\.txt"):
            process_pool.run_in_processes(tasks, 2)
