"""One part of a net as a Bayesian network, with its hard and soft evidence."""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from itertools import islice

import numpy as np

from ruledsl.arrays.keys import group
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.belief.bayes import elimination, faults
from ruledsl.belief.bayes.cpt import POINT, Cpt, CptFamily, meets_missing, tabulate
from ruledsl.belief.bayes.elimination import TooWide
from ruledsl.belief.bayes.marginals import (
    NetworkEvidence,
    SoftFinding,
    impossible_core,
    posterior_marginals,
)
from ruledsl.belief.bayes.network import ChanceNode, Network
from ruledsl.belief.bayes.parts import Shapes
from ruledsl.belief.net import Net
from ruledsl.data.table import UNKNOWN
from ruledsl.diagnostics import NOWHERE, Diagnostic, Span
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import TOLERANCE, Atom, Literal, Var, passes

PROBE = 200  # the variables tabulated before a part is treated as large


class PartNetwork:
    """`copies` are the variables [part, place] of parts of one shape; the first stands for all.

    Each copy is a row of evidence. If there is only one, the rows are those of the `cells` that a
    table gives. A row is `complete` if it needs no probability that the rules leave open.
    """

    def __init__(
        self, shapes: Shapes, copies: Ids, cells: Mapping[int, Ids] | None = None, cases: int = 1
    ) -> None:
        self.shapes, self.parts, self.net = shapes, shapes.parts, shapes.net
        self._compiled = shapes.parts.compiled
        self.copies = dict(zip(copies[0].tolist(), copies.T, strict=True))
        self.first = copies.item(0)
        self.cells, self.rows = cells or {}, cases * len(copies)
        self.complete: Mask = np.ones(self.rows, np.bool_)
        self.gaps: list[tuple[int, Diagnostic]] = []
        """What is missing, each with the first row that needs it."""
        self.place: dict[int, int] = {}
        """Each variable's position in the network."""
        self.priorless: dict[int, None] = {}
        """The uncertain sources without a base rate."""
        self._variables: list[ChanceNode] = []
        self._known: dict[int, Ids] = {}
        self._findings: dict[int, SoftFinding] = {}
        self._possible: dict[int, Mask] = {}
        self._tables: dict[Hashable, Cpt] = {}
        self._build()
        self.network = Network(tuple(self._variables))

    @property
    def evidence(self) -> NetworkEvidence:
        placed = [_renumbered(f, self.place, self.rows) for f in self._findings.values()]
        return NetworkEvidence(self.rows, self._known, placed)

    def posteriors(self, wanted: Collection[int], rows: Ids) -> tuple[Mask, dict[int, Floats]]:
        """Whether each of these rows is possible, and [row, value] for each wanted variable."""
        places, limit = [self.place[v] for v in wanted], self.net.program.limits.cells
        found = posterior_marginals(self.network, self.evidence.take(rows), places, limit)
        padded = {}
        for variable, place in zip(wanted, places, strict=True):
            padded[variable] = np.zeros((len(rows), len(self.net.values(variable))))
            padded[variable][:, : found.of[place].shape[1]] = found.of[place]
        return found.possible, padded

    def _build(self) -> None:
        self._read_facts()
        for variable in self._order() if self.complete.any() else ():
            self._add(variable)
            if not self.complete.any() and (len(self.gaps) >= faults.SHOWN or self._large):
                return
        for variable in self.priorless if self.complete.any() else ():
            if not self._fact_suffices(variable):
                self._add_gap(np.True_, faults.unassigned(self.net, variable))

    @property
    def _large(self) -> bool:
        return len(self.place) >= PROBE

    def _order(self) -> Iterator[int]:
        """Parents first. A large part is probed for gaps and measured before it is tabulated."""
        order = self.parts.parents_first(self.copies)
        yield from islice(order, PROBE)
        if self._large:
            self._check_width()
        yield from order

    def _check_width(self) -> None:
        """Raises TooWide if even the ancestors of the evidence are too wide."""
        net, parts = self.net, self.parts
        sources = [v for v in self.copies if net.source[v] or v in self.cells]
        relevant = list(parts.parents_first(sources))
        unseen = (v for v in relevant if parts.free[v])
        sizes = {
            v: 2 if net.indicators.binary[v] else max(net.indicators.width.item(v) - 1, 2)
            for v in unseen
        }
        scopes = [(*parts.parents[v].tolist(), *[v] * (v in sizes)) for v in relevant]
        elimination.elimination_order(sizes, scopes, net.program.limits.cells)

    def _read_facts(self) -> None:
        about: dict[int, list[int]] = {}
        for variable in self.copies:
            if self.parts.uncertain[variable]:
                about.setdefault(self.parts.leader.item(variable), []).append(variable)
        for leader, variables in about.items():
            if self.shapes.two_valued[leader]:
                self._findings[leader] = _two_valued_finding(self.net, leader, self.copies[leader])
            elif finding := _stated_finding(self.net, variables):
                self._findings[leader] = finding
            else:
                self._add_gap(np.True_, faults.unassigned(self.net, leader))

    def _add(self, variable: int) -> None:
        family, setting = self._family(variable)
        table, observed = self._table(family), self._observed(variable)
        places = [self.place[parent] for parent in family.parents]
        possible = table.possible
        if self.parts.uncertain[variable]:
            finding = self._findings[self.parts.leader.item(variable)]
            possible = choices(finding, variable).sum(axis=0) > 0
        if table.missing.any() and self.parts.uncertain[variable] and not places:
            self.priorless[variable] = None
        elif table.missing.any():
            self._check(family, table, setting, observed)

        values = self.net.values(variable)
        if values[-1] is None and not self.net.source[variable] and not possible[-1]:
            values = values[:-1]
        self._possible[variable] = possible[: len(values)]
        probabilities = table.probabilities[..., : len(values)]
        if len(family.settings) > 1:
            places.insert(0, self._add_setting(setting, len(family.settings)))
        else:
            probabilities = probabilities[0]
        self.place[variable] = len(self._variables)
        if observed is not None:
            self._known[self.place[variable]] = observed
        atom = self.net.atoms.atom(variable)
        self._variables.append(ChanceNode(atom, values, tuple(places), probabilities))

    def _add_setting(self, setting: Ids, count: int) -> int:
        """Adds a variable that every row knows: which values it gives a CPT's inputs."""
        self._known[len(self._variables)] = setting
        self._variables.append(
            ChanceNode(Atom(""), tuple(range(count)), (), np.full(count, 1 / count))
        )
        return len(self._variables) - 1

    def _family(self, variable: int) -> tuple[CptFamily, Ids]:
        """The variable's family, and each row's setting in it."""
        read = self.net.parents(variable).tolist() if self.cells else []
        inputs = [parent for parent in read if parent in self.cells and not self.parts.free[parent]]
        settings, setting = np.zeros((1, 0), np.intp), np.zeros(self.rows, np.intp)
        if inputs:
            first, setting = group([self.cells[parent] + 1 for parent in inputs])
            settings = np.column_stack([self.cells[parent][first] for parent in inputs])
        parents = self.parts.parents[variable].tolist()
        possible = [self._possible[parent] for parent in parents]
        return CptFamily(variable, inputs, settings, parents, possible), setting

    def _table(self, family: CptFamily) -> Cpt:
        if self.cells or not self._large:
            return tabulate(self._compiled, family)
        key = self.shapes.kind[family.variable], *(flags.tobytes() for flags in family.possible)
        if key not in self._tables:
            self._tables[key] = tabulate(self._compiled, family)
        return self._tables[key]

    def _observed(self, variable: int) -> Ids | None:
        if variable in self.cells:
            return self.cells[variable]
        certain = self.net.certain[self.copies[variable]]
        if certain.max() < 0:
            return None
        same = certain[:, None] == self.net.value_ids(self.net.values(variable))
        return np.broadcast_to(np.where(certain < 0, UNKNOWN, same.argmax(axis=1)), self.rows)

    def _check(self, family: CptFamily, table: Cpt, setting: Ids, observed: Ids | None) -> None:
        known = {i: self.cells[p] for i, p in enumerate(family.parents) if p in self.cells}
        lacking = meets_missing(table, setting, known)
        # A given variable needs no rules in a row that gives all its parents too.
        if observed is not None and len(known) == len(family.parents):
            lacking &= np.min([observed, *known.values()], axis=0) == UNKNOWN
        if lacking.any():
            cells = table.missing.ravel().nonzero()[0]
            in_setting = np.unravel_index(cells, family.shape)[0] == setting[lacking.argmax()]
            self._add_gap(lacking, faults.missing_rows(self._compiled, family, cells[in_setting]))

    def _add_gap(self, rows: Mask | np.bool_, gap: Diagnostic) -> None:
        self.complete &= ~rows
        self.gaps.append((int(rows.argmax()), gap))

    def _fact_suffices(self, variable: int) -> bool:
        """Whether no table tells apart the values that an alternative of its fact leaves open."""
        finding = self._findings[self.parts.leader.item(variable)]
        undecided = [left for left in choices(finding, variable) if left.sum() > 1]
        if not undecided or len(finding.variables) > 1:
            return not undecided
        place = self.place[variable]
        return all(
            np.ptp(child.table.compress(left, axis), axis).max() <= POINT
            for child in self._variables
            for axis, parent in enumerate(child.parents)
            if parent == place
            for left in undecided
        )

    def impossibility(self, row: int, where: Span = NOWHERE) -> Diagnostic:
        """Names the evidence that makes a row impossible, including any folded into the CPTs."""
        net, evidence = self.net, self.evidence.take(np.array([row]))
        core = impossible_core(self.network, evidence, net.program.limits.cells)
        variable_at = {
            place: self.copies[v].take(row, mode="clip") for v, place in self.place.items()
        }
        culprits = [variable_at[place] for place in core if place in variable_at]
        for place in self.network.ancestry(core):
            if place in variable_at and not self.network.variables[place].table.all():
                culprits += (p for p in net.parents(variable_at[place]) if not self.parts.free[p])
        named = []
        for variable in map(int, culprits):
            if variable in self.cells and (code := self.cells[variable].item(row)) != UNKNOWN:
                named.append((faults.saying(net, variable, code), NOWHERE))
            elif net.source[variable]:
                fact = net.sources.fact(variable)
                named.append((net.program.show(fact), fact.span))
        return faults.impossible(named, bool(self.parts.uncertain[culprits].any()), where)


