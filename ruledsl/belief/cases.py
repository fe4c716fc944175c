"""The cases that are solved together: the rows of a table, as evidence on one net.

One case is a table with one row and no columns, since its evidence is among the program's facts.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from attrs import field, frozen

from ruledsl.arrays.bitsets import any_of_runs
from ruledsl.arrays.keys import distinct_rows
from ruledsl.arrays.ragged import tiled
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.belief.ground.net import NOISE, DependencyGraph, Net
from ruledsl.diagnostics import NOWHERE, Span
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import Atom

if TYPE_CHECKING:
    from ruledsl.data.table import Column


@frozen(eq=False, repr=False, slots=False)
class CaseTable:
    """A column for each variable that some rows give. An empty cell has a negative code."""

    count: int = 1
    columns: Mapping[Atom, Column] = field(factory=dict)
    locate: Callable[[int], Span] = lambda row: NOWHERE
    hypothetical: bool = False
    """Whether the rows are only supposed, so that an impossible one is no error."""

    @cached_property
    def inputs(self) -> dict[Atom, list[Constant]]:
        """The values that occur in each column, unless it is empty."""
        return {
            atom: [column.values[code] for code in codes.tolist()]
            for atom, column in self.columns.items()
            if len(codes := np.bincount(column.codes.astype(np.intp) + 1)[1:].nonzero()[0])
        }

    def on(self, net: Net) -> Observations:
        """The cells in the numbering of a net that was grounded with these `inputs`."""
        known = {}
        for atom in self.inputs:
            variable, column = net.atoms.find(atom), self.columns[atom]
            code = {value: code for code, value in enumerate(net.values(variable))}
            codes = np.array([*(code.get(value, -1) for value in column.values), -1], np.int32)
            known[variable] = codes[column.codes]
        return Observations(net, self, known)


ONE_CASE = CaseTable()


@frozen(eq=False, repr=False, slots=False)
class Observations:
    """`known[variable]` has each row's index into `net.values(variable)`, or -1."""

    net: Net
    cases: CaseTable = ONE_CASE
    known: Mapping[int, Ids] = field(factory=dict)

    @cached_property
    def variables(self) -> Ids:
        return np.array(list(self.known), np.intp)

    @cached_property
    def values(self) -> Ids:
        """The constant in each cell, or -1, as [variable, row]."""
        net, shape = self.net, (len(self.known), self.cases.count)
        values = np.empty(shape, np.min_scalar_type(-len(net.constants)))
        for place, (variable, codes) in enumerate(self.known.items()):
            values[place] = np.append(net.value_ids(net.values(variable)), -1)[codes]
        return values

    def evidence(self, stated: Floats, rows: slice | Ids) -> tuple[Floats, Mask]:
        """The lower ends [proposition, row], and which variables are given [variable, row].

        The facts' lower ends, `stated`, stand where a row gives nothing.
        """
        indicators, values = self.net.indicators, self.values[:, rows]
        lower = stated[:, None].repeat(values.shape[1], 1)
        given = np.zeros((len(self.net.atoms), values.shape[1]), np.bool_)
        if not self.known:
            return lower, given
        given[self.variables] = filled = values >= 0
        owners, tested = indicators.of.gather(self.variables)
        holding = indicators.hold(tested, values[owners])
        for side, holds in enumerate((holding, ~holding)):
            propositions = 2 * tested + side
            otherwise = stated[propositions, None]
            lower[propositions] = (
                holds if filled.all() else np.where(filled[owners], holds, otherwise)
            )
        return lower, given

    def alike(self, rows: Ids) -> tuple[Ids, Ids]:
        """`distinct_rows` by the instances that cells refute, and the cells that rules conclude."""
        net, values = self.net, self.values[:, rows]
        lower, given = self.evidence(net.sources.lower, rows)
        failing = given[net.read] & (lower <= NOISE)[net.conditions.items]
        starts = net.conditions.starts[:-1][net.conditions.sizes > 0]
        refuted = any_of_runs(failing, starts) if len(starts) else failing
        concluded = (net.concluding.sizes > 0)[self.variables, None]
        cells = np.where(concluded, values, values >= 0).T
        keys = np.packbits(refuted, axis=0).T
        return distinct_rows(np.hstack([keys, np.ascontiguousarray(cells).view(np.uint8)]))

    def graph(self, rows: slice | Ids) -> DependencyGraph:
        """The rows' dependency graphs side by side, each as if its cells were facts."""
        net, size = self.net, len(self.net.atoms)
        lower, given = self.evidence(net.sources.lower, rows)
        copies, source = given.shape[1], given | net.source[:, None]
        inputs = net.inputs.copy()
        inputs[self.variables] = False
        failing = (source & ~inputs[:, None])[net.read] & (lower <= NOISE)[net.conditions.items]
        readers = tiled(net.conditions.owners, copies, len(net.head))
        refuted = np.zeros(copies * len(net.head), np.bool_)
        refuted[readers[failing.T.ravel()]] = True
        head, read = tiled(net.head, copies, size), tiled(net.read, copies, size)
        assumed = None if net.assumed is None else np.tile(net.assumed, copies)
        states = source.T.ravel(), np.tile(inputs, copies), refuted
        return DependencyGraph(head, readers, read, *states, assumed=assumed)
