"""The parser: text to syntax trees, with error recovery at statement boundaries.

Each statement is parsed alone, so one error hides no other, and an edit reparses only what changed.
"""

import gc
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple, TypeVar, cast, get_args
from unicodedata import normalize

from attrs import evolve, frozen

from ruledsl.diagnostics import Block, Diagnostic, RuleError, Span, did_you_mean
from ruledsl.limits import Limits
from ruledsl.syntax import tree, wellformed
from ruledsl.syntax.constants import FALSE, TRUE, Constant, constant, instant
from ruledsl.syntax.errors import ARROW_HINT, TERMINAL_NAMES, syntax_error
from ruledsl.syntax.interning import LiteralInterner
from ruledsl.syntax.lalr import LalrParser, UnexpectedToken, shipped_tables
from ruledsl.syntax.lexer import Token, blocks, tokens, tokens_in
from ruledsl.syntax.tree import (
    BLANK,
    Atom,
    Expression,
    Fact,
    Literal,
    Query,
    Reading,
    Statement,
    Term,
    Var,
)

S = TypeVar("S", bound=Statement)


class Parsed(NamedTuple):
    """A block, and either its statement or its errors."""

    block: Block
    statement: Statement | None
    diagnostics: tuple[Diagnostic, ...] = ()


@frozen(eq=False)
class Document:
    """A parsed file: its valid statements, and the errors of the others."""

    path: str
    text: str
    parsed: tuple[Parsed, ...]

    @property
    def statements(self) -> tuple[Statement, ...]:
        return tuple(entry.statement for entry in self.parsed if entry.statement)

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        return tuple(fault for entry in self.parsed for fault in entry.diagnostics)


def parse(
    text: str, path: str = "<text>", limits: Limits | None = None, earlier: Document | None = None
) -> Document:
    """Parses a file.

    Unchanged statements are taken from an `earlier` version, whose line numbers are updated in
    place. That document must not be used afterwards.
    """
    limits = limits or Limits()
    known = {entry.block.text: entry for entry in earlier.parsed} if earlier else {}
    parsed = []
    with collector_paused():
        for block in blocks(text, path):
            if entry := known.pop(block.text, None):
                entry.block.line = block.line
            parsed.append(entry or _statement(block, limits))
    return Document(path, text, tuple(parsed))


def parse_interned(text: str, path: str = "<text>", limits: Limits | None = None) -> Document:
    """As `parse`, and far faster on many ground belief rules, which share their literals.

    A shared literal's span is where it first stands. `located` gives a rule its own.
    """
    limits, interner, parsed = limits or Limits(), LiteralInterner(_plain_literal), []
    with collector_paused():
        for block in blocks(text, path):
            rule = interner.rule(block) if len(block.text) <= limits.statement_length else None
            parsed.append(Parsed(block, rule) if rule else _statement(block, limits))
    return Document(path, text, tuple(parsed))


def located(statement: S) -> S:
    """The statement, with each literal that it shares moved to where its own text has it."""
    if not isinstance(statement, tree.BeliefStatement):
        return statement
    block = statement.span.block
    spans = [one.span for one in (*statement.conditions, *statement.conclusions)]
    if all(span.block is block for span in spans) and len(set(spans)) == len(spans):
        return statement
    try:
        written = _lalr().parse(tokens(block), TreeBuilder(statement.span))
    except (UnexpectedToken, RuleError):  # a program made it, and its span shows no such text
        return statement
    conditions = _moved(statement.conditions, tree.conditions_of(written))
    conclusions = _moved(statement.conclusions, tree.stated_by(written))
    if isinstance(statement, tree.BeliefRule):
        return cast(S, evolve(statement, conditions=conditions, conclusion=conclusions[0]))
    return cast(S, evolve(statement, conditions=conditions, conclusions=conclusions))


def _moved(parts: Sequence[Any], written: Sequence[tree.Condition]) -> tuple[Any, ...]:
    """The parts, with each literal at the next written one that has its text."""
    places = defaultdict[str, list[Literal]](list)
    for place in reversed(written):
        if isinstance(place, Literal):
            places[place.span.text].append(place)

    def moved(literal: Literal) -> Literal:
        place = places[literal.span.text].pop()
        return evolve(literal, atom=evolve(literal.atom, span=place.atom.span), span=place.span)

    return tuple(moved(p) if isinstance(p, Literal) and places[p.span.text] else p for p in parts)


