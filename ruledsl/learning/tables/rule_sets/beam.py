"""Beam search for the body of one rule, general to specific, as in CN2."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ruledsl.arrays.bitsets import Bits, popcount
from ruledsl.arrays.keys import run_starts
from ruledsl.arrays.types import Floats, Ids
from ruledsl.data.j_measure import j_measure
from ruledsl.learning.tables.conditions import Body, ColumnCondition
from ruledsl.learning.tables.rule_sets.mdl import REDUNDANCY
from ruledsl.learning.tables.training import Refinements, TrainingSet

_PROPOSALS = 2  # bodies yielded for each length and each gain estimate
ERROR_BITS = 1.5  # about what one corrected error saves
_PATIENCE = 2  # lengths without a better body, before a search stops


class CoverGoal(NamedTuple):
    """The rows that a new rule should cover, and those that it should not."""

    positives: Bits
    negatives: Bits


def gain_estimates(hits: Ids, misses: Ids, positives: int, negatives: int) -> tuple[Floats, Floats]:
    """Two estimates of the bits that a rule saves: by J-measure, and by errors corrected."""
    rows = positives + negatives + 1
    return rows * j_measure(hits, hits + misses, positives, rows), ERROR_BITS * (hits - misses)


def beam_search(
    training: TrainingSet,
    goal: CoverGoal,
    refinements: Refinements,
    width: int,
    longest: int,
    start: Body = (),
    lookahead: int = 0,
) -> Iterator[Body]:
    """Yields the best few bodies of each length that extend `start`.

    It stops when longer bodies are no better, but not before `lookahead` conditions: the
    conditions of an exclusive or have no gain until all are present.
    """
    rows = training.covered(start)
    positives, negatives = int(popcount(goal.positives)), int(popcount(goal.negatives))
    goal = CoverGoal(goal.positives & rows, goal.negatives & rows)
    items, slots, item_keys = refinements
    if not positives or not len(items):
        return
    slot_starts = run_starts(slots).nonzero()[0]
    # The beam is parallel arrays: each body's added items, fingerprint, misses and model cost.
    beam, keys = np.empty((1, 0), np.int64), np.zeros(1, np.uint64)
    beam_misses, beam_costs = popcount(goal.negatives)[None], np.zeros(1)
    best_scores, stalled = np.full(2, -np.inf), 0
    for length in range(len(start) + 1, longest + 1):
        hits, misses = training.count_refinements(beam, items, *goal)
        column_cost = training.column_cost(length) - training.column_cost(length - 1)
        added_costs = REDUNDANCY * training.cost_scale * (training.item_costs[items] + column_cost)
        costs = beam_costs[:, None] + added_costs
        useless = (misses == beam_misses[:, None]) | (hits == 0)
        gains = gain_estimates(hits, misses, positives, negatives)
        scores = [np.where(useless, -np.inf, gain - costs) for gain in gains]
        stalled += 1
        for kind, score in enumerate(scores):
            for index in _best(score, _PROPOSALS):
                body, added = divmod(index, len(items))
                if score[body, added] > best_scores[kind]:
                    best_scores[kind], stalled = score[body, added], 0
                yield (*start, *(training.items[i] for i in (*beam[body], items[added])))
        if stalled >= _PATIENCE and length >= lookahead:
            return

        # Refine only the bodies that have misses, have hits enough to repay their cost, and are
        # the best of their slot.
        score, most_gain = scores[0], hits * np.log2(1 + (negatives + 1) / positives)
        score[(misses == 0) | (most_gain < costs)] = -np.inf
        score[score < np.maximum.reduceat(score, slot_starts, axis=1)[:, slots]] = -np.inf
        body, added = np.divmod(_best(score, width * max(4, 3 * length)), len(items))
        keys = keys[body] + item_keys[added]
        survivors = np.sort(np.unique(keys, return_index=True)[1])[:width]
        if not len(survivors):
            return
        body, added, keys = body[survivors], added[survivors], keys[survivors]
        beam = np.column_stack((beam[body], items[added]))
        beam_misses, beam_costs = misses[body, added], costs[body, added]


def _best(scores: Floats, most: int) -> Ids:
    """The flat indices of the highest finite scores, best first. Ties go to the lower index."""
    flat = scores.ravel()
    least = np.partition(flat, -most)[-most] if len(flat) > most else -np.inf
    places = np.flatnonzero(flat >= least if least > -np.inf else flat > least)
    return places[np.argsort(-flat[places], kind="stable")[:most]]


def best_thresholds(
    training: TrainingSet, goal: CoverGoal, rest: Body, item: ColumnCondition
) -> Iterator[ColumnCondition]:
    """The item with its threshold moved to the best split points, given the conditions `rest`."""
    rows, feature = training.covered(rest), training.features[item.column]
    positives, negatives = (training.histogram(item.column, rows & side) for side in goal)
    present = np.flatnonzero(positives + negatives)
    if len(present) < 2:
        return
    hits, misses = (np.cumsum(side[present])[:-1] for side in (positives, negatives))
    if item.low:
        hits, misses = positives.sum() - hits, negatives.sum() - misses
    scores = gain_estimates(
        hits, misses, int(popcount(goal.positives)), int(popcount(goal.negatives))
    )
    for gap in sorted({int(score.argmax()) for score in scores}):
        under, over = feature.around(feature.cut_between(present[gap], present[gap + 1]))
        yield over if item.low else under
