"""The abstract syntax tree. Nodes are frozen, and equality ignores their source spans.

Each node's `pieces` is its concrete syntax, which `str` and `printer.show` join into a line.
"""

from __future__ import annotations

import operator
import typing
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any

from attrs import evolve, field, frozen

from ruledsl.diagnostics import NOWHERE, Span
from ruledsl.syntax import printer
from ruledsl.syntax.constants import FALSE, TRUE, Constant
from ruledsl.syntax.lexer import DEFINITION_KEYWORDS, STATEMENT_KEYWORDS
from ruledsl.syntax.printer import Quoting, choice, prefixed

TOLERANCE = 1e-9
"""Probabilities that differ by less than this count as equal."""

ORDERINGS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def passes(value: Constant, op: str, bound: Constant) -> bool:
    """Whether `value op bound` holds. Orderings hold of numbers only."""
    if op in ORDERINGS:
        numbers = not isinstance(value, str) and not isinstance(bound, str)
        return numbers and bool(ORDERINGS[op](value, bound))
    return (value == bound) == (op == "=")


@frozen
class Var:
    """A logical variable."""

    name: str


BLANK = Var("_")
"""The wildcard `_`: an argument of a `var` or `action` line, or any argument in a pattern."""

Term = Var | Constant
Substitution = Mapping[Var, Term]


def substitute(term: Term, substitution: Substitution) -> Term:
    return substitution.get(term, term) if isinstance(term, Var) else term


@frozen
class Node:
    span: Span = field(default=NOWHERE, eq=False, repr=False, kw_only=True)

    def __str__(self) -> str:
        return printer.show(self)

    def pieces(self, quoting: Quoting) -> list[str]:
        """The node's text, split at each space where a line may break."""
        raise NotImplementedError


@frozen
class Atom(Node):
    name: str
    args: tuple[Term, ...] = ()

    def bind(self, substitution: Substitution) -> Atom:
        args = tuple(substitute(term, substitution) for term in self.args)
        return Atom(self.name, args, span=self.span)

    def pieces(self, quoting: Quoting) -> list[str]:
        return [_atom(self, quoting)]


@frozen
class Literal(Node):
    """`atom op value`. `A` is `A = true`, and `~A` is `A = false`."""

    atom: Atom
    op: str = "="
    value: Term = TRUE
    lag: int = 0

    @property
    def terms(self) -> tuple[Term, ...]:
        return (*self.atom.args, self.value)

    def bind(self, substitution: Substitution) -> Literal:
        value = substitute(self.value, substitution)
        return evolve(self, atom=self.atom.bind(substitution), value=value)

    def negated(self) -> Literal:
        """The negation of an `=` or `!=` literal, where `true` and `false` negate each other."""
        if self.op == "=" and self.value in (TRUE, FALSE):
            return evolve(self, value=FALSE if self.value == TRUE else TRUE)
        return evolve(self, op={"=": "!=", "!=": "="}[self.op])

    def pieces(self, quoting: Quoting) -> list[str]:
        return [_condition(self, quoting)]


@frozen
class Comparison(Node):
    """A test between terms. As written, `left` is a logical variable."""

    left: Term
    op: str
    right: Term

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.left, self.right

    def bind(self, substitution: Substitution) -> Comparison:
        left, right = (substitute(term, substitution) for term in self.terms)
        return evolve(self, left=left, right=right)

    def pieces(self, quoting: Quoting) -> list[str]:
        return [_condition(self, quoting)]


Condition = Literal | Comparison


@frozen
class Outcome(Node):
    probability: float
    effects: tuple[Literal, ...]

    def pieces(self, quoting: Quoting) -> list[str]:
        chance = printer.probability(self.probability)
        return prefixed(f"{chance}:", _conjunction(self.effects, quoting))


@frozen
class Percept(Node):
    """One alternative of a fact. `variables` are its unnamed objects."""

    probability: float
    literals: tuple[Literal, ...]
    variables: tuple[Var, ...] = ()

    def pieces(self, quoting: Quoting) -> list[str]:
        return _quantified("exists", self.variables, self.literals, quoting)


