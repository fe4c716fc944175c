"""Interning of literals by their text, so that a long file of ground rules parses each one once.

A belief rule is cut at its arrow and at `&`, `|` and `:`. If each part is a probability or a plain
literal, the rule is put together from the nodes that those texts gave where they first stood. Any
other statement, and any faulty one, is left to the parser.
"""

import re
from collections.abc import Callable
from typing import Any

from ruledsl.diagnostics import Block, Span, new_span
from ruledsl.syntax.lexer import NUMBER
from ruledsl.syntax.tree import TOLERANCE, BeliefChoice, BeliefRule, BeliefStatement, Literal

_ARROW = re.compile(rf"-(?<!\S-)(?:({NUMBER})-)?>")
_ALTERNATIVE = re.compile(rf"\|\s*({NUMBER}):")

Choice = tuple[tuple[float, ...], tuple[Literal, ...]]


class LiteralInterner:
    """Reads the ground belief rules of one file. `parse` gives the literal in a span, if plain."""

    def __init__(self, parse: Callable[[Span], Literal | None]) -> None:
        self._parse = parse
        self._literals: dict[str, Literal] = {}
        self._choices: dict[str, Choice] = {}

    def rule(self, block: Block) -> BeliefStatement | None:
        text = block.text
        if "#" in text:
            text, _, comment = text.partition("#")
            if "\n" in comment:
                return None
        if text.startswith("forall") or text[0].isspace() or not (arrow := _ARROW.search(text)):
            return None
        start, end = arrow.span()
        conditions = self._interned(text[:start].split("&"), block, 0) if start else ()
        if conditions is None:
            return None
        span, rest = new_span((block, 0, len(text.rstrip()))), text[end:]
        if ":" in rest and not arrow[1]:
            choice = self._choices.get(rest) or self._choice(rest, block, end)
            return choice and BeliefChoice(conditions, *choice, span=span)
        probability = float(arrow[1] or 1)
        conclusion = self._literals.get(rest := rest.strip()) or self._first(rest, block, end)
        if conclusion and conclusion.op == "=" and probability <= 1:
            return BeliefRule(conditions, probability, conclusion, span=span)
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
            literals = []
            for text in map(str.strip, parts):
                start = block.text.index(text, block.text.index(mark, start))
                if not (literal := known.get(text) or self._first(text, block, start)):
                    return None
                literals.append(literal)
                start += len(text)
        return tuple(literals)

    def _first(self, text: str, block: Block, start: int) -> Literal | None:
        """Parses a new text, at its first place from `start` on."""
        start = block.text.index(text, start)
        if literal := self._parse(new_span((block, start, start + len(text)))):
            self._literals[text] = literal
        return literal
