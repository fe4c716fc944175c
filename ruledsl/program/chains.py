"""Long runs of belief rules that differ only in one threshold, such as `Level > n`.

Each overrides all those with a looser threshold, so the pairs are too many to list.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import cast

from ruledsl.program.model import Signature
from ruledsl.syntax.tree import ORDERINGS, BeliefRule, Literal

LONG = 40  # the pairs of a shorter chain are quickly listed

Chain = list[list[int]]
"""Rungs from the loosest to the tightest. A rung is the rules with the same conditions."""


def chains(rules: Sequence[BeliefRule], signatures: Mapping[str, Signature]) -> list[Chain]:
    """The long chains. A rule is in one at most."""
    tested: dict[str, list[int]] = defaultdict(list)
    for number, rule in enumerate(rules):
        if any(condition.op in ORDERINGS for condition in rule.conditions):
            tested[rule.conclusion.atom.name].append(number)
    found: list[Chain] = []
    for numbers in tested.values():
        if len(numbers) >= LONG and all(_plain(rules[number], signatures) for number in numbers):
            found += _among({number: rules[number] for number in numbers}, signatures)
    return found


def _plain(rule: BeliefRule, signatures: Mapping[str, Signature]) -> bool:
    """Whether its ground conditions have one spelling, so that no rung has a twin elsewhere."""
    return not rule.variables and all(
        isinstance(c, Literal) and not (c.op == "!=" and signatures[c.atom.name].closed)
        for c in rule.conditions
    )


def _among(rules: Mapping[int, BeliefRule], signatures: Mapping[str, Signature]) -> list[Chain]:
    runs: dict[Hashable, dict[tuple[float, bool], list[int]]] = defaultdict(dict)
    for number, rule in rules.items():
        conditions = frozenset(cast(Sequence[Literal], rule.conditions))
        for test in conditions:
            # Known values, or another condition on the atom, could make two thresholds equivalent.
            if test.op in ORDERINGS and not signatures[test.atom.name].closed:
                rest = conditions - {test}
                if isinstance(test.value, int | float) and all(c.atom != test.atom for c in rest):
                    height = test.value if test.op[0] == ">" else -test.value, "=" not in test.op
                    run = runs[rule.conclusion.atom, rest, test.atom, test.op[0]]
                    run.setdefault(height, []).append(number)
    found, taken = [], set[int]()
    for run in sorted(runs.values(), key=len, reverse=True):
        chain = [run[height] for height in sorted(run) if run[height][0] not in taken]
        if len(chain) >= LONG:
            found.append(chain)
            taken.update(rung[0] for rung in chain)
    return found
