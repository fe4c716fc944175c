"""Partial evaluation: what rules cannot say in general is specialised to the goals."""

from __future__ import annotations

from functools import cached_property
from itertools import chain
from typing import NamedTuple

from attrs import evolve

from ruledsl.arrays.digraph import reachable
from ruledsl.convert.errors import fault
from ruledsl.convert.problog.clauses import Head, ProblogClause, ProblogProgram, unsupported
from ruledsl.convert.problog.tabling import Tabling
from ruledsl.diagnostics import Block, LimitError, Span
from ruledsl.program.logic import is_ground, logical_variables, match_terms
from ruledsl.syntax.constants import FALSE, TRUE, Constant
from ruledsl.syntax.tree import (
    BLANK,
    Arithmetic,
    Atom,
    Comparison,
    Expression,
    Literal,
    Var,
    terms_in,
)

MOST_CHOICES = 1000
"""Past this many bindings of its free variables, a disjunction lists the ones that are used."""

MOST_QUERIES = 50
"""Past this many instances, the command asks for a query's whole pattern."""


class Specialised(NamedTuple):
    clauses: list[ProblogClause]
    evidence: list[Literal]
    """Ground, and each with the span of its clause."""
    queries: list[Atom]
    objects: list[Constant]


def specialise(program: ProblogProgram, file: Block) -> Specialised:
    specialiser, end = _Specialiser(program), Span(file, len(file.text), len(file.text))
    evidence, queries = specialiser.evidence(), specialiser.queries()
    clauses = specialiser.clauses(end)
    objects = specialiser.objects(clauses, [*queries, *(literal.atom for literal in evidence)])
    guarded = [one for clause in clauses for one in specialiser.guarded(clause, len(objects))]
    return Specialised(guarded, evidence, queries, objects)


