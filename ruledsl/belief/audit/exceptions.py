"""The more specific rule that would cut a rule's error most."""

from collections.abc import Sequence

import numpy as np
from attrs import frozen

from ruledsl.belief.audit.arithmetic import conditional, misleading
from ruledsl.belief.audit.events import Events
from ruledsl.belief.bayes.network import Codes, Flags, Floats
from ruledsl.belief.literals import opposite, tightest
from ruledsl.program.logic import implies
from ruledsl.syntax.tree import TOLERANCE, BeliefRule, Condition, Literal

SHORTLIST = 8


@frozen
class Proposal:
    """`rule` would speak for `rows` rows, and it and the audited rule would have this `error`."""

    rule: BeliefRule
    rows: int
    error: float


class Exceptions:
    """The rules about one variable, whose conditions offer exceptions to each other."""

    def __init__(
        self, rules: Sequence[BeliefRule], events: Events, context: Codes, weights: Floats
    ) -> None:
        self.events, self.context, self.weights = events, context, weights
        whole = [rule.conditions for rule in rules if rule.conditions]
        single = dict.fromkeys(c for body in whole for c in body if isinstance(c, Literal))
        singles = [(one,) for literal in single for one in (literal, self._opposite(literal))]
        self._offers = list(dict.fromkeys([*singles, *whole]))
        self._holds = np.array([events.all(offer) for offer in self._offers]).T.copy()

    def _opposite(self, literal: Literal) -> Literal:
        signature = self.events.program.signatures[literal.atom.name]
        if literal.op == "=" and signature.closed and len(signature.values) == 2:
            (other,) = (value for value in signature.values if value != literal.value)
            return Literal(literal.atom, "=", other)
        return opposite(literal)

    def governed(self, conditions: Sequence[Condition], overriders: Sequence[BeliefRule]) -> Flags:
        """The rows where the conditions hold and no overrider applies."""
        rows = self.events.all(conditions) & (self.weights > 0)
        for overrider in overriders:
            rows &= ~self.events.all(overrider.conditions)
        return rows

    def error(self, rule: BeliefRule, rows: Flags) -> float:
        h = self.events.all([rule.conclusion])
        return misleading(rule.probability, h[rows], self.context[rows], self.weights[rows])

    def best(self, rule: BeliefRule, overriders: Sequence[BeliefRule]) -> Proposal | None:
        """Tries the further conditions under which the rule overstates its conclusion most."""
        rows = self.governed(rule.conditions, overriders)
        if not self._offers or not rows.any():
            return None
        h, weights = self.events.all([rule.conclusion])[rows], self.weights[rows]
        overstated = weights * (np.average(h, weights=weights) - h)
        gains = np.einsum("r,ro->o", overstated, self._holds[rows])
        shortlist = np.argsort(-gains.round(12), kind="stable")[:SHORTLIST]
        offers = (self._offers[offer] for offer in shortlist if gains[offer] > TOLERANCE)
        proposals = (self._proposal(rule, rows, offer, overriders) for offer in offers)
        error = self.error(rule, rows)
        return min(
            (proposal for proposal in proposals if proposal.error < error - TOLERANCE),
            key=lambda proposal: (round(proposal.error, 12), len(proposal.rule.conditions)),
            default=None,
        )

    def _proposal(
        self,
        rule: BeliefRule,
        rows: Flags,
        offer: Sequence[Condition],
        overriders: Sequence[BeliefRule],
    ) -> Proposal:
        conditions = tightest([*rule.conditions, *offer])
        narrower = [
            overrider
            for overrider in overriders
            if all(any(implies(own, c) for own in overrider.conditions) for c in offer)
        ]
        own = self.governed(conditions, narrower)
        frequency = conditional(self.events.all([rule.conclusion]), own, self.weights) or 0.0
        exception = BeliefRule(conditions, round(frequency, 4), rule.conclusion)
        error = self.error(exception, own) + self.error(rule, rows & ~own)
        return Proposal(exception, int(self.events.counts @ own), error)
