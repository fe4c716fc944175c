"""The syntax tree's statements: rules, facts and declarations, their text, and their parts."""

from __future__ import annotations

import typing
from collections.abc import Container, Iterable, Sequence
from functools import cached_property
from itertools import combinations, groupby
from typing import Any

from attrs import field, frozen

from ruledsl.diagnostics import NOWHERE, Span
from ruledsl.syntax import printer
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.lexer import AGGREGATE_KEYWORDS, DEFINITION_KEYWORDS, STATEMENT_KEYWORDS
from ruledsl.syntax.printer import Quoting, choice, prefixed
from ruledsl.syntax.tree.conditions import (
    BLANK,
    Atom,
    Calculation,
    Comparison,
    Condition,
    Demand,
    Expression,
    Literal,
    Node,
    Reading,
    Term,
    Var,
    as_written,
    atom_text,
    comparison_text,
    condition_text,
    expression_text,
    readings_in,
    reads,
    term_text,
    terms_in,
)

TOLERANCE = 1e-9
"""Probabilities that differ by less than this count as equal."""


@frozen(repr=False)
class Outcome(Node):
    probability: float
    effects: tuple[Literal, ...]

    def pieces(self, quoting: Quoting) -> list[str]:
        chance = printer.probability(self.probability)
        return prefixed(f"{chance}:", _conjunction(self.effects, quoting))


@frozen(repr=False)
class Percept(Node):
    """One alternative of a fact. `variables` are its unnamed objects."""

    probability: float
    literals: tuple[Literal, ...]
    variables: tuple[Var, ...] = ()

    def pieces(self, quoting: Quoting) -> list[str]:
        return _quantified("exists", self.variables, self.literals, quoting)


@frozen(repr=False)
class Query(Node):
    """`[exists x y.] conjunction`: a question about a state, or an observation of it."""

    conditions: tuple[Condition, ...]
    variables: tuple[Var, ...] = ()

    def pieces(self, quoting: Quoting) -> list[str]:
        return _quantified("exists", self.variables, self.conditions, quoting)


@frozen(eq=False, repr=False)
class Statement(Node):
    comment: str = field(default="", eq=False, kw_only=True)
    """Printed after the statement. The parser leaves comments in the text, not here."""


@frozen(eq=False, repr=False)
class Quantified(Statement):
    """A statement that may start with `forall`."""

    distinct: bool = field(default=False, kw_only=True)
    types: tuple[Literal, ...] = field(default=(), kw_only=True)
    """`Supplier(s)` for `s: Supplier`."""

    def _within(self, quoting: Quoting, variables: Sequence[Var]) -> Quoting:
        # As a bare term, this word would make the keyword a logical variable.
        return _scoped(quoting.within(["distinct"]) if self.distinct else quoting, variables)

    def _opening(
        self,
        variables: Sequence[Var],
        conditions: Sequence[Condition],
        quoting: Quoting,
        bare_arrow: bool = False,
    ) -> list[str]:
        reserved = () if variables else STATEMENT_KEYWORDS
        body = _conjunction(conditions, self._within(quoting, variables), reserved, bare_arrow)
        if not variables:
            return body
        types = [one for one in self.types if not isinstance(one, Demand)]
        groups = [
            " ".join(term_text(one.atom.args[0], quoting) for one in typed)
            + f": {printer.name(name)}"
            for name, typed in groupby(types, lambda one: one.atom.name)
        ]
        typed_names = {one.atom.args[0] for one in types}
        groups.append(" ".join(v.name for v in variables if v not in typed_names))
        return prefixed(
            f"forall{' distinct' * self.distinct} {', '.join(filter(None, groups))}.", body
        )


@frozen(repr=False)
class BeliefRule(Quantified):
    conditions: tuple[Condition, ...]
    probability: float
    conclusion: Literal
    variables: tuple[Var, ...] = ()

    @property
    def probabilities(self) -> tuple[float, ...]:
        return (self.probability,)

    @property
    def conclusions(self) -> tuple[Literal, ...]:
        return (self.conclusion,)

    @property
    def rules(self) -> tuple[BeliefRule, ...]:
        return (self,)

    def pieces(self, quoting: Quoting) -> list[str]:
        body = self._opening(self.variables, self.conditions, quoting, self.probability == 1)
        arrow = "->" if self.probability == 1 else f"-{printer.probability(self.probability)}->"
        return [
            *body,
            f"{arrow} {condition_text(self.conclusion, self._within(quoting, self.variables))}",
        ]


