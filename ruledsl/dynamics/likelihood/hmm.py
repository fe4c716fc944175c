"""Hidden items as a hidden Markov model: the forward algorithm, and forward-backward smoothing.

The hidden state holds the items that a trace does not show, with as much of their past as rules
read. A step is matched in one world for each assignment to the hidden bits that bear on it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from math import exp, inf, log
from typing import NamedTuple, TypeVar

import numpy as np

from ruledsl.arrays.keys import run_starts
from ruledsl.arrays.ragged import sums
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.dynamics.initial import alternatives
from ruledsl.dynamics.likelihood.trellis import WorldLikelihoods
from ruledsl.dynamics.rules import ActionRules
from ruledsl.match.matcher import Matcher
from ruledsl.syntax.constants import TRUE
from ruledsl.syntax.tree import Atom, Literal

_FLOOR = 1e-300  # keeps a state that is possible from rounding to 0
_SMOOTHING = 1e-9  # keeps a log-likelihood finite, so that a search can leave impossible settings

Probability = TypeVar("Probability", float, Floats)

Belief = dict[int, float]
"""The probability of each hidden state. Bit `lag * items + item` is that item, `lag` steps ago."""


class HiddenBits(NamedTuple):
    """The unknowns of a step of one action. As the bits of a number, they pick a world."""

    before: tuple[tuple[int, int], ...]
    """The high bits: the items that rules read, each with the place of its lag."""
    after: tuple[int, ...]
    """The low bits: the items that rules may change, for whether each flips."""

    @property
    def worlds(self) -> int:
        return 1 << len(self.before) + len(self.after)


Step = tuple[bool, int, HiddenBits]
"""Whether it opens an episode, its first world, and its hidden bits."""
Results = Mapping[int, Sequence[tuple[int, bool]]]
"""By world, the items that its step tried, and what they became."""
Edge = tuple[int, int, int, float]
"""A transition: the state before, the world, the state after, and its filtered probability."""


class ItemPriors(NamedTuple):
    """What the earlier steps say of each step."""

    marginals: Floats
    """By step and item: the probability that it holds before the step."""
    # The worlds that each step may be, of those in which no item is flipped:
    step: Ids
    world: Ids
    prior: Floats


class ItemPosterior(NamedTuple):
    log_likelihood: Floats
    """By step."""
    posterior: Floats
    """By world, and summed over the steps, given the whole trace."""
    priors: Callable[[], ItemPriors]
    """Computed on demand, since fitting needs none."""


class HiddenItems:
    """The HMM of all the hidden items together."""

    def __init__(self, names: Sequence[str], rules: ActionRules, matcher: Matcher) -> None:
        self.names, self._rules, self._program = names, rules, matcher.program
        self._before: dict[str | None, set[tuple[int, int]]] = defaultdict(set)
        self._after: dict[str | None, set[int]] = defaultdict(set)
        places = {name: place for place, name in enumerate(names)}
        trials = [()] * len(self._program.action_rules) + [
            (item.name, item.effect.atom.name) for item in self._program.items
        ]
        for rule, conditions, tried in zip(rules.all, rules.conditions, trials, strict=True):
            action = rule.action.name if rule.action else None
            changed = [effect.atom.name for effect in rule.effects]
            reads = [(name, 0) for name in (*changed, *tried)]
            for literal in (c for c in conditions if isinstance(c, Literal)):
                direct = {literal.atom.name}
                reads += ((name, literal.lag) for name in direct | matcher.reads(direct))
            self._before[action].update((places[n], lag) for n, lag in reads if n in places)
            self._after[action].update(places[name] for name in changed if name in places)

    def unknowns(self, action: str) -> HiddenBits:
        before = sorted(self._before[action] | self._before[None])
        unknowns = HiddenBits(tuple(before), tuple(sorted(self._after[action] | self._after[None])))
        if unknowns.worlds > self._program.limits.states:
            what = f"a step of {action} depends on {unknowns.worlds:,} settings of hidden items"
            advice = "log the items' values in the trace"
            raise self._program.limits.refusal("states", what, self._program.items[0].span, advice)
        return unknowns

    def _first(self, bits: Mapping[int, int]) -> Belief:
        """The belief when an episode starts. `bits` has each item's mask, its past included."""
        belief = {0: 1.0}
        masks = {Literal(Atom(name), "=", TRUE): bits[k] for k, name in enumerate(self.names)}
        for fact in self._program.facts:
            if any(literal.atom.name in self.names for literal in fact.literals):
                following: Belief = defaultdict(float)
                for probability, literals in alternatives(fact, self._program):
                    true = sum(masks.get(literal, 0) for literal in literals)
                    for state, chance in belief.items():
                        following[state | true] += probability * chance
                belief = following
        return belief

    def forward_backward(
        self, steps: Sequence[Step], by_world: WorldLikelihoods, results: Results
    ) -> ItemPosterior:
        """Filters forward through each episode, and then smooths backward."""
        count, logs, impossible = (
            len(self.names),
            by_world.log.tolist(),
            by_world.impossible.tolist(),
        )
        lags = [min(lag, len(steps)) for lag in self._rules.lags]
        hidden_states = _HiddenStates(count, lags, set().union(*self._before.values()), results)
        first, transitions = self._first(hidden_states.bits), cache(hidden_states.transitions)

        @cache
        def weighted(
            states: tuple[int, ...], start: int, unknowns: HiddenBits
        ) -> tuple[int, float, list[Edge]]:
            """The transitions that leave least unexplained, weighted relative to the best."""
            options = [(s, *each) for s in states for each in transitions(s, start, unknowns)]
            fewest = min(impossible[world] for _, world, _ in options)
            options = [option for option in options if impossible[option[1]] == fewest]
            best = max(logs[world] for _, world, _ in options)
            return fewest, best, [(*option, exp(logs[option[1]] - best)) for option in options]

        belief, likelihoods, layers = first, [], []
        priors: list[Belief] = []
        for opens, start, unknowns in steps:
            belief = first if opens else belief
            priors.append(belief)
            fewest, best, options = weighted(tuple(belief), start, unknowns)
            weights = [belief[state] * weight for state, _, _, weight in options]
            total, belief, edges = sum(weights), defaultdict(float), []
            for (state, world, following, _), weight in zip(options, weights, strict=True):
                edges.append((state, world, following, probability := weight / total + _FLOOR))
                belief[following] += probability
            likelihoods.append(-inf if fewest else best + log(total))
            layers.append((opens, edges, belief))
            if len(belief) > self._program.limits.states:
                what = "the hidden items have too many joint values"
                raise self._program.limits.refusal("states", what, self._program.items[0].span)

        def predictive() -> ItemPriors:
            rows = [
                (step, state, transitions(state, start, unknowns)[0][0])
                for step, ((_, start, unknowns), prior) in enumerate(
                    zip(steps, priors, strict=True)
                )
                for state in prior
            ]
            at, worlds = (np.array([row[k] for row in rows], np.intp) for k in (0, 2))
            chance = np.array([p for prior in priors for p in prior.values()])
            holds = ([state >> item & 1 for _, state, _ in rows] for item in range(count))
            marginals = np.column_stack([sums(at, chance * bit, len(steps)) for bit in holds])
            return ItemPriors(marginals, at, worlds, chance)

        return ItemPosterior(np.array(likelihoods), _smoothed(layers, len(logs)), predictive)


