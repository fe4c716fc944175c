"""The parser: text to syntax trees, with error recovery at statement boundaries.

Each statement is parsed alone, so one error hides no other, and an edit reparses only what changed.
"""

import gc
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple, TypeVar, cast

from attrs import evolve, frozen

from ruledsl.diagnostics import NOWHERE, Block, Diagnostic, RuleError, Span
from ruledsl.limits import Limits
from ruledsl.syntax import tree, wellformed
from ruledsl.syntax.constants import TRUE
from ruledsl.syntax.errors import TERMINAL_NAMES, syntax_error
from ruledsl.syntax.interning import LiteralInterner
from ruledsl.syntax.lalr import LalrParser, UnexpectedToken, shipped_tables
from ruledsl.syntax.lexer import Token, blocks, tokens, tokens_in
from ruledsl.syntax.tree import (
    Atom,
    Fact,
    Literal,
    Query,
    Statement,
)
from ruledsl.syntax.tree_builder import TreeBuilder, between

S = TypeVar("S", bound=Statement)

_PART = Token("_PART", "", 0, 0, NOWHERE.block)


class Parsed(NamedTuple):
    """A block, and either its statement or its errors."""

    block: Block
    statement: Statement | None
    diagnostics: tuple[Diagnostic, ...] = ()


@frozen(eq=False, repr=False)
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
    """As `parse`, and far faster on many belief rules, which share their literals.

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


def parse_fact(
    text: str, origin: str = "<text>", read: Callable[[Literal], Literal] | None = None
) -> Fact:
    """A fact given outside a file. `origin` stands in for the path in messages.

    `read` rewrites each literal before it is checked.
    """
    fact, token_list = _fragment(text, origin, "a fact, such as Fever or 0.8: Color = red")
    if read:
        percepts = (
            evolve(one, literals=tuple(read(x) if type(x) is Literal else x for x in one.literals))
            for one in fact.alternatives
        )
        fact = evolve(fact, alternatives=tuple(percepts))
    _raise_if_any(wellformed.faults(fact, token_list))
    return fact


def parse_query(text: str, origin: str = "<text>", blanks: bool = False) -> Query:
    """`[exists x y.] conjunction`. With `blanks`, `_` is read as the term BLANK."""
    wanted = "conditions, such as Q(b) & ~R, with no probability"
    fact, token_list = _fragment(text, origin, wanted)
    if token_list[0].type == "NUMBER":
        raise _expected(wanted, fact.span)
    (percept,) = fact.alternatives
    used = [term for condition in percept.literals for term in condition.terms]
    faults = [*wellformed.unused_variables(percept.variables, used, fact.span, token_list)]
    faults += (f for c in percept.literals for f in wellformed.condition_faults(c, lags=False))
    _raise_if_any(faults if blanks else [*faults, *wellformed.placeholders(token_list)])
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
        token_list = tokens(block)
        if token_list[0].start:
            hint = "an indented line continues the statement above it, and there is none"
            raise RuleError(
                Diagnostic(
                    "syntax", "a statement starts in the first column", token_list[0].span, hint
                )
            )
        statement = _tree(token_list)
    except RuleError as error:
        return Parsed(block, None, error.diagnostics)
    faults = tuple(wellformed.faults(statement, token_list))
    return Parsed(block, None if faults else statement, faults)


def _plain_literal(span: Span) -> Literal | None:
    """The ground literal that fills the span, if it is well formed as a belief rule's condition."""
    try:
        literal = _lalr().parse([_PART, *tokens_in(*span)], TreeBuilder(span))
    except (UnexpectedToken, RuleError):
        return None
    if type(literal) is not Literal or literal.lag or literal.has_blank:
        return None
    faulty = literal.op != "=" and any(wellformed.condition_faults(literal, lags=False))
    return None if faulty else literal


def _fragment(text: str, origin: str, wanted: str) -> tuple[Fact, list[Token]]:
    """Parses a fact or query that is given outside a file."""
    block = Block(origin, 1, text)
    token_list = tokens(block, statement=False)
    if token_list and isinstance(statement := _tree(token_list), Fact):
        return statement, token_list
    raise _expected(wanted, Span(block, 0, len(text)))


def _expected(wanted: str, span: Span) -> RuleError:
    return RuleError(Diagnostic("syntax", f"expected {wanted}", span))


def _raise_if_any(faults: Iterable[Diagnostic]) -> None:
    if faults := tuple(faults):
        raise RuleError(*faults)


@cache
def _lalr() -> LalrParser:
    return LalrParser(shipped_tables(), vars(TreeBuilder))


def _tree(token_list: list[Token]) -> Statement:
    try:
        statement: Statement = _lalr().parse(
            token_list, TreeBuilder(between(token_list[0], token_list[-1]))
        )
    except UnexpectedToken as error:
        prefix = [token.type for token in token_list[: error.index]]
        at = token_list[error.index] if error.index < len(token_list) else None
        raise RuleError(
            syntax_error(token_list, at, _lalr().expected(prefix, TERMINAL_NAMES))
        ) from None
    return statement