@frozen
class Query(Node):
    """`[exists x y.] conjunction`: a question about a state, or an observation of it."""

    conditions: tuple[Condition, ...]
    variables: tuple[Var, ...] = ()

    def pieces(self, quoting: Quoting) -> list[str]:
        return _quantified("exists", self.variables, self.conditions, quoting)


@frozen
class Statement(Node):
    comment: str = field(default="", eq=False, repr=False, kw_only=True)
    """Printed after the statement. The parser leaves comments in the text, not here."""


@frozen
class Quantified(Statement):
    """A statement that may start with `forall`."""

    distinct: bool = field(default=False, repr=False, kw_only=True)

    def _opening(
        self, variables: Sequence[Var], conditions: Sequence[Condition], quoting: Quoting
    ) -> list[str]:
        keyword = "forall distinct" if self.distinct else "forall"
        return _quantified(keyword, variables, conditions, quoting, STATEMENT_KEYWORDS)


@frozen
class BeliefRule(Quantified):
    conditions: tuple[Condition, ...]
    probability: float
    conclusion: Literal
    variables: tuple[Var, ...] = ()

    def pieces(self, quoting: Quoting) -> list[str]:
        body = self._opening(self.variables, self.conditions, quoting)
        arrow = "->" if self.probability == 1 else f"-{printer.probability(self.probability)}->"
        return [*body, f"{arrow} {_condition(self.conclusion, _scoped(quoting, self.variables))}"]


@frozen
class BeliefChoice(Quantified):
    """`A -> 0.6: C = red | 0.4: C = blue`: one belief rule for each value of a variable."""

    conditions: tuple[Condition, ...]
    outcomes: tuple[Outcome, ...]
    variables: tuple[Var, ...] = ()

    @property
    def rules(self) -> tuple[BeliefRule, ...]:
        shared: dict[str, Any] = {"distinct": self.distinct, "span": self.span}
        return tuple(
            BeliefRule(self.conditions, one.probability, conclusion, self.variables, **shared)
            for one in self.outcomes
            for conclusion in one.effects
        )

    def pieces(self, quoting: Quoting) -> list[str]:
        body = self._opening(self.variables, self.conditions, quoting)
        quoting = _scoped(quoting, self.variables)
        return body + prefixed("->", choice(one.pieces(quoting) for one in self.outcomes))


@frozen
class ActionRule(Quantified):
    """`action` is None for `*`. `-a,0.7-> Q` has one outcome."""

    conditions: tuple[Condition, ...]
    action: Atom | None
    outcomes: tuple[Outcome, ...]
    variables: tuple[Var, ...] = ()

    @property
    def certain(self) -> bool:
        return len(self.outcomes) == 1 and self.outcomes[0].probability >= 1 - TOLERANCE

    @property
    def effects(self) -> tuple[Literal, ...]:
        if len(self.outcomes) == 1:
            return self.outcomes[0].effects
        return tuple([effect for outcome in self.outcomes for effect in outcome.effects])

    def pieces(self, quoting: Quoting) -> list[str]:
        body = self._opening(self.variables, self.conditions, quoting)
        quoting = _scoped(quoting, self.variables)
        action = _atom(self.action, quoting) if self.action else "*"
        if len(self.outcomes) > 1:
            return body + prefixed(f"-{action}->", choice(o.pieces(quoting) for o in self.outcomes))
        (outcome,) = self.outcomes
        chance = "" if outcome.probability == 1 else f",{printer.probability(outcome.probability)}"
        return body + prefixed(f"-{action}{chance}->", _conjunction(outcome.effects, quoting))


@frozen
class Reward(Quantified):
    """`action` is None for any action."""

    amount: Term
    action: Atom | None = None
    conditions: tuple[Condition, ...] = ()
    variables: tuple[Var, ...] = ()

    def pieces(self, quoting: Quoting) -> list[str]:
        opening = self._opening(self.variables, (), quoting)
        quoting = _scoped(quoting, self.variables)
        words = [*opening, "reward", _term(self.amount, quoting)]
        if self.action:
            words += "for", _atom(self.action, quoting)
        when = _conjunction(self.conditions, quoting)
        return [" ".join(words), *(prefixed("when", when) if when else ())]


