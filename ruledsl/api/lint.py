"""`lint`, on a knowledge base, or on a file that may not load."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from attrs import evolve

from ruledsl.data.options import DEFAULT_READING, ReadOptions
from ruledsl.diagnostics import NOWHERE, Diagnostic, RuleError, Span
from ruledsl.display.result import Result
from ruledsl.files.rules import Disk, read_text
from ruledsl.program.build import check
from ruledsl.syntax.parser import collector_paused, parse_interned

if TYPE_CHECKING:
    from ruledsl.data.table import Table
    from ruledsl.display.parts import Part
    from ruledsl.files.config import Config
    from ruledsl.limits import Limits
    from ruledsl.lint.context import StatementCache
    from ruledsl.lint.runner import Problem
    from ruledsl.program.includes import Readers
    from ruledsl.program.model import Program
    from ruledsl.syntax.parser import Document
    from ruledsl.syntax.tree import Load


_SETTLED_BY_OPTIONS = ("ambiguous-number", "ambiguous-date", "encoding")
MOST_CAUTIONS = 10  # more would push the answer off the screen


class LintReport(Result):
    """What `lint` found: a sequence of diagnostics, which is empty if all is well."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = tuple(diagnostics)

    def __iter__(self) -> Iterator[Diagnostic]:
        return iter(self.diagnostics)

    def __len__(self) -> int:
        return len(self.diagnostics)

    def __getitem__(self, index: int) -> Diagnostic:
        return self.diagnostics[index]

    def __repr__(self) -> str:
        return f"<Report: {', '.join(d.code for d in self.diagnostics) or 'no problems'}>"

    def parts(self) -> Iterable[Part]:
        return [str(diagnostic) for diagnostic in self.diagnostics] or ["No problems found."]

    def to_json(self) -> list[dict[str, Any]]:
        from ruledsl.lint.reports import as_json

        return as_json(self.diagnostics)


def lint_program(program: Program, path: str, source: str | None, config: Config) -> LintReport:
    problems = _problems(program, path, partial(_text_of, program, path, source), config)
    return LintReport(problem.diagnostic for problem in problems)


def cautions(
    program: Program, path: str, source: str | None, observed: Collection[str]
) -> tuple[Diagnostic, ...]:
    """The warnings of `lint` that point to a silently wrong answer."""
    from ruledsl.lint.checks.table import CHECKS
    from ruledsl.lint.runner import run

    names = [name for name, check in CHECKS.items() if check.caution]
    problems = run(
        program,
        path,
        partial(_text_of, program, path, source),
        names,
        cautions_only=True,
        observed=observed,
    )
    if not problems:  # most runs need not look for a configuration
        return ()
    try:
        chosen, warnings = _enabled(load_config(path)), []
    except RuleError as error:
        chosen, warnings = names, [evolve(d, severity="warning") for d in error.diagnostics]
    warnings += (diagnostic for diagnostic, _ in problems if diagnostic.code in chosen)
    if (more := len(warnings) - MOST_CAUTIONS) > 1:
        rest = f"there are {more:,} more warnings", NOWHERE, "`ruledsl lint` shows them all"
        return *warnings[:MOST_CAUTIONS], Diagnostic("lint", *rest, "warning")
    return tuple(warnings)


def _text_of(program: Program, root: str, source: str | None, path: str) -> str:
    """A file's text, for its comments. Typed input is rebuilt from its statements."""
    if path == root and source is not None:
        return source
    if text := _saved_text(path):
        return text
    blocks = {s.span.block.line: s.span.block for s in program.statements if s.span.path == path}
    lines: list[str] = []
    for line, block in sorted(blocks.items()):
        lines += [""] * (line - 1 - len(lines)) + block.text.split("\n")
    return "\n".join(lines)


class RedactingDisk(Disk):
    """Reports a faulty table without quoting it, since an untrusted file may `load` any path."""

    def table(self, load: Load) -> Table:
        try:
            return super().table(load)
        except RuleError as error:
            fault = error.diagnostics[0]
            if fault.span == load.span or fault.code == "config":
                raise
            place = Span.at(fault.span.path, fault.span.line)
            hint = "lint never quotes a table; any command that runs the file gives the details"
            if fault.code in _SETTLED_BY_OPTIONS:  # their hints are fixed texts
                hint = f"{fault.hint}; ruledsl.toml can hold the setting"
            elif fault.code == "other-sheets":
                hint = fault.hint
            message, related = "this table cannot be loaded", ((load.span, "loaded here"),)
            raise RuleError(Diagnostic(fault.code, message, place, hint, related=related)) from None


def load_config(path: str) -> Config:
    from ruledsl.files.config import config_for
    from ruledsl.lint.checks.table import CHECKS

    return config_for(path or "-", CHECKS)


def with_overrides(
    config: Config, select: Sequence[str], ignore: Sequence[str], hints: bool
) -> Config:
    """The configuration, overridden by the options of one call."""
    from ruledsl.lint.checks.table import CHECKS, suggestion

    for name in (*select, *ignore):
        if name not in CHECKS:
            message = f"there is no check {name}"
            raise RuleError(Diagnostic("unknown-check", message, hint=suggestion(name)))
    if select:
        config = config._replace(select=tuple(select), ignore=())
    return config._replace(ignore=(*config.ignore, *ignore), hints=config.hints or hints)


def lint_document(
    document: Document,
    config: Config,
    limits: Limits | None = None,
    readers: Readers | None = None,
    cache: StatementCache | None = None,
) -> tuple[Program, list[Problem]]:
    """The program of a file's valid statements, with its load errors and lint findings."""
    program, faults = check(document.statements, readers or RedactingDisk(), limits)

    def texts(path: str) -> str:
        return document.text if path == document.path else _saved_text(path)

    faults = [*document.diagnostics, *faults]
    return program, _problems(program, document.path, texts, config, faults, cache)


@collector_paused()
def lint_text(
    text: str,
    path: str,
    config: Config,
    fix: bool,
    limits: Limits,
    reading: ReadOptions = DEFAULT_READING,
) -> tuple[list[Problem], set[str], str]:
    """The problems left after any safe fixes, the files that were read, and the fixed text."""
    from ruledsl.lint.runner import apply_safe_fixes

    document = parse_interned(text, path, limits)
    while True:
        program, problems = lint_document(document, config, limits, RedactingDisk(reading))
        if not fix or (text := apply_safe_fixes(document, problems)) == document.text:
            return problems, {s.span.block.path for s in program.statements}, document.text
        document = parse_interned(text, path, limits)


def _problems(
    program: Program,
    path: str,
    texts: Callable[[str], str],
    config: Config,
    faults: Sequence[Diagnostic] = (),
    cache: StatementCache | None = None,
) -> list[Problem]:
    from ruledsl.lint.checks.table import CHECKS
    from ruledsl.lint.runner import run

    names = _enabled(config)
    # A hint-level check that is selected by name is shown even without --hints.
    hints = names if config.hints else [n for n in config.select if CHECKS[n].severity == "hint"]
    return run(program, path, texts, names, hints, faults, cache)


def _enabled(config: Config) -> Collection[str]:
    from ruledsl.lint.checks.table import CHECKS

    return {*(config.select or CHECKS)} - {*config.ignore}


def _saved_text(path: str) -> str:
    from ruledsl.files.rules import is_rule_file

    try:
        return read_text(path) if is_rule_file(path) else ""
    except RuleError:
        return ""
