"""The abstract syntax tree. Nodes are frozen, and equality ignores their source spans.

Each node's `pieces` is its concrete syntax, which `str` and `printer.show` join into a line.
"""

from __future__ import annotations

import operator
import typing
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import combinations, groupby
from typing import Any

from attrs import evolve, field, frozen

from ruledsl.diagnostics import NOWHERE, Span
from ruledsl.syntax import printer
from ruledsl.syntax.constants import FALSE, TRUE, Constant, instant
from ruledsl.syntax.lexer import AGGREGATE_KEYWORDS, DEFINITION_KEYWORDS, STATEMENT_KEYWORDS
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
    """Whether `value op bound` holds. Orderings hold of two numbers or two dates only."""
    if op not in ORDERINGS:
        return (value == bound) == (op == "=")
    if isinstance(value, str) or isinstance(bound, str):
        instants = instant(value), instant(bound)
        return None not in instants and bool(ORDERINGS[op](*instants))
    return bool(ORDERINGS[op](value, bound))


@frozen
class Var:
    """A logical variable."""

    name: str
    listed: bool = field(default=True, eq=False, repr=False)
    """False for one that stands for a deictic name or a `_`."""

    def __str__(self) -> str:
        return self.name.removesuffix("#")


BLANK = Var("_")
"""The wildcard `_`: "something" in a condition, or any argument in a declaration or pattern."""

Term = Var | Constant
Substitution = Mapping[Var, Term]


def substitute(term: Term, substitution: Substitution) -> Term:
    return substitution.get(term, term) if isinstance(term, Var) else term


@frozen(repr=False)
class Node:
    span: Span = field(default=NOWHERE, eq=False, kw_only=True)

    def __str__(self) -> str:
        return printer.show(self)

    def __repr__(self) -> str:
        """One method for all nodes: generating one for each would slow every start."""
        return f"<{type(self).__name__} {self}>"

    def pieces(self, quoting: Quoting) -> list[str]:
        """The node's text, split at each space where a line may break."""
        raise NotImplementedError


@frozen(repr=False)
class Atom(Node):
    name: str
    args: tuple[Term, ...] = ()

    def bind(self, substitution: Substitution) -> Atom:
        args = tuple(substitute(term, substitution) for term in self.args)
        return Atom(self.name, args, span=self.span)

    def pieces(self, quoting: Quoting) -> list[str]:
        return [_atom(self, quoting)]


@frozen(repr=False)
class Literal(Node):
    """`atom op value`. `A` is `A = true`, and `~A` is `A = false`."""

    atom: Atom
    op: str = "="
    value: Term = TRUE
    lag: int = 0

    @property
    def terms(self) -> tuple[Term, ...]:
        return (*self.atom.args, self.value)

    @property
    def has_blank(self) -> bool:
        return (type(self.value) is Var or bool(self.atom.args)) and BLANK in self.terms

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


@frozen(repr=False)
class Reading(Node):
    """A variable in an expression, where it stands for its value."""

    atom: Atom
    lag: int = 0

    def pieces(self, quoting: Quoting) -> list[str]:
        return [_subject(self, quoting, valued=True)]


@frozen(repr=False)
class Arithmetic(Node):
    """`left op right`, where `op` is one of + - * /. `-a` is `0 - a`."""

    left: Expression
    op: str
    right: Expression

    def pieces(self, quoting: Quoting) -> list[str]:
        return [_expression(self, quoting)]


@frozen(repr=False)
class Clamp(Node):
    """The integer from `low` to `high` that is nearest to an expression. It is never written."""

    expression: Expression
    low: int
    high: int

    def pieces(self, quoting: Quoting) -> list[str]:
        return [_expression(self.expression, quoting)]


Operand = Term | Reading
Expression = Operand | Arithmetic | Clamp


def operands(expression: Expression) -> Iterator[Operand]:
    """The leaves of an expression, from left to right."""
    if isinstance(expression, Arithmetic):
        yield from operands(expression.left)
        yield from operands(expression.right)
    elif isinstance(expression, Clamp):
        yield from operands(expression.expression)
    else:
        yield expression


def with_operands(expression: Expression, replace: Callable[[Operand], Expression]) -> Expression:
    if isinstance(expression, Arithmetic):
        left, right = (with_operands(e, replace) for e in (expression.left, expression.right))
        return evolve(expression, left=left, right=right)
    if isinstance(expression, Clamp):
        return evolve(expression, expression=with_operands(expression.expression, replace))
    return replace(expression)


