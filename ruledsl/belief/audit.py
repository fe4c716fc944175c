"""Smyth and Goodman's error analysis of belief rules, with a table as the joint distribution.

`audit` compares each rule with the table's frequencies, before and after Jeffrey's rule takes in
the facts. Equation numbers are the paper's. An event is a mask over the table's distinct rows; a
rule has the events `e`, its conditions, and `h`, its conclusion.
"""

from __future__ import annotations

import math
import typing
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from attrs import field, frozen
from attrs.converters import optional

from ruledsl.arrays.digraph import distances
from ruledsl.arrays.keys import group
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.belief.bayes.construction import faults
from ruledsl.belief.bayes.exact import jeffrey
from ruledsl.belief.ml.compiled import DIGITS
from ruledsl.belief.tables import columns
from ruledsl.data.j_measure import j_measure
from ruledsl.data.table import UNKNOWN, Column, Table
from ruledsl.diagnostics import Diagnostic, RuleError, Span, did_you_mean
from ruledsl.display.parts import Cell, Grid, Part, Styled, number
from ruledsl.display.result import Result
from ruledsl.program.facts import variables_of
from ruledsl.program.logic import implies, negation, tightest
from ruledsl.program.measurements import with_test_columns
from ruledsl.program.model import Program
from ruledsl.program.specificity import overrides
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import TOLERANCE, Atom, BeliefRule, Condition, Fact, Literal

SHORTLIST = 8  # candidate exceptions that are scored in full

Path = typing.Literal["forward", "backward", "both", "none"]
"""The direction in which evidence passes through a rule."""


def _rounded(figure: float) -> float:
    """Removes the rounding error that would put T above a bound that it attains."""
    return round(figure, DIGITS)


@frozen
class Proposal:
    """A more specific rule, the rows it covers, and the error left once it is added."""

    rule: BeliefRule
    rows: int
    error: float


@frozen
class RuleAudit:
    """One rule's figures. A figure is None if no row meets the rule's conditions."""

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
    """The figures of all rules, with the greatest error first."""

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
        if proposals := list(self._proposals()):
            yield ""
            yield Styled("More specific rules that would cut the error", "title")
            yield Grid(("line", "rows", "misleads", "then", "add"), proposals)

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

    def _proposals(self) -> Iterator[tuple[Cell, ...]]:
        for entry in self.rules:
            if proposal := entry.proposal:
                errors = _figure(entry.misleads), _figure(proposal.error)
                yield entry.rule.span.line, proposal.rows, *errors, self.program.show(proposal.rule)

    def to_json(self) -> dict[str, Any]:
        rules = list(map(self._record, self.rules))
        return {"rows": self.rows, "given": list(self.given), "rules": rules}

    def _record(self, entry: RuleAudit) -> dict[str, Any]:
        proposal = entry.proposal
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
            "proposal": proposal
            and {
                "rule": self.program.show(proposal.rule),
                "rows": proposal.rows,
                "misleads": proposal.error,
            },
        }


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"


def audit(program: Program, table: Table) -> Audit:
    """Audits every belief rule that the table has the columns for."""
    joint = EmpiricalJoint(program, table)
    posterior, cases = joint.posterior()
    about: dict[Atom, dict[BeliefRule, Path]] = defaultdict(dict)
    directions = paths(joint.rules, map(variables_of, joint.facts))
    for rule, path in zip(joint.rules, directions, strict=True):
        about[rule.conclusion.atom][rule] = path
    entries = [
        e for rules in about.values() for e in _audit_variable(rules, joint, posterior, cases)
    ]
    entries.sort(key=lambda entry: (-entry.misleads, entry.rule.span.line))
    given = tuple(map(program.show, joint.facts))
    return Audit(program, tuple(entries), len(table), given, joint.warnings)


