import sys
import time

import pytest

from probgan_tf.runtime import progress
from probgan_tf.runtime.progress import track_progress


@pytest.mark.parametrize("is_terminal", [False, True])
def test_track_progress_draws_a_bar_only_on_a_terminal(is_terminal, monkeypatch, capsys):
    monkeypatch.setattr(progress, "LOG_INTERVAL_SECONDS", 0.001)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    for _ in track_progress(range(3), "Outer", "step", delay=0, leave=True):
        for _ in track_progress(range(2), "Inner", "step", delay=0):
            time.sleep(0.005)
    text = capsys.readouterr().err
    assert ("\r" in text) == is_terminal
    if not is_terminal:
        assert "Outer: 2/3" in text
        assert all(line.startswith(("Outer: ", "Inner: ")) for line in text.splitlines())


def test_track_progress_logs_nothing_within_the_log_interval(capsys):
    assert len(list(track_progress(range(1000), "Work", "step", delay=0))) == 1000
    assert not capsys.readouterr().err