def with_terms(expression: Expression, replace: Callable[[Term], Term]) -> Expression:
    """The expression with each term replaced, those in its variables' arguments too."""

    def leaf(one: Operand) -> Operand:
        if isinstance(one, Reading):
            return evolve(one, atom=evolve(one.atom, args=tuple(map(replace, one.atom.args))))
        return replace(one)

    return with_operands(expression, leaf)


def terms_in(expression: Expression) -> tuple[Term, ...]:
    if not isinstance(expression, Node):
        return (expression,)
    parts = (one.atom.args if isinstance(one, Reading) else (one,) for one in operands(expression))
    return tuple(term for part in parts for term in part)


def readings_in(*expressions: Expression | None) -> list[Reading]:
    leaves = (one for e in expressions if isinstance(e, Node) for one in operands(e))
    return [one for one in leaves if isinstance(one, Reading)]


@frozen(repr=False)
class Comparison(Node):
    """A test between terms or expressions. One of a variable against a term is a Literal."""

    left: Expression
    op: str
    right: Expression

    @property
    def terms(self) -> tuple[Term, ...]:
        return terms_in(self.left) + terms_in(self.right)

    @property
    def shape(self) -> Comparison:
        """The comparison with `_` for each of its terms."""
        return self.with_terms(lambda _: BLANK)

    @property
    def is_calculated(self) -> bool:
        """Whether a side is more than a term."""
        return isinstance(self.left, Node) or isinstance(self.right, Node)

    def bind(self, substitution: Substitution) -> Comparison:
        return self.with_terms(lambda term: substitute(term, substitution))

    def with_terms(self, replace: Callable[[Term], Term]) -> Comparison:
        left, right = with_terms(self.left, replace), with_terms(self.right, replace)
        return Comparison(left, self.op, right, span=self.span)

    def pieces(self, quoting: Quoting) -> list[str]:
        return [_condition(self, quoting)]


Condition = Literal | Comparison


@frozen(repr=False)
class Calculation(Literal):
    """The effect `atom = expression`. Its `value` is a logical variable for the result."""

    expression: Expression = field(kw_only=True)

    @classmethod
    def of(cls, atom: Atom, expression: Expression, span: Span = NOWHERE) -> Calculation:
        result = generated(f"{atom} = {_expression(expression, printer.AS_WRITTEN)}")
        return cls(atom, "=", result, expression=expression, span=span)

    @property
    def terms(self) -> tuple[Term, ...]:
        return (*self.atom.args, *terms_in(self.expression), self.value)

    def bind(self, substitution: Substitution) -> Literal:
        expression = with_terms(self.expression, lambda term: substitute(term, substitution))
        return Calculation.of(self.atom.bind(substitution), expression, self.span)


@frozen(repr=False)
class Abbreviation(Literal):
    """A condition on a generated definition, which stands for the `written` one."""

    written: Condition = field(kw_only=True, eq=False)

    def bind(self, substitution: Substitution) -> Literal:
        written = self.written.bind(substitution)
        return evolve(self, atom=self.atom.bind(substitution), written=written)

    def negated(self) -> Literal:
        return Literal(self.atom, self.op, self.value, self.lag, span=self.span).negated()


class Demand(Literal):
    """A guard of goal-directed grounding. It is never written, and takes no part in the rule."""

    __slots__ = ()


class ConcludedTest(str):
    """The name of the yes/no variable for a test that rules conclude. It prints as that test."""

    measured: str
    op: str
    bound: Constant

    def __new__(cls, measured: str, op: str, bound: Constant) -> ConcludedTest:
        name = super().__new__(cls, f"{measured} {op} {printer.term(bound)}")
        name.measured, name.op, name.bound = measured, op, bound
        return name

    def __reduce__(self) -> tuple[type[ConcludedTest], tuple[str, str, Constant]]:
        return ConcludedTest, (self.measured, self.op, self.bound)

    def literal(self, args: tuple[Term, ...], holds: bool = True) -> Literal:
        op = self.op if holds else {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}[self.op]
        return Literal(Atom(self.measured, args), op, self.bound)


def as_written(condition: Condition) -> Condition:
    return condition.written if isinstance(condition, Abbreviation) else condition


def generated(text: str) -> Var:
    """A logical variable for the value of an expression. No written one's name holds a `#`."""
    return Var(f"{text}#", listed=False)


def is_generated(term: object) -> bool:
    return isinstance(term, Var) and term.name.endswith("#")


def reads(conditions: Iterable[Condition]) -> list[Literal | Reading]:
    """Each place at which the conditions read a variable."""
    return [
        one
        for c in conditions
        for one in ((c,) if isinstance(c, Literal) else readings_in(c.left, c.right))
    ]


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