@frozen(repr=False)
class BeliefChoice(Quantified):
    """`A -> 0.6: C = red | 0.4: C = blue`: one belief rule for each value of a variable."""

    conditions: tuple[Condition, ...]
    probabilities: tuple[float, ...]
    conclusions: tuple[Literal, ...]
    variables: tuple[Var, ...] = ()

    @cached_property
    def rules(self) -> tuple[BeliefRule, ...]:
        shared: dict[str, Any] = {"distinct": self.distinct, "types": self.types, "span": self.span}
        return tuple(
            BeliefRule(self.conditions, probability, conclusion, self.variables, **shared)
            for probability, conclusion in zip(self.probabilities, self.conclusions, strict=True)
        )

    def pieces(self, quoting: Quoting) -> list[str]:
        body = self._opening(self.variables, self.conditions, quoting, bare_arrow=True)
        quoting = self._within(quoting, self.variables)
        alternatives = (
            [f"{printer.probability(probability)}: {condition_text(conclusion, quoting)}"]
            for probability, conclusion in zip(self.probabilities, self.conclusions, strict=True)
        )
        return body + prefixed("->", choice(alternatives))


@frozen(repr=False)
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
    def priority(self) -> int:
        """On one variable, certain rules win, and among them those that name their action."""
        return self.certain + (self.certain and self.action is not None)

    @property
    def effects(self) -> tuple[Literal, ...]:
        if len(self.outcomes) == 1:
            return self.outcomes[0].effects
        return tuple([effect for outcome in self.outcomes for effect in outcome.effects])

    def pieces(self, quoting: Quoting) -> list[str]:
        body = self._opening(self.variables, self.conditions, quoting)
        quoting = self._within(quoting, self.variables)
        action = atom_text(self.action, quoting) if self.action else "*"
        if len(self.outcomes) > 1:
            return body + prefixed(f"-{action}->", choice(o.pieces(quoting) for o in self.outcomes))
        (outcome,) = self.outcomes
        chance = "" if outcome.probability == 1 else f",{printer.probability(outcome.probability)}"
        return body + prefixed(f"-{action}{chance}->", _conjunction(outcome.effects, quoting))


@frozen(eq=False, repr=False)
class Reward(Quantified):
    """`action` is None for any action."""

    amount: Expression
    action: Atom | None = None
    conditions: tuple[Condition, ...] = ()
    variables: tuple[Var, ...] = ()

    def pieces(self, quoting: Quoting) -> list[str]:
        opening = self._opening(self.variables, (), quoting)
        quoting = self._within(quoting, self.variables)
        words = [*opening, "reward", expression_text(self.amount, quoting)]
        if self.action:
            words += "for", atom_text(self.action, quoting)
        when = _conjunction(self.conditions, quoting)
        return [" ".join(words), *(prefixed("when", when) if when else ())]


@frozen(repr=False)
class Fact(Statement):
    alternatives: tuple[Percept, ...]

    @classmethod
    def certain(cls, *literals: Literal, span: Span = NOWHERE) -> Fact:
        return cls((Percept(1.0, literals, span=span),), span=span)

    @property
    def literals(self) -> tuple[Literal, ...]:
        if len(self.alternatives) == 1:
            return self.alternatives[0].literals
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


@frozen(eq=False, repr=False)
class VarDeclaration(Statement):
    atom: Atom
    values: tuple[Constant, ...] | range

    def pieces(self, quoting: Quoting) -> list[str]:
        if isinstance(self.values, range):
            return [f"var {_with_blanks(self.atom)}: {self.values[0]}..{self.values[-1]}"]
        values = choice([printer.term(value)] for value in self.values)
        return prefixed(f"var {_with_blanks(self.atom)}:", values)


