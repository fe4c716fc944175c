"""The Lloyd-Topor transformation: ProbLog's clauses with conjunctions of literals as bodies.

A nested disjunction or a negated conjunction becomes a new predicate, and `=` a substitution.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ruledsl.convert.errors import fault
from ruledsl.convert.names import NameMangler
from ruledsl.convert.problog.terms import LIST, PrologTerm
from ruledsl.diagnostics import RuleError, Span
from ruledsl.limits import Limits
from ruledsl.program.logic import logical_variables, opposite, unify
from ruledsl.syntax.constants import FALSE, TRUE, Constant, constant
from ruledsl.syntax.tree import (
    Arithmetic,
    Atom,
    Comparison,
    Condition,
    Expression,
    Literal,
    Substitution,
    Term,
    Var,
    passes,
    substitute,
    with_terms,
)

OPERATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "mod": operator.mod,
    "**": lambda base, power: float(base) ** power,
    "^": lambda base, power: float(base) ** power,
    "min": min,
    "max": max,
}
_TESTS = {"is": "=", "=:=": "=", "=\\=": "!=", "<": "<", "=<": "<=", ">": ">", ">=": ">="}
_IDENTITIES = {"=": "=", "==": "=", "\\=": "!=", "\\==": "!="}
_TRUE = {("true", 0), ("nl", 0), ("write", 1), ("writeln", 1), ("writenl", 1), ("debugprint", 1)}
_FALSE = {("fail", 0), ("false", 0)}


class Head(NamedTuple):
    probability: Expression
    literal: Literal


class ProblogClause(NamedTuple):
    """An annotated disjunction, of which facts and plain clauses are special cases.

    A query or a piece of evidence is a clause whose head is what is asked or observed.
    """

    heads: tuple[Head, ...]
    body: tuple[Condition, ...]
    span: Span

    @property
    def literals(self) -> list[Literal]:
        return [c for c in self.body if isinstance(c, Literal)]

    @property
    def variables(self) -> tuple[Var, ...]:
        parts: list[Condition] = [*(head.literal for head in self.heads), *self.body]
        return logical_variables(term for part in parts for term in part.terms)

    @property
    def certain(self) -> bool:
        return [head.probability for head in self.heads] == [1]

    def bind(self, binding: Substitution) -> ProblogClause:
        heads = (
            Head(with_terms(p, lambda term: substitute(term, binding)), literal.bind(binding))
            for p, literal in self.heads
        )
        return ProblogClause(tuple(heads), tuple(c.bind(binding) for c in self.body), self.span)

    def simplified(self) -> ProblogClause | None:
        """The clause with what can be worked out of its tests done, or None if one fails."""
        clause, tests = self, [c for c in self.body if isinstance(c, Comparison)]
        while equations := [pair for test in tests if (pair := equation(test))]:
            if (unifier := unify(equations)) is None:
                return None
            if not unifier:
                break
            clause = clause.bind(unifier)
            tests = [test.bind(unifier) for test in tests]
        if any(outcome(test) is False for test in tests):
            return None
        body = (c for c in clause.body if isinstance(c, Literal) or outcome(c) is None)
        return clause._replace(body=tuple(dict.fromkeys(body)))


def evaluated(expression: Expression) -> Term | None:
    """A term as it is, or an operation's value. None if that cannot be worked out."""
    if not isinstance(expression, Arithmetic):
        return expression if isinstance(expression, Var | str | int | float) else None
    left, right = evaluated(expression.left), evaluated(expression.right)
    if not isinstance(left, int | float) or not isinstance(right, int | float):
        return None
    try:
        result = OPERATIONS[expression.op](left, right)
    except ArithmeticError:
        return None
    return (
        constant(repr(result)) if isinstance(result, int | float) and abs(result) < 1e300 else None
    )


def equation(test: Comparison) -> tuple[Term, Term] | None:
    """The two terms that the test equates, if it does."""
    left, right = evaluated(test.left), evaluated(test.right)
    return (left, right) if test.op == "=" and left is not None and right is not None else None


def outcome(test: Comparison) -> bool | None:
    """Whether the test holds, or None if that depends on its logical variables."""
    left, right = evaluated(test.left), evaluated(test.right)
    if isinstance(left, Var) and left == right:
        return test.op in ("=", "<=", ">=")
    if left is None or right is None or isinstance(left, Var) or isinstance(right, Var):
        return None if logical_variables(test.terms) else False
    return passes(left, test.op, right)


