"""Trains a GAN ensemble. Repeat the command to resume it.

probgan train --dataset=cifar10 --method=probgan_psa --workdir=runs/cifar10

Flags override --config, which overrides a resumed run's stored settings or the defaults.
"""

import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from absl import flags

from probgan_tf.cli import command
from probgan_tf.config.presets import format_config, make_paths_absolute, resolve_config
from probgan_tf.config.schema import SETTINGS
from probgan_tf.runtime import startup

if TYPE_CHECKING:
    from probgan_tf.runtime.cluster import Cluster

_COMMON_FLAGS = ("config", "dry_run", *(name for name in SETTINGS if SETTINGS[name].is_common))


def _define_flags() -> flags.FlagValues:
    flag_values = flags.FlagValues()
    flags.DEFINE_string("config", None, "A preset (paper, smoke) or a YAML file.", flag_values)
    help_text = "Validate the data and print the resolved settings, without training."
    flags.DEFINE_boolean("dry_run", False, help_text, flag_values)
    command.define_setting_flags(flag_values, SETTINGS)
    return flag_values


def _join_cluster() -> Cluster | None:
    """Returns the workers in TF_CONFIG, if it is set. They must join before any TensorFlow op."""
    if not os.environ.get("TF_CONFIG"):
        return None
    startup.start_tensorflow()
    from probgan_tf.runtime import distribute
    from probgan_tf.runtime.cluster import Cluster

    return Cluster(distribute.join_hosts())


def _run_train(flag_values: flags.FlagValues) -> None:
    from probgan_tf.training.setup import collect_overrides, prepare_run

    overrides = collect_overrides(flag_values.config, command.get_given_settings(flag_values))
    resolve_config(*overrides)  # reports an invalid setting before the wait for other workers
    cluster = None if flag_values.dry_run else _join_cluster()
    config, dataset = prepare_run(overrides, None, cluster, startup.start_tensorflow)
    if flag_values.dry_run:
        print(format_config(config), end="")
        return

    startup.start_tensorflow()
    from probgan_tf.training.loop import run_training

    step = run_training(make_paths_absolute(config), dataset)
    if step < config.steps:
        print(f"Saved at step {step}. Repeat the command to resume.", file=sys.stderr)
    elif config.task.has_labels:
        print(f"The run is in {config.workdir}. Give it to evaluate or predict as --ckpt.")
    else:
        print(f"The run is in {config.workdir}; samples.png shows its latest samples.")


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the command on `arguments`, or on `sys.argv`, and returns the exit code."""
    return command.run_command(_run_train, _define_flags(), __doc__, arguments, _COMMON_FLAGS)


if __name__ == "__main__":
    raise SystemExit(main())
