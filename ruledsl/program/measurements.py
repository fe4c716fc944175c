"""A test as a conclusion, as in `MI -0.9-> Troponin > 14`: the test becomes a yes/no variable.

Its name is a `ConcludedTest`, which prints as the test. A known number settles it as a fact would.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations
from typing import TYPE_CHECKING, cast

from attrs import evolve

from ruledsl.diagnostics import Diagnostic
from ruledsl.program.logic import match_terms, opposite, unify
from ruledsl.program.model import Program, Signature
from ruledsl.syntax import printer
from ruledsl.syntax.constants import FALSE, TRUE, Constant
from ruledsl.syntax.tree import (
    ORDERINGS,
    Abbreviation,
    Atom,
    BeliefRule,
    ConcludedTest,
    Condition,
    Fact,
    Literal,
    Term,
    Var,
    passes,
)
from ruledsl.syntax.wellformed import bands_hint

if TYPE_CHECKING:
    from ruledsl.data.table import Column, Table


def concluded_tests(program: Program, name: str | None = None) -> list[ConcludedTest]:
    """The tests that rules conclude, or those on one measured name."""
    return [test for test in program.concluded_tests if name in (None, test.measured)]


def variable_of_test(program: Program, atom: Atom) -> Atom:
    """The variable of the test that rules conclude on a measurement, or else the atom itself."""
    if not (tests := concluded_tests(program, atom.name)):
        return atom
    concluded = (conclusion.atom for conclusion in program.belief_rules.conclusions)
    matching = (
        c for c in concluded if c.name in tests and match_terms(c.args, atom.args) is not None
    )
    return next((evolve(atom, name=one.name) for one in matching), atom)


def as_test(literal: Literal, tests: list[ConcludedTest]) -> Literal | None:
    """The literal on a test's variable, if it is that test or its opposite."""
    for test in tests:
        if literal.op in ORDERINGS and (literal.atom.name, literal.value) == (
            test.measured,
            test.bound,
        ):
            for truth, op in (TRUE, literal.op), (FALSE, opposite(literal).op):
                if op == test.op:
                    return Literal(evolve(literal.atom, name=test), "=", truth, span=literal.span)
    return None


def as_reading(literal: Literal, tests: list[ConcludedTest]) -> Literal:
    """An observation, on a test's variable if it is that test or a number that settles it."""
    for test in tests:
        if (literal.atom.name, literal.op) == (test.measured, "=") and (
            truth := _truth(test, cast(Constant, literal.value))
        ):
            return Literal(evolve(literal.atom, name=test), "=", truth, span=literal.span)
    return as_test(literal, tests) or literal


def with_test_variables(program: Program, faults: list[Diagnostic]) -> Program:
    """The program in which rules conclude and read these variables in place of the tests."""
    tests: list[ConcludedTest] = []
    for literal in [one for one in program.belief_rules.conclusions if one.op in ORDERINGS]:
        if not as_test(literal, tests):
            tests.append(
                ConcludedTest(literal.atom.name, literal.op, cast(Constant, literal.value))
            )
    if not tests:
        return program

    def read(condition: Condition) -> Condition:
        if type(condition) is Literal and (test := as_test(condition, tests)):
            return Abbreviation(test.atom, "=", test.value, written=condition, span=test.span)
        return condition

    def rewritten(rule: BeliefRule) -> BeliefRule:
        conclusion = as_test(rule.conclusion, tests) or rule.conclusion
        return evolve(rule, conditions=tuple(map(read, rule.conditions)), conclusion=conclusion)

    rules, known = tuple(map(rewritten, program.belief_rules)), program.signatures
    faults += _clashes(rules, {test.measured for test in tests})
    signatures: dict[str, Signature] = {
        test: Signature(
            test, known[test.measured].arity, (TRUE, FALSE), True, known[test.measured].span
        )
        for test in tests
    }
    combine, observable = (
        {**lines, **{test: lines[test.measured] for test in tests if test.measured in lines}}
        for lines in (program.combine, program.observable)
    )
    concluded = frozenset(rule.conclusion.atom.name for rule in rules)
    measured = {test.measured for test in tests}
    return evolve(
        program,
        belief_rules=rules,
        signatures={**known, **signatures},
        concluded=concluded,
        combine={name: way for name, way in combine.items() if name not in measured},
        unchained=program.unchained | {t for t in tests if t.measured in program.unchained},
        observable=observable,
    )


