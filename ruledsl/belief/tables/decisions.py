"""Estimates and decisions: what is believed of one variable in each row of a table."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import cast

import numpy as np
from attrs import frozen

from ruledsl.arrays.keys import factorise
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.belief.ground.propositions import natural
from ruledsl.belief.ml.compiled import DIGITS, CompiledNet
from ruledsl.belief.ml.intervals import estimates
from ruledsl.belief.options import Method
from ruledsl.belief.solution import BY_BAYES, BY_ML, BY_SAMPLING, Answers
from ruledsl.data.table import Column
from ruledsl.program.model import Signature
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import ORDERINGS, TOLERANCE, Literal, passes

UNDECIDED = -1


def decide(
    lower: Floats, upper: Floats, named: int | None = None, by_estimate: Mask | None = None
) -> tuple[Floats, Ids]:
    """Each value's estimate [row, value], and each row's decision among the first `named` values.

    The decision is the value whose interval lies above all the others (interval dominance). In the
    rows `by_estimate`, it is the one with the greatest estimate.
    """
    least, widths = lower.T, (upper - lower).T  # sums over rows of values run faster this way
    shares = estimates(least, widths, least.sum(axis=0), widths.sum(axis=0))
    most = upper.T
    if by_estimate is not None and by_estimate.any():
        least, most = np.where(by_estimate, shares, least), np.where(by_estimate, shares, most)
    contenders = most >= least.max(axis=0) - TOLERANCE
    chosen = (contenders.sum(axis=0) == 1) & contenders[:named].any(axis=0)
    return shares.T, np.where(chosen, contenders.argmax(axis=0), UNDECIDED)


def _evidence_lacks_base_rate(compiled: CompiledNet) -> bool:
    """Whether a posterior's interval may be wide because no rule applies, which is ignorance."""
    net, graph = compiled.net, compiled.net.graph
    baseless = graph.heads(~net.refuted) & ~graph.heads(compiled.unconditional)
    stated = net.source | net.inputs
    return bool((baseless & graph.ancestors(stated)).any())


Values = tuple[Constant | None, ...]


def satisfying(literal: Literal, values: Sequence[Constant | None]) -> Mask:
    """Which values make a ground literal true. None stands for those that are not named."""
    op, bound = literal.op, cast(Constant, literal.value)
    return np.array([op == "!=" if v is None else passes(v, op, bound) for v in values])