def unsupported(what: str, span: Span, hint: str) -> RuleError:
    return fault("problog", f"{what} cannot be imported", span, hint)


class ProblogProgram:
    """A file's clauses in normal form. `names` has a separate name for each predicate."""

    def __init__(self, terms: Sequence[PrologTerm], limits: Limits) -> None:
        self.limits = limits
        self.clauses: list[ProblogClause] = []
        self.queries: list[ProblogClause] = []
        self.evidence: list[ProblogClause] = []
        self.defined: set[str] = set()
        self.unknown_fails = False
        """Whether a predicate without clauses is false, where it would be an error."""
        self.names: dict[tuple[str, int], str] = {}
        spelt = (part.functor for term in terms for part in term.walk())
        self.spellings = {name for name in spelt if isinstance(name, str)}
        self._fresh = NameMangler(".+", self.spellings)
        self._kept: set[str] = set()
        for term in terms:
            self._read(term)

    def new_name(self, stem: str) -> str:
        return self._fresh.unused(stem)

    def _read(self, term: PrologTerm) -> None:
        if term.signature == (":-", 1):
            self._directive(term.args[0])
            return
        head, *body = term.args if term.signature == (":-", 2) else (term,)
        if head.signature == ("query", 1):
            self.queries += self._clauses([self._head(head.args[0])], body, term.span)
        elif head.signature in (("evidence", 1), ("evidence", 2)):
            self.evidence += self._evidence(head, body, term.span)
        else:
            heads = [self._head(part) for part in head.split(";")]
            if len(heads) > 1 and any(part.signature != ("::", 2) for part in head.split(";")):
                raise unsupported("a disjunction", head.span, "give each head its probability")
            self.defined.update(head.literal.atom.name for head in heads)
            found = list(self._clauses(heads, body, term.span))
            self.clauses += found

    def _directive(self, goal: PrologTerm) -> None:
        if goal.signature == ("unknown", 1):
            self.unknown_fails = goal.args[0].functor == "fail"
        elif goal.functor not in ("use_module", "set_prolog_flag", "dynamic") or (
            goal.functor == "use_module" and goal.args and goal.args[0].functor != "library"
        ):
            raise unsupported("this directive", goal.span, "put all the clauses in one file")

    def _evidence(
        self, head: PrologTerm, body: Sequence[PrologTerm], span: Span
    ) -> Iterator[ProblogClause]:
        literal = self._head(head.args[0]).literal
        value = head.args[1].functor if len(head.args) > 1 else TRUE
        if value not in (TRUE, FALSE, "none"):
            raise unsupported("this evidence", head.span, "its value is true or false")
        if value != "none":
            literal = literal if value == TRUE else literal.negated()
            yield from self._clauses([Head(1, literal)], body, span)

    def _head(self, term: PrologTerm) -> Head:
        probability: Expression = 1
        if term.signature == ("::", 2):
            chance, term = term.args
            if chance.functor == "t":
                raise unsupported(
                    "a parameter to learn", chance.span, "write a number, and run fit"
                )
            probability = self._expression(chance)
        negated = term.signature == ("\\+", 1)
        atom = self._atom(term.args[0] if negated else term)
        return Head(probability, Literal(atom, "=", FALSE if negated else TRUE, span=atom.span))

    def _clauses(
        self, heads: Sequence[Head], body: Sequence[PrologTerm], span: Span
    ) -> Iterator[ProblogClause]:
        clause = ProblogClause(tuple(heads), (), span)
        branches = [[b] for b in self._branches(body[0])] if body and clause.certain else [body]
        for branch in branches:
            goals = [goal for term in branch for goal in term.split(",")]
            bound = [goal.variables * (goal.functor != "\\+") for goal in goals]
            conditions: list[Condition] = []
            for place, goal in enumerate(goals):
                others = (
                    v for variables in (*bound[:place], *bound[place + 1 :]) for v in variables
                )
                conditions += self._conditions(goal, {*clause.variables, *others}, clause)
            if simple := clause._replace(body=tuple(conditions)).simplified():
                yield simple

    def _branches(self, goal: PrologTerm) -> list[PrologTerm]:
        """The goal's alternatives: those of `;`, or an equation for each member or number."""
        values: Iterable[PrologTerm]
        if goal.signature == ("member", 2) and goal.args[1].functor == LIST:
            target, values = goal.args[0], goal.args[1].args
            if "|" in goal.args[1].span.text:
                raise unsupported("a list's tail", goal.args[1].span, "list every member")
        elif goal.signature == ("between", 3):
            low, high, target = goal.args[0].functor, goal.args[1].functor, goal.args[2]
            if not isinstance(low, int) or not isinstance(high, int):
                raise unsupported("this range", goal.span, "write its ends as integers")
            if high - low > self.limits.cases:
                raise self.limits.refusal("cases", "this range has too many numbers", goal.span)
            values = (PrologTerm(number, (), goal.span) for number in range(low, high + 1))
        else:
            return goal.split(";")
        return [PrologTerm("=", (target, value), goal.span) for value in values]

    def _conditions(
        self, goal: PrologTerm, outside: set[Var], clause: ProblogClause
    ) -> list[Condition]:
        """The goal as conditions. `outside` are the variables that the rest of its clause has."""
        functor, args = str(goal.functor), goal.args
        if goal.signature in _TRUE:
            return []
        if goal.signature in _FALSE:
            return [Comparison(0, "=", 1)]
        if len(args) == 2 and functor in _TESTS:
            left, right = map(self._expression, args)
            return [Comparison(left, _TESTS[functor], right)]
        if len(args) == 2 and functor in _IDENTITIES:
            return [Comparison(self._term(args[0]), _IDENTITIES[functor], self._term(args[1]))]
        if goal.signature == ("call", 1):
            return self._conditions(args[0], outside, clause)
        stem = clause.heads[0].literal.atom.name
        if goal.signature == ("\\+", 1):
            shared = [variable for variable in goal.variables if variable in outside]
            if len(shared) < len(goal.variables) or args[0].functor in (",", "\\+"):
                return [self._auxiliary(f"{stem}_unless", shared, args[0], clause.span).negated()]
            inner = self._conditions(args[0], outside, clause) or [Comparison(0, "=", 0)]
            return [c.negated() if isinstance(c, Literal) else opposite(c) for c in inner]
        if (branches := self._branches(goal)) != [goal]:
            # Each binding of a probabilistic clause's variables is a separate chance.
            kept = [
                variable
                for variable in goal.variables
                if variable in outside
                or (not clause.certain and all(variable in b.variables for b in branches))
            ]
            return [self._auxiliary(f"{stem}_if", kept, goal, clause.span)]
        atom = self._atom(goal)
        return [Literal(atom, span=atom.span)]

    def _auxiliary(self, stem: str, shared: list[Var], goal: PrologTerm, span: Span) -> Literal:
        """A new predicate that holds where the goal does."""
        literal = Literal(Atom(self.new_name(stem), tuple(shared)))
        self.defined.add(literal.atom.name)
        found = list(self._clauses([Head(1, literal)], [goal], span))
        self.clauses += found
        return literal

    def _atom(self, term: PrologTerm) -> Atom:
        name = term.functor
        if isinstance(name, Var):
            raise unsupported("a variable as a goal", term.span, "write a clause for each goal")
        if name == "!":
            raise unsupported("a cut", term.span, "state with \\+ when the later clauses apply")
        if not isinstance(name, str) or not (name[:1].isalpha() or term.span.text[0] in "'\""):
            raise unsupported("this goal", term.span, "a predicate is expected here")
        if (key := (name, len(term.args))) not in self.names:
            self.names[key] = self.new_name(f"{name}_{key[1]}") if name in self._kept else name
            self._kept.add(name)
        return Atom(self.names[key], tuple(map(self._term, term.args)), span=term.span)

    def _term(self, term: PrologTerm) -> Constant | Var:
        if term.args or term.functor == LIST:
            what = "a list" if term.functor == LIST else f"the function symbol {term.functor}"
            raise unsupported(what, term.span, "an argument is a name, a number or a variable")
        return term.functor

    def _expression(self, term: PrologTerm) -> Expression:
        if not term.args:
            return self._term(term)
        first, *rest = map(self._expression, term.args)
        if term.functor in OPERATIONS and len(rest) == 1:
            return Arithmetic(first, str(term.functor), rest[0])
        if term.signature in (("-", 1), ("+", 1)):
            return Arithmetic(0, str(term.functor), first)
        if term.signature == ("abs", 1):
            return Arithmetic(first, "max", Arithmetic(0, "-", first))
        known = f"the known ones are abs {' '.join(OPERATIONS)}"
        raise unsupported(f"the function {term.functor}", term.span, known)
