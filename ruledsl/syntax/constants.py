"""Constants: how text is read as a value, the same way in rule files, table cells and traces."""

import re
import unicodedata
from datetime import UTC, datetime, timedelta

Constant = str | int | float

TRUE = "true"
FALSE = "false"

# Leading zeros mark a code such as "007", and a huge exponent an identifier such as "12e3456".
_NUMBER = re.compile(r"-?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][-+]?[0-3]?[0-9]{1,2})?")
WHOLE_FLOATS = 2**53
"""Below this, a float holds every integer exactly."""

DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
TIME = r"[0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?(?:Z|[-+][0-9]{2}:[0-9]{2})?"
_INSTANT = re.compile(rf"{DATE}(?:[T ]{TIME})?")
_EPOCH, _DAY = datetime(1970, 1, 1, tzinfo=UTC), timedelta(days=1)


def constant(text: str) -> Constant:
    """The value that a text spells: "4" and "4.0" are the number 4, and "007" is text."""
    if not _NUMBER.fullmatch(text):
        return unicodedata.normalize("NFC", text)
    if len(text) < 19 and text.isdigit():
        return int(text)
    if len(text) > 15 or "e" in text.lower():  # a float might lose digits
        from decimal import Decimal

        exact = Decimal(text)
        if exact == exact.to_integral_value() or exact.copy_abs() > WHOLE_FLOATS:
            return int(exact)
    number = float(text)
    return int(number) if number.is_integer() else number


def spell(value: Constant) -> str:
    """The inverse of `constant`, with no quotes."""
    if isinstance(value, int) and abs(value) > WHOLE_FLOATS:
        from decimal import Decimal

        return str(Decimal(value))  # str() refuses very long integers
    return str(value)


def instant(value: object) -> float | None:
    """A date's days since 1970, or None if it is no date. A time with no zone counts as UTC."""
    if not isinstance(value, str) or not _INSTANT.fullmatch(value):
        return None
    try:
        moment = datetime.fromisoformat(value)
    except ValueError:
        return None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) / _DAY


def date(days: float) -> str | None:
    """The inverse of `instant`, to the millisecond. It is None outside the years 1 to 9999."""
    try:
        moment = _EPOCH + timedelta(milliseconds=round(days * 86_400_000))
    except OverflowError:
        return None
    return moment.replace(tzinfo=None).isoformat(" ").removesuffix(" 00:00:00")
