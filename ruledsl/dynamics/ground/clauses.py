"""Conjunctions, loosened so that the matcher finds every instance that may hold."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from attrs import evolve

from ruledsl.dynamics.core.vocabulary import Relations
from ruledsl.dynamics.ground.model import Model, values_of
from ruledsl.match.bindings import Bindings
from ruledsl.match.fixpoint import saturate
from ruledsl.match.growing import Growing
from ruledsl.match.patterns import read
from ruledsl.match.query import guard
from ruledsl.match.relation import Relation
from ruledsl.match.worlds import Worlds
from ruledsl.syntax.constants import TRUE
from ruledsl.syntax.diagnostics import Span
from ruledsl.syntax.tree import Atom, Condition, Literal, Term, Var

WEIGHT = 10
"""A ground instance takes as much memory as this many of the matcher's bindings."""

Head = tuple[str, Sequence[Term]]
"""A relation, and the row that each instance adds to it."""


class Clause:
    """The matcher reads fluent relations as what may hold, so it keeps their `=` conditions only.

    All the conditions on fluent names are `residual`: they are tested later, state by state.
    """

    def __init__(
        self,
        model: Model,
        conditions: Iterable[Condition],
        variables: Sequence[Var],
        span: Span,
        action: Atom | None = None,
    ) -> None:
        self.variables, self.span = variables, span
        self.residual: list[Literal] = []
        self.reads: set[tuple[str, int]] = set()
        kept: list[Condition] = []
        for condition in conditions:
            if not isinstance(condition, Literal):
                kept.append(condition)
            elif condition.atom.name in model.fluent:
                self.residual.append(condition)
                self.reads.add((condition.atom.name, condition.lag))
                kept += _generator(model, condition)
            else:
                kept.append(evolve(condition, lag=0))
                self.reads.add((condition.atom.name, 0))
        self.pattern = model.matcher.pattern(kept, variables, action, span)
        self._limits = model.program.limits

    def match(self, worlds: Worlds, actions: Relations | None = None) -> Bindings:
        """The instances, unless they are too many to hold with all their literals."""
        found = self.pattern.match(worlds, actions)
        if found.size * WEIGHT > self._limits.instances:
            what = f"this has {found.size:,} instances in one step, where each counts as {WEIGHT}"
            advice = "add a condition that links its logical variables"
            raise self._limits.refusal("instances", what, self.span, advice)
        return found


def _generator(model: Model, literal: Literal) -> list[Literal]:
    """A condition that finds the values that the literal's logical variables may take."""
    name = literal.atom.name
    counted = model.program.defined.get(name) == "count"
    if literal.op != "=":
        return []
    if not counted and (literal.value == TRUE or not model.program.signatures[name].yes_no):
        return [literal]
    if not isinstance(literal.value, Var):
        return []
    return [Literal(Atom(values_of(name if counted else TRUE), (literal.value,)), lag=literal.lag)]


def closure(
    model: Model,
    clauses: Sequence[tuple[Clause, Sequence[Head]]],
    relations: Mapping[str, Relation],
) -> Relations:
    """The heads' relations, grown until no clause adds a row. Lags read the same relations."""
    widths = {name: len(terms) for _, heads in clauses for name, terms in heads}
    model.constants.ids(
        t for _, heads in clauses for _, terms in heads for t in terms if not isinstance(t, Var)
    )
    grown = {name: Growing([len(model.constants)] * width) for name, width in widths.items()}
    for name, rows in grown.items():
        if name in relations and relations[name].size:
            rows.add(relations[name].columns, relations[name].size)
    lags = range(len(model.rules.lags))
    worlds = Worlds(1, relations, model.objects)
    for number, bindings in saturate(
        [clause.pattern.query for clause, _ in clauses],
        {(name, lag): rows for name, rows in grown.items() for lag in lags},
        lambda key: read(worlds, key),
        [[(name, lag) for name, _ in heads for lag in lags] for _, heads in clauses],
    ):
        clause, heads = clauses[number]
        for name, terms in heads:
            grown[name].add(bindings.of(terms), bindings.size)
            guard(grown[name].size, model.program.limits, clause.span)
    return {name: Relation(rows.rows().columns, rows.size) for name, rows in grown.items()}
