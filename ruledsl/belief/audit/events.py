"""A table's distinct rows as a joint distribution, and rules and facts as events in it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import cast

import numpy as np

from ruledsl.arrays.keys import group
from ruledsl.belief.audit import arithmetic
from ruledsl.belief.bayes import faults
from ruledsl.belief.bayes.network import Flags, Floats
from ruledsl.belief.tables import columns
from ruledsl.data.table import UNKNOWN, Column, Table
from ruledsl.program.facts import variables_of
from ruledsl.program.model import Program
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.diagnostics import Diagnostic, RuleError, Span, did_you_mean
from ruledsl.syntax.tree import TOLERANCE, Atom, BeliefRule, Condition, Fact, Literal


class Events:
    """`rules` and `facts` are those that the table has the columns for."""

    def __init__(self, program: Program, table: Table) -> None:
        self.program, self._table = program, table
        if not program.belief_rules or not len(table):
            what = "the table has no rows" if program.belief_rules else "there are no belief rules"
            raise RuleError(Diagnostic("audit", f"nothing to audit: {what}", Span.at(table.path)))
        found, warnings = self._columns()
        first, labels = group(
            [column.codes.astype(np.int32) + 1 for column in found.values()]
            or [np.zeros(len(table), np.int32)]
        )
        self.counts: Floats = np.bincount(labels).astype(float)
        self._cells = {a: Column(c.name, c.values, c.codes[first]) for a, c in found.items()}
        self._events: dict[Condition, Flags] = {}

        self.rules = [r for r in dict.fromkeys(program.belief_rules) if not self._lacking(r)]
        self.facts = [fact for fact in program.facts if not self._lacking(fact)]
        skipped = self._skipped([*program.belief_rules, *self._stated()])
        if not self.rules:
            raise RuleError(*(Diagnostic(d.code, d.message, d.span, d.hint) for d in skipped))
        self.warnings = (*warnings, *skipped)

    def _columns(self) -> tuple[dict[Atom, Column], list[Diagnostic]]:
        program, table = self.program, self._table
        found, warnings = columns.evidence(program, table, ())
        for column in table.columns:  # only a fact may mention it
            if (signature := program.signatures.get(column.name)) and not signature.arity:
                found.setdefault(Atom(column.name), columns.aligned(column, signature))
        uses, present = columns.Uses.of(program), {atom.name for atom in found}
        stated = {atom.name for fact in program.facts for atom in variables_of(fact)}
        known = present | stated | program.defined.keys() | {t.name for t in program.tables}
        plain = [name for name in program.defined if not program.signatures[name].arity]
        if defined := [name for name in plain if uses.behind([name]) <= known]:
            found |= columns.derived(program, found, len(table), defined)
        return found, [warning for warning in warnings if warning.code != "missing-column"]

    def _stated(self) -> list[Fact]:
        """The facts that are not just there for definitions to read."""
        read = columns.Uses.of(self.program).behind(self.program.defined)
        return [
            f for f in self.program.facts if not read.issuperset(a.name for a in variables_of(f))
        ]

    def _lacking(self, statement: BeliefRule | Fact) -> list[Condition]:
        if isinstance(statement, Fact):
            return [literal for literal in statement.literals if literal.atom not in self._cells]
        return [
            part
            for part in (*statement.conditions, statement.conclusion)
            if statement.variables or not isinstance(part, Literal) or part.atom not in self._cells
        ]

    def _skipped(self, statements: Iterable[BeliefRule | Fact]) -> list[Diagnostic]:
        """One warning for each missing column, and one for all that has arguments."""
        found: dict[str, Diagnostic] = {}
        for statement in statements:
            for part in self._lacking(statement):
                name = self.program.show(part.atom) if isinstance(part, Literal) else ""
                message = f"the table has no column {name}, so what mentions it is left out"
                hint = did_you_mean(name, (column.name for column in self._table.columns))
                if (
                    not isinstance(part, Literal)
                    or part.atom.args
                    or getattr(statement, "variables", ())
                ):
                    name, message = (
                        "",
                        "statements with arguments or logical variables are left out",
                    )
                    hint = "a table's column is one variable without arguments"
                found.setdefault(
                    name, Diagnostic("missing-column", message, part.span, hint, "warning")
                )
        return list(found.values())

    def known(self, atom: Atom) -> Flags:
        flags: Flags = self._cells[atom].codes != UNKNOWN
        return flags

    def all(self, conditions: Iterable[Condition]) -> Flags:
        """The rows that pass every condition. An unknown cell passes none."""
        rows = np.ones(len(self.counts), np.bool_)
        for condition in conditions:
            if condition not in self._events:
                assert isinstance(condition, Literal)
                column, value = self._cells[condition.atom], cast(Constant, condition.value)
                self._events[condition] = columns.holds(column, condition.op, value)
            rows &= self._events[condition]
        return rows

    def updated(self) -> tuple[Floats, list[Flags]]:
        """The rows' probabilities given the facts, and each case that a fact holds possible."""
        prior = self.counts / self.counts.sum()
        if not self.facts:
            return prior, []
        sources = list(map(self._source, self.facts))
        posterior = arithmetic.updated(prior, sources)
        if posterior is None:
            pairs = zip(self.facts, sources, strict=True)
            alone = [fact for fact, source in pairs if arithmetic.updated(prior, [source]) is None]
            raise RuleError(self._impossible(alone[:1] or self.facts))
        cases = [s.alternative == case for s in sources for case in s.probabilities.nonzero()[0]]
        return posterior, cases

    def _source(self, fact: Fact) -> arithmetic.Source:
        """The fact's alternatives, then "none of these"."""
        fits = np.array([self.all(percept.literals) for percept in fact.alternatives])
        if fits.sum(axis=0).max() > 1:
            message = "some rows fit two of this fact's alternatives"
            hint = "Jeffrey's rule needs alternatives that exclude each other"
            raise RuleError(Diagnostic("audit", message, fact.span, hint))
        known = np.all([self.known(atom) for atom in variables_of(fact)], axis=0)
        alternative = np.where(
            fits.any(axis=0), fits.argmax(axis=0), np.where(known, len(fits), -1)
        )
        stated = [percept.probability for percept in fact.alternatives]
        rest = 1 - sum(stated)
        return arithmetic.Source(alternative, np.array([*stated, rest * (rest > TOLERANCE)]))

    def _impossible(self, facts: Sequence[Fact]) -> Diagnostic:
        names = faults.listed([self.program.show(fact) for fact in facts])
        message = f"the table's rows cannot bear out the evidence {names}"
        hint = "each case that the evidence gives some probability needs a row"
        return Diagnostic("impossible-evidence", message, facts[0].span, hint)
