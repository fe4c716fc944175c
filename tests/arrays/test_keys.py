"""Indexes and growing relations against dictionaries, with keys dense, sparse and too wide."""

import numpy as np
import pytest

from ruledsl.arrays.keys import Index, group
from ruledsl.match.relation import GrowingRelation

SHAPES = [(1, 5, 30), (1, 2**30, 30), (3, 4, 60), (2, 10**6, 9000), (9, 2**30, 700), (200, 2, 50)]
SHAPES.append((12, 500, 9000))  # several columns follow the numbered ones in a key


def sample(rng, width, radix, size):
    """Columns in which many rows repeat, and many differ only in the last cell."""
    rows = rng.integers(radix, size=(max(size // 3, 1), width))[
        rng.integers(size // 3 or 1, size=size)
    ]
    rows[::2, -1] = rng.integers(radix, size=2)[rng.integers(2, size=len(rows[::2]))]
    return rows.astype(np.int32)


@pytest.mark.parametrize(("width", "radix", "size"), [*SHAPES, (70, 5, 0)])
def test_index(width, radix, size):
    rng = np.random.default_rng(0)
    rows = sample(rng, width, radix, size)
    probe = np.concatenate([rows[::2], sample(rng, width, 2 * radix, size + 3)])
    places = {}
    for number, row in enumerate(map(tuple, rows.tolist())):
        places.setdefault(row, []).append(number)
    expected = [places.get(row, []) for row in map(tuple, probe.tolist())]

    index = Index(list(rows.T))
    pairs = zip(*index.join(list(probe.T)), strict=True)
    assert list(pairs) == [(p, own) for p, owns in enumerate(expected) for own in owns]
    assert all(f in (e or [-1]) for f, e in zip(index.find(list(probe.T)), expected, strict=True))
    first, labels = group(list(rows.T))
    assert first.tolist() == [places[row][0] for row in sorted(places)]
    assert (rows[first][labels] == rows).all()


@pytest.mark.parametrize(("width", "radix", "size"), [*SHAPES, (2, 700, 3000)])
def test_growing(width, radix, size):
    rng = np.random.default_rng(0)
    rows, growing, numbers = sample(rng, width, radix, size), GrowingRelation([radix] * width), {}
    for batch in np.array_split(rows, 7):
        tuples = list(map(tuple, batch.tolist()))
        assert growing.find(list(batch.T)).tolist() == [numbers.get(row, -1) for row in tuples]
        for row, number in zip(tuples, growing.add(list(batch.T), len(batch)), strict=True):
            assert numbers.setdefault(row, number) == number
    assert growing.rows().rows() == sorted(numbers, key=numbers.get)