def parse_fact(text: str, origin: str = "<text>") -> Fact:
    """A fact given outside a file. `origin` stands in for the path in messages."""
    fact, found = _fragment(text, origin, "a fact, such as Fever or 0.8: Color = red")
    _raise_if_any(wellformed.faults(fact, found))
    return fact


def parse_query(text: str, origin: str = "<text>", blanks: bool = False) -> Query:
    """`[exists x y.] conjunction`. With `blanks`, `_` is read as the term BLANK."""
    wanted = "conditions, such as Q(b) & ~R, with no probability"
    fact, found = _fragment(text, origin, wanted)
    if found[0].type == "NUMBER":
        raise _expected(wanted, fact.span)
    (percept,) = fact.alternatives
    used = [term for condition in percept.literals for term in condition.terms]
    faults = [*wellformed.unused_variables(percept.variables, used, fact.span, found)]
    faults += (f for c in percept.literals for f in wellformed.condition_faults(c, lags=False))
    _raise_if_any(faults if blanks else [*faults, *wellformed.placeholders(found)])
    return Query(percept.literals, percept.variables, span=fact.span)


def parse_literal(text: str, origin: str = "<text>", blanks: bool = False) -> Literal:
    query = parse_query(text, origin, blanks)
    literal = query.conditions[0]
    if query.variables or len(query.conditions) > 1 or not isinstance(literal, Literal):
        raise _expected("one proposition, such as Flies(tweety) or Color = red", query.span)
    return literal


def parse_atom(text: str, origin: str = "<text>", blanks: bool = False) -> Atom:
    literal = parse_literal(text, origin, blanks)
    if (literal.op, literal.value) != ("=", TRUE):
        raise _expected("a name and its arguments, such as grab(b1)", literal.span)
    return literal.atom


@contextmanager
def collector_paused() -> Iterator[None]:
    """Suspends the cyclic garbage collector, whose scans double the time to build a large tree."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _statement(block: Block, limits: Limits) -> Parsed:
    """The passes over one statement: tokenise, parse, and check that it is well formed."""
    try:
        if len(block.text) > limits.statement_length:
            what = f"this statement has {len(block.text):,} characters"
            raise limits.refusal("statement_length", what, Span(block, 0, 1), "split it")
        found = tokens(block)
        if found[0].start:
            hint = "an indented line continues the statement above it, and there is none"
            raise RuleError(
                Diagnostic("syntax", "a statement starts in the first column", found[0].span, hint)
            )
        statement = _tree(found)
    except RuleError as error:
        return Parsed(block, None, error.diagnostics)
    faults = tuple(wellformed.faults(statement, found))
    return Parsed(block, None if faults else statement, faults)


def _plain_literal(span: Span) -> Literal | None:
    """The ground literal that fills the span, if it is well formed as a belief rule's condition."""
    try:
        fact = _lalr().parse(tokens_in(*span), TreeBuilder(span))
    except (UnexpectedToken, RuleError):
        return None
    literal = fact.alternatives[0].literals[0] if type(fact) is Fact else None
    if type(literal) is not Literal or literal.span != span or literal.has_blank:
        return None
    return None if any(wellformed.condition_faults(literal, lags=False)) else literal


def _fragment(text: str, origin: str, wanted: str) -> tuple[Fact, list[Token]]:
    """Parses a fact or query that is given outside a file."""
    block = Block(origin, 1, text)
    found = tokens(block, statement=False)
    if found and isinstance(statement := _tree(found), Fact):
        return statement, found
    raise _expected(wanted, Span(block, 0, len(text)))


def _expected(wanted: str, span: Span) -> RuleError:
    return RuleError(Diagnostic("syntax", f"expected {wanted}", span))


def _raise_if_any(faults: Iterable[Diagnostic]) -> None:
    if faults := tuple(faults):
        raise RuleError(*faults)


@cache
def _lalr() -> LalrParser:
    return LalrParser(shipped_tables(), vars(TreeBuilder))


def _tree(found: list[Token]) -> Statement:
    try:
        statement: Statement = _lalr().parse(found, TreeBuilder(_between(found[0], found[-1])))
    except UnexpectedToken as error:
        prefix = [token.type for token in found[: error.index]]
        at = found[error.index] if error.index < len(found) else None
        raise RuleError(syntax_error(found, at, _lalr().expected(prefix, TERMINAL_NAMES))) from None
    return statement


