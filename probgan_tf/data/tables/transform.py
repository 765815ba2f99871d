"""The transform of a table, which combines those of its columns."""

import dataclasses
import functools
import itertools
import json
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from probgan_tf.config.choices import ColumnType, DataKind
from probgan_tf.config.components import FieldSpec
from probgan_tf.data.tables.detection import Column
from probgan_tf.data.tables.encodings import (
    CategoryEncoding,
    DerivedEncoding,
    NumberEncoding,
    OmittedEncoding,
)
from probgan_tf.data.tables.formats import ColumnFormat, ValueKind
from probgan_tf.data.transforms import DataTransform
from probgan_tf.storage.array_groups import ArrayGroup, add_prefix, select_group

# Checkpoints store these names.
_ENCODING_TYPES: dict[str, Any] = {
    "category": CategoryEncoding,
    "number": NumberEncoding,
    "derived": DerivedEncoding,
    "omitted": OmittedEncoding,
}
_ENCODING_NAMES = {encoding_type: name for name, encoding_type in _ENCODING_TYPES.items()}


@dataclasses.dataclass(frozen=True)
class TableTransform(DataTransform):
    """Maps rows of float64 values to the one-hot options of all fields, followed by their scores.

    Attributes:
        array_dtype: The dtype of the samples if the data was an array, and otherwise empty.
    """

    kind = DataKind.TABLE
    columns: Sequence[Column]
    array_dtype: str = ""

    @functools.cached_property
    def _modelled_encodings(self) -> dict[int, CategoryEncoding | NumberEncoding]:
        """The encodings that have fields, by column index, in the order of generation."""
        encodings = {
            index: column.encoding
            for index, column in enumerate(self.columns)
            if isinstance(column.encoding, CategoryEncoding | NumberEncoding)
        }
        # Categories come first, since a number given a category is the simpler distribution.
        return dict(sorted(encodings.items(), key=lambda item: isinstance(item[1], NumberEncoding)))

    @functools.cached_property
    def _specs_by_column(self) -> list[list[FieldSpec]]:
        return [encoding.get_field_specs() for encoding in self._modelled_encodings.values()]

    @property
    def fields(self) -> tuple[FieldSpec, ...]:
        return tuple(itertools.chain.from_iterable(self._specs_by_column))

    @functools.cached_property
    def _option_layout(self) -> tuple[np.ndarray, np.ndarray]:
        """The field index and the option index of each one-hot input."""
        counts = [len(field.option_frequencies) for field in self.fields]
        return np.repeat(np.arange(len(counts)), counts), np.concatenate(
            list(map(np.arange, counts))
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self._option_layout[0]) + len(self.fields),)

    @property
    def sample_shape(self) -> tuple[int, ...]:
        return (len(self.columns),)

    @property
    def sample_dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float64)

    @property
    def column_names(self) -> tuple[str, ...]:
        return () if self.array_dtype else tuple(column.name for column in self.columns)

    def encode_fields(self, values: Any, xp: Any = np, random: Any = None) -> tuple[Any, Any]:
        """Returns the options and the scores [row, field] of `values` [row, column].

        With the NumPy generator `random`, the scores of rounded numbers are dequantised.
        """
        fields = [
            (xp.asarray(options, np.int8), xp.asarray(scores, np.float32))
            for index, encoding in self._modelled_encodings.items()
            for options, scores in encoding.encode_values(values[:, index], xp, random)
        ]
        options, scores = (xp.stack(arrays, 1) for arrays in zip(*fields, strict=True))
        return options, scores

    def expand_fields(self, options: Any, scores: Any, xp: Any = np) -> Any:
        """Returns the network inputs for a result of `encode_fields`."""
        field_indices, option_indices = self._option_layout
        one_hot = xp.equal(xp.take(options, field_indices, axis=-1), option_indices.astype(np.int8))
        return xp.concatenate([xp.asarray(one_hot, np.float32), scores], -1)

    def transform(self, examples: Any, xp: Any = np) -> Any:
        return self.expand_fields(*self.encode_fields(examples, xp), xp)

    def embed_examples(self, examples: Any, xp: Any = np) -> Any:
        encodings = self._modelled_encodings.items()
        columns = [encoding.embed_values(examples[:, index], xp) for index, encoding in encodings]
        return xp.concatenate(columns, 1)

    def inverse_transform(self, outputs: Any, xp: Any = np) -> Any:
        outputs = xp.asarray(outputs, np.float64)
        start, score_indices = 0, itertools.count(len(self._option_layout[0]))
        values: dict[int, Any] = {}
        encodings = zip(self._modelled_encodings.items(), self._specs_by_column, strict=True)
        for (index, encoding), specs in encodings:
            fields = []
            for spec in specs:
                numbers = np.arange(1.0, len(spec.option_frequencies) + 1)
                options = xp.sum(outputs[:, start : start + len(numbers)] * numbers, 1)
                fields.append((xp.asarray(options, np.int64) - 1, outputs[:, next(score_indices)]))
                start += len(numbers)
            values[index] = encoding.decode_fields(fields, xp)
        for index, column in enumerate(self.columns):
            if isinstance(lookup := column.encoding, DerivedEncoding):
                values[index] = lookup.derive_values(values[lookup.parent], xp)
            elif column.is_omitted:
                values[index] = outputs[:, 0] * np.nan
        return xp.stack([values[index] for index in range(len(self.columns))], 1)

    def format_examples(self, examples: np.ndarray) -> Any:
        """Returns rows of values as a data frame like the training data, or as an array."""
        frame = pd.DataFrame(
            {
                column.format.name: _build_series(column, values)
                for column, values in zip(self.columns, examples.T, strict=True)
            }
        )
        return frame.to_numpy(self.array_dtype) if self.array_dtype else frame

    def get_arrays(self) -> dict[str, np.ndarray]:
        arrays, records = dict[str, np.ndarray](), []
        for index, column in enumerate(self.columns):
            fields = vars(column.encoding)
            column_arrays = {k: v for k, v in fields.items() if isinstance(v, np.ndarray)}
            arrays |= add_prefix(str(index), column_arrays)
            records.append(
                {
                    "format": vars(column.format),
                    "type": column.type,
                    "encoding": _ENCODING_NAMES[type(column.encoding)],
                    "parameters": {k: v for k, v in fields.items() if k not in column_arrays},
                }
            )
        header = json.dumps({"columns": records, "array_dtype": self.array_dtype})
        return add_prefix(ArrayGroup.TRANSFORM, arrays | {"table": np.array(header.encode())})

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Returns the transform in a checkpoint's transform group."""
        header = json.loads(arrays["table"].item())
        columns = [
            Column(
                ColumnFormat(**record["format"] | {"kind": ValueKind(record["format"]["kind"])}),
                ColumnType(record["type"]),
                _ENCODING_TYPES[record["encoding"]](
                    **record["parameters"], **select_group(arrays, str(index))
                ),
            )
            for index, record in enumerate(header["columns"])
        ]
        return cls(columns, header["array_dtype"])

    def describe_columns(self) -> list[str]:
        """Returns a line for each column, with its type and what was fitted to it."""
        return [f"{column.name}: {self._describe_column(column)}" for column in self.columns]

    def _describe_column(self, column: Column) -> str:
        match encoding := column.encoding:
            case DerivedEncoding():
                return f"derived from {self.columns[encoding.parent].name}"
            case OmittedEncoding():
                action = "left empty" if encoding.first_number is None else "numbered anew"
                return f"{column.type}, not modelled and {action} in samples"
        is_present = np.isfinite(encoding.keys)
        details = [str(column.type)]
        if isinstance(encoding, CategoryEncoding):
            details.append(f"{is_present.sum():,} value{'s' * int(is_present.sum() != 1)}")
        elif is_present.any():
            details.append(f"{encoding.frequencies[is_present].sum():.0%} in spikes")
        if not is_present.all():
            details.append(f"{encoding.frequencies[-1]:.1%} missing")
        return ", ".join(details)


def _build_series(column: Column, values: np.ndarray) -> pd.Series:
    if not isinstance(encoding := column.encoding, OmittedEncoding):
        return column.format.convert_to_series(values)
    dtype: Any = column.format.dtype
    if encoding.first_number is None:
        return pd.Series([None] * len(values), dtype=dtype)
    numbers = pd.Series(encoding.first_number + np.arange(len(values)))
    return (encoding.prefix + numbers.astype(str) if encoding.prefix else numbers).astype(dtype)