def _audit_variable(
    directions: Mapping[BeliefRule, Path],
    joint: EmpiricalJoint,
    posterior: Floats,
    cases: Sequence[Mask],
) -> Iterator[RuleAudit]:
    """Audits the rules about one variable, on the rows where it is known."""
    rules, program = list(directions), joint.program
    known = joint.known(rules[0].conclusion.atom)
    counts = joint.counts * known
    weights = counts / max(counts.sum(), 1)
    applies = [joint.all(rule.conditions) & known for rule in rules]
    context = contexts(applies)
    overriders: list[list[BeliefRule]] = [[] for _ in rules]
    for override in overrides(rules, program.signatures, program.limits):
        overriders[override.general].append(rules[override.specific])
    exceptions = ExceptionSearch(rules, joint, context, weights)

    for rule, e, specific in zip(rules, applies, overriders, strict=True):
        h = joint.all([rule.conclusion])
        j = j_measure(counts @ (h & e), counts @ e, counts @ h, max(counts.sum(), 1))
        yield RuleAudit(
            rule,
            rows=int(counts @ e),
            frequency=conditional(h, e, weights),
            updated=conditional(h, e, posterior),
            path=directions[rule],
            markov_gap=_path_markov_gap(directions[rule], h, e, cases, weights),
            j=float(np.abs(j)),
            error=average_error(h, e, context, weights),
            bound=error_bound(h, e, weights),
            misleads=exceptions.error(rule, exceptions.not_overridden(rule.conditions, specific)),
            proposal=exceptions.best(rule, specific),
        )


def _path_markov_gap(
    path: Path, h: Mask, e: Mask, cases: Sequence[Mask], weights: Floats
) -> float | None:
    """Eq. 8: given the rule's end nearer the evidence, the far end is independent of it."""
    ends = {"backward": [(e, h)], "both": [(h, e), (e, h)]}.get(path, [(h, e)])
    gaps = (markov_gap(far, near, cases, weights) for far, near in ends)
    return max((gap for gap in gaps if gap is not None), default=None)


