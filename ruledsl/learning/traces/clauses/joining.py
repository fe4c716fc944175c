"""The joint rules of effects that depend on each other: one for each combination of their rules."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np
from attrs import frozen

from ruledsl.arrays.keys import group
from ruledsl.arrays.types import Ids, Mask
from ruledsl.learning.traces.candidates.log import Log
from ruledsl.learning.traces.candidates.terms import Body, Each, Holds, Rule, closed
from ruledsl.learning.traces.clauses.findings import Clause, Outcome, unspoken
from ruledsl.learning.traces.clauses.outcomes import Mixture, mixture

_MOST_CASES = 16


@frozen(eq=False)
class Lane:
    """One effect in each of some rows."""

    head: Holds
    bodies: dict[Rule, Body]
    """The rules for it, with their conditions as they read here."""
    could: Mask
    """Where it has a chance: it is unmet, some rule gives it, and no certain rule decides it."""
    did: Mask
    states: Ids
    """Rows in one state have the same rules, with as many chances."""
    rules: list[list[Rule]]
    """By state: the rules that have a say."""
    live: Mask
    """By state: whether it would have a chance if it were unmet."""
    repeated: Mask
    """By state: whether some rule has several chances."""


@frozen(eq=False)
class Cell:
    """The rows in which the same rules have a say, and all of their conditions."""

    rules: tuple[Rule, ...]
    body: Body
    rows: Ids


def cells(lanes: Sequence[Lane]) -> Iterator[Cell]:
    """Rules can be joined only if they have their chances from the same objects."""
    first, labels = group([lane.states for lane in lanes])
    found: dict[tuple[Rule, ...], tuple[Body, list[int]]] = {}
    for label, row in enumerate(first.tolist()):
        bodies = [(r, lane.bodies[r]) for lane in lanes for r in lane.rules[lane.states[row]]]
        sources = {frozenset(f for f in body if isinstance(f, Each)) for _, body in bodies}
        if len(sources) == 1:
            body = closed(feature for _, own in bodies for feature in own)
            found.setdefault(tuple(rule for rule, _ in bodies), (body, []))[1].append(label)
    for rules, (body, own) in found.items():
        yield Cell(rules, body, np.flatnonzero(np.isin(labels, own, kind="table")))


def joint(log: Log, action: str | None, lanes: Sequence[Lane], cell: Cell) -> list[Clause]:
    """One rule for the cell or, if the outcomes turn on what already holds, one for each case."""
    single = ~np.any([lane.repeated[lane.states[cell.rows]] for lane in lanes], axis=0)
    rows = cell.rows[single & np.any([lane.could[cell.rows] for lane in lanes], axis=0)]
    if not len(rows):
        return []
    could = np.array([lane.could[rows] for lane in lanes]).T
    did = np.array([lane.did[rows] for lane in lanes]).T & could

    def clause(found: Mixture, among: Mask, state: Sequence[Holds]) -> Clause:
        heads = [lane.head for lane in lanes]
        outcomes = _outcomes(log, heads, found, np.asarray(could[among].any(axis=0)))
        return Clause(action, closed((*cell.body, *state)), outcomes)

    shared = mixture(could, did)
    if shared is None:
        return []
    first, cases = group(list(could.T.view(np.int8)))
    masks = [cases == case for case in range(len(first))] if len(first) <= _MOST_CASES else []
    apart = [own for among in masks if (own := mixture(could[among], did[among]))]
    gain = sum(own.likelihood - 1.5 * len(own.probabilities) for own in apart) - shared.likelihood
    if len(apart) < len(first) or gain < 8:
        return [clause(shared, np.ones(len(rows), np.bool_), ())]
    states = (_state(lanes, rows[row]) for row in first.tolist())
    return [clause(*case) for case in zip(apart, masks, states, strict=True)]


def _state(lanes: Sequence[Lane], row: int) -> list[Holds]:
    """Which of the effects are met in the row."""
    live = (lane for lane in lanes if lane.live[lane.states[row]])
    met = (Holds(x.head.pattern, x.head.sign != bool(x.could[row])) for x in live)
    return list(dict.fromkeys(met))


def _outcomes(
    log: Log, heads: Sequence[Holds], found: Mixture, possible: Mask
) -> tuple[Outcome, ...]:
    """An effect that never came is named at probability 0, to override the rule that gives it."""
    outcomes = [
        (min(chance, 0.9999), tuple(compress(heads, effects)))
        for chance, effects in zip(found.probabilities.tolist(), found.effects, strict=True)
        if effects.any()
    ]
    absent = compress(heads, possible)
    stopped = unspoken(log, absent, outcomes)
    return (*outcomes, (0.0, stopped)) if stopped else tuple(outcomes)