@frozen(repr=False)
class Statement(Node):
    comment: str = field(default="", eq=False, kw_only=True)
    """Printed after the statement. The parser leaves comments in the text, not here."""


@frozen(repr=False)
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
            f"{' '.join(_term(one.atom.args[0], quoting) for one in typed)}: {printer.name(name)}"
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
            f"{arrow} {_condition(self.conclusion, self._within(quoting, self.variables))}",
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
            [f"{printer.probability(probability)}: {_condition(conclusion, quoting)}"]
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
        action = _atom(self.action, quoting) if self.action else "*"
        if len(self.outcomes) > 1:
            return body + prefixed(f"-{action}->", choice(o.pieces(quoting) for o in self.outcomes))
        (outcome,) = self.outcomes
        chance = "" if outcome.probability == 1 else f",{printer.probability(outcome.probability)}"
        return body + prefixed(f"-{action}{chance}->", _conjunction(outcome.effects, quoting))


@frozen(repr=False)
class Reward(Quantified):
    """`action` is None for any action."""

    amount: Expression
    action: Atom | None = None
    conditions: tuple[Condition, ...] = ()
    variables: tuple[Var, ...] = ()

    def pieces(self, quoting: Quoting) -> list[str]:
        opening = self._opening(self.variables, (), quoting)
        quoting = self._within(quoting, self.variables)
        words = [*opening, "reward", _expression(self.amount, quoting)]
        if self.action:
            words += "for", _atom(self.action, quoting)
        when = _conjunction(self.conditions, quoting)
        return [" ".join(words), *(prefixed("when", when) if when else ())]


@frozen(repr=False)
class Fact(Statement):
    alternatives: tuple[Percept, ...]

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


@frozen(repr=False)
class VarDeclaration(Statement):
    atom: Atom
    values: tuple[Constant, ...] | range

    def pieces(self, quoting: Quoting) -> list[str]:
        if isinstance(self.values, range):
            return [f"var {_with_blanks(self.atom)}: {self.values[0]}..{self.values[-1]}"]
        values = choice([printer.term(value)] for value in self.values)
        return prefixed(f"var {_with_blanks(self.atom)}:", values)


@frozen(repr=False)
class ObjectDeclaration(Statement):
    objects: tuple[Constant, ...]

    def pieces(self, quoting: Quoting) -> list[str]:
        return prefixed("object", list(map(printer.term, self.objects)))


@frozen(repr=False)
class ActionDeclaration(Statement):
    actions: tuple[Atom, ...]

    def pieces(self, quoting: Quoting) -> list[str]:
        return prefixed("action", _listed(map(_with_blanks, self.actions)))


Way = typing.Literal["likeliest", "causes", "evidence"]
"""How the rules about one variable combine."""


@frozen(repr=False)
class Combine(Statement):
    names: tuple[Atom, ...]
    way: Way

    def pieces(self, quoting: Quoting) -> list[str]:
        return prefixed("combine", _listed(map(str, self.names), f": {self.way}"))


@frozen(repr=False)
class Unchained(Statement):
    names: tuple[Atom, ...]

    def pieces(self, quoting: Quoting) -> list[str]:
        return prefixed("unchained", _listed(map(str, self.names)))


@frozen(repr=False)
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


@frozen(repr=False)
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
        head = _atom(self.head, quoting.within(t for t in args if isinstance(t, str)))
        quoting = quoting.within(t.name for t in args if isinstance(t, Var))
        if self.expression is None:
            body = _quantified(
                self.kind, self.variables, self.conditions, quoting, DEFINITION_KEYWORDS
            )
        elif self.kind == "value":
            text = _unreserved(_expression(self.expression, quoting), DEFINITION_KEYWORDS)
            body = [f"({text})" if isinstance(self.expression, Reading | Var | str) else text]
        else:
            quoting, names = _scoped(quoting, self.variables), (v.name for v in self.variables)
            total = f"{self.kind} {' '.join(names)}. {_expression(self.expression, quoting)}"
            body = [total, *prefixed("where", _conjunction(self.conditions, quoting))]
        return prefixed(f"define {head} :=", body)


@frozen(repr=False)
class Item(Statement):
    name: str
    conditions: tuple[Condition, ...]
    action: Atom
    effect: Literal

    def pieces(self, quoting: Quoting) -> list[str]:
        body = _conjunction(self.conditions, quoting, DEFINITION_KEYWORDS)
        effect = f"-{_atom(self.action, quoting)}-> {_condition(self.effect, quoting)}"
        return prefixed(f"item {printer.name(self.name)} :=", [*body, effect])


@frozen(repr=False)
class Include(Statement):
    path: str

    def pieces(self, quoting: Quoting) -> list[str]:
        return [f"include {printer.quote(self.path)}"]


