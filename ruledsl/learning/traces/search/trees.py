"""Decision tree induction by description length, for the next value of one variable.

A leaf is a clause with an exclusive outcome for each change seen in it. Leaves are disjoint, so a
tree makes every logged change possible, and never moves a thing to two places. It serves where the
hill climb would need very many rules, or where its rules fail in one of those ways.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from attrs import evolve, frozen

from ruledsl.arrays.keys import group
from ruledsl.arrays.ragged import Grouping
from ruledsl.arrays.types import Ids, Mask
from ruledsl.learning.traces import objective
from ruledsl.learning.traces.relational.candidates import ActionClause
from ruledsl.learning.traces.relational.enumeration import MAX_VALUES, PatternFinder
from ruledsl.learning.traces.relational.features import (
    NEXT,
    Argument,
    AtomPattern,
    Body,
    Equal,
    Feature,
    Free,
    Holds,
    Named,
    NumericTest,
    Reference,
    Term,
    is_positive,
    opposite,
    supports,
    with_opposite,
    with_supports,
)
from ruledsl.learning.traces.relational.invariants import whereabouts
from ruledsl.learning.traces.relational.log import NOTHING
from ruledsl.learning.traces.relational.rows import StepRows
from ruledsl.learning.traces.search.scopes import Scope
from ruledsl.learning.traces.search.space import HypothesisSpace, is_well_typed

_MAX_TESTS = 60  # of the simplest features are tried as binary splits
_MAX_HEADS = 16  # that reach the new value by a reference
_MAX_OWN_VALUES = 12  # for a tree to be tried that starts with the present value
_MIN_STAY = 1e-3  # the least probability that a leaf gives to keeping a value


class _Leaf(NamedTuple):
    outcomes: list[tuple[float, Holds | int]]
    """Each with a head that refers to the new value, or with that value's number."""
    description_length: float
    is_pure: bool


@frozen(eq=False)
class _Node:
    action: str | None
    body: Body
    rows: Ids
    leaf: _Leaf


class _Choices(NamedTuple):
    """The binary tests and the heads on offer under one action, each with a mask of the rows."""

    tests: list[tuple[Feature, Mask, Mask]]
    """With where its terms exist, and where it holds."""
    heads: list[Holds]
    defined: Mask
    right: Mask
    """Where the head names the next value."""
    idle: Mask
    """Where it names the present one."""


def decision_tree(
    space: HypothesisSpace, name: str, places: Sequence[int], tests: Iterable[Feature] = ()
) -> list[ActionClause]:
    """The leaves that change the value, which is in these `places` of the predicate's atoms.

    It is the best of four greedy trees. Splits that name objects pay sooner than lifted ones, so
    three put them last. One of those starts with the action, whose arguments pay only a split
    later, and one with the present value, whose leaves may then hold for any action.
    """
    induction = _TreeInduction(space, name, places, list(tests))
    root, by_action = induction.root, induction.by_action(induction.root)
    starts = ([root], True), (by_action, True), ([root], False), (induction.by_own_value(), True)
    trees = (
        [leaf for node in nodes for leaf in induction.leaves(node, lifted)]
        for nodes, lifted in starts
        if nodes
    )
    shortest = min(trees, key=lambda leaves: sum(map(_description_length, leaves)))
    return [induction.clause(node) for node in shortest if node.leaf.outcomes]


def _description_length(node: _Node) -> float:
    return node.leaf.description_length + objective.LEAF


