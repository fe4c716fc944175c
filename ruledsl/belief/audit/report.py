"""What an audit finds, and how it is shown."""

from collections.abc import Iterable, Iterator
from typing import Any

from attrs import field, frozen
from attrs.converters import optional

from ruledsl.belief.audit.exceptions import Proposal
from ruledsl.belief.audit.paths import Path
from ruledsl.display.parts import Cell, Grid, Part, Result, Styled, number
from ruledsl.program.model import Program
from ruledsl.syntax.diagnostics import Diagnostic
from ruledsl.syntax.tree import BeliefRule


def _rounded(figure: float) -> float:
    """Without the rounding error that would put T above a bound that it attains."""
    return round(figure, 12)


@frozen
class RuleAudit:
    """One rule's figures. None stands where no row has its conditions."""

    rule: BeliefRule
    rows: int
    frequency: float | None = field(converter=optional(_rounded))
    updated: float | None = field(converter=optional(_rounded))
    path: Path
    markov_gap: float | None = field(converter=optional(_rounded))
    """How far eq. 8 is from holding along the path: 0 if it holds."""
    j: float = field(converter=_rounded)
    error: float = field(converter=_rounded)
    """T of eq. 16."""
    bound: float = field(converter=_rounded)
    misleads: float = field(converter=_rounded)
    """T for the stated probability, on the rows where no more specific rule takes over."""
    proposal: Proposal | None


@frozen(repr=False)
class Audit(Result):
    """The rules that mislead most come first."""

    program: Program
    rules: tuple[RuleAudit, ...]
    rows: int
    given: tuple[str, ...]
    warnings: tuple[Diagnostic, ...]

    def __repr__(self) -> str:
        return f"<Audit: {len(self.rules)} rules, {self.rows} rows>"

    def parts(self) -> Iterable[Part]:
        given = f", given {'; '.join(self.given)}" if self.given else ""
        yield Styled(f"The rules beside {self.rows:,} rows{given}; most misleading first", "title")
        lines = [dict(self._cells(entry)) for entry in self.rules]
        yield Grid(tuple(lines[0]), [tuple(line.values()) for line in lines])
        if cuts := list(self._cuts()):
            yield ""
            yield Styled("More specific rules that would cut the error", "title")
            yield Grid(("line", "rows", "misleads", "then", "add"), cuts)

    def _cells(self, entry: RuleAudit) -> Iterator[tuple[str, Cell]]:
        yield "line", entry.rule.span.line
        yield "rows", entry.rows
        yield "stated", number(entry.rule.probability)
        yield "frequency", _figure(entry.frequency)
        if self.given:
            yield "updated", _figure(entry.updated)
            yield "path", entry.path
            yield "eq. 8 gap", _figure(entry.markov_gap)
        yield "J", _figure(entry.j)
        yield "T", _figure(entry.error)
        yield "bound", _figure(entry.bound)
        yield "misleads", _figure(entry.misleads)
        yield "rule", self.program.show(entry.rule)

    def _cuts(self) -> Iterator[tuple[Cell, ...]]:
        for entry in self.rules:
            if cut := entry.proposal:
                errors = _figure(entry.misleads), _figure(cut.error)
                yield entry.rule.span.line, cut.rows, *errors, self.program.show(cut.rule)

    def to_json(self) -> dict[str, Any]:
        rules = list(map(self._record, self.rules))
        return {"rows": self.rows, "given": list(self.given), "rules": rules}

    def _record(self, entry: RuleAudit) -> dict[str, Any]:
        cut = entry.proposal
        return {
            "rule": self.program.show(entry.rule),
            "file": entry.rule.span.path,
            "line": entry.rule.span.line,
            "rows": entry.rows,
            "stated": entry.rule.probability,
            "frequency": entry.frequency,
            "updated": entry.updated,
            "path": entry.path,
            "markov_gap": entry.markov_gap,
            "j": entry.j,
            "error": entry.error,
            "bound": entry.bound,
            "misleads": entry.misleads,
            "proposal": cut
            and {"rule": self.program.show(cut.rule), "rows": cut.rows, "misleads": cut.error},
        }


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"
