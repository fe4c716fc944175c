"""The table of checks, in the order that they run, and their documentation."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

from ruledsl.diagnostics import Severity, did_you_mean
from ruledsl.lint.checks import (
    actions,
    base_rates,
    beliefs,
    conditions,
    contradictions,
    duplicates,
    increments,
    misreadings,
    modelling,
    objects,
    spelling,
    usage,
)
from ruledsl.lint.context import LintContext
from ruledsl.lint.findings import Finding


class Check(NamedTuple):
    find: Callable[[LintContext], Iterable[Finding]]
    severity: Severity = "warning"
    caution: bool = False
    """Whether it is also reported when a file is run, as it points to a silently wrong answer."""
    whole: bool = False
    """Whether it needs the whole program free of errors, as it looks for what is missing."""


UNUSED_SUPPRESSION = "unused-suppression"

CHECKS = {
    "unquantified-variable": Check(misreadings.unquantified_variable, caution=True),
    "similar-name": Check(spelling.similar_name, caution=True, whole=True),
    "detached-arrow": Check(misreadings.detached_arrow, caution=True),
    "spaced-arrow": Check(misreadings.spaced_arrow, caution=True),
    "unordered-value": Check(misreadings.unordered_value, caution=True),
    "absent-value": Check(spelling.absent_value, caution=True, whole=True),
    "fact-as-header": Check(objects.fact_as_header, caution=True),
    "shared-ids": Check(objects.shared_ids, caution=True),
    "value-as-object": Check(objects.value_as_object, caution=True, whole=True),
    "unsupplied-condition": Check(usage.unsupplied_condition, whole=True),
    "impossible-condition": Check(conditions.impossible_condition, caution=True),
    "redundant-condition": Check(conditions.redundant_condition),
    "cross-product": Check(conditions.cross_product),
    "self-support": Check(conditions.self_support, caution=True),
    "duplicate-rule": Check(duplicates.duplicate_rule, caution=True),
    "duplicate-fact": Check(duplicates.duplicate_fact),
    "unused-declaration": Check(usage.unused_declaration, whole=True),
    "different-probabilities": Check(duplicates.different_probabilities, caution=True),
    "impossible-total": Check(duplicates.impossible_total, caution=True),
    "exception-to-certainty": Check(beliefs.exception_to_certainty),
    "contradiction": Check(contradictions.contradiction),
    "missing-base-rate": Check(base_rates.missing_base_rate, caution=True, whole=True),
    "uncombined-clues": Check(base_rates.uncombined_clues, caution=True, whole=True),
    "fixed-variable": Check(base_rates.fixed_variable, caution=True),
    "uncertain-type": Check(modelling.uncertain_type, caution=True),
    "unknown-negation": Check(usage.unknown_negation, caution=True, whole=True),
    "missed-exception": Check(beliefs.missed_exception, caution=True),
    "exception-among-causes": Check(beliefs.exception_among_causes, caution=True),
    "unresolved-conflict": Check(beliefs.unresolved_conflict, "hint"),
    "effect-in-conditions": Check(actions.effect_in_conditions, caution=True),
    "dropped-effect": Check(actions.dropped_effect, caution=True),
    "ineffective-block": Check(actions.ineffective_block, caution=True),
    "racing-values": Check(actions.racing_values, caution=True),
    "lost-update": Check(increments.lost_update, caution=True),
    "reading-as-cause": Check(modelling.reading_as_cause, caution=True),
    "other-bound": Check(modelling.other_bound, caution=True, whole=True),
    "sensor-as-action": Check(modelling.sensor_as_action, caution=True, whole=True),
    "unrewarded-goal": Check(modelling.unrewarded_goal, caution=True, whole=True),
    UNUSED_SUPPRESSION: Check(lambda context: (), whole=True),  # the runner finds these
}


def suggestion(name: str) -> str:
    """The hint for an unknown check name."""
    return did_you_mean(name, CHECKS, "`ruledsl lint --list` shows the checks")


class CheckDoc(NamedTuple):
    summary: str
    text: str
    """Markdown: a heading, the summary and reason, the severity, and a bad and a good example."""


@cache
def check_docs() -> dict[str, CheckDoc]:
    """Each check's section of docs.md, as `lint --explain` prints it."""
    import pkgutil

    source = (pkgutil.get_data("ruledsl.lint.checks", "docs.md") or b"").decode()
    docs = {}
    for section in f"\n{source}".split("\n### ")[1:]:
        name, summary, rest = section.strip().split("\n\n", 2)
        check = CHECKS[name]
        status = f"A {check.severity}" + (", also shown when a file is run" * check.caution)
        docs[name] = CheckDoc(summary, f"### {name}\n\n{summary} {status}.\n\n{rest}\n")
    return docs