Children = Sequence[Any]


class TreeBuilder:
    """The semantic actions: a method for each rule of grammar/rules.lark.

    One is made for each statement, with that statement's span.
    """

    def __init__(self, span: Span) -> None:
        self.span = span

    def belief_rule(self, children: Children) -> tree.BeliefRule:
        forall, conditions, probability, conclusion = children
        return tree.BeliefRule(conditions or (), probability, conclusion, **self._scope(forall))

    def belief_choice(self, children: Children) -> tree.BeliefChoice:
        forall, conditions, arrow, *outcomes = children
        _require_space(arrow)
        _raise_if_any(wellformed.choice_faults(outcomes))
        probabilities = tuple([one.probability for one in outcomes])
        conclusions = tuple([one.effects[0] for one in outcomes])
        return tree.BeliefChoice(
            conditions or (), probabilities, conclusions, **self._scope(forall)
        )

    def belief_arrow(self, children: Children) -> float:
        _require_space(children[0])
        return _probability(children[1]) if len(children) > 1 else 1.0

    def action_rule(self, children: Children) -> tree.ActionRule:
        forall, conditions, dash, action, outcomes = children
        _require_space(dash)
        action = action if isinstance(action, Atom) else None
        return tree.ActionRule(conditions or (), action, outcomes, **self._scope(forall))

    def reward(self, children: Children) -> tree.Reward:
        forall, amount, action, conditions = children
        action = action if isinstance(action, Atom) else None
        return tree.Reward(_operand(amount).value, action, conditions or (), **self._scope(forall))

    def _scope(self, forall: dict[str, Any] | None) -> dict[str, Any]:
        return {**(forall or {}), "span": self.span}

    def forall(self, children: Children) -> dict[str, Any]:
        _, distinct, *names = children
        variables, types = list[Var](), list[Literal]()
        for name in names:
            if name.type == "VARIABLE":
                variables.append(Var(name.text))
            else:
                atoms = (Atom(_name(name), (v,), span=name.span) for v in variables[len(types) :])
                types += [Literal(atom, span=name.span) for atom in atoms]
        return {"variables": tuple(variables), "distinct": bool(distinct), "types": tuple(types)}

    def one_outcome(self, children: Children) -> tuple[tree.Outcome]:
        chance, effects = children
        span = _between(effects[0].span, effects[-1].span)
        return (
            tree.Outcome(_probability(chance) if chance else 1.0, _effects(effects), span=span),
        )

    def outcome(self, children: Children) -> tree.Outcome:
        chance, effects = children
        span = _between(chance, effects[-1].span)
        return tree.Outcome(_probability(chance), _effects(effects), span=span)

    def fact(self, children: Children) -> tree.Fact:
        return tree.Fact(tuple(children), span=self.span)

    def alternative(self, children: Children) -> Any:
        chance, percept = children
        return evolve(
            percept, probability=_probability(chance), span=_between(chance, percept.span)
        )

    def percept(self, children: Children) -> tree.Percept:
        exists, literals = children
        span = _between(exists[0] if exists else literals[0].span, literals[-1].span)
        return tree.Percept(1.0, literals, exists[1] if exists else (), span=span)

    def values(self, children: Children) -> tree.VarDeclaration:
        atom, *values = children
        return tree.VarDeclaration(_with_blanks(atom), _constants(values), span=self.span)

    def interval(self, children: Children) -> tree.VarDeclaration:
        atom, *ends = children
        low, high = map(_term, ends)
        if not (isinstance(low, int) and isinstance(high, int) and low < high):
            message = "a range runs from an integer up to a greater one"
            raise RuleError(
                Diagnostic("syntax", message, _between(*ends), "write var Stock: 0..20")
            )
        return tree.VarDeclaration(_with_blanks(atom), range(low, high + 1), span=self.span)

    def objects(self, children: Children) -> tree.ObjectDeclaration:
        return tree.ObjectDeclaration(_constants(children), span=self.span)

    def actions(self, children: Children) -> tree.ActionDeclaration:
        return tree.ActionDeclaration(tuple(map(_with_blanks, children)), span=self.span)

    def definition(self, children: Children) -> tree.Definition:
        head, quantifier, conditions = children
        if not quantifier:
            return tree.Definition(head, conditions, span=self.span)
        keyword, variables = quantifier
        return tree.Definition(head, conditions, variables, keyword.type.lower(), span=self.span)

    def calculation(self, children: Children) -> tree.Definition:
        head, expression = children
        return tree.Definition(head, (), (), "value", _operand(expression).value, span=self.span)

    def aggregation(self, children: Children) -> tree.Definition:
        head, (keyword, variables), expression, conditions = children
        kind, value = keyword.type.lower(), _operand(expression).value
        return tree.Definition(head, conditions, variables, kind, value, span=self.span)

    def item(self, children: Children) -> tree.Item:
        name, conditions, dash, action, effect = children
        _require_space(dash)
        return tree.Item(_name(name), conditions or (), action, effect, span=self.span)

    def include(self, children: Children) -> tree.Include:
        return tree.Include(_string(children[0]), span=self.span)

    def load(self, children: Children) -> tree.Load:
        name, path = children
        return tree.Load(
            None if name.type == "STAR" else _name(name), _string(path), span=self.span
        )

    def load_by(self, children: Children) -> tree.Load:
        name, path, key, *columns = children
        return tree.Load(_name(name), _string(path), _name(key), tuple(columns), span=self.span)

    def column(self, children: Children) -> tuple[str, str]:
        heading, name = children
        return _name(heading), _name(name or heading)

    def combine(self, children: Children) -> tree.Combine:
        *names, way = children
        if way.text not in (ways := get_args(tree.Way)):
            hint = did_you_mean(way.text, ways, f"the ways are {', '.join(ways)}")
            raise _fault("syntax", f"{way.text} is not a way to combine rules", way, hint)
        return tree.Combine(tuple(map(_bare_atom, names)), way.text, span=self.span)

    def unchained(self, children: Children) -> tree.Unchained:
        return tree.Unchained(tuple(map(_bare_atom, children)), span=self.span)

    def observable(self, children: Children) -> tree.Observable:
        return tree.Observable(*zip(*children, strict=True), span=self.span)

    def question(self, children: Children) -> tuple[Atom, str]:
        name, words = children
        return _bare_atom(name), _string(words) if words else ""

    def quantifier(self, children: Children) -> tuple[Token, tuple[Var, ...]]:
        return children[0], tuple(Var(token.text) for token in children[1:])

    def conjunction(self, children: Children) -> tuple[Any, ...]:
        return tuple(children)

    choice = conjunction

    def positive(self, children: Children) -> Literal:
        atom, lag = children
        if lag is None:
            return Literal(atom, span=atom.span)
        return Literal(atom, "=", TRUE, _lag(lag), span=_between(atom.span, lag))

    def negative(self, children: Children) -> Literal:
        sign, atom, lag = children
        return Literal(atom, "=", FALSE, _lag(lag), span=_between(sign, lag or atom.span))

    def comparison(self, children: Children) -> tree.Condition:
        first, operator, second = children
        if type(first) is Atom and type(second) is Token:  # by far the commonest
            return Literal(first, operator.text, _term(second), span=_between(first.span, second))
        left = Reading(first, span=first.span) if isinstance(first, Atom) else _operand(first).value
        op, span = operator.text, _between(first.span, second.span)
        right: Expression
        if (
            isinstance(second, Atom)
            and not second.args
            and (second.span.text.startswith('"') or tree.is_value_place(left, op))
        ):
            right = constant(second.name)
        else:
            right = _operand(second).value
        if isinstance(left, Reading) and not isinstance(right, tree.Node):
            return Literal(left.atom, op, right, left.lag, span=span)
        return tree.Comparison(left, op, right, span=span)

    def arithmetic(self, children: Children) -> Any:
        left, op, right = children
        return _arithmetic(_operand(left), op.text, _operand(right))

    def negated(self, children: Children) -> Any:
        sign, operand = children
        if isinstance(operand, Token) and operand.type == "NUMBER":
            return _operand(self.signed(children))
        return _arithmetic(_Operand(0, sign.span), "-", _operand(operand))

    def bracketed(self, children: Children) -> Any:
        opening, inner, closing = children
        return _operand(inner)._replace(span=_between(opening, closing))

    def lagged(self, children: Children) -> Any:
        atom, lag = children
        span = _between(atom.span, lag)
        return _Operand(Reading(atom, _lag(lag), span=span), span)

    def atom(self, children: Children) -> Atom:
        name = children[0]
        args = tuple(map(_term, children[1:-1])) if len(children) > 1 else ()
        return Atom(_name(name), args, span=_between(name, children[-1]))

    def signed(self, children: Children) -> Any:
        dash, number = children
        return number._replace(text="-" + number.text, start=dash.start)


