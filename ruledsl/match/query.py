"""Conjunctive queries, evaluated by index joins whose order is chosen as the data arrive.

A query is a list of goals, each reading the relation that its `key` names. Its result is a table of
bindings. Where hubs make every join large, the bindings are partitioned, and each part takes the
join that is smallest for it, as in a worst-case optimal join.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ruledsl.arrays.keys import Index, distinct, expand_ranges
from ruledsl.arrays.types import EMPTY, Ids, Mask
from ruledsl.diagnostics import NOWHERE, Span
from ruledsl.limits import Limits
from ruledsl.match.arithmetic import UNDEFINED, Evaluator
from ruledsl.match.constants import Constants
from ruledsl.match.join_project import distinct_pairs
from ruledsl.match.relation import Relation
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import Comparison, Term, Var, terms_in

WORLD = "#world"
"""The column of worlds. No logical variable's name holds a `#`."""

Slot = str | int
"""A logical variable's name, or a constant's number."""


class Bindings:
    """A column of constants for each logical variable, and a row for each instance."""

    __slots__ = ("_indexes", "columns", "constants", "size")

    def __init__(self, columns: dict[str, Ids], size: int, constants: Constants) -> None:
        self.columns = columns
        self.size = size
        self.constants = constants
        self._indexes: dict[tuple[Slot, ...], Index] | None = None

    def __repr__(self) -> str:
        return f"<Bindings: {self.size} rows of {', '.join(self.columns)}>"

    @property
    def world(self) -> Ids:
        return self.columns[WORLD]

    def __getitem__(self, term: Term) -> Ids:
        return self.slot(term.name if isinstance(term, Var) else self.constants.id(term))

    def of(self, terms: Iterable[Term]) -> tuple[Ids, ...]:
        return tuple([self[term] for term in terms])

    def slot(self, slot: Slot) -> Ids:
        if isinstance(slot, str):
            return self.columns[slot]
        column = np.empty(self.size, np.int32)
        column.fill(slot)
        return column

    def index(self, slots: tuple[Slot, ...]) -> Index:
        """An index on these columns, made once."""
        self._indexes = self._indexes or {}
        if slots not in self._indexes:
            self._indexes[slots] = Index([self.slot(slot) for slot in slots])
        return self._indexes[slots]

    def take(self, rows: Ids) -> Bindings:
        """The rows with these numbers, or under this mask."""
        if rows.dtype == np.bool_:
            rows = rows.nonzero()[0]
        columns = {name: column[rows] for name, column in self.columns.items()}
        return Bindings(columns, len(rows), self.constants)

    def substitution(self, row: int) -> dict[Var, Constant]:
        values = self.constants.values
        return {Var(n): values[ids[row]] for n, ids in self.columns.items() if "#" not in n}


OBJECTS = "#objects"
WORLDS = "#worlds"


class Scan(NamedTuple):
    """The relation has this row."""

    key: Hashable
    slots: tuple[Slot, ...]


class Absent(NamedTuple):
    """The relation has no row that starts like this."""

    key: Hashable
    slots: tuple[Slot, ...]


class Lookup(NamedTuple):
    """`value` is the cell after `slots` in the relation's row, or `default` if there is none.

    For a relation with no such cell, `present` stands in for it.
    """

    key: Hashable
    slots: tuple[Slot, ...]
    value: str
    default: int
    present: int | None = None


class Test(NamedTuple):
    """A comparison holds."""

    left: Slot
    op: str
    right: Slot


class Evaluation(NamedTuple):
    """A comparison of arithmetic holds. With `=`, a logical variable on the left may be unbound."""

    comparison: Comparison

    @property
    def inputs(self) -> tuple[Slot, ...]:
        left, op, right = self.comparison.left, self.comparison.op, self.comparison.right
        terms = terms_in(right) if op == "=" and isinstance(left, Var) else self.comparison.terms
        return tuple(term.name for term in terms if isinstance(term, Var))


Goal = Scan | Absent | Lookup | Test | Evaluation
_Filter = Test | Evaluation


def columns_of(goal: Goal) -> set[str]:
    """The columns that a goal reads or binds."""
    if isinstance(goal, Evaluation):
        return {term.name for term in goal.comparison.terms if isinstance(term, Var)}
    slots: tuple[Slot, ...] = (goal.left, goal.right) if isinstance(goal, Test) else goal.slots
    if isinstance(goal, Lookup):
        slots += (goal.value,)
    return {slot for slot in slots if isinstance(slot, str)}


