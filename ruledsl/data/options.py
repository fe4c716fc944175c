"""The options that settle how a table is read."""

import codecs
import io

from attrs import asdict, evolve, field, frozen
from attrs.validators import in_, optional

DECIMALS = ("point", "comma")
DATE_ORDERS = ("dmy", "mdy")


def _text_encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        raise ValueError(f"there is no text encoding {name}; try cp1252 or utf-16") from None
    return codecs.lookup(name).name


@frozen(kw_only=True)
class ReadOptions:
    """What a table cannot say for itself."""

    encoding: str = field(default="utf-8", converter=_text_encoding)
    decimal: str | None = field(default=None, validator=optional(in_(DECIMALS)))
    """The decimal mark of the columns whose cells leave it open."""
    date_order: str | None = field(default=None, validator=optional(in_(DATE_ORDERS)))
    """The order of day and month, likewise."""
    sheet: str | None = None
    """The name of a workbook's sheet."""

    def over(self, others: "ReadOptions") -> "ReadOptions":
        """These options, with `others` in place of those that are left at their defaults."""
        return evolve(others, **asdict(self, filter=lambda option, value: value != option.default))


DEFAULT_READING = ReadOptions()
