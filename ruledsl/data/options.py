"""The options that settle how a table is read."""

import codecs
import io
from collections.abc import Callable
from typing import Any

from attrs import asdict, converters, evolve, field, frozen

DECIMALS = ("point", "comma")
DATE_ORDERS = ("dmy", "mdy")


def _text_encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        raise ValueError(f"there is no text encoding {name}; try cp1252 or utf-16") from None
    return codecs.lookup(name).name


def _one_of(choices: tuple[str, ...]) -> Callable[[object, Any, str | None], None]:
    """A validator. Importing those of attrs would add a twentieth to a small command's time."""

    def check(options: object, option: Any, value: str | None) -> None:
        if value is not None and value not in choices:
            raise ValueError(f"{option.name} is {' or '.join(choices)}, not {value!r}")

    return check


@frozen(kw_only=True)
class ReadOptions:
    """What a table cannot say for itself."""

    encoding: str | None = field(default=None, converter=converters.optional(_text_encoding))
    decimal: str | None = field(default=None, validator=_one_of(DECIMALS))
    """The decimal mark of the columns whose cells leave it open."""
    date_order: str | None = field(default=None, validator=_one_of(DATE_ORDERS))
    """The order of day and month, likewise."""
    sheet: str | None = None
    """The name of a workbook's sheet."""

    @property
    def codec(self) -> str:
        return self.encoding or "utf-8"

    def over(self, others: "ReadOptions") -> "ReadOptions":
        """These options, with `others` in place of those that are not set."""
        return evolve(others, **asdict(self, filter=lambda _, value: value is not None))


DEFAULT_READING = ReadOptions()
