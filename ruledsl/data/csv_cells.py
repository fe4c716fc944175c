"""CSV quoting, with the apostrophe escape against formula injection."""

import re

FORMULA_MARKS = "=+-@"
"""A spreadsheet evaluates a cell that starts with one of these."""

_NEEDS_QUOTES = re.compile(r'[",\r\n]')
# Apostrophes that are already there get one more, so that the escape can be undone.
_FORMULA = re.compile(rf"'*\s*[{re.escape(FORMULA_MARKS)}]")
_SIGNED_NUMBER = re.compile(
    r"\s*[-+][$€£¥]?\.?[0-9][0-9., \u00a0\u202f\u2019]*+(?:[eE][-+]?[0-9]+)?[%$€£¥]?\s*"
)


def csv_cell(text: str) -> str:
    """The text as a CSV field that a spreadsheet does not evaluate."""
    if _is_formula(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def unescaped(cell: str) -> str:
    """A parsed field without the apostrophe that `csv_cell` gave it."""
    return cell[1:] if cell.startswith("'") and _is_formula(cell[1:]) else cell


def _is_formula(text: str) -> bool:
    return bool(_FORMULA.match(text)) and not _SIGNED_NUMBER.fullmatch(text)
