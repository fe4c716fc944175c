"""Synthetic items (Drescher): hidden conditions under which unreliable rules succeed.

An item is the state of a two-state hidden Markov model. Actions may switch it on or off, and each
trial of its rule reveals its value. The switches are found by forward selection.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from attrs import evolve, frozen

from ruledsl.arrays.keys import group
from ruledsl.arrays.ragged import Ragged
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.data.trace import Trace
from ruledsl.dynamics.likelihood.hmm import ItemHmm
from ruledsl.learning.traces import objective
from ruledsl.learning.traces.relational.candidates import ActionClause, Candidate
from ruledsl.learning.traces.relational.features import (
    Argument,
    AtomPattern,
    Body,
    Equal,
    Holds,
    Named,
    Term,
    count_in,
    patterns_in,
    with_supports,
)
from ruledsl.learning.traces.relational.log import with_frames
from ruledsl.learning.traces.relational.rows import StepRows
from ruledsl.learning.traces.relational.translation import fresh_name
from ruledsl.learning.traces.search.model import EffectModel
from ruledsl.learning.traces.search.space import HypothesisSpace
from ruledsl.learning.traces.search.theory import Theory
from ruledsl.learning.traces.statistics import bernoulli_log_likelihood
from ruledsl.syntax.tree import Atom, Literal

_MIN_TRIALS = 20
_MAX_TRIALS = 3000  # that are used to fit an item
_MEMORY = 60  # steps before a trial that are taken to matter
_CONDITIONS = 40  # of the simplest features are tried as conditions of a switch
_SHORTLIST = 4  # of the new switches that do best on the grid are fitted in full
_GRID = np.array([0.02, 0.1, 0.3, 0.7, 1.0])  # probabilities tried for a new switch
_START = np.array([0.5, 0.8, 0.2])  # the prior, and the chances of success when on and when off
_FIXED = len(_START)  # the switches' probabilities follow those parameters
_SHIFTS = np.array([0, -0.3, -0.1, -0.03, -0.01, -0.003, 0.003, 0.01, 0.03, 0.1, 0.3])
_FIT_ROUNDS = 60
_CONVERGED = 0.02  # nats
# Written probabilities stay inside these ranges, so that no run of results is impossible.
_PRIOR_RANGE = 0.05, 0.95
_SWITCH_RANGE = 0.001, 0.999


@frozen(eq=False)
class ItemSwitch:
    """A rule that turns an item on or off, and the steps in which it applies."""

    action: str | None
    body: Body
    sign: bool
    steps: Mask


@frozen(eq=False)
class SyntheticItem:
    trial: Candidate
    prior: float
    """The probability that it holds when an episode starts."""
    switches: tuple[tuple[ItemSwitch, float], ...]
    likely: Mask
    """Whether it probably holds before each step."""

    def clauses(self, name: str) -> list[ActionClause]:
        atom = AtomPattern(name, ())
        rules = ((Candidate(s.action, s.body, Holds(atom, s.sign)), p) for s, p in self.switches)
        return [ActionClause.of(rule, probability) for rule, probability in rules]


def find_items(theory: Theory) -> dict[str, SyntheticItem]:
    """The items that shorten the description of their trials' results, by name."""
    space = theory.space
    unreliable = [(model, rule) for model in theory.models for rule in _unreliable(model)]
    items: dict[str, SyntheticItem] = {}
    for model, rule in unreliable:
        rows = space.scope(rule.action).rows
        possible, happened = rows.outcomes(rule.head)
        tried = np.flatnonzero(possible & rows.where(rule.body))
        trials, succeeded = rows.take(tried), happened[tried]
        ground = _grounded(rule, trials)
        if ground is None or trials.size < _MIN_TRIALS:
            continue
        places = model.examples.atoms.find([trials.steps, *map(trials.value, rule.head.given)])
        plain = bernoulli_log_likelihood(
            model.predicted[places][:_MAX_TRIALS], succeeded[:_MAX_TRIALS]
        )
        needed = plain + objective.item_cost(space.critical, len(unreliable))
        if item := _ItemSearch(space, trials.steps, succeeded).item(ground, needed):
            items[fresh_name(f"{rule.action}-works", {*space.log.names, *items})] = item
    return items