class _HiddenStates:
    """The layout of a hidden state's bits, and its transitions."""

    def __init__(
        self, count: int, lags: Sequence[int], reads: Iterable[tuple[int, int]], results: Results
    ) -> None:
        self._count, self._lags, self._results = count, lags, results
        self.bits = {item: 1 << item for item in range(count)}
        """Each item's present, and as much of its past as is read."""
        for item, lag in reads:
            self.bits[item] |= sum(1 << past * count + item for past in range(lags[lag] + 1))
        self._kept = sum(self.bits.values())

    def transitions(self, state: int, start: int, unknowns: HiddenBits) -> list[tuple[int, int]]:
        """Each world that fits the state, with the next state. In the first, no item is flipped."""
        count = self._count
        read = (state >> self._lags[lag] * count + item & 1 for item, lag in unknowns.before)
        start += sum(bit << place for place, bit in enumerate(read)) << len(unknowns.after)
        successors = []
        for flipped in range(1 << len(unknowns.after)):
            flips = sum((flipped >> place & 1) << item for place, item in enumerate(unknowns.after))
            now = (state & (1 << count) - 1) ^ flips
            for item, true in self._results.get(start + flipped, ()):
                now = now & ~(1 << item) | true << item
            successors.append((start + flipped, (state << count | now) & self._kept))
        return successors


