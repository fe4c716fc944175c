"""ML updating as an explanation: the instances that set a variable's interval, and the others."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ruledsl.arrays.types import Mask
from ruledsl.belief.explain import phrases
from ruledsl.belief.explain.phrases import Premises
from ruledsl.belief.ground.propositions import ALWAYS
from ruledsl.belief.ml.corrections import implied
from ruledsl.belief.ml.updating import Updated
from ruledsl.display.parts import Reason, number
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import TOLERANCE, Literal


class LowerBound(NamedTuple):
    """An instance's lower bound on `V op value`: `term` = `chance` * support - `error`."""

    instance: int
    value: Constant | None
    op: str
    chance: float
    error: float
    term: float


class MlExplainer:
    """Explains the interval of one value of one variable."""

    def __init__(
        self, updated: Updated, variable: int, value: Constant, premises: Premises
    ) -> None:
        self.updated, self.net = updated, updated.net
        self.variable, self.premises = variable, premises
        self.steps, self.values = updated.steps(variable), self.net.values(variable)
        self.value = value if value in self.values else None
        self._shown: set[int] = set()

    def reasons(self, op: str, in_full: bool) -> list[Reason]:
        """What sets the lower end of `V op value`. `in_full` adds the upper end and the rest."""
        if self.value not in self.values:
            return [Reason("that is not one of its values", role="quiet")]
        place, spans = self.values.index(self.value), self.steps.spans
        t, f = (ends[place] for ends in spans.get("kept", spans["all"]))
        lower, upper = (ends[place] for ends in self.updated.intervals(self.variable))
        clamped = max(abs(lower - min(t, 1 - f)), abs(upper - max(t, 1 - f))) > TOLERANCE
        crossed = t + f > 1 + TOLERANCE

        bounds: list[LowerBound] = []
        sums: list[Reason] = []
        if clamped:
            bounds += self._certain_bounds()
        for side, end in (("=", t), ("!=", f)):
            if end > TOLERANCE and (side == op or in_full or crossed or clamped):
                setting, added = self._bounds_at(side, end, op)
                bounds, sums = bounds + setting, sums + added
        by_instance: dict[int, list[LowerBound]] = defaultdict(list)
        for bound in sorted(dict.fromkeys(bounds), key=lambda bound: bound.op != op):
            by_instance[bound.instance].append(bound)
        self._shown.update(by_instance)
        reasons = [self._decisive(group, op) for group in by_instance.values()]

        reasons += sums
        if crossed:
            outcome = "certain rules win" if clamped else "the interval spans the disagreement"
            reasons.append(
                Reason(f"conflict: the rules for and against disagree; {outcome}", role="warning")
            )
        elif clamped:
            reasons.append(Reason("certain rules bound the interval", role="quiet"))
        return reasons + self._other_instances(op, in_full)

    def _bounds_at(self, op: str, end: float, asked: str) -> tuple[list[LowerBound], list[Reason]]:
        """The bound that sets one end, or the bounds on other values that do, with their sum."""
        kept, spans = self.steps.kept, self.steps.spans
        best = self._best(self.value, op, kept)
        if best and best.term >= end - TOLERANCE:
            return [best], []
        t, f = spans.get("kept", spans["all"])
        least = dict(zip(self.values, np.minimum(t, 1 - f), strict=True))
        most = dict(zip(self.values, np.maximum(t, 1 - f), strict=True))
        others = [value for value in self.values if value not in (self.value, None)]
        against = [self._best(value, "!=", kept) for value in others]
        if op == "=":
            bounds, shares = against, [most[value] for value in others]
        else:
            bounds = [self._best(value, "=", kept) for value in others]
            shares = [least[value] for value in others if least[value]]
            if sum(bound.term for bound in bounds if bound) < end - TOLERANCE:
                bounds += against
        total = " + ".join(map(number, shares))
        total = f"1 - ({total})" if asked == "=" else total
        text = (
            f"at least {total} = {number(end)}"
            if op == asked
            else f"at most {total} = {number(1 - end)}"
        )
        taken = "can take no more" if op == "=" else "take their share"
        return list(filter(None, bounds)), [Reason(f"{text}, as the other values {taken}")]

    def _certain_bounds(self) -> Iterator[LowerBound]:
        """The greatest bounds from rules of probability 0 or 1."""
        among = self.steps.support > 0
        values = [self.value] if len(self.values) == 2 else self.values
        bounds = (
            self._best(value, op, among, certain=True) for value in values for op in ("=", "!=")
        )
        return (
            o for o in bounds if o and (o.op == "=" or o.value == self.value or self._is_stated(o))
        )

    def _is_stated(self, bound: LowerBound) -> bool:
        return phrases.rule_of(self.net, bound.instance).conclusion.value == bound.value

    def _best(
        self, value: Constant | None, op: str, among: Mask, certain: bool = False
    ) -> LowerBound | None:
        """The greatest bound. A tie goes to one with no override correction."""
        net, instances = self.net, self.steps.instances
        proposition = net.propositions(self.variable)[[self.values.index(value)]] ^ (op == "!=")
        wanted = proposition - 2 * net.indicators.first[self.variable]
        compiled = self.updated.compiled
        chances = implied(compiled.place[instances], compiled.chance[instances], wanted)
        most = chances * self.steps.support * among * (not certain or chances >= 1 - TOLERANCE)
        best = None
        for place in np.lexsort((-net.conditions.sizes[instances], -most.round(9))).tolist():
            to_beat = best.term + (-TOLERANCE if best.error else TOLERANCE) if best else TOLERANCE
            if most[place] <= to_beat:
                break
            bound = self._bound(int(instances[place]), value, op)
            if bound.term > to_beat:
                best = bound
        return best

    def _bound(self, instance: int, value: Constant | None, op: str) -> LowerBound:
        return LowerBound(instance, value, op, *self.steps.term(instance, value, op))

    def _decisive(self, bounds: Sequence[LowerBound], op: str) -> Reason:
        """An instance that sets an end of the interval, with its premises and exceptions."""
        instance = bounds[0].instance
        children = list(self.premises(instance))
        if any(bound.error > TOLERANCE for bound in bounds):
            children += phrases.abridged(self._overriders(instance), self._exception, "exceptions")
        both_ends = [bound.value for bound in bounds] == [self.value] * 2
        if (
            not children
            and not phrases.rule_of(self.net, instance).conditions
            and all(bound.value == self.value for bound in bounds)
        ):
            sums = ["the base rate"]
        elif not both_ends or sum(bound.term for bound in bounds) <= 1 - TOLERANCE:
            sums = [self._arithmetic(bound, op) for bound in bounds]
        else:
            sums = [f"{self._formula(bounds[0])} = {number(bounds[0].term)}"]
        return phrases.instance(
            self.net, instance, self._support(instance), *sums, children=children
        )

    def _exception(self, instance: int) -> Reason:
        premises = () if instance in self._shown else self.premises(instance)
        self._shown.add(instance)
        least, most = self.updated.support[instance], self.updated.ceiling[instance]
        support = f"its support is {number(least)}"
        if most > least + TOLERANCE:
            support = f"its conditions may hold with up to {number(most)}"
        return phrases.instance(self.net, instance, support, label="exception", children=premises)

    def _overriders(self, instance: int) -> list[int]:
        overriders = self.updated.compiled.overrides.of(instance)
        ceilings = self.updated.ceiling[overriders]
        order = np.argsort(-ceilings, kind="stable")[: (ceilings > 0).sum()]
        return [int(i) for i in overriders[order]]

    def _support(self, instance: int) -> str:
        """The arithmetic of an instance's support, if two or more conditions are uncertain."""
        lowers = [
            self.updated.lower[p] for p in self.updated.compiled.factors[instance] if p != ALWAYS
        ]
        uncertain = [lower for lower in lowers if lower < 1 - TOLERANCE]
        if len(uncertain) < 2:
            return ""
        support = number(self.updated.support[instance])
        if self.updated.state.independent:
            return f"support {' * '.join(map(number, uncertain))} = {support}"
        return f"support 1 - {' - '.join(number(1 - lower) for lower in uncertain)} = {support}"

    def _formula(self, bound: LowerBound) -> str:
        product = f"{number(bound.chance)} * {number(self.updated.support[bound.instance])}"
        if bound.error > TOLERANCE:
            return f"{product} - {number(bound.error)} for exceptions"
        return product

    def _arithmetic(self, bound: LowerBound, op: str) -> str:
        """The bound in words, on `V op value` or on the other value that it is about."""
        term, subject = self._formula(bound), ""
        if bound.value != self.value and bound.value is not None:
            other = Literal(self.net.atoms.atom(self.variable), "=", bound.value)
            subject, op = f"{self.net.program.show(other)} is ", "="
        if bound.op == op:
            return f"{subject}at least {term} = {number(bound.term)}"
        term = f"({term})" if bound.error > TOLERANCE else term
        return f"{subject}at most 1 - {term} = {number(1 - bound.term)}"

    def _other_instances(self, op: str, in_full: bool) -> list[Reason]:
        """The overridden instances, and if `in_full`, the outweighed ones too."""
        net, instances = self.net, self.steps.instances
        others = instances[(self.steps.support > 0) & ~np.isin(instances, list(self._shown))]
        beaten = self.updated.compiled.overrides.overridden(others, self.updated.ceiling)

        def overridden(instance: int) -> Reason:
            return phrases.overridden(net, instance, self._overriders(instance))

        def outweighed(instance: int) -> Reason:
            bounds = (self._bound(instance, self.value, side) for side in ("=", "!="))
            sums = [self._arithmetic(bound, op) for bound in bounds if bound.chance]
            sums = sums if op == "=" else sums[::-1]
            return phrases.instance(
                net, instance, "; ".join(sums), label="outweighed", role="quiet"
            )

        reasons = phrases.abridged(others[beaten].tolist(), overridden, "overridden")
        return reasons + phrases.abridged(
            others[~beaten & in_full].tolist(), outweighed, "outweighed"
        )