def with_items(trace: Trace, items: Mapping[str, SyntheticItem]) -> Trace:
    """The trace with each item's likelier value in its states, so that rules can read it."""
    frames = Ragged(trace.starts, trace.members)
    numbers = len(trace.literals) + np.arange(len(items))
    holding = (numbers[row] for row in np.array([item.likely for item in items.values()]).T)
    steps = (
        (np.append(frames[before], extra), np.append(frames[after], extra))
        for before, after, extra in zip(trace.before, trace.after, holding, strict=True)
    )
    return with_frames(trace, steps, (*trace.literals, *(Literal(Atom(name)) for name in items)))


def _unreliable(model: EffectModel) -> Iterator[Candidate]:
    """For each action and effect that may fail, the conditions that all its rules share."""
    actions = model.examples.space.actions
    families: dict[tuple[str, Holds], list[tuple[Candidate, float]]] = defaultdict(list)
    for rule, probability in zip(model.rules, model.probabilities.tolist(), strict=True):
        action = rule.action or (actions[0] if len(actions) == 1 else None)
        if action is not None and probability and not rule.head.frees:
            families[action, rule.head].append((rule, probability))
    for (action, head), ((first, probability), *others) in families.items():
        if others or probability < 1:
            common = (f for f in first.body if all(f in rule.features for rule, _ in others))
            yield Candidate.of(action, common, head)


def _grounded(rule: Candidate, trials: StepRows) -> Candidate | None:
    """The rule with its objects named, as an item needs; None if they vary between trials."""
    log = trials.log
    if any(count_in(f) or any(p.lag for p in patterns_in(f)) for f in rule.body):
        return None
    arguments = map(Argument, range(log.arities[rule.action or ""]))
    blanks = (b for f in rule.body if isinstance(f, Holds) and f.sign for b in f.pattern.blanks)
    terms: list[Term] = [
        *arguments,
        *(b for b in blanks if b.place < log.facts[b.pattern.name].arity),
    ]
    objects = [np.unique(trials.value(term)) for term in terms]
    if any(len(codes) != 1 for codes in objects) or (terms and log.trace.unnamed):
        return None
    if not all(isinstance(term, Named) or term in terms for term in rule.head.given):
        return None
    names = (Equal(term, Named(int(codes[0]))) for term, codes in zip(terms, objects, strict=True))
    return Candidate(rule.action, (*names, *rule.body), rule.head)


class _ItemFit(NamedTuple):
    switches: list[ItemSwitch]
    parameters: Floats
    log_likelihood: float


