"""`listing`: the numbered statements of a knowledge base."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from attrs import frozen

from ruledsl.api.arguments import refusal
from ruledsl.api.draft import Draft
from ruledsl.diagnostics import Block, did_you_mean
from ruledsl.display.parts import Cell, Grid, Part, Styled
from ruledsl.display.result import Result
from ruledsl.syntax.constants import constant
from ruledsl.syntax.lexer import tokens
from ruledsl.syntax.tree import (
    Statement,
)

if TYPE_CHECKING:
    pass


@frozen(eq=False)
class Listing(Result):
    """Pairs of a number and a statement. A statement from an included file has no number."""

    rows: Sequence[tuple[int | None, Statement]]

    def __iter__(self) -> Iterator[tuple[int | None, Statement]]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def parts(self) -> Iterable[Part]:
        rows: list[tuple[Cell, ...]] = [
            (number or "", str(s), Styled("" if number else s.span.path, "quiet"))
            for number, s in self.rows
        ]
        yield Grid(("number", "statement", "file"), rows, labelled=False)
        if not rows:
            yield Styled("There are no statements yet.", "quiet")


def list_statements(draft: Draft, name: str) -> Listing:
    """The statements that mention every name in `name`."""
    rows = [*enumerate(draft.statements, 1), *((None, s) for s in draft.included)]
    if not name:
        return Listing(rows)
    wanted = _names_in(Block("", 1, name), statement=False)
    mentioned = [_names_in(statement.span.block, statement=True) for _, statement in rows]
    mentioning = [
        row for row, names in zip(rows, mentioned, strict=True) if wanted and wanted <= names
    ]
    if not mentioning:
        hint = did_you_mean(name, sorted(set().union(*mentioned)))
        raise refusal(f"nothing mentions {name}", hint)
    return Listing(mentioning)


def _names_in(block: Block, statement: bool) -> set[str]:
    lexed = tokens(block, statement=statement)
    kinds = "NAME", "STRING", "NUMBER"
    return {str(constant(token.text.strip('"'))) for token in lexed if token.type in kinds}
