"""The commands that check source files: `lint` and `fmt`."""

import json
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TextIO

import click

from ruledsl.api.lint import lint_text, load_config, with_overrides
from ruledsl.data.options import ReadOptions
from ruledsl.diagnostics import Diagnostic, RuleError, Span, draw, plural, printable
from ruledsl.display.colours import paint
from ruledsl.files.config import Config
from ruledsl.files.rules import (
    STANDARD_INPUT,
    SUFFIX,
    is_rule_file,
    read_text,
    rule_files,
    with_line_ends_of,
)
from ruledsl.limits import Limits
from ruledsl.lint.checks.table import CHECKS, suggestion
from ruledsl.lint.runner import Problem
from ruledsl.shell import options
from ruledsl.shell.output import styled, warn, write

_paths = click.argument("paths", nargs=-1, metavar="[PATH]...", callback=options.globbed)
_stdin_filename = click.option(
    "--stdin-filename",
    default="<stdin>",
    metavar="PATH",
    help="The name of what is read from standard input, for messages, includes and settings.",
)


class RuleFile(NamedTuple):
    path: str
    text: str
    config: Config
    piped: bool

    def save(self, text: str) -> None:
        """Replaces the file in one step, keeping its kind of line ends."""
        from ruledsl.files.atomic import write_text

        write_text(self.path, with_line_ends_of(self.path, text))


def _rule_files(
    named: Sequence[str], piped_name: str, refuse: Callable[[Sequence[Diagnostic]], None]
) -> Iterator[RuleFile]:
    """Each file once. One that cannot be read goes to `refuse`, and the others still follow."""
    configs: dict[str, Config] = {}
    seen = set()
    for path, itself in rule_files(named or ["."]):
        piped = path == STANDARD_INPUT
        name = piped_name if piped else path
        if (folder := os.path.dirname(name)) not in configs:
            configs[folder] = load_config(name)
        if os.path.realpath(name) in seen or (not itself and configs[folder].excludes(name)):
            continue
        seen.add(os.path.realpath(name))
        try:
            if not piped and os.path.exists(path) and not is_rule_file(path):
                hint = "if it holds rules, rename it, or pass it on standard input with -"
                raise RuleError(Diagnostic("file", f"not a {SUFFIX} file", Span.at(path), hint))
            text = read_text(path)
        except RuleError as error:
            refuse(error.diagnostics)
        else:
            yield RuleFile(name, text, configs[folder], piped)


def _names(ctx: click.Context, param: click.Parameter, values: Iterable[str]) -> list[str]:
    names = [name for value in values for name in value.replace(",", " ").split()]
    for name in names:
        if name not in CHECKS:
            raise click.BadParameter(f"there is no check {name!r}; {suggestion(name)}")
    return names


_CHECK_NAMES: dict[str, Any] = {"multiple": True, "metavar": "NAME", "callback": _names}


@click.command()
@_paths
@click.option("--fix", is_flag=True, help="Make the fixes that keep the meaning.")
@click.option(
    "--format", "form", type=click.Choice(["text", "json", "sarif", "github"]), default="text"
)
@click.option("--hints", is_flag=True, help="Also show advice that is often safe to ignore.")
@click.option("--select", help="Run only these checks.", **_CHECK_NAMES)
@click.option("--ignore", help="Leave out these checks.", **_CHECK_NAMES)
@click.option("--explain", help="Print a check's entry, and stop.", **_CHECK_NAMES)
@click.option("--list", "listing", is_flag=True, help="List the checks, and stop.")
@_stdin_filename
@options.limit
@options.reading
def lint(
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
    reading: ReadOptions,
) -> None:
    """Find slips and silently wrong answers in files, in folders, or in standard input (-)."""
    if explain or listing:
        return _describe(explain)
    unread: list[Diagnostic] = []
    by_file: dict[str, list[Problem]] = {}
    included: set[str] = set()
    stream = sys.stdout
    for source in _rule_files(paths, stdin_filename, unread.extend):
        config = with_overrides(source.config, select, ignore, hints)
        identity = os.path.realpath(source.path)
        by_file[identity], files, text = lint_text(
            source.text, source.path, config, fix, limits, reading
        )
        if identity not in included:  # of two files that include each other, one is the root
            included |= {os.path.realpath(file) for file in files} - {identity}
        if fix and source.piped:
            write(text, None)
            stream = sys.stderr
        elif text != source.text:
            source.save(text)
    problems = _distinct(_in_context(by_file, included))
    warn(unread)
    shown = [problem.diagnostic for problem in problems]
    _print(shown if form == "text" else unread + shown, form, stream)
    if form == "text" and not unread and (problems or not by_file or sys.stderr.isatty()):
        sys.stderr.write(_summary(problems, len(by_file), fix, hints) + "\n")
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


