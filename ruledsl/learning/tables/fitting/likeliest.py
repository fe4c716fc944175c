"""The likelihood of `likeliest` rules in closed form, where every condition is true or false.

It is ML updating on bitsets of cases, and it tells which rules each case's probability rests on:
two for each value. That makes the slopes of all the rules as cheap as a few likelihoods. It is
exact, but for a variable of many values where several overridden rules are alone on one side: the
interpreter keeps the likeliest of those, and this keeps them all.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ruledsl.arrays.bitsets import Bits, first_containing, made_disjoint, pack, popcount
from ruledsl.arrays.ragged import sums
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.belief.ml.intervals import estimates
from ruledsl.learning.tables.fitting.rprop import DELTA, FLOOR, Surface, raised
from ruledsl.syntax.tree import TOLERANCE

_SAMPLE = 2048  # cases on which a leap of one rule is judged


class Conclusions(NamedTuple):
    """Rule `r` concludes the value `values[r]`, or `denies` it."""

    values: Ids
    denies: Mask
    is_base: Mask
    overriders: Mapping[int, Ids]
    """Those of each rule with conditions that has any."""
    closed: bool
    """Whether all the values are named. If not, the last stands for the others."""


class LikeliestRows:
    """`covered` and `active` are [rule, case], and `observed[value, case]` marks the outcomes.

    A term is a rule's probability or its complement, and is named by its place in `_terms`.
    """

    def __init__(self, rules: Conclusions, covered: Mask, active: Mask, observed: Mask) -> None:
        self._binary = rules.closed and len(observed) == 2
        if self._binary:
            rules = rules._replace(
                values=0 * rules.values, denies=rules.denies ^ (rules.values > 0)
            )
        self._rules, self._observed, self._active, self.covered = rules, observed, active, covered
        self._covered_bits, self._active_bits = pack(covered), pack(active)
        self._overridden = (self._covered_bits != self._active_bits).any(axis=1)
        count = len(rules.values)
        self._chances = np.arange(count) + (count + 1) * rules.denies
        """The term that each rule gives its value."""
        self._fixed: Ids | None = None
        values = range(len(observed))
        if all(_disjoint(self._active_bits[rules.values == v]) for v in values):
            self._rules = rules._replace(overriders={})  # with no conflict, they change nothing
            self._fixed = self._ends(np.zeros(count))

    def contenders(
        self, cases: Ids, moving: Mask, probabilities: Floats
    ) -> tuple[Ids, LikeliestRows]:
        """The rules that can decide these cases as the `moving` ones change, and their likelihood.

        The others are hidden behind stronger rules, so the contenders are few however many overlap.
        """
        rules, covered = self._rules, self.covered.take(cases, 1)
        active = covered.copy()
        active[self._overridden] = self._active[self._overridden].take(cases, 1)
        chances, still = _terms(probabilities)[self._chances], pack(active & ~moving[:, None])
        speaking, overridden = self._speakers(probabilities, chances, pack(covered), still)
        wanted = moving | rules.is_base | speaking.any(axis=1)
        generals = {members.item(-1) for members, _ in overridden}
        generals |= {
            r for r, others in rules.overriders.items() if moving[r] or moving[others].any()
        }
        for rule in generals:
            wanted[rule] = wanted[rules.overriders[rule]] = True
        places, chosen = wanted.cumsum() - 1, wanted.nonzero()[0]
        overriders = {places.item(rule): places[rules.overriders[rule]] for rule in generals}
        values, denies, is_base = (array[chosen] for array in rules[:3])
        few = Conclusions(values, denies, is_base, overriders, rules.closed)
        return chosen, LikeliestRows(few, covered[chosen], active[chosen], self._observed[:, cases])

    def likelihoods(self, probabilities: Floats) -> Floats:
        return self._evaluate(_terms(probabilities)[self._ends(probabilities)], self._observed)

    def slopes(self, probabilities: Floats, rivals: Ids, weights: Floats) -> tuple[float, Floats]:
        """One finite difference serves all the rules that give one end of one value."""
        rivals, ends = np.append(rivals, -1), self._ends(probabilities)
        complemented = ends >= len(rivals)
        rules, slopes = ends - complemented * len(rivals), np.zeros(len(rivals))
        logs = np.log(self._evaluate(_terms(probabilities)[ends], self._observed) + FLOOR)
        stated = _terms(probabilities)[rules]
        places = [(end, value) for end in range(2) for value in range(ends.shape[1])]
        for done, place in enumerate(places):
            fresh = rules[place] < len(probabilities)
            for earlier in places[:done]:
                fresh &= rules[place] != rules[earlier]
            cases = fresh.nonzero()[0]
            others = rules.take(cases, 2)
            rule = others[place]
            trial = raised(stated.take(cases, 2), others == rule, rivals[others] == rivals[rule])
            trial = abs(complemented.take(cases, 2) - trial)
            after = np.log(self._evaluate(trial, self._observed.take(cases, 1)) + FLOOR)
            slopes += sums(rule, weights[cases] * (after - logs[cases]), len(slopes))
        return float(weights @ logs), slopes[:-1] / DELTA

    def _ends(self, probabilities: Floats) -> Ids:
        """[2, value, case]: the terms that give each value's greatest lower and least upper end."""
        if self._fixed is not None:
            return self._fixed
        rules, terms, size = self._rules, _terms(probabilities), self._observed.shape[1]
        zero, one = len(probabilities), len(terms) - 1
        speaking, overridden = self._speakers(
            probabilities, terms[self._chances], self._covered_bits, self._active_bits
        )
        ends = np.empty((2, 1 if self._binary else len(self._observed), size), np.intp)
        for value in range(ends.shape[1]):
            about = rules.values == value
            lower = np.where(about, self._chances, zero)
            upper = np.where(about, self._chances, (self._chances + zero + 1) % len(terms))
            for end, offers, sign, default in ((0, lower, -1, zero), (1, upper, 1, one)):
                keys, ranked, sets = sign * terms[offers], [about.nonzero()[0]], [speaking[about]]
                # An overridden rule offers the weakest term among its own and its overriders'.
                for members, cases in overridden:
                    if about[members].any():
                        ranked.append(members[np.argsort(-keys[members], kind="stable")])
                        sets.append(made_disjoint(self._covered_bits[ranked[-1]]) & cases)
                order = np.argsort(keys[offering := np.concatenate(ranked)], kind="stable")
                first = first_containing(np.concatenate(sets)[order], size)
                ends[end, value] = np.append(offers[offering[order]], default)[first]
        return ends

    def _speakers(
        self, probabilities: Floats, chances: Floats, covered: Bits, active: Bits
    ) -> tuple[Bits, list[tuple[Ids, Bits]]]:
        """The cases in which each rule speaks for its side of its value.

        An overridden rule speaks where no other is on its side. Those that may then matter come
        second, each among its overriders.
        """
        values, _, is_base, overriders, _ = self._rules
        rates = np.bincount(values, is_base)[values]
        base = np.where(rates, sums(values, chances * is_base)[values] / np.maximum(rates, 1), 0.5)
        sided = (abs(chances - base) > TOLERANCE) & ((rates > 0) | (probabilities > 0.5))
        sides = np.sign(chances - base) * sided
        camps, speaking, taken = 3 * values + sides, active.copy(), {}
        order = np.argsort(-sides * chances, kind="stable")
        for camp in set(camps[sided].tolist()):
            ranked = order[camps[order] == camp]
            speaking[ranked] = made_disjoint(speaking[ranked])
            taken[camp] = np.bitwise_or.reduce(speaking[ranked])
        overridden = []
        for rule, others in overriders.items():
            if not sided[rule] or (camps[others] != camps[rule]).any():
                cases = covered[rule] & ~active[rule]
                if (cases := cases & ~taken.get(camps[rule], np.uint64(0))).any():
                    overridden.append((np.append(others, rule), cases))
        return speaking, overridden

    def _evaluate(self, ends: Floats, observed: Mask) -> Floats:
        """The estimate of each case's outcome. `t` is as in the span, and `room` is 1 - f."""
        t, room = ends
        if (certain := t >= 1).any() or (room <= 0).any():
            settled = certain.any(axis=0)
            t, room = np.where(settled, certain, t * (room > 0)), np.where(settled, certain, room)
        if self._binary:
            return np.asarray((observed[0] * (t + room)[0] + observed[1] * (2 - t - room)[0]) / 2)
        best = t.max(axis=0)
        alone = (t == best) & ((t == best).sum(axis=0) == 1)
        room = np.minimum(room, 1 - np.where(alone, (t * ~alone).max(axis=0), best))
        if self._rules.closed:
            most = np.maximum(t, room)
            t = np.maximum(t, 1 + most - most.sum(axis=0))
        least = np.minimum(t, room)
        room = np.minimum(room, np.maximum(1 + least - least.sum(axis=0), 0))
        lower, upper = np.minimum(t, room), np.maximum(t, room)
        if self._rules.closed:
            upper = np.minimum(upper + np.maximum(1 - upper.sum(axis=0), 0), 1)
        widths = upper - lower
        shares = estimates(lower, widths, lower.sum(axis=0), widths.sum(axis=0))
        return np.asarray((shares * observed).sum(axis=0))


def _terms(probabilities: Floats) -> Floats:
    """The probabilities and 0, followed by their complements."""
    return np.concatenate([probabilities, [0], 1 - probabilities, [1]])


def _disjoint(sets: Bits) -> bool:
    return bool(popcount(sets).sum() == popcount(np.bitwise_or.reduce(sets)))


class ClosedSurface(Surface):
    def __init__(self, rows: LikeliestRows, rivals: Ids, weights: Floats) -> None:
        super().__init__(rows.likelihoods, rivals, weights)
        self._rows = rows

    def slopes(self, probabilities: Floats) -> tuple[float, Floats]:
        return self._rows.slopes(probabilities, self.rivals, self.weights)

    def around(self, rule: int, point: Floats) -> Surface:
        cases = self._rows.covered[rule].nonzero()[0]
        cases = cases[:: 1 + len(cases) // _SAMPLE]
        chosen, rows = self._rows.contenders(cases, self.rivals == self.rivals[rule], point)
        return Surface(
            lambda trial: rows.likelihoods(trial[chosen]), self.rivals, self.weights[cases]
        )
