"""Interning of literals by their text, so that a long file of ground rules parses each one once.

A belief rule is cut at its arrow and at `&`, `|` and `:`. If each part is a probability or a plain
literal, the rule is put together from the nodes that those texts gave where they first stood. Any
other statement, and any faulty one, is left to the parser.
"""

import re
from collections.abc import Callable

from ruledsl.diagnostics import Block, Span
from ruledsl.syntax.lexer import NUMBER
from ruledsl.syntax.tree import TOLERANCE, BeliefChoice, BeliefRule, BeliefStatement, Literal

_ARROW = re.compile(rf"-(?<!\S-)(?:({NUMBER})-)?>")
_ALTERNATIVE = re.compile(rf"\|\s*({NUMBER}):")

Choice = tuple[tuple[float, ...], tuple[Literal, ...]]


class LiteralInterner:
    """Reads the ground belief rules of one file. `parse` gives the literal in a span, if plain.

    Conditions and conclusions are kept apart, so a node's span is its first use in that role.
    """

    def __init__(self, parse: Callable[[Span], Literal | None]) -> None:
        self._parse = parse
        self._conditions: dict[str, Literal] = {}
        self._conclusions: dict[str, Literal] = {}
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
        parts = text[:start].split("&") if start else []
        if (conditions := self._literals(self._conditions, parts, block, 0)) is None:
            return None
        span, rest = Span(block, 0, len(text.rstrip())), text[end:]
        if arrow[1] is None and ":" in rest:
            choice = self._choices.get(rest) or self._choice(rest, block, end)
            return choice and BeliefChoice(conditions, *choice, span=span)
        probability = float(arrow[1] or 1)
        conclusions = self._literals(self._conclusions, [rest], block, end)
        if conclusions and conclusions[0].op == "=" and probability <= 1:
            return BeliefRule(conditions, probability, conclusions[0], span=span)
        return None

    def _choice(self, text: str, block: Block, start: int) -> Choice | None:
        before, *parts = _ALTERNATIVE.split("|" + text)
        if before:
            return None
        probabilities = tuple(map(float, parts[::2]))
        conclusions = self._literals(self._conclusions, parts[1::2], block, start, after=":")
        if not conclusions or max(probabilities) > 1 or sum(probabilities) > 1 + TOLERANCE:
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

    def _literals(
        self, known: dict[str, Literal], parts: list[str], block: Block, start: int, after: str = ""
    ) -> tuple[Literal, ...] | None:
        """The parts' literals. They stand in order from `start`, each past the next `after`."""
        try:
            return tuple([known[part.strip()] for part in parts])
        except KeyError:
            texts = [part.strip() for part in parts]
        for text in texts:
            start = block.text.index(text, block.text.index(after, start))
            if text not in known:
                if not (literal := self._parse(Span(block, start, start + len(text)))):
                    return None
                known[text] = literal
            start += len(text)
        return tuple([known[text] for text in texts])
