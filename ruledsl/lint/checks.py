"""The table of checks."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from ruledsl.lint import actions, beliefs, bodies, kinds, races, repeats, slips, spelling, supply
from ruledsl.lint.findings import Finding
from ruledsl.lint.survey import Survey
from ruledsl.syntax.diagnostics import Severity, did_you_mean


class Check(NamedTuple):
    find: Callable[[Survey], Iterable[Finding]]
    severity: Severity = "warning"
    caution: bool = False
    """It points to a silently wrong answer, so it also shows whenever a file is run."""
    whole: bool = False
    """It reasons from what is absent, so it needs a whole program that has no errors."""


UNUSED_SUPPRESSION = "unused-suppression"

CHECKS = {
    "unquantified-variable": Check(slips.unquantified_variable, caution=True),
    "similar-name": Check(spelling.similar_name, caution=True, whole=True),
    "detached-arrow": Check(slips.detached_arrow, caution=True),
    "unsupplied-condition": Check(supply.unsupplied_condition, whole=True),
    "impossible-condition": Check(bodies.impossible_condition, caution=True),
    "redundant-condition": Check(bodies.redundant_condition),
    "cross-product": Check(bodies.cross_product),
    "self-support": Check(bodies.self_support, caution=True),
    "duplicate-rule": Check(repeats.duplicate_rule, caution=True),
    "duplicate-fact": Check(repeats.duplicate_fact),
    "unused-declaration": Check(supply.unused_declaration, whole=True),
    "different-probabilities": Check(repeats.different_probabilities, caution=True),
    "impossible-total": Check(repeats.impossible_total, caution=True),
    "exception-to-certainty": Check(beliefs.exception_to_certainty),
    "fixed-variable": Check(beliefs.fixed_variable, caution=True),
    "unknown-negation": Check(supply.unknown_negation, caution=True, whole=True),
    "missed-exception": Check(kinds.missed_exception, caution=True),
    "unresolved-conflict": Check(beliefs.unresolved_conflict, "hint"),
    "effect-in-conditions": Check(actions.effect_in_conditions, caution=True),
    "dropped-effect": Check(actions.dropped_effect, caution=True),
    "ineffective-block": Check(actions.ineffective_block, caution=True),
    "racing-values": Check(races.racing_values, caution=True),
    UNUSED_SUPPRESSION: Check(lambda survey: (), whole=True),  # the runner finds these
}


def suggestion(name: str) -> str:
    """The hint for a name that is no check's."""
    return did_you_mean(name, CHECKS, "`ruledsl lint --list` shows the checks")
