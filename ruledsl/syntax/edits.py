"""Text edits: changes to a file that keep its comments and layout."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from ruledsl.diagnostics import Span
from ruledsl.syntax.lexer import tokens
from ruledsl.syntax.parser import located
from ruledsl.syntax.printer import probability
from ruledsl.syntax.tree import BeliefRule, Rule, Statement


class Edit(NamedTuple):
    span: Span
    text: str


def apply(text: str, edits: Iterable[Edit]) -> str:
    """Applies edits to the text that their spans came from. If two overlap, the first wins."""
    line_starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
    located = sorted(
        (line_starts[span.block.line - 1] + span.start, span.end - span.start, new)
        for span, new in edits
    )
    kept, done = list[str](), 0
    for start, length, new in located:
        if start >= done:
            kept += text[done:start], new
            done = start + length
    return "".join(kept) + text[done:]


def removal(statement: Statement) -> Edit:
    """Removes a statement and its line break. Its comments stay, each on a line."""
    block = statement.span.block
    comments = [token.text for token in tokens(block, comments=True) if token.type == "COMMENT"]
    return Edit(Span(block, 0, len(block.text) + 1), "".join(f"{text}\n" for text in comments))


def set_probabilities(
    text: str, changes: Mapping[Rule, Sequence[float]] | Iterable[tuple[Rule, Sequence[float]]]
) -> str:
    """Gives each rule of the text new probabilities, one for each of its outcomes.

    Equal rules are one key of a mapping, so pass pairs where a file may repeat a rule.
    """
    pairs = changes.items() if isinstance(changes, Mapping) else changes
    return apply(
        text, (edit for rule, values in pairs for edit in _probability_edits(rule, values))
    )


def _probability_edits(rule: Rule, values: Sequence[float]) -> list[Edit]:
    found = tokens(rule.span.block)
    texts = list(map(probability, values))
    if marks := [t for t, after in pairwise(found) if t.type == "NUMBER" and after.type == "COLON"]:
        if isinstance(rule, BeliefRule):  # one alternative of a choice
            start = located(rule).conclusion.span.start
            marks = [mark for mark in marks if mark.start < start][-1:]
        return [Edit(mark.span, text) for mark, text in zip(marks, texts, strict=True)]
    at = next(index for index, token in enumerate(found) if token.type == "ARROW")
    arrow = found[at]
    opener = "DASH" if isinstance(rule, BeliefRule) else "COMMA"
    if [token.type for token in found[max(at - 2, 0) : at]] == [opener, "NUMBER"]:
        return [Edit(found[at - 1].span, texts[0])]
    if values[0] == 1:
        return []
    lead = "," if opener == "COMMA" else "-" if arrow.text == "->" else " -"
    return [Edit(arrow.span, f"{lead}{texts[0]}->")]
