"""Items that a trace does not show, tracked along each episode by Bayes' rule."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from math import exp, inf, log
from typing import NamedTuple

import numpy as np

from ruledsl.dynamics.arrays import Floats
from ruledsl.dynamics.likelihood import Fit
from ruledsl.dynamics.rules import Rules
from ruledsl.dynamics.start import alternatives
from ruledsl.match.index import Ids
from ruledsl.match.matcher import Matcher
from ruledsl.syntax.constants import TRUE
from ruledsl.syntax.tree import Atom, Literal

_FLOOR = 1e-300  # keeps a setting that is possible from rounding to 0

Belief = dict[int, float]
"""The probability of each setting of the items. Bit `lag * items + item` is one item, then."""


class Guesses(NamedTuple):
    """What must be guessed to work out a step of one action. Each guess is a bit of a number."""

    before: tuple[tuple[int, int], ...]
    """The items that matter, each with the place of a lag."""
    after: tuple[int, ...]
    """The items that rules may change: whether each does is one of the low bits."""

    @property
    def count(self) -> int:
        return 1 << len(self.before) + len(self.after)


class Track(NamedTuple):
    log_likelihood: Floats
    """By step."""
    marginals: Floats
    """By step and item: the probability that it holds before the step."""
    # The worlds that each step may be:
    step: Ids
    world: Ids
    prior: Floats
    """Given the earlier steps, for the world in which no item is guessed to change."""
    posterior: Floats
    """By world, and summed over the steps, given the whole trace."""


class Hidden:
    def __init__(self, names: Sequence[str], rules: Rules, matcher: Matcher) -> None:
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
                own = {literal.atom.name}
                reads += ((name, literal.lag) for name in own | matcher.reads(own))
            self._before[action].update((places[n], lag) for n, lag in reads if n in places)
            self._after[action].update(places[name] for name in changed if name in places)

    def guesses(self, action: str) -> Guesses:
        before = sorted(self._before[action] | self._before[None])
        guesses = Guesses(tuple(before), tuple(sorted(self._after[action] | self._after[None])))
        if guesses.count > self._program.limits.states:
            what = f"a step of {action} depends on {guesses.count:,} settings of hidden items"
            advice = "log the items' values in the trace"
            raise self._program.limits.refusal("states", what, self._program.items[0].span, advice)
        return guesses

    def _first(self, bits: Mapping[int, int]) -> Belief:
        """The belief when an episode starts. `bits` has each item's own, and those of its past."""
        belief = {0: 1.0}
        masks = {Literal(Atom(name), "=", TRUE): bits[k] for k, name in enumerate(self.names)}
        for fact in self._program.facts:
            if any(literal.atom.name in self.names for literal in fact.literals):
                following: Belief = defaultdict(float)
                for share, literals in alternatives(fact, self._program):
                    true = sum(masks.get(literal, 0) for literal in literals)
                    for setting, chance in belief.items():
                        following[setting | true] += share * chance
                belief = following
        return belief

    def track(
        self,
        steps: Sequence[tuple[bool, int, Guesses]],
        fit: Fit,
        results: Mapping[int, Sequence[tuple[int, bool]]],
    ) -> Track:
        """`steps` says of each whether it opens an episode, its first world, and its guesses.

        `results` has, by world, the items that the step tried and what they became.
        """
        count = len(self.names)
        lags = [min(lag, len(steps)) for lag in self._rules.lags]
        bits = {item: 1 << item for item in range(count)}
        for item, lag in set().union(*self._before.values()):
            bits[item] |= sum(1 << past * count + item for past in range(lags[lag] + 1))
        first, kept = self._first(bits), sum(bits.values())
        logs, faults = fit.log.tolist(), fit.faults.tolist()

        def moves(setting: int, start: int, guesses: Guesses) -> list[tuple[int, int, int]]:
            """Each world that the setting allows, its twin with no change, and the next setting."""
            read = (setting >> lags[lag] * count + item & 1 for item, lag in guesses.before)
            start += sum(bit << place for place, bit in enumerate(read)) << len(guesses.after)
            found = []
            for guess in range(1 << len(guesses.after)):
                flips = sum((guess >> k & 1) << item for k, item in enumerate(guesses.after))
                now = (setting & (1 << count) - 1) ^ flips
                for item, true in results.get(start + guess, ()):
                    now = now & ~(1 << item) | true << item
                found.append((start + guess, start, (setting << count | now) & kept))
            return found

        known = cache(moves)
        belief, likelihoods, priors, layers = first, [], [], []
        for step, (opens, start, guesses) in enumerate(steps):
            belief = first if opens else belief
            options = [(s, *move) for s in belief for move in known(s, start, guesses)]
            priors += ((step, s, base, belief[s]) for s, world, base, _ in options if world == base)
            # A step that no setting explains still favours those that explain most of it.
            fewest = min(faults[world] for _, world, _, _ in options)
            options = [option for option in options if faults[option[1]] == fewest]
            best = max(logs[world] for _, world, _, _ in options)
            edges = [(s, w, to, belief[s] * exp(logs[w] - best)) for s, w, _, to in options]
            total = sum(edge[3] for edge in edges)
            belief = defaultdict(float)
            for _, _, to, weight in edges:
                belief[to] += weight / total + _FLOOR
            likelihoods.append(-inf if fewest else best + log(total))
            layers.append((edges, total, belief))
            if len(belief) > self._program.limits.states:
                what = "the hidden items have too many joint values"
                raise self._program.limits.refusal("states", what, self._program.items[0].span)

        posterior = [0.0] * len(logs)
        later: Belief | None = None
        for (opens, _, _), (edges, total, after) in zip(steps[::-1], layers[::-1], strict=True):
            earlier: Belief = defaultdict(float)
            for setting, world, to, weight in edges:
                share = weight / total * (1 if later is None else later[to] / after[to])
                earlier[setting] += share
                posterior[world] += share
            later = None if opens else earlier

        at, world = (np.array([prior[k] for prior in priors], np.intp) for k in (0, 2))
        chance = np.array([prior[3] for prior in priors])
        holds = ([prior[1] >> item & 1 for prior in priors] for item in range(count))
        marginals = np.column_stack([np.bincount(at, chance * h, len(steps)) for h in holds])
        return Track(np.array(likelihoods), marginals, at, world, chance, np.array(posterior))
