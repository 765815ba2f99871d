"""What all commands share: flag parsing, help text, logging and exit codes."""

import logging
import re
import sys
import textwrap
from collections.abc import Callable, Collection, Container, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from absl import flags

from probgan_tf.config.choices import PosteriorSelection
from probgan_tf.config.presets import describe_setting
from probgan_tf.config.schema import MAX_SEED, SETTING_TYPES, SETTINGS
from probgan_tf.errors import ConfigError, ProbGANError, format_unknown_name
from probgan_tf.runtime import startup
from probgan_tf.runtime.memory import explain_out_of_memory

if TYPE_CHECKING:
    from probgan_tf.run import Run

EXIT_SUCCESS = 0
EXIT_FAILURE = 1
EXIT_USAGE_ERROR = 2
EXIT_INTERRUPTED = 130  # 128 + SIGINT

_HELP_WIDTH = 80
_HELP_INDENT = " " * 6


def run_command(
    action: Callable[[flags.FlagValues], None],
    flag_values: flags.FlagValues,
    usage: str | None,
    arguments: Sequence[str] | None,
    common_flags: Collection[str] = (),
) -> int:
    """Parses the arguments and calls `action`. Prints a library error without its traceback.

    Args:
        action: The body of the command, which receives the parsed `flag_values`.
        flag_values: The command's flags.
        usage: The text that --help prints above the flags.
        arguments: The command line after the command's name. None reads `sys.argv`.
        common_flags: The names that --help lists first, under their own heading.

    Returns:
        The exit code.
    """
    arguments = sys.argv[1:] if arguments is None else arguments
    if {"-h", "-help", "--help"} & set(arguments):
        print(_format_help(flag_values, usage or "", common_flags))
        return EXIT_SUCCESS
    flag_names = set(flag_values)
    logger, handler = logging.getLogger("probgan_tf"), logging.StreamHandler()
    handler.setFormatter(_FlagFormatter(flag_names))
    previous_level, previous_propagate = logger.level, logger.propagate
    logger.setLevel(logging.INFO)
    logger.propagate = False
    logger.addHandler(handler)
    try:
        _parse_arguments(flag_values, arguments)
        with explain_out_of_memory():
            action(flag_values)
    except (ProbGANError, OSError) as error:
        print(f"Error: {format_flags(str(error), flag_names)}", file=sys.stderr)
        return EXIT_USAGE_ERROR if isinstance(error, ConfigError) else EXIT_FAILURE
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)
        logger.propagate = previous_propagate
    return EXIT_SUCCESS


def format_flags(message: str, command_flags: Container[str]) -> str:
    """Returns a library `message` with each `name` or `name=value` rewritten as a flag.

    A name that is neither a setting nor in `command_flags` is left in its backticks.
    """

    def format_flag(match: re.Match[str]) -> str:
        name, assignment = match.groups("")
        if name not in SETTINGS and name not in command_flags:
            return match[0]
        if assignment == "=False":
            return f"--no{name}"
        return f"--{name}{assignment.replace('"', '')}"

    return re.sub(r"`(\w+)(=[^`]*)?`", format_flag, message)


class _FlagFormatter(logging.Formatter):
    """Applies `format_flags` to log records."""

    def __init__(self, command_flags: Container[str]) -> None:
        super().__init__()
        self._command_flags = command_flags

    def format(self, record: logging.LogRecord) -> str:
        return format_flags(super().format(record), self._command_flags)


def _format_help(flag_values: flags.FlagValues, usage: str, common_flags: Collection[str]) -> str:
    other_flags = [name for name in flag_values if name not in common_flags]
    if common_flags:
        sections = {"Common flags:": common_flags, "Other flags:": other_flags}
    else:
        sections = {"Flags:": other_flags}
    wrapper = textwrap.TextWrapper(_HELP_WIDTH, _HELP_INDENT, _HELP_INDENT)
    lines = [usage.rstrip()]
    for heading, names in sections.items():
        lines += ["", heading]
        for name in names:
            lines += [f"  --{name}", wrapper.fill(flag_values[name].help or "")]
    return "\n".join(lines)


def _parse_arguments(flag_values: flags.FlagValues, arguments: Sequence[str]) -> None:
    try:
        _, *positional = flag_values(["probgan", *arguments])
    except flags.UnrecognizedFlagError as error:
        raise ConfigError(format_unknown_name("flag", error.flagname, flag_values)) from None
    except flags.Error as error:
        raise ConfigError(f"{error} See --help.") from None
    if positional:
        raise ConfigError(f"Unexpected argument {positional[0]!r}. Write flags as --name=value.")


def define_setting_flags(flag_values: flags.FlagValues, names: Iterable[str]) -> None:
    """Adds a flag for each setting in `names`. Its value is None unless the user gives it."""
    for name in names:
        define_flag = flags.DEFINE_boolean if SETTING_TYPES[name] is bool else flags.DEFINE_string
        help_text, defaults = describe_setting(name)
        if defaults:
            help_text += f" Default: {defaults}."
        define_flag(name, None, help_text, flag_values)


def get_given_settings(flag_values: flags.FlagValues) -> dict[str, Any]:
    """Returns the settings that were given on the command line, with their unparsed values."""
    return {
        name: flag_values[name].value
        for name in SETTINGS
        if name in flag_values and flag_values[name].present
    }


def define_checkpoint_flag(flag_values: flags.FlagValues, required: bool = True) -> None:
    """Adds --ckpt."""
    help_text = "A run directory, its `best` subdirectory, a checkpoint or a generators file."
    flags.DEFINE_string("ckpt", None, help_text, flag_values, required=required)


def define_posterior_flag(flag_values: flags.FlagValues) -> None:
    """Adds --posterior."""
    help_text = (
        "Sample from the `latest` generators (default), or from `all` posterior samples stored "
        "since burn-in."
    )
    choices = tuple(PosteriorSelection)
    flags.DEFINE_enum("posterior", PosteriorSelection.LATEST, choices, help_text, flag_values)


def define_sampling_flags(
    flag_values: flags.FlagValues, num_help: str, default_num: int | None, default_seed: int = 0
) -> None:
    """Adds --num, --seed and --posterior."""
    flags.DEFINE_integer("num", default_num, num_help, lower_bound=1, flag_values=flag_values)
    help_text = f"Seed of the latent vectors. Default: {default_seed}."
    flags.DEFINE_integer("seed", default_seed, help_text, 0, MAX_SEED, flag_values)
    define_posterior_flag(flag_values)


def open_run(path: str) -> Run:
    """Returns the run at `path`. A wrong path raises RunError before TensorFlow's slow import."""
    from probgan_tf import api

    run = api.load(path)
    start_inference()
    return run


def start_inference() -> None:
    """Imports TensorFlow, and warns if the machine has a GPU that it cannot use."""
    startup.start_tensorflow()
    from probgan_tf.runtime import hardware

    hardware.warn_if_gpu_is_unusable()
