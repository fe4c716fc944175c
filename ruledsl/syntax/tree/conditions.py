"""The syntax tree below a statement: terms, atoms, literals and expressions, and their text."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from attrs import evolve, field, fields, frozen

from ruledsl.diagnostics import NOWHERE, Span
from ruledsl.syntax import printer
from ruledsl.syntax.constants import FALSE, TRUE, Constant, instant
from ruledsl.syntax.printer import Quoting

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


@frozen(eq=False, repr=False)
class Node:
    """Generating methods for each class slows every start, so only the commonest have their own."""

    span: Span = field(default=NOWHERE, eq=False, kw_only=True)

    def __str__(self) -> str:
        return printer.show(self)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self}>"

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._compared() == other._compared()

    def __hash__(self) -> int:
        return hash(self._compared())

    def _compared(self) -> tuple[object, ...]:
        return tuple([getattr(self, one.name) for one in fields(type(self)) if one.eq])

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
        return [atom_text(self, quoting)]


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
        return [condition_text(self, quoting)]


@frozen(repr=False)
class Reading(Node):
    """A variable in an expression, where it stands for its value."""

    atom: Atom
    lag: int = 0

    def pieces(self, quoting: Quoting) -> list[str]:
        return [_subject(self, quoting, valued=True)]


@frozen(eq=False, repr=False)
class Arithmetic(Node):
    """`left op right`, where `op` is one of + - * /. `-a` is `0 - a`."""

    left: Expression
    op: str
    right: Expression

    def pieces(self, quoting: Quoting) -> list[str]:
        return [expression_text(self, quoting)]


@frozen(eq=False, repr=False)
class Clamp(Node):
    """The integer from `low` to `high` that is nearest to an expression. It is never written."""

    expression: Expression
    low: int
    high: int

    def pieces(self, quoting: Quoting) -> list[str]:
        return [expression_text(self.expression, quoting)]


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
        return [condition_text(self, quoting)]


Condition = Literal | Comparison


@frozen(repr=False)
class Calculation(Literal):
    """The effect `atom = expression`. Its `value` is a logical variable for the result."""

    expression: Expression = field(kw_only=True)

    @classmethod
    def of(cls, atom: Atom, expression: Expression, span: Span = NOWHERE) -> Calculation:
        result = generated(f"{atom} = {expression_text(expression, printer.AS_WRITTEN)}")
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


def condition_text(condition: Condition, quoting: Quoting) -> str:
    if isinstance(condition, Comparison):
        return comparison_text(condition, quoting)
    if isinstance(condition, Abbreviation):
        return condition_text(condition.written, quoting)
    if isinstance(condition, Calculation):
        return comparison_text(
            Comparison(Reading(condition.atom), "=", condition.expression), quoting
        )
    value, name = condition.value, condition.atom.name
    if isinstance(name, ConcludedTest) and value in (TRUE, FALSE):
        holds = (value == TRUE) == (condition.op == "=")
        return condition_text(name.literal(condition.atom.args, holds), quoting)
    if condition.op == "=" and value in (TRUE, FALSE):
        return "~" * (value == FALSE) + _subject(condition, quoting, valued=False)
    subject = _subject(condition, quoting, valued=True)
    if isinstance(value, str) and (
        value in quoting.variable_names
        or (quoting.keep_quotes and condition.span.text.endswith('"'))
    ):
        return f"{subject} {condition.op} {printer.quote(value)}"
    return f"{subject} {condition.op} {term_text(value, quoting)}"


def _subject(read: Literal | Reading, quoting: Quoting, valued: bool) -> str:
    atom = read.atom
    shadowed = valued and not atom.args and quoting.is_shadowed(atom.name)
    text = printer.quote(atom.name) if shadowed else atom_text(atom, quoting)
    return f"{text}[-{read.lag}]" if read.lag else text


def comparison_text(comparison: Comparison, quoting: Quoting, bare_arrow: bool = False) -> str:
    left, op, right = comparison.left, comparison.op, comparison.right
    first, second = expression_text(left, quoting), expression_text(right, quoting)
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


def expression_text(expression: Expression, quoting: Quoting, least: int = 0) -> str:
    """It is put in brackets if its operator's precedence is below `least`."""
    if isinstance(expression, Reading):
        return _subject(expression, quoting, valued=True)
    if isinstance(expression, Clamp):
        return expression_text(expression.expression, quoting, least)
    if not isinstance(expression, Arithmetic):
        return term_text(expression, quoting)
    left, op, right = expression.left, expression.op, expression.right
    if left == 0 and op == "-":
        text = expression_text(right, quoting, 3)
        return f"-({text})" if isinstance(right, int | float) else f"-{text}"
    level = _PRECEDENCE[op]
    text = (
        f"{expression_text(left, quoting, level)} {op} {expression_text(right, quoting, level + 1)}"
    )
    return f"({text})" if level < least else text


def atom_text(atom: Atom, quoting: Quoting) -> str:
    if isinstance(atom.name, ConcludedTest):
        return condition_text(atom.name.literal(atom.args), quoting)
    if not atom.args:
        return printer.name(atom.name)
    return f"{printer.name(atom.name)}({', '.join([term_text(arg, quoting) for arg in atom.args])})"


def term_text(term: Term, quoting: Quoting) -> str:
    if isinstance(term, Var):
        return term.name
    if isinstance(term, str) and quoting.is_shadowed(term):
        return printer.quote(term)
    return printer.term(term)
