"""Dictionary encoding of a column whose cells are spelt as in a rule file."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, compress, repeat
from operator import eq
from typing import TYPE_CHECKING, Any

import numpy as np

from ruledsl.data.numbers import NumberArray
from ruledsl.data.table import UNKNOWN, Column, Values
from ruledsl.syntax.constants import FALSE, TRUE, WHOLE_FLOATS, Constant, constant

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    Codes = NDArray[np.signedinteger]

UNKNOWN_VALUE = "?"
"""The value of an unknown cell, in a column that keeps such cells."""

_TRUTHS = {"true": TRUE, "yes": TRUE, "1": TRUE, "false": FALSE, "no": FALSE, "0": FALSE}
_INITIALS = {"t": TRUE, "y": TRUE, "f": FALSE, "n": FALSE}

_LONG_DICTIONARY = 200_000
MOST_BOXED = 20_000
"""A dictionary of more values is stored compactly, and not as a tuple."""

UNKNOWN_TEXTS = frozenset(("", UNKNOWN_VALUE))

PLAIN_NUMBER = r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]++)?(?:[eE]-[0-9]{1,2})?"
"""The numbers that `float` and `constant` read alike."""

# Both patterns match a whole column at once, with a NUL before each cell.
_SHORT_NUMBERS = re.compile(rf"(?:\0(?:{PLAIN_NUMBER}|\??))*+")
_NOT_A_WORD = re.compile(r"\0(?:[-.0-9?\0]|\Z)")


def truth(value: Constant) -> str | None:
    """TRUE or FALSE, if a yes/no variable can read the value."""
    text = str(value).lower() if isinstance(value, str) or value in (0, 1) else ""
    return _TRUTHS.get(text) or _INITIALS.get(text)


def is_truth_word(value: Constant) -> bool:
    """Whether it is a `truth` even if no rule says so. `N` and `F` have other meanings too."""
    return bool(truth(value)) and str(value).lower() not in _INITIALS


def as_yes_no(column: Column) -> Column | None:
    """The column with the values (TRUE, FALSE), or None if some cell is neither."""
    if not all(map(truth, column.values)):
        return None
    order = (TRUE, FALSE)
    return renumbered(column.name, order, [truth(v) == FALSE for v in column.values], column.codes)


def recode(column: Column, values: Sequence[Constant]) -> Column:
    """The same cells coded by `values`. A cell that is not among them becomes unknown."""
    place = {value: code for code, value in enumerate(values)}
    places = [place.get(value, UNKNOWN) for value in column.values]
    return renumbered(column.name, values, places, column.codes)


def renumbered(name: str, values: Sequence[Constant], places: ArrayLike, codes: Codes) -> Column:
    """A column whose row `i` holds `values[places[codes[i]]]`, in the smallest integers."""
    lookup = np.append(places, UNKNOWN).astype(np.min_scalar_type(-len(values) - 1))
    return Column(name, tuple(values) if isinstance(values, list) else values, lookup.take(codes))


def in_order(values: Iterable[Constant]) -> list[Constant]:
    """The distinct values: numbers ascending, then texts."""
    distinct = dict.fromkeys(values)
    texts = sorted(value for value in distinct if isinstance(value, str))
    return [*sorted(value for value in distinct if not isinstance(value, str)), *texts]


def union(dictionaries: Sequence[Values]) -> tuple[Values, Codes]:
    """The distinct values `in_order`, and the index there of each value of each dictionary."""
    arrays = [array for values in dictionaries if (array := _as_floats(values)) is not None]
    if arrays and len(arrays) == len(dictionaries):
        return _numbers(np.concatenate(arrays))
    cells = list(chain.from_iterable(dictionaries))
    values = in_order(cells)
    return values, _indices(cells, dict(zip(values, range(len(values)), strict=True)))


def _as_floats(values: Values) -> NDArray[np.float64] | None:
    """Values that are `in_order` as floats, if those hold them exactly."""
    if isinstance(values, NumberArray):
        return values.array
    ends = (*values[:1], *values[-1:])
    exact = all(not isinstance(value, str) and abs(value) <= WHOLE_FLOATS for value in ends)
    return np.array(values, np.float64) if exact else None


def _indices(cells: Values, place: Mapping[Constant, int]) -> Codes:
    return np.fromiter(map(place.__getitem__, cells), np.int32, len(cells))


def first_text(values: Sequence[Constant]) -> int:
    """Where the texts start, among values that are `in_order`."""
    return bisect_left(values, True, key=lambda value: isinstance(value, str))


def is_searchable(dictionary: Sequence[Constant]) -> bool:
    """Whether it has so many texts, and nothing else, that `search` beats hashing them."""
    return len(dictionary) >= _LONG_DICTIONARY and isinstance(dictionary[0], str)


def search(dictionary: Sequence[Any], values: Sequence[Constant]) -> Codes:
    """Each value's place in a dictionary of ascending texts or numbers, or -1, by binary search."""
    if isinstance(dictionary, NumberArray):
        return dictionary.search(values)
    places = np.full(len(values), -1)
    if isinstance(values, NumberArray):
        return places
    texts = list(map(isinstance, values, repeat(str)))
    chosen: list[Any] = list(compress(values, texts))
    if chosen and min(chosen) <= dictionary[-1] and max(chosen) >= dictionary[0]:
        found = [bisect_left(dictionary, value, 0, len(dictionary) - 1) for value in chosen]
        places[texts] = np.where(
            list(map(eq, map(dictionary.__getitem__, found), chosen)), found, -1
        )
    return places


