"""Converts a setting's value, which may be a string, to its type, and checks its range."""

import dataclasses
import enum
import math
import numbers
from collections.abc import Collection, Mapping
from typing import Any

from probgan_tf.errors import ConfigError, format_unknown_name

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclasses.dataclass(frozen=True)
class SettingSpec:
    """The documentation and constraints of one setting.

    Attributes:
        choices: The valid values of a string setting. If it is empty, any string is valid.
        minimum: The inclusive lower bound of a numeric setting.
        maximum: Its inclusive upper bound.
        special_values: Keywords accepted besides the type and `choices`, with their values.
        mutable_on_resume: Whether a resumed run may change it.
        is_common: Whether the help lists it first.
        is_dcgan_only: Whether the other image architectures ignore it.
    """

    help: str
    choices: Collection[str] = ()
    minimum: float = 0
    maximum: float = math.inf
    special_values: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    mutable_on_resume: bool = False
    is_common: bool = False
    is_dcgan_only: bool = False


def parse_value(name: str, value: object, value_type: object, spec: SettingSpec) -> Any:
    """Returns `value` as `value_type`. Raises ConfigError, with `name`, if it violates `spec`."""
    if isinstance(value, list | dict) or value is None:
        raise ConfigError(f"`{name}` takes one value, but got {value!r}.")
    text = str(value)
    if (keyword := text.strip().lower()) in spec.special_values:
        return spec.special_values[keyword]
    if value_type is bool:
        if text.lower() not in _BOOLEANS:
            raise ConfigError(f"`{name}` must be true or false, but got {value!r}.")
        return _BOOLEANS[text.lower()]
    if value_type is not str:
        return _parse_number(name, text, value_type is int, spec)
    if not spec.choices:
        return text
    if text.strip() not in list(spec.choices):
        raise ConfigError(format_unknown_name(name, text, spec.choices))
    return text.strip()


def parse_choice[Choice: enum.StrEnum](name: str, value: object, choices: type[Choice]) -> Choice:
    """Returns the member of `choices` with `value`, or raises ConfigError with `name`."""
    try:
        return choices(str(value))
    except ValueError:
        raise ConfigError(format_unknown_name(name, value, choices)) from None


def parse_count(num: object) -> int:
    """Returns the sample count `num`, or raises ConfigError unless it is a positive integer."""
    if not isinstance(num, numbers.Integral) or int(num) < 1:
        raise ConfigError(f"`num` must be an integer of 1 or more, but got {num!r}.")
    return int(num)


def _parse_number(name: str, text: str, is_integer: bool, spec: SettingSpec) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    is_in_range = math.isfinite(number) and spec.minimum <= number <= spec.maximum
    if not is_in_range or (is_integer and number % 1):
        expected = "an integer" if is_integer else "a number"
        if spec.maximum < math.inf:
            expected += f" from {spec.minimum} to {spec.maximum}"
        else:
            expected += f" of {spec.minimum} or more"
        raise ConfigError(f"`{name}` must be {expected}, but got {text!r}.")
    return int(number) if is_integer else number