class EmpiricalJoint:
    """A table's distinct rows with their counts, in which conditions and facts are events.

    `rules` and `facts` are those that the table has the columns for.
    """

    def __init__(self, program: Program, table: Table) -> None:
        self.program, self._table = program, with_test_columns(program, table)
        if not program.belief_rules or not len(table):
            what = "the table has no rows" if program.belief_rules else "there are no belief rules"
            raise RuleError(Diagnostic("audit", f"nothing to audit: {what}", Span.at(table.path)))
        cells, warnings = self._columns()
        first, labels = group(
            [column.codes.astype(np.int32) + 1 for column in cells.values()]
            or [np.zeros(len(table), np.int32)]
        )
        self.counts: Floats = np.bincount(labels).astype(float)
        self._cells = {a: Column(c.name, c.values, c.codes[first]) for a, c in cells.items()}
        self._events: dict[Condition, Mask] = {}

        self.rules = [
            r for r in dict.fromkeys(program.belief_rules) if not self._without_columns(r)
        ]
        self.facts = [fact for fact in program.facts if not self._without_columns(fact)]
        skipped = self._skipped([*program.belief_rules, *self._evidence_facts()])
        if not self.rules:
            raise RuleError(*(Diagnostic(d.code, d.message, d.span, d.hint) for d in skipped))
        self.warnings = (*warnings, *skipped)

    def _columns(self) -> tuple[dict[Atom, Column], list[Diagnostic]]:
        program, table = self.program, self._table
        cells, warnings = columns.evidence(program, table, ())
        for column in table.columns:  # only a fact may mention it
            if (signature := program.signatures.get(column.name)) and not signature.arity:
                cells.setdefault(Atom(column.name), columns.aligned(column, signature))
        uses, present = columns.NameUsage.of(program), {atom.name for atom in cells}
        stated = {atom.name for fact in program.facts for atom in variables_of(fact)}
        known = present | stated | program.defined.keys() | {t.name for t in program.tables}
        plain = [name for name in program.defined if not program.signatures[name].arity]
        if defined := [name for name in plain if uses.behind([name]) <= known]:
            cells |= columns.derived(program, cells, len(table), defined)
        return cells, [warning for warning in warnings if warning.code != "missing-column"]

    def _evidence_facts(self) -> list[Fact]:
        """The facts, less those that only definitions read."""
        read = columns.NameUsage.of(self.program).behind(self.program.defined)
        return [
            f for f in self.program.facts if not read.issuperset(a.name for a in variables_of(f))
        ]

    def _without_columns(self, statement: BeliefRule | Fact) -> list[Condition]:
        if isinstance(statement, Fact):
            return [literal for literal in statement.literals if literal.atom not in self._cells]
        return [
            part
            for part in (*statement.conditions, statement.conclusion)
            if statement.variables or not isinstance(part, Literal) or part.atom not in self._cells
        ]

    def _skipped(self, statements: Iterable[BeliefRule | Fact]) -> list[Diagnostic]:
        """One warning for each missing column, and one for all statements with arguments."""
        warnings: dict[str, Diagnostic] = {}
        for statement in statements:
            for part in self._without_columns(statement):
                ground = isinstance(statement, Fact) or not statement.variables
                if ground and isinstance(part, Literal) and not part.atom.args:
                    name = self.program.show(part.atom)
                    message = f"the table has no column {name}, so what mentions it is left out"
                    hint = did_you_mean(name, (column.name for column in self._table.columns))
                else:
                    name = ""
                    message = "statements with arguments or logical variables are left out"
                    hint = "a table's column is one variable without arguments"
                warnings.setdefault(
                    name, Diagnostic("missing-column", message, part.span, hint, "warning")
                )
        return list(warnings.values())

    def known(self, atom: Atom) -> Mask:
        flags: Mask = self._cells[atom].codes != UNKNOWN
        return flags

    def all(self, conditions: Iterable[Condition]) -> Mask:
        """The rows that pass every condition. An unknown cell passes none."""
        rows = np.ones(len(self.counts), np.bool_)
        for condition in conditions:
            if condition not in self._events:
                assert isinstance(condition, Literal)
                column, value = self._cells[condition.atom], cast(Constant, condition.value)
                self._events[condition] = columns.holds(column, condition.op, value)
            rows &= self._events[condition]
        return rows

    def posterior(self) -> tuple[Floats, list[Mask]]:
        """The rows' probabilities given the facts, and each possible alternative as an event."""
        prior = self.counts / self.counts.sum()
        if not self.facts:
            return prior, []
        sources = list(map(self._evidence, self.facts))
        posterior = jeffrey_update(prior, sources)
        if posterior is None:
            pairs = zip(self.facts, sources, strict=True)
            alone = [fact for fact, source in pairs if jeffrey_update(prior, [source]) is None]
            raise RuleError(self._impossible(alone[:1] or self.facts))
        alternatives = [
            s.alternative == case for s in sources for case in s.probabilities.nonzero()[0]
        ]
        return posterior, alternatives

    def _evidence(self, fact: Fact) -> SoftEvidence:
        """The fact's alternatives, then "none of these"."""
        fits = np.array([self.all(percept.literals) for percept in fact.alternatives])
        if fits.sum(axis=0).max() > 1:
            message = "some rows fit two of this fact's alternatives"
            hint = "Jeffrey's rule needs alternatives that exclude each other"
            raise RuleError(Diagnostic("audit", message, fact.span, hint))
        known = np.all([self.known(atom) for atom in variables_of(fact)], axis=0)
        alternative = np.where(
            fits.any(axis=0), fits.argmax(axis=0), np.where(known, len(fits), -1)
        )
        stated = [percept.probability for percept in fact.alternatives]
        rest = 1 - sum(stated)
        return SoftEvidence(alternative, np.array([*stated, rest * (rest > TOLERANCE)]))

    def _impossible(self, facts: Sequence[Fact]) -> Diagnostic:
        names = faults.listed([self.program.show(fact) for fact in facts])
        message = f"the table's rows cannot bear out the evidence {names}"
        hint = "each case that the evidence gives some probability needs a row"
        return Diagnostic("impossible-evidence", message, facts[0].span, hint)


class SoftEvidence(NamedTuple):
    """A partition of the rows with new probabilities. `alternative[row]` is -1 if unknown."""

    alternative: Ids
    probabilities: Floats


