"""Tabled top-down evaluation (OLDT resolution): the instances of clauses that some goals can use.

Every probabilistic choice is taken to succeed, and so is every negation that depends on one. So no
needed instance is missed.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from ruledsl.convert.problog.clauses import ProblogClause, ProblogProgram, equation, outcome
from ruledsl.diagnostics import Span
from ruledsl.program.logic import unify
from ruledsl.syntax.constants import TRUE, Constant
from ruledsl.syntax.tree import (
    Atom,
    Comparison,
    Condition,
    Literal,
    Substitution,
    Term,
    Var,
    substitute,
)

Row = tuple[Constant | None, ...]
"""An atom's arguments, with None for an unbound one."""

Call = tuple[str, Row]

_STEPS_PER_CASE = 100


class Tabling:
    """`instances` has the instances with which each clause has succeeded so far."""

    def __init__(self, program: ProblogProgram, clauses: Iterable[ProblogClause]) -> None:
        self.instances: dict[ProblogClause, dict[ProblogClause, None]] = defaultdict(dict)
        self._program, self._steps = program, 0
        self._heads: dict[str | Call, list[tuple[Atom, ProblogClause]]] = defaultdict(list)
        """By name, and by name with first argument, which is None if it is a variable."""
        for clause in clauses:
            for atom in (head.literal.atom for head in clause.heads):
                for key in atom.name, (atom.name, _row(atom)[:1]):
                    self._heads[key].append((atom, clause))
        self._answers: dict[Call, dict[Row, None]] = {}
        self._callers: dict[Call, dict[Call, None]] = defaultdict(dict)
        self._pending: dict[Call, None] = {}

    def solutions(self, goal: ProblogClause) -> list[ProblogClause]:
        """The instances of the goal whose bodies may hold. It runs until no table grows."""
        name = f"#{len(self._answers)}"
        self._heads[name].append((Atom(name), goal))
        self._table((name, ()))
        while self._pending:
            call = self._pending.popitem()[0]
            known = len(self._answers[call])
            name, first = call[0], call[1][:1]
            keys: list[str | Call] = (
                [name] if first in ((), (None,)) else [(name, first), (name, (None,))]
            )
            for head, clause in (pair for key in keys for pair in self._heads[key]):
                self._resolve(call, head, clause)
            if len(self._answers[call]) > known:
                self._pending |= self._callers[call]
        return list(self.instances[goal])

    def answers(self, goal: ProblogClause) -> list[ProblogClause]:
        """The instances of a query or of evidence for which the head too may hold."""
        return self.solutions(goal._replace(body=(*goal.body, Literal(goal.heads[0].literal.atom))))

    def facts(self, name: str) -> list[Atom]:
        """The rows of a built-in relation that have been used."""
        tables = (rows for call, rows in self._answers.items() if call[0] == name)
        rows: dict[Any, None] = dict.fromkeys(row for rows in tables for row in rows)
        return [Atom(name, row) for row in rows]

    @cached_property
    def _lower(self) -> Tabling:
        """The tables for negated goals, which must be complete before they are read."""
        return Tabling(self._program, self._program.clauses)

    def _count(self, steps: int, span: Span) -> None:
        self._steps, limits = self._steps + steps, self._program.limits
        if self._steps > _STEPS_PER_CASE * limits.cases:
            what = "the arithmetic here reaches too many numbers"
            raise limits.refusal("cases", what, span, "give it a bound")

    def _table(self, call: Call) -> dict[Row, None]:
        if call not in self._answers:
            self._answers[call], self._pending[call] = {}, None
        return self._answers[call]

    def _resolve(self, call: Call, head: Atom, clause: ProblogClause) -> None:
        bindings = list(_extended({}, head.args, call[1]))
        for condition in clause.body:
            bindings = [new for old in bindings for new in self._step(call, condition, old)]
            self._count(1 + len(bindings), clause.span)
        for binding in bindings:
            self._answers[call][_row(head.bind(binding))] = None
            self.instances[clause][clause.bind(binding)] = None

    def _step(
        self, caller: Call, condition: Condition, binding: Substitution
    ) -> Iterator[Substitution]:
        bound = condition.bind(binding)
        if isinstance(bound, Comparison):
            if pair := equation(bound):
                yield from _extended(binding, pair[:1], pair[1:])
            elif outcome(bound) is not False:
                yield binding
            return
        name, row = call = bound.atom.name, _row(bound.atom)
        self._callers[call][caller] = None
        answers = self._table(call)
        relation = None if answers else self._program.relations.get(name)
        if relation and relation.is_ready([term is not None for term in row]):
            for solution in relation.solve(*row):
                self._count(1, bound.span)
                answers[solution] = None
        if bound.value != TRUE:
            goal = ProblogClause((), (Literal(bound.atom, span=bound.span),), bound.span)
            if name in self._program.undetermined or None in row or not self._lower.solutions(goal):
                yield binding
            return
        for answer in answers:
            yield from _extended(binding, bound.atom.args, answer)


def _row(atom: Atom) -> Row:
    return tuple(None if isinstance(term, Var) else term for term in atom.args)


def _extended(
    binding: Substitution, terms: Sequence[Term], others: Sequence[Term | None]
) -> Iterator[Substitution]:
    """The binding extended so that the terms equal the others, if it can be."""
    pairs = zip(terms, others, strict=True)
    unifier = unify((term, other) for term, other in pairs if other is not None)
    if unifier is not None:
        yield {**{v: substitute(term, unifier) for v, term in binding.items()}, **unifier}