def _in_context(by_file: dict[str, list[Problem]], included: set[str]) -> Iterable[Problem]:
    """Drops the findings of whole-program checks on a file that another one includes."""
    for identity, problems in by_file.items():
        for problem in problems:
            check = CHECKS.get(problem.diagnostic.code)
            if not (identity in included and check and check.whole):
                yield problem


def _distinct(problems: Iterable[Problem]) -> list[Problem]:
    """A file that several others include is reported once."""
    identities: dict[str, str] = {}
    by_place: dict[object, Problem] = {}
    for problem in problems:
        d = problem.diagnostic
        if d.span.path not in identities:
            identities[d.span.path] = os.path.realpath(d.span.path)
        by_place.setdefault(
            (identities[d.span.path], d.span.line, d.span.column, d.code, d.message), problem
        )
    return list(by_place.values())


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
    tally = ", ".join(plural(count, severity) for severity, count in counts.most_common())
    fixable = sum(problem.fixable for problem in problems)
    advice = f"; --fix mends {fixable:,}" if fixable and not (fixed or counts["error"]) else ""
    if files and not (problems or hints):
        advice = "; --hints may have advice"
    return f"{tally or 'No problems'} in {plural(files, 'file')}{advice}."


@click.command()
@_paths
@click.option("--check", is_flag=True, help="Change nothing; list the files that would change.")
@click.option("--diff", is_flag=True, help="Change nothing; show what would change.")
@_stdin_filename
@options.limit
def fmt(paths: Sequence[str], check: bool, diff: bool, stdin_filename: str, limits: Limits) -> None:
    """Format files, folders, or standard input (-), in the one style."""
    from ruledsl.syntax.formatter import format_text

    faults: list[Diagnostic] = []
    untidy = False
    for source in _rule_files(paths, stdin_filename, faults.extend):
        try:
            text = format_text(source.text, source.path, source.config.line_length, limits)
            changed = text != source.text
            if diff:
                sys.stdout.writelines(_diff(source, text))
            elif check:
                write(f"would reformat {printable(source.path)}\n" * changed, None)
            elif source.piped:
                write(text, None)
            elif changed:
                source.save(text)
                sys.stderr.write(f"reformatted {printable(source.path)}\n")
            untidy |= changed and (check or diff)
        except RuleError as error:
            faults += error.diagnostics
    warn(faults)
    if faults or untidy:
        raise click.exceptions.Exit(1)


def _diff(source: RuleFile, text: str) -> Iterator[str]:
    from difflib import unified_diff
    from io import StringIO

    old, new = (StringIO(version).readlines() for version in (source.text, text))
    terminal, colour = sys.stdout.isatty(), styled(sys.stdout)
    for line in unified_diff(old, new, source.path, source.path):
        shown = line.removesuffix("\n")
        shown = printable(shown.expandtabs()) if terminal else shown
        role = {"+": "good", "-": "error", "@": "hint"}.get(line[0], "plain")
        yield (paint(shown, role) if colour else shown) + "\n"
        if not line.endswith("\n"):
            yield "\\ No newline at end of file\n"
