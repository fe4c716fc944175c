"""Learning from positive and unlabelled examples: how many of a rule's misses are really false.

Facts are taken to be missing completely at random (Elkan and Noto). Then each hit stands for a
fixed number of missing facts, which are among the misses.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from attrs import frozen

_USUAL, _LEAST, _MOST = 0.9, 0.75, 0.95
_DOUBT = 0.05  # the share of misses that always counts as false, so that fewer are always better
_MANY_FACTS = 1500
_WITNESSES = 3  # relations whose best rules must agree on a share


@frozen
class Completeness:
    share: float | None
    """Of all true facts, the share that is stated. None where misses are stated to be false."""

    def false(self, misses: Any, hits: Any) -> Any:
        """The false instances, on the scale on which each hit is one new fact.

        Misses within a standard error of the number of missing facts are put down to those. One
        miss and one false instance are added, so that no rule is certain.
        """
        if self.share is None:
            return misses + 1
        odds = self.share / (1 - self.share)
        return np.maximum(odds * (misses + 1) - hits - np.sqrt(odds * hits), _DOUBT * misses) + 1

    def lenient(self, facts: int) -> Completeness:
        """With up to twice the missing facts, the more facts a target has.

        Missing facts come in clusters. In a large relation these stand out, and a search would
        spend its rules on fencing them off.
        """
        if self.share is None:
            return self
        missing = (1 - self.share) * (1 + min(1, facts / _MANY_FACTS) ** 2)
        return Completeness(self.share / (self.share + missing))


LABELLED = Completeness(None)


def estimate(relations: Iterable[Iterable[tuple[float, float]]]) -> Completeness:
    """From the facts that each relation's rules conclude, each with the rule's precision.

    A rule that never fails is right as often as facts are stated. One rule cannot show that it
    never fails, so the best rules of several relations must reach the same ceiling.
    """
    relations = [list(rules) for rules in relations]
    best = [max(rules, key=_lower_bound, default=(0, 0)) for rules in relations]
    witnesses = sorted(best, key=_lower_bound)[-_WITNESSES:]
    if len(witnesses) < _WITNESSES or not _lower_bound(witnesses[0]):
        return Completeness(_USUAL)
    ceiling = _pooled(witnesses)
    if ceiling < _LEAST or not all(_reaches(rule, ceiling) for rule in witnesses):
        return Completeness(_USUAL)
    # The best rules were lucky too, so all that are as good within chance have a say.
    peers = [rule for rules in relations for rule in rules if _reaches(rule, ceiling)]
    return Completeness(float(np.clip(_pooled(peers), _LEAST, _MOST)))


def _pooled(rules: list[tuple[float, float]]) -> float:
    return sum(facts * precision for facts, precision in rules) / sum(facts for facts, _ in rules)


def _reaches(rule: tuple[float, float], ceiling: float) -> bool:
    facts, precision = rule
    return precision >= max(_LEAST, ceiling - 0.02 - 2 * math.sqrt(ceiling * (1 - ceiling) / facts))


def _lower_bound(rule: tuple[float, float]) -> float:
    facts, precision = rule
    return max(0.0, precision - 2 / facts**0.5) if facts else 0.0
