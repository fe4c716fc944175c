"""Compiles conditions to conjunctive queries, and matches them in a batch of closed worlds."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping

import numpy as np
from attrs import frozen

from ruledsl.arrays.digraph import reachable
from ruledsl.match.constants import FALSE_ID, TRUE_ID, Constants
from ruledsl.match.query import (
    OBJECTS,
    WORLD,
    WORLDS,
    Absent,
    Bindings,
    ConjunctiveQuery,
    Evaluation,
    Goal,
    Lookup,
    Scan,
    Slot,
    Test,
    columns_of,
)
from ruledsl.match.relation import Relation
from ruledsl.program.expressions import flattened
from ruledsl.program.model import Program
from ruledsl.syntax.constants import FALSE, TRUE
from ruledsl.syntax.tree import (
    TOTALS,
    Atom,
    Comparison,
    Condition,
    Demand,
    Literal,
    Term,
    Var,
    is_generated,
    passes,
)


@frozen(eq=False, repr=False)
class Worlds:
    """States numbered from 0, in which what is not stated is false or has no value.

    A yes/no name's relation holds its true atoms as (world, *arguments), and any other name's
    holds (world, *arguments, value). `objects` holds (world, object). A relation that is the same
    in every world may leave the world out. `past[0]` is one step ago, and a lag that reaches
    beyond `past` reads its last states.
    """

    count: int
    relations: Mapping[str, Relation]
    objects: Relation
    past: tuple[Worlds, ...] = ()

    def ago(self, lag: int) -> Worlds:
        return self.past[min(lag, len(self.past)) - 1] if lag and self.past else self


ACTION = -1
"""In a key (name, lag), this lag marks an action's name."""

_EMPTY = Relation((np.empty(0, np.int32),), 0)


class GoalBuilder:
    """Compiles the conditions of one conjunction to goals."""

    def __init__(self, program: Program, constants: Constants) -> None:
        self.program, self.constants = program, constants
        self.goals: list[Goal] = []
        self.matched: set[Slot] = {WORLD}
        """The variables that take whatever matches; the others range over the objects."""
        self._values: list[tuple[Slot, tuple[Slot, ...]]] = []
        """Each slot that a lookup gives its value, with that lookup's arguments."""

    def slots(self, terms: Iterable[Term]) -> tuple[Slot, ...]:
        return tuple(t.name if isinstance(t, Var) else self.constants.id(t) for t in terms)

    def spare(self) -> str:
        """A fresh name for a temporary column."""
        name = f"#{len(self.matched)}"
        self.matched.add(name)
        return name

    def scan(self, key: Hashable, slots: tuple[Slot, ...]) -> None:
        self.goals.append(Scan(key, slots))
        self.matched.update(slots)

    def action(self, action: Atom) -> None:
        self.scan((action.name, ACTION), (WORLD, *self.slots(action.args)))

    def condition(self, condition: Condition) -> None:
        for one in flattened([condition]):
            if isinstance(one, Demand):  # a variable that ranges over the objects still does
                self.goals.append(Scan((one.atom.name, 0), (WORLD, *self.slots(one.atom.args))))
            elif isinstance(one, Literal):
                self._literal(one)
            else:
                self._comparison(one)

    def _comparison(self, comparison: Comparison) -> None:
        if not comparison.is_calculated:
            left, right = self.slots(comparison.terms)
            self.goals.append(Test(left, comparison.op, right))
        else:
            self.slots(comparison.terms)  # numbers its constants before any relation is sized
            self.goals.append(Evaluation(comparison))
        self.matched.update(self.slots(filter(is_generated, comparison.terms)))

    def finish(self, variables: Iterable[Term]) -> list[Goal]:
        self.matched.update(v for v, args in self._values if v not in self._needs(args))
        used = set(self.slots(variables)).union(*map(columns_of, self.goals))
        ranging = sorted(slot for slot in used - self.matched if isinstance(slot, str))
        return [*self.goals, *(Scan(OBJECTS, (WORLD, name)) for name in ranging)]

    def _literal(self, literal: Literal) -> None:
        name, op, term = literal.atom.name, literal.op, literal.value
        key, slots = (name, literal.lag), (WORLD, *self.slots(literal.atom.args))
        (value,) = self.slots([term])
        signature, kind = self.program.signatures.get(name), self.program.defined.get(name)
        yes_no = term in (TRUE, FALSE) if signature is None else signature.yes_no
        if yes_no and kind not in TOTALS and op in ("=", "!=") and term in (TRUE, FALSE):
            if passes(TRUE, op, term):
                self.scan(key, slots)
            else:
                self.goals.append(Absent(key, slots))
        elif kind in TOTALS and (isinstance(term, Var) or passes(0, op, term)):
            self._total(Lookup(key, slots, self.spare(), self.constants.id(0)), op, value)
        elif yes_no:
            self._total(Lookup(key, slots, self.spare(), FALSE_ID, TRUE_ID), op, value)
        elif op == "=":
            self.scan(key, (*slots, value))
        elif op == "!=" and kind not in TOTALS:
            self.goals.append(Absent(key, (*slots, value)))
        else:
            actual = self.spare()
            self.goals += Scan(key, (*slots, actual)), Test(actual, op, value)

    def _total(self, lookup: Lookup, op: str, value: Slot) -> None:
        """A test on a variable that always has a value, listed or not."""
        self.goals += lookup, Test(lookup.value, op, value)
        if op == "=":
            self._values.append((value, lookup.slots))

    def _needs(self, slots: Iterable[Slot]) -> set[Slot]:
        """The slots, and all that must be known to look them up."""
        return reachable(
            slots, lambda slot: (s for value, args in self._values if value == slot for s in args)
        )


def relation_for(
    worlds: Worlds, key: Hashable, actions: Mapping[str, Relation] | None = None
) -> Relation:
    """The relation that a goal's key names."""
    if isinstance(key, tuple):
        name, lag = key
        relations = actions or {} if lag == ACTION else worlds.ago(lag).relations
        return relations.get(name, _EMPTY)
    return Relation((np.arange(worlds.count, dtype=np.int32),)) if key == WORLDS else worlds.objects


class Pattern:
    """A conjunction, planned once and matched in any batch of worlds."""

    def __init__(self, query: ConjunctiveQuery) -> None:
        self.query = query

    def match(
        self,
        worlds: Worlds,
        actions: Mapping[str, Relation] | None = None,
        seed: Bindings | None = None,
    ) -> Bindings:
        """`actions` holds the action taken in each world, as (world, *arguments) under its name."""
        return self.query.run([relation_for(worlds, key, actions) for key in self.query.keys], seed)
