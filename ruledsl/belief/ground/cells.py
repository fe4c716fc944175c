"""Propositions as numbers.

A cell is `V = v`, or a numeric test on V. Proposition `2 * cell` says it, and `2 * cell + 1` says
`V != v`. A variable with two values has one cell, since its second value is "not the first". A
concluded variable with more known values has a cell for each. Any other has one for each value that
is mentioned, and one, UNNAMED, that stands for every other value.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ruledsl.arrays.keys import Index, group
from ruledsl.arrays.ragged import Ragged, joined
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.belief.ground.ground_rules import EQUAL, UNEQUAL
from ruledsl.belief.ground.rulebook import OPEN, YES_NO
from ruledsl.limits import Limits
from ruledsl.match.constants import Constants
from ruledsl.match.relation import Relation

ALWAYS, NEVER = 0, 1
"""The propositions of the dummy variable."""

UNNAMED = "\0unnamed"

# For each op, how far the ranks of the numbers that pass lie below and above the bound's.
_BELOW = np.array([np.nan, np.nan, -np.inf, -np.inf, 0.5, 0])
_ABOVE = np.array([np.nan, np.nan, -0.5, 0, np.inf, np.inf])


class Literals(NamedTuple):
    """Ground literals as columns. All are on yes/no variables, with `=`, if `ops` is None."""

    variables: Ids
    ops: Ids | None
    values: Ids


class Cells:
    """A variable's values have the cells `first .. first + width`. Tests follow all of those."""

    def __init__(
        self,
        domain: Ids,
        domains: Ragged,
        concluded: Mask,
        mentions: Sequence[Literals],
        constants: Constants,
        limits: Limits,
    ) -> None:
        self.domain, self.domains, self.constants = domain, domains, constants
        self.unnamed = constants.id(UNNAMED)
        self.binary: Mask = (domains.sizes == 2)[domain]
        self.closed: Mask = ~self.binary & (domain != OPEN) & concluded
        parts = [(p.variables, p.ops, p.values) for p in mentions if p.ops is not None]
        variables, ops, values = (joined([part[i] for part in parts]) for i in range(3))
        ordered = ops > UNEQUAL
        wide = self._wide(variables[~ordered], values[~ordered], limits)
        tests = Relation((variables, ops, values)).take(ordered).distinct()

        self.width: Ids = self.binary.astype(np.int32)
        np.add.at(self.width, wide.columns[0], np.int32(1))
        self.first: Ids = self.width.cumsum(dtype=np.int32) - self.width
        owners = np.arange(len(domain), dtype=np.int32).repeat(self.width)
        named = domains.items[domains.starts[:-1].clip(max=len(domains.items) - 1)][domain[owners]]
        self._wide_cells = (~self.binary[owners]).nonzero()[0]
        named[self._wide_cells] = wide.columns[1]
        self.value_count = len(owners)
        self.variable: Ids = np.concatenate((owners, tests.columns[0]))
        self.op: Ids = np.concatenate(
            (np.zeros(len(owners), np.int8), tests.columns[1]), dtype=np.int8
        )
        self.value: Ids = np.concatenate((named, tests.columns[2]))
        self._wide_rows, self._tests = wide, tests

    def __len__(self) -> int:
        return len(self.variable)

    def _wide(self, variables: Ids, values: Ids, limits: Limits) -> Relation:
        """The sorted (variable, value) pairs of the variables that have several cells."""
        sparse = ~self.binary & ~self.closed
        wanted = sparse[variables] & self.admits(variables, values)
        closed, rest = self.closed.nonzero()[0], sparse.nonzero()[0]
        count = int(self.domains.sizes[self.domain[closed]].sum())
        if count > limits.instances:
            what = f"the concluded variables have {count:,} values in all"
            raise limits.refusal("instances", what, advice="leave out the largest var line")
        owners, declared = self.domains.gather(self.domain[closed])
        pairs = Relation(
            (
                joined([variables[wanted], closed[owners], rest]),
                joined([values[wanted], declared, np.full(len(rest), self.unnamed)]),
            )
        )
        return pairs.take(group(pairs.columns)[0])

    @cached_property
    def _declared(self) -> Index:
        return Index([self.domains.owners, self.domains.items])

    def admits(self, variables: Ids, values: Ids) -> Mask:
        """Whether each variable can have the value."""
        domain = self.domain[variables]
        admitted: Mask = (domain == OPEN) | (self._declared.find([domain, values]) >= 0)
        return admitted

    def propositions(self, literals: Literals) -> Ids:
        """The literals' numbers. Their tests must have been mentioned."""
        variables, ops, values = literals
        found: Ids = 2 * self.first[variables]
        if ops is None:
            return found + values  # true is constant 0, and false is 1
        found += self.value[self.first[variables]] != values
        if len(wide := (~self.binary[variables]).nonzero()[0]):
            rows = self._wide_rows.find([variables[wide], values[wide]])
            rest = self._wide_rows.find([variables[wide], np.full(len(wide), self.unnamed)])
            found[wide] = 2 * self._wide_cells[np.where(rows < 0, rest, rows)]
        if (self.domain[variables] != YES_NO).any() or (values > 1).any():
            found[~self.admits(variables, values)] = NEVER
        found ^= ops == UNEQUAL
        if len(tests := (ops > UNEQUAL).nonzero()[0]):
            rows = self._tests.find([variables[tests], ops[tests], values[tests]])
            found[tests] = 2 * (self.value_count + rows)
        return found

    def equalities(self, variables: Ids, values: Ids) -> Ids:
        """The propositions `variable = value`."""
        return self.propositions(Literals(variables, np.zeros(len(values), np.int8), values))

    def named(self, propositions: Ids) -> Ids:
        """The value v of propositions `V = v`."""
        values: Ids = self.value[propositions >> 1]
        second = (propositions & 1).nonzero()[0]
        domain = self.domain[self.variable[propositions[second] >> 1]]
        values[second] = self.domains.items[self.domains.starts[domain] + 1]
        return values

    @cached_property
    def of(self) -> Ragged:
        """Each variable's cells, tests included."""
        return Ragged.of(self.variable, len(self.domain))

    def bounds(self, cells: Ids) -> tuple[Floats, Floats]:
        """The least and greatest rank of a number that passes each test."""
        ranks, ops = self.constants.ranks()[self.value[cells]], self.op[cells]
        return ranks + _BELOW[ops], ranks + _ABOVE[ops]

    def hold(self, cells: Ids, values: Ids) -> Mask:
        """Whether each cell holds, in each row, where its variable has `values[cell, row]`."""
        holding: Mask = self.value[cells][:, None] == values
        if len(tests := (self.op[cells] != EQUAL).nonzero()[0]):
            low, high = self.bounds(cells[tests])
            ranks = self.constants.ranks()[values if len(values) == 1 else values[tests]]
            holding[tests] = (low[:, None] <= ranks) & (ranks <= high[:, None])
        return holding
