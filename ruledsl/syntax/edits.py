"""Text edits: changes to a file that keep its comments and layout."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from ruledsl.diagnostics import Block, Span
from ruledsl.syntax.lexer import Token, tokens
from ruledsl.syntax.parser import parse
from ruledsl.syntax.printer import probability
from ruledsl.syntax.tree import BeliefRule, Rule, Statement, stated_by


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
    pieces, done = list[str](), 0
    for start, length, new in located:
        if start >= done:
            pieces += text[done:start], new
            done = start + length
    return "".join(pieces) + text[done:]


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
    edits: list[Edit] = []
    for block, group in groupby(pairs, lambda pair: pair[0].span.block):
        token_list = tokens(block)
        marks = [
            t for t, after in pairwise(token_list) if t.type == "NUMBER" and after.type == "COLON"
        ]
        of_value = _alternatives(block, marks)
        for rule, values in group:
            if marks:
                single = isinstance(rule, BeliefRule)
                chosen = [of_value[stated_by(rule)[0].span.text]] if single else marks
                texts = map(probability, values)
                edits += (Edit(mark.span, new) for mark, new in zip(chosen, texts, strict=True))
            else:
                edits += _arrow_edits(rule, values[0], token_list)
    return apply(text, edits)


def _alternatives(block: Block, marks: list[Token]) -> dict[str, Token]:
    """For a belief choice or a fact, the probability before each literal, by its text."""
    statements = parse(block.text).statements if marks else ()
    conclusions = (one for s in statements for one in stated_by(s))
    return {one.span.text: mark for one, mark in zip(conclusions, marks, strict=False)}


def _arrow_edits(rule: Rule, value: float, token_list: list[Token]) -> list[Edit]:
    at = next(index for index, token in enumerate(token_list) if token.type == "ARROW")
    arrow = token_list[at]
    opener = "DASH" if isinstance(rule, BeliefRule) else "COMMA"
    if [token.type for token in token_list[max(at - 2, 0) : at]] == [opener, "NUMBER"]:
        return [Edit(token_list[at - 1].span, probability(value))]
    if value == 1:
        return []
    lead = "," if opener == "COMMA" else "-" if arrow.text == "->" else " -"
    return [Edit(arrow.span, f"{lead}{probability(value)}->")]
