"""A table of cases, for a variable whose next value turns on too many to find them one by one."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from attrs import frozen

from ruledsl.arrays.types import Ids
from ruledsl.learning.traces.bits import Floats
from ruledsl.learning.traces.candidates.log import NOTHING, Effect
from ruledsl.learning.traces.candidates.patterns import MOST_VALUES
from ruledsl.learning.traces.candidates.terms import (
    NEXT,
    Body,
    Feature,
    Holds,
    Named,
    Pattern,
    Rule,
    both_ways,
    opposite,
)
from ruledsl.learning.traces.candidates.views import Workshop, aimed_views
from ruledsl.learning.traces.clauses.findings import Findings

_FEWEST_CASES = 12
_TESTS = 60


@frozen(eq=False)
class _Case:
    action: str | None
    body: Body
    steps: Ids


def tabulated(shop: Workshop, effect: Effect) -> Findings | None:
    """Rules for cases that exclude each other, if the variable has no arguments and needs many."""
    facts = shop.log.facts[effect.name]
    if not facts.valued or facts.arity or not 2 < len(facts.seen[0]) <= MOST_VALUES:
        return None
    views = (view for a in shop.actions for view in aimed_views(shop, effect, a, thorough=False))
    copied = sum(np.count_nonzero(v.did) for v in views if _copies(v.head))
    if copied > len(effect.steps) / 2:
        return None
    table = _Table(shop, effect.name)
    cases = [found for case in table.split(table.whole) if (found := table.rules(case))]
    rules = {rule: chance for found in cases for rule, chance in found.items()}
    return rules if len(cases) >= _FEWEST_CASES else None


def _copies(head: Holds) -> bool:
    """Whether the new value is an argument of the action, or is reached along a relation."""
    if isinstance(head.given[0], Named):
        return False
    patterns = (support.pattern for support in head.pattern.supports)
    return not head.pattern.supports or any(pattern.given for pattern in patterns)


class _Table:
    def __init__(self, shop: Workshop, name: str) -> None:
        self.shop, self.name, log = shop, name, shop.log
        self.rows = shop.scope(None).rows
        self.values = np.append(NOTHING, log.facts[name].seen[0])
        now, then = (self.rows.value(Pattern(name, (None,), lag).blanks[0]) for lag in (0, NEXT))
        self._moves = np.searchsorted(self.values, [now, then])
        known = (then != NOTHING) & (now != NOTHING) if name in log.gappy else True
        self.whole = _Case(None, (), np.flatnonzero(np.broadcast_to(known, log.size)))
        offered = (f for f in shop.menu(shop.scope(None), False).features if shop.is_near(name, f))
        self._tests = [f for f in offered if opposite(f) and getattr(f, "sign", True)][:_TESTS]
        self._variables = [
            facts
            for facts in log.facts.values()
            if facts.valued and not facts.arity and len(facts.seen[0]) <= MOST_VALUES
            if shop.is_near(name, Holds(Pattern(facts.name, (None,))))
        ]

    def _rates(self, steps: Ids) -> tuple[Floats, Floats]:
        """The moves from each value to each, and each value's rate where it does not yet hold."""
        size = len(self.values)
        now, then = self._moves[:, steps]
        moves = np.bincount(now * size + then, minlength=size * size).reshape(size, size)
        arrivals = moves.sum(axis=0) - moves.diagonal()
        return moves.astype(np.float64), arrivals / np.maximum(len(steps) - moves.sum(axis=1), 1)

    def _worth(self, case: _Case) -> float:
        """The log-likelihood, less a price for each value that the case's rule would name."""
        moves, rates = self._rates(case.steps)
        chances = np.tile(rates, (len(rates), 1))
        np.fill_diagonal(chances, np.maximum(1 - rates.sum() + rates, 1e-3))
        chances /= chances.sum(axis=1, keepdims=True)
        price = (1 + math.log(len(rates))) * np.count_nonzero(rates)
        return float(moves[moves > 0] @ np.log(chances[moves > 0])) - price

    def split(self, case: _Case) -> Iterator[_Case]:
        options = [[part for part in parts if len(part.steps)] for parts in self._partings(case)]
        worths = [sum(map(self._worth, parts)) - len(parts) for parts in options]
        needed = self._worth(case) + self.shop.evidence + math.log(len(options) + 1)
        if max(worths, default=needed) <= needed:
            yield case
        else:
            for part in options[worths.index(max(worths))]:
                yield from self.split(part)

    def _partings(self, case: _Case) -> Iterator[list[_Case]]:
        log, steps = self.shop.log, case.steps

        def narrowed(feature: Feature) -> _Case:
            kept = steps[self.rows.where([feature])[steps]]
            return _Case(case.action, (*case.body, feature), kept)

        if case.action is None:
            yield [_Case(a, case.body, steps[log.takes(a, steps)]) for a in self.shop.actions]
        for facts in self._variables:
            codes = facts.seen[0].tolist()
            parts = [narrowed(Holds(Pattern(facts.name, (Named(code),)))) for code in codes]
            if sum(len(part.steps) for part in parts) == len(steps):
                yield parts
        for test in self._tests:
            parts = [narrowed(feature) for feature in both_ways(test)]
            if sum(len(part.steps) for part in parts) == len(steps):
                yield parts

    def rules(self, case: _Case) -> Findings:
        rates = self._rates(case.steps)[1]
        heads = (Holds(Pattern(self.name, (Named(code),))) for code in self.values.tolist())
        pairs = zip(heads, rates.tolist(), strict=True)
        return {Rule.of(case.action, case.body, head): rate for head, rate in pairs if rate}
