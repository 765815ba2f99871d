"""The interface of an experiment, and the files that it writes."""

import dataclasses
import json
from collections.abc import Callable, Mapping

from PIL import Image

from probgan_tf.experiments.report import Json, Report
from probgan_tf.experiments.runner import ExperimentRunner
from probgan_tf.storage import outputs
from probgan_tf.storage.files import replace_non_finite
from probgan_tf.storage.outputs import OutputKind

type Figures = Mapping[str, Image.Image]


@dataclasses.dataclass(frozen=True)
class Experiment:
    """A set of trials, and the report on their results.

    Attributes:
        collect_results: Runs the trials, and returns the JSON's content and the figures by name.
        build_report: Builds the report from the JSON alone.
        uses_images: Whether the runner's `dataset` applies.
        uses_held_out: Whether the runner's `held_out` applies.
    """

    collect_results: Callable[[ExperimentRunner], tuple[Json, Figures]]
    build_report: Callable[[Json], Report]
    uses_images: bool = False
    uses_held_out: bool = False

    def run_and_write_report(self, runner: ExperimentRunner) -> str:
        """Writes NAME.json, NAME.md and NAME-*.png to `runner.workdir`. Returns the Markdown."""
        json_path = runner.workdir / f"{runner.name}.json"
        page_path = runner.workdir / f"{runner.name}.md"
        for path in (json_path, page_path):
            outputs.check_replaceable(path, OutputKind.REPORT)
        measurements, figures = self.collect_results(runner)
        figure_files = {f"{runner.name}-{name}.png": figure for name, figure in figures.items()}
        header = {"experiment": runner.name, "scale": runner.scale, "figures": list(figure_files)}
        result = replace_non_finite({**header, **measurements})
        page = self.build_report(result).format_page(result)
        for file_name, figure in figure_files.items():
            outputs.write_png(figure, runner.workdir / file_name)
        for path, text in ((json_path, _format_json(result)), (page_path, page)):
            with outputs.write_file(path, OutputKind.REPORT) as file:
                file.write(text.encode())
        return page


def _format_json(result: Json) -> str:
    """Returns `result` as JSON with one line for each key and for each trial."""
    entries = (f'"{key}": {_format_json_value(value)}' for key, value in result.items())
    return "{\n" + ",\n".join(entries) + "\n}\n"


def _format_json_value(value: object) -> str:
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return "[\n  " + ",\n  ".join(map(json.dumps, value)) + "\n]"
    return json.dumps(value)
