"""Threshold chains: long runs of belief rules that differ only in a bound, such as `Level > n`.

Each overrides all those with a looser bound, so a sorted chain stands in for the quadratic list
of pairs.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import cast

from ruledsl.program.belief_rules import BeliefRules
from ruledsl.program.model import Signature
from ruledsl.syntax.tree import ORDERINGS, BeliefRule, Literal

_LONG = 40  # the pairs of a shorter chain are quickly listed

ThresholdChain = list[list[int]]
"""The rules at each rank, from the loosest bound to the tightest."""


def threshold_chains(
    rules: BeliefRules, signatures: Mapping[str, Signature]
) -> list[ThresholdChain]:
    """The long chains. A rule is in one at most."""
    tested: dict[str, list[int]] = defaultdict(list)
    if any(condition.op in ORDERINGS for condition in rules.encoded.tests):
        for number, rule in enumerate(rules):
            if any(condition.op in ORDERINGS for condition in rule.conditions):
                tested[rule.conclusion.atom.name].append(number)
    chains: list[ThresholdChain] = []
    for numbers in tested.values():
        if len(numbers) >= _LONG and all(
            _is_canonical(rules[number], signatures) for number in numbers
        ):
            chains += _chains_among({number: rules[number] for number in numbers}, signatures)
    return chains


def _is_canonical(rule: BeliefRule, signatures: Mapping[str, Signature]) -> bool:
    """Whether its ground conditions have one spelling, so equivalent rules have equal ones."""
    return not rule.variables and all(
        isinstance(c, Literal) and not (c.op == "!=" and signatures[c.atom.name].closed)
        for c in rule.conditions
    )


def _chains_among(
    rules: Mapping[int, BeliefRule], signatures: Mapping[str, Signature]
) -> list[ThresholdChain]:
    runs: dict[Hashable, dict[tuple[float, bool], list[int]]] = defaultdict(dict)
    for number, rule in rules.items():
        conditions = frozenset(cast(Sequence[Literal], rule.conditions))
        for test in conditions:
            # Known values, or another condition on the atom, could make two thresholds equivalent.
            if test.op in ORDERINGS and not signatures[test.atom.name].closed:
                rest = conditions - {test}
                if isinstance(test.value, int | float) and all(c.atom != test.atom for c in rest):
                    tightness = test.value if test.op[0] == ">" else -test.value, "=" not in test.op
                    run = runs[rule.conclusion.atom, rest, test.atom, test.op[0]]
                    run.setdefault(tightness, []).append(number)
    chains, taken = [], set[int]()
    for run in sorted(runs.values(), key=len, reverse=True):
        chain = [run[tightness] for tightness in sorted(run) if run[tightness][0] not in taken]
        if len(chain) >= _LONG:
            chains.append(chain)
            taken.update(rank[0] for rank in chain)
    return chains
