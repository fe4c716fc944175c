"""Smyth and Goodman's error analysis for rules with arguments: each ground conclusion is a row."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ruledsl.arrays.keys import fingerprint, set_fingerprints
from ruledsl.arrays.ragged import Ragged, sums
from ruledsl.arrays.types import Ids
from ruledsl.belief.audit import Audit, RuleAudit, average_error, error_bound, stated_error
from ruledsl.data.j_measure import j_measure
from ruledsl.diagnostics import Diagnostic
from ruledsl.learning.relations import noisy_or
from ruledsl.learning.relations.matching import MatchedRules, match_rules
from ruledsl.match.constants import FALSE_ID, TRUE_ID
from ruledsl.program.model import Program


def audit(program: Program, data: Program, path: str) -> Audit:
    notes: list[Diagnostic] = []
    entries, rows = list[RuleAudit](), 0
    for matched in match_rules(program, data, path, notes):
        entries += _audited(matched, program.combine.get(matched.name) == "causes")
        rows += len(matched.outcomes)
    entries.sort(key=lambda entry: (-entry.misleads, entry.rule.span.line))
    return Audit(program, tuple(entries), rows, (), tuple(notes))


def _audited(matched: MatchedRules, causes: bool) -> Iterator[RuleAudit]:
    firsts, atoms, known = matched.firsts(), len(matched.outcomes), max(matched.population, 1)
    applying = set_fingerprints(matched.atom[firsts], fingerprint(matched.rule[firsts]), atoms)
    contexts = np.unique(applying, return_inverse=True)[1][matched.atom]
    right = matched.right(matched.outcomes[matched.atom])
    stated = np.array([rule.probability for rule in matched.rules])[matched.rule]
    if causes:  # a cause's number is no frequency, so it is judged by what all give together
        rates, affirms = noisy_or.rate(stated), matched.value == TRUE_ID
        caused, prevented = (
            noisy_or.chance(sums(matched.atom, rates * side, atoms)) for side in (affirms, ~affirms)
        )
        true = (caused * (1 - prevented))[matched.atom]
        stated = np.where(affirms, true, 1 - true)
    every, standing = (
        Ragged.of(matched.rule[rows], len(matched.rules), rows)
        for rows in (firsts, matched.firsts(~matched.overridden))
    )
    for place, rule in enumerate(matched.rules):
        rows, left = every[place], standing[place]
        h, weights, e = right[rows], np.full(len(rows), 1 / known), np.ones(len(rows), np.bool_)
        concluded = _concluded(matched, rule.conclusion.op, matched.value[rows])
        yield RuleAudit(
            rule,
            rows=len(rows),
            frequency=float(h.mean()) if len(rows) else None,
            updated=float(h.mean()) if len(rows) else None,
            path="none",
            markov_gap=None,
            j=float(abs(j_measure(h.sum(), len(rows), concluded, known))),
            error=average_error(h, e, contexts[rows], weights),
            bound=error_bound(h, e, weights),
            misleads=stated_error(stated[left], right[left], contexts[left], weights[: len(left)]),
            proposal=None,
        )


def _concluded(matched: MatchedRules, op: str, values: Ids) -> float:
    """How many known atoms pass a rule's conclusion, on average over the values that it gives."""
    kinds, counts = np.unique(np.append(matched.stated, FALSE_ID), return_counts=True)
    sizes = counts + (kinds == FALSE_ID) * (matched.population - len(matched.stated) - 1.0)
    bounds, shares = np.unique(values, return_counts=True)
    passing = [sizes @ matched.constants.test(kinds, op, np.full(len(kinds), b)) for b in bounds]
    return float(np.average(passing, weights=shares)) if passing else 0.0
