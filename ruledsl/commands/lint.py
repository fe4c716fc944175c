"""`ruledsl lint`."""

import json
import os
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

import click

from ruledsl.api.lint import examine, overridden
from ruledsl.commands import options, sources
from ruledsl.commands.output import styled, warn, write
from ruledsl.display.text import paint
from ruledsl.limits import Limits
from ruledsl.lint.checks.table import CHECKS, suggestion
from ruledsl.lint.runner import Problem, apply_safe_fixes
from ruledsl.syntax.diagnostics import Diagnostic, draw, plural
from ruledsl.syntax.parser import collector_paused, parse


def _names(ctx: click.Context, param: click.Parameter, values: Iterable[str]) -> list[str]:
    names = [name for value in values for name in value.replace(",", " ").split()]
    for name in names:
        if name not in CHECKS:
            raise click.BadParameter(f"there is no check {name!r}; {suggestion(name)}")
    return names


_CHECK_NAMES: dict[str, Any] = {"multiple": True, "metavar": "NAME", "callback": _names}


@click.command("lint")
@sources.paths
@click.option("--fix", is_flag=True, help="Make the fixes that keep the meaning.")
@click.option(
    "--format", "form", type=click.Choice(["text", "json", "sarif", "github"]), default="text"
)
@click.option("--hints", is_flag=True, help="Also show advice that is often safe to ignore.")
@click.option("--select", help="Run only these checks.", **_CHECK_NAMES)
@click.option("--ignore", help="Leave out these checks.", **_CHECK_NAMES)
@click.option("--explain", help="Print a check's entry, and stop.", **_CHECK_NAMES)
@click.option("--list", "listing", is_flag=True, help="List the checks, and stop.")
@sources.stdin_filename
@options.limit
def command(
    paths: Sequence[str],
    fix: bool,
    form: str,
    hints: bool,
    select: Sequence[str],
    ignore: Sequence[str],
    explain: Sequence[str],
    listing: bool,
    stdin_filename: str,
    limits: Limits,
) -> None:
    """Find slips and silently wrong answers in files, in folders, or in standard input (-)."""
    if explain or listing:
        return _describe(explain)
    unread: list[Diagnostic] = []
    found: dict[str, list[Problem]] = {}
    included: set[str] = set()
    stream = sys.stdout
    for source in sources.sources(paths, stdin_filename, unread.extend):
        source = source._replace(config=overridden(source.config, select, ignore, hints))
        identity = os.path.realpath(source.path)
        found[identity], files, text = _lint(source, fix, limits)
        if identity not in included:  # of two files that include each other, one is the whole
            included |= {os.path.realpath(file) for file in files} - {identity}
        if fix and source.piped:
            write(text, None)
            stream = sys.stderr
        elif text != source.text:
            source.save(text)
    problems = _distinct(_of_wholes(found, included))
    warn(unread)
    shown = [problem.diagnostic for problem in problems]
    _print(shown if form == "text" else unread + shown, form, stream)
    if form == "text" and not unread and (problems or not found or sys.stderr.isatty()):
        sys.stderr.write(_summary(problems, len(found), fix, hints) + "\n")
    if unread or any(problem.diagnostic.severity != "hint" for problem in problems):
        raise click.exceptions.Exit(1)
    return None


def _describe(names: Sequence[str]) -> None:
    from ruledsl.lint.checks.table import check_docs

    if names:
        write("\n".join(check_docs()[name].text for name in names), None)
        return
    widest = max(map(len, CHECKS))
    rows = ((n, check.severity, check_docs()[n].summary) for n, check in CHECKS.items())
    write((f"{name:{widest}}  {level:7}  {summary}\n" for name, level, summary in rows), None)


@collector_paused()
def _lint(source: sources.Source, fix: bool, limits: Limits) -> tuple[list[Problem], set[str], str]:
    """What is left after any fixes, the files that were read, and the new text."""
    document = parse(source.text, source.path, limits)
    while True:
        program, problems = examine(document, source.config, limits)
        if not fix or (text := apply_safe_fixes(document, problems)) == document.text:
            return problems, {s.span.block.path for s in program.statements}, document.text
        document = parse(text, source.path, limits, earlier=document)


def _of_wholes(found: dict[str, list[Problem]], included: set[str]) -> Iterable[Problem]:
    """What a file lacks is judged in the file that includes it."""
    for identity, problems in found.items():
        for problem in problems:
            check = CHECKS.get(problem.diagnostic.code)
            if not (identity in included and check and check.whole):
                yield problem


def _distinct(problems: Iterable[Problem]) -> list[Problem]:
    """A file that several others include is reported once."""
    identities: dict[str, str] = {}
    kept: dict[object, Problem] = {}
    for problem in problems:
        d = problem.diagnostic
        if d.span.path not in identities:
            identities[d.span.path] = os.path.realpath(d.span.path)
        kept.setdefault(
            (identities[d.span.path], d.span.line, d.span.column, d.code, d.message), problem
        )
    return list(kept.values())


def _print(diagnostics: list[Diagnostic], form: str, stream: TextIO) -> None:
    if form == "text":
        colour = styled(stream)
        stream.writelines((draw(d, paint) if colour else draw(d)) + "\n" for d in diagnostics)
        return
    from ruledsl.lint import reports

    if form == "github":
        stream.writelines(reports.as_github(diagnostics))
    elif form == "json":
        stream.write(json.dumps(reports.as_json(diagnostics)) + "\n")
    else:
        from importlib.metadata import version

        stream.write(json.dumps(reports.as_sarif(diagnostics, version("ruledsl"))) + "\n")


def _summary(problems: list[Problem], files: int, fixed: bool, hints: bool) -> str:
    sys.stdout.flush()
    counts = Counter(problem.diagnostic.severity for problem in problems)
    found = ", ".join(plural(count, severity) for severity, count in counts.most_common())
    fixable = sum(problem.fixable for problem in problems)
    advice = f"; --fix mends {fixable:,}" if fixable and not (fixed or counts["error"]) else ""
    if files and not (problems or hints):
        advice = "; --hints may have advice"
    return f"{found or 'No problems'} in {plural(files, 'file')}{advice}."
