"""Candidate rules: beam searches by J-measure among the rows that are still predicted badly."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ruledsl.data.j_measure import j_measure
from ruledsl.learning.rounding import short_number
from ruledsl.learning.tables.bitsets import Bits, Ints, count
from ruledsl.learning.tables.branch_and_bound import Floats
from ruledsl.learning.tables.columns import Item
from ruledsl.learning.tables.training import DISCOUNT, Body, Examples, Menu

_OFFERS = 2  # bodies of each length, by each of the two merits
ERROR_BITS = 1.5  # about what a mended decision saves
_PATIENCE = 2  # lengths without a better body, before a search stops


class Aim(NamedTuple):
    """The rows that a new rule should cover, and those that it should not."""

    wanted: Bits
    unwanted: Bits


def merits(hits: Ints, misses: Ints, wanted: int, unwanted: int) -> tuple[Floats, Floats]:
    """Two guesses at the bits that a rule saves: by its J, and by the decisions that it mends."""
    rows = wanted + unwanted + 1
    return rows * j_measure(hits, hits + misses, wanted, rows), ERROR_BITS * (hits - misses)


def candidates(
    examples: Examples,
    aim: Aim,
    menu: Menu,
    width: int,
    longest: int,
    start: Body = (),
    blind: int = 0,
) -> Iterator[Body]:
    """The best few bodies of each length that extend `start`.

    The search stops when longer bodies are no better, but not before `blind` conditions: those of
    an exclusive or say nothing until all are there.
    """
    rows = examples.passing(start)
    wanted, unwanted = int(count(aim.wanted)), int(count(aim.unwanted))
    aim = Aim(aim.wanted & rows, aim.unwanted & rows)
    if not wanted or not len(menu.items):
        return
    firsts = np.flatnonzero(np.diff(menu.slots, prepend=-1))
    stems, keys = np.empty((1, 0), np.int64), np.zeros(1, np.int64)
    stem_misses, prices = count(aim.unwanted)[None], np.zeros(1)
    records, stalled = np.full(2, -np.inf), 0
    for length in range(len(start) + 1, longest + 1):
        hits, misses = examples.extensions(stems, menu.items, *aim)
        naming = examples.naming(length) - examples.naming(length - 1)
        price = prices[:, None] + DISCOUNT * examples.leniency * (
            examples.prices[menu.items] + naming
        )
        useless = (misses == stem_misses[:, None]) | (hits == 0)
        scores = [
            np.where(useless, -np.inf, m - price) for m in merits(hits, misses, wanted, unwanted)
        ]
        stalled += 1
        for kind, score in enumerate(scores):
            for place in _best(score, _OFFERS):
                stem, extra = divmod(place, len(menu.items))
                if score[stem, extra] > records[kind]:
                    records[kind], stalled = score[stem, extra], 0
                yield (*start, *(examples.items[i] for i in (*stems[stem], menu.items[extra])))
        if stalled >= _PATIENCE and length >= blind:
            return

        score = scores[0]
        # More conditions help only a rule that has misses, and hits enough to pay for them.
        score[(misses == 0) | (hits * np.log2(1 + (unwanted + 1) / wanted) < price)] = -np.inf
        score[score < np.maximum.reduceat(score, firsts, axis=1)[:, menu.slots]] = -np.inf
        stem, extra = np.divmod(_best(score, width * max(4, 3 * length)), len(menu.items))
        chosen = np.sort(np.unique(keys[stem] + menu.keys[extra], return_index=True)[1])[:width]
        if not len(chosen):
            return
        stem, extra = stem[chosen], extra[chosen]
        stems, keys = (
            np.column_stack((stems[stem], menu.items[extra])),
            keys[stem] + menu.keys[extra],
        )
        stem_misses, prices = misses[stem, extra], price[stem, extra]


def _best(scores: Floats, most: int) -> Ints:
    """The flat places of the highest finite scores, best first. Ties go to the earlier place."""
    flat = scores.ravel()
    least = np.partition(flat, -most)[-most] if len(flat) > most else -np.inf
    places = np.flatnonzero(flat >= least if least > -np.inf else flat > least)
    return places[np.argsort(-flat[places], kind="stable")[:most]]


def placements(examples: Examples, aim: Aim, rest: Body, item: Item) -> Iterator[Item]:
    """The best of all places for a threshold, beside the conditions `rest`."""
    rows, feature = examples.passing(rest), examples.features[item.column]
    wanted, unwanted = (examples.histogram(item.column, rows & side) for side in aim)
    present = np.flatnonzero(wanted + unwanted)
    if len(present) < 2:
        return
    hits, misses = (np.cumsum(side[present])[:-1] for side in (wanted, unwanted))
    if item.low:
        hits, misses = wanted.sum() - hits, unwanted.sum() - misses
    scores = merits(hits, misses, int(count(aim.wanted)), int(count(aim.unwanted)))
    for gap in sorted({int(score.argmax()) for score in scores}):
        bound = short_number(feature.values[present[gap]], feature.values[present[gap + 1]])
        under, over = feature.around(bisect_left(feature.values, bound, hi=feature.numbers))
        yield over if item.low else under
