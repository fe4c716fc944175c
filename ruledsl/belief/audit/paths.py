"""Which way evidence passes through a rule."""

import typing
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from ruledsl.syntax.tree import Atom, BeliefRule, Literal

Path = typing.Literal["forward", "backward", "both", "none"]


def paths(rules: Sequence[BeliefRule], sources: Iterable[Iterable[Atom]]) -> list[Path]:
    """Evidence spreads from each source along the rules, with or against their arrows.

    It passes forward through a rule whose conditions it reaches first, and backward through one
    whose conclusion it reaches first.
    """
    neighbours: dict[Atom, set[Atom]] = defaultdict(set)
    for rule in rules:
        for atom in _read_by(rule):
            neighbours[atom].add(rule.conclusion.atom)
            neighbours[rule.conclusion.atom].add(atom)
    spreads = [_distances(source, neighbours) for source in sources]
    return [_path(rule, spreads) for rule in rules]


def _read_by(rule: BeliefRule) -> list[Atom]:
    return [condition.atom for condition in rule.conditions if isinstance(condition, Literal)]


def _distances(source: Iterable[Atom], neighbours: Mapping[Atom, set[Atom]]) -> dict[Atom, int]:
    distances = dict.fromkeys(source, 0)
    queue = list(distances)
    for atom in queue:
        for other in neighbours[atom]:
            if other not in distances:
                distances[other] = distances[atom] + 1
                queue.append(other)
    return distances


def _path(rule: BeliefRule, spreads: Iterable[Mapping[Atom, int]]) -> Path:
    conditions, conclusion = _read_by(rule), rule.conclusion.atom
    leads = [
        distances[conclusion] - min(distances[atom] for atom in conditions)
        for distances in spreads
        if conditions and conclusion in distances
    ]
    if not leads:
        return "none"
    return "forward" if min(leads) > 0 else "backward" if max(leads) < 0 else "both"
