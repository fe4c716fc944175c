"""Numeric tests: the lower end of one is the sum of those of the values that pass."""

from __future__ import annotations

import numpy as np
from attrs import evolve, frozen

from ruledsl.arrays.keys import distinct, expand_ranges
from ruledsl.arrays.ragged import Ragged
from ruledsl.arrays.types import Floats, Ids
from ruledsl.belief.ground.cells import Cells


@frozen(eq=False)
class Thresholds:
    """A tested variable's numbers are the `rungs` of a ladder, and a test is a stretch of it.

    Propositions are counted from the variable's first.
    """

    rungs: Ragged
    tests: Ragged
    proposition: Ids
    start: Ids
    stop: Ids

    @classmethod
    def of(cls, cells: Cells) -> Thresholds | None:
        tests = np.arange(cells.value_count, len(cells))
        if not len(tests):
            return None
        tested, count = cells.variable[tests], len(cells.domain)
        variables = distinct(tested)
        owners, own = expand_ranges(cells.first[variables], cells.width[variables])
        binary = variables[cells.binary[variables]]
        owners = np.concatenate((variables[owners], binary))
        rungs = np.concatenate((2 * own, 2 * cells.first[binary] + 1))
        ranks = cells.constants.ranks()[cells.named(rungs)]
        rungs -= 2 * cells.first[owners]

        # One sorted list holds all the ladders: a variable's ranks lie in a band of their own.
        band = len(cells.constants) + 2.0
        order = np.argsort(owners * band + ranks)[: (~np.isnan(ranks)).sum()]
        heights = owners[order] * band + ranks[order]
        ladders = Ragged.of(owners[order], count, rungs[order])
        low, high = (np.nan_to_num(end.clip(-1, band - 2), nan=-1) for end in cells.bounds(tests))
        start = heights.searchsorted(tested * band + low, "left") - ladders.starts[tested]
        stop = heights.searchsorted(tested * band + high, "right") - ladders.starts[tested]
        return cls(
            ladders, Ragged.of(tested, count), 2 * (tests - cells.first[tested]), start, stop
        )

    def tiled(self, copies: int) -> Thresholds:
        return evolve(self, rungs=self.rungs.tiled(copies), tests=self.tests.tiled(copies))

    def add_up(self, lower: Floats, variables: Ids, first: Ids) -> None:
        """Sets the variables' tests in `lower[proposition, row]` from their values."""
        owners, tests = self.tests.gather(variables)
        if not len(tests):
            return
        bases, sizes = 2 * first[variables], self.rungs.sizes[variables]
        climbers, rungs = self.rungs.gather(variables)
        sums = np.zeros((len(rungs) + 1, lower.shape[1]))
        lower[bases[climbers] + rungs].cumsum(axis=0, out=sums[1:])
        feet = (sizes.cumsum() - sizes)[owners]
        passing = sums[feet + self.stop[tests]] - sums[feet + self.start[tests]]
        lower[bases[owners] + self.proposition[tests]] = passing.clip(0, 1)
