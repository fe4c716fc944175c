"""A ground net with its facts. The rows of a table become one case, as disjoint copies of the net.

A variable's values are coded from 0, in the order of their indicators. The values of all the
variables are numbered end to end, from `starts`.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from ruledsl.arrays.keys import expand_ranges
from ruledsl.arrays.ragged import Ragged, tiled
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.belief.cases import Observations
from ruledsl.belief.ground.net import DependencyGraph, Net
from ruledsl.belief.ground.propositions import EQUAL, OPEN
from ruledsl.belief.ml.compiled import CompiledNet
from ruledsl.diagnostics import NOWHERE, Span
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import TOLERANCE

UNCERTAIN = -1
"""Stands in place of the code of a variable whose value is not certain."""


@frozen(eq=False, repr=False, slots=False)
class GroundCase:
    """`stated` has the lower ends that the facts give, and `locate` each copy's row."""

    compiled: CompiledNet
    graph: DependencyGraph
    conditions: Ragged
    stated: Floats
    copies: int = 1
    locate: Callable[[int], Span] = lambda copy: NOWHERE

    @classmethod
    def of(cls, compiled: CompiledNet) -> GroundCase:
        return cls(compiled, compiled.net.graph, compiled.net.conditions, compiled.given)

    @classmethod
    def of_rows(cls, compiled: CompiledNet, observations: Observations, rows: Ids) -> GroundCase:
        return cls(
            compiled.tiled(len(rows)),
            observations.graph(rows),
            compiled.net.conditions.tiled(len(rows), len(compiled.given)),
            observations.evidence(compiled.given, rows)[0].T.ravel(),
            len(rows),
            lambda copy: observations.cases.locate(rows.item(copy)),
        )

    @property
    def net(self) -> Net:
        return self.compiled.net

    def __len__(self) -> int:
        return len(self.graph.source)

    def tiled(self, of_net: NDArray[Any]) -> NDArray[Any]:
        return of_net if self.copies == 1 else np.tile(of_net, self.copies)

    def original(self, variable: int) -> int:
        """The variable of the net that this one is a copy of."""
        return variable % len(self.net.atoms)

    @cached_property
    def way(self) -> Ids:
        return self.tiled(self.net.way)

    @cached_property
    def binary(self) -> Mask:
        return self.tiled(self.net.indicators.binary)

    @cached_property
    def size(self) -> Ids:
        return self.compiled.width + self.binary

    @cached_property
    def starts(self) -> Ids:
        return np.asarray(self.size.cumsum(dtype=self.size.dtype) - self.size)

    @cached_property
    def concluded(self) -> Mask:
        """The variables that a live instance concludes."""
        return self.graph.heads(self.graph.live)

    def values(self, variables: Ids) -> tuple[Ids, Ids]:
        """Each of the variables' values: its variable's place among them, and its number."""
        return expand_ranges(self.starts[variables], self.size[variables])

    def propositions(self, variables: Ids, codes: Ids) -> Ids:
        """`variable = value`, for each pair."""
        return np.asarray(2 * self.compiled.first[variables] + codes * (2 - self.binary[variables]))

    def value_propositions(self, variables: Ids) -> tuple[Ids, Ids, Ids]:
        """As `values`, followed by each one's proposition."""
        owners, values = self.values(variables)
        variable_of = variables[owners]
        return owners, values, self.propositions(variable_of, values - self.starts[variable_of])

    def constants(self, variable: int) -> list[Constant | None]:
        """The values by code. None stands for all those that are not named."""
        indicators = self.net.indicators
        propositions = self.value_propositions(np.array([self.original(variable)]))[2]
        known = self.net.constants.values
        return [
            None if v == indicators.unnamed else known[v] for v in indicators.named(propositions)
        ]

    def certain_codes(self, lower: Floats, among: Mask, least: float = 1 - TOLERANCE) -> Ids:
        """The code that the lower ends make certain for each of these variables, or UNCERTAIN."""
        codes, variables = np.full(len(self), UNCERTAIN, np.int32), among.nonzero()[0]
        owners, values, propositions = self.value_propositions(variables)
        sure = lower[propositions] >= least
        certain = variables[owners[sure]]
        codes[certain] = values[sure] - self.starts[certain]
        return codes

    def holds(self, propositions: Ids, codes: Ids) -> Mask:
        """Whether each proposition holds if its variable has the value of that code."""
        compiled, indicators, tested = self.compiled, self.net.indicators, propositions >> 1
        variables = compiled.variable[tested]
        holding: Mask = tested - compiled.first[variables] == codes
        if compiled.thresholds:
            originals = tested % (len(compiled.variable) // self.copies)
            if len(tests := (indicators.op[originals] != EQUAL).nonzero()[0]):
                values = self.propositions(variables[tests] % len(self.net.atoms), codes[tests])
                holding[tests] = indicators.hold(
                    originals[tests], indicators.named(values)[:, None]
                )[:, 0]
        holding ^= propositions & 1 == 1
        return holding

    @cached_property
    def unnamed(self) -> Mask:
        """By indicator, those for all the other values of a variable with no `var` line."""
        indicators = self.net.indicators
        rest = indicators.value == indicators.unnamed
        return self._by_indicator(rest & (indicators.domain[indicators.variable] == OPEN))

    @cached_property
    def named(self) -> Mask:
        """By indicator, all but the values that only other rows mention."""
        named: Mask = self._by_indicator(self.net.named_by_rules) | (self.stated[::2] > 0)
        return named

    def _by_indicator(self, of_net: Mask) -> Mask:
        joints = len(self.compiled.variable) // self.copies - len(of_net)
        return self.tiled(np.pad(of_net, (0, joints)))

    @cached_property
    def fact(self) -> Ids:
        """A label that the variables of one uncertain fact share."""
        labels = self.net.sources.group
        return labels if self.copies == 1 else tiled(labels, self.copies, int(labels.max()) + 1)
