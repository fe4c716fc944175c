"""Suppression comments: `# ruledsl: ignore[name]` and `# ruledsl: ignore-file[name]`."""

import re
from collections.abc import Container, Iterator
from typing import NamedTuple

from ruledsl.diagnostics import Block, Span
from ruledsl.lint.checks.table import CHECKS, suggestion
from ruledsl.lint.findings import Finding, Fix, insertion
from ruledsl.syntax.edits import Edit
from ruledsl.syntax.lexer import blocks, tokens

WHOLE_FILE = 0
NO_STATEMENT = -1

_DIRECTIVE = r"#[ \t]*ruledsl:[ \t]*ignore(-file)?\b(?:[ \t]*\[([^\]#]*)\])?"


class Directive(NamedTuple):
    """`target` is the first line of the statement that it is about."""

    span: Span
    names: tuple[str, ...]
    target: int


class Suppressions:
    """One file's directives, and which of them have been needed."""

    def __init__(self, text: str, path: str) -> None:
        self.directives = list(_directives(text, path)) if "ruledsl:" in text else []
        self._ignored = {(d.target, name) for d in self.directives for name in d.names}
        self._needed: set[tuple[int, str]] = set()

    @property
    def names(self) -> set[str]:
        return {name for _, name in self._ignored}

    def silence(self, name: str, span: Span) -> bool:
        """Whether a directive covers this finding. If so, it is marked as needed."""
        matching = self._ignored & {(span.block.line, name), (WHOLE_FILE, name)}
        self._needed |= matching
        return bool(matching)

    def unused(self, ran: Container[str]) -> Iterator[Finding]:
        """Findings for the directives that silenced nothing, among the checks that ran."""
        for directive in self.directives:
            span, names, target = directive
            if not names:
                hint = "name the check: # ruledsl: ignore[similar-name]"
                yield Finding("this comment names no check, so it silences nothing", span, hint)
            for name in names:
                if name not in CHECKS:
                    yield Finding(f"there is no check {name}", span, suggestion(name))
            unneeded = [
                name for name in names if name in ran and (target, name) not in self._needed
            ]
            if unneeded:
                fix = Fix("Remove the suppression", (_without(directive, unneeded),), safe=True)
                message = f"there is no {' or '.join(unneeded)} to ignore here"
                yield Finding(message, span, "remove the suppression", fix=fix)


def ignoring(name: str, span: Span) -> Fix:
    """The fix that adds a suppression comment."""
    comment = insertion(span, len(span.block.text), f"  # ruledsl: ignore[{name}]")
    return Fix(f"Ignore {name} here", (comment,))


def _directives(text: str, path: str) -> Iterator[Directive]:
    lines = text.split("\n")
    statement_lines = {
        block.line + offset: block.line
        for block in blocks(text, path)
        for offset in range(block.text.count("\n") + 1)
    }
    for number, line in enumerate(lines, 1):
        if "ruledsl:" not in line:
            continue
        block = Block(path, number, line)
        words = tokens(block, comments=True)
        if words[-1].type != "COMMENT":
            continue
        below = number
        while (
            below not in statement_lines and lines[below - 1 : below] and lines[below - 1].strip()
        ):
            below += 1
        for match in re.compile(_DIRECTIVE).finditer(line, words[-1].start):
            names = tuple((match[2] or "").replace(",", " ").split())
            target = WHOLE_FILE if match[1] else statement_lines.get(below, NO_STATEMENT)
            yield Directive(Span(block, *match.span()), names, target)


def _without(directive: Directive, unneeded: list[str]) -> Edit:
    block, start, end = directive.span
    if remaining := [name for name in directive.names if name not in unneeded]:
        return Edit(Span(block, block.text.index("[", start) + 1, end - 1), ", ".join(remaining))
    before, after = block.text[:start].rstrip(), block.text[end:].strip()
    if after:  # a reason stays as a comment
        return Edit(directive.span, "#")
    return Edit(Span(block, len(before), len(block.text) + (not before)), "")
