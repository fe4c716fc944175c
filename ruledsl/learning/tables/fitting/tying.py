"""Parameter tying: which of one variable's rules share a distribution, or one probability."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from ruledsl.arrays.graphs import connected_components
from ruledsl.arrays.types import Ids, Mask
from ruledsl.program.logic import unsatisfiable
from ruledsl.program.model import Program
from ruledsl.syntax.tree import BeliefRule, Literal


def families_of(rules: Sequence[BeliefRule]) -> tuple[Ids, Ids]:
    """The first rule with each rule's conditions, and the first of its rivals.

    Rivals have the same conditions and conclude different values with `=`.
    """
    first: dict[object, int] = {}
    families, rivals = np.empty((2, len(rules)), np.intp)
    for place, rule in enumerate(rules):
        families[place] = family = first.setdefault(frozenset(rule.conditions), place)
        repeated = first.setdefault((family, rule.conclusion), place) != place
        alone = repeated or rule.conclusion.op != "="
        rivals[place] = place if alone else first.setdefault(family, place)
    return families, rivals


def tied(program: Program, rules: Sequence[BeliefRule], active: Mask) -> Ids:
    """For each rule, the first whose probability it must keep. `active` is [rule, case].

    An imported network covers a table with families of rules that agree wherever they overlap. They
    must go on agreeing, or the network would have open rows. Rules that all have the same numbers
    are only placeholders, and with a base rate they are no such cover.
    """
    families, apart = families_of(rules)[0], np.arange(len(rules))
    stated: dict[int, set[tuple[Literal, float]]] = defaultdict(set)
    for family, rule in zip(families.tolist(), rules, strict=True):
        stated[family].add((rule.conclusion, rule.probability))
    alike: dict[object, list[int]] = defaultdict(list)
    for family, distribution in stated.items():
        alike[frozenset(distribution)].append(family)
    if len({rule.probability for rule in rules}) < 2 or not all(r.conditions for r in rules):
        return apart
    kinds = sum(active[members].any(axis=0).astype(int) for members in alike.values())
    if np.max(kinds) > 1 or active[list(stated)].sum(axis=0).max() < 2:
        return apart
    pairs = [
        (one, other)
        for members in alike.values()
        for one, other in combinations(members, 2)
        if not unsatisfiable([*rules[one].conditions, *rules[other].conditions], program, False)
    ]
    component = connected_components(len(rules), *np.array(pairs, np.intp).reshape(-1, 2).T)
    first: dict[object, int] = {}
    keys = zip(component[families].tolist(), (rule.conclusion for rule in rules), strict=True)
    return np.array([first.setdefault(key, place) for place, key in enumerate(keys)])
