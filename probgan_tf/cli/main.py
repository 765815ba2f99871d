"""The `probgan` entry point, which dispatches to the command that its first argument names."""

import importlib
import sys
from collections.abc import Sequence
from types import ModuleType

from probgan_tf import __version__
from probgan_tf.cli.command import EXIT_SUCCESS, EXIT_USAGE_ERROR
from probgan_tf.errors import format_unknown_name

COMMANDS = ("train", "evaluate", "sample", "predict", "prepare", "export", "reproduce")


def _import_command(name: str) -> ModuleType:
    return importlib.import_module(f"probgan_tf.cli.{name}")


def _print_help() -> None:
    """A command's summary is the first line of its module's docstring."""
    print("Usage: probgan COMMAND --flag=value ...\n")
    for name in COMMANDS:
        summary = str(_import_command(name).__doc__).partition("\n")[0]
        print(f"  {name:<11}{summary}")
    print("\nprobgan COMMAND --help lists a command's flags.")


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the command that `arguments`, or `sys.argv`, start with, and returns the exit code."""
    arguments = sys.argv[1:] if arguments is None else arguments
    name, *command_arguments = arguments or ["--help"]
    if name in COMMANDS:
        return int(_import_command(name).main(command_arguments))
    if name == "--version":
        print(f"probgan_tf {__version__}")
    elif name in ("-h", "--help"):
        _print_help()
    else:
        print(f"Error: {format_unknown_name('command', name, COMMANDS)}", file=sys.stderr)
        return EXIT_USAGE_ERROR
    return EXIT_SUCCESS
