"""What every method of a knowledge base starts from."""

from __future__ import annotations

from collections.abc import Iterable
from os import PathLike
from typing import Self

from attrs import evolve, frozen

from ruledsl.display.parts import Part, Result
from ruledsl.program.asking import strangers
from ruledsl.program.build import with_facts
from ruledsl.program.model import Program
from ruledsl.syntax.diagnostics import Diagnostic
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
    warnings: tuple[Diagnostic, ...] = ()
    """What was noticed in making it: notes from learning, or given names that no rule mentions."""

    @property
    def statements(self) -> tuple[Statement, ...]:
        return self.program.statements

    def given(self, facts: Texts) -> Self:
        """The same rules with these facts in place of the earlier ones on their variables."""
        parsed = [parse_fact(text, "--given") for text in each(facts)]
        if not parsed:
            return self
        changed = evolve(self, program=with_facts(self.program, parsed), source=None)
        return changed.warning(strangers(self.program, parsed))

    def warning(self, diagnostics: Iterable[Diagnostic]) -> Self:
        """The same, with these added to its `warnings`."""
        return evolve(self, warnings=(*self.warnings, *diagnostics))

    def save(self, path: str | PathLike[str]) -> None:
        """Writes `to_text()`, leaving either the old file or the whole new one."""
        from ruledsl.files.atomic import write_text

        write_text(path, self.to_text())

    def to_text(self) -> str:
        """The knowledge base as a `.rules` file."""
        return show_file(self.statements) if self.source is None else self.source

    def parts(self) -> Iterable[Part]:
        return self.to_text().expandtabs(4).splitlines()

    def __repr__(self) -> str:
        rules = len(self.program.belief_rules) + len(self.program.action_rules)
        return f"<KnowledgeBase: {rules} rules, {len(self.program.facts)} facts>"
