"""Text to trees. Each statement is parsed alone, so one fault hides no other."""

import gc
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import NamedTuple

from attrs import frozen

from ruledsl.limits import Limits
from ruledsl.syntax import wellformed
from ruledsl.syntax.automaton import Automaton, Rejected
from ruledsl.syntax.builder import Builder
from ruledsl.syntax.constants import TRUE
from ruledsl.syntax.diagnostics import Block, Diagnostic, RuleError, Span
from ruledsl.syntax.hints import EXPECTED, syntax_error
from ruledsl.syntax.lexer import Token, blocks, tokens
from ruledsl.syntax.tree import Atom, Fact, Literal, Query, Statement


class Parsed(NamedTuple):
    """A block, and either its statement or its faults."""

    block: Block
    statement: Statement | None
    diagnostics: tuple[Diagnostic, ...] = ()


@frozen(eq=False)
class Document:
    """One file: the statements that are sound, and the faults of the others."""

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
    """Parses a file. Unchanged statements are moved over from an `earlier` version of it."""
    limits = limits or Limits()
    known = {entry.block.text: entry for entry in earlier.parsed} if earlier else {}
    parsed = []
    with collector_paused():
        for block in blocks(text, path):
            if entry := known.pop(block.text, None):
                entry.block.line = block.line
            parsed.append(entry or _statement(block, limits))
    return Document(path, text, tuple(parsed))


def parse_fact(text: str, origin: str = "<text>") -> Fact:
    """A fact given outside a file. `origin` stands in for the path in messages."""
    fact, found = _fragment(text, origin, "a fact, such as Fever or 0.8: Color = red")
    _refuse(wellformed.faults(fact, found))
    return fact


def parse_query(text: str, origin: str = "<text>", blanks: bool = False) -> Query:
    """`[exists x y.] conjunction`. With `blanks`, `_` is read as the term BLANK."""
    wanted = "conditions, such as Q(b) & ~R, with no probability"
    fact, found = _fragment(text, origin, wanted)
    if found[0].type == "NUMBER":
        raise _expected(wanted, fact.span)
    (percept,) = fact.alternatives
    used = [term for condition in percept.literals for term in condition.terms]
    faults = [*wellformed.unused(percept.variables, used, fact.span, found)]
    faults += (f for c in percept.literals for f in wellformed.condition_faults(c, lags=False))
    _refuse(faults if blanks else [*faults, *wellformed.placeholders(found)])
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
    """Trees have no cycles, and looking for some would double the time to build them."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _statement(block: Block, limits: Limits) -> Parsed:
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


def _fragment(text: str, origin: str, wanted: str) -> tuple[Fact, list[Token]]:
    block = Block(origin, 1, text)
    found = tokens(block, statement=False)
    if found and isinstance(statement := _tree(found), Fact):
        return statement, found
    raise _expected(wanted, Span(block, 0, len(text)))


def _expected(wanted: str, span: Span) -> RuleError:
    return RuleError(Diagnostic("syntax", f"expected {wanted}", span))


def _refuse(faults: Iterable[Diagnostic]) -> None:
    if faults := tuple(faults):
        raise RuleError(*faults)


_builder = Builder()
_building = Lock()


@cache
def _automaton() -> Automaton:
    return Automaton("rules.lark", _builder)


def _tree(found: list[Token]) -> Statement:
    with _building:
        _builder.whole = Span(found[0].block, found[0].start, found[-1].end)
        try:
            statement: Statement = _automaton().parse(found)
        except Rejected as rejected:
            kinds = [token.type for token in found[: rejected.index]]
            at = found[rejected.index] if rejected.index < len(found) else None
            raise RuleError(
                syntax_error(found, at, _automaton().followers(kinds, EXPECTED))
            ) from None
    return statement