class _ItemSearch:
    def __init__(self, space: HypothesisSpace, trials: Ids, succeeded: Mask) -> None:
        self._space, self._trials, self._succeeded = space, trials, succeeded
        episodes = space.log.episodes
        self._hmm = ItemHmm(episodes, trials[:_MAX_TRIALS], succeeded[:_MAX_TRIALS], _MEMORY)

    def item(self, trial: Candidate, needed: float) -> SyntheticItem | None:
        """The item, if even without switches its log-likelihood reaches what is `needed`."""
        best = self._fit([], _START)
        _, if_on, if_off = best.parameters
        if best.log_likelihood < needed or if_on <= if_off:
            return None
        while better := self._extend(best):
            best = better
        for switch in best.switches:
            others = [other for other in best.switches if other is not switch]
            fewer = self._fit(
                others, np.delete(best.parameters, _FIXED + best.switches.index(switch))
            )
            if fewer.log_likelihood > best.log_likelihood - self._space.critical:
                best = fewer
        prior, probabilities = best.parameters[0], best.parameters[_FIXED:]
        kinds, rates = self._rates(best.switches, probabilities[:, None])
        hmm = ItemHmm(self._space.log.episodes, self._trials, self._succeeded, _MEMORY)
        return SyntheticItem(
            trial,
            round(float(prior.clip(*_PRIOR_RANGE)), 2),
            tuple(zip(best.switches, probabilities.clip(*_SWITCH_RANGE).tolist(), strict=True)),
            hmm.marginals(float(prior), kinds, rates[..., 0]) > 0.5,
        )

    def _extend(self, best: _ItemFit) -> _ItemFit | None:
        """With one more switch, or one more condition on a switch, if that pays."""
        options = []
        for place, switch in self._refinements(best.switches):
            switches = [*best.switches[:place], switch, *best.switches[place + 1 :]]
            parameters = np.append(best.parameters, 0)[: _FIXED + len(switches)]
            grid = np.repeat(parameters[:, None], len(_GRID), axis=1)
            grid[_FIXED + place] = _GRID
            scores = self._log_likelihoods(switches, grid)
            options.append(_ItemFit(switches, grid[:, scores.argmax()], float(scores.max())))
        options.sort(key=lambda option: -option.log_likelihood)
        fitted = (self._fit(option.switches, option.parameters) for option in options[:_SHORTLIST])
        chosen = max(fitted, key=lambda option: option.log_likelihood, default=best)
        cost = objective.choice_cost(self._space.critical, len(options))
        return chosen if chosen.log_likelihood > best.log_likelihood + cost else None

    def _refinements(self, switches: list[ItemSwitch]) -> Iterator[tuple[int, ItemSwitch]]:
        """Each new or narrower switch, with its place in the list."""
        space, log = self._space, self._space.log
        present = {(switch.action, switch.sign) for switch in switches if not switch.body}
        actions = [*space.actions, None] if len(space.actions) > 1 else space.actions
        for action, sign in product(actions, (True, False)):
            if (action, sign) not in present:
                steps = log.takes(action, np.arange(log.size))
                yield len(switches), ItemSwitch(action, (), sign, steps)
        for place, switch in enumerate(switches):
            scope = space.scope(switch.action)
            for feature in scope.lifted_pool.features[:_CONDITIONS]:
                body, steps = with_supports((*switch.body, feature)), np.zeros_like(switch.steps)
                steps[scope.rows.steps] = scope.rows.where(body)
                yield place, evolve(switch, body=body, steps=steps)

    def _fit(self, switches: list[ItemSwitch], parameters: Floats) -> _ItemFit:
        """Pattern search: shifts one parameter, or all by their best shifts, while that helps."""
        moves = np.hstack([np.outer(unit, _SHIFTS) for unit in np.eye(len(parameters))])
        best = -math.inf
        for _ in range(_FIT_ROUNDS):
            tried = (parameters[:, None] + moves).clip(0, 1)
            scores = self._log_likelihoods(switches, tried)
            shifts = _SHIFTS[scores.reshape(len(parameters), -1).argmax(axis=1)]
            together = (parameters[:, None] + np.column_stack([shifts / 2, shifts])).clip(0, 1)
            tried = np.hstack([tried, together])
            scores = np.append(scores, self._log_likelihoods(switches, together))
            if scores.max() < best + _CONVERGED:
                break
            best, parameters = float(scores.max()), tried[:, scores.argmax()]
        return _ItemFit(switches, parameters, best)

    def _log_likelihoods(self, switches: Sequence[ItemSwitch], parameters: Floats) -> Floats:
        """One for each column of parameters."""
        prior, if_on, if_off = parameters[:_FIXED]
        kinds, rates = self._rates(switches, parameters[_FIXED:])
        return self._hmm.log_likelihood(prior, if_on, if_off, kinds, rates)

    def _rates(self, switches: Sequence[ItemSwitch], probabilities: Floats) -> tuple[Ids, Floats]:
        """Each step's kind, and by kind the probabilities of switching off and on."""
        applying = (switch.steps.view(np.int8) for switch in switches)
        first, kinds = group([np.zeros(self._space.log.size, np.int8), *applying])
        unswitched = np.ones((2, len(first), probabilities.shape[1]))
        for switch, probability in zip(switches, probabilities, strict=True):
            unswitched[int(switch.sign), switch.steps[first]] *= 1 - probability
        return kinds, 1 - unswitched
