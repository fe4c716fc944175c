"""Interning of literals by their text, so that a long file of belief rules parses each one once.

A belief rule is cut at its arrow and at `&`, `|` and `:`. If each part is a probability or a plain
literal, the rule is put together from the nodes that those texts gave where they first stood. Rules
with one list of logical variables share their literals too. Any other statement, and any faulty
one, is left to the parser.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

from ruledsl.diagnostics import Block, Span, new_span
from ruledsl.syntax.lexer import KEYWORDS, NUMBER
from ruledsl.syntax.tree import (
    TOLERANCE,
    Atom,
    BeliefChoice,
    BeliefRule,
    BeliefStatement,
    Literal,
    Term,
    Var,
)

_ARROW = re.compile(rf"-(?<!\S-)(?:({NUMBER})-)?>")
_FORALL = re.compile(r"forall((?: +[a-z][a-z0-9]*)+)\. +")
_ALTERNATIVE = re.compile(rf"\|\s*({NUMBER}):")

Choice = tuple[tuple[float, ...], tuple[Literal, ...]]


class LiteralInterner:
    """Reads the belief rules of one file. `parse` gives the literal in a span, if plain."""

    def __init__(self, parse: Callable[[Span], Literal | None], names: Sequence[str] = ()) -> None:
        """`names` are the logical variables in scope."""
        self._parse = parse
        self._scope: dict[Term, Var] = {name: Var(name) for name in names}
        self._variables = tuple(self._scope.values())
        self._scoped: dict[str, LiteralInterner | None] = {}
        self._literals: dict[str, Literal] = {}
        self._rejected: set[str] = set()
        self._choices: dict[str, Choice] = {}

    def rule(self, block: Block) -> BeliefStatement | None:
        text = block.text
        if "#" in text:
            text, _, comment = text.partition("#")
            if "\n" in comment:
                return None
        if not text.startswith("forall"):
            return self._rule(text, block, 0)
        if not (forall := _FORALL.match(text)):
            return None
        if forall[1] not in self._scoped:
            names = forall[1].split()
            plain = len(set(names)) == len(names) and KEYWORDS.isdisjoint(names)
            self._scoped[forall[1]] = LiteralInterner(self._parse, names) if plain else None
        scoped = self._scoped[forall[1]]
        if not scoped or not (rule := scoped._rule(text, block, forall.end())):
            return None
        parts: Any = (*rule.conditions, *rule.conclusions)
        used = {term.name for one in parts for term in one.atom.args if type(term) is Var}
        return rule if len(used) == len(rule.variables) else None

    def _rule(self, text: str, block: Block, first: int) -> BeliefStatement | None:
        """The rule whose conditions start at `first`."""
        if not (arrow := _ARROW.search(text, first)) or text[first].isspace():
            return None
        start, end = arrow.span()
        conditions = (
            self._interned(text[first:start].split("&"), block, first) if start > first else ()
        )
        if conditions is None:
            return None
        span, rest = new_span((block, 0, len(text.rstrip()))), text[end:]
        if ":" in rest and not arrow[1]:
            choice = self._choices.get(rest) or self._choice(rest, block, end)
            return choice and BeliefChoice(conditions, *choice, self._variables, span=span)
        probability = float(arrow[1] or 1)
        conclusion = self._literals.get(rest := rest.strip()) or self._first(rest, block, end)
        if conclusion and conclusion.op == "=" and probability <= 1:
            return BeliefRule(conditions, probability, conclusion, self._variables, span=span)
        return None

    def _choice(self, text: str, block: Block, start: int) -> Choice | None:
        before, *parts = _ALTERNATIVE.split("|" + text)
        if before or not (conclusions := self._interned(parts[1::2], block, start, ":")):
            return None
        probabilities = tuple(map(float, parts[::2]))
        if max(probabilities) > 1 or sum(probabilities) > 1 + TOLERANCE:
            return None
        name, args = conclusions[0].atom.name, conclusions[0].atom.args
        values = {
            one.value
            for one in conclusions
            if one.op == "=" and one.atom.name == name and one.atom.args == args
        }
        if len(values) < len(conclusions):
            return None
        self._choices[text] = probabilities, conclusions
        return probabilities, conclusions

    def _interned(
        self, parts: list[str], block: Block, start: int, mark: str = ""
    ) -> tuple[Literal, ...] | None:
        """The parts' literals. They stand in order from `start`, each past the next `mark`."""
        known = self._literals
        literals: Any = tuple(map(known.get, map(str.strip, parts)))
        if not all(literals):
            if not self._rejected.isdisjoint(texts := [part.strip() for part in parts]):
                return None
            literals = []
            for text in texts:
                start = block.text.index(text, block.text.index(mark, start))
                if not (literal := known.get(text) or self._first(text, block, start)):
                    return None
                literals.append(literal)
                start += len(text)
        return tuple(literals)

    def _first(self, text: str, block: Block, start: int) -> Literal | None:
        """Parses a new text, at its first place from `start` on."""
        start = block.text.index(text, start)
        literal = self._parse(new_span((block, start, start + len(text))))
        if literal and (literal := self._quantified(literal, text) if self._scope else literal):
            self._literals[text] = literal
        else:
            self._rejected.add(text)
        return literal

    def _quantified(self, literal: Literal, text: str) -> Literal | None:
        """With logical variables for its arguments, unless one may stand anywhere else in it."""
        atom, scope = literal.atom, self._scope
        if '"' in text or "-" in text or atom.name in scope or literal.value in scope:
            return None
        atom = Atom(atom.name, tuple([scope.get(term, term) for term in atom.args]), span=atom.span)
        return Literal(atom, literal.op, literal.value, span=literal.span)