@frozen(eq=False, repr=False)
class Verdicts:
    """Arrays [row, value], and by row. A last value None stands for all the unnamed ones."""

    values: Values
    lower: Floats
    upper: Floats
    shares: Floats
    decision: Ids
    conflict: Mask
    origin: Ids

    @classmethod
    def of(
        cls,
        values: Values,
        lower: Floats,
        upper: Floats,
        conflict: Mask,
        origin: Ids,
        by_estimate: Mask | None = None,
    ) -> Verdicts:
        shares, decision = decide(lower, upper, len(values) - (values[-1] is None), by_estimate)
        return cls(values, lower, upper, shares, decision, conflict, origin)

    @classmethod
    def unreached(cls, signature: Signature, rows: int, uncaused: bool) -> Verdicts:
        """Those on a variable that no rule reaches: unknown, or false if it combines causes."""
        values = signature.values if signature.closed else (None,)
        lower, none = np.zeros((rows, len(values))), np.zeros(rows, np.bool_)
        if uncaused:
            lower[:, 1] = 1
        return cls.of(
            values,
            lower,
            lower + (not uncaused),
            none,
            np.full(rows, BY_BAYES if uncaused else BY_ML),
        )

    @classmethod
    def read(
        cls, answers: Answers, variable: int, values: Values, propositions: Ids, method: Method
    ) -> Verdicts:
        """A variable's beliefs. `propositions` are those of its `values`."""
        state = answers.state
        lower, upper = state.lower.take(propositions, 0).T, state.lower.take(propositions ^ 1, 0).T
        np.subtract(1, upper, out=upper)
        conflict = np.logical_or.reduce(state.conflict[propositions >> 1])
        certain = state.rests_on_certainties(variable)
        if answers.network is not None and _evidence_lacks_base_rate(state.compiled):
            certain &= answers.network[variable] == BY_ML
        origin = answers.origin(np.array([variable]), method)[0]
        return cls.of(values, lower, upper, conflict, origin, certain)

    @property
    def exact(self) -> Mask:
        return np.asarray(self.origin == BY_BAYES)

    @property
    def pointed(self) -> Mask:
        """The rows with one distribution, which may be a sampled estimate."""
        points = (self.upper - self.lower <= TOLERANCE).all(axis=1)
        return np.asarray(points | (self.origin == BY_SAMPLING))

    def bounds(self, claim: Literal) -> tuple[Floats, Floats]:
        """The ends of the claim's interval in each row."""
        passing = satisfying(claim, self.values)
        named = [value for value in self.values if value is not None]
        vague = np.zeros_like(passing)  # the unnamed values, if some may pass and some fail
        vague[-1] = self.values[-1] is None and (claim.op in ORDERINGS or claim.value not in named)
        surely, maybe = passing & ~vague, passing | vague
        return (
            np.maximum(self.lower @ surely, 1 - self.upper @ ~surely),
            np.minimum(self.upper @ maybe, 1 - self.lower @ ~maybe),
        )

    def take(self, rows: Ids | Mask) -> Verdicts:
        arrays: list[Ids] = [
            self.lower,
            self.upper,
            self.shares,
            self.decision,
            self.conflict,
            self.origin,
        ]
        return Verdicts(self.values, *(array[rows] for array in arrays))

    @classmethod
    def gathered(
        cls, signature: Signature, pieces: Sequence[tuple[Ids, Verdicts]], rows: Ids
    ) -> Verdicts:
        """These rows of the pieces, each of which comes with its rows' numbers.

        A value that a piece lacks was among its unnamed ones.
        """
        values: Values = signature.values
        if not signature.closed:
            named = {value for _, piece in pieces for value in piece.values if value is not None}
            values = (*sorted(named, key=natural), None)
        place = {value: code for code, value in enumerate(values)}
        count = max((numbers.max(initial=-1) + 1 for numbers, _ in pieces), default=0)
        lower, upper, shares = np.zeros((3, count, len(values)))
        (decision, origin), conflict = np.zeros((2, count), np.intp), np.zeros(count, np.bool_)
        for numbers, piece in pieces:
            codes = np.array([place[value] for value in piece.values])
            cells = np.ix_(numbers, codes)
            if len(codes) < len(values):
                upper[numbers] = piece.upper[:, -1:]
            lower[cells], upper[cells], shares[cells] = piece.lower, piece.upper, piece.shares
            decision[numbers] = np.append(codes, UNDECIDED)[piece.decision]
            conflict[numbers], origin[numbers] = piece.conflict, piece.origin
        return cls(values, lower, upper, shares, decision, conflict, origin).take(rows)


class Decided:
    """Each row's decision, as an index into `values`, and its interval; or UNDECIDED.

    `claims` on the variable, by the names of their columns, each get their estimates too.
    """

    def __init__(self, rows: int, claims: Mapping[str, Literal]) -> None:
        self.claims, self.estimates = claims, np.zeros((len(claims), rows))
        self.values: dict[Constant, int] = {}
        self.decision: Ids = np.full(rows, UNDECIDED, np.int32)
        self.lower: Floats = np.full(rows, UNDECIDED, float)
        self.upper: Floats = np.full(rows, UNDECIDED, float)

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
        for column, claim in zip(self.estimates, self.claims.values(), strict=True):
            column[rows] = verdicts.shares[:, satisfying(claim, verdicts.values)].sum(axis=1)

    def columns(self, name: str, rows: Ids) -> Iterator[Column]:
        """NAME.decision, NAME.lower, NAME.upper and the claims' estimates, for these rows."""
        yield Column(f"{name}.decision", tuple(self.values), self.decision.take(rows))
        ends = (f"{name}.lower", self.lower), (f"{name}.upper", self.upper)
        for header, figures in (*ends, *zip(self.claims, self.estimates, strict=True)):
            values, codes = factorise(np.append(UNDECIDED, figures.round(DIGITS)))
            cells = [int(value) if value in (0, 1) else value for value in values[1:].tolist()]
            yield Column(header, tuple(cells), (codes[1:] - 1).take(rows))
