import logging
from types import SimpleNamespace

import pytest

from probgan_tf.config.choices import DataKind
from probgan_tf.config.parts import NO_PARTS, Parts
from probgan_tf.config.presets import resolve_config
from probgan_tf.training import duration
from probgan_tf.training.startup_log import log_expected_duration


class SimulatedDevice:
    """Queues each step's duration, and advances the clock only when a result is read."""

    def __init__(self):
        self.clock_seconds = self.queued_seconds = 0.0

    def dispatch_step(self, seconds):
        self.queued_seconds += seconds
        return SimpleNamespace(numpy=self.wait_until_idle)

    def wait_until_idle(self):
        self.clock_seconds += self.queued_seconds
        self.queued_seconds = 0.0


@pytest.mark.parametrize(("step_seconds", "expected_step"), [(2.0, 2), (0.01, 250)])
def test_timer_reports_once_without_compilation_or_hooks(step_seconds, expected_step, monkeypatch):
    device, reports = SimulatedDevice(), []
    monkeypatch.setattr(duration, "perf_counter", lambda: device.clock_seconds)
    timer = duration.StepTimer(lambda seconds: reports.append((step, seconds)))
    for step in range(1, 1000):
        seconds, is_logged = 60 if step == 1 else step_seconds, step % 50 == 0
        metrics = timer.time_step(lambda seconds=seconds: device.dispatch_step(seconds), is_logged)
        if is_logged:
            metrics.numpy()
            device.clock_seconds += 30
    assert reports == [(expected_step, pytest.approx(step_seconds))]


@pytest.fixture
def get_message(caplog):
    def log_and_get_message(
        step_seconds=2.0, kind=DataKind.IMAGES, parts=NO_PARTS, device="CPU", start_step=0, **given
    ):
        config = resolve_config({"width": 128, "steps": 100_000}, given, kind=kind)
        strategy = SimpleNamespace(extended=SimpleNamespace(worker_devices=[f"/device:{device}:0"]))
        with caplog.at_level(logging.INFO, "probgan_tf"):
            log_expected_duration(config, kind, parts, strategy, start_step, step_seconds)
        return caplog.messages[-1]

    return log_and_get_message


def test_long_run_on_a_cpu_gets_a_smaller_width_and_then_fewer_steps(get_message):
    assert get_message() == (
        "Expected duration: 2.3 days for 100,000 steps at 2 s each. On this CPU, `width=32` "
        "`steps=29000` in a new `workdir` would take about 60 minutes."
    )
    assert "`width=64` in a new `workdir` would take about 42 minutes" in get_message(0.1)
    assert "`width=64` `discriminator_width=32` `steps=7200`" in get_message(discriminator_width=64)


@pytest.mark.parametrize(
    ("arguments", "expected_steps"),
    [
        ({"start_step": 5000}, 6800),
        ({"init_from": "source"}, 1800),
        ({"kind": DataKind.VECTORS}, 1800),
        ({"parts": Parts(generator=lambda: None)}, 1800),
        ({"width": 32}, 1800),
    ],
)
def test_run_that_cannot_use_a_smaller_width_gets_only_steps(
    arguments, expected_steps, get_message
):
    assert f"CPU, `steps={expected_steps}` would" in get_message(**arguments)


@pytest.mark.parametrize(
    "arguments", [{"device": "GPU"}, {"step_seconds": 0.07}, {"start_step": 99_000}]
)
def test_gpu_or_short_run_gets_no_suggestion(arguments, get_message):
    assert get_message(**arguments).endswith("s each.")
