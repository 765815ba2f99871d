"""Parses the conditions of `where`, and tests rows against them."""

import dataclasses
import difflib
import operator
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from probgan_tf.data.tables.detection import Column
from probgan_tf.data.tables.encodings import (
    CategoryEncoding,
    DerivedEncoding,
    NumberEncoding,
    convert_to_keys,
)
from probgan_tf.data.tables.formats import UNKNOWN_LABEL, ValueKind, format_label
from probgan_tf.data.tables.transform import TableTransform
from probgan_tf.errors import ConfigError, DataError, format_unknown_name

type Where = str | Sequence[str] | Mapping[Any, Any]

_ORDERINGS: dict[str, Callable[[np.ndarray, np.ndarray], Any]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}
_OPERATOR = re.compile(r"\s*(<=|>=|!=|==?|<|>)\s*")
_MAX_SUGGESTION_COUNT = 10


@dataclasses.dataclass(frozen=True)
class Condition:
    """Compares the column at `index` with `values`, of which only = and != take several."""

    text: str
    index: int
    operator: str
    values: np.ndarray

    def test_values(self, values: np.ndarray) -> np.ndarray:
        """Returns a mask of the column's `values` that meet the condition."""
        if self.operator in _ORDERINGS:
            return np.asarray(_ORDERINGS[self.operator](values, self.values))
        is_equal = np.isin(convert_to_keys(values), convert_to_keys(self.values))
        return ~is_equal if self.operator == "!=" else is_equal


def parse_conditions(where: Where, table: TableTransform) -> list[Condition]:
    """Returns the conditions in `where`, which `Run.sample` documents.

    Raises:
        ConfigError: If one is invalid, or no sample of `table` can meet it.
    """
    names = [format_label(column.name) for column in table.columns]
    if isinstance(where, Mapping):
        terms = [(format_label(name), "=", cells) for name, cells in where.items()]
    else:
        terms = [
            _split_text(text, names) for text in ([where] if isinstance(where, str) else where)
        ]
    conditions = []
    for name, symbol, cells in terms:
        if name not in names:
            raise ConfigError(format_unknown_name("column in `where`", name, names))
        index, text = names.index(name), f"{name}{symbol}{cells}"
        cell_list = list(cells) if pd.api.types.is_list_like(cells) else [cells]
        values = _convert_cells(table.columns[index], symbol, cell_list)
        conditions.append(Condition(text, index, symbol, values))
        _validate_feasibility(conditions[-1], table.columns[index])
    return conditions


def _split_text(text: str, names: Collection[str]) -> tuple[str, str, str]:
    """Splits `text` at the operator that follows a column's name, or else at the first."""
    if not (matches := list(_OPERATOR.finditer(text))):
        raise ConfigError(
            f"`where` has no operator in {text!r}. Write COLUMN=VALUE, or use !=, <, <=, > or >=."
        )
    match = next((m for m in matches if text[: m.start()].strip() in names), matches[0])
    cell = re.sub(r"""^(['"])(.*)\1$""", r"\2", text[match.end() :].strip())
    return text[: match.start()].strip(), match[1].replace("==", "="), cell


def _convert_cells(column: Column, symbol: str, cells: list[Any]) -> np.ndarray:
    column_format = column.format
    if column.is_omitted:
        raise ConfigError(
            f"`where` names {column.name!r}, but a column of type {column.type} is not modelled. "
            "Choose another column, or train with another `column_types`."
        )
    is_label = column_format.kind is ValueKind.LABEL
    if is_label and symbol in _ORDERINGS and not column_format.is_ordered:
        raise ConfigError(
            f"`where` uses {symbol} on {column.name!r}, whose categories have no order. Use = or "
            f"!=, as in {column.name}={column_format.labels[0]}."
        )
    cells = [None if isinstance(cell, str) and not cell else cell for cell in cells]
    if is_label and not column_format.is_text:  # booleans, in any letter case
        cells = [cell.capitalize() if isinstance(cell, str) else cell for cell in cells]
    try:
        values = column_format.convert_to_values(pd.Series(cells, dtype=object))
    except DataError as error:
        raise ConfigError(f"`where` has an invalid value. {error}") from None
    if is_label and UNKNOWN_LABEL in values:
        cell, labels = cells[values.tolist().index(UNKNOWN_LABEL)], column_format.labels
        closest = difflib.get_close_matches(
            str(cell), list(map(format_label, labels)), _MAX_SUGGESTION_COUNT, cutoff=0
        )
        raise ConfigError(
            f"`where` asks for {column.name} = {cell!r}, which is not in the training data. The "
            f"closest of its {len(labels):,} categories are {', '.join(map(repr, closest))}."
        )
    return values


def _validate_feasibility(condition: Condition, column: Column) -> None:
    match encoding := column.encoding:
        case NumberEncoding() if not len(encoding.support):
            is_inside = (condition.values >= encoding.knots[0]) & (
                condition.values <= encoding.knots[-1]
            )
            keys = np.concatenate([encoding.keys, encoding.knots, condition.values[is_inside]])
        case NumberEncoding():
            keys = np.concatenate([encoding.keys, encoding.support])
        case CategoryEncoding():
            keys = encoding.keys
        case _:
            assert isinstance(encoding, DerivedEncoding)
            keys = encoding.results
    if not condition.test_values(np.where(np.isinf(keys), np.nan, keys)).any():
        present = np.sort(keys[np.isfinite(keys)])
        extremes = column.format.convert_to_series(present[[0, -1]] if len(present) else present)
        raise ConfigError(
            f"No sample can meet {condition.text!r} in `where`, because no training row does. "
            f"{column.name} ranges over {' to '.join(map(str, extremes)) or 'no values'}."
        )
