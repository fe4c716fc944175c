"""Bottom-up evaluation of `define` lines, one stratum at a time."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import partial
from operator import is_

import numpy as np

from ruledsl.arrays.keys import group
from ruledsl.arrays.types import Ids
from ruledsl.match.arithmetic import UNDEFINED, Evaluator
from ruledsl.match.constants import Constants
from ruledsl.match.fixpoint import saturate
from ruledsl.match.patterns import GoalBuilder, Worlds, relation_for
from ruledsl.match.query import (
    OBJECTS,
    WORLD,
    WORLDS,
    Bindings,
    ConjunctiveQuery,
    Scan,
    Slot,
    check_instances,
)
from ruledsl.match.relation import GrowingRelation, Relation, concatenate
from ruledsl.program.expressions import flattened_body
from ruledsl.program.model import Program
from ruledsl.syntax.tree import Definition, Expression, terms_in


class Stratum:
    """Mutually recursive definitions, compiled once.

    If no input depends on the world, the stratum is *static*: it is derived once for all worlds,
    and again only when it is handed other relations.
    """

    def __init__(self, lines: Sequence[Definition], program: Program, constants: Constants) -> None:
        self.lines, self.program, self.constants = lines, program, constants
        self.arities = {line.head.name: len(line.head.args) for line in lines}
        self.reads = {one.atom.name for line in lines for one in line.reads}
        self._heads: list[tuple[Slot, ...]] = []
        self._queries: dict[bool, list[ConjunctiveQuery]] = {True: [], False: []}
        for line in lines:
            self._plan(line)
        keys = {key for query in self._queries[True] for key in query.keys}
        self._inputs = {key: self._width(key) for key in keys - {(n, 0) for n in self.arities}}
        self._last: tuple[list[Relation], dict[str, Relation]] | None = None

    def _plan(self, line: Definition) -> None:
        builder = GoalBuilder(self.program, self.constants)
        conditions, self._expression = flattened_body(line)
        for condition in conditions:
            builder.condition(condition)
        goals = builder.finish((*line.head.args, *line.variables))
        head = builder.slots((*line.head.args, *(() if line.kind == "exists" else line.variables)))
        operands = () if self._expression is None else builder.slots(terms_in(self._expression))
        keep = [WORLD, *(slot for slot in (*head, *operands) if isinstance(slot, str))]
        query = partial(
            ConjunctiveQuery, constants=self.constants, limits=self.program.limits, span=line.span
        )
        self._heads.append(head)
        self._queries[True].append(query(goals, keep=keep))
        self._queries[False].append(query([*goals, Scan(WORLDS, (WORLD,))], keep=keep))

    def _width(self, key: Hashable) -> int:
        """The number of columns of an input that is the same in every world."""
        if key == OBJECTS:
            return 1
        assert isinstance(key, tuple)
        signature = self.program.signatures[key[0]]
        return signature.arity + (not signature.yes_no)

    def derive(self, worlds: Worlds) -> dict[str, Relation]:
        inputs = [relation_for(worlds, key) for key in self._inputs]
        if self._last is not None and all(map(is_, inputs, self._last[0])):
            return self._last[1]
        widths = zip(inputs, self._inputs.values(), strict=True)
        static = all(len(r.columns) <= width or not r.size for r, width in widths)
        derive = self._recursive if self.reads & self.arities.keys() else self._direct
        derived = derive(worlds, static)
        self._last = (inputs, derived) if static else None
        return derived

    def _head(self, number: int, bindings: Bindings, static: bool) -> Relation:
        slots = self._heads[number] if static else (WORLD, *self._heads[number])
        return Relation(tuple([bindings.slot(slot) for slot in slots]), bindings.size)

    def _direct(self, worlds: Worlds, static: bool) -> dict[str, Relation]:
        line, queries = self.lines[0], self._queries[static]
        matches = [
            query.run([_input(worlds, static, key) for key in query.keys]) for query in queries
        ]
        rows = concatenate([self._head(k, bindings, static) for k, bindings in enumerate(matches)])
        if self._expression is not None:
            return {line.head.name: self._calculated(line, self._expression, matches[0], rows)}
        rows = rows.distinct()
        return {line.head.name: rows if line.kind == "exists" else self._counted(line, rows)}

    def _calculated(
        self, line: Definition, expression: Expression, bindings: Bindings, fits: Relation
    ) -> Relation:
        """The value for each head. No binding repeats, since no variable was projected away."""
        evaluator = Evaluator(self.constants, bindings.__getitem__)
        if line.kind == "value":
            heads, values = fits, evaluator.ids(expression)
        else:
            keys, first, labels = _heads(line, fits)
            heads = keys.take(first)
            values = evaluator.aggregated(line.kind, expression, labels, len(first))
        return Relation((*heads.columns, values)).take(values != UNDEFINED)

    def _counted(self, line: Definition, fits: Relation) -> Relation:
        keys, first, labels = _heads(line, fits)
        counts = np.bincount(labels)
        if line.kind == "the":
            return fits.take(first[counts == 1])
        numbers = np.bincount(counts)
        met = numbers.nonzero()[0]
        numbers[met] = self.constants.ids(met.tolist())
        return Relation((*keys.take(first).columns, numbers[counts]))

    def _recursive(self, worlds: Worlds, static: bool) -> dict[str, Relation]:
        leading = [] if static else [max(worlds.count, 1)]
        growing: dict[Hashable, GrowingRelation] = {
            (name, 0): GrowingRelation(leading + [len(self.constants)] * arity)
            for name, arity in self.arities.items()
        }
        fixed = partial(_input, worlds, static)
        feeds = [[(line.head.name, 0)] for line in self.lines]
        for number, bindings in saturate(self._queries[static], growing, fixed, feeds):
            line = self.lines[number]
            rows = growing[line.head.name, 0]
            rows.add(self._head(number, bindings, static).columns, bindings.size)
            check_instances(rows.size, self.program.limits, line.span)
        closed = {name: growing[name, 0].rows() for name in self.arities}
        return {name: Relation(rows.columns, rows.size) for name, rows in closed.items()}


def _heads(line: Definition, fits: Relation) -> tuple[Relation, Ids, Ids]:
    """The columns of the head, the first row of each head, and each row's head."""
    keys = Relation(fits.columns[: -len(line.variables)], fits.size)
    if keys.columns:
        return keys, *group(keys.columns)
    return keys, np.arange(min(fits.size, 1)), np.zeros(fits.size, np.intp)


_NOTHING = Relation((), 0)


def _input(worlds: Worlds, static: bool, key: Hashable) -> Relation:
    relation = relation_for(worlds, key)
    return _NOTHING if static and not relation.size else relation