class _Specialiser:
    def __init__(self, program: ProblogProgram) -> None:
        self.program = program
        self._tabling = Tabling(program, program.clauses)

    @cached_property
    def _used(self) -> Tabling:
        """The tables, once every query and all the evidence have been evaluated."""
        for goal in self.program.goals:
            self._tabling.answers(goal)
        return self._tabling

    def clauses(self, end: Span) -> list[ProblogClause]:
        """Those that rules can say, with facts for the built-in relations, placed at the `end`."""
        unread = _unread(self.program)
        read = (c for c in self.program.clauses if c.heads[0].literal.atom.name not in unread)
        clauses = [one for clause in read for one in self._instances(clause) if _has_effect(one)]
        for name in self.program.relations:
            if name not in unread:
                clauses += (_fact(atom, end) for atom in self._used.facts(name))
        return clauses

    def guarded(self, clause: ProblogClause, objects: int) -> list[ProblogClause]:
        """A disjunction's choice is made for all objects, unless certain conditions limit it.

        Where that would be too many, a new condition does, with a fact for each instance used.
        """
        if len(clause.heads) == 1:
            return [clause]
        limiting = (
            c.terms if isinstance(c, Literal) else [c.left] * (c.op == "=")
            for c in self.program.certain_conditions(clause)
        )
        free = len(set(clause.variables).difference(*limiting))
        if free < 2 or objects**free <= MOST_CHOICES or not self.program.queries:
            return [clause]
        name = self.program.new_name(f"{clause.heads[0].literal.atom.name}_case")
        guard = Atom(name, clause.variables)
        bindings = (
            match_terms(clause.terms, one.terms) for one in self._used.instances.get(clause, ())
        )
        cases = [guard.bind(binding or {}) for binding in bindings]
        facts = (_fact(case, clause.span) for case in cases)
        return [clause._replace(body=(*clause.body, Literal(guard))), *facts]

    def evidence(self) -> list[Literal]:
        observed: dict[Atom, Literal] = {}
        for clause in (one for line in self.program.evidence for one in self._observed(line)):
            literal = evolve(clause.heads[0].literal, span=clause.span)
            if observed.setdefault(literal.atom, literal) != literal:
                raise fault("problog", "this evidence contradicts other evidence", clause.span)
            if self._is_impossible(literal):
                hint = "the clauses rule it out; check its arguments"
                raise fault("problog", "this evidence is impossible", clause.span, hint)
        return list(observed.values())

    def queries(self) -> list[Atom]:
        return list(
            dict.fromkeys(one for query in self.program.queries for one in self._asked(query))
        )

    def _instances(self, clause: ProblogClause) -> list[ProblogClause]:
        """The clause itself if a rule can say it, and otherwise the instances that are used."""
        if not _arithmetic(clause) and not _needs_instances(clause):
            return [clause]
        used = self._used.instances.get(clause, ())
        if not _needs_instances(clause) and not any(map(_computes_fraction, used)):
            return [clause]
        simplified = (instance.simplified() for instance in used)
        instances = list(dict.fromkeys(filter(None, simplified)))
        if any(map(_needs_instances, instances)):
            what = "this arithmetic" if _arithmetic(clause) else "this probability"
            raise unsupported(what, clause.span, "have the body or a query bind its variables")
        return instances

    def _observed(self, clause: ProblogClause) -> list[ProblogClause]:
        """The ground evidence that a clause gives."""
        if any(one.atom.name in self.program.undetermined for one in clause.literals):
            raise unsupported("this evidence", clause.span, "its conditions must be certain")
        instances = [
            ground
            for one in (self._tabling.solutions(clause) if clause.body else [clause])
            for ground in (
                [one] if is_ground(one.heads[0].literal.atom) else self._tabling.answers(one)
            )
        ]
        if not all(is_ground(one.heads[0].literal.atom) for one in instances):
            raise unsupported("evidence with a variable", clause.span, "name each object")
        return instances

    def _asked(self, query: ProblogClause) -> list[Atom]:
        """A query's patterns, with `_` for its variables. A pattern cannot repeat a variable."""
        instances = self._tabling.solutions(query) if query.body else [query]
        variables = [term for term in query.heads[0].literal.atom.args if isinstance(term, Var)]
        if len(set(variables)) < len(variables):
            instances = self._tabling.answers(query)
        if len(instances) > MOST_QUERIES or not instances:
            instances = [query]
        atoms = (one.heads[0].literal.atom for one in instances)
        return [atom.bind(dict.fromkeys(logical_variables(atom.args), BLANK)) for atom in atoms]

    def _is_impossible(self, evidence: Literal) -> bool:
        """Whether nothing can make it true, or certain clauses make it false."""
        atom, span = evidence.atom, evidence.span
        if evidence.value == FALSE and atom.name in self.program.undetermined:
            return False
        try:
            may_hold = bool(self._possible.solutions(ProblogClause((), (Literal(atom),), span)))
        except LimitError:  # too large to check here
            return False
        return may_hold != (evidence.value == TRUE)

    @cached_property
    def _possible(self) -> Tabling:
        return Tabling(self.program, self.program.clauses)

    def objects(self, clauses: list[ProblogClause], goals: list[Atom]) -> list[Constant]:
        """The arguments of atoms, with the numbers that arithmetic leads the goals to."""
        calculating = list(filter(_arithmetic, clauses))
        if any(map(_arithmetic, self.program.clauses)):
            clauses = [*clauses, *chain(*self._used.instances.values())]
        terms = [term for goal in goals for term in goal.args]
        for clause in clauses:
            literals = (*clause.literals, *(head.literal for head in clause.heads))
            terms += (term for literal in literals for term in literal.atom.args)
        for clause in calculating:  # intermediate results are in no atom
            tests = (c for one in self._used.instances.get(clause, ()) for c in one.body)
            terms += (
                c.left
                for c in tests
                if isinstance(c, Comparison) and isinstance(c.left, int | float)
            )
        constants = {term for term in terms if not isinstance(term, Var)}
        if terms and not constants:  # `p(X). q :- p(Y).` needs some object
            constants.add(self.program.new_name("something"))
        return sorted(constants, key=lambda value: (isinstance(value, str), value))


def _fact(atom: Atom, span: Span) -> ProblogClause:
    return ProblogClause((Head(1, Literal(atom)),), (), span)


def _operators(expression: Expression) -> set[str]:
    if not isinstance(expression, Arithmetic):
        return set()
    return {expression.op} | _operators(expression.left) | _operators(expression.right)


def _arithmetic(clause: ProblogClause) -> set[str]:
    tests = (c for c in clause.body if isinstance(c, Comparison))
    return {op for test in tests for side in (test.left, test.right) for op in _operators(side)}


def _needs_instances(clause: ProblogClause) -> bool:
    """Whether it has a probability that varies, or an operation that rules lack."""
    terms = (term for head in clause.heads for term in terms_in(head.probability))
    return bool(logical_variables(terms) or _arithmetic(clause) - set("+-*/"))


def _computes_fraction(instance: ProblogClause) -> bool:
    """A rule might round the result otherwise, and so miss the object that stands for it."""
    equations = (c for c in instance.body if isinstance(c, Comparison) and c.op == "=")
    return any(isinstance(equation.left, float) for equation in equations)


def _unread(program: ProblogProgram) -> set[str]:
    """The auxiliary and built-in predicates that only queries, evidence or dead clauses read."""
    read = reachable(
        program.defined - program.auxiliary,
        lambda name: (literal.atom.name for literal in program.reads.get(name, ())),
    )
    return {*program.auxiliary, *program.relations} - read


def _has_effect(clause: ProblogClause) -> bool:
    """False if the body contradicts itself, or already holds the clause's one head."""
    literals = set(clause.literals)
    circular = [head.literal in literals and head.literal.value == TRUE for head in clause.heads]
    return circular != [True] and not any(one.negated() in literals for one in literals)
