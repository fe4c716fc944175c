"""The more specific rule that would cut a rule's error most."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from attrs import frozen

from ruledsl.belief.audit.arithmetic import misleading
from ruledsl.belief.audit.events import Events
from ruledsl.belief.exact.network import Codes, Flags, Floats
from ruledsl.belief.literals import opposite, tightest
from ruledsl.syntax.tree import TOLERANCE, BeliefRule, Literal

SHORTLIST = 8


@frozen
class Proposal:
    """With `rule`, which fits `rows` rows, the audited rule's rows would have this `error`."""

    rule: BeliefRule
    rows: int
    error: float


class Cases(NamedTuple):
    """The rows that a rule speaks for, with its conclusion, their contexts and their weights."""

    rows: Flags
    h: Flags
    context: Codes
    weights: Floats


class Exceptions:
    """The conditions that rules about one variable offer for each other's exceptions."""

    def __init__(self, rules: Iterable[BeliefRule], events: Events) -> None:
        whole = [rule.conditions for rule in rules if rule.conditions]
        single = dict.fromkeys(c for conditions in whole for c in conditions)
        singles = [(one,) for c in single if isinstance(c, Literal) for one in (c, opposite(c))]
        self.events = events
        self.offers = list(dict.fromkeys([*singles, *whole]))
        self.holds = np.array([events.all(offer) for offer in self.offers]).T.copy()

    def best(self, rule: BeliefRule, cases: Cases) -> Proposal | None:
        """Tries the offers under which the rule overstates its conclusion most."""
        if not self.offers or not cases.rows.any():
            return None
        overstated = cases.weights * (np.average(cases.h, weights=cases.weights) - cases.h)
        gains = np.einsum("r,ro->o", overstated, self.holds[cases.rows])
        shortlist = np.argsort(-gains.round(12), kind="stable")[:SHORTLIST]
        proposals = [self._try(rule, cases, o) for o in shortlist if gains[o] > TOLERANCE]
        error = misleading(rule.probability, cases.h, cases.context, cases.weights)
        return min(
            (proposal for proposal in proposals if proposal.error < error - TOLERANCE),
            key=lambda proposal: (round(proposal.error, 12), len(proposal.rule.conditions)),
            default=None,
        )

    def _try(self, rule: BeliefRule, cases: Cases, offer: int) -> Proposal:
        inside = self.holds[cases.rows, offer]
        probability = round(float(np.average(cases.h[inside], weights=cases.weights[inside])), 4)
        error = sum(
            misleading(p, cases.h[part], cases.context[part], cases.weights[part])
            for p, part in ((probability, inside), (rule.probability, ~inside))
        )
        conditions = tightest([*rule.conditions, *self.offers[offer]])
        rows = int(self.events.counts[cases.rows][inside].sum())
        return Proposal(BeliefRule(conditions, probability, rule.conclusion), rows, error)