def _smoothed(layers: Sequence[tuple[bool, list[Edge], Belief]], worlds: int) -> Floats:
    """The backward pass: each world's posterior probability, summed over the steps."""
    posterior = [0.0] * worlds
    later: Belief | None = None
    for opens, edges, filtered in reversed(layers):
        earlier: Belief = defaultdict(float)
        for state, world, following, probability in edges:
            probability *= 1 if later is None else later[following] / filtered[following]
            earlier[state] += probability
            posterior[world] += probability
        later = None if opens else earlier
    return np.array(posterior)


class ItemHmm:
    """The forward algorithm for one item, as a two-state HMM, under many parameter settings.

    Steps switch the item on or off, and a trial reveals its value. So the stretches between trials
    are independent, and run in parallel. A learner's search needs that speed: `HiddenItems` gives
    the same figures, but takes a Python step for each logged step and each setting.

    Parameters have a column for each setting. `rates[:, kinds[step]]` holds the probabilities
    that the step switches the item off, and on.
    """

    def __init__(self, episodes: Ids, trials: Ids, succeeded: Mask, memory: int) -> None:
        """`trials` are step numbers. Only the `memory` steps before a trial are taken to matter."""
        self._opens, self._trials, self._succeeded = run_starts(episodes), trials, succeeded
        first = self._opens.nonzero()[0][self._opens.cumsum() - 1][trials]
        previous = np.append(-1, trials[:-1])
        self._last = np.where(previous >= first, np.append(0, succeeded[:-1]), -1)[:, None]
        """The result of the episode's previous trial, or -1 if there is none."""
        lengths = np.minimum(trials - np.maximum(first, previous + 1), memory)
        self._stretches: list[tuple[Ids, Ids]] = []
        """For each distance, furthest first: the trials that reach so far back, and the steps."""
        for distance in range(int(lengths.max(initial=0)), 0, -1):
            reaching = np.flatnonzero(lengths >= distance)
            self._stretches.append((reaching, trials[reaching] - distance))

    def log_likelihood(
        self, prior: Floats, if_on: Floats, if_off: Floats, kinds: Ids, rates: Floats
    ) -> Floats:
        """Of the trials' results, where a trial succeeds with probability `if_on` or `if_off`."""
        belief = np.where(self._last < 0, prior, self._last)
        for trials, steps in self._stretches:
            belief[trials] = _switched(belief[trials], *rates[:, kinds[steps]])
        success = belief * if_on + (1 - belief) * if_off
        observed = np.where(self._succeeded[:, None], success, 1 - success)
        return np.asarray(np.log(observed + _SMOOTHING).sum(axis=0))

    def marginals(self, prior: float, kinds: Ids, rates: Floats) -> Floats:
        """The probability that the item is on before each step, for one column of `rates`."""
        results = dict(zip(self._trials.tolist(), self._succeeded.tolist(), strict=True))
        steps = zip(self._opens.tolist(), rates[:, kinds].T.tolist(), strict=True)
        beliefs, belief = [], prior
        for step, (opens, (off, on)) in enumerate(steps):
            beliefs.append(belief := prior if opens else belief)
            belief = results.get(step, _switched(belief, off, on))
        return np.array(beliefs, np.float64)


def _switched(belief: Probability, off: Probability, on: Probability) -> Probability:
    return belief * (1 - off - on) + on