def conditional(h: Mask, e: Mask, weights: Floats) -> float | None:
    """p(h | e), or None if e never happens."""
    given = weights @ e
    return min(float(weights @ (h & e) / given), 1.0) if given > 0 else None


def jeffrey_update(weights: Floats, sources: Sequence[SoftEvidence]) -> Floats | None:
    """The rows' probabilities after Jeffrey's rule (eq. 6), or None if the sources cannot hold."""
    stated = np.concatenate([source.probabilities for source in sources])
    starts = np.cumsum([0, *(len(source.probabilities) for source in sources[:-1])])
    cases = np.stack([source.alternative for source in sources])
    usable = (cases >= 0).all(axis=0) & (weights > 0)
    cases += starts[:, None]
    usable &= (stated[cases] > 0).all(axis=0)
    if not usable.any():
        return None
    cases, prior = cases[:, usable], np.log(weights[usable])

    def reweighted(log_weights: Floats) -> tuple[float, Floats]:
        logs = prior + log_weights[cases, 0].sum(axis=0)
        shares = np.exp(logs - logs.max())
        return logs.max() + math.log(shares.sum()), shares / shares.sum()

    def marginals(log_weights: Floats) -> tuple[Floats, Floats]:
        total, shares = reweighted(log_weights)
        reached = np.bincount(cases.ravel(), np.tile(shares, len(cases)), len(stated))
        return np.array([total]), reached[:, None].astype(float)

    log_weights, holds = jeffrey.reweigh(marginals, stated[:, None])
    posterior = np.zeros(len(weights))
    posterior[usable] = reweighted(log_weights)[1]
    return posterior if holds[0] else None


def markov_gap(far: Mask, near: Mask, cases: Iterable[Mask], weights: Floats) -> float | None:
    """How far eq. 8 is from holding: the most that any of the `cases` moves p(far | near)."""
    plain = conditional(far, near, weights)
    moved = (conditional(far, near & s, weights) for s in cases)
    return max((abs(p - plain) for p in moved if p is not None and plain is not None), default=None)


def contexts(events: Iterable[Mask]) -> Ids:
    """Numbers the combinations of the events: the paper's joint variable O."""
    return group([event.view(np.uint8) for event in events])[1]


def excess(probability: float | Floats, h: Mask, context: Ids, weights: Floats) -> Floats:
    """(probability - p(h | o)) * p(o) for each context o, on the rows where a rule applies."""
    return np.bincount(context, weights * (probability - h)).astype(float)


def average_error(h: Mask, e: Mask, context: Ids, weights: Floats) -> float:
    """T of eq. 16. The weights sum to 1."""
    frequency = conditional(h, e, weights) or 0.0
    return float(excess(frequency, h[e], context[e], weights[e]).clip(min=0).sum())


def error_bound(h: Mask, e: Mask, weights: Floats) -> float:
    """The bound on T of eq. 17."""
    frequency = conditional(h, e, weights) or 0.0
    return frequency * (1 - frequency) * float(weights @ e)


def stated_error(probability: float | Floats, h: Mask, context: Ids, weights: Floats) -> float:
    """T for a stated probability, which may be too high or too low.

    For the frequency, the errors in the two directions are equal, so half their sum is T.
    """
    return float(abs(excess(probability, h, context, weights)).sum() / 2)


def paths(rules: Sequence[BeliefRule], sources: Iterable[Iterable[Atom]]) -> list[Path]:
    """Each rule's direction, by distance from the evidence in the undirected graph of rules.

    It is forward if the conditions are nearer than the conclusion, and backward if further.
    """
    neighbours: dict[Atom, set[Atom]] = defaultdict(set)
    for rule in rules:
        for atom in _condition_atoms(rule):
            neighbours[atom].add(rule.conclusion.atom)
            neighbours[rule.conclusion.atom].add(atom)
    from_sources = [distances(source, neighbours.__getitem__) for source in sources]
    return [_path(rule, from_sources) for rule in rules]


