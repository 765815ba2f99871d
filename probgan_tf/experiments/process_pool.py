"""Runs trials in parallel processes."""

import logging
import multiprocessing
import os
import threading
from collections.abc import Callable, Mapping
from concurrent import futures

from probgan_tf.runtime import startup

_log = logging.getLogger(__name__)


def run_in_processes(tasks: Mapping[str, Callable[[], None]], process_count: int) -> None:
    """Calls the picklable `tasks`, `process_count` at a time, and raises the first error.

    The keys of `tasks` name them in the log. The processes divide the CPU cores equally.
    """
    thread_count = max(1, (os.cpu_count() or 1) // process_count)
    pending_names = list(tasks)
    running_names: dict[futures.Future[None], str] = {}
    with futures.ProcessPoolExecutor(
        process_count, multiprocessing.get_context("spawn"), _initialize_worker, (thread_count,)
    ) as pool:
        while pending_names or running_names:
            # The pool's queue stays empty, because a queued task would start after Ctrl-C.
            while pending_names and len(running_names) < process_count:
                name = pending_names.pop(0)
                running_names[pool.submit(tasks[name])] = name
            for future in futures.wait(running_names, return_when=futures.FIRST_COMPLETED).done:
                future.result()
                name = running_names.pop(future)
                _log.info("Finished trial %s; %d not yet started.", name, len(pending_names))


def _initialize_worker(thread_count: int) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    os.environ["TF_NUM_INTRAOP_THREADS"] = str(thread_count)
    os.environ["TF_NUM_INTEROP_THREADS"] = str(thread_count)
    os.environ["TQDM_DISABLE"] = "1"  # the workers' progress bars would overwrite one another
    startup.start_tensorflow()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
    os._exit(1)
