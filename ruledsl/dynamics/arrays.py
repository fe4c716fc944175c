"""Groups and components of array rows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from ruledsl.arrays.keys import Ids, run_starts
from ruledsl.syntax.tree import TOLERANCE

Floats = NDArray[np.float64]

EMPTY: Ids = np.empty(0, np.int32)


def joined(parts: Iterable[Ids]) -> Ids:
    """The arrays end to end, of which there may be none."""
    return np.concatenate([EMPTY, *parts])


def sums(labels: Ids, weights: Floats, count: int = 0) -> Floats:
    """The total weight of each label."""
    return np.bincount(labels, weights, count).astype(np.float64, copy=False)


class Grouping:
    """Members gathered under `count` labels. Without `members`, they are the labels' own rows."""

    __slots__ = ("count", "filled", "members", "starts")

    def __init__(self, labels: Ids, count: int, members: Ids | None = None) -> None:
        order = labels.argsort(kind="stable")
        self.count = count
        self.members = order if members is None else members[order]
        self.starts = run_starts(labels[order]).nonzero()[0]
        self.filled = labels[order[self.starts]]
        """The labels that have members; theirs begin at `starts`."""

    @property
    def sizes(self) -> Ids:
        return np.diff(self.starts, append=len(self.members))

    def __iter__(self) -> Iterator[tuple[int, Ids]]:
        ends = (self.starts + self.sizes).tolist()
        for label, start, end in zip(self.filled.tolist(), self.starts.tolist(), ends, strict=True):
            yield label, self.members[start:end]


def components(count: int, left: Ids, right: Ids) -> Ids:
    """For each of `count` vertices, the least vertex that the edges connect it to."""
    least = np.arange(count)
    while len(left):
        np.minimum.at(least, np.maximum(left, right), np.minimum(left, right))
        while not np.array_equal(further := least[least], least):
            least = further
        left, right = least[left], least[right]
        apart = left != right
        left, right = left[apart], right[apart]
    return least


def distinct_rows(matrix: Ids) -> tuple[Ids, Ids]:
    """The first of each distinct row of a wide matrix, and each row's group."""
    if not matrix.size:
        return np.arange(min(len(matrix), 1)), np.zeros(len(matrix), np.intp)
    whole = np.dtype((np.void, matrix.shape[1] * matrix.itemsize))
    rows = np.ascontiguousarray(matrix).view(whole).ravel()
    _, first, labels = np.unique(rows, return_index=True, return_inverse=True)
    return first, labels


class Lottery:
    """Draws from many small distributions at once. Their alternatives are numbered end to end."""

    def __init__(self, distributions: Sequence[Sequence[float]]) -> None:
        self.starts = np.cumsum([0, *map(len, distributions)])
        self._bounds = np.array(
            [
                2 * number + (total if total < 1 - TOLERANCE else 1.5)
                for number, shares in enumerate(distributions)
                for total in accumulate(shares)
            ]
        )

    def draw(self, distributions: Ids, rng: np.random.Generator) -> Ids:
        places = 2 * distributions + rng.random(len(distributions))
        drawn: Ids = self._bounds.searchsorted(places, "right")
        return drawn
