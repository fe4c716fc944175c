"""Runs the checks on a program."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from ruledsl.lint.checks.table import CHECKS, UNUSED_SUPPRESSION
from ruledsl.lint.context import LintContext, StatementCache
from ruledsl.lint.findings import Finding, Fix
from ruledsl.lint.suppressions import Suppressions
from ruledsl.program.model import Program
from ruledsl.syntax import edits
from ruledsl.syntax.diagnostics import Diagnostic, LimitError, Span, in_order
from ruledsl.syntax.parser import Document, collector_paused

Texts = Callable[[str], str]
"""Gives the text of one of the program's files, for its comments."""


class Problem(NamedTuple):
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
    memory: StatementCache | None = None,
) -> list[Problem]:
    """The `faults`, and what the checks `names` find. Those among `hints` give hints too."""
    comments = cache(lambda file: Suppressions(texts(file), file))
    # To tell whether a suppression is needed, its check must run in full.
    judged = comments(path).names if UNUSED_SUPPRESSION in names and not faults else set()
    survey = LintContext(program, path, faults, memory)
    ran = [
        name
        for name, check in CHECKS.items()
        if name in names
        and not (faults and check.whole)
        and (check.severity != "hint" or name in hints or name in judged)
    ]
    found: dict[Diagnostic, Fix | None] = dict.fromkeys(faults)
    misspelt: set[tuple[object, int]] = set()
    for name in ran:
        survey.hints = name in hints or name in judged
        if name == UNUSED_SUPPRESSION:
            findings: Iterable[Finding] = comments(path).unused(set(ran) - {name})
        else:
            findings = _within_limits(CHECKS[name].find(survey))
        for finding in findings:
            places: list[Span] = [finding.span, *(span for span, _ in finding.related)]
            if [span for span in places if comments(span.path).silence(name, span)]:
                continue
            if name == "similar-name" and not finding.mild:
                misspelt.add(finding.span[:2])
            elif name == "unsupplied-condition" and finding.span[:2] in misspelt:
                continue  # one slip, one message
            diagnostic = _diagnostic(name, finding)
            if diagnostic.severity != "hint" or name in hints:
                found[diagnostic] = finding.fix
    return [Problem(diagnostic, found[diagnostic]) for diagnostic in in_order(found)]


def apply_safe_fixes(document: Document, problems: Sequence[Problem]) -> str:
    """The text after one round of safe fixes. A file with errors has no meaning to keep."""
    if any(problem.diagnostic.severity == "error" for problem in problems):
        return document.text
    fixes = (p.fix for p in problems if p.fixable and p.diagnostic.span.path == document.path)
    return edits.apply(document.text, [edit for fix in fixes if fix for edit in fix.edits])


def _within_limits(findings: Iterable[Finding]) -> Iterator[Finding]:
    """A check stops at rules too tangled to compare; running them gives the refusal."""
    try:
        yield from findings
    except LimitError:
        return


def _diagnostic(name: str, finding: Finding) -> Diagnostic:
    severity = "hint" if finding.mild else CHECKS[name].severity
    return Diagnostic(name, finding.message, finding.span, finding.hint, severity, finding.related)
