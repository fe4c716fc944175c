"""Many lines of text from dictionary-encoded pieces, each distinct one of which is spelt once."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ruledsl.arrays.keys import pack_keys, present
from ruledsl.arrays.types import Ids

_PIECES_AT_ONCE = 1 << 16
_LONG = 1 << 18  # from this many lines on, memory matters more than the speed of indexing
_REPEATS = 16  # two pieces are fused if their combinations occur this often, on average


class LinePiece(NamedTuple):
    """One piece of every line: line `i` has `texts[codes[i]]`."""

    texts: NDArray[Any]
    codes: Ids

    @classmethod
    def of(cls, codes: Ids, spell: Callable[[int], Any]) -> LinePiece:
        """Spells each code that occurs, once."""
        if codes.strides == (0,):
            return cls(np.array([spell(codes.item(0))], object), np.broadcast_to(0, len(codes)))
        used = present(codes)
        texts = np.empty(len(used), object)
        texts[:] = list(map(spell, used.tolist()))
        return cls(texts, _renumbered(codes, used))

    def changed(self, change: Callable[[str], str]) -> LinePiece:
        texts = [text and change(text) for text in self.texts.tolist()]
        return LinePiece(np.array(texts, object), self.codes)


def lines(pieces: Sequence[LinePiece]) -> Iterator[str]:
    """All the pieces joined, many lines at a time."""
    pieces = list(_fused(pieces))
    texts = np.concatenate([piece.texts for piece in pieces])
    starts = np.cumsum([0, *(len(piece.texts) for piece in pieces[:-1])])
    step = _PIECES_AT_ONCE // len(pieces) + 1
    for start in range(0, len(pieces[0].codes), step):
        codes = np.stack([piece.codes[start : start + step] for piece in pieces]) + starts[:, None]
        yield "".join(texts.take(codes.T.ravel()).tolist())


def texts(pieces: Sequence[LinePiece]) -> list[str]:
    """Each line's pieces, joined."""
    columns = [piece.texts[piece.codes].tolist() for piece in pieces]
    return list(map("".join, zip(*columns, strict=True)))


def _renumbered(codes: Ids, used: Ids) -> Ids:
    """Each code's place among those that are used."""
    if len(used) == used[-1] + 1:
        return codes
    places = np.empty(used[-1] + 1, np.min_scalar_type(-len(used)))
    places[used] = np.arange(len(used))
    renumbered: Ids = places[codes]
    return renumbered


def _fused(pieces: Sequence[LinePiece]) -> Iterator[LinePiece]:
    """Fuses adjacent pieces that have few combinations, so that fewer strings are joined."""
    left, count = pieces[0], len(pieces[0].codes)
    for right in pieces[1:]:
        sizes = len(left.texts), len(right.texts)
        if count >= _REPEATS and sizes[0] * sizes[1] <= min(count, 2**31 - 1):
            pairs = pack_keys(
                (left.codes, right.codes), sizes, np.int32 if count > _LONG else np.intp
            )
            if len(used := present(pairs)) <= count // _REPEATS:
                both = left.texts[used // sizes[1]] + right.texts[used % sizes[1]]
                left = LinePiece(both, _renumbered(pairs, used))
                continue
        yield left
        left = right
    yield left
