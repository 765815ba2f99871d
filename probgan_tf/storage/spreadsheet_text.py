"""Keeps a spreadsheet from evaluating the text in a CSV file."""

import re

# A spreadsheet that splits on ";" or tabs ignores the CSV quotes, so a cell can start after either.
_FORMULA_START = re.compile(r'(^|[;\t\r\n])(?=[\s"]*[=+@-])')
ESCAPED_FORMULA_START = r"""(^|[;\t\r\n])'([\s"]*[=+@-])"""


def escape_formula(cell: str) -> str:
    """Inserts an apostrophe where a spreadsheet would evaluate `cell`, such as "=1+1"."""
    return _FORMULA_START.sub(r"\1'", cell)
