"""Maximum-likelihood probabilities for belief rules with arguments, by each name's way to combine.

`causes` and `evidence` are fitted by `regression`, and `likeliest` rules by their frequency where
nothing overrides them.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ruledsl.arrays.keys import distinct
from ruledsl.arrays.ragged import sums
from ruledsl.arrays.types import Floats
from ruledsl.diagnostics import Diagnostic
from ruledsl.learning.progress import Progress
from ruledsl.learning.relations import completeness
from ruledsl.learning.relations.completeness import Completeness
from ruledsl.learning.relations.matching import MatchedRules, match_rules
from ruledsl.learning.rounding import rounded, rounded_together
from ruledsl.match.constants import TRUE_ID
from ruledsl.program.model import Program
from ruledsl.syntax.constants import TRUE

_CERTAIN = 2e-6  # a strength this near to 0 or 1 is at the edge of the search
_RIDGE = 1e-3  # keeps a weight finite where a rule is never wrong


def fit(
    program: Program, data: Program, path: str, progress: Progress
) -> tuple[dict[int, float], list[Diagnostic]]:
    """The probability of each rule that applies somewhere, by its number, and the warnings."""
    notes: list[Diagnostic] = []
    matched: list[MatchedRules] = []
    for one in match_rules(program, data, path, notes):
        matched.append(one)
        progress("matching rules", len(matched), len(program.concluded))
    complete = completeness.estimate(_precisions(one) for one in matched if one.incomplete)
    probabilities: dict[int, float] = {}
    for one in matched:
        way = program.combine.get(one.name)
        if way == "evidence":
            fitted = _logistic(one, program)
        else:
            correction = complete if one.incomplete else None
            fitted = (_noisy_or if way == "causes" else _frequencies)(one, correction)
        applied = np.bincount(one.rule[~one.overridden], minlength=len(one.rules)) > 0
        for place in (~applied).nonzero()[0].tolist():
            message = "this rule applies to nothing in the data, so it keeps its probability"
            notes.append(Diagnostic("not-fitted", message, one.rules[place].span, "", "warning"))
        probabilities |= _rounded(one, {int(k): float(fitted[k]) for k in applied.nonzero()[0]})
    return probabilities, notes


def _rounded(matched: MatchedRules, fitted: dict[int, float]) -> dict[int, float]:
    """By the rules' numbers. Rules that share out one variable's values must not pass 1 in all."""
    choices: dict[object, list[int]] = {}
    for place in fitted:
        rule = matched.rules[place]
        exclusive = rule.conclusion.op == "=" and rule.conclusion.value != TRUE
        key = (rule.conditions, rule.types, rule.conclusion.atom) if exclusive else place
        choices.setdefault(key, []).append(place)
    probabilities: dict[int, float] = {}
    for places in choices.values():
        shares = [fitted[place] for place in places]
        shares = rounded_together(shares) if sum(shares) < 1 + 1e-9 else list(map(rounded, shares))
        probabilities |= {matched.numbers[k]: p for k, p in zip(places, shares, strict=True)}
    return probabilities


def _tallies(matched: MatchedRules, instances: Any) -> tuple[Floats, Floats]:
    """For each rule, how many of these instances are right, and how many wrong."""
    right, rules = matched.right(matched.outcomes[matched.atom])[instances], matched.rule[instances]
    return sums(rules, right * 1.0, len(matched.rules)), sums(
        rules, ~right * 1.0, len(matched.rules)
    )


def _precisions(matched: MatchedRules) -> list[tuple[float, float]]:
    rows = zip(matched.rules, *_tallies(matched, matched.firsts()), strict=True)
    return [(h, h / (h + m)) for rule, h, m in rows if h and rule.conclusion.value == TRUE]


def _frequencies(matched: MatchedRules, complete: Completeness | None) -> Floats:
    hits, misses = _tallies(matched, matched.firsts(~matched.overridden))
    if complete:
        affirms = [rule.conclusion.value == TRUE for rule in matched.rules]
        misses = np.where(affirms, complete.false(misses, hits), misses)
    return hits / np.maximum(hits + misses, 1)


def _noisy_or(matched: MatchedRules, complete: Completeness | None) -> Floats:
    from ruledsl.learning.regression import NoisyOr

    inhibits = np.array([rule.conclusion.value != TRUE for rule in matched.rules])
    true, count = matched.outcomes == TRUE_ID, len(inhibits)
    if inhibits.any():
        model = NoisyOr(matched.atom, matched.rule, np.ones(len(matched.rule)), inhibits, true)
        weights = np.ones(len(true))
    else:  # every cause of a false atom failed, so each rule's misses make one case
        hits, misses = _tallies(matched, slice(None))
        hit, rules = true[matched.atom], np.arange(count)
        cases = np.append(count + true.cumsum()[matched.atom[hit]] - 1, rules)
        weights = np.append(complete.false(misses, hits) if complete else misses, true[true])
        happened = np.arange(len(weights)) >= count
        rules = np.append(matched.rule[hit], rules)
        model = NoisyOr(cases, rules, np.ones(len(cases)), inhibits, happened)
    strengths = model.fit(np.full(count, 0.5), weights)
    return np.where(abs(strengths - 0.5) > 0.5 - _CERTAIN, strengths.round(), strengths)


def _logistic(matched: MatchedRules, program: Program) -> Floats:
    """Each instance adds its rule's weight to the logits of the values that it concludes."""
    from scipy.special import expit, logit, softmax

    from ruledsl.learning.regression import SoftmaxRegression

    named = matched.constants.ids(program.signatures[matched.name].values)
    values, count = distinct(np.append(named, matched.outcomes)), len(matched.rules)
    is_base = np.array([not rule.conditions for rule in matched.rules])
    standing = ~matched.overridden | is_base[matched.rule]
    rules, atoms = matched.rule[standing], matched.atom[standing]
    fits = np.array([matched.right(np.full(len(standing), v))[standing] for v in values], float)
    codes, instances = fits.nonzero()
    observed, ones = values[:, None] == matched.outcomes, np.ones(len(codes))
    model = SoftmaxRegression(codes, atoms[instances], rules[instances], ones, count, observed)
    weights = model.fit(np.zeros(count), np.ones(len(matched.outcomes)), _RIDGE)
    concluded = np.array([sums(rules, row, count) for row in fits])
    concluded /= np.bincount(rules, minlength=count).clip(1)
    base = softmax(concluded @ (weights * is_base)) @ concluded
    probabilities: Floats = np.where(is_base, base, expit(weights + logit(base)))
    return probabilities
