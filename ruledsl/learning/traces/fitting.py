"""Maximum-likelihood probabilities of action rules, by expectation-maximisation."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from attrs import evolve, frozen

from ruledsl.arrays.types import Floats
from ruledsl.data.trace import Trace
from ruledsl.diagnostics import Diagnostic
from ruledsl.dynamics.likelihood.replay import Replay
from ruledsl.dynamics.rewards import DONE
from ruledsl.learning.progress import quiet
from ruledsl.learning.rounding import rounded_together
from ruledsl.learning.squarem import squarem
from ruledsl.learning.traces.alignment import align_objects
from ruledsl.learning.traces.endings import with_done, with_last_states
from ruledsl.program.model import Program
from ruledsl.syntax.tree import ActionRule, Literal

Probabilities = dict[int, tuple[float, ...]]

_CONVERGED = 1e-4  # nats
_PSEUDO_COUNT = 0.02  # EM never moves a probability of 0 or 1, so it starts a little inside
_DECIMALS = 3
_NEVER = 0.05  # an outcome expected fewer times than this in the whole log did not happen
_NO_FAILURE = 0.5  # a step that needed a rule to fail would count 1
_ALMOST_CERTAIN = 0.9999


@frozen
class TraceFit:
    probabilities: Probabilities
    """By place among the action rules. Those that the log never tries are left out."""
    counts: Mapping[int, tuple[float, ...]]
    """How often each outcome was drawn and, last, how often none was."""
    notes: tuple[Diagnostic, ...] = ()


def fit(program: Program, trace: Trace) -> TraceFit:
    modelled = as_modelled(program, trace)
    fitted = fit_identified(program, modelled)
    return evolve(fitted, notes=(*modelled.warnings[len(trace.warnings) :], *fitted.notes))


def as_modelled(program: Program, trace: Trace) -> Trace:
    """The trace with `done` in its states if rules set that, and with unnamed objects aligned."""
    rules = program.action_rules
    ends = any(effect.atom.name == DONE for rule in rules for effect in rule.effects)
    trace = with_done(trace) if ends else with_last_states(trace)
    linked = any(isinstance(c, Literal) and c.lag for rule in rules for c in rule.conditions)
    return align_objects(trace, linked, quiet) if trace.unnamed else trace


def fit_identified(program: Program, trace: Trace) -> TraceFit:
    """`fit`, for a trace whose objects keep their names from frame to frame."""
    replay = Replay(program, trace)
    probabilities, counts = _estimate(replay, len(program.action_rules))
    rules = program.action_rules
    # A certain rule also silences the others, so becoming or ceasing to be one changes the model.
    demoted = {k: p for k, p in probabilities.items() if rules[k].certain and p != (1,)}
    if demoted:
        return fit_identified(_refitted(program, demoted), trace)
    promoted = [k for k, p in probabilities.items() if p == (1,) and not rules[k].certain]
    if promoted:
        probabilities = _promote(program, trace, probabilities, promoted)
    notes = [_untried(rule) for k, rule in enumerate(rules) if k not in probabilities]
    steps = np.flatnonzero(np.isinf(replay.log_likelihood(_slots(replay, probabilities))))
    if len(steps):
        notes.append(_impossible(trace, steps.tolist()))
    return TraceFit(probabilities, counts, tuple(notes))


def _estimate(replay: Replay, rules: int) -> tuple[Probabilities, dict[int, tuple[float, ...]]]:
    starts = replay.rules.starts
    sizes = np.diff(starts)
    owners = np.arange(len(sizes)).repeat(sizes)

    def shares(amounts: Floats, otherwise: Floats) -> Floats:
        totals = np.bincount(owners, amounts)[owners]
        return np.asarray(np.divide(amounts, totals, out=otherwise.copy(), where=totals > 0))

    def step(chances: Floats) -> tuple[float, Floats]:
        chances = shares(chances, replay.rules.probabilities)  # an extrapolation leaves the simplex
        log_likelihood, drawn = replay.expectation(chances)
        return log_likelihood, shares(drawn, chances)

    start = replay.rules.probabilities + _PSEUDO_COUNT * (owners < rules)
    chances = squarem(step, start, _CONVERGED, quiet)
    drawn = replay.expectation(chances)[1]
    drawn[drawn < _NEVER] = 0
    failures = starts[1:] - 1  # EM nears 0 slowly where a failure looks like an idle outcome
    drawn[failures[(drawn[failures] < _NO_FAILURE) & (sizes > 2)]] = 0
    counts = {k: tuple(drawn[starts[k] : starts[k + 1]].tolist()) for k in range(rules)}
    counts = {k: times for k, times in counts.items() if any(times)}
    return {k: _probabilities(times) for k, times in counts.items()}, counts


def _probabilities(counts: Sequence[float]) -> tuple[float, ...]:
    """The outcomes' rounded shares. The last count is that of no outcome."""
    return tuple(rounded_together([n / sum(counts) for n in counts], _DECIMALS)[:-1])


def _promote(
    program: Program, trace: Trace, probabilities: Probabilities, promoted: list[int]
) -> Probabilities:
    """A rule that never failed is made certain only if what it would silence never happened."""

    def impossible(tried: Probabilities) -> int:
        return int(np.isinf(Replay(_refitted(program, tried), trace).log_likelihood()).sum())

    cautious: Probabilities = {**probabilities, **dict.fromkeys(promoted, (_ALMOST_CERTAIN,))}
    before = impossible(cautious)
    if impossible(probabilities) <= before:
        return probabilities
    safe = [k for k in promoted if impossible({**cautious, k: (1.0,)}) <= before]
    return {**cautious, **dict.fromkeys(safe, (1.0,))}


def _slots(replay: Replay, probabilities: Probabilities) -> Floats:
    """The probabilities as the replay lays them out: each rule's outcomes, then none of them."""
    slots, starts = replay.rules.probabilities.copy(), replay.rules.starts
    for k, shares in probabilities.items():
        slots[starts[k] : starts[k + 1]] = [*shares, max(round(1 - sum(shares), 12), 0)]
    return slots


def with_probabilities(rule: ActionRule, probabilities: Sequence[float]) -> ActionRule:
    pairs = zip(rule.outcomes, probabilities, strict=True)
    return evolve(rule, outcomes=tuple(evolve(outcome, probability=p) for outcome, p in pairs))


def _refitted(program: Program, probabilities: Probabilities) -> Program:
    rules = list(program.action_rules)
    for k, shares in probabilities.items():
        rules[k] = with_probabilities(rules[k], shares)
    return evolve(program, action_rules=tuple(rules))


def _untried(rule: ActionRule) -> Diagnostic:
    message = "no logged step tries this rule, so its probability stays as written"
    hint = (
        "a step tries a rule when the rule applies, is not overridden, and has something to change"
    )
    return Diagnostic("untried-rule", message, rule.span, hint, "warning")


def _impossible(trace: Trace, steps: list[int]) -> Diagnostic:
    message = f"no probabilities let the rules produce this step ({len(steps):,} such in the log)"
    hint = "what could not be explained is left out of the fit; `score` shows what it is"
    return Diagnostic("impossible-step", message, trace.span(steps[0]), hint, "warning")
