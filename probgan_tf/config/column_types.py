"""Parses the `column_types` setting."""

import re

from probgan_tf.config.choices import NO_COLUMN_TYPES, ColumnType
from probgan_tf.errors import ConfigError, format_unknown_name

_ASSIGNMENT = re.compile(r"\s*(.+?)\s*=\s*(\w+)\s*(?:,|$)")  # a name may contain commas
_VALID_TYPES = [name for name in ColumnType if name is not ColumnType.DERIVED]


def parse_column_types(text: str) -> dict[str, ColumnType]:
    """Returns the type of each column that `text` names. Raises ConfigError if it is invalid."""
    if text in ("auto", NO_COLUMN_TYPES):
        return {}
    if not text or _ASSIGNMENT.sub("", text):
        raise ConfigError(
            f"`column_types` must be auto, none, or a list such as zip=category,notes=text, but "
            f"got {text!r}."
        )
    types = dict(_ASSIGNMENT.findall(text))
    for name in set(types.values()).difference(_VALID_TYPES):
        raise ConfigError(format_unknown_name("type in `column_types`", name, _VALID_TYPES))
    return {name: ColumnType(type_name) for name, type_name in types.items()}