_DEEPEST = 150  # operations within one another, so that recursion over an expression is safe


class _Operand(NamedTuple):
    """An expression while it is being parsed. Its span takes in its brackets."""

    value: Expression
    span: Span
    depth: int = 0


def _operand(child: _Operand | Atom | Token) -> _Operand:
    """An atom stands for its variable's value, unless it is a date in quotes."""
    if isinstance(child, _Operand):
        return child
    if not isinstance(child, Atom):
        return _Operand(_term(child), child.span)
    is_date = not child.args and instant(child.name) is not None
    return _Operand(child.name if is_date else Reading(child, span=child.span), child.span)


def _arithmetic(left: _Operand, op: str, right: _Operand) -> _Operand:
    span, depth = _between(left.span, right.span), max(left.depth, right.depth) + 1
    if depth > _DEEPEST:
        hint = "name parts of it with define"
        raise RuleError(Diagnostic("syntax", "this expression is too long", span, hint))
    return _Operand(tree.Arithmetic(left.value, op, right.value, span=span), span, depth)


def _effects(conditions: Sequence[Any]) -> tuple[Any, ...]:
    """The conditions as effects: `X = expression` is a Calculation."""
    return tuple(
        tree.Calculation.of(one.left.atom, one.right, one.span)
        if isinstance(one, tree.Comparison)
        and isinstance(one.left, Reading)
        and (one.op, one.left.lag) == ("=", 0)
        else one
        for one in conditions
    )


