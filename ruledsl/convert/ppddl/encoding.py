"""A program's conditions in PDDL's terms, where every predicate is true or false.

A variable with values has its value as one more argument. An ordering of numbers is a predicate
that the problem lists, and a count is spelt out with `exists`.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import combinations, groupby

from ruledsl.convert.ppddl.formulas import (
    NEVER,
    Formula,
    all_equal,
    all_of,
    any_of,
    equal,
    exists,
    fresh,
    negate,
)
from ruledsl.convert.source import fault
from ruledsl.program.model import Program
from ruledsl.syntax.constants import TRUE
from ruledsl.syntax.diagnostics import RuleError, Span
from ruledsl.syntax.tree import (
    ORDERINGS,
    Atom,
    Comparison,
    Condition,
    Literal,
    Term,
    Var,
    conditions_of,
    passes,
    substitute,
)


def unsupported(what: str, span: Span, hint: str) -> RuleError:
    return fault("unsupported", f"{what} cannot be exported to PPDDL", span, hint)


class Encoding:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.definitions = [line for stratum in program.strata for line in stratum]
        self.counted = {
            d.head.name: len(d.variables) for d in self.definitions if d.kind == "count"
        }
        self.objects = set(program.objects)
        self.taken = set(program.signatures)
        self.helpers: dict[str, str] = {}
        """The predicates that the problem must list, by what they stand for: object, < or <=."""
        compared = {
            term
            for statement in (*program.action_rules, *self.definitions)
            for condition in conditions_of(statement)
            if isinstance(condition, Comparison)
            for term in condition.terms
            if not isinstance(term, Var)
        }
        self.has_values = not compared <= self.objects or any(
            self.valued(name) and name not in program.defined for name in program.signatures
        )

    def valued(self, name: str) -> bool:
        return not self.program.signatures[name].yes_no and name not in self.counted

    def arity(self, name: str) -> int:
        return self.program.signatures[name].arity + self.counted.get(name, self.valued(name))

    def helper(self, role: str, *terms: Term) -> Literal:
        if role not in self.helpers:
            name = {"object": "is-object", "<": "below", "<=": "at-most"}[role]
            self.helpers[role] = fresh(name, self.taken)
        return Literal(Atom(self.helpers[role], terms))

    def stated(self, literal: Literal) -> Literal:
        """An `=` literal."""
        if self.valued(literal.atom.name):
            return Literal(Atom(literal.atom.name, literal.terms))
        if isinstance(literal.value, Var):
            hint = "write one rule for true and one for false"
            raise unsupported("a logical variable for true or false", literal.span, hint)
        return literal

    def conjunction(
        self,
        conditions: Sequence[Condition],
        variables: Iterable[Term],
        names: set[str],
    ) -> Formula:
        """`names` are the variables' names in use."""
        matched = {
            term
            for condition in conditions
            if isinstance(condition, Literal) and self._matches(condition)
            for term in condition.terms
        }
        ranging = [x for x in variables if x not in matched and x not in self.objects]
        objects = [self.helper("object", x) for x in ranging if self.has_values]
        return all_of([*objects, *(self._condition(condition, names) for condition in conditions)])

    def _matches(self, literal: Literal) -> bool:
        if literal.op != "=" or literal.atom.name in self.counted:
            return False
        return self.valued(literal.atom.name) or literal.value == TRUE

    def _condition(self, condition: Condition, names: set[str]) -> Formula:
        if isinstance(condition, Comparison):
            return self._comparison(condition.left, condition.op, condition.right)
        if condition.lag:
            hint = "PPDDL reads the present state only; keep the past in a variable of its own"
            raise unsupported("a lag", condition.span, hint)
        if condition.atom.name in self.counted:
            return self._count(condition, names)
        if condition.op == "=":
            return self.stated(condition)
        if condition.op == "!=":
            return self.stated(condition.negated()).negated()
        if not self.valued(condition.atom.name):
            return NEVER
        value = Var(fresh("n", names))
        has = self.stated(Literal(condition.atom, "=", value))
        return exists(
            [value], all_of([has, self._comparison(value, condition.op, condition.value)])
        )

    def _comparison(self, left: Term, op: str, right: Term) -> Formula:
        if op not in ORDERINGS:
            return equal(left, right) if op == "=" else negate(equal(left, right))
        if op.startswith(">"):
            left, right = right, left
        return self.helper(op.replace(">", "<"), left, right)

    def _count(self, literal: Literal, names: set[str]) -> Formula:
        bound, limits = literal.value, self.program.limits
        if isinstance(bound, Var):
            hint = "compare the count with a number"
            raise unsupported("a count that is given to a logical variable", literal.span, hint)
        top = 0 if isinstance(bound, str) else max(math.floor(bound) + 1, 0)
        if top * top > limits.cases:
            raise limits.refusal("cases", "this count is too large to spell out", literal.span)
        ranges = []
        for holds, run in groupby(range(top + 1), lambda n: passes(n, literal.op, bound)):
            if holds:
                counts = list(run)
                ends = [self._at_least(literal.atom, counts[0], names)]
                if counts[-1] < top:
                    ends.append(negate(self._at_least(literal.atom, counts[-1] + 1, names)))
                ranges.append(all_of(ends))
        return any_of(ranges)

    def _at_least(self, atom: Atom, least: int, names: set[str]) -> Formula:
        width = self.counted[atom.name]
        rows = [tuple(Var(fresh("k", names)) for _ in range(width)) for _ in range(least)]
        fit = (Literal(Atom(atom.name, (*atom.args, *row))) for row in rows)
        differ = (negate(all_equal(one, other)) for one, other in combinations(rows, 2))
        return exists([variable for row in rows for variable in row], all_of([*fit, *differ]))


def parameters_for(
    patterns: Sequence[Sequence[Term]], arity: int, names: set[str]
) -> tuple[Var, ...]:
    """A variable for each place, called what the first pattern with a variable there calls it."""
    places = ([pattern[place] for pattern in patterns] for place in range(arity))
    return tuple(
        Var(fresh(next((t.name for t in terms if isinstance(t, Var)), "x"), names))
        for terms in places
    )


def instantiate(
    variables: Iterable[Var], pattern: Sequence[Term], arguments: Sequence[Term], names: set[str]
) -> tuple[dict[Var, Term], tuple[Var, ...], Formula]:
    """Renames `variables` so that `pattern` becomes `arguments`, and the others apart.

    Gives the renaming, those others, and what else must hold for the pattern to fit.
    """
    renamed: dict[Var, Term] = {}
    for term, argument in zip(pattern, arguments, strict=False):
        if isinstance(term, Var):
            renamed.setdefault(term, argument)
    hidden = {x: Var(fresh(x.name, names)) for x in dict.fromkeys(variables) if x not in renamed}
    renamed |= hidden
    fits = all_equal((substitute(term, renamed) for term in pattern), arguments)
    return renamed, tuple(hidden.values()), fits
