"""One part of a net as a complete network, with its evidence."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator, Mapping
from itertools import islice

import numpy as np

from ruledsl.arrays.keys import group
from ruledsl.arrays.types import Ids
from ruledsl.belief.bayes import bayes, elimination, faults, findings
from ruledsl.belief.bayes.bayes import Evidence, Finding
from ruledsl.belief.bayes.network import Codes, Flags, Floats, Network, Variable
from ruledsl.belief.bayes.shapes import Shapes
from ruledsl.belief.bayes.tables import POINT, Family, Table, meets_missing, tabulate
from ruledsl.data.table import UNKNOWN
from ruledsl.diagnostics import NOWHERE, Diagnostic, Span
from ruledsl.syntax.tree import Atom

PROBE = 200  # the variables tabulated before a part is treated as large


class Model:
    """`copies` are the variables [part, place] of parts of one shape; the first stands for all.

    Each copy is a row of evidence. If there is only one, the rows are those of the `cells` that a
    table gives. A row is `complete` if it needs no probability that the rules leave open.
    """

    def __init__(
        self, shapes: Shapes, copies: Ids, cells: Mapping[int, Codes] | None = None, rows: int = 0
    ) -> None:
        self.shapes, self.parts, self.net = shapes, shapes.parts, shapes.net
        self.copies = dict(zip(copies[0].tolist(), copies.T, strict=True))
        self.first = copies.item(0)
        self.cells, self.rows = cells or {}, rows or len(copies)
        self.complete: Flags = np.ones(self.rows, np.bool_)
        self.gaps: list[tuple[int, Diagnostic]] = []
        """What is missing, each with the first row that needs it."""
        self.place: dict[int, int] = {}
        """Each variable's position in the network."""
        self.priorless: dict[int, None] = {}
        """The uncertain sources that have no probabilities but their fact's."""
        self._variables: list[Variable] = []
        self._known: dict[int, Codes] = {}
        self._findings: dict[int, Finding] = {}
        self._possible: dict[int, Flags] = {}
        self._tables: dict[Hashable, Table] = {}
        self._build()
        self.network = Network(tuple(self._variables))

    @property
    def evidence(self) -> Evidence:
        placed = [findings.renumbered(f, self.place, self.rows) for f in self._findings.values()]
        return Evidence(self.rows, self._known, placed)

    def posteriors(self, wanted: Collection[int], rows: Codes) -> tuple[Flags, dict[int, Floats]]:
        """Whether each of these rows is possible, and [row, value] for each wanted variable."""
        places, limit = [self.place[v] for v in wanted], self.net.program.limits.cells
        found = bayes.update(self.network, self.evidence.take(rows), places, limit)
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
            if not self._settled_by_its_fact(variable):
                self._lack(np.True_, faults.unassigned(self.net, variable))

    @property
    def _large(self) -> bool:
        return len(self.place) >= PROBE

    def _order(self) -> Iterator[int]:
        """Parents first. A large part is probed for gaps and measured before it is tabulated."""
        order = self.parts.parents_first(self.copies)
        yield from islice(order, PROBE)
        if self._large:
            self._measure()
        yield from order

    def _measure(self) -> None:
        """Raises TooWide if even the variables that lead to evidence are too much."""
        net, parts = self.net, self.parts
        sources = [v for v in self.copies if net.source[v] or v in self.cells]
        relevant = list(parts.parents_first(sources))
        unseen = (v for v in relevant if parts.free[v])
        sizes = {
            v: 2 if net.cells.binary[v] else max(net.cells.width.item(v) - 1, 2) for v in unseen
        }
        scopes = [(*parts.parents[v].tolist(), *[v] * (v in sizes)) for v in relevant]
        elimination.plan(sizes, scopes, net.program.limits.cells)

    def _read_facts(self) -> None:
        about: dict[int, list[int]] = {}
        for variable in self.copies:
            if self.parts.uncertain[variable]:
                about.setdefault(self.parts.leader.item(variable), []).append(variable)
        for leader, variables in about.items():
            if self.shapes.plain[leader]:
                self._findings[leader] = findings.two_valued(self.net, leader, self.copies[leader])
            elif finding := findings.stated(self.net, variables):
                self._findings[leader] = finding
            else:
                self._lack(np.True_, faults.unassigned(self.net, leader))

    def _add(self, variable: int) -> None:
        family, setting = self._family(variable)
        table, observed = self._table(family), self._observed(variable)
        places = [self.place[parent] for parent in family.parents]
        possible = table.possible
        if self.parts.uncertain[variable]:
            finding = self._findings[self.parts.leader.item(variable)]
            possible = findings.choices(finding, variable).sum(axis=0) > 0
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
        self._variables.append(Variable(atom, values, tuple(places), probabilities))

    def _add_setting(self, setting: Codes, count: int) -> int:
        """A variable that every row knows: which values it gives a table's inputs."""
        self._known[len(self._variables)] = setting
        self._variables.append(
            Variable(Atom(""), tuple(range(count)), (), np.full(count, 1 / count))
        )
        return len(self._variables) - 1

    def _family(self, variable: int) -> tuple[Family, Codes]:
        """The variable's family, and each row's setting in it."""
        read = self.net.parents(variable).tolist() if self.cells else []
        inputs = [parent for parent in read if parent in self.cells and not self.parts.free[parent]]
        settings, setting = np.zeros((1, 0), np.intp), np.zeros(self.rows, np.intp)
        if inputs:
            first, setting = group([self.cells[parent] + 1 for parent in inputs])
            settings = np.column_stack([self.cells[parent][first] for parent in inputs])
        parents = self.parts.parents[variable].tolist()
        possible = [self._possible[parent] for parent in parents]
        return Family(variable, inputs, settings, parents, possible), setting

    def _table(self, family: Family) -> Table:
        if self.cells or not self._large:
            return tabulate(self.net, family)
        key = self.shapes.kind[family.variable], *(flags.tobytes() for flags in family.possible)
        if key not in self._tables:
            self._tables[key] = tabulate(self.net, family)
        return self._tables[key]

    def _observed(self, variable: int) -> Codes | None:
        if variable in self.cells:
            return self.cells[variable]
        certain = self.net.certain[self.copies[variable]]
        if certain.max() < 0:
            return None
        same = certain[:, None] == self.net.value_ids(self.net.values(variable))
        return np.broadcast_to(np.where(certain < 0, UNKNOWN, same.argmax(axis=1)), self.rows)

    def _check(self, family: Family, table: Table, setting: Codes, observed: Codes | None) -> None:
        known = {i: self.cells[p] for i, p in enumerate(family.parents) if p in self.cells}
        lacking = meets_missing(table, setting, known)
        if observed is not None and len(known) == len(
            family.parents
        ):  # a given root needs no rules
            lacking &= np.min([observed, *known.values()], axis=0) == UNKNOWN
        if lacking.any():
            cells = table.missing.ravel().nonzero()[0]
            own = np.unravel_index(cells, family.shape)[0] == setting[lacking.argmax()]
            self._lack(lacking, faults.missing_rows(self.net, family, cells[own]))

    def _lack(self, rows: Flags | np.bool_, gap: Diagnostic) -> None:
        self.complete &= ~rows
        self.gaps.append((int(rows.argmax()), gap))

    def _settled_by_its_fact(self, variable: int) -> bool:
        """Whether no table tells apart the values that an alternative of its fact leaves open."""
        finding = self._findings[self.parts.leader.item(variable)]
        undecided = [left for left in findings.choices(finding, variable) if left.sum() > 1]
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
        """Names the evidence that makes a row impossible, be it folded into the tables."""
        net, evidence = self.net, self.evidence.take(np.array([row]))
        core = bayes.impossible_core(self.network, evidence, net.program.limits.cells)
        own = {place: self.copies[v].take(row, mode="clip") for v, place in self.place.items()}
        culprits = [own[place] for place in core if place in own]
        for place in self.network.ancestry(core):
            if place in own and not self.network.variables[place].table.all():
                culprits += (p for p in net.parents(own[place]) if not self.parts.free[p])
        named = []
        for variable in map(int, culprits):
            if variable in self.cells and (code := self.cells[variable].item(row)) != UNKNOWN:
                named.append((faults.saying(net, variable, code), NOWHERE))
            elif net.source[variable]:
                fact = net.sources.fact(variable)
                named.append((net.program.show(fact), fact.span))
        return faults.impossible(named, bool(self.parts.uncertain[culprits].any()), where)