_SMALL = 20_000  # pairs of rows: a join this small is not worth weighing against others
_SKEW = 4  # how many times fewer pairs make it worth partitioning the bindings among joins

Check = Callable[[Bindings, Sequence[Relation]], Bindings]
_Branch = tuple["_Join", Bindings]
"""A join, and the bindings that take it."""


def check_instances(count: int, limits: Limits, span: Span) -> None:
    """Refuses a rule with too many instances, before they are allocated."""
    if count > limits.instances:
        what = f"this rule has at least {count:,} instances"
        advice = "add a condition that links its logical variables"
        raise limits.refusal("instances", what, span, advice)


class ConjunctiveQuery:
    """Goals that must all hold. Each step of the plan is worked out once, when first reached.

    If `keep` is given, only those columns are wanted, and their rows may repeat.
    """

    def __init__(
        self,
        goals: Iterable[Goal],
        constants: Constants,
        limits: Limits,
        span: Span = NOWHERE,
        keep: Iterable[str] | None = None,
    ) -> None:
        self.goals = sorted(goals, key=lambda goal: isinstance(goal, _Filter))
        self.keys = [goal.key for goal in self.goals if not isinstance(goal, _Filter)]
        self.constants, self.limits, self.span = constants, limits, span
        self.keep = None if keep is None else frozenset(keep)
        self._scans = [i for i, goal in enumerate(self.goals) if isinstance(goal, Scan)]
        self._names = sorted(set[str]().union(*map(columns_of, self.goals)))
        self._plans: dict[tuple[object, ...], _Stage] = {}

    def run(
        self, relations: Sequence[Relation], seed: Bindings | None = None, delta: int = -1
    ) -> Bindings:
        """The bindings that extend `seed`, given a relation for each of `keys`.

        The relation at the place `delta` is read only this once, so it is not worth an index.
        """
        bindings = Bindings({}, 1, self.constants) if seed is None else seed
        for place in self._scans:
            if not relations[place].size:
                return self._nothing(bindings)
        shape = (*[len(relation.columns) for relation in relations], *bindings.columns)
        stage = self._plans.get(shape)
        if stage is None:
            stage = self._plans[shape] = self._plan(relations, frozenset(bindings.columns))
        if len(stage.joins) == 2 and not stage.checks:  # either order gives the same pairs
            for join in stage.joins:
                if join.place == delta:
                    bindings, stage = join.run(bindings, relations[delta], self), join.following()
        return self._from(stage, bindings, relations)

    def _from(self, stage: _Stage, bindings: Bindings, relations: Sequence[Relation]) -> Bindings:
        while bindings.size:
            for check in stage.checks:
                bindings = check(bindings, relations)
                if not bindings.size:
                    return self._nothing(bindings)
            if not stage.joins:
                return bindings
            if self.keep is not None and bindings.size > _SMALL:
                bindings = _project(bindings, self.keep | stage.needed)
            branches = stage.cheapest(bindings, relations)
            if len(branches) > 1:
                return self._union(branches, relations)
            join = branches[0][0]
            bindings = join.run(bindings, relations[join.place], self)
            stage = join.following()
        return self._nothing(bindings)

    def _union(self, branches: list[_Branch], relations: Sequence[Relation]) -> Bindings:
        parts, size = [], 0
        for join, bindings in branches:
            joined = join.run(bindings, relations[join.place], self)
            parts.append(self._from(join.following(), joined, relations))
            check_instances(size := size + parts[-1].size, self.limits, self.span)
        common = (name for name in parts[0].columns if all(name in p.columns for p in parts))
        columns = {name: np.concatenate([part.columns[name] for part in parts]) for name in common}
        return Bindings(columns, size, self.constants)

    def _nothing(self, bindings: Bindings) -> Bindings:
        return Bindings(dict.fromkeys([*bindings.columns, *self._names], EMPTY), 0, self.constants)

    def _plan(self, relations: Sequence[Relation], bound: frozenset[str]) -> _Stage:
        goals = dict(enumerate(self.goals))
        for place, relation in enumerate(relations):
            goal = goals[place]
            assert not isinstance(goal, _Filter)
            width = len(goal.slots) + (isinstance(goal, Lookup) and goal.present is None)
            if goal.slots[:1] == (WORLD,) and len(relation.columns) < width:
                goals[place] = goal._replace(slots=goal.slots[1:])
        by_world = {p: g for p, g in goals.items() if isinstance(g, Scan) and WORLD in g.slots}
        if len(by_world) > 1 or WORLD in bound:
            goals = {
                p: g for p, g in goals.items() if p not in by_world or by_world[p].key != WORLDS
            }
        return _Stage(goals, bound)


