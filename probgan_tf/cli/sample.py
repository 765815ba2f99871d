"""Draws samples from a trained run.

probgan sample --ckpt=runs/cifar10 --num=50000 --out=samples.npz
probgan sample --ckpt=runs/adult --where=income='>50K' --out=samples.csv
"""

from collections.abc import Sequence
from pathlib import Path

from absl import flags

from probgan_tf.cli import command
from probgan_tf.config.choices import PosteriorSelection
from probgan_tf.errors import ConfigError
from probgan_tf.storage.outputs import write_png


def _define_flags() -> flags.FlagValues:
    flag_values = flags.FlagValues()
    command.define_checkpoint_flag(flag_values)
    help_text = "Number of samples. Default: 1,000, or for a .png file as many as suit the figure."
    command.define_sampling_flags(flag_values, help_text, default_num=None)
    help_text = "Zero-based index of the only generator to sample. Default: all generators."
    flags.DEFINE_integer("generator", None, help_text, flag_values=flag_values)
    help_text = "The only class to draw from a run trained with --conditional. Default: all."
    flags.DEFINE_string("class_name", None, help_text, flag_values)
    help_text = (
        "Tables: a condition on every row, as COLUMN=VALUE or with !=, <, <=, > or >=. Repeat "
        "the flag for several."
    )
    flags.DEFINE_multi_string("where", [], help_text, flag_values)
    help_text = "Draw a figure of each generator's outputs along one path through latent space."
    flags.DEFINE_boolean("interpolate", False, help_text, flag_values)
    help_text = (
        "An .npz file, a .csv, .tsv or .parquet file for rows, a .png file for one figure, or a "
        "directory for a PNG file per image. Default: samples.npz, samples.csv for a table with a "
        "header, or interpolation.png with --interpolate."
    )
    flags.DEFINE_string("out", "", help_text, flag_values)
    return flag_values


def _write_interpolation(flag_values: flags.FlagValues) -> None:
    output_path = Path(flag_values.out or "interpolation.png")
    if output_path.suffix.lower() != ".png":
        raise ConfigError(f"With --interpolate, --out={output_path} must name a .png file.")
    if flag_values.num or flag_values.where or flag_values.posterior != PosteriorSelection.LATEST:
        raise ConfigError(
            "--interpolate draws one figure of the latest generators. Omit --num, --where and "
            "--posterior."
        )
    run = command.open_run(flag_values.ckpt)
    figure = run.interpolate(
        seed=flag_values.seed, generator=flag_values.generator, class_name=flag_values.class_name
    )
    write_png(figure, output_path.expanduser())
    print(f"Wrote an interpolation from step {run.step:,} to {output_path}.")


def _write_samples(flag_values: flags.FlagValues) -> None:
    run = command.open_run(flag_values.ckpt)
    output_path = Path(flag_values.out or f"samples.{'csv' if run.column_names else 'npz'}")
    sample_count = run.save_samples(
        output_path,
        flag_values.num,
        seed=flag_values.seed,
        posterior=flag_values.posterior,
        generator=flag_values.generator,
        class_name=flag_values.class_name,
        where=flag_values.where,
    )
    print(f"Wrote {sample_count:,} samples from step {run.step:,} to {output_path}.")


def _run_sample(flag_values: flags.FlagValues) -> None:
    if flag_values.interpolate:
        _write_interpolation(flag_values)
    else:
        _write_samples(flag_values)


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the command on `arguments`, or on `sys.argv`, and returns the exit code."""
    return command.run_command(_run_sample, _define_flags(), __doc__, arguments)


if __name__ == "__main__":
    raise SystemExit(main())
