"""How ML updating gave one variable its interval: the winning instances, and the others."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ruledsl.arrays.types import Mask
from ruledsl.belief.explain import phrases
from ruledsl.belief.ground.cells import ALWAYS
from ruledsl.belief.ml.exceptions import implied
from ruledsl.belief.ml.updating import Updated
from ruledsl.display.parts import Reason, number
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import TOLERANCE, Literal

Grounds = Callable[[int], Sequence[Reason]]
"""The reasons for an instance's conditions."""


class Offer(NamedTuple):
    """An instance's term for `V op value`: `chance` times its support, less an `error`."""

    instance: int
    value: Constant | None
    op: str
    chance: float
    error: float
    term: float


class Account:
    def __init__(self, updated: Updated, variable: int, value: Constant, grounds: Grounds) -> None:
        self.updated, self.net = updated, updated.net
        self.variable, self.grounds = variable, grounds
        self.working, self.values = updated.working(variable), self.net.values(variable)
        self.value = value if value in self.values else None
        self._shown: set[int] = set()

    def reasons(self, op: str, whole: bool) -> list[Reason]:
        """What sets the lower end of `V op value`; if `whole`, the upper end and the losers too."""
        if self.value not in self.values:
            return [Reason("that is not one of its values", role="quiet")]
        place, spans = self.values.index(self.value), self.working.spans
        t, f = (ends[place] for ends in spans.get("kept", spans["all"]))
        lower, upper = (ends[place] for ends in self.updated.intervals(self.variable))
        clamped = max(abs(lower - min(t, 1 - f)), abs(upper - max(t, 1 - f))) > TOLERANCE
        crossed = t + f > 1 + TOLERANCE

        offers: list[Offer] = []
        sums: list[Reason] = []
        if clamped:
            offers += self._certain()
        for side, end in (("=", t), ("!=", f)):
            if end > TOLERANCE and (side == op or whole or crossed or clamped):
                own, added = self._behind(side, end, op)
                offers, sums = offers + own, sums + added
        by_instance: dict[int, list[Offer]] = defaultdict(list)
        for offer in sorted(dict.fromkeys(offers), key=lambda offer: offer.op != op):
            by_instance[offer.instance].append(offer)
        self._shown.update(by_instance)
        found = [self._winner(own, op) for own in by_instance.values()]

        found += sums
        if crossed:
            outcome = "certain rules win" if clamped else "the interval spans the disagreement"
            found.append(
                Reason(f"conflict: the rules for and against disagree; {outcome}", role="warning")
            )
        elif clamped:
            found.append(Reason("certain rules bound the interval", role="quiet"))
        return found + self._losers(op, whole)

    def _behind(self, op: str, end: float, asked: str) -> tuple[list[Offer], list[Reason]]:
        """The offer that sets one end; or those on other values that do, and how they add up."""
        kept, spans = self.working.kept, self.working.spans
        best = self._best(self.value, op, kept)
        if best and best.term >= end - TOLERANCE:
            return [best], []
        least = dict(zip(self.values, spans.get("kept", spans["all"])[0], strict=True))
        others = [value for value in self.values if value not in (self.value, None)]
        against = [self._best(value, "!=", kept) for value in others]
        if op == "=":
            offers, shares = against, [1 - offer.term if offer else 1 for offer in against]
        else:
            offers = [self._best(value, "=", kept) for value in others]
            shares = [least[value] for value in others if least[value]]
            if sum(offer.term for offer in offers if offer) < end - TOLERANCE:
                offers += against
        total = " + ".join(map(number, shares))
        total = f"1 - ({total})" if asked == "=" else total
        bound = (
            f"at least {total} = {number(end)}"
            if op == asked
            else f"at most {total} = {number(1 - end)}"
        )
        taken = "can take no more" if op == "=" else "take their share"
        return list(filter(None, offers)), [Reason(f"{bound}, as the other values {taken}")]

    def _certain(self) -> Iterator[Offer]:
        """The greatest terms of certain rules."""
        among = self.working.support > 0
        values = [self.value] if len(self.values) == 2 else self.values
        offers = (
            self._best(value, op, among, certain=True) for value in values for op in ("=", "!=")
        )
        return (o for o in offers if o and (o.op == "=" or o.value == self.value or self._says(o)))

    def _says(self, offer: Offer) -> bool:
        return phrases.rule_of(self.net, offer.instance).conclusion.value == offer.value

    def _best(
        self, value: Constant | None, op: str, among: Mask, certain: bool = False
    ) -> Offer | None:
        """The greatest term. On a tie, that of the instance that needs the least correction."""
        net, instances = self.net, self.working.instances
        proposition = net.propositions(self.variable)[[self.values.index(value)]] ^ (op == "!=")
        wanted = proposition - 2 * net.cells.first[self.variable]
        chances = implied(net.wiring.place[instances], net.wiring.chance[instances], wanted)
        most = chances * self.working.support * among * (not certain or chances >= 1 - TOLERANCE)
        best = None
        for place in np.lexsort((-net.conditions.sizes[instances], -most.round(9))).tolist():
            reach = best.term + (-TOLERANCE if best.error else TOLERANCE) if best else TOLERANCE
            if most[place] <= reach:
                break
            offer = self._offer(int(instances[place]), value, op)
            if offer.term > reach:
                best = offer
        return best

    def _offer(self, instance: int, value: Constant | None, op: str) -> Offer:
        return Offer(instance, value, op, *self.working.term(instance, value, op))

    def _winner(self, offers: Sequence[Offer], op: str) -> Reason:
        instance = offers[0].instance
        children = list(self.grounds(instance))
        if any(offer.error > TOLERANCE for offer in offers):
            children += phrases.some(self._overriders(instance), self._exception, "exceptions")
        sums = [self._arithmetic(offer, op) for offer in offers]
        if [o.value for o in offers] == [self.value] * 2 and sum(
            o.term for o in offers
        ) > 1 - TOLERANCE:
            sums = [sums[0].replace("at least ", "", 1)]
        if (
            not children
            and not phrases.rule_of(self.net, instance).conditions
            and len(sums) < len(offers)
        ):
            sums = ["the base rate"]
        return phrases.instance(
            self.net, instance, self._support(instance), *sums, children=children
        )

    def _exception(self, instance: int) -> Reason:
        grounds = () if instance in self._shown else self.grounds(instance)
        self._shown.add(instance)
        support = f"its support is {number(self.updated.support[instance])}"
        return phrases.instance(self.net, instance, support, label="exception", children=grounds)

    def _overriders(self, instance: int) -> list[int]:
        own = self.net.overriders_of(instance)
        support = self.updated.support[own]
        return [int(i) for i in own[np.argsort(-support, kind="stable")[: (support > 0).sum()]]]

    def _support(self, instance: int) -> str:
        """How L comes about, where that is not plain to see."""
        lowers = [self.updated.lower[p] for p in self.net.wiring.factors[instance] if p != ALWAYS]
        doubts = [lower for lower in lowers if lower < 1 - TOLERANCE]
        if len(doubts) < 2:
            return ""
        support = number(self.updated.support[instance])
        if self.updated.state.independent:
            return f"support {' * '.join(map(number, doubts))} = {support}"
        return f"support 1 - {' - '.join(number(1 - lower) for lower in doubts)} = {support}"

    def _arithmetic(self, offer: Offer, op: str) -> str:
        """The term as a bound on `V op value`, or on the other value that it is about."""
        term = f"{number(offer.chance)} * {number(self.updated.support[offer.instance])}"
        if offer.error > TOLERANCE:
            term = f"{term} - {number(offer.error)} for exceptions"
        subject = ""
        if offer.value != self.value and offer.value is not None:
            other = Literal(self.net.atoms.atom(self.variable), "=", offer.value)
            subject, op = f"{self.net.program.show(other)} is ", "="
        if offer.op == op:
            return f"{subject}at least {term} = {number(offer.term)}"
        term = f"({term})" if offer.error > TOLERANCE else term
        return f"{subject}at most 1 - {term} = {number(1 - offer.term)}"

    def _losers(self, op: str, whole: bool) -> list[Reason]:
        """The other instances that apply. Below the top, only the overridden ones matter."""
        net, instances = self.net, self.working.instances
        others = instances[(self.working.support > 0) & ~np.isin(instances, list(self._shown))]
        beaten = net.beaten(others, self.updated.support)

        def overridden(instance: int) -> Reason:
            lines = dict.fromkeys(
                phrases.rule_of(net, i).span.line for i in self._overriders(instance)
            )
            by = "line" + "s" * (len(lines) > 1) + " " + ", ".join(map(str, lines))
            return phrases.instance(net, instance, label=f"overridden by {by}", role="quiet")

        def outweighed(instance: int) -> Reason:
            offers = (self._offer(instance, self.value, side) for side in ("=", "!="))
            sums = [self._arithmetic(offer, op) for offer in offers if offer.chance]
            sums = sums if op == "=" else sums[::-1]
            return phrases.instance(
                net, instance, "; ".join(sums), label="outweighed", role="quiet"
            )

        found = phrases.some(others[beaten].tolist(), overridden, "overridden")
        return found + phrases.some(others[~beaten & whole].tolist(), outweighed, "outweighed")
