"""The Boolean encoding of a program: multi-valued variables and definitions as PDDL predicates.

A multi-valued variable gets its value as one more argument. An ordering of numbers is a static
predicate that the problem lists, and a count is expanded with `exists`.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, groupby

from ruledsl.convert.errors import fault
from ruledsl.convert.ppddl.effects import Effect, WhenEffect, map_parts
from ruledsl.convert.ppddl.formulas import (
    NEVER,
    And,
    Exists,
    Formula,
    Or,
    all_equal,
    all_of,
    any_of,
    equal,
    exists,
    fresh,
    negate,
)
from ruledsl.diagnostics import RuleError, Span
from ruledsl.program.model import Program
from ruledsl.syntax.constants import TRUE
from ruledsl.syntax.tree import (
    ORDERINGS,
    Atom,
    Comparison,
    Condition,
    Definition,
    Literal,
    Term,
    Var,
    conditions_of,
    passes,
    substitute,
)


def unsupported(what: str, span: Span, hint: str) -> RuleError:
    return fault("unsupported", f"{what} cannot be exported to PPDDL", span, hint)


class BooleanEncoding:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.definitions = [line for stratum in program.strata for line in stratum]
        self.counted = {
            d.head.name: len(d.variables) for d in self.definitions if d.kind == "count"
        }
        self.objects = set(program.objects)
        self.taken = set(program.signatures)
        self.helpers: dict[str, str] = {}
        """The static predicates that the problem must list, by role: object, < or <=."""
        compared = {
            term
            for statement in (*program.action_rules, *self.definitions)
            for condition in conditions_of(statement)
            if isinstance(condition, Comparison)
            for term in condition.terms
            if not isinstance(term, Var)
        }
        self.has_values = not compared <= self.objects or any(
            self.is_multivalued(name) and name not in program.defined for name in program.signatures
        )

    def is_multivalued(self, name: str) -> bool:
        """Whether a variable is multi-valued, and so takes its value as an argument."""
        return not self.program.signatures[name].yes_no and name not in self.counted

    def arity(self, name: str) -> int:
        return self.program.signatures[name].arity + self.counted.get(
            name, self.is_multivalued(name)
        )

    def helper(self, role: str, *terms: Term) -> Literal:
        if role not in self.helpers:
            name = {"object": "is-object", "<": "below", "<=": "at-most"}[role]
            self.helpers[role] = fresh(name, self.taken)
        return Literal(Atom(self.helpers[role], terms))

    def encode(self, literal: Literal) -> Literal:
        """An `=` literal as a Boolean one."""
        if self.is_multivalued(literal.atom.name):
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
        """A rule's conditions as a formula. `names` are the logical variables' names in use."""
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
        return self.is_multivalued(literal.atom.name) or literal.value == TRUE

    def _condition(self, condition: Condition, names: set[str]) -> Formula:
        if isinstance(condition, Comparison):
            left, right = condition.terms
            return self._comparison(left, condition.op, right)
        if condition.lag:
            hint = "PPDDL reads the present state only; keep the past in a variable of its own"
            raise unsupported("a lag", condition.span, hint)
        if condition.atom.name in self.counted:
            return self._count(condition, names)
        if condition.op == "=":
            return self.encode(condition)
        if condition.op == "!=":
            return self.encode(condition.negated()).negated()
        if not self.is_multivalued(condition.atom.name):
            return NEVER
        value = Var(fresh("n", names))
        has = self.encode(Literal(condition.atom, "=", value))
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
    """A variable for each argument, named after the first pattern with a variable there."""
    places = ([pattern[place] for pattern in patterns] for place in range(arity))
    return tuple(
        Var(fresh(next((t.name for t in terms if isinstance(t, Var)), "x"), names))
        for terms in places
    )


def instantiate(
    variables: Iterable[Var], pattern: Sequence[Term], arguments: Sequence[Term], names: set[str]
) -> tuple[dict[Var, Term], tuple[Var, ...], Formula]:
    """Renames `variables` so that `pattern` becomes `arguments`, and standardises the rest apart.

    Returns the renaming, the remaining variables, and the equalities that the match requires.
    """
    renamed: dict[Var, Term] = {}
    for term, argument in zip(pattern, arguments, strict=False):
        if isinstance(term, Var):
            renamed.setdefault(term, argument)
    hidden = {x: Var(fresh(x.name, names)) for x in dict.fromkeys(variables) if x not in renamed}
    renamed |= hidden
    fits = all_equal((substitute(term, renamed) for term in pattern), arguments)
    return renamed, tuple(hidden.values()), fits


MAX_INLINED = 40
"""The most conditions in a definition that is inlined, counting those inlined into it."""


class DerivedPredicates:
    """Definitions as `:derived` predicates. Few planners read those, so small ones are inlined.

    A count's predicate holds of what it counts, and a deictic name's of its one object.
    """

    def __init__(self, encoding: BooleanEncoding) -> None:
        self.encoding = encoding
        self.lines: dict[str, list[Definition]] = defaultdict(list)
        self.inlined: dict[str, int] = {}
        for stratum in encoding.program.strata:
            for line in stratum:
                self.lines[line.head.name].append(line)
            heads = {line.head.name for line in stratum}
            conditions = [condition for line in stratum for condition in line.conditions]
            read = [c.atom.name if isinstance(c, Literal) else None for c in conditions]
            size = sum(1 + self.inlined.get(name or "", 0) * self._copies(name) for name in read)
            if heads.isdisjoint(read) and size <= MAX_INLINED:
                self.inlined[heads.pop()] = size

    def _copies(self, name: str | None) -> int:
        """An estimate of how often a use repeats the body: counts and deictic names do."""
        return 1 if self.encoding.program.defined.get(name or "") == "exists" else 4

    def axioms(self) -> Iterator[tuple[Atom, Formula]]:
        for name, lines in self.lines.items():
            if name not in self.inlined:
                names: set[str] = set()
                arity = self.encoding.arity(name)
                head = Atom(name, parameters_for(list(map(_places, lines)), arity, names))
                yield head, self.body(head, names)

    def body(self, atom: Atom, names: set[str]) -> Formula:
        """The formula that defines an atom. `names` are the logical variables' names in use."""
        lines = self.lines[atom.name]
        body = any_of([self._line(line, atom.args, names) for line in lines])
        if lines[0].kind != "the":
            return body
        other = Var(fresh("other", names))
        another = all_of([self._line(lines[0], [other], names), negate(equal(other, atom.args[0]))])
        return all_of([body, negate(exists([other], another))])

    def _line(self, line: Definition, arguments: Sequence[Term], names: set[str]) -> Formula:
        variables = [t for t in (*line.head.args, *line.variables) if isinstance(t, Var)]
        renamed, hidden, fits = instantiate(variables, _places(line), arguments, names)
        conditions = [condition.bind(renamed) for condition in line.conditions]
        body = self.encoding.conjunction(conditions, renamed.values(), names)
        return exists(hidden, all_of([fits, self.inline(body, names)]))

    def inline(self, formula: Formula, names: set[str]) -> Formula:
        match formula:
            case And(parts):
                return all_of([self.inline(part, names) for part in parts])
            case Or(parts):
                return any_of([self.inline(part, names) for part in parts])
            case Exists(variables, body, negated):
                inner = exists(variables, self.inline(body, names))
                return negate(inner) if negated else inner
            case Literal(atom, _, value) if atom.name in self.inlined:
                return self.body(atom, names) if value == TRUE else negate(self.body(atom, names))
        return formula

    def inline_in_effect(self, effect: Effect, names: set[str]) -> Effect:
        if isinstance(effect, WhenEffect):
            effect = WhenEffect(self.inline(effect.condition, names), effect.effect)
        return map_parts(effect, lambda part: self.inline_in_effect(part, names))


def _places(line: Definition) -> tuple[Term, ...]:
    return (*line.head.args, *(() if line.kind == "exists" else line.variables))
