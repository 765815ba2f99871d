"""Evaluates a run against its training data, or any samples against a reference.

probgan evaluate --ckpt=runs/cifar10
probgan evaluate --samples=generated/ --reference=cifar10 --json
probgan evaluate --ckpt=runs/adult --held_out=test.csv --target=income

A run with --num_labels is tested as a classifier. A flag that concerns samples, such
as --num or --features, evaluates its generators instead. Add --held_out to get both.
"""

import contextlib
import dataclasses
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from absl import flags

from probgan_tf.cli import command, formatting
from probgan_tf.config.choices import DataKind, FeatureExtractorName
from probgan_tf.config.schema import SETTINGS
from probgan_tf.errors import ConfigError
from probgan_tf.evaluation.options import DEFAULT_OPTIONS, EvaluationOptions
from probgan_tf.storage import outputs
from probgan_tf.storage.files import replace_non_finite

_STRING_FLAG_HELP = {
    "samples": "Samples to evaluate instead of a run, in any form that --dataset accepts.",
    "reference": (
        "Real data, in any form that --dataset accepts, or an .npz file with `mu` and `sigma`. "
        "Default: the run's training data."
    ),
    "held_out": (
        "Labelled data to test a classifier on, in any form that --dataset accepts. Default: the "
        "dataset's test split, or else the training examples whose labels were not used. For "
        "samples of a table: real rows that the model was not trained on."
    ),
    "target": "Tables: the column whose prediction measures the samples' utility.",
    "data_dir": SETTINGS["data_dir"].help,
    "feature_weights": SETTINGS["feature_weights"].help,
    "figure": (
        "A .png file for the nearest training images, a table's columns, or a run's hit sets or "
        "scatter plot."
    ),
}
# Any of these selects the sample metrics for a run that has a classifier.
_SAMPLE_FLAGS = (
    "reference",
    "features",
    "feature_weights",
    "num",
    "seed",
    "posterior",
    "figure",
    "target",
)


def _define_flags() -> flags.FlagValues:
    flag_values = flags.FlagValues()
    command.define_checkpoint_flag(flag_values, required=False)
    help_text = (
        f"Maximum number of samples, and of reference examples. Default: {DEFAULT_OPTIONS.num:,}."
    )
    command.define_sampling_flags(flag_values, help_text, DEFAULT_OPTIONS.num, DEFAULT_OPTIONS.seed)
    for name, help_text in _STRING_FLAG_HELP.items():
        flags.DEFINE_string(name, "", help_text, flag_values)
    help_text = (
        f"{SETTINGS['features'].help} One of {', '.join(FeatureExtractorName)}. Only the two "
        f"Inception networks give FID and IS. Default: {DEFAULT_OPTIONS.features}."
    )
    flags.DEFINE_string("features", DEFAULT_OPTIONS.features, help_text, flag_values)
    flags.DEFINE_boolean("json", False, "Print one JSON object instead of tables.", flag_values)
    return flag_values


def _validate_flags(flag_values: flags.FlagValues) -> None:
    if bool(flag_values.ckpt) == bool(flag_values.samples):
        raise ConfigError("Give either --ckpt, or --samples with --reference.")
    if flag_values.samples and not flag_values.reference:
        raise ConfigError("--samples needs --reference, the real data to compare them with.")
    if flag_values.figure and not flag_values.figure.lower().endswith(".png"):
        raise ConfigError(f"--figure={flag_values.figure} must name a .png file.")
    if flag_values.samples and flag_values["posterior"].present:
        raise ConfigError("--posterior applies only to a run. Give --ckpt.")


def _parse_options(flag_values: flags.FlagValues) -> EvaluationOptions:
    """Each option has a flag of the same name, but --figure is a path."""
    values = {name: getattr(flag_values, name) for name in dataclasses.asdict(DEFAULT_OPTIONS)}
    values["figure"] = bool(flag_values.figure)
    return EvaluationOptions(**values)


def _run_evaluate(flag_values: flags.FlagValues) -> None:
    _validate_flags(flag_values)
    options, figure_path = _parse_options(flag_values), Path(flag_values.figure).expanduser()
    if options.figure:
        outputs.check_replaceable(figure_path, outputs.OutputKind.FIGURE)
    # TensorFlow Datasets prints its progress, and stdout is reserved for the result.
    with contextlib.redirect_stdout(sys.stderr):
        result = _compute_result(flag_values, options)
    figure = result.pop("figure", None)
    if flag_values.json:
        print(json.dumps(replace_non_finite(result)))
    else:
        print(formatting.format_result(result))
    if figure is not None:
        outputs.write_png(figure, figure_path)
        print(f"Wrote the figure to {flag_values.figure}.", file=sys.stderr)


def _compute_result(flag_values: flags.FlagValues, options: EvaluationOptions) -> dict[str, Any]:
    from probgan_tf import api

    option_arguments, held_out = dataclasses.asdict(options), flag_values.held_out or None
    if flag_values.samples:
        command.start_inference()
        return api.score(
            flag_values.samples, flag_values.reference, held_out=held_out, **option_arguments
        )
    run = command.open_run(flag_values.ckpt)
    has_sample_flag = any(flag_values[name].present for name in _SAMPLE_FLAGS)
    tests_classifier = run.checkpoint.has_classifier and (held_out or not has_sample_flag)
    if run.checkpoint.data_kind is DataKind.TABLE:
        option_arguments["held_out"] = held_out
    elif held_out:
        tests_classifier = True
    result: dict[str, Any] = {}
    if tests_classifier:
        metrics = run.test(held_out, data_dir=options.data_dir)
        result |= {"step": run.step, "classifier": metrics}
    if has_sample_flag or not tests_classifier:
        reference = flag_values.reference or None
        result |= run.score(reference, posterior=flag_values.posterior, **option_arguments)
    return result


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the command on `arguments`, or on `sys.argv`, and returns the exit code."""
    return command.run_command(_run_evaluate, _define_flags(), __doc__, arguments)


if __name__ == "__main__":
    raise SystemExit(main())
