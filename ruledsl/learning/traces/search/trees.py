"""Decision tree induction, for a variable whose next value depends on very many cases.

A position on a grid, logged as one number, needs a rule for each cell and action. The hill climb
would find those one at a time.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
from attrs import frozen

from ruledsl.arrays.types import Floats, Ids
from ruledsl.learning.traces import objective
from ruledsl.learning.traces.relational.candidates import Candidate
from ruledsl.learning.traces.relational.enumeration import MAX_VALUES
from ruledsl.learning.traces.relational.features import (
    NEXT,
    AtomPattern,
    Body,
    Feature,
    Holds,
    Named,
    increment_of,
    opposite,
    with_opposite,
)
from ruledsl.learning.traces.relational.log import NOTHING, Effect
from ruledsl.learning.traces.search.space import HypothesisSpace, deictic_views

_MIN_LEAVES = 12  # a smaller tree is left to the hill climb
_MAX_TESTS = 60  # of the simplest features are tried as binary splits
_MIN_STAY = 1e-3  # the least probability that a leaf gives to keeping a value


@frozen(eq=False)
class _Branch:
    action: str | None
    body: Body
    steps: Ids


def tree_rules(space: HypothesisSpace, effect: Effect) -> dict[Candidate, float]:
    """The leaves of a tree as rules, or none unless the variable has no arguments and needs it."""
    facts = space.log.facts[effect.name]
    if not facts.valued or facts.arity or not 2 < len(facts.seen[0]) <= MAX_VALUES:
        return {}
    views = (v for a in space.actions for v in deictic_views(space, effect, a, thorough=False))
    copied = sum(np.count_nonzero(view.happened) for view in views if _copies_value(view.head))
    if copied > len(effect.steps) / 2:
        return {}
    induction = _TreeInduction(space, effect.name)
    leaves = [
        rules for leaf in induction.leaves(induction.root) if (rules := induction.rules(leaf))
    ]
    if len(leaves) < _MIN_LEAVES:
        return {}
    return {rule: rate for rules in leaves for rule, rate in rules.items()}


def _copies_value(head: Holds) -> bool:
    """Whether the new value is an argument of the action, a sum, or reached along a relation."""
    if increment_of(head.given[0]):
        return True
    if isinstance(head.given[0], Named):
        return False
    return not head.pattern.supports or any(support.given for support in head.pattern.supports)


class _TreeInduction:
    def __init__(self, space: HypothesisSpace, name: str) -> None:
        log, scope = space.log, space.scope(None)
        self._space, self._name, self._rows = space, name, scope.rows
        self._values = np.append(NOTHING, log.facts[name].seen[0])
        now, then = (scope.rows.value(AtomPattern(name, (None,), t).blanks[0]) for t in (0, NEXT))
        self._transitions = np.searchsorted(self._values, [now, then])
        known = (then != NOTHING) & (now != NOTHING) if name in log.partly_observed else True
        self.root = _Branch(None, (), np.flatnonzero(np.broadcast_to(known, log.size)))
        offered = (f for f in scope.lifted_pool.features if space.allows(name, f))
        self._tests = [f for f in offered if opposite(f) and getattr(f, "sign", True)][:_MAX_TESTS]
        self._variables = [
            facts
            for facts in log.facts.values()
            if facts.valued and not facts.arity and len(facts.seen[0]) <= MAX_VALUES
            if space.allows(name, Holds(AtomPattern(facts.name, (None,))))
        ]

    def leaves(self, branch: _Branch) -> Iterator[_Branch]:
        """Splits the branch, recursively, while that shortens the description."""
        splits = [[part for part in parts if len(part.steps)] for parts in self._splits(branch)]
        lengths = [sum(map(self._description_length, s)) + objective.LEAF * len(s) for s in splits]
        choice = objective.choice_cost(self._space.critical, len(splits) + 1)
        if not splits or min(lengths) + choice >= self._description_length(branch):
            yield branch
        else:
            for part in splits[lengths.index(min(lengths))]:
                yield from self.leaves(part)

    def rules(self, leaf: _Branch) -> dict[Candidate, float]:
        rates = self._rates(leaf.steps)[1]
        heads = (Holds(AtomPattern(self._name, (Named(code),))) for code in self._values.tolist())
        pairs = zip(heads, rates.tolist(), strict=True)
        return {Candidate.of(leaf.action, leaf.body, head): rate for head, rate in pairs if rate}

    def _rates(self, steps: Ids) -> tuple[Floats, Floats]:
        """The counts of moves between values, and each value's rate where it does not hold yet."""
        size = len(self._values)
        now, then = self._transitions[:, steps]
        moves = np.bincount(now * size + then, minlength=size * size).reshape(size, size)
        arrivals = moves.sum(axis=0) - moves.diagonal()
        return moves.astype(np.float64), arrivals / np.maximum(len(steps) - moves.sum(axis=1), 1)

    def _description_length(self, leaf: _Branch) -> float:
        moves, rates = self._rates(leaf.steps)
        matrix = np.tile(rates, (len(rates), 1))
        np.fill_diagonal(matrix, np.maximum(1 - rates.sum() + rates, _MIN_STAY))
        matrix /= matrix.sum(axis=1, keepdims=True)
        log_likelihood = float(moves[moves > 0] @ np.log(matrix[moves > 0]))
        return objective.leaf_cost(len(rates), int(np.count_nonzero(rates))) - log_likelihood

    def _splits(self, branch: _Branch) -> Iterator[list[_Branch]]:
        """The partitions of its steps: by action, by a variable's value, or by a test."""
        log, steps = self._space.log, branch.steps

        def narrowed(feature: Feature) -> _Branch:
            kept = steps[self._rows.where([feature])[steps]]
            return _Branch(branch.action, (*branch.body, feature), kept)

        if branch.action is None:
            yield [_Branch(a, branch.body, steps[log.takes(a, steps)]) for a in self._space.actions]
        by_value: Iterable[list[Feature]] = (
            [Holds(AtomPattern(facts.name, (Named(code),))) for code in facts.seen[0].tolist()]
            for facts in self._variables
        )
        for features in chain(by_value, map(with_opposite, self._tests)):
            parts = [narrowed(feature) for feature in features]
            if sum(len(part.steps) for part in parts) == len(steps):
                yield parts
