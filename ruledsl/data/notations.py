"""Locale-aware parsing of one cell: its number by each decimal mark, its date by each order."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from ruledsl.data.options import DATE_ORDERS

_SIGN, _SPACE = "[-+\u2212]", "[ \u00a0\u202f]"
_CURRENCY = "(?:(?:US|R)?[$€£¥₹₩₽]|AUD|CAD|CHF|CNY|DKK|EUR|GBP|INR|JPY|NOK|PLN|SEK|USD|kr|zł)"
_AMOUNT = re.compile(
    rf"(?P<sign>{_SIGN})?(?:(?P<before>{_CURRENCY}){_SPACE}?(?(sign)|(?P<inner>{_SIGN})?))?"
    r"(?P<digits>\.?[0-9](?:[0-9.,'\u2019 \u00a0\u202f]*[0-9])?)(?P<power>[eE][-+]?[0-9]{1,2})?"
    rf"(?(before)|(?:{_SPACE}?(?P<after>%|{_CURRENCY}))?)"
)
_GROUPED = r"[1-9][0-9]{0,2}(?:[%s'\u2019 \u00a0\u202f][0-9]{3})+"
_LAKHS = r"[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"
_DIGITS = {
    "point": re.compile(rf"([0-9]*|{_GROUPED % ','}|{_LAKHS})(?:\.([0-9]+))?"),
    "comma": re.compile(rf"([0-9]+|{_GROUPED % '.'})(?:,([0-9]+))?"),
}
_FROM_FULLWIDTH = {0xFEE0 + ord(character): character for character in "0123456789.,+-%"}
_NOT_A_DIGIT = re.compile("[^0-9]")

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    name[:length]: number
    for number, name in enumerate(_MONTHS.split(), 1)
    for length in (3, 4, len(name))
}
_TIME = (
    r"(?:(?:T|,? )(?P<hour>[0-9]{1,2})(?P<rest>:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?)"
    r"(?:\s?(?P<half>[AaPp])[Mm])? ?(?P<zone>Z|UTC|[-+][0-9]{2}(?::?[0-9]{2})?)?)?"
)
_DAY, _YEAR = "(?P<day>[0-9]{1,2})", "(?P<year>[0-9]{4}|[0-9]{2})"
_MONTH, _NAME = "(?P<month>[0-9]{1,2})", r"(?P<month>[A-Za-z]{3,9})\.?"
_DATES = [
    (re.compile(pattern + _TIME), orders)
    for pattern, orders in (
        (rf"(?P<year>[0-9]{{4}})(?P<mark>[-/.]){_MONTH}(?P=mark){_DAY}", DATE_ORDERS),
        (rf"{_DAY}(?P<mark>[-/]){_MONTH}(?P=mark){_YEAR}", ("dmy",)),
        (rf"{_MONTH}(?P<mark>[-/]){_DAY}(?P=mark){_YEAR}", ("mdy",)),
        (rf"{_DAY}\.{_MONTH}\.(?P<year>[0-9]{{4}})", ("dmy",)),
        (r"(?P<day>[0-9]{2})\.(?P<month>[0-9]{2})\.(?P<year>[0-9]{2})", ("dmy",)),
        (rf"{_DAY}[- ]{_NAME}[- ]{_YEAR}", DATE_ORDERS),
        (rf"{_NAME} {_DAY},? (?P<year>[0-9]{{4}})", DATE_ORDERS),
    )
]
_CENTURY_PIVOT = 69  # as in POSIX: 69 is 1969, and 68 is 2068


class Numeral(NamedTuple):
    readings: dict[str, str]
    """The number as a rule file spells it, by each decimal mark that fits."""
    unit: str
    digits: str
    """The cell without its sign, unit and exponent."""


def parse_number(text: str) -> Numeral | None:
    """Reads `04`, `+17`, `1,7`, `2 301`, `$2,301.00`, `12%`, and an accountant's `(5.00)`."""
    text = text if text.isascii() else text.translate(_FROM_FULLWIDTH)
    bracketed = text[:1] == "(" and text[-1] == ")" and not text[1:-1].isdigit()
    found = _AMOUNT.fullmatch(f"-{text[1:-1]}" if bracketed else text)
    if not found:
        return None
    sign = "" if (found["sign"] or found["inner"]) in (None, "+") else "-"
    readings = {}
    for mark, pattern in _DIGITS.items():
        if parts := pattern.fullmatch(found["digits"]):
            whole = _NOT_A_DIGIT.sub("", parts[1]).lstrip("0") or "0"
            fraction = f".{parts[2]}" if parts[2] else ""
            readings[mark] = sign + whole + fraction + (found["power"] or "")
    unit = found["before"] or found["after"] or ""
    return Numeral(readings, unit, found["digits"]) if readings else None


def parse_date(text: str) -> dict[str, str]:
    """The date in ISO spelling, by each order of day and month that fits."""
    readings: dict[str, str] = {}
    for pattern, orders in _DATES:
        if found := pattern.fullmatch(text):
            with suppress(ValueError, OverflowError):
                readings |= dict.fromkeys(orders, _iso(found))
            if orders == DATE_ORDERS:
                break
    return readings


def _iso(found: re.Match[str]) -> str:
    """A time with a zone becomes UTC, and midnight is left out."""
    year, hour = int(found["year"]), int(found["hour"] or 0)
    if len(found["year"]) == 2:
        year += 1900 if year >= _CENTURY_PIVOT else 2000
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"] in "Pp")
    month = _MONTH_NUMBERS.get(found["month"].lower()) or int(found["month"])
    zone = (found["zone"] or "").replace("UTC", "Z")
    day = f"{year:04}-{month:02}-{found['day']:0>2}"
    moment = datetime.fromisoformat(f"{day} {hour:02}{found['rest'] or ''}{zone}")
    if zone:
        moment = moment.astimezone(UTC).replace(tzinfo=None)
    return str(moment).removesuffix(" 00:00:00")
