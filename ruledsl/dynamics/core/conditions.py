"""Ground conditions, tested on the values of a state and of those before it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ruledsl.arrays.keys import group
from ruledsl.arrays.ragged import Grouping
from ruledsl.arrays.types import Ids
from ruledsl.dynamics.core.logic import Logic
from ruledsl.dynamics.core.templates import OPS, Matches, Templates

States = Sequence[Ids]
"""For each lag, a row of values for each atom."""


class Tests:
    """Ground literals. Those that are equal are tested once."""

    def __init__(self, lag: Ids, op: Ids, atom: Ids, bound: Ids) -> None:
        first, self.distinct = group([lag, op, atom, bound])
        self.lag, self.atom, self.bound = lag, atom, bound
        self._runs = [
            (int(lag[rows[0]]), OPS[op[rows[0]]], atom[rows], bound[rows])
            for _, rows in Grouping(lag[first] * len(OPS) + op[first], 0, first)
        ]

    @staticmethod
    def differences(atom: Ids, value: Ids) -> Tests:
        """`atom != value`, at present."""
        return Tests(np.zeros_like(atom), np.full_like(atom, OPS.index("!=")), atom, value)

    def distinct_truths(self, logic: Logic, states: States) -> Ids:
        truths = [
            logic.test(states[lag].take(atoms, axis=0), op, bounds)
            for lag, op, atoms, bounds in self._runs
        ]
        return truths[0] if len(truths) == 1 else np.concatenate([logic.always(0), *truths])

    def truths(self, logic: Logic, states: States) -> Ids:
        return self.distinct_truths(logic, states).take(self.distinct, axis=0)


class Bodies:
    """A conjunction for each instance."""

    def __init__(self, conditions: Templates, matches: Matches) -> None:
        self.instance, row, atom, value = conditions.bind(matches)
        self.tests = Tests(conditions.lags[row], conditions.ops[row], atom, value)
        self._groups = Grouping(self.instance, len(matches), self.tests.distinct)

    def hold(self, logic: Logic, states: States) -> Ids:
        return logic.every(self.tests.distinct_truths(logic, states), self._groups)
