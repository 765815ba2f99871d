"""Renders the tables in docs/ from the settings and from docs/results/*.json: `make docs`."""

import json
from collections.abc import Sequence
from pathlib import Path

from probgan_tf import experiments
from probgan_tf.config.presets import describe_setting
from probgan_tf.config.schema import SETTINGS
from probgan_tf.experiments.report import VERDICT_RULE, format_table
from probgan_tf.runtime.startup import start_tensorflow

DOCS_DIRECTORY = Path(__file__).absolute().parent
_START_MARKER = "<!-- make docs: start -->"
_END_MARKER = "<!-- make docs: end -->"


def _replace_generated_section(path: Path, blocks: Sequence[str]) -> str:
    """Returns the page at `path` with `blocks` between its markers."""
    text = path.read_text()
    before, _, _ = text.partition(_START_MARKER)
    _, _, after = text.partition(_END_MARKER)
    return before + "\n\n".join([_START_MARKER, *blocks, _END_MARKER]) + after


def _render_settings_page() -> dict[Path, str]:
    blocks = []
    for heading, is_common in (("## Common settings", True), ("## Other settings", False)):
        rows = [
            (f"`{name}` †" if spec.mutable_on_resume else f"`{name}`", *describe_setting(name))
            for name, spec in SETTINGS.items()
            if spec.is_common == is_common
        ]
        blocks += [heading, format_table(("Setting", "Meaning", "Default"), rows)]
    path = DOCS_DIRECTORY / "settings.md"
    return {path: _replace_generated_section(path, blocks)}


def _render_result_pages() -> dict[Path, str]:
    texts, summary_blocks = {}, [VERDICT_RULE]
    for name in experiments.NAMES:
        result = json.loads((DOCS_DIRECTORY / f"results/{name}.json").read_text())
        report = experiments.get_experiment(name).build_report(result)
        texts[DOCS_DIRECTORY / f"results/{name}.md"] = report.format_page(result)
        summary_blocks += [
            f"### [{report.title}](results/{name}.md)",
            f"This experiment ran at `{result['scale']}` scale ({report.scale_summary}).",
            report.format_claims(),
        ]
    summary_path = DOCS_DIRECTORY / "results.md"
    return texts | {summary_path: _replace_generated_section(summary_path, summary_blocks)}


def render_pages() -> dict[Path, str]:
    """Returns the expected text of each generated page, by path."""
    return _render_settings_page() | _render_result_pages()


def main() -> None:
    start_tensorflow()  # silences the import that the experiments trigger
    for path, text in render_pages().items():
        path.write_text(text)


if __name__ == "__main__":
    main()