def _between(first: Span | Token, last: Span | Token) -> Span:
    return tuple.__new__(Span, (first.block, first.start, last.end))  # faster than Span(...)


def _fault(code: str, message: str, token: Token, hint: str) -> RuleError:
    return RuleError(Diagnostic(code, message, token.span, hint))


def _require_space(arrow: Token) -> None:
    before = arrow.block.text[arrow.start - 1] if arrow.start else " "
    if not before.isspace() and before not in ".=" and arrow.text != "→":
        raise _fault("arrow-touches-name", "an arrow needs a space before it", arrow, ARROW_HINT)


def _probability(token: Token) -> float:
    value = float(token.text)
    if value > 1:
        hint = (
            f"for {token.text}%, write {value / 100:g}"
            if 2 <= value <= 100
            else "write 0.7 for 70%"
        )
        raise _fault(
            "probability-range", f"a probability is from 0 to 1, not {token.text}", token, hint
        )
    return value


def _lag(token: Token | None) -> int:
    if token is None:
        return 0
    if steps := int("".join(filter(str.isdigit, token.text))):
        return steps
    raise _fault("misplaced-lag", "a lag is at least one step", token, "leave it out to mean now")


def _string(token: Token) -> str:
    try:
        text: str = json.loads(token.text, strict=False)
        text.encode()  # rejects a lone surrogate, which could not be printed
    except ValueError:
        hint = 'quoted text uses JSON escapes: \\\\ for a backslash, \\" for a quote'
        raise _fault("syntax", "this text has a faulty escape", token, hint) from None
    return text


def _name(token: Token) -> str:
    return token.text if token.type == "NAME" else normalize("NFC", _string(token))


def _bare_atom(token: Token) -> Atom:
    return Atom(_name(token), span=token.span)


def _term(token: Token) -> Term:
    if token.type == "NAME":
        return token.text
    if token.type in ("VARIABLE", "BLANK"):
        return Var(token.text)
    if token.type == "DATE" and instant(token.text) is None:
        raise _fault("syntax", "there is no such date", token, "write year-month-day: 2025-06-01")
    return constant(_string(token) if token.type == "STRING" else token.text)


def _constants(children: Sequence[Token]) -> tuple[Constant, ...]:
    constants = []
    for token in children:
        if isinstance(term := _term(token), Var):
            raise _fault(
                "placeholder", "_ only marks an argument's place", token, 'for text, write "_"'
            )
        constants.append(term)
    return tuple(constants)


def _with_blanks(atom: Atom) -> Atom:
    return evolve(atom, args=(BLANK,) * len(atom.args))
