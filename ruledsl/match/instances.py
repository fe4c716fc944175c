"""The instances of many rules in one table, and terms instantiated from it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from attrs import frozen

from ruledsl.arrays.ragged import joined
from ruledsl.arrays.types import EMPTY, Ids
from ruledsl.match.constants import Constants
from ruledsl.match.query import WORLD, Bindings
from ruledsl.syntax.tree import Term, Var


@frozen(eq=False, repr=False)
class Matches:
    """Rule instances. Each has a rule, a world, and constants for the rule's logical variables."""

    rule: Ids
    world: Ids
    bindings: Ids

    def __len__(self) -> int:
        return len(self.rule)

    @staticmethod
    def of(
        matched: Sequence[tuple[int, Sequence[Var], Bindings]],
        plain_rule: Ids = EMPTY,
        plain_world: Ids = EMPTY,
    ) -> Matches:
        """The instances of the rules without logical variables, then those of the other rules."""
        rule = joined([plain_rule, *(np.full(b.size, number) for number, _, b in matched)])
        width = max((len(variables) for _, variables, _ in matched), default=0)
        bindings = np.zeros((len(rule), max(width, 1)), np.int32)
        start = len(plain_rule)
        for _, variables, part in matched:
            for place, column in enumerate(part.of(variables)):
                bindings[start : start + part.size, place] = column
            start += part.size
        worlds = (b.slot(WORLD if WORLD in b.columns else 0) for _, _, b in matched)
        return Matches(rule, joined([plain_world, *worlds]), bindings)


class TermTable:
    """Rows of terms. A cell is a constant's number, -1 for padding, or -2 - k for variable k."""

    def __init__(
        self, rows: Sequence[tuple[Sequence[Term], Sequence[Var]]], constants: Constants
    ) -> None:
        width = max((len(terms) for terms, _ in rows), default=0)
        cells = [
            [-2 - variables.index(t) if isinstance(t, Var) else constants.id(t) for t in terms]
            + [-1] * (width - len(terms))
            for terms, variables in rows
        ]
        self._columns = np.array(cells, np.int32).reshape(len(rows), width).T.copy()

    def bind(self, rows: Ids, matches: Matches, instances: Ids) -> list[Ids]:
        """The columns of these rows, with one instance's bindings substituted in each row."""
        columns = [column[rows] for column in self._columns]
        for column in columns:
            free = (column < -1).nonzero()[0]
            column[free] = matches.bindings[instances[free], -2 - column[free]]
        return columns
