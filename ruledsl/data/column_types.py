"""Column type inference: whether a column holds numbers, dates, yes/no or text, and how spelt.

A `CellCensus` records what some cells show, and those of a table's parts add up. `infer_types`
decides from the sums, so a column has one type however it is cut. The type then respells each
cell as a rule file would.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Literal

from attrs import field, frozen

from ruledsl.data.cells import PLAIN_NUMBER, UNKNOWN_TEXTS, truth
from ruledsl.data.notations import Numeral, parse_date, parse_number
from ruledsl.data.options import DATE_ORDERS, DECIMALS, ReadOptions
from ruledsl.data.spellings import names_identifiers
from ruledsl.diagnostics import Diagnostic, Span
from ruledsl.syntax.constants import Constant

Place = Callable[[], Span]
"""Finds a cell's line, which may read the file again."""

_NO_DATA = "NA N/A n.a. <NA> NaN NaT null None"
_ERRORS = "#N/A #DIV/0! #VALUE! #REF! #NUM! #NAME? #NULL! #SPILL!"
MISSING = frozenset(
    spelling
    for text in f"{_NO_DATA} {_ERRORS}".split()
    for spelling in (text, text.lower(), text.upper(), text.capitalize())
) | {r"\N"}
"""Unknown in any column but one of texts."""

LONG_FRACTION = r"-?(?:0|[1-9][0-9]{0,14})\.[0-9]{4,}"
"""All such cells show the same, so a census may take the first one for them all."""

NOT_VALUES = MISSING | UNKNOWN_TEXTS
_POINT_CURRENCIES = ("$", "US$", "£", "¥", "₹")  # where these lead, a comma groups thousands
_CODE = re.compile(r"0[0-9]{2,}|0[0-9]+(?: [0-9]+)+|\+[0-9 ]{8,}|[0-9]+(?:,[0-9]{1,2}){2,}")
_NUMBER_OR_DATE = re.compile(r"[^A-Za-z]|(?:US|R)\$|[A-Za-z]{3,9}\.? [0-9]")

# These match a whole column at once, with a NUL before each cell.
_NO_VALUE = "|".join(map(re.escape, sorted(NOT_VALUES, reverse=True)))
_PLAIN_NUMBERS = re.compile(rf"(?:\0(?:{PLAIN_NUMBER}|{_NO_VALUE})(?![^\0]))*+")
_ISO_DATES = re.compile(
    r"(?:\0(?:[0-9]{4}-[01][0-9]-[0-3][0-9](?: (?!00:00:00)[0-9]{2}:[0-9]{2}:[0-9]{2})?"
    rf"|{_NO_VALUE})(?![^\0]))*+"
)
_THOUSAND = r"-?[1-9][0-9]{0,2}\.[0-9]{3}(?![^\0])"
_MAYBE_THOUSANDS = re.compile(rf"\0{_THOUSAND}")
_SURE_FRACTION = re.compile(rf"\0(?!{_THOUSAND})-?[0-9]++\.")
_ROUND_THOUSANDS = re.compile(r"\0-?[1-9][0-9]{0,2}\.[0-9]{2}0(?![^\0])")
_UNDER_A_THOUSAND = re.compile(r"\0-?[1-9][0-9]{0,2}(?![^\0])")
_ONE_DIGIT = re.compile(r"\0[0-9](?![^\0])")
_MORE_THAN_A_WORD = re.compile(
    rf"\0(?:{_NUMBER_OR_DATE.pattern}|(?i:true|false|yes|no|[tfyn](?![^\0])))"
)


@frozen
class CellCensus:
    """What some cells of one column show."""

    rows: Counter[str] = field(factory=Counter)
    """How many rows hold numbers, dates, yes/no and text."""
    traits: Mapping[str, Place] = field(factory=dict)
    """What some cell shows, with the first such cell.

    A notation's name, such as "comma" or "dmy", means that a cell fits it alone. "comma?", "point?"
    and "order?" mean that a cell fits two, and "point!" that its file speaks for the point.
    The others are "code" (007), "padded" (04), "dialled" (+17), "digit" (4), "whole" (950), "zeros"
    (1.200), and "respelt" for a number or date that a rule file spells otherwise.
    """
    units: frozenset[str] = frozenset()
    plain: bool = True
    """Whether each known cell is a `PLAIN_NUMBER`."""

    @property
    def in_doubt(self) -> bool:
        """Whether some cell has two readings, and none of the others settles it."""
        doubts = any(trait[-1] in "?!" for trait in self.traits)
        return doubts and self.traits.keys().isdisjoint((*DECIMALS, *DATE_ORDERS))

    def __add__(self, later: CellCensus) -> CellCensus:
        traits = {**later.traits, **self.traits}
        units, plain = self.units | later.units, self.plain and later.plain
        return CellCensus(self.rows + later.rows, traits, units, plain)


