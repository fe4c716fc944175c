"""`include` lines, and the readers through which a program reaches other files."""

from collections.abc import Iterable, Mapping
from typing import Any, Protocol

from ruledsl.data.options import ReadOptions
from ruledsl.data.table import Table
from ruledsl.diagnostics import Diagnostic, RuleError, Span
from ruledsl.limits import Limits
from ruledsl.syntax.parser import Document
from ruledsl.syntax.tree import Include, Load, Statement


class Readers(Protocol):
    """A path is relative to the file that names it. A fault is raised as a RuleError."""

    reading: ReadOptions
    stand_ins: Mapping[str, Any]

    def identity(self, path: str) -> str:
        """The same text for every spelling of one file's path."""

    def rules(self, include: Include) -> tuple[str, str]:
        """The path and text of the file."""

    def parse(self, text: str, path: str, limits: Limits) -> Document:
        """An editor may reuse what it parsed before."""

    def table(self, load: Load) -> Table: ...

    def locate(self, load: Load, table: Table, row: int) -> Span: ...


def expand(
    statements: Iterable[Statement], readers: Readers, limits: Limits, faults: list[Diagnostic]
) -> list[Statement]:
    """The statements, with each included file's in place of the first line that names it."""
    statements = list(statements)
    if not any(isinstance(statement, Include) for statement in statements):
        return statements
    seen = {readers.identity(path) for path in {s.span.path for s in statements}}
    expanded = []
    open_files = [iter(statements)]
    while open_files:
        statement = next(open_files[-1], None)
        if statement is None:
            open_files.pop()
        elif not isinstance(statement, Include):
            expanded.append(statement)
        else:
            try:
                if len(open_files) > limits.include_depth:
                    raise limits.refusal(
                        "include_depth", "includes are nested too deeply", statement.span
                    )
                path, text = readers.rules(statement)
            except RuleError as error:
                faults += error.diagnostics
                continue
            if (identity := readers.identity(path)) not in seen:
                seen.add(identity)
                document = readers.parse(text, path, limits)
                faults += document.diagnostics
                open_files.append(iter(document.statements))
    return expanded