def _condition_atoms(rule: BeliefRule) -> list[Atom]:
    return [condition.atom for condition in rule.conditions if isinstance(condition, Literal)]


def _path(rule: BeliefRule, from_sources: Iterable[Mapping[Atom, int]]) -> Path:
    conditions, conclusion = _condition_atoms(rule), rule.conclusion.atom
    gaps = [
        distance[conclusion] - min(distance[atom] for atom in conditions)
        for distance in from_sources
        if conditions and conclusion in distance
    ]
    if not gaps:
        return "none"
    return "forward" if min(gaps) > 0 else "backward" if max(gaps) < 0 else "both"


class ExceptionSearch:
    """Greedy specialisation: adds to a rule the conditions of other rules about its variable."""

    def __init__(
        self, rules: Sequence[BeliefRule], joint: EmpiricalJoint, context: Ids, weights: Floats
    ) -> None:
        self.joint, self.context, self.weights = joint, context, weights
        whole = [rule.conditions for rule in rules if rule.conditions]
        single = dict.fromkeys(c for body in whole for c in body if isinstance(c, Literal))
        singles = [(one,) for literal in single for one in (literal, self._negation(literal))]
        self._candidates = list(dict.fromkeys([*singles, *whole]))
        self._holds = np.array([joint.all(candidate) for candidate in self._candidates]).T.copy()

    def _negation(self, literal: Literal) -> Literal:
        signature = self.joint.program.signatures[literal.atom.name]
        if literal.op == "=" and signature.closed and len(signature.values) == 2:
            (other,) = (value for value in signature.values if value != literal.value)
            return Literal(literal.atom, "=", other)
        return negation(literal)

    def not_overridden(
        self, conditions: Sequence[Condition], overriders: Sequence[BeliefRule]
    ) -> Mask:
        """The rows where the conditions hold and no overrider applies."""
        rows = self.joint.all(conditions) & (self.weights > 0)
        for overrider in overriders:
            rows &= ~self.joint.all(overrider.conditions)
        return rows

    def error(self, rule: BeliefRule, rows: Mask) -> float:
        h = self.joint.all([rule.conclusion])
        return stated_error(rule.probability, h[rows], self.context[rows], self.weights[rows])

    def best(self, rule: BeliefRule, overriders: Sequence[BeliefRule]) -> Proposal | None:
        """The exception that cuts the error most, among those where the rule overstates most."""
        rows = self.not_overridden(rule.conditions, overriders)
        if not self._candidates or not rows.any():
            return None
        h, weights = self.joint.all([rule.conclusion])[rows], self.weights[rows]
        overstated = weights * (np.average(h, weights=weights) - h)
        gains = np.einsum("r,ro->o", overstated, self._holds[rows])
        shortlist = np.argsort(-gains.round(DIGITS), kind="stable")[:SHORTLIST]
        candidates = (
            self._candidates[candidate] for candidate in shortlist if gains[candidate] > TOLERANCE
        )
        proposals = (self._proposal(rule, rows, candidate, overriders) for candidate in candidates)
        error = self.error(rule, rows)
        return min(
            (proposal for proposal in proposals if proposal.error < error - TOLERANCE),
            key=lambda proposal: (round(proposal.error, DIGITS), len(proposal.rule.conditions)),
            default=None,
        )

    def _proposal(
        self,
        rule: BeliefRule,
        rows: Mask,
        candidate: Sequence[Condition],
        overriders: Sequence[BeliefRule],
    ) -> Proposal:
        conditions = tightest([*rule.conditions, *candidate])
        narrower = [
            overrider
            for overrider in overriders
            if all(any(implies(one, c) for one in overrider.conditions) for c in candidate)
        ]
        covered = self.not_overridden(conditions, narrower)
        frequency = conditional(self.joint.all([rule.conclusion]), covered, self.weights) or 0.0
        exception = BeliefRule(conditions, round(frequency, 4), rule.conclusion)
        error = self.error(exception, covered) + self.error(rule, rows & ~covered)
        return Proposal(exception, int(self.joint.counts @ covered), error)
