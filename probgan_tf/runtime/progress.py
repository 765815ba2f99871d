"""Shows progress as a bar on a terminal, and as a periodic plain line in a log."""

import contextlib
import io
import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

LOG_INTERVAL_SECONDS = 30
_LOG_FORMAT = "{desc}: {n_fmt}/{total_fmt} [{elapsed}<{remaining}, {rate_fmt}{postfix}]"


class _LineWriter(io.TextIOBase):
    """Writes each redraw of a progress bar as one line of stderr."""

    def write(self, text: str) -> int:
        if line := text.strip():
            print(line, file=sys.stderr, flush=True)
        return len(text)


def track_progress(items: Iterable[Any] | None, label: str, unit: str, **options: Any) -> tqdm[Any]:
    """Returns a `tqdm` bar over `items` that appears after a delay. `options` go to `tqdm`."""
    options = {"desc": label, "unit": unit, "delay": 2, "leave": False} | options
    if not sys.stderr.isatty():
        intervals = dict.fromkeys(("delay", "mininterval", "maxinterval"), LOG_INTERVAL_SECONDS)
        # A fixed position keeps tqdm from writing cursor movements for nested bars.
        options |= intervals | {"file": _LineWriter(), "bar_format": _LOG_FORMAT, "position": 0}
        options |= {"leave": False, "miniters": 1}
    bar: tqdm[Any] = tqdm(items, **options)  # type: ignore[call-overload]
    return bar


def suspend_progress_bars() -> contextlib.AbstractContextManager[None]:
    """Clears a terminal's bars and redraws them afterwards, so that a log line has its own row."""
    return tqdm.external_write_mode(sys.stderr)
