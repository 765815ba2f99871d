"""Temporary changes to process-wide state that are safe to overlap across threads."""

import contextlib
import functools
import threading
import warnings
from collections.abc import Callable, Iterator


def share_across_threads(
    generator: Callable[[], Iterator[None]],
) -> Callable[[], contextlib.AbstractContextManager[None]]:
    """Like `contextlib.contextmanager`, but reference-counted across threads.

    The first caller enters `generator` and the last one exits it. Otherwise a thread would save,
    and later restore, the value that another thread had set temporarily.
    """
    lock = threading.Lock()
    stack = contextlib.ExitStack()
    reference_count = 0

    @contextlib.contextmanager
    @functools.wraps(generator)
    def enter_shared_context() -> Iterator[None]:
        nonlocal reference_count
        with lock:
            if not reference_count:
                stack.enter_context(contextlib.contextmanager(generator)())
            reference_count += 1
        try:
            yield
        finally:
            with lock:
                reference_count -= 1
                if not reference_count:
                    stack.close()

    return enter_shared_context


@share_across_threads
def suppress_library_warnings() -> Iterator[None]:
    """Suppresses Pillow's warnings about metadata, and Keras's about serialising a lambda."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"PIL\.")
        warnings.filterwarnings("ignore", "The object being serialized includes a `lambda`")
        yield
