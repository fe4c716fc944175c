"""What every method of a knowledge base starts from."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Self
from warnings import warn

from attrs import evolve, frozen

from ruledsl.api.usage import OptionError
from ruledsl.display.parts import Part, Result
from ruledsl.files.rules import seen_from
from ruledsl.program.asking import strangers
from ruledsl.program.build import with_facts
from ruledsl.program.model import Program
from ruledsl.syntax.diagnostics import Diagnostic
from ruledsl.syntax.edits import Edit, apply
from ruledsl.syntax.parser import parse, parse_fact
from ruledsl.syntax.printer import show_file
from ruledsl.syntax.tree import Include, Load, Statement

Texts = str | Iterable[str] | None


def each(texts: Texts) -> tuple[str, ...]:
    """One text or several, as a tuple."""
    if isinstance(texts, Mapping):  # its keys alone would be read, and as true
        hint = 'write them as in a file: ["~Bird", "0.2: Fever", "Color = red"]'
        raise OptionError("expected a text or a list of texts, not a mapping", hint)
    return (texts,) if isinstance(texts, str) else tuple(() if texts is None else texts)


@frozen(eq=False, repr=False)
class Base(Result):
    program: Program
    source: str | None = None
    """The text that it was read from or is to be saved as, comments and all."""
    path: str = ""
    warnings: tuple[Diagnostic, ...] = ()
    """What was noticed in making it: notes from learning, or given names that no rule mentions."""
    named_files: tuple[str, ...] = ()
    """The files that its `include` and `load` lines led to."""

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

    def _assuming(self, facts: Texts) -> Self:
        """`given`, for one call. The caller never sees this base, so its warnings are issued."""
        base = self.given(facts)
        for diagnostic in base.warnings[len(self.warnings) :]:
            warn(str(diagnostic), stacklevel=3)
        return base

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the base as a file, leaving either the old file or the whole new one."""
        from ruledsl.files.atomic import write_text

        write_text(path, self.to_text(os.path.dirname(path)))

    def to_text(self, folder: str | None = None) -> str:
        """The base as a `.rules` file. With a `folder`, other files are named from there."""

        def moved(line: Statement) -> Statement:
            if folder is not None and isinstance(line, Include | Load):
                return seen_from(folder, line)
            return line

        if self.source is None:
            return show_file(map(moved, self.statements))
        if folder is None:
            return self.source
        lines = parse(self.source, self.path, self.program.limits).statements
        return apply(
            self.source, (Edit(s.span, str(new)) for s in lines if (new := moved(s)) is not s)
        )

    def parts(self) -> Iterable[Part]:
        return self.to_text().expandtabs(4).splitlines()

    def __repr__(self) -> str:
        rules = len(self.program.belief_rules) + len(self.program.action_rules)
        return f"<KnowledgeBase: {rules} rules, {len(self.program.facts)} facts>"
