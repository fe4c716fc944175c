"""Choosing a small set of rules that predicts well: add the best rule, revise each, repeat."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from functools import reduce
from heapq import nlargest
from itertools import product

import numpy as np
from attrs import frozen

from ruledsl.learning.progress import Progress
from ruledsl.learning.tables.beam import ERROR_BITS, Aim, candidates, placements
from ruledsl.learning.tables.bitsets import Bits, count
from ruledsl.learning.tables.mdl import Rule, RuleSet, make_rule
from ruledsl.learning.tables.training import Body, Examples

_WIDTH = 4  # a wider beam finds more rules that hold by chance
_ROUNDS = 3
_LARGE_SET = 24
_SHORTLIST = 5
_WORTH_A_ROUND = 0.02  # the share of a large set's cost that revising must save, to go on
_UNEXPLAINED = 0.1  # the share of the errors that must remain, for a wide search
_WIDE_CANDIDATES = 600_000  # of one length
_WIDE_WORDS = 300_000_000
_WIDE_CONDITIONS = 6
_MOST_COMBINATIONS = 256
_WIDE_MARGIN = 0.5
_GAIN = 1e-6


@frozen
class Selector:
    examples: Examples
    longest: int
    progress: Progress

    def select(self) -> RuleSet:
        empty = RuleSet(self.examples)
        chosen = self._settled(empty)
        if chosen.errors > _UNEXPLAINED * empty.errors:
            while chosen.errors and (wider := self._widened(chosen)) is not chosen:
                chosen = self._settled(wider)
        return chosen if self._beyond_chance(chosen, empty) else empty

    def _beyond_chance(self, chosen: RuleSet, empty: RuleSet) -> bool:
        """Whether one rule tells more than its undiscounted price, or all earn theirs twice."""
        examples = self.examples
        return empty.misfit - chosen.misfit > 2 * chosen.price or any(
            rule.bits > examples.leniency**2 * (examples.price(rule.body) + 1)
            for rule in chosen.rules
        )

    def _settled(self, chosen: RuleSet) -> RuleSet:
        for _ in range(_ROUNDS):
            grown = self._grown(chosen)
            chosen = self._revised(grown)
            slow = len(chosen.rules) >= _LARGE_SET
            if grown.cost - chosen.cost <= slow * _WORTH_A_ROUND * chosen.cost:
                break
        return chosen

    def _grown(self, chosen: RuleSet) -> RuleSet:
        """Adds the best rule while one gains. A class's last gain stands in for its next."""
        labels = np.flatnonzero(self.examples.class_sizes).tolist()
        gains = dict.fromkeys(labels, np.inf)
        offers: dict[int, RuleSet] = {}
        while gains:
            label = max(gains, key=gains.__getitem__)
            if label in offers:
                chosen, offers = offers[label], {}
                done = len(labels) - len(gains)
                self.progress(f"{len(chosen.rules)} rules chosen; classes done", done, len(labels))
                continue
            offer = self._best(chosen, label, self._proposals(chosen, label))
            offers[label], gains[label] = offer, chosen.cost - offer.cost
            if offer is chosen:
                del gains[label]
        return chosen

    def _revised(self, chosen: RuleSet) -> RuleSet:
        """Drops or replaces each rule, the least probable first, where that costs less."""
        for done, rule in enumerate(reversed(chosen.rules)):
            self.progress("rules revised", done, len(chosen.rules))
            rest = chosen.without(rule)
            bodies = [rule.body, *self._proposals(rest, rule.label, rule.body)]
            offer = self._best(rest, rule.label, bodies)
            if offer.cost < chosen.cost - _GAIN:
                chosen = offer
        return chosen

    def _widened(self, chosen: RuleSet) -> RuleSet:
        """Adds rules whose conditions say nothing apart, by trying combinations of columns."""
        examples, menu = self.examples, self.examples.coarse_menu
        longest = min(self.longest, _WIDE_CONDITIONS)
        budget = min(_WIDE_CANDIDATES, _WIDE_WORDS // len(examples.everything))
        width = 1 + budget // (1 + len(menu.items))
        for label in np.argsort(-count(examples.classes & ~chosen.right), kind="stable")[
            :2
        ].tolist():
            aim = self._aims(chosen, label)[-1]
            bodies = list(candidates(examples, aim, menu, width, longest, blind=longest))
            known = (*bodies, *(rule.body for rule in chosen.rules))
            groups = dict.fromkeys(frozenset(item.column for item in body) for body in known)
            offers = [
                self._best(chosen, label, bodies),
                *(self._tabulated(chosen, label, g) for g in groups),
            ]
            # So wide a search finds more by chance, so its rules must earn more than their price.
            best = min(offers, key=lambda offer: offer.cost + _WIDE_MARGIN * offer.price)
            if chosen.cost - best.cost > _WIDE_MARGIN * (best.price - chosen.price):
                return best
        return chosen

    def _tabulated(self, chosen: RuleSet, label: int, columns: Iterable[int]) -> RuleSet:
        """With a rule for each combination of these columns' values that mends decisions."""
        choices = [self.examples.coarse[column] for column in sorted(columns)]
        if math.prod(map(len, choices)) > _MOST_COMBINATIONS:
            return chosen
        rules = filter(None, (make_rule(self.examples, body, label) for body in product(*choices)))
        mending = [rule for rule in rules if chosen.mended_by(rule) > rule.price - rule.naming]
        return reduce(RuleSet.with_rule, mending, chosen)

    def _aims(self, chosen: RuleSet, label: int) -> list[Aim]:
        """To cover the class where no rule for it speaks yet, and to mend wrong decisions."""
        members, everything = self.examples.classes[label], self.examples.everything
        own = [place for place, rule in enumerate(chosen.rules) if rule.label == label]
        covered: Bits = np.bitwise_or.reduce(chosen.spoken_for[own])
        aims = [Aim(members & ~covered, everything & ~members)]
        mending = Aim(members & ~chosen.right, chosen.right & ~members)
        if mending.wanted.any() and not np.array_equal(aims[0], mending):
            aims.append(mending)
        return aims

    def _proposals(self, chosen: RuleSet, label: int, old: Body = ()) -> Iterator[Body]:
        examples = self.examples
        aims = self._aims(chosen, label)
        for aim in aims:
            yield from candidates(examples, aim, examples.menu, _WIDTH, self.longest)
        for start in (old, *_shortened(old)) if old else ():
            longest = min(self.longest, len(start) + 1)
            yield from candidates(examples, aims[-1], examples.menu, 1, longest, start)

    def _best(self, chosen: RuleSet, label: int, bodies: Iterable[Body]) -> RuleSet:
        """The set with the best of these rules, polished; or the same set if none gains."""
        seen = {rule.body for rule in chosen.rules if rule.label == label}
        best: tuple[RuleSet, Rule] | None = None
        aim = self._aims(chosen, label)[-1]
        while True:
            last = best
            fresh = [body for body in dict.fromkeys(map(_sorted, bodies)) if body not in seen]
            seen.update(fresh)
            for rule in self._shortlist(chosen, label, fresh):
                offer = chosen.with_rule(rule)
                if best is None or offer.cost < best[0].cost - _GAIN:
                    best = offer, rule
            if best is None or best is last:
                return best[0] if best and best[0].cost < chosen.cost - _GAIN else chosen
            bodies = self._variants(best[1].body, aim)

    def _shortlist(self, chosen: RuleSet, label: int, bodies: list[Body]) -> list[Rule]:
        """A large set is slow to judge, so it is tried with the likeliest few rules only."""
        rules = [rule for body in bodies if (rule := make_rule(self.examples, body, label))]
        if len(chosen.rules) < _LARGE_SET:
            return rules
        return nlargest(_SHORTLIST, rules, lambda r: 2 * ERROR_BITS * chosen.mended_by(r) - r.price)

    def _variants(self, body: Body, aim: Aim) -> Iterator[Body]:
        """The body with one condition dropped, or one threshold moved."""
        for item in body:
            rest = tuple(other for other in body if other != item)
            if rest:
                yield rest
            if item.threshold:
                yield from ((*rest, moved) for moved in placements(self.examples, aim, rest, item))


def _sorted(body: Body) -> Body:
    return tuple(sorted(body))


def _shortened(body: Body) -> Iterator[Body]:
    return (body[:place] + body[place + 1 :] for place in range(len(body) if len(body) > 1 else 0))
