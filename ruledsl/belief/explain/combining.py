"""Sequential attribution: what each cause adds to a noisy-OR, and each clue to naive Bayes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ruledsl.arrays.ragged import fold
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.belief.combining import RowEnds, naive_bayes, overridden, strengths
from ruledsl.belief.explain import phrases
from ruledsl.belief.explain.phrases import Ends, Premises
from ruledsl.belief.ground.net import CAUSES, EVIDENCE, NOISE, Net
from ruledsl.belief.ml.compiled import CompiledNet
from ruledsl.belief.ml.intervals import VariableBatch
from ruledsl.display.parts import Reason, number
from ruledsl.syntax.tree import TOLERANCE

MAX_TERMS = 20  # causes or clues that are shown one at a time
MAX_RULES = 8  # rules of one CPT that are listed


class Claim(NamedTuple):
    """A proposition on a variable. `satisfies` marks the codes of the values that make it true."""

    text: str
    variable: int
    satisfies: Mask
    belief: Ends


def condition_chances(net: Net, lower: Floats, instances: Ids) -> Floats:
    """[instance, end]: the chance that its conditions hold, were they independent."""
    owners, tests = net.conditions.gather(instances)
    ends = np.column_stack([lower[tests], 1 - lower[tests ^ 1]])
    return fold(np.multiply, owners, ends, len(instances), 1.0) * net.live[instances, None]


def doubt(net: Net, lower: Floats, instance: int) -> str:
    """A note on an instance's conditions, if they may not hold."""
    if not (uncertain := np.count_nonzero(lower[net.conditions[instance]] < 1 - TOLERANCE)):
        return ""
    chance = phrases.interval(*condition_chances(net, lower, np.array([instance]))[0])
    return f"its conditions hold with {chance}{', if independent' if uncertain > 1 else ''}"


