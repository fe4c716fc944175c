"""Endings, by sequential covering of the last states, or else as an effect on the atom `done`."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from attrs import evolve

from ruledsl.arrays.bitsets import pack
from ruledsl.arrays.ragged import Ragged
from ruledsl.arrays.types import Ids
from ruledsl.data.trace import NO_FRAME, Trace
from ruledsl.diagnostics import Diagnostic, plural
from ruledsl.dynamics.rewards import DONE
from ruledsl.learning.traces import objective
from ruledsl.learning.traces.objective import Prices
from ruledsl.learning.traces.relational.features import NEXT, Body, with_supports
from ruledsl.learning.traces.relational.log import with_frames
from ruledsl.learning.traces.relational.rows import StepRows
from ruledsl.learning.traces.search.covering import pure_conjunction
from ruledsl.learning.traces.search.examples import EffectExamples
from ruledsl.learning.traces.search.greedy import hill_climb
from ruledsl.learning.traces.search.scopes import Scope
from ruledsl.learning.traces.search.space import HypothesisSpace
from ruledsl.learning.traces.settings import MAX_RULES
from ruledsl.syntax.tree import Atom, Literal


class LearnedEndings(NamedTuple):
    bodies: list[Body]
    """The lines of `define done`."""
    unexplained: Ids
    """The steps marked done in whose next state none of them holds."""


def find_endings(space: HypothesisSpace) -> LearnedEndings:
    """Conjunctions that hold only of states that end an episode.

    Single tests that complete the list are judged with it as a whole, so each may be rare.
    """
    log = space.log.from_next_state(history=0)
    done, atom = log.trace.done, log.facts.get(DONE)
    if not done.any() or (
        atom and not atom.width and (atom.has(log.frames[NEXT], ()) == done).all()
    ):
        return LearnedEndings([], np.empty(0, np.intp))
    scope = Scope(StepRows(log, np.arange(log.size)), None, done)
    pool, left, bodies = scope.full_pool, done.copy(), list[Body]()
    prices, others = Prices.of(0, pool.complexities), pack(~done[scope.sampled])
    significant, savings = LearnedEndings([], np.flatnonzero(left)), list[float]()
    while left[scope.sampled].any() and len(bodies) < MAX_RULES:
        tests = pure_conjunction(pool, pack(left[scope.sampled]), others)
        if not tests:
            break
        holds = scope.rows.where(tests)
        evidence = objective.coincidence(int((holds & left).sum()), log.size, int(done.sum()))
        savings.append(evidence - space.critical - objective.tests_cost(log, prices, tests))
        if savings[-1] < 0 and len(tests) > 1:
            break
        bodies.append(with_supports(tests))
        left &= ~holds
        if min(savings) >= 0 or (not left.any() and sum(savings) >= 0):
            significant = LearnedEndings(list(bodies), np.flatnonzero(left))
    return significant


def is_an_effect(space: HypothesisSpace, endings: LearnedEndings) -> bool:
    """Whether the endings left over follow from an action or from the state before the step."""
    trace = space.log.trace
    if not len(endings.unexplained) or DONE in space.log.facts:
        return False
    left = np.isin(np.arange(len(trace)), endings.unexplained)
    space = space.of_trace(with_done(evolve(trace, done=left)))
    effect = next(effect for effect in space.log.effects if effect.name == DONE)
    model = hill_climb(EffectExamples(space, effect, thorough=False, known=()))
    # Conditions alone may only tell that an episode has run for long, and is near a time limit.
    return any((rule.action and p) or p > 1 / 2 for rule, p in model.learned)


def with_done(trace: Trace) -> Trace:
    """The trace with the atom `done` after each step so marked.

    Where an episode's last state was not logged, that is the step's only change.
    """
    if DONE in trace.arities:
        return with_last_states(trace)
    frames, done = Ragged(trace.starts, trace.members), len(trace.literals)
    after = np.where(trace.after == NO_FRAME, trace.before, trace.after)
    steps = (
        (frames[first], np.append(frames[second], done) if ends else frames[second])
        for first, second, ends in zip(trace.before, after, trace.done, strict=True)
    )
    return with_frames(trace, steps, (*trace.literals, Literal(Atom(DONE))))


def with_last_states(trace: Trace) -> Trace:
    """The trace without the steps whose next state was not logged."""
    lost = trace.after == NO_FRAME
    if not lost.any():
        return trace
    message = f"left out {plural(int(lost.sum()), 'step')} marked done, with no row after"
    hint = "end each episode with a row that has its last state and no action"
    note = Diagnostic("no-last-state", message, trace.span(int(lost.argmax())), hint, "warning")
    return evolve(trace, warnings=(*trace.warnings, note)).select(np.flatnonzero(~lost))
