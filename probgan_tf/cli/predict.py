"""Scores how anomalous examples are, and classifies them if the run has --num_labels.

probgan predict --ckpt=runs/cifar10 --inputs=photos/ --out=predictions.csv
"""

from collections.abc import Sequence
from pathlib import Path

from absl import flags

from probgan_tf.cli import command

_DEFAULT_OUTPUT_PATH = "predictions.csv"


def _define_flags() -> flags.FlagValues:
    flag_values = flags.FlagValues()
    command.define_checkpoint_flag(flag_values)
    help_text = (
        "An image file, or data in any form that --dataset accepts. A built-in dataset gives its "
        "test split."
    )
    flags.DEFINE_string("inputs", None, help_text, flag_values, required=True)
    help_text = f"The .csv or .npz file to write. Default: {_DEFAULT_OUTPUT_PATH}."
    flags.DEFINE_string("out", _DEFAULT_OUTPUT_PATH, help_text, flag_values)
    command.define_setting_flags(flag_values, ["data_dir"])
    return flag_values


def _run_predict(flag_values: flags.FlagValues) -> None:
    from probgan_tf import api
    from probgan_tf.data.loading import is_tfds_dataset
    from probgan_tf.inference.prediction_files import validate_predictions_path, write_predictions

    output_path = Path(flag_values.out).expanduser()
    validate_predictions_path(output_path)
    run = api.load(flag_values.ckpt)
    if run.checkpoint.has_classifier or is_tfds_dataset(flag_values.inputs):
        command.start_inference()
    predictions = run.predict(flag_values.inputs, data_dir=flag_values.data_dir or "")
    write_predictions(predictions, output_path)
    count = predictions.example_count
    print(f"Wrote {count:,} predictions from step {run.step:,} to {output_path}.")


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the command on `arguments`, or on `sys.argv`, and returns the exit code."""
    return command.run_command(_run_predict, _define_flags(), __doc__, arguments)


if __name__ == "__main__":
    raise SystemExit(main())
