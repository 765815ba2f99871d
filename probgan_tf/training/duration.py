"""Estimates a run's duration from its first steps, and suggests a shorter run on a CPU."""

import dataclasses
import math
from collections.abc import Callable
from time import perf_counter
from typing import TYPE_CHECKING

from probgan_tf.config.schema import Config

if TYPE_CHECKING:
    import tensorflow as tf

_MEASUREMENT_SECONDS = 2.0
_LONG_RUN_SECONDS = 2 * 3600
_SUGGESTED_SECONDS = 3600
_MIN_SUGGESTED_WIDTH = 32  # below it, the costs that do not depend on the width dominate
_SECONDS_BY_UNIT = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}


class StepTimer:
    """Times the steps after the first, which compiles, and calls `report` once with their mean."""

    def __init__(self, report: Callable[[float], None]) -> None:
        self._report = report
        self._call_count, self._total_seconds, self._has_reported = 0, 0.0, False

    def time_step(self, take_step: Callable[[], tf.Tensor], is_logged: bool) -> tf.Tensor:
        """Returns `take_step()`. `is_logged` says that the caller will wait for its result."""
        if self._has_reported:
            return take_step()
        start_time, timed_count = perf_counter(), self._call_count
        metrics = take_step()
        self._call_count += 1
        # A GPU runs asynchronously. Waiting after every step would stop it overlapping the host.
        should_wait = is_logged or timed_count.bit_count() <= 1
        if should_wait:
            metrics.numpy()
        if timed_count:
            self._total_seconds += perf_counter() - start_time
        if should_wait and self._total_seconds >= _MEASUREMENT_SECONDS:
            self._has_reported = True
            self._report(self._total_seconds / timed_count)
        return metrics


@dataclasses.dataclass(frozen=True)
class Suggestion:
    """The `settings` of a shorter run, which has an estimated duration of `seconds`."""

    settings: dict[str, int]
    seconds: float


def suggest_shorter_run(
    config: Config, start_step: int, step_seconds: float, can_change_width: bool
) -> Suggestion | None:
    """Returns settings that finish in about an hour, or None if the run is not long.

    Args:
        config: The run's settings.
        start_step: The step that the run started or resumed at.
        step_seconds: The measured duration of one step.
        can_change_width: Whether to suggest widths, whose square the step time is proportional to.
    """
    step_count = config.steps - start_step
    if step_count * step_seconds <= _LONG_RUN_SECONDS:
        return None
    widths = {name: getattr(config, name) for name in ("width", "discriminator_width")}
    widths = {name: width for name, width in widths.items() if width}
    settings: dict[str, int] = {}
    while (
        can_change_width
        and min(widths.values()) >= 2 * _MIN_SUGGESTED_WIDTH
        and step_count * step_seconds > _SUGGESTED_SECONDS
    ):
        settings = widths = {name: width // 2 for name, width in widths.items()}
        step_seconds /= 4
    if step_count * step_seconds > _SUGGESTED_SECONDS:
        step_count = math.ceil(_round_significant(_SUGGESTED_SECONDS / step_seconds))
        settings["steps"] = start_step + step_count
    return Suggestion(settings, step_count * step_seconds)


def format_duration(seconds: float) -> str:
    """Returns text such as "3.5 hours", in the largest unit that gives at least 2."""
    units = (unit for unit, length in _SECONDS_BY_UNIT.items() if seconds >= 2 * length)
    unit = next(units, "second")
    value = _round_significant(seconds / _SECONDS_BY_UNIT[unit])
    return f"{value:,g} {unit}{'' if value == 1 else 's'}"


def _round_significant(value: float) -> float:
    """Rounds `value` to two significant digits."""
    return float(f"{value:.2g}")