def take_census(
    texts: Sequence[str], rows: Sequence[int], place: Callable[[int], Place], points: bool
) -> CellCensus:
    """`texts[i]` is in `rows[i]` rows, first at `place(i)`.

    `points` says that the file's format speaks for a decimal point, as commas between cells do.
    """
    joined = "\0" + "\0".join(texts)
    point_doubt = "point!" if points else "point?"
    traits: dict[str, Place] = {}

    def known_rows() -> int:
        unknown = (n for text, n in zip(texts, rows, strict=True) if text in NOT_VALUES)
        return sum(rows) - (0 if NOT_VALUES.isdisjoint(texts) else sum(unknown))

    def search(**patterns: re.Pattern[str]) -> None:
        for trait, pattern in patterns.items():
            if cell := pattern.search(joined):
                traits[trait] = place(joined.count("\0", 0, cell.start()))

    if _PLAIN_NUMBERS.fullmatch(joined):
        search(digit=_ONE_DIGIT, whole=_UNDER_A_THOUSAND)
        if "." in joined:
            search(point=_SURE_FRACTION, zeros=_ROUND_THOUSANDS, **{point_doubt: _MAYBE_THOUSANDS})
        known = known_rows()
        return CellCensus(Counter(numbers=known), traits, frozenset([""] if known else []))
    if _ISO_DATES.fullmatch(joined):
        return CellCensus(Counter(dates=known_rows()), plain=False)
    if not _MORE_THAN_A_WORD.search(joined):
        return CellCensus(Counter(text=known_rows()), plain=False)

    search(whole=_UNDER_A_THOUSAND, zeros=_ROUND_THOUSANDS)
    kinds: Counter[str] = Counter()
    units = set()
    for index, (text, count) in enumerate(zip(texts, rows, strict=True)):
        if text not in NOT_VALUES:
            kind, unit, shown = _classify(text, point_doubt)
            kinds[kind] += count
            if kind == "numbers":
                units.add(unit)
            for trait in shown:
                if trait not in traits:
                    traits[trait] = place(index)
    return CellCensus(kinds, traits, frozenset(units), plain=False)


def _classify(text: str, point_doubt: str) -> tuple[str, str, Sequence[str]]:
    """A cell's kind, its unit and its traits."""
    if not _NUMBER_OR_DATE.match(text):
        return "yes/no" if truth(text) else "text", "", ()
    if _CODE.fullmatch(text):
        return "text", "", ["code"]
    if numeral := parse_number(text):
        readings, unit, digits = numeral
        traits = [] if re.fullmatch(PLAIN_NUMBER, text) else ["respelt"]
        if len(readings) == 1:
            traits += readings
        elif readings["point"] != readings["comma"]:
            traits.append(_doubt(text, numeral, point_doubt))
        if len(text) == 1:
            traits.append("digit")
        elif digits[0] == "0" and digits[1:2].isdigit():
            traits.append("padded")
        elif text[0] == "+" or " " in digits:
            traits.append("dialled")
        return "numbers", unit, traits
    if dates := parse_date(text):
        doubt = ["order?"] if len(set(dates.values())) > 1 else []
        return "dates", "", ["respelt", *(dates if len(dates) == 1 else doubt)]
    return "text", "", ()


def _doubt(text: str, numeral: Numeral, point_doubt: str) -> str:
    """The trait of a number that has two readings."""
    if "," not in numeral.digits:
        return "point?" if numeral.unit else point_doubt
    english = numeral.unit in _POINT_CURRENCIES and not text.endswith(numeral.unit)
    return "point!" if english and point_doubt == "point!" else "comma?"


@frozen
class ColumnType:
    kind: Literal["numbers", "dates", "yes/no", "text"] = "text"
    notation: str | None = None
    """The decimal mark or the date order; None if the cells are spelt as in a rule file."""
    fault: Callable[[], Diagnostic] | None = None
    """Why the column cannot be read, if it has two readings."""
    plain: bool = field(default=False, eq=False)
    """Whether any parser of floats reads its known cells rightly."""

    def respelt(self, texts: list[str], named: Collection[Constant] = ()) -> list[str]:
        """The cells as a rule file spells them. Those that rules have `named` stay as they are."""
        changes = {} if self.kind == "text" else dict.fromkeys(MISSING.intersection(texts), "")
        if self.notation:
            changes |= {t: new for t in texts if (new := self._readings(t).get(self.notation))}
        changes = {old: new for old, new in changes.items() if old not in named}
        return [changes.get(text, text) for text in texts] if changes else texts

    def _readings(self, text: str) -> Mapping[str, str]:
        if self.kind == "dates":
            return parse_date(text)
        return numeral.readings if (numeral := parse_number(text)) else {}