class _Stage:
    """A point in a plan: the checks that can be made now, then a choice of joins."""

    def __init__(self, goals: dict[int, Goal], bound: frozenset[str]) -> None:
        self.checks: list[Check] = []
        goals = dict(goals)
        while ready := [place for place, goal in goals.items() if _is_ready(goal, bound)]:
            for place in ready:
                goal = goals.pop(place)
                self.checks.append(_check(goal, place, bound))
                bound |= columns_of(goal)
        self.needed = frozenset[str]().union(*map(columns_of, goals.values()))
        joins = [_Join(place, goals, bound) for place in goals if isinstance(goals[place], Scan)]
        self.joins = [join for join in joins if join.linked] or joins

    def cheapest(self, bindings: Bindings, relations: Sequence[Relation]) -> list[_Branch]:
        """The next join. Where every join meets hubs, each binding takes the one best for it."""
        if len(self.joins) == 1:
            return [(self.joins[0], bindings)]
        best = min(self.joins, key=lambda join: relations[join.place].size)
        if relations[best.place].size * bindings.size <= _SMALL:
            return [(best, bindings)]
        counts = [join.counts(bindings, relations[join.place]) for join in self.joins]
        totals = [int(count.sum()) for count in counts]
        least = min(totals)
        if least > _SMALL and least > _SKEW * (bindings.size + np.min(counts, axis=0).sum()):
            chosen = np.argmin(counts, axis=0)
            return [(self.joins[k], bindings.take(chosen == k)) for k in distinct(chosen)]
        return [(self.joins[totals.index(least)], bindings)]


class _Join:
    """A scan that binds new variables."""

    def __init__(self, place: int, goals: dict[int, Goal], bound: frozenset[str]) -> None:
        scan = goals[place]
        assert isinstance(scan, Scan)
        self.place = place
        self.fresh: dict[str, int] = {}
        self.repeats: list[tuple[str, int]] = []
        known = []
        for position, slot in enumerate(scan.slots):
            if isinstance(slot, int) or slot in bound:
                known.append(position)
            elif self.fresh.setdefault(slot, position) != position:
                self.repeats.append((slot, position))
        self.positions = tuple(known)
        self.probe = [scan.slots[position] for position in known]
        self.linked = any(isinstance(slot, str) and slot != WORLD for slot in self.probe)
        self._rest = {p: goal for p, goal in goals.items() if p != place}, bound | columns_of(scan)
        self._needed = set[str]().union(*map(columns_of, self._rest[0].values()))
        self._following: _Stage | None = None

    def following(self) -> _Stage:
        if self._following is None:
            self._following = _Stage(*self._rest)
        return self._following

    def counts(self, bindings: Bindings, relation: Relation) -> Ids:
        """How many rows each binding would join."""
        if not self.positions:
            return np.full(bindings.size, relation.size)
        index, probe = relation.index(self.positions), [bindings.slot(s) for s in self.probe]
        return (index.find(probe) >= 0).view(np.int8) if index.is_key else index.ranges(probe)[1]

    def run(self, bindings: Bindings, relation: Relation, query: ConjunctiveQuery) -> Bindings:
        left, rows = self._pairs(bindings, relation, query)
        columns = {n: c if left is None else c.take(left) for n, c in bindings.columns.items()}
        for name, position in self.fresh.items():
            columns[name] = column = relation.columns[position][rows]
        joined = Bindings(columns, len(column), bindings.constants)
        if self.repeats:
            same = [columns[name] == relation.columns[place][rows] for name, place in self.repeats]
            return _where(joined, np.logical_and.reduce(same))
        return joined

    def _pairs(
        self, bindings: Bindings, relation: Relation, query: ConjunctiveQuery
    ) -> tuple[Ids | None, Ids | slice]:
        """The rows of the bindings (None for each once) and of the relation that go together.

        Of pairs that differ only in columns that nothing will read, one may stand for all.
        """
        if not self.positions:
            check_instances(bindings.size * relation.size, query.limits, query.span)
            if not bindings.columns and bindings.size == 1:
                return None, slice(None)
            return np.divmod(np.arange(bindings.size * relation.size), relation.size)
        index, probe = relation.index(self.positions), [bindings.slot(s) for s in self.probe]
        if index.is_key:
            rows = index.find(probe)
            left = (rows >= 0).nonzero()[0]
            return (None, rows) if len(left) == len(rows) else (left, rows.take(left))
        starts, counts = index.ranges(probe)
        if query.keep is not None and bindings.size * relation.size > _SMALL and not self.repeats:
            wanted = query.keep | self._needed
            sides = (
                [column for name, column in bindings.columns.items() if name in wanted],
                [relation.columns[place] for name, place in self.fresh.items() if name in wanted],
            )
            drops = sum(map(len, sides)) < len(bindings.columns) + len(self.fresh)
            if drops and counts.sum() > _SMALL:
                pairs = distinct_pairs(*sides, starts, counts, index.order, query.limits.instances)
                if pairs:
                    return pairs
        if bindings.size * relation.size > query.limits.instances:
            check_instances(int(counts.sum()), query.limits, query.span)
        left, places = expand_ranges(starts, counts)
        return left, index.order[places]


