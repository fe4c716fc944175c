"""Parsing ProbLog into Prolog terms."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from lark import Token, Tree

from ruledsl.convert.errors import fault
from ruledsl.convert.parsing import parse, span_of
from ruledsl.diagnostics import Block, Span
from ruledsl.syntax.constants import Constant, constant
from ruledsl.syntax.tree import Var

Signature = tuple[Constant | Var, int]

LIST = "[]"
NOT = ("\\+", 1)
MAX_DEPTH = 100

_TERMINALS = {
    **dict.fromkeys(("NAME", "VARIABLE", "NUMBER", "STRING", "LIST", "NOT"), "a term"),
    **dict.fromkeys(("RELATION", "SIGN", "TIMES", "POWER"), "an operator"),
    "NECK": "`:-`",
}
_HINT = "a clause is written `0.3::alarm :- burglary, \\+asleep.`"
_COMMENT = re.compile(r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*"|%+([^\n]*)|/\*(.*?)\*/""", re.S)


class PrologTerm(NamedTuple):
    """`functor(args)`. Operators are functors too, and `,` and `;` have any number of arguments."""

    functor: Constant | Var
    args: tuple[PrologTerm, ...]
    span: Span

    @property
    def signature(self) -> Signature:
        return self.functor, len(self.args)

    def walk(self) -> Iterator[PrologTerm]:
        yield self
        for argument in self.args:
            yield from argument.walk()

    @property
    def variables(self) -> list[Var]:
        return list(dict.fromkeys(t.functor for t in self.walk() if isinstance(t.functor, Var)))

    def renamed(self, names: Mapping[Var, Var]) -> PrologTerm:
        if isinstance(self.functor, Var):
            return self._replace(functor=names.get(self.functor, self.functor))
        return self._replace(args=tuple(argument.renamed(names) for argument in self.args))

    def split(self, operator: str) -> list[PrologTerm]:
        """The operands of a chain of `,` or of `;`."""
        if self.functor != operator or not self.args:
            return [self]
        return [part for argument in self.args for part in argument.split(operator)]


class PrologClause(NamedTuple):
    """`heads :- body`. Several heads are an annotated disjunction."""

    heads: tuple[PrologTerm, ...]
    body: PrologTerm | None
    span: Span

    @property
    def atoms(self) -> list[PrologTerm]:
        """The heads, without their probabilities and negations."""
        literals = (head.args[1] if head.signature == ("::", 2) else head for head in self.heads)
        return [one.args[0] if one.signature == NOT else one for one in literals]


def read_terms(file: Block) -> list[PrologTerm]:
    """The clauses. Each one's span runs to its full stop."""
    terms = []
    clauses: list[Any] = parse("problog.lark", file, _TERMINALS, _HINT).children
    for clause in clauses:
        tree, end = clause.children
        term = _term(tree, file, 0)
        terms.append(term._replace(span=term.span._replace(end=span_of(end, file).end)))
    return terms


def comments(file: Block) -> list[tuple[int, str]]:
    """Each line of a comment, with the comment's offset."""
    return [
        (match.start(), line.strip(" \t*"))
        for match in _COMMENT.finditer(file.text)
        for line in (match[1] or match[2] or "").strip().splitlines()
    ]


def _term(tree: Tree[Any], file: Block, depth: int) -> PrologTerm:
    token = next((child for child in tree.children if isinstance(child, Token)), None)
    if depth > MAX_DEPTH and token:
        raise fault("problog", "this is nested too deeply", span_of(token, file), "split it up")
    args = tuple(_term(c, file, depth + 1) for c in tree.children if isinstance(c, Tree))
    spans = [*([span_of(token, file)] if token else ()), *(arg.span for arg in args)]
    span = Span(file, min(s.start for s in spans), max(s.end for s in spans))
    span = span._replace(end=span.end + (tree.data in ("compound", "list") and bool(args)))
    if token is None:
        return PrologTerm("," if tree.data == "conjunction" else ";", args, span)
    term = PrologTerm(_functor(token), args, span)
    if term.signature == ("-", 1) and isinstance(number := args[0].functor, int | float):
        return PrologTerm(-number, (), span)
    return term


def _functor(token: Token) -> Constant | Var:
    text = str(token)
    if token.type == "VARIABLE":
        return Var(f"_#{token.start_pos}#" if text == "_" else text)
    if token.type == "NUMBER":
        return constant(re.sub("^0+(?=[0-9])", "", text))
    if text[0] in "'\"":
        return constant(re.sub(r"\\(['\"\\])|'(')", r"\1\2", text[1:-1]))
    return {"<-": ":-", "not": "\\+", "[": LIST}.get(text) or constant(text)