@frozen
class Fact(Statement):
    alternatives: tuple[Percept, ...]

    @property
    def literals(self) -> tuple[Literal, ...]:
        return tuple(literal for percept in self.alternatives for literal in percept.literals)

    def pieces(self, quoting: Quoting) -> list[str]:
        first = self.alternatives[0]
        if len(self.alternatives) == 1 and first.probability == 1:
            return _quantified(
                "exists", first.variables, first.literals, quoting, STATEMENT_KEYWORDS
            )
        return choice(
            prefixed(f"{printer.probability(percept.probability)}:", percept.pieces(quoting))
            for percept in self.alternatives
        )


@frozen
class VarDeclaration(Statement):
    atom: Atom
    values: tuple[Constant, ...]

    def pieces(self, quoting: Quoting) -> list[str]:
        values = choice([printer.term(value)] for value in self.values)
        return prefixed(f"var {_with_blanks(self.atom)}:", values)


@frozen
class ObjectDeclaration(Statement):
    objects: tuple[Constant, ...]

    def pieces(self, quoting: Quoting) -> list[str]:
        return prefixed("object", list(map(printer.term, self.objects)))


@frozen
class ActionDeclaration(Statement):
    actions: tuple[Atom, ...]

    def pieces(self, quoting: Quoting) -> list[str]:
        return prefixed("action", _listed(map(_with_blanks, self.actions)))


Way = typing.Literal["likeliest", "causes", "evidence"]
"""How the rules about one variable combine."""


@frozen
class Combine(Statement):
    names: tuple[Atom, ...]
    way: Way

    def pieces(self, quoting: Quoting) -> list[str]:
        return prefixed("combine", _listed(map(str, self.names), f": {self.way}"))


@frozen
class Unchained(Statement):
    names: tuple[Atom, ...]

    def pieces(self, quoting: Quoting) -> list[str]:
        return prefixed("unchained", _listed(map(str, self.names)))


@frozen
class Observable(Statement):
    names: tuple[Atom, ...]
    questions: tuple[str, ...]
    """The words in which to ask about each name, or "" if there are none."""

    def pieces(self, quoting: Quoting) -> list[str]:
        pairs = zip(self.names, self.questions, strict=True)
        entries = (
            f"{name} {printer.quote(words)}" if words else str(name) for name, words in pairs
        )
        return prefixed("observable", _listed(entries))


@frozen
class Definition(Statement):
    """`variables` follow the keyword `kind`; the head's variables are in `head.args`."""

    head: Atom
    conditions: tuple[Condition, ...]
    variables: tuple[Var, ...] = ()
    kind: typing.Literal["exists", "count", "the"] = "exists"

    def pieces(self, quoting: Quoting) -> list[str]:
        args = self.head.args
        # In the head, any bare name would be read as a logical variable.
        head = _atom(self.head, quoting.within(t for t in args if isinstance(t, str)))
        quoting = quoting.within(t.name for t in args if isinstance(t, Var))
        body = _quantified(self.kind, self.variables, self.conditions, quoting, DEFINITION_KEYWORDS)
        return prefixed(f"define {head} :=", body)


@frozen
class Item(Statement):
    name: str
    conditions: tuple[Condition, ...]
    action: Atom
    effect: Literal

    def pieces(self, quoting: Quoting) -> list[str]:
        body = _conjunction(self.conditions, quoting, DEFINITION_KEYWORDS)
        effect = f"-{_atom(self.action, quoting)}-> {_condition(self.effect, quoting)}"
        return prefixed(f"item {printer.name(self.name)} :=", [*body, effect])


@frozen
class Include(Statement):
    path: str

    def pieces(self, quoting: Quoting) -> list[str]:
        return [f"include {printer.quote(self.path)}"]


