"""What every method of a knowledge base starts from."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Self

from attrs import evolve, frozen

from ruledsl.display.parts import Part, Result
from ruledsl.program.build import with_facts
from ruledsl.program.model import Program
from ruledsl.syntax.parser import parse_fact
from ruledsl.syntax.printer import show_file
from ruledsl.syntax.tree import Statement

Texts = str | Iterable[str]


def each(texts: Texts) -> tuple[str, ...]:
    """One text or several, as a tuple."""
    return (texts,) if isinstance(texts, str) else tuple(texts)


@frozen(eq=False, repr=False)
class Base(Result):
    program: Program
    source: str | None = None
    """The text that it was read from or is to be saved as, comments and all."""
    path: str = ""

    @property
    def statements(self) -> tuple[Statement, ...]:
        return self.program.statements

    def given(self, facts: Texts) -> Self:
        """The same rules with these facts in place of the earlier ones on their variables."""
        parsed = [parse_fact(text, "--given") for text in each(facts)]
        if not parsed:
            return self
        return evolve(self, program=with_facts(self.program, parsed), source=None)

    def to_text(self) -> str:
        """The knowledge base as a `.rules` file."""
        return show_file(self.statements) if self.source is None else self.source

    def parts(self) -> Iterable[Part]:
        return self.to_text().expandtabs(4).splitlines()

    def __repr__(self) -> str:
        rules = len(self.program.belief_rules) + len(self.program.action_rules)
        return f"<KnowledgeBase: {rules} rules, {len(self.program.facts)} facts>"