class RuleContributions:
    """The part that each rule has in a claim, where `lower` has the beliefs in their conditions."""

    def __init__(
        self, compiled: CompiledNet, lower: Floats, claim: Claim, premises: Premises
    ) -> None:
        self.compiled, self.net, self.claim, self.premises = compiled, compiled.net, claim, premises
        self.batch = VariableBatch(compiled, np.array([claim.variable]))
        self.instances, self.lower = self.batch.instances, lower
        self.chances = condition_chances(self.net, lower, self.instances)
        self.possible: Mask = self.chances[:, 1] > NOISE
        self.certain: Mask = self.chances[:, 0] >= 1 - TOLERANCE
        self.rates: Mask = compiled.unconditional[self.instances] & self.possible

    def reasons(self, besides: str = "") -> list[Reason]:
        """`besides` names what else went into the belief, such as evidence."""
        if self.net.way[self.claim.variable] == EVIDENCE:
            return list(self._clues(besides))
        if self.net.way[self.claim.variable] != CAUSES:
            return list(self._rows(besides))
        if self.claim.satisfies[0]:
            return list(self._causes(self.claim.belief, besides))
        belief = 1 - self.claim.belief[1], 1 - self.claim.belief[0]
        name = self.net.program.show(self.net.atoms.atom(self.claim.variable))
        causes = tuple(self._causes(belief, besides))
        return [Reason(f"{name}: {phrases.interval(*belief)}", children=causes)] * bool(causes)

    def _rule(self, place: int, label: str, *notes: str) -> Reason:
        instance = self.instances.item(place)
        notes = doubt(self.net, self.lower, instance), *notes
        return phrases.instance(
            self.net, instance, *notes, label=label, children=self.premises(instance)
        )

    def _causes(self, belief: Ends, besides: str) -> Iterator[Reason]:
        """Base rates, then causes from the strongest down, then what prevents the effect."""
        powers = self.chances * strengths(self.compiled, self.instances)[:, None]
        inhibits, total = self.compiled.negated[self.instances], np.zeros(2)
        order = np.lexsort((-powers[:, 1].round(9), ~self.rates))
        order = order[powers[order, 1] > 0]
        for place in order[~inhibits[order]][:MAX_TERMS].tolist():
            left, gain = 1 - total, powers[place] * (1 - total)
            note = "the base rate" * self.rates.item(place)
            total = total + gain
            if left[0] < 1:
                share = f"{_text(powers[place])} of the remaining {_text(left)}"
                note = f"{share}, which makes {_text(total)}"
            yield self._rule(place, f"adds {_text(gain)}", note)
        if len(rest := order[~inhibits[order]][MAX_TERMS:]):
            before, total = total, 1 - (1 - total) * (1 - powers[rest]).prod(axis=0)
            yield _change(f"{len(rest):,} weaker causes", before, total)
        for place in order[inhibits[order]][:MAX_TERMS].tolist():
            before, total = total, total * (1 - powers[place, ::-1])
            share = f"{_text(powers[place])} of {_text(before)}, which leaves {_text(total)}"
            yield self._rule(place, f"takes off {_text(before * powers[place])}", share)
        if len(rest := order[inhibits[order]][MAX_TERMS:]):
            before, total = total, total * (1 - powers[rest, ::-1]).prod(axis=0)
            yield _change(f"{len(rest):,} weaker rules against it", before, total)
        if not np.allclose(total, belief, rtol=1e-6, atol=NOISE):
            why = "the conditions are not independent"
            if self.net.graph.cyclic[self.claim.variable]:
                why = "nothing causes itself"
            yield _change(besides or f"as {why}", total, np.array(belief))

    def _clues(self, besides: str) -> Iterator[Reason]:
        """The base rates, the certain clues from the strongest down, then the uncertain ones."""
        beaten = self._overridden() & ~self.rates
        clues = self.possible & ~self.rates & ~beaten
        if not self.rates.any():
            return
        base = self._naive_bayes(self.rates[:, None]).lower
        chance, rate = self.compiled.chance[self.instances], base[self.batch.indicator, 0]
        with np.errstate(divide="ignore", invalid="ignore"):
            weights = np.abs(np.log(chance * (1 - rate)) - np.log(rate * (1 - chance)))
        order = np.argsort(-weights.round(9), kind="stable")
        sure, unsure = order[(clues & self.certain)[order]], order[(clues & ~self.certain)[order]]
        shown = sure[:MAX_TERMS].tolist()
        step = np.where(self.rates, 0, np.inf)
        step[sure] = np.arange(1, len(sure) + 1).clip(max=len(shown) + 1)
        totals, odds = self._weighed(step[:, None] <= np.arange(len(shown) + 2))

        rates = [phrases.instance(self.net, i) for i in self.instances[self.rates].tolist()]
        rates = list({rule.span: rule for rule in rates}.values())
        start = f"starts at {number(totals[0])}"
        if len(rates) == 1:
            yield Reason(f"{start}: {rates[0].text}", "the base rate", rates[0].span)
        else:
            yield Reason(f"{start}, by the base rates", children=tuple(rates))
        for count, place in enumerate(shown):
            before, after = odds[count : count + 2]
            verb = "raises it to" if after > before else "lowers it to"
            verb = "leaves it at" if np.isclose(after, before, rtol=TOLERANCE, atol=0) else verb
            label = f"{verb} {number(totals[count + 1])}"
            yield self._rule(place, label, _odds_ratio(before, after))
        if rest := len(sure) - len(shown):
            yield _change(f"{rest:,} weaker clues", totals[-2:-1], totals[-1:])

        def uncertain(place: int) -> Reason:
            alone = np.column_stack([self.rates, self.rates])
            alone[place, 1] = True
            ratio = _odds_ratio(*self._weighed(alone)[1])
            replaced = overridden(self.batch, alone[:, 1:])[:, 0] & clues & self.certain
            instead = ", in place of the clue that it overrides" if replaced.any() else ""
            return self._rule(place, "may count", ratio and f"then it {ratio}{instead}")

        yield from phrases.abridged(unsure.tolist(), uncertain, "that may count", MAX_TERMS)
        if len(unsure) or not np.allclose(totals[-1], self.claim.belief, rtol=1e-6, atol=NOISE):
            why = besides or "on average over the clues that may count"
            yield _change(why, totals[-1:], np.array(self.claim.belief))
        yield from self._set_aside(beaten)

    def _naive_bayes(self, applies: Mask) -> RowEnds:
        return naive_bayes(self.batch, applies.astype(np.float64), self.net.named_by_rules)

    def _weighed(self, applies: Mask) -> tuple[Floats, Floats]:
        """The claim's probability and its odds, for each column of instances that apply."""
        shares, against = self._naive_bayes(applies)
        if self.net.indicators.binary[self.claim.variable]:
            shares = np.vstack([shares, against])
        chance = self.claim.satisfies @ shares
        with np.errstate(divide="ignore"):
            return chance, chance / (~self.claim.satisfies @ shares)

    def _rows(self, besides: str) -> Iterator[Reason]:
        """The rules of a `likeliest` variable, whose belief is the mean of its rows."""
        beaten = self._overridden()
        places = (self.possible & ~beaten).nonzero()[0].tolist()
        yield from phrases.abridged(places, lambda p: self._rule(p, ""), "rules", MAX_RULES)
        yield from self._set_aside(beaten)
        if not self.certain[places].all():
            text = "on average over the ways in which these conditions may turn out"
            yield Reason(text, role="quiet")
        if besides:
            yield Reason(f"{besides}: {phrases.interval(*self.claim.belief)}")

    def _overridden(self) -> Mask:
        """Whether an overrider certainly applies."""
        beaten: Mask = overridden(self.batch, self.certain[:, None])[:, 0] & self.possible
        return beaten

    def _set_aside(self, beaten: Mask) -> list[Reason]:
        def reason(instance: int) -> Reason:
            overriders = self.compiled.overrides.of(instance)
            applying = overriders[np.isin(overriders, self.instances[self.certain])]
            return phrases.overridden(self.net, instance, applying.tolist())

        return phrases.abridged(self.instances[beaten].tolist(), reason, "overridden")


def _odds_ratio(before: float, after: float) -> str:
    if not 0 < before < np.inf or np.isclose(after, before, rtol=TOLERANCE, atol=0):
        return ""
    if not 0 < after < np.inf:
        return "settles it" if after else "rules it out"
    if after > before:
        return f"multiplies the odds by {number(after / before)}"
    return f"divides the odds by {number(before / after)}"


def _change(cause: str, before: Floats, after: Floats) -> Reason:
    return Reason(f"{cause}: from {_text(before)} to {_text(after)}")


def _text(ends: Floats) -> str:
    return phrases.interval(ends.min(), ends.max())
