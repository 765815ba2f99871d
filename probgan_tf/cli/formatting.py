"""Formats the result of `probgan evaluate` as plain-text tables."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from probgan_tf.cli.command import format_flags
from probgan_tf.evaluation.metrics.labels import MetricLabels, get_metric_labels

type Result = Mapping[str, Any]

# The label and the format specification of each key.
_MODE_METRIC_ROWS = {
    "hit_ratio": ("hit ratio", ".4f"),
    "hit_distance": ("hit distance", ".2f"),
    "cover_error": ("cover error", ".2f"),
    "cover_error_of_covered": ("  on covered modes", ".2f"),
    "covered_modes": ("covered modes", "d"),
    "inside_share": ("inside the squares", ".1%"),
}
_TABLE_METRIC_LABELS = {
    "detection_auc": "detection AUC",
    "utility": "utility (needs --target)",
    "column_error": "column error",
    "pair_error": "pair error",
    "exact_copies": "exact copies",
    "nearest_share": "nearer a training row",
}
_MAX_LISTED_COUNT = 20
_COVER_ERROR_NOTE = "The paper gives no cover-error estimator, so compare that row with real data."
_COLUMN_SEPARATOR = "   "
_NOTE_WIDTH = 88


def format_result(result: Result) -> str:
    """Returns tables for `result`, which has the keys of `probgan evaluate --json`."""
    sections = []
    if "classifier" in result:
        sections += _format_classifier_sections(result["classifier"], result["step"])
    if "features" in result:
        sections += _format_sample_sections(result)
    if "table" in result:
        sections += _format_table_sections(result["table"])
    return "\n\n".join(sections)


def _format_table_sections(result: Result) -> list[str]:
    heading = f"{result['num_samples']:,} samples, against {result['num_training']:,} training rows"
    if result["num_held_out"]:
        heading += f" and {result['num_held_out']:,} held-out rows"
    both_scores, labels = (result["samples"], result["real"]), dict(_TABLE_METRIC_LABELS)
    if result["target"]:
        labels["utility"] = f"utility: {result['utility_metric']} for {result['target']}"
    rows = [
        (label, *(_format_number(scores[key], ".4f") for scores in both_scores))
        for key, label in labels.items()
    ]
    rows.append(("lost categories", *(str(len(s["lost_categories"])) for s in both_scores)))
    errors = result["samples"]["column_errors"]
    column_rows = [
        (name, *(f"{scores['column_errors'][name]:.4f}" for scores in both_scores))
        for name in sorted(errors, key=errors.get, reverse=True)[:_MAX_LISTED_COUNT]
    ]
    notes = list(result["notes"])
    if lost := result["samples"]["lost_categories"]:
        notes.append(f"The samples lack {', '.join(lost[:_MAX_LISTED_COUNT])}.")
    return [
        heading,
        _format_table([("", "samples", "real rows"), *rows]),
        _format_table([("largest column errors", "samples", "real rows"), *column_rows]),
        _format_notes([format_flags(note, ["held_out"]) for note in notes]),
    ]


def _format_notes(notes: Sequence[str]) -> str:
    return "\n".join(textwrap.fill(f"Note: {note}", _NOTE_WIDTH) for note in notes)


def _format_classifier_sections(metrics: Result, step: int) -> list[str]:
    heading = (
        f"{metrics['num_examples']:,} held-out examples in {metrics['num_classes']} classes, from "
        f"{metrics['source']}\nThe mean of {metrics['num_discriminators']} discriminators up to "
        f"step {step:,}, trained on {metrics['num_labels']:,} labels"
    )
    if metrics["num_excluded"] is None:
        heading += "\nNot checked for training examples: the run's training data is unavailable"
    elif metrics["num_excluded"]:
        heading += f"\nExcluded {metrics['num_excluded']:,} examples whose labels were trained on"
    rows = [
        ("accuracy", f"{metrics['accuracy']:.2%} ± {metrics['accuracy_error']:.2%}"),
        ("log-likelihood", _format_number(metrics["log_likelihood"], ".4f")),
        ("calibration error", _format_number(metrics["calibration_error"], ".2%")),
    ]
    return [heading, _format_table(rows)]


def _format_sample_sections(result: Result) -> list[str]:
    labels = get_metric_labels(result["features"])
    sections = [_format_sample_heading(result), _format_metric_table(result, labels)]
    notes = list(result["notes"])
    if result["generators"]:
        sections.append(_format_generator_table(result["generators"], labels.frechet_distance))
    if "paper" in result:
        sections.append(_format_mode_table(result))
        notes.append(_COVER_ERROR_NOTE)
    if notes:
        sections.append(_format_notes(notes))
    return sections


def _format_sample_heading(result: Result) -> str:
    shape = "x".join(map(str, result["example_shape"]))
    step = f" from step {result['step']:,}" if "step" in result else ""
    count = result["num_reference"]
    reference = f"{count:,} reference examples" if count else "a statistics file"
    checksum = f", SHA-256 {result['checksum']}" if result["checksum"] else ""
    return (
        f"{result['num_samples']:,} samples of {shape}{step}, against {reference}\n"
        f"Features: {result['features']}{checksum}"
    )


def _format_metric_table(result: Result, labels: MetricLabels) -> str:
    rows = [(labels.frechet_distance, _format_number(result["frechet_distance"], "#.5g"))]
    if (inception_score := result["inception_score"]) is not None:
        mean_and_std = f"{inception_score:.3f} ± {result['inception_score_std']:.3f}"
        rows.append((labels.inception_score, mean_and_std))
    rows.append((labels.kernel_distance, _format_number(result["kernel_distance"], "#.4g")))
    for key in ("precision", "recall", "density", "coverage"):
        rows.append((key, _format_number(result[key], ".3f")))
    return _format_table(rows)


def _format_generator_table(generators: Sequence[Result], frechet_label: str) -> str:
    rows = [
        (
            str(index),
            _format_number(metrics["spread"], ".3f"),
            _format_number(metrics["frechet_distance"], "#.5g"),
            _format_number(metrics["coverage_share"], ".1%"),
            "COLLAPSED" if metrics["collapsed"] else "",
        )
        for index, metrics in enumerate(generators)
    ]
    return _format_table([("generator", "spread", frechet_label, "coverage share", ""), *rows])


def _format_mode_table(result: Result) -> str:
    columns = (result, result["real_data"], result["paper"])
    rows = [
        (label, *(_format_number(column.get(key), format_spec) for column in columns))
        for key, (label, format_spec) in _MODE_METRIC_ROWS.items()
    ]
    return _format_table([("", "this run", "real data", "paper"), *rows])


def _format_table(rows: Sequence[Sequence[str]]) -> str:
    """Aligns the first column to the left, and the others to the right."""
    label_width, *cell_widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = []
    for label, *cells in rows:
        padded_cells = map(str.rjust, cells, cell_widths, strict=True)
        lines.append(_COLUMN_SEPARATOR.join([label.ljust(label_width), *padded_cells]).rstrip())
    return "\n".join(lines)


def _format_number(value: float | None, format_spec: str) -> str:
    if value is None:
        return "-"
    return format(value, format_spec) if math.isfinite(value) else "inf"
