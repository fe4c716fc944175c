"""Key-collision clustering of texts that differ only in case, width, spacing or a final period."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from ruledsl.arrays.keys import run_starts

_AT_ONCE = 1 << 16
_UNTIDY = ("  ", "\t", "\n", ".\0")
_TYPOGRAPHY = str.maketrans("\u2019", "'", "\u00ad\u200b\u2060\ufeff")  # the last are invisible
_IDENTIFIER_NAME = re.compile(
    r"(?i:(?:^|[\W_])(?:id|key|zip|tel|fax|sku|fips)|code|phone|mobile)\W*$|[a-z]I[dD]$"
)


def names_identifiers(column: str) -> bool:
    """Whether a column's name says that its cells are identifiers, whose spelling matters."""
    return _IDENTIFIER_NAME.search(column) is not None


def spelling_key(text: str) -> str:
    """What all the spellings of one word have in common."""
    return _tidied(text).casefold()


def _tidied(text: str) -> str:
    plain = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)
    return " ".join(plain.split()).removesuffix(".")


def clusters(texts: Sequence[str]) -> list[list[int]]:
    """The indices of each group of distinct texts that share a key. It holds only their hashes."""
    if len(texts) < 2 or in_one_style(texts):
        return []
    keys = (key for block in _blocks(texts) for key in _keys(block))
    hashes = np.fromiter(map(hash, keys), np.int64, len(texts))
    ordered = np.sort(hashes)
    groups: dict[str, list[int]] = {}
    for index in np.flatnonzero(np.isin(hashes, ordered[~run_starts(ordered)])).tolist():
        groups.setdefault(spelling_key(texts[index]), []).append(index)
    return [group for group in groups.values() if len(group) > 1]


def _blocks(texts: Sequence[str]) -> Iterator[Sequence[str]]:
    return (texts[start : start + _AT_ONCE] for start in range(0, len(texts), _AT_ONCE))


def _joined_if_tidy(block: Sequence[str]) -> str:
    joined = "\0".join(block) + "\0"
    tidy = joined.isascii() and not any(mark in joined for mark in _UNTIDY)
    return joined if tidy and joined.count("\0") == len(block) else ""


def in_one_style(*groups: Sequence[str]) -> bool:
    """A quick test that no two texts can share a key: all are tidy, and cased in the same way."""
    styles = [str.islower, str.isupper, str.istitle]
    for block in (_joined_if_tidy(block) for texts in groups for block in _blocks(texts)):
        if not (styles := [style for style in styles if style(block)]):
            return False
    return True


def _keys(block: Sequence[str]) -> list[str]:
    joined = _joined_if_tidy(block)
    return joined.lower().split("\0")[:-1] if joined else list(map(spelling_key, block))


def is_one_word(spellings: Collection[str], shortest: int = 3) -> bool:
    """Whether texts that share a key mean the same. Case matters in codes: `Aa`, `AaBb`."""
    tidy = set(map(_tidied, spellings))
    return len(tidy) == 1 or all(
        len(text) >= shortest
        and text in (text.lower(), text.upper(), text.title(), text.capitalize())
        for text in tidy
    )


def difference(one: str, other: str) -> str:
    """How two texts that share a key differ, for a message."""
    if one.casefold() == other.casefold():
        return "letter case"
    if one.removesuffix(".") == other.removesuffix("."):
        return "a final period"
    return "spacing" if one.split() == other.split() else "the form of their characters"