def _two_valued_finding(net: Net, variable: int, copies: Ids) -> SoftFinding:
    """The finding on a variable with two values, with a row for each of its copies."""
    first = 2 * net.indicators.first[copies]
    probabilities = np.stack([net.sources.lower[first], net.sources.lower[first + 1]])
    return SoftFinding((variable,), np.eye(2, dtype=np.bool_), probabilities)


def _stated_finding(net: Net, variables: Sequence[int]) -> SoftFinding | None:
    """What one fact says of its uncertain variables.

    Probability left over goes to "none of these". If that has no values, the result is None.
    """
    fact = net.sources.fact(variables[0])
    values = {net.atoms.atom(variable): net.values(variable) for variable in variables}
    shape = [len(options) for options in values.values()]
    if (cells := math.prod(shape) * (len(fact.alternatives) + 1)) > net.program.limits.cells:
        raise TooWide(cells)
    grid = dict(zip(values, np.indices(shape, sparse=True), strict=True))
    allows, probabilities = [], [percept.probability for percept in fact.alternatives]
    for percept in fact.alternatives:
        allowed = np.ones(shape, np.bool_)
        for literal in percept.literals:
            if literal.atom in grid:
                allowed &= _passing(values[literal.atom], literal)[grid[literal.atom]]
        allows.append(allowed)
    if (rest := 1 - sum(probabilities)) > TOLERANCE:
        allows.append(~np.any(allows, axis=0))
        probabilities.append(rest)
        if not allows[-1].any():
            return None
    shares = np.array(probabilities)[:, None] / sum(probabilities)
    kept = shares[:, 0] > 0
    return SoftFinding(tuple(variables), np.stack(allows, axis=-1)[..., kept], shares[kept])


def _passing(values: Sequence[Constant | None], literal: Literal) -> Mask:
    assert not isinstance(literal.value, Var)
    unnamed = literal.op == "!="
    return np.array(
        [unnamed if v is None else passes(v, literal.op, literal.value) for v in values]
    )


def choices(finding: SoftFinding, variable: int) -> Mask:
    """The values that each alternative leaves one variable, as [alternative, value]."""
    others = tuple(axis for axis, other in enumerate(finding.variables) if other != variable)
    return np.asarray(finding.allows.any(axis=others)).T


def _renumbered(finding: SoftFinding, place: Mapping[int, int], rows: int) -> SoftFinding:
    probabilities = np.broadcast_to(finding.probabilities, (len(finding.probabilities), rows))
    return SoftFinding(tuple(place[v] for v in finding.variables), finding.allows, probabilities)
