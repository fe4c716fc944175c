"""Constants: how text is read as a value, the same way in rule files, table cells and traces."""

import re
import unicodedata
from decimal import Decimal

Constant = str | int | float

TRUE = "true"
FALSE = "false"

# Leading zeros mark a code such as "007", and a huge exponent an identifier such as "12e3456".
_NUMBER = re.compile(r"-?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][-+]?[0-3]?[0-9]{1,2})?")
_WHOLE_FLOATS = 2**53


def constant(text: str) -> Constant:
    """The value that a text spells: "4" and "4.0" are the number 4, and "007" is text."""
    if not _NUMBER.fullmatch(text):
        return unicodedata.normalize("NFC", text)
    if len(text) < 19 and text.isdigit():
        return int(text)
    exact = Decimal(text)
    if exact == exact.to_integral_value() or exact.copy_abs() > _WHOLE_FLOATS:
        return int(exact)
    number = float(text)
    return int(number) if number.is_integer() else number


def spell(value: Constant) -> str:
    """The inverse of `constant`, with no quotes."""
    if isinstance(value, int) and abs(value) > _WHOLE_FLOATS:
        return str(Decimal(value))  # str() refuses very long integers
    return str(value)
