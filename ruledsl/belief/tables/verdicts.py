"""What is believed of one variable in each row of a table."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from attrs import frozen

from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.belief.listing import natural
from ruledsl.belief.ml.settling import State
from ruledsl.belief.tables.decision import UNDECIDED, decide
from ruledsl.program.model import Signature
from ruledsl.syntax.constants import Constant

Values = tuple[Constant | None, ...]


@frozen(eq=False)
class Verdicts:
    """Arrays [row, value], and by row. A last value None stands for all the unnamed ones."""

    values: Values
    lower: Floats
    upper: Floats
    shares: Floats
    decision: Ids
    conflict: Mask
    exact: Mask

    @classmethod
    def of(
        cls, values: Values, lower: Floats, upper: Floats, conflict: Mask, exact: Mask
    ) -> Verdicts:
        shares, decision = decide(lower, upper, len(values) - (values[-1] is None))
        return cls(values, lower, upper, shares, decision, conflict, exact)

    @classmethod
    def unknown(cls, signature: Signature, rows: int) -> Verdicts:
        values = signature.values if signature.closed else (None,)
        lower, none = np.zeros((rows, len(values))), np.zeros(rows, np.bool_)
        return cls.of(values, lower, lower + 1, none, none)

    @classmethod
    def read(
        cls, state: State, values: Values, propositions: Ids, exact: Floats | None
    ) -> Verdicts:
        """The settled beliefs, or the `exact` probabilities in rows where those are not NaN."""
        lower, upper = state.lower.take(propositions, 0).T, state.lower.take(propositions ^ 1, 0).T
        np.subtract(1, upper, out=upper)
        conflict = np.logical_or.reduce(state.conflict[propositions >> 1])
        if exact is None:
            return cls.of(values, lower, upper, conflict, np.zeros_like(conflict))
        answered = ~np.isnan(exact[:, 0])
        lower, upper = (np.where(answered[:, None], exact, ends) for ends in (lower, upper))
        return cls.of(values, lower, upper, conflict & ~answered, answered)

    @classmethod
    def gathered(
        cls, signature: Signature, pieces: Sequence[tuple[Ids, Verdicts]], rows: Ids
    ) -> Verdicts:
        """These rows of the pieces, each of which has its rows' numbers.

        A value that a piece lacks was among its unnamed ones.
        """
        values: Values = signature.values
        if not signature.closed:
            named = {value for _, piece in pieces for value in piece.values if value is not None}
            values = (*sorted(named, key=natural), None)
        place = {value: code for code, value in enumerate(values)}
        count = sum(len(own) for own, _ in pieces)
        lower, upper, shares = np.zeros((3, count, len(values)))
        decision, (conflict, exact) = np.zeros(count, np.intp), np.zeros((2, count), np.bool_)
        for own, piece in pieces:
            codes = np.array([place[value] for value in piece.values])
            cells = np.ix_(own, codes)
            if len(codes) < len(values):
                upper[own] = piece.upper[:, -1:]
            lower[cells], upper[cells], shares[cells] = piece.lower, piece.upper, piece.shares
            decision[own] = np.append(codes, UNDECIDED)[piece.decision]
            conflict[own], exact[own] = piece.conflict, piece.exact
        arrays: list[Ids] = [lower, upper, shares, decision, conflict, exact]
        return cls(values, *(array[rows] for array in arrays))


class Decided:
    """By row, only the decision, as an index into `values`, and its interval. -1 is for none."""

    def __init__(self, rows: int) -> None:
        self.values: dict[Constant, int] = {}
        self.decision: Ids = np.empty(rows, np.int32)
        self.lower: Floats = np.empty(rows)
        self.upper: Floats = np.empty(rows)

    def record(self, rows: Ids, verdicts: Verdicts) -> None:
        chosen, made = verdicts.decision, verdicts.decision != UNDECIDED
        codes = np.full(len(verdicts.values) + 1, UNDECIDED, np.int32)
        for place in np.bincount(chosen + 1)[1:].nonzero()[0].tolist():
            value = verdicts.values[place]
            assert value is not None
            codes[place] = self.values.setdefault(value, len(self.values))
        self.decision[rows] = codes.take(chosen)
        cells = chosen * len(chosen) + np.arange(len(chosen))
        self.lower[rows] = np.where(made, verdicts.lower.T.take(cells), UNDECIDED)
        self.upper[rows] = np.where(made, verdicts.upper.T.take(cells), UNDECIDED)