def read_column(name: str, texts: list[str], codes: Codes, keep_unknown: bool) -> Column:
    """The column whose row `i` is spelt `texts[codes[i]]`. Every text is in some row."""
    joined = "\0" + "\0".join(texts)
    if _SHORT_NUMBERS.fullmatch(joined) and joined.count("\0") == len(texts):
        values, places = _numbers(
            np.array([np.nan if t in UNKNOWN_TEXTS else float(t) for t in texts])
        )
    elif joined.isascii() and not _NOT_A_WORD.search(joined) and (words := _words(texts)):
        values, places = words
    else:
        values, places = _constants(list(map(constant, texts)))
    column = renumbered(name, values, places, codes)
    return with_unknown(column) if keep_unknown and UNKNOWN in places else column


def with_unknown(column: Column) -> Column:
    """The column with its unknown cells as the value `?`."""
    unknown = column.codes == UNKNOWN
    if not unknown.any():
        return column
    column = recode(column, in_order([*column.values, UNKNOWN_VALUE]))
    column.codes[unknown] = column.values.index(UNKNOWN_VALUE)
    return column


def _constants(cells: Sequence[Constant]) -> tuple[list[Constant], Codes]:
    """The sorted distinct values, and each cell's index among them."""
    values = in_order(cell for cell in cells if cell not in ("", UNKNOWN_VALUE))
    place = dict(zip(values, range(len(values)), strict=True)) | {"": UNKNOWN, "?": UNKNOWN}
    return values, _indices(cells, place)


def _words(texts: list[str]) -> tuple[list[Constant], Codes] | None:
    """A fast path of `_constants`, for texts that are plain words. It is None if they repeat."""
    order = np.array(sorted(range(len(texts)), key=texts.__getitem__), np.int32)
    boxed = np.array(texts, object)[order]
    if (boxed[1:] == boxed[:-1]).any():
        return None
    places = np.empty(len(texts), np.int32)
    places[order] = np.arange(len(texts), dtype=np.int32)
    return boxed.tolist(), places


def number_column(name: str, numbers: NDArray[np.float64], codes: Codes) -> Column:
    """`read_column` for plain numbers that are parsed already, with NaN for unknown."""
    return renumbered(name, *_numbers(numbers), codes)


def _numbers(numbers: NDArray[np.float64]) -> tuple[Sequence[Constant], Codes]:
    """A fast path of `_constants`, for plain numbers."""
    distinct, places = np.unique(numbers, return_inverse=True)
    places[np.isnan(numbers)] = UNKNOWN
    distinct = distinct[~np.isnan(distinct)]
    values = NumberArray(distinct)
    return values if len(values) > MOST_BOXED else list(values), places