@frozen
class Load(Statement):
    """`name` is None for `*`: each row is a subject, a relation and an object."""

    name: str | None
    path: str

    def pieces(self, quoting: Quoting) -> list[str]:
        name = "*" if self.name is None else printer.name(self.name)
        return [f"load {name} from {printer.quote(self.path)}"]


Rule = BeliefRule | ActionRule


def conditions_of(statement: Statement) -> tuple[Condition, ...]:
    return getattr(statement, "conditions", ())


def stated_by(statement: Statement) -> tuple[Literal, ...]:
    """A statement's conclusion or effects, or a fact's literals."""
    match statement:
        case BeliefRule():
            return (statement.conclusion,)
        case ActionRule():
            return statement.effects
        case Fact():
            return statement.literals
        case BeliefChoice():
            return tuple(effect for one in statement.outcomes for effect in one.effects)
        case Item():
            return (statement.effect,)
    return ()


def terms_of(statement: Statement) -> list[Term]:
    """Every term of a rule, fact, definition or item, with repeats."""
    terms = [t for part in (*conditions_of(statement), *stated_by(statement)) for t in part.terms]
    if isinstance(statement, ActionRule | Item | Reward) and statement.action:
        terms += statement.action.args
    if isinstance(statement, Definition):
        terms += statement.head.args
    elif isinstance(statement, Reward):
        terms.append(statement.amount)
    return terms


def _listed(texts: Iterable[str], end: str = "") -> list[str]:
    *others, last = texts
    return [*(f"{other}," for other in others), last + end]


def _scoped(quoting: Quoting, variables: Sequence[Var]) -> Quoting:
    return quoting.within([variable.name for variable in variables]) if variables else quoting


def _quantified(
    keyword: str,
    variables: Sequence[Var],
    conditions: Sequence[Condition],
    quoting: Quoting,
    reserved: Container[str] = (),
) -> list[str]:
    if not variables:
        return _conjunction(conditions, quoting, reserved)
    names = [variable.name for variable in variables]
    body = _conjunction(conditions, quoting.within(names))
    return prefixed(f"{keyword} {' '.join(names)}.", body)


def _conjunction(
    conditions: Sequence[Condition], quoting: Quoting, reserved: Container[str] = ()
) -> list[str]:
    """`reserved` are the words that would be keywords at its start."""
    texts = [_condition(condition, quoting) for condition in conditions]
    if conditions and isinstance(first := conditions[0], Literal):
        word = first.atom.name
        if word in reserved and texts[0].startswith(word):
            texts[0] = printer.quote(word) + texts[0].removeprefix(word)
    return [*texts[:1], *(f"& {text}" for text in texts[1:])]


def _condition(condition: Condition, quoting: Quoting) -> str:
    if isinstance(condition, Comparison):
        return f"{_term(condition.left, quoting)} {condition.op} {_term(condition.right, quoting)}"
    atom, value = condition.atom, condition.value
    subject = _atom(atom, quoting) + (f"[-{condition.lag}]" if condition.lag else "")
    if condition.op == "=" and value in (TRUE, FALSE):
        return subject if value == TRUE else f"~{subject}"
    if not atom.args and quoting.is_shadowed(atom.name):
        subject = printer.quote(atom.name) + subject.removeprefix(atom.name)
    if isinstance(value, str) and (
        value in quoting.variable_names
        or (quoting.keep_quotes and condition.span.text.endswith('"'))
    ):
        return f"{subject} {condition.op} {printer.quote(value)}"
    return f"{subject} {condition.op} {_term(value, quoting)}"


def _atom(atom: Atom, quoting: Quoting) -> str:
    if not atom.args:
        return printer.name(atom.name)
    return f"{printer.name(atom.name)}({', '.join([_term(arg, quoting) for arg in atom.args])})"


def _term(term: Term, quoting: Quoting) -> str:
    if isinstance(term, Var):
        return term.name
    if isinstance(term, str) and quoting.is_shadowed(term):
        return printer.quote(term)
    return printer.term(term)


def _with_blanks(atom: Atom) -> str:
    return str(Atom(atom.name, (BLANK,) * len(atom.args)))
