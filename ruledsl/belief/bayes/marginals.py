"""Posterior marginals in a Bayesian network, for rows of hard and soft evidence."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from attrs import evolve, field, frozen

from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.belief.bayes import elimination, jeffrey
from ruledsl.belief.bayes.elimination import EliminationOrder, Factor, FactorScope
from ruledsl.belief.bayes.network import Network
from ruledsl.data.table import UNKNOWN

BATCH_CELLS = 4_000_000


@frozen(eq=False)
class SoftFinding:
    """Soft evidence: alternatives about `variables`, and a probability for each in each row.

    `allows` is [*variables' values, alternatives], and `probabilities` is [alternatives, rows].
    """

    variables: FactorScope
    allows: Mask
    probabilities: Floats


@frozen(eq=False)
class NetworkEvidence:
    """`known` has each row's value of some variables, or UNKNOWN."""

    rows: int = 1
    known: Mapping[int, Ids] = field(factory=dict)
    findings: Sequence[SoftFinding] = ()

    def take(self, rows: Ids) -> NetworkEvidence:
        known = {variable: codes[rows] for variable, codes in self.known.items()}
        findings = [evolve(f, probabilities=f.probabilities[:, rows]) for f in self.findings]
        return NetworkEvidence(len(rows), known, findings)


@frozen(eq=False)
class NodeMarginals:
    """`of` has [rows, values] for each wanted variable. It means nothing in an impossible row."""

    possible: Mask
    of: dict[int, Floats]


def posterior_marginals(
    network: Network, evidence: NetworkEvidence, wanted: Collection[int], limit: int
) -> NodeMarginals:
    """Raises `elimination.TooWide`, before building any table, if one row needs too many cells.

    Fewer wanted variables have fewer ancestors, so what is too wide at once is tried in halves.
    """
    try:
        return _at_once(network, evidence, wanted, limit)
    except elimination.TooWide:
        if len(wanted) < 2:
            raise
    ordered, half = sorted(wanted), len(wanted) // 2
    late, early = (
        posterior_marginals(network, evidence, half_wanted, limit)
        for half_wanted in (ordered[half:], ordered[:half])
    )
    return NodeMarginals(late.possible, early.of | late.of)


def _at_once(
    network: Network, evidence: NetworkEvidence, wanted: Collection[int], limit: int
) -> NodeMarginals:
    seen = [variable for variable, codes in evidence.known.items() if codes.max() != UNKNOWN]
    fixed = {variable for variable in seen if evidence.known[variable].min() != UNKNOWN}
    fixed.difference_update(wanted, *(finding.variables for finding in evidence.findings))
    soft = [variable for finding in evidence.findings for variable in finding.variables]
    relevant = network.ancestry([*seen, *soft, *wanted])

    factors = [
        Factor((*network.variables[v].parents, v), _log(network.variables[v].table)[..., None])
        for v in relevant
    ]
    # Each finding gets an extra variable, numbered below 0, for which alternative holds.
    factors += [
        Factor((*finding.variables, ~index), _log(finding.allows)[..., None])
        for index, finding in enumerate(evidence.findings)
    ]
    sizes = {f.scope[-1]: f.logs.shape[-2] for f in factors if f.scope[-1] not in fixed}
    scopes = [tuple(v for v in factor.scope if v not in fixed) for factor in factors]
    order = elimination.elimination_order(sizes, scopes, limit)

    found = NodeMarginals(
        np.empty(evidence.rows, bool), {v: np.empty((evidence.rows, sizes[v])) for v in wanted}
    )
    batches = -(-evidence.rows * (order.cells + len(factors)) // BATCH_CELLS)
    for rows in np.array_split(np.arange(evidence.rows), min(max(batches, 1), evidence.rows)):
        batch = evidence.take(rows)
        observed = [_fix(factor, batch.known, fixed) for factor in factors]
        observed += [_indicator(v, sizes[v], batch.known[v]) for v in seen if v not in fixed]
        found.possible[rows], marginals = _solve(order, observed, batch.findings, wanted)
        for variable, marginal in marginals.items():
            found.of[variable][rows] = marginal.T
    return found


def _log(table: Floats | Mask) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(table, dtype=float)


def _fix(factor: Factor, known: Mapping[int, Ids], fixed: Collection[int]) -> Factor:
    """The factor without the variables that every row knows."""
    axes = [axis for axis, variable in enumerate(factor.scope) if variable in fixed]
    if not axes:
        return factor
    last = np.moveaxis(factor.logs[..., 0], axes, range(-len(axes), 0))
    cells = np.ravel_multi_index([known[factor.scope[a]] for a in axes], last.shape[-len(axes) :])
    logs = last.reshape(*last.shape[: -len(axes)], -1).take(cells, axis=-1)
    return Factor(tuple(variable for variable in factor.scope if variable not in fixed), logs)


def _indicator(variable: int, size: int, codes: Ids) -> Factor:
    allowed = (codes == np.arange(size)[:, None]) | (codes == UNKNOWN)
    return Factor((variable,), np.where(allowed, 0, -np.inf))


def _solve(
    order: EliminationOrder,
    factors: list[Factor],
    findings: Sequence[SoftFinding],
    wanted: Collection[int],
) -> tuple[Mask, dict[int, Floats]]:
    if not findings:
        total, marginals = elimination.marginals(order, factors, wanted)
        return np.isfinite(total), marginals
    choices = [~index for index in range(len(findings))]
    cuts = np.cumsum([len(finding.probabilities) for finding in findings])[:-1]

    def weighted(weights: Floats) -> list[Factor]:
        pairs = zip(choices, np.split(weights, cuts), strict=True)
        return factors + [Factor((choice,), logs) for choice, logs in pairs]

    def weigh(weights: Floats) -> tuple[Floats, Floats]:
        total, marginals = elimination.marginals(order, weighted(weights), choices)
        return total, np.concatenate(list(marginals.values()))

    with np.errstate(invalid="ignore"):  # impossible rows have a loss of -inf
        weights, holds = jeffrey.reweigh(weigh, np.concatenate([f.probabilities for f in findings]))
    return holds, elimination.marginals(order, weighted(weights), wanted)[1]


def impossible_core(network: Network, evidence: NetworkEvidence, limit: int) -> list[int]:
    """The variables of a minimal impossible subset of one row's evidence, by delta debugging."""
    items: list[int | SoftFinding] = [
        v for v, codes in evidence.known.items() if codes[0] != UNKNOWN
    ]
    items += evidence.findings

    def possible(items: list[int | SoftFinding]) -> bool:
        known = {item: evidence.known[item] for item in items if isinstance(item, int)}
        findings = [item for item in items if isinstance(item, SoftFinding)]
        try:
            return bool(
                posterior_marginals(
                    network, NetworkEvidence(1, known, findings), (), limit
                ).possible[0]
            )
        except elimination.TooWide:  # less evidence may leave a wider network
            return True

    chunk = len(items)
    while chunk > 1:
        chunk = (chunk + 1) // 2
        for start in reversed(range(0, len(items), chunk)):
            fewer = items[:start] + items[start + chunk :]
            items = items if possible(fewer) else fewer
    return [v for item in items for v in ((item,) if isinstance(item, int) else item.variables)]
