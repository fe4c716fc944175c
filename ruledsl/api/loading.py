"""The functions that make a `KnowledgeBase` from a file, a text or another format."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from os import PathLike
from typing import TYPE_CHECKING, Any

from ruledsl.api.arguments import issue
from ruledsl.api.knowledge import KnowledgeBase, from_text
from ruledsl.belief.options import LEARNED
from ruledsl.data.options import DEFAULT_READING, ReadOptions
from ruledsl.diagnostics import Diagnostic, RuleError, did_you_mean
from ruledsl.files.rules import RecordingDisk, read_text
from ruledsl.limits import Limits
from ruledsl.syntax.tree import Load, Statement

if TYPE_CHECKING:
    from ruledsl.files.tables import TableSource


def parse(
    text: str,
    path: str = "<text>",
    *,
    limits: Limits | None = None,
    reading: ReadOptions = DEFAULT_READING,
    tables: Mapping[str, TableSource] | None = None,
    warn: bool = True,
) -> KnowledgeBase:
    """The knowledge base that a text holds. Files that it names are sought beside `path`.

    `tables` has data frames to read in place of files, by the path that a `load` line gives.
    Its `cautions` are issued as Python warnings, unless `warn` is false.
    """
    kb = from_text(text, path, limits, RecordingDisk(reading, _sheets(tables, reading)))
    loaded = {s.path for s in kb.program.statements if isinstance(s, Load)} if tables else ()
    for name in (name for name in tables or () if name not in loaded):
        hint = did_you_mean(name, loaded, "a key of tables is the path in a load line")
        raise RuleError(Diagnostic("usage", f"no load line names {name}", hint=hint))
    issue(kb.cautions() if warn else ())
    return kb


def _sheets(
    tables: Mapping[str, TableSource] | None, reading: ReadOptions
) -> dict[str, TableSource]:
    """Copies of the frames, which may change later."""
    if not tables:
        return {}
    from ruledsl.files.tables import read_sheet

    return {name: read_sheet(source, reading) for name, source in tables.items()}


def empty(
    limits: Limits | None = None,
    reading: ReadOptions = DEFAULT_READING,
    stand_ins: Mapping[str, Any] | None = None,
) -> KnowledgeBase:
    """A knowledge base with no statements and no file. `stand_ins` are as for `Disk`."""
    from ruledsl.api.draft import Draft

    draft = Draft.empty(limits, reading, stand_ins)
    return KnowledgeBase(draft.program, edited=draft)


def load(
    path: str | PathLike[str],
    *,
    limits: Limits | None = None,
    reading: ReadOptions = DEFAULT_READING,
    tables: Mapping[str, TableSource] | None = None,
    warn: bool = True,
) -> KnowledgeBase:
    """The knowledge base in a `.rules` file. `reading` is for its `load` lines, and for data.

    `tables` and `warn` are as for `parse`.
    """
    text, name = read_text(path), os.fspath(path)
    return parse(text, name, limits=limits, reading=reading, tables=tables, warn=warn)


def import_model(
    path: str | PathLike[str],
    *more: str | PathLike[str],
    limits: Limits | None = None,
    problem: str | None = None,
) -> KnowledgeBase:
    """BIF or ProbLog as belief rules, or a PDDL domain and problem as action rules and facts."""
    from ruledsl.api.formats import imported_text

    text, warnings = imported_text(path, *more, limits=limits or Limits(), problem=problem)
    return parse(text, "<imported>", limits=limits, warn=False).with_warnings(warnings)


def from_statements(
    lines: Iterable[Statement | str],
    path: str = LEARNED,
    *,
    limits: Limits | None = None,
    warnings: Iterable[Diagnostic] = (),
) -> KnowledgeBase:
    """Learned or imported statements, read back from their text so that they have lines."""
    from ruledsl.syntax.formatter import show_file

    return parse(show_file(lines), path, limits=limits, warn=False).with_warnings(warnings)