def _clashes(rules: tuple[BeliefRule, ...], measured: set[str]) -> Iterator[Diagnostic]:
    """Two bounds on one variable, or a bound and a value."""
    for name in sorted(measured):
        conclusions = {
            rule.conclusion.atom: rule.conclusion
            for rule in reversed(rules)
            if getattr(rule.conclusion.atom.name, "measured", rule.conclusion.atom.name) == name
        }
        for first, second in combinations(
            sorted(conclusions.values(), key=lambda c: c.span.line), 2
        ):
            apart: list[Term] = [
                Var(f"{t.name}'") if isinstance(t, Var) else t for t in second.atom.args
            ]
            pairs = zip(first.atom.args, apart, strict=True)
            if first.atom.name != second.atom.name and unify(pairs) is not None:
                message = (
                    f"rules conclude both {first} and {second}, but one variable takes one test"
                )
                hint = f"use one bound throughout; or {bands_hint(printer.name(name))}"
                related = ((first.span, "the other conclusion"),)
                yield Diagnostic("two-bounds", message, second.span, hint, related=related)
                break


def with_settled_tests(program: Program) -> Program:
    """The program with the facts on tests that its known numbers give."""
    if not (tests := concluded_tests(program)):
        return program
    stated = {literal.atom for fact in program.facts for literal in fact.literals}

    def settled(literal: Literal) -> Iterator[Literal]:
        for test in (test for test in tests if test.measured == literal.atom.name):
            truth, atom = (
                _truth(test, cast(Constant, literal.value)),
                evolve(literal.atom, name=test),
            )
            if literal.op == "=" and truth and atom not in stated:
                yield Literal(atom, "=", truth, span=literal.span)

    facts: list[Fact] = []
    for fact in program.facts:
        percepts = [
            (p, [one for lit in p.literals for one in settled(lit)]) for p in fact.alternatives
        ]
        if fact.alternatives[0].probability < 1:
            joint = (
                evolve(percept, literals=(*percept.literals, *more)) for percept, more in percepts
            )
            facts.append(evolve(fact, alternatives=tuple(joint)))
        else:
            percept, more = percepts[0]
            alone = (evolve(percept, literals=(one,), variables=()) for one in more)
            facts += fact, *(evolve(fact, alternatives=(one,)) for one in alone)
    tables = list(program.tables)
    for table, test in ((table, test) for table in program.tables for test in tests):
        if table.values and table.name == test.measured:
            codes = settled_column(test, table.values).codes
            settled_table = evolve(table, name=test, probabilities=1.0 - codes, values=None)
            tables.append(settled_table.select(codes >= 0))
    return evolve(program, facts=tuple(facts), tables=tuple(tables))


def with_test_columns(program: Program, table: Table) -> Table:
    """The table with a column for each test that rules conclude on one of its own."""
    tests = [settled_column(t, c) for c in table.columns for t in concluded_tests(program, c.name)]
    return evolve(table, columns=(*table.columns, *tests))


def settled_column(test: ConcludedTest, column: Column) -> Column:
    """The test's yes/no column. A cell that is no number leaves it unknown."""
    from ruledsl.data.cells import renumbered  # it needs NumPy, which most files do not

    places = [{TRUE: 0, FALSE: 1, None: -1}[_truth(test, value)] for value in column.values]
    return renumbered(test, (TRUE, FALSE), places, column.codes)


def _truth(test: ConcludedTest, value: Constant) -> str | None:
    if passes(value, test.op, test.bound):
        return TRUE
    return FALSE if passes(value, "<", test.bound) or passes(value, ">=", test.bound) else None