def _is_ready(goal: Goal, bound: frozenset[str]) -> bool:
    if isinstance(goal, Evaluation):
        return bound.issuperset(goal.inputs)
    slots = (goal.left, goal.right) if isinstance(goal, Test) else goal.slots
    known = [isinstance(slot, int) or slot in bound for slot in slots]
    return any(known) if isinstance(goal, Test) and goal.op == "=" else all(known)


def _check(goal: Goal, place: int, bound: frozenset[str]) -> Check:
    if isinstance(goal, Evaluation):
        return partial(_evaluate, goal.comparison)
    if isinstance(goal, Test):
        return partial(_assign if columns_of(goal) - bound else _test, goal)
    if isinstance(goal, Lookup):
        return partial(_look_up, goal, place)
    return (
        partial(_present, goal, place) if isinstance(goal, Scan) else partial(_absent, goal, place)
    )


def _find(goal: Scan | Absent | Lookup, bindings: Bindings, relation: Relation) -> Ids:
    if goal.slots and relation.size:
        return relation.find([bindings.slot(slot) for slot in goal.slots])
    return bindings.slot(0 if relation.size else -1)


def _where(bindings: Bindings, mask: Mask) -> Bindings:
    rows = mask.nonzero()[0]
    return bindings if len(rows) == bindings.size else bindings.take(rows)


def _with(bindings: Bindings, name: str, column: Ids) -> Bindings:
    return Bindings({**bindings.columns, name: column}, bindings.size, bindings.constants)


def _present(goal: Scan, place: int, bindings: Bindings, relations: Sequence[Relation]) -> Bindings:
    return _where(bindings, _find(goal, bindings, relations[place]) >= 0)


def _absent(
    goal: Absent, place: int, bindings: Bindings, relations: Sequence[Relation]
) -> Bindings:
    return _where(bindings, _find(goal, bindings, relations[place]) < 0)


def _look_up(
    goal: Lookup, place: int, bindings: Bindings, relations: Sequence[Relation]
) -> Bindings:
    relation = relations[place]
    rows = _find(goal, bindings, relation)
    cells = (
        relation.columns[-1][rows] if goal.present is None and relation.size else goal.present or 0
    )
    values = np.where(rows >= 0, cells, goal.default)
    if goal.value in bindings.columns:
        return _where(bindings, values == bindings.columns[goal.value])
    return _with(bindings, goal.value, values)


def _test(goal: Test, bindings: Bindings, _: Sequence[Relation]) -> Bindings:
    left, right = bindings.slot(goal.left), bindings.slot(goal.right)
    return _where(bindings, bindings.constants.test(left, goal.op, right))


def _assign(goal: Test, bindings: Bindings, _: Sequence[Relation]) -> Bindings:
    """`x = y` with one side known binds the other, which spares a cross product."""
    if isinstance(goal.left, str) and goal.left not in bindings.columns:
        return _with(bindings, goal.left, bindings.slot(goal.right))
    return _with(bindings, str(goal.right), bindings.slot(goal.left))


def _evaluate(comparison: Comparison, bindings: Bindings, _: Sequence[Relation]) -> Bindings:
    left, evaluator = comparison.left, Evaluator(bindings.constants, bindings.__getitem__)
    if isinstance(left, Var) and left.name not in bindings.columns:
        values = evaluator.ids(comparison.right)
        return _where(_with(bindings, left.name, values), values != UNDEFINED)
    return _where(bindings, evaluator.holds(left, comparison.op, comparison.right))


def _project(bindings: Bindings, wanted: frozenset[str]) -> Bindings:
    kept = {name: ids for name, ids in bindings.columns.items() if name in wanted}
    if len(kept) == len(bindings.columns):
        return bindings
    distinct = Relation(tuple(kept.values()), bindings.size).distinct()
    columns = dict(zip(kept, distinct.columns, strict=True))
    return Bindings(columns, distinct.size, bindings.constants)
