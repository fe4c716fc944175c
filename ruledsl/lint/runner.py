"""The lint driver: runs the checks on a program, and applies suppressions and safe fixes."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from ruledsl.diagnostics import Diagnostic, LimitError, Span, in_order
from ruledsl.lint.checks.table import CHECKS, UNUSED_SUPPRESSION
from ruledsl.lint.context import LintContext, StatementCache
from ruledsl.lint.findings import Finding, Fix
from ruledsl.lint.suppressions import Suppressions
from ruledsl.program.model import Program
from ruledsl.syntax import edits
from ruledsl.syntax.parser import Document, collector_paused

Texts = Callable[[str], str]
"""Gives the text of one of the program's files, for its comments."""


class Problem(NamedTuple):
    """A diagnostic, and its fix if there is one."""

    diagnostic: Diagnostic
    fix: Fix | None = None

    @property
    def fixable(self) -> bool:
        return bool(self.fix and self.fix.safe)


@collector_paused()
def run(
    program: Program,
    path: str,
    texts: Texts,
    names: Collection[str] = CHECKS,
    hints: Collection[str] = (),
    faults: Sequence[Diagnostic] = (),
    statement_cache: StatementCache | None = None,
    cautions_only: bool = False,
    observed: Collection[str] = (),
) -> list[Problem]:
    """The `faults`, and the findings of the checks `names`. Those in `hints` also give hints."""
    suppressions = cache(lambda file: Suppressions(texts(file), file))
    # To tell whether a suppression is needed, its check must run in full.
    suppressed = suppressions(path).names if UNUSED_SUPPRESSION in names and not faults else set()
    context = LintContext(
        program, path, faults, statement_cache, {*hints, *suppressed}, observed, cautions_only
    )
    ran = [
        name
        for name, check in CHECKS.items()
        if name in names
        and not (faults and check.whole)
        and (check.severity != "hint" or name in context.hints)
    ]
    fixes_of: dict[Diagnostic, Fix | None] = dict.fromkeys(faults)
    misspelt: set[tuple[object, str]] = set()
    for name in ran:
        if name == UNUSED_SUPPRESSION:
            findings: Iterable[Finding] = suppressions(path).unused(set(ran) - {name})
        else:
            findings = _within_limits(CHECKS[name].find(context))
        for finding in (one for one in findings if one.caution or not cautions_only):
            places: list[Span] = [finding.span, *(span for span, _ in finding.related)]
            # A list, not any(), so that every matching suppression is marked as used.
            if [span for span in places if suppressions(span.path).silence(name, span)]:
                continue
            if name in ("similar-name", "unquantified-variable") and not finding.mild:
                misspelt.add((finding.span.block, finding.span.text))
            elif name == "unsupplied-condition" and _first_word(finding.span) in misspelt:
                continue  # the slip explains it, and has been reported
            diagnostic = _diagnostic(name, finding)
            if diagnostic.severity != "hint" or name in hints:
                fixes_of[diagnostic] = finding.fix
    return [Problem(diagnostic, fixes_of[diagnostic]) for diagnostic in in_order(fixes_of)]


def apply_safe_fixes(document: Document, problems: Sequence[Problem]) -> str:
    """The text after one round of safe fixes. A file with errors is left unchanged."""
    if any(problem.diagnostic.severity == "error" for problem in problems):
        return document.text
    fixes = (p.fix for p in problems if p.fixable and p.diagnostic.span.path == document.path)
    return edits.apply(document.text, [edit for fix in fixes if fix for edit in fix.edits])


def _first_word(span: Span) -> tuple[object, str]:
    return span.block, span.text.partition("(")[0]


def _within_limits(findings: Iterable[Finding]) -> Iterator[Finding]:
    """Ends a check that reaches a limit. Running the file reports that limit."""
    try:
        yield from findings
    except LimitError:
        return


def _diagnostic(name: str, finding: Finding) -> Diagnostic:
    severity = "hint" if finding.mild else CHECKS[name].severity
    return Diagnostic(name, finding.message, finding.span, finding.hint, severity, finding.related)
