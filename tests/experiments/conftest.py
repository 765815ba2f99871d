import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from probgan_tf.cli import reproduce
from probgan_tf.experiments.trial import Trial


@dataclasses.dataclass(frozen=True)
class SmokeOutput:
    result: dict
    page: str
    figures: dict[str, Figure]  # by file name


@pytest.fixture
def run_reproduce(offline):
    """Returns a function that runs an experiment at smoke scale, and returns the exit code."""

    def run_command(name, *flags):
        return reproduce.main([f"--experiment={name}", "--scale=smoke", "--workdir=out", *flags])

    return run_command


@pytest.fixture
def run_smoke_experiment(run_reproduce, monkeypatch, capsys):
    """Returns a function that runs an experiment, checks its files and returns a SmokeOutput."""
    rendered_figures, print_to_buffer = [], FigureCanvasAgg.print_to_buffer

    def record_figure(canvas):
        rendered_figures.append(canvas.figure)
        return print_to_buffer(canvas)

    def run_and_check(name, *flags):
        rendered_figures.clear()
        capsys.readouterr()
        assert run_reproduce(name, *flags) == 0
        json_text, page = Path(f"out/{name}.json").read_text(), Path(f"out/{name}.md").read_text()
        assert capsys.readouterr().out == page
        assert f"--experiment={name} --scale=smoke" in page
        assert str(Path.cwd()) not in json_text + page
        result = json.loads(json_text)
        # Training draws previews too, but the experiment's figures are rendered last.
        last_figures = rendered_figures[-len(result["figures"]) :]
        figures = dict(zip(result["figures"], last_figures, strict=True))
        for file_name, figure in figures.items():
            assert f"]({file_name})" in page
            with Image.open(f"out/{file_name}") as image:
                np.testing.assert_array_equal(image, np.array(figure.canvas.buffer_rgba())[..., :3])
        return SmokeOutput(result, page, figures)

    monkeypatch.setattr(FigureCanvasAgg, "print_to_buffer", record_figure)
    return run_and_check


@pytest.fixture
def train_first_trial_only(monkeypatch):
    """Saves training time: every trial is measured on the first trial's run."""
    runs, train = [], Trial.train

    def get_first_run(trial, *arguments):
        if not runs:
            runs.append(train(trial, *arguments))
        return runs[0]

    monkeypatch.setattr(Trial, "train", get_first_run)
