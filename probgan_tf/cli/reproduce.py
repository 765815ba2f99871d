"""Runs an experiment from either paper. Repeat the command to resume it.

probgan reproduce --experiment=synthetic --scale=cpu --workdir=runs/results

It writes NAME.json, NAME.md and NAME-*.png to --workdir.
"""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from absl import flags

from probgan_tf import experiments
from probgan_tf.cli import command
from probgan_tf.config.choices import FeatureExtractorName, is_builtin_dataset
from probgan_tf.errors import ConfigError, format_unknown_name
from probgan_tf.runtime import startup

_MAX_DEFAULT_JOBS = 8


def _define_flags() -> flags.FlagValues:
    flag_values = flags.FlagValues()
    help_text = f"One of {', '.join(experiments.NAMES)}."
    flags.DEFINE_string("experiment", None, help_text, flag_values, required=True)
    help_text = "smoke takes seconds, cpu (default) runs on two cores, and paper needs a GPU."
    flags.DEFINE_enum("scale", "cpu", experiments.SCALES, help_text, flag_values)
    help_text = "The output directory. Default: runs/reproduce-SCALE."
    flags.DEFINE_string("workdir", "", help_text, flag_values)
    help_text = "Local images for an image experiment, instead of the dataset that it downloads."
    flags.DEFINE_string("dataset", "", help_text, flag_values)
    help_text = (
        "Labelled data to test a classifier on. Default: the dataset's test split, or else the "
        "training examples whose labels were not used."
    )
    flags.DEFINE_string("held_out", "", help_text, flag_values)
    command.define_setting_flags(flag_values, ["data_dir"])
    help_text = (
        "The feature extractor for --experiment=images. Default: inception_torchvision with "
        "--scale=cpu, and inception with --scale=paper."
    )
    extractor_names = [name.value for name in FeatureExtractorName]
    flags.DEFINE_enum("features", None, extractor_names, help_text, flag_values)
    help_text = (
        f"Trials to run in parallel. Default: one per core, up to {_MAX_DEFAULT_JOBS}, with "
        "--scale=cpu, and otherwise 1."
    )
    flags.DEFINE_integer("jobs", None, help_text, lower_bound=1, flag_values=flag_values)
    return flag_values


def _get_default_job_count(scale: str) -> int:
    return min(os.cpu_count() or 1, _MAX_DEFAULT_JOBS) if scale == "cpu" else 1


def _make_source_absolute(source: str) -> str:
    """Returns a path as an absolute path, and an empty or built-in name unchanged."""
    if not source or is_builtin_dataset(source):
        return source
    return str(Path(source).expanduser().absolute())


def _run_reproduce(flag_values: flags.FlagValues) -> None:
    name, scale = flag_values.experiment, flag_values.scale
    if name not in experiments.NAMES:
        raise ConfigError(format_unknown_name("experiment", name, experiments.NAMES))
    startup.start_tensorflow()
    from probgan_tf.experiments.runner import ExperimentRunner

    experiment = experiments.get_experiment(name)
    if (flag_values.dataset or flag_values.held_out) and not experiment.uses_images:
        raise ConfigError(
            f"--experiment={name} generates its own data. Omit --dataset and --held_out."
        )
    if flag_values.held_out and not experiment.uses_held_out:
        raise ConfigError(f"--experiment={name} tests no classifier. Omit --held_out.")
    if flag_values.features and name != "images":
        raise ConfigError(f"--experiment={name} uses no feature extractor. Omit --features.")
    workdir = Path(flag_values.workdir or f"runs/reproduce-{scale}").expanduser().absolute()
    runner = ExperimentRunner(
        name,
        scale,
        workdir,
        flag_values.jobs or _get_default_job_count(scale),
        _make_source_absolute(flag_values.dataset),
        _make_source_absolute(flag_values.held_out),
        flag_values.data_dir or "",
        flag_values.features or "",
    )
    try:
        print(experiment.run_and_write_report(runner), end="")
    except KeyboardInterrupt:
        print("Stopped. Repeat the command to resume.", file=sys.stderr)
        raise
    print(f"Wrote the report, its JSON data and the figures to {workdir}.", file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the command on `arguments`, or on `sys.argv`, and returns the exit code."""
    return command.run_command(_run_reproduce, _define_flags(), __doc__, arguments)


if __name__ == "__main__":
    raise SystemExit(main())
