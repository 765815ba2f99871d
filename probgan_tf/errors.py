"""Errors that a user can act on.

A message names a Python parameter in backticks, as `workdir` or `num_labels="all"`. The commands
print it as the corresponding flag.
"""

import difflib
from collections.abc import Iterable


class ProbGANError(Exception):
    """Base class of every error whose message names a cause and a remedy."""


class ConfigError(ProbGANError):
    """A setting is unknown, out of range or inconsistent with another."""


class DataError(ProbGANError):
    """The data is missing, unreadable or ambiguous."""


class RunError(ProbGANError):
    """A run directory or checkpoint cannot be read, written or resumed."""


class DivergenceError(RunError):
    """Training produced NaN or infinity."""

    def __init__(self, step: int, learning_rate: float) -> None:
        super().__init__(step, learning_rate)

    def __str__(self) -> str:
        step, learning_rate = self.args
        return (
            f"Training reached NaN or infinity at step {step}, and no checkpoint contains it. "
            f"The likely cause is that `learning_rate={learning_rate:g}` is too high. "
            "Lower it, and train again with another `workdir`."
        )


class LimitError(ProbGANError):
    """The job exceeds a stated limit or the available memory."""


class FeatureError(ProbGANError):
    """A feature extractor's weights are unavailable or invalid."""


def format_unknown_name(category: str, name: object, valid_names: Iterable[str]) -> str:
    """Returns a message for a mistyped `name`, with the closest match and all valid names."""
    names = [str(valid_name) for valid_name in valid_names]
    matches = difflib.get_close_matches(str(name).lower(), names, n=1)
    suggestion = f" Did you mean {matches[0]!r}?" if matches else ""
    return f"Unknown {category} {name!r}.{suggestion} Valid names: {', '.join(names)}."
