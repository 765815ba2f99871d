"""Writes a run's sampler or classifier as a SavedModel that needs only TensorFlow.

probgan export --ckpt=runs/cifar10 --out=exported/

An .npz path gets a compact generators file instead, which the other commands take as --ckpt.

probgan export --ckpt=runs/cifar10 --out=generators.npz
"""

from collections.abc import Sequence
from pathlib import Path

from absl import flags

from probgan_tf.cli import command
from probgan_tf.config.choices import ExportedModel
from probgan_tf.storage.generators_file import is_generators_path

_SIGNATURES = {
    ExportedModel.SAMPLER: "sample(num, seed)",
    ExportedModel.CLASSIFIER: "predict(examples)",
}


def _define_flags() -> flags.FlagValues:
    flag_values = flags.FlagValues()
    command.define_checkpoint_flag(flag_values)
    help_text = "A directory for a SavedModel, or an .npz path for a generators file."
    flags.DEFINE_string("out", None, help_text, flag_values, required=True)
    help_text = "The model to export. Default: the classifier if the run and the format have one."
    flags.DEFINE_enum("model", None, tuple(ExportedModel), help_text, flag_values)
    command.define_posterior_flag(flag_values)
    return flag_values


def _run_export(flag_values: flags.FlagValues) -> None:
    run = command.open_run(flag_values.ckpt)
    model = run.export(flag_values.out, flag_values.model or "", posterior=flag_values.posterior)
    if is_generators_path(output_path := Path(flag_values.out).expanduser()):
        print(
            f"Wrote the generators from step {run.step:,} to {flag_values.out} "
            f"({output_path.stat().st_size / 1e6:.2f} MB). Give that file as --ckpt to use them."
        )
        return
    signature = _SIGNATURES[ExportedModel(model)]
    if run.class_names:
        signature += " or sample(num, seed, class_name)"
    print(
        f"Wrote the {model} from step {run.step:,} to {flag_values.out}. "
        f"Open it with tf.saved_model.load, and call {signature}."
    )


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the command on `arguments`, or on `sys.argv`, and returns the exit code."""
    return command.run_command(_run_export, _define_flags(), __doc__, arguments)


if __name__ == "__main__":
    raise SystemExit(main())
