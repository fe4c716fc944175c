"""The probabilities of a decision list: m-estimates on the rows that each rule decides.

The interpreter lets the most probable rule decide, so the estimates must keep the list's order
wherever two rules meet. That is isotonic regression, by pooling adjacent violators.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ruledsl.arrays.types import Floats, Mask
from ruledsl.learning.rounding import decisive, nudged, rounded, rounded_together
from ruledsl.learning.tables.rule_sets.mdl import prior_rows


def decision_list_rates(
    covered: Floats, decided: Floats, labels: Sequence[int], meet: Mask, clash: Mask
) -> tuple[list[float], list[float]]:
    """Each rule's probability and each class's base rate, rounded, with ties broken.

    The counts are [rule, class], with a last row for the base rates, which cover all. `meet` says
    which rules apply to some row together, and `clash` which for different classes ever could.
    """
    prior, totals = prior_rows(covered[-1].sum()), np.maximum(covered[-1], 0.5)
    wider = covered + prior * totals / totals.sum()
    # Where a rule decides all that it covers, there is no wider rate but the table's.
    shadowed = decided + prior * wider / wider.sum(axis=1, keepdims=True)
    counts = np.where((covered - decided).sum(axis=1, keepdims=True) > 0, shadowed, wider)
    rules = len(labels)
    # After the rules comes a node for each base rate. A rule below its base rate would count
    # against its class where it meets another.
    hits = np.append(counts[np.arange(rules), list(labels)], counts[-1])
    sizes = np.append(counts[:-1].sum(axis=1), [counts[-1].sum()] * counts.shape[1])
    above = [(int(one), int(other)) for one, other in np.argwhere(np.triu(meet, 1))]
    above += [(rule, rules + labels[rule]) for rule in sorted({r for pair in above for r in pair})]
    rates = _isotonic(hits, sizes, above)

    base, uncovered = rates[rules:], counts[-1] / counts[-1].sum()
    if (
        free := np.isclose(base, uncovered)
    ).any():  # these take up what pooling took from the others
        base[free] *= (1 - base[~free].sum()) / base[free].sum()
    base_rates = decisive(rounded_together((base / base.sum()).tolist()), int(uncovered.argmax()))

    probabilities = [rounded(rate) for rate in rates[:rules]]
    floors = {rule: base_rates[node - rules] for rule, node in above if node >= rules}
    for rule in reversed(range(rules)):
        if rule in floors and probabilities[rule] <= floors[rule]:
            probabilities[rule] = nudged(floors[rule], 1)
        later = [(probabilities[other], other) for other in range(rule + 1, rules)]
        for rival, other in sorted(later):
            if clash[rule, other] and (
                probabilities[rule] == rival or (meet[rule, other] and probabilities[rule] < rival)
            ):
                probabilities[rule] = nudged(rival, 1)
    return probabilities, base_rates


def _isotonic(hits: Floats, sizes: Floats, above: list[tuple[int, int]]) -> Floats:
    """The rates, pooled until the first of each pair is at least the second, worst pair first."""
    blocks = np.arange(len(hits))
    higher, lower = np.array(above, int).reshape(-1, 2).T
    while True:
        rates: Floats = np.bincount(blocks, hits)[blocks] / np.bincount(blocks, sizes)[blocks]
        violations = rates[lower] - rates[higher]
        if violations.max(initial=0) <= 0:
            return rates
        worst = violations.argmax()
        blocks[blocks == blocks[lower[worst]]] = blocks[higher[worst]]
