"""S-expressions with source spans, and the checks of their shape that PDDL's parser needs."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator
from typing import Any, NamedTuple

from attrs import frozen
from lark import Token

from ruledsl.convert.errors import fault
from ruledsl.convert.parsing import parse, span_of
from ruledsl.diagnostics import Block, Diagnostic, RuleError, Span

MAX_DEPTH = 60
"""How deeply lists may nest, since the passes over them are recursive."""

_BALANCE = "check that the parentheses balance"


@frozen
class PddlWord:
    """A name or a number, in lower case, since PDDL ignores case."""

    text: str
    span: Span


@frozen
class PddlList:
    items: tuple[SExpression, ...]
    span: Span

    @property
    def head(self) -> str:
        return self.items[0].text if self.items and isinstance(self.items[0], PddlWord) else ""

    @property
    def rest(self) -> tuple[SExpression, ...]:
        return self.items[1:]


SExpression = PddlWord | PddlList


class PddlFile(NamedTuple):
    forms: list[SExpression]
    actions: list[str]
    """The names in a `; (:actions ...)` comment."""
    warnings: list[Diagnostic]


def read(file: Block) -> PddlFile:
    contents = PddlFile([], [], [])

    def forms(children: list[Any], depth: int) -> Iterator[SExpression]:
        for child in children:
            if not isinstance(child, Token):
                yield nested(child, depth)
            elif child.type == "WORD":
                yield PddlWord(_folded(child), span_of(child, file))
            elif child.type == "ACTIONS":
                listed = _folded(child).partition(")")[0].replace(";", " ").split()
                contents.actions.extend(listed[1:])

    def nested(tree: Any, depth: int) -> PddlList:
        closed = tree.data == "group"
        end = tree.children[-1].end_pos if closed else len(file.text)
        span = Span(file, tree.children[0].start_pos, end)
        if depth == MAX_DEPTH:
            message = f"lists are nested more than {MAX_DEPTH} deep"
            raise fault("limit", message, span, "`and` and `or` take any number of parts")
        form = PddlList(tuple(forms(tree.children, depth + 1)), span)
        if depth > 1 and form.head in (":action", ":derived", ":predicates", ":init", ":goal"):
            raise fault("syntax", f"a `)` is missing before this `{form.head}`", span, _BALANCE)
        if not closed:
            hint = "it is taken to end with the file; check that the file is not cut short"
            warning = Diagnostic("unclosed", "a `(` is never closed", span, hint, "warning")
            contents.warnings.append(warning)
        return form

    tree = parse("ppddl.lark", file, dict.fromkeys(["WORD", "ACTIONS"], "a name"), _BALANCE)
    contents.forms.extend(forms(tree.children, 0))
    return contents


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text.lower())


def plain(form: SExpression) -> object:
    """The form as nested lists of words, to compare it with another."""
    return form.text if isinstance(form, PddlWord) else [plain(item) for item in form.items]


def expected(what: str, form: SExpression) -> RuleError:
    found = form.text if isinstance(form, PddlWord) else f"({form.head}{' ...' * bool(form.rest)})"
    return fault("syntax", f"expected {what}, found `{found[:60]}`", form.span)


def unsupported(form: PddlList, reason: str) -> RuleError:
    return fault("unsupported", f"`{form.head}` cannot be imported", form.span, reason)


def word(form: SExpression, what: str = "a name") -> PddlWord:
    if not isinstance(form, PddlWord):
        raise expected(what, form)
    return form


def group(form: SExpression, what: str) -> PddlList:
    if not isinstance(form, PddlList):
        raise expected(what, form)
    return form


def operands(form: PddlList, *names: str) -> tuple[SExpression, ...]:
    """What follows the head, which must be one form for each of `names`."""
    if len(form.rest) != len(names):
        message = f"`{form.head}` takes {len(names)} parts, but has {len(form.rest)}"
        raise fault("syntax", message, form.span, f"write ({form.head} {' '.join(names)})")
    return form.rest


def typed_list(forms: tuple[SExpression, ...]) -> list[tuple[PddlWord, tuple[PddlWord, ...]]]:
    """Parses `a b - t c - (either u v) d` into names with their types; `d` has none."""
    typed: list[tuple[PddlWord, tuple[PddlWord, ...]]] = []
    waiting: list[PddlWord] = []
    rest = iter(forms)
    for form in rest:
        if word(form).text != "-":
            waiting.append(word(form))
            continue
        kind = next(rest, None)
        if kind is None:
            raise fault("syntax", "a type is missing after `-`", form.span, "write ?x - block")
        either = kind.rest if isinstance(kind, PddlList) and kind.head == "either" else ()
        types = tuple(word(part, "a type") for part in either or [kind])
        typed += [(name, types) for name in waiting]
        waiting = []
    return typed + [(name, ()) for name in waiting]