@frozen(eq=False, repr=False)
class ObjectDeclaration(Statement):
    objects: tuple[Constant, ...]

    def pieces(self, quoting: Quoting) -> list[str]:
        return prefixed("object", list(map(printer.term, self.objects)))


@frozen(eq=False, repr=False)
class ActionDeclaration(Statement):
    actions: tuple[Atom, ...]

    def pieces(self, quoting: Quoting) -> list[str]:
        return prefixed("action", _listed(map(_with_blanks, self.actions)))


Way = typing.Literal["likeliest", "causes", "evidence"]
"""How the rules about one variable combine."""


@frozen(eq=False, repr=False)
class Combine(Statement):
    names: tuple[Atom, ...]
    way: Way

    def pieces(self, quoting: Quoting) -> list[str]:
        return prefixed("combine", _listed(map(str, self.names), f": {self.way}"))


@frozen(eq=False, repr=False)
class Unchained(Statement):
    names: tuple[Atom, ...]

    def pieces(self, quoting: Quoting) -> list[str]:
        return prefixed("unchained", _listed(map(str, self.names)))


@frozen(eq=False, repr=False)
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


Kind = typing.Literal["exists", "the", "value", "count", "sum", "min", "max", "mean"]
"""What a definition gives. A "value" is that of an expression."""

TOTALS = frozenset(("count", "sum"))
"""The kinds whose value is 0 where nothing fits."""
AGGREGATES = TOTALS | AGGREGATE_KEYWORDS


@frozen(eq=False, repr=False)
class Definition(Statement):
    """`variables` follow the keyword `kind`; the head's variables are in `head.args`."""

    head: Atom
    conditions: tuple[Condition, ...]
    variables: tuple[Var, ...] = ()
    kind: Kind = "exists"
    expression: Expression | None = None

    @property
    def reads(self) -> list[Literal | Reading]:
        return [*reads(self.conditions), *readings_in(self.expression)]

    def pieces(self, quoting: Quoting) -> list[str]:
        args = self.head.args
        # In the head, any bare name would be read as a logical variable.
        head = atom_text(self.head, quoting.within(t for t in args if isinstance(t, str)))
        quoting = quoting.within(t.name for t in args if isinstance(t, Var))
        if self.expression is None:
            body = _quantified(
                self.kind, self.variables, self.conditions, quoting, DEFINITION_KEYWORDS
            )
        elif self.kind == "value":
            text = expression_text(self.expression, quoting)
            alone = isinstance(self.expression, Reading | Var | str)
            body = [f"({text})" if alone else _unreserved(text, DEFINITION_KEYWORDS, quoting)]
        else:
            quoting, names = _scoped(quoting, self.variables), (v.name for v in self.variables)
            total = f"{self.kind} {' '.join(names)}. {expression_text(self.expression, quoting)}"
            body = [total, *prefixed("where", _conjunction(self.conditions, quoting))]
        return prefixed(f"define {head} :=", body)


@frozen(eq=False, repr=False)
class Item(Statement):
    name: str
    conditions: tuple[Condition, ...]
    action: Atom
    effect: Literal

    def pieces(self, quoting: Quoting) -> list[str]:
        body = _conjunction(self.conditions, quoting, DEFINITION_KEYWORDS)
        effect = f"-{atom_text(self.action, quoting)}-> {condition_text(self.effect, quoting)}"
        return prefixed(f"item {printer.name(self.name)} :=", [*body, effect])


@frozen(eq=False, repr=False)
class Include(Statement):
    path: str

    def pieces(self, quoting: Quoting) -> list[str]:
        return [f"include {printer.quote(self.path)}"]