class _TreeInduction:
    """A row is a distinct step and one of its variables, weighted by how often it was logged."""

    def __init__(
        self, space: HypothesisSpace, name: str, places: Sequence[int], tests: list[Feature]
    ) -> None:
        self._space, self._log, self._given_tests = space, space.log, tests
        self._facts, self._places = space.log.facts[name], places
        terms = (None if k in places else Free(k) for k in range(self._facts.width))
        self._variable = AtomPattern(name, tuple(terms))
        self._rows, self._weights = self._distinct_rows()
        following = evolve(self._variable, lag=NEXT)
        values = [[*map(self._rows.value, v.blanks)] for v in (self._variable, following)]
        self._columns = np.hstack(values)
        self._first, numbers = group(list(self._columns))
        self._now, self._next = numbers.reshape(2, -1)
        self._changed = self._now != self._next
        self._choices: dict[str | None, _Choices] = {}
        self._splits: dict[tuple[str | None, Body], list[list[_Node]]] = {}
        self.root = self._node(None, (), np.arange(self._rows.size))

    def _distinct_rows(self) -> tuple[StepRows, Ids]:
        log, facts = self._log, self._facts
        steps, labels = group([log.trace.taken, *log.frames.values()])
        frees = [k for k in range(facts.width) if k not in self._places]
        sides = [facts.at(log.frames[lag][steps]) for lag in (0, NEXT)]
        atoms = np.hstack([[rows, *(columns[k] for k in frees)] for rows, columns in sides])
        first, variables = group(list(atoms))
        if facts.name in log.partly_observed:
            first = first[np.bincount(variables) == len(sides)]
        rows, *objects = atoms[:, first]
        roots: dict[Term, Ids] = dict(zip(map(Free, frees), objects, strict=True))
        return StepRows(log, steps[rows], roots), np.bincount(labels)[rows]

    @cached_property
    def _is_deterministic(self) -> bool:
        """Whether most steps were logged again, and the variable always did the same."""
        rows = self._rows
        past = (rows.frames(lag) for lag in range(self._log.history + 1))
        cases = group([self._log.trace.taken[rows.steps], *past, *rows.roots.values()])[1]
        distinct = int(cases.max()) + 1
        return len(group([cases, self._next])[0]) == distinct <= self._weights.sum() / 2

    def leaves(self, node: _Node, lifted: bool) -> Iterator[_Node]:
        """Splits recursively while that pays and, in a deterministic log, while chance is left."""
        splits = [] if node.leaf.is_pure else self._ranked_splits(node)
        cost = objective.choice_cost(self._space.critical, len(splits) + 1)
        limit = _description_length(node) - cost
        paying = [parts for parts in splits if sum(map(_description_length, parts)) < limit]
        if lifted:
            paying.sort(key=lambda parts: any(map(_is_ground, set(parts[0].body) - set(node.body))))
        if parts := next(iter(paying or (splits if self._is_deterministic else ())), None):
            for part in parts:
                yield from self.leaves(part, lifted)
        else:
            yield node

    def _ranked_splits(self, node: _Node) -> list[list[_Node]]:
        if (key := (node.action, node.body)) not in self._splits:
            splits = self._partitions(node)
            self._splits[key] = sorted(splits, key=lambda s: sum(map(_description_length, s)))
        return self._splits[key]

    def by_action(self, node: _Node) -> list[_Node]:
        steps = self._rows.steps[node.rows]
        taking = {name: node.rows[self._log.takes(name, steps)] for name in self._log.arities}
        return [self._node(name, node.body, rows) for name, rows in taking.items() if len(rows)]

    def by_own_value(self) -> list[_Node]:
        few = len(self._first) <= _MAX_OWN_VALUES
        return self._by_value(self.root, self._variable) if few else []

    def _by_value(self, node: _Node, variable: AtomPattern) -> list[_Node]:
        """A part for each value, or none if there is only one or some row lacks it."""
        columns = [self._rows.value(blank)[node.rows] for blank in variable.blanks]
        first, labels = group(columns)
        if len(first) < 2 or not columns[0].all():
            return []
        values = (_named(variable, [c[row] for c in columns]) for row in first)
        cases = zip(values, Grouping(labels, 0, node.rows), strict=True)
        others = [test for test in node.body if not self._only_reads(test, variable)]
        return [self._node(node.action, (*others, value), part) for value, (_, part) in cases]

    def _partitions(self, node: _Node) -> Iterator[list[_Node]]:
        """By action, by a variable's value, by a number that the action takes, or by a test."""
        action, body, rows = node.action, node.body, node.rows
        if action is None and len(parts := self.by_action(node)) > 1:
            yield parts
        yield from filter(None, (self._by_value(node, variable) for variable in self._variables))
        for argument in map(Argument, range(self._log.arities.get(action or "", 0))):
            codes = self._rows.value(argument)[rows]
            if np.ptp(codes) and not np.isnan(self._log.numbers[codes]).any():
                tests = ((Equal(argument, Named(c)), part) for c, part in Grouping(codes, 0, rows))
                yield [self._node(action, (*body, test), part) for test, part in tests]
        tried = set()
        for test, defined, holds in self._on_offer(action).tests:
            inside = holds[rows]
            key = (inside ^ inside[0]).tobytes()
            if key not in tried and inside.any() and not inside.all() and defined[rows].all():
                tried.add(key)
                sides = zip(with_opposite(test), (rows[inside], rows[~inside]), strict=True)
                yield [self._node(action, (*body, side), part) for side, part in sides]

    @staticmethod
    def _only_reads(test: Feature, variable: AtomPattern) -> bool:
        """Whether the variable's value decides the test."""
        if isinstance(test, NumericTest):
            return test.quantity in variable.blanks
        places = [blank.place for blank in variable.blanks]
        if not isinstance(test, Holds) or whereabouts(test.pattern, places) != variable:
            return False
        return all(isinstance(test.pattern.terms[place], Named | None) for place in places)

    @cached_property
    def _variables(self) -> list[AtomPattern]:
        """The variable itself, and the others that have no arguments and few values."""
        others = (
            AtomPattern(facts.name, (None,))
            for facts in self._log.facts.values()
            if facts.valued and not facts.arity and len(facts.seen[0]) <= MAX_VALUES
        )
        allowed = (v for v in others if self._space.allows(self._facts.name, Holds(v)))
        return list(dict.fromkeys([self._variable, *allowed]))

    def _on_offer(self, action: str | None) -> _Choices:
        if action is not None and not self._log.arities[action]:
            action = None
        if action not in self._choices:
            rows, taking = self._rows, np.flatnonzero(self._log.takes(action, self._rows.steps))
            scope = Scope(rows.take(taking), action, self._changed[taking])
            heads = self._heads(scope, taking[self._changed[taking]])
            values = np.array([[rows.value(h.given[k]) for k in self._places] for h in heads])
            values = values.reshape(len(heads), len(self._places), rows.size)
            now, following = np.split(self._columns, 2, axis=1)
            self._choices[action] = _Choices(
                [(t, rows.where(supports(t.given)), rows.where([t])) for t in self._tests(scope)],
                heads,
                (values != NOTHING).all(axis=1),
                (values == following).all(axis=1),
                (values == now).all(axis=1),
            )
        return self._choices[action]

    def _tests(self, scope: Scope) -> Iterator[Feature]:
        """Those that a clause with one instance can state, and negate."""
        references = (term.pattern.path[-1] for term in scope.terms if isinstance(term, Reference))
        simplest = list(filter(is_positive, scope.lifted_pool.features))
        # A split by value does the work of the many tests for one number.
        simplest.sort(key=lambda test: isinstance(test, NumericTest) and test.op == "=")
        for test in dict.fromkeys([*references, *simplest[:_MAX_TESTS], *self._given_tests]):
            terms = (term for part in with_supports([test]) for term in part.given)
            roots = (term for term in terms if isinstance(term, Argument | Free))
            if (
                opposite(test)
                and all(root in scope.roots for root in roots)
                and self._is_usable(test)
            ):
                yield test

    def _heads(self, scope: Scope, changes: Ids) -> list[Holds]:
        """Those that increment the value, or reach the new one from the variable or the action."""
        name, variable = self._facts.name, self._variable
        changed = self._rows.take(changes)
        following = iter(np.split(self._columns, 2, axis=1)[1][:, changes])
        columns = [changed.value(term) if term else next(following) for term in variable.terms]
        heads = (
            Holds(pattern)
            for pattern in PatternFinder(changed, scope.terms).heads(self._facts, columns)
            if whereabouts(pattern, self._places) == variable and is_well_typed(self._log, pattern)
            if not any(isinstance(pattern.terms[k], Named) for k in self._places)
        )
        simplest = sorted(filter(self._is_usable, heads), key=lambda h: len(h.pattern.supports))
        increments = self._log.quantities[name].increments if name in self._log.quantities else ()
        sums = (evolve(variable.blanks[0], increment=increment) for increment in increments)
        return [
            *(Holds(AtomPattern(name, (*variable.given, value))) for value in sums),
            *simplest[:_MAX_HEADS],
        ]

    def _is_usable(self, feature: Feature) -> bool:
        """Whether `--near` allows it, and each of its references has only one object."""
        patterns = (support.pattern for support in supports(feature.given))
        many = any(map(self._log.has_many, patterns))
        return not many and self._space.allows(self._facts.name, feature)

    def _node(self, action: str | None, body: Body, rows: Ids) -> _Node:
        return _Node(action, body, rows, self._leaf(self._on_offer(action), rows))

    def _leaf(self, choices: _Choices, rows: Ids) -> _Leaf:
        """Covers the changes greedily with heads, and names the values of the rest."""
        weights, now, following = self._weights[rows], self._now[rows], self._next[rows]
        changed, total, values = now != following, weights.sum(), len(self._first)
        left, rates = weights * changed, dict[int, float]()
        if not changed.any():
            return _Leaf([], 0, True)
        usable = np.flatnonzero(choices.defined[:, rows].all(axis=1))
        right, named = choices.right[usable][:, rows], np.zeros(values)
        while len(usable) and (covered := right @ left).any():
            best, counts = int(covered.argmax()), np.bincount(following, left)
            if covered[best] < counts.max():
                named[counts.argmax()] = counts.max()
                left = left * (following != counts.argmax())
            else:
                rates[best] = covered[best] / (weights @ ~choices.idle[usable[best], rows])
                left = left * ~right[best]
        named += np.bincount(following, left, values)
        named /= np.maximum(total - np.bincount(now, weights, values), 1)
        chances = named[following] + np.array(list(rates.values())) @ right[list(rates)]
        rest = 1 - named.sum() - sum(rates.values())
        chances = np.where(changed, chances, np.maximum(chances + rest, _MIN_STAY))
        log_likelihood = float(weights @ np.log(chances / max(1 - rest, 1)))
        outcomes: list[tuple[float, Holds | int]] = [
            *((rate, choices.heads[usable[head]]) for head, rate in rates.items()),
            *((named[value], value) for value in np.flatnonzero(named).tolist()),
        ]
        cost = objective.outcomes_cost(len(rates), len(choices.heads))
        cost += objective.outcomes_cost(len(outcomes) - len(rates), values)
        return _Leaf(outcomes, cost - log_likelihood, len(outcomes) == 1 and not log_likelihood)

    def clause(self, node: _Node) -> ActionClause:
        total = max(sum(rate for rate, _ in node.leaf.outcomes), 1)
        outcomes = [(float(p / total), (self._effect(head),)) for p, head in node.leaf.outcomes]
        binding = (s for _, (head,) in outcomes for s in head.pattern.supports)
        body = with_supports((*node.body, *binding))
        return ActionClause(node.action, body, tuple(outcomes)).without_equalities()

    def _effect(self, head: Holds | int) -> Holds:
        """A thing that is nowhere next has left its place."""
        if isinstance(head, Holds):
            return head
        codes = self._columns[:, self._first[head]]
        if codes.all():
            return _named(self._variable, codes)
        return Holds(self._variable.filled(self._variable.blanks), False)


def _is_ground(test: Feature) -> bool:
    return isinstance(test, Holds) and any(isinstance(term, Named) for term in test.given)


def _named(variable: AtomPattern, codes: Iterable[int]) -> Holds:
    return Holds(variable.filled(Named(int(code)) for code in codes))