@frozen(repr=False)
class Load(Statement):
    """`name` is None for `*`: each row is a subject, a relation and an object."""

    name: str | None
    path: str
    key: str | None = None
    """The column of ids, if each row is one object."""
    columns: tuple[tuple[str, str], ...] = ()
    """Each listed column, with the name of its variable."""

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
    texts = [_condition(condition, quoting) for condition in conditions]
    if bare_arrow and conditions and isinstance(last := as_written(conditions[-1]), Comparison):
        texts[-1] = _comparison(last, quoting, bare_arrow)
    if texts and reserved:
        texts[0] = _unreserved(texts[0], reserved)
    return [*texts[:1], *(f"& {text}" for text in texts[1:])]


def _unreserved(text: str, reserved: Container[str]) -> str:
    """The text, with its first word in quotes if that would be a keyword."""
    word = text.partition(" ")[0].partition("(")[0].partition("[")[0]
    return printer.quote(word) + text.removeprefix(word) if word in reserved else text


def _condition(condition: Condition, quoting: Quoting) -> str:
    if isinstance(condition, Comparison):
        return _comparison(condition, quoting)
    if isinstance(condition, Abbreviation):
        return _condition(condition.written, quoting)
    if isinstance(condition, Calculation):
        return _comparison(Comparison(Reading(condition.atom), "=", condition.expression), quoting)
    value, name = condition.value, condition.atom.name
    if isinstance(name, ConcludedTest) and value in (TRUE, FALSE):
        holds = (value == TRUE) == (condition.op == "=")
        return _condition(name.literal(condition.atom.args, holds), quoting)
    if condition.op == "=" and value in (TRUE, FALSE):
        return "~" * (value == FALSE) + _subject(condition, quoting, valued=False)
    subject = _subject(condition, quoting, valued=True)
    if isinstance(value, str) and (
        value in quoting.variable_names
        or (quoting.keep_quotes and condition.span.text.endswith('"'))
    ):
        return f"{subject} {condition.op} {printer.quote(value)}"
    return f"{subject} {condition.op} {_term(value, quoting)}"


def _subject(read: Literal | Reading, quoting: Quoting, valued: bool) -> str:
    atom = read.atom
    shadowed = valued and not atom.args and quoting.is_shadowed(atom.name)
    text = printer.quote(atom.name) if shadowed else _atom(atom, quoting)
    return f"{text}[-{read.lag}]" if read.lag else text


def _comparison(comparison: Comparison, quoting: Quoting, bare_arrow: bool = False) -> str:
    left, op, right = comparison.left, comparison.op, comparison.right
    first, second = _expression(left, quoting), _expression(right, quoting)
    if isinstance(right, Clamp):
        right = right.expression
    if isinstance(right, Reading) and not right.atom.args and not right.lag:
        known = isinstance(left, Reading) and right.atom.name in quoting.variable_names
        like_value = second.startswith('"') or (is_value_place(left, op) and not known)
        second = f"({second})" if like_value else second
    elif bare_arrow and isinstance(right, Arithmetic) and right.op == "-" and right.left != 0:
        second = f"({second})"  # or else the minus would start the arrow
    elif isinstance(right, str) and not is_value_place(left, op) and instant(right) is None:
        second = printer.quote(right)
    if isinstance(left, str) and first.startswith('"') and instant(left) is not None:
        first = f"({first})"
    return f"{first} {op} {second}"


def is_value_place(left: Expression, op: str) -> bool:
    """Whether a bare name after `left op` is a value, unless the files use it as a variable."""
    return op not in ORDERINGS and not isinstance(left, Arithmetic | int | float)


_PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2}


def _expression(expression: Expression, quoting: Quoting, least: int = 0) -> str:
    """It is put in brackets if its operator's precedence is below `least`."""
    if isinstance(expression, Reading):
        return _subject(expression, quoting, valued=True)
    if isinstance(expression, Clamp):
        return _expression(expression.expression, quoting, least)
    if not isinstance(expression, Arithmetic):
        return _term(expression, quoting)
    left, op, right = expression.left, expression.op, expression.right
    if left == 0 and op == "-":
        text = _expression(right, quoting, 3)
        return f"-({text})" if isinstance(right, int | float) else f"-{text}"
    level = _PRECEDENCE[op]
    text = f"{_expression(left, quoting, level)} {op} {_expression(right, quoting, level + 1)}"
    return f"({text})" if level < least else text


def _atom(atom: Atom, quoting: Quoting) -> str:
    if isinstance(atom.name, ConcludedTest):
        return _condition(atom.name.literal(atom.args), quoting)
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
