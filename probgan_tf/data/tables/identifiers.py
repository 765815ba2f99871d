"""Recognises the columns that samples must not copy: identifiers and free text."""

import re

import numpy as np
import pandas as pd

from probgan_tf.config.choices import ColumnType

_MIN_PERSONAL_COUNT = 10  # distinct values; a column `email` with fewer is a flag or a provider
_MIN_KEY_COUNT = 50
_MIN_UNIQUE_FRACTIONS = (0.75, 0.2)  # of the distinct labels, and of the rows
_TEXT_WORD_COUNTS = (3, 6)  # for unique and for repeated labels
_MIN_CATEGORY_ROWS = 10  # a sentence that is repeated this often is a fixed answer
_MAX_INSPECTED_LABELS = 2000
_OWNERS = "(user|customer|client|account|patient|member|employee|card|order)"
# These patterns match the last words of a name, in lower case.
_PERSONAL_NAME = re.compile(
    r"(^| )((e ?mail|ssn|phone|telephone|mobile|iban|passport|ip)( (no|number|address))?"
    rf"|(first|last|full|sur|{_OWNERS}) ?name|address)$"
)
_KEY_NAME = re.compile(rf"(^| )(id|uuid|guid|{_OWNERS} ?(id|no|num|number|key))$|^id ")
_COUNTER_NAME = re.compile(r"(unnamed \d+|index|row ?(names?|number|no)?|no|nr)?")
_PERSONAL_CELL = (
    r"\S+@\S+\.\w+|[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
    r"|\+\d[-\d ()]{7,}|\(?\d{3}\)?[-. ]\d{2,3}[-. ]\d{4}"
)
_UNSPACED_WORD = "[\u0e00-\u0e7f]{4}|[\u3040-\u9fff]{2}"  # Thai, Japanese and Chinese


def _split_words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name)
    return " ".join(spaced.lower().split())


def is_identifier_name(name: str, counts: np.ndarray) -> bool:
    """Returns whether `name`, and the `counts` of a column's values, are those of an identifier."""
    words, is_unique = _split_words(name), 1 < len(counts) == counts.sum()
    if _PERSONAL_NAME.search(words):
        return is_unique or len(counts) >= _MIN_PERSONAL_COUNT
    if _KEY_NAME.search(words):
        return is_unique or len(counts) >= _MIN_KEY_COUNT
    return is_unique and bool(_COUNTER_NAME.fullmatch(words))


def select_text_type(name: str, labels: pd.Series, counts: np.ndarray) -> ColumnType:
    """Returns IDENTIFIER, TEXT or CATEGORY for distinct `labels` that occur `counts` times."""
    is_filled = (labels.str.strip() != "").to_numpy()
    inspected, filled_counts = labels[is_filled][:_MAX_INSPECTED_LABELS], counts[is_filled]
    if inspected.empty:
        return ColumnType.CATEGORY
    if inspected.str.strip().str.fullmatch(_PERSONAL_CELL).mean() >= 0.5:
        return ColumnType.IDENTIFIER
    unique_count, distinct_count = np.sum(filled_counts == 1), len(filled_counts)
    is_unique = 1 < unique_count == distinct_count or (
        distinct_count >= _MIN_PERSONAL_COUNT
        and unique_count > _MIN_UNIQUE_FRACTIONS[0] * distinct_count
        and unique_count > _MIN_UNIQUE_FRACTIONS[1] * filled_counts.sum()
    )
    word_count = inspected.str.replace(_UNSPACED_WORD, " w ", regex=True).str.count(r"\S+").mean()
    is_varied = distinct_count >= _MIN_KEY_COUNT or np.median(filled_counts) < _MIN_CATEGORY_ROWS
    if is_varied and word_count >= _TEXT_WORD_COUNTS[not is_unique]:
        return ColumnType.TEXT
    is_identifier = is_unique or is_identifier_name(name, filled_counts)
    return ColumnType.IDENTIFIER if is_identifier else ColumnType.CATEGORY
