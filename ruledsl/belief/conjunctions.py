"""The probability of a conjunction: by Bayes' rule on an AND node, or else by Fréchet bounds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ruledsl.arrays.types import Floats, Ids
from ruledsl.belief.options import InferenceOptions
from ruledsl.belief.results.listing import ListedBeliefs
from ruledsl.belief.solution import BY_BAYES, BY_ML, BY_SAMPLING
from ruledsl.belief.tables.decisions import Verdicts
from ruledsl.belief.tables.rows import Cells, TableInference
from ruledsl.diagnostics import LimitError
from ruledsl.match.constants import TRUE_ID
from ruledsl.match.relation import Relation
from ruledsl.program.model import Program
from ruledsl.program.probes import with_probe
from ruledsl.syntax.tree import TOLERANCE, Atom, Literal, Query


class Bounds(NamedTuple):
    """An interval for each row, and the method that gave it."""

    lower: Floats
    upper: Floats
    origin: Ids

    def mean(self, weights: Floats) -> Bounds:
        """One row with the weighted mean."""
        origin = np.array([weakest(self.origin)])
        return Bounds(self.lower[None] @ weights, self.upper[None] @ weights, origin)

    def listed(self, text: str) -> ListedBeliefs:
        """The one row, as the belief in a proposition with this text."""
        ends = self.lower.item(), self.upper.item()
        return ListedBeliefs.uniform(text, Relation((), 1), TRUE_ID, ends, self.origin)


def weakest(origins: Ids) -> int:
    """The origin of a mean of beliefs with these origins."""
    return next((one for one in (BY_ML, BY_SAMPLING) if one in origins), BY_BAYES)


def conjunction_bounds(
    program: Program,
    literals: Sequence[Literal],
    options: InferenceOptions,
    cells: Cells | None = None,
    count: int = 1,
) -> Bounds:
    """The probability that all these ground literals hold, in each row of `cells`."""

    def answer(asked: Program, atoms: Sequence[Atom]) -> dict[Atom, Verdicts]:
        return TableInference(asked, cells or {}, count, atoms, options).answer()

    def probed(conditions: Sequence[Literal]) -> Bounds:
        with_rule, name = with_probe(program, Query(tuple(conditions)), "causes")
        (probe,) = answer(with_rule, [Atom(name)]).values()
        return Bounds(probe.lower[:, 0], probe.upper[:, 0], probe.origin)

    defined = [one for one in literals if one.atom.name in program.defined]
    believed = list(dict.fromkeys(one for one in literals if one not in defined))
    beliefs = answer(program, [one.atom for one in believed]) if believed else {}
    ends = [beliefs[one.atom].bounds(one) for one in believed]
    if defined:
        ends.append(probed(defined)[:2])
    lowers, uppers = np.array(ends).transpose(1, 0, 2)
    lower = lowers.prod(axis=0) if options.independent else 1 - (1 - lowers).sum(axis=0)
    lower, upper = lower.clip(0), uppers.min(axis=0)
    exact = np.all([verdicts.exact for verdicts in beliefs.values()], axis=0)
    settled = upper - lower <= TOLERANCE
    origin = np.where((exact | settled) & options.method.uses_bayes, BY_BAYES, BY_ML)

    # A rule would take a condition on which nothing is known to be false.
    linked = ~settled & (uppers - lowers < 1).all(axis=0)
    chained = program.unchained.isdisjoint(one.atom.name for one in believed)
    if len(believed) < 2 or not (options.method.uses_bayes and chained and linked.any()):
        return Bounds(lower, upper, origin)
    try:
        both = probed(literals)
    except LimitError:
        if not options.method.uses_ml:
            raise
        return Bounds(lower, upper, np.where(settled, origin, BY_ML))
    pairs = zip(both, (lower, upper, origin), strict=True)
    return Bounds(*(np.where(linked, new, old) for new, old in pairs))
