"""Writes a dataset as an .npz file, preprocessed exactly as for training.

probgan prepare --dataset=photos.zip --image_size=64 --out=photos.npz
"""

from collections.abc import Sequence
from pathlib import Path

from absl import flags

from probgan_tf.cli import command
from probgan_tf.config.choices import NO_COLUMN_TYPES
from probgan_tf.config.presets import resolve_config
from probgan_tf.errors import ConfigError
from probgan_tf.runtime import startup

_DATA_SETTINGS = ("dataset", "detect_splits", "image_size", "data_dir", "data_seed")


def _define_flags() -> flags.FlagValues:
    flag_values = flags.FlagValues()
    command.define_setting_flags(flag_values, _DATA_SETTINGS)
    flags.DEFINE_string("out", None, "The .npz file to write.", flag_values, required=True)
    flags.mark_flag_as_required("dataset", flag_values)
    return flag_values


def _run_prepare(flag_values: flags.FlagValues) -> None:
    from probgan_tf.data.loading import is_table_source, is_tfds_dataset, load_training_data
    from probgan_tf.data.readers.array_files import validate_prepared_path, write_prepared_dataset

    config = resolve_config(
        command.get_given_settings(flag_values), {"column_types": NO_COLUMN_TYPES}
    )
    output_path = Path(flag_values.out).expanduser()
    validate_prepared_path(output_path)
    if output_path.resolve() == Path(config.dataset).expanduser().resolve():
        raise ConfigError(f"--out={output_path} is the same file as --dataset. Give another path.")
    if is_table_source(config.dataset):
        raise ConfigError("An .npz file would lose a table's column types. Train on the table.")
    if is_tfds_dataset(config.dataset):
        startup.start_tensorflow()
    dataset = load_training_data(config)
    write_prepared_dataset(dataset, output_path)
    classes = f" in {len(dataset.class_names)} classes" if dataset.class_names else ""
    print(f"Wrote {dataset.format_summary()}{classes} to {output_path}.", *dataset.notes)


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the command on `arguments`, or on `sys.argv`, and returns the exit code."""
    return command.run_command(_run_prepare, _define_flags(), __doc__, arguments)


if __name__ == "__main__":
    raise SystemExit(main())