def infer_types(censuses: Mapping[str, CellCensus], options: ReadOptions) -> dict[str, ColumnType]:
    """Each column's type: that of most of its known cells, in the one notation that they fit."""
    kinds = {name: _kind(name, census) for name, census in censuses.items()}
    shown = {t for name, c in censuses.items() if kinds[name] != "text" for t in c.traits}
    types = {}
    for name, census in censuses.items():
        if kinds[name] == "numbers":
            types[name] = _number_type(name, census, options.decimal, shown)
        elif kinds[name] == "dates":
            types[name] = _date_type(name, census, options.date_order, shown)
        elif kinds[name] == "yes/no":
            types[name] = ColumnType("yes/no")
        else:
            types[name] = ColumnType()
    return types


def _kind(name: str, census: CellCensus) -> str:
    rows, traits, units = census.rows, census.traits.keys(), census.units
    if rows["yes/no"] and not (rows["text"] or rows["dates"]):
        return "numbers" if rows["numbers"] > rows["yes/no"] else "yes/no"
    if 2 * rows["dates"] > rows.total():
        return "dates"
    identifiers = (
        "code" in traits
        or {"padded", "digit"} <= traits
        or (traits & {"padded", "dialled"} and names_identifiers(name))
    )
    one_unit = len(units - {""}) <= 1 and units != {"", "%"}
    mostly = 2 * rows["numbers"] > rows.total() or not rows.total()
    return "numbers" if mostly and one_unit and not identifiers else "text"


def _number_type(name: str, census: CellCensus, option: str | None, table: set[str]) -> ColumnType:
    """The cells settle the mark; else the option; else the same mark in the other columns."""
    traits = census.traits
    shown = [mark for mark in DECIMALS if mark in traits]
    doubts = [trait for trait in ("point?", "point!", "comma?") if trait in traits]
    # No program writes 950 beside 1.200, unless the point groups thousands.
    presumed = doubts == ["point!"] and not traits.keys() >= {"whole", "zeros"}
    elsewhere = table.intersection(DECIMALS) or ({"point"} if presumed else set())
    if len(shown) == 1:
        mark = shown[0]
    elif not shown and not doubts:
        mark = "point"
    elif option:
        mark = option
    elif not shown and len(elsewhere) == 1 and elsewhere == {doubt[:-1] for doubt in doubts}:
        (mark,) = elsewhere
    else:
        problem = "a mark may be decimal or may group thousands"
        problem = "some numbers have a decimal point and some a comma" if shown else problem
        hint = "name the decimal mark: --decimal point (1,234.5) or --decimal comma (1.234,5)"
        return _refused(
            "ambiguous-number", name, problem, hint, [traits[t] for t in shown or doubts]
        )
    if "respelt" in traits or mark != "point":
        return ColumnType("numbers", mark)
    return ColumnType("numbers", plain=census.plain)


def _date_type(name: str, census: CellCensus, option: str | None, table: set[str]) -> ColumnType:
    """The cells settle the order; else the option; else the other columns."""
    traits = census.traits
    shown = [order for order in DATE_ORDERS if order in traits]
    elsewhere = table.intersection(DATE_ORDERS)
    if len(shown) == 1:
        order = shown[0]
    elif not shown and "order?" not in traits:
        order = DATE_ORDERS[0]
    elif option:
        order = option
    elif len(elsewhere) == 1:
        (order,) = elsewhere
    else:
        problem = "some dates start with the day and some with the month"
        problem = problem if shown else "a date may start with the day or with the month"
        hint = "name the order: --date-order dmy (31/12/2025) or --date-order mdy (12/31/2025)"
        return _refused(
            "ambiguous-date", name, problem, hint, [traits[t] for t in shown or ["order?"]]
        )
    return ColumnType("dates", order if "respelt" in traits else None)


def _refused(code: str, name: str, problem: str, hint: str, cells: list[Place]) -> ColumnType:
    return ColumnType(fault=partial(_fault, code, f"in column {name}, {problem}", hint, cells))


def _fault(code: str, message: str, hint: str, cells: Sequence[Place]) -> Diagnostic:
    *others, last = sorted((cell() for cell in cells), key=lambda span: (span.path, span.line))
    return Diagnostic(code, message, last, hint, related=tuple((s, "and here") for s in others))