@frozen(eq=False, repr=False)
class Load(Statement):
    """`name` is None for `*`: each row is a subject, a relation and an object."""

    name: str | None
    path: str
    key: str | None = None
    """The column of ids, if each row is one object."""
    columns: tuple[tuple[str, str], ...] = ()
    """Each listed column, with the name of its variable."""

    @property
    def sheet(self) -> str | None:
        """The sheet that the path names, as in `book.xlsx#Invoices`."""
        start = self.path.lower().rfind(".xlsx#")
        return self.path[start + len(".xlsx#") :] if start >= 0 else None

    @property
    def file(self) -> str:
        """The path without its sheet."""
        return self.path if self.sheet is None else self.path.removesuffix(f"#{self.sheet}")

    def pieces(self, quoting: Quoting) -> list[str]:
        name = "*" if self.name is None else printer.name(self.name)
        line = f"load {name} from {printer.quote(self.path)}"
        line += "" if self.key is None else f" by {printer.name(self.key)}"
        columns = (" as ".join(map(printer.name, dict.fromkeys(pair))) for pair in self.columns)
        return prefixed(f"{line}:", _listed(columns)) if self.columns else [line]


Rule = BeliefRule | ActionRule
BeliefStatement = BeliefRule | BeliefChoice


def conditions_of(statement: Statement) -> tuple[Condition, ...]:
    return getattr(statement, "conditions", ())


def guards_of(rule: BeliefStatement | ActionRule | Reward) -> tuple[Condition, ...]:
    """What its types and `distinct` ask of an instance. These are no conditions of the rule."""
    if not rule.distinct:
        return rule.types
    listed = [variable for variable in rule.variables if variable.listed]
    return *rule.types, *(Comparison(x, "!=", y) for x, y in combinations(listed, 2))


def stated_by(statement: Statement) -> tuple[Literal, ...]:
    """A statement's conclusion or effects, or a fact's literals."""
    match statement:
        case BeliefRule():
            return (statement.conclusion,)
        case BeliefChoice():
            return statement.conclusions
        case ActionRule():
            return statement.effects
        case Fact():
            return statement.literals
        case Item():
            return (statement.effect,)
    return ()


def expressions_of(statement: Statement) -> list[Expression]:
    """The expressions outside a statement's conditions."""
    match statement:
        case ActionRule():
            return [one.expression for one in statement.effects if isinstance(one, Calculation)]
        case Definition() if statement.expression is not None:
            return [statement.expression]
        case Reward():
            return [statement.amount]
    return []


def readings_of(statement: Statement) -> list[Reading]:
    """The variables in all of a statement's expressions."""
    compared = (one for one in conditions_of(statement) if isinstance(one, Comparison))
    sides = [side for one in compared for side in (one.left, one.right)]
    return readings_in(*sides, *expressions_of(statement))


def terms_of(statement: Statement) -> list[Term]:
    """Every term of a rule, fact, definition or item, with repeats."""
    parts = *conditions_of(statement), *stated_by(statement), *getattr(statement, "types", ())
    terms = [term for part in parts for term in part.terms]
    if isinstance(statement, ActionRule | Item | Reward) and statement.action:
        terms += statement.action.args
    if isinstance(statement, Definition):
        terms += statement.head.args
        terms += () if statement.expression is None else terms_in(statement.expression)
    elif isinstance(statement, Reward):
        terms += terms_in(statement.amount)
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
    conditions: Sequence[Condition],
    quoting: Quoting,
    reserved: Container[str] = (),
    bare_arrow: bool = False,
) -> list[str]:
    """`reserved` are the words that would be keywords at its start. A `bare_arrow` follows it."""
    texts = [condition_text(condition, quoting) for condition in conditions]
    if bare_arrow and conditions and isinstance(last := as_written(conditions[-1]), Comparison):
        texts[-1] = comparison_text(last, quoting, bare_arrow)
    if texts and reserved:
        texts[0] = _unreserved(texts[0], reserved, quoting)
    return [*texts[:1], *(f"& {text}" for text in texts[1:])]


def _unreserved(text: str, reserved: Container[str], quoting: Quoting) -> str:
    """The text, with a first word that would be a keyword in quotes, or a variable in brackets."""
    word = text.partition(" ")[0].partition("(")[0].partition("[")[0]
    if word not in reserved:
        return text
    rest = text.removeprefix(word)
    is_variable = word in quoting.scope and rest.startswith(" ")
    return (f"({word})" if is_variable else printer.quote(word)) + rest


def _with_blanks(atom: Atom) -> str:
    return str(Atom(atom.name, (BLANK,) * len(atom.args)))
