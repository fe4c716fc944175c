"""A trace replayed under a program: log-likelihoods, expected counts and one-step forecasts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
from attrs import evolve

from ruledsl.arrays.keys import Index, expand_ranges, group
from ruledsl.arrays.ragged import Grouping, joined, sums
from ruledsl.arrays.types import EMPTY, Floats, Ids, Mask
from ruledsl.data.trace import NO_FRAME, Trace
from ruledsl.dynamics.draws import Draws
from ruledsl.dynamics.likelihood.frames import (
    FrameAssignments,
    Frames,
    StepBatch,
    StepMatcher,
    differences,
    values_at,
)
from ruledsl.dynamics.likelihood.hmm import HiddenItems, ItemPosterior, ItemPriors
from ruledsl.dynamics.likelihood.trellis import ChangeLikelihood, WorldLikelihoods
from ruledsl.dynamics.prediction import Prediction, rounded
from ruledsl.dynamics.rules import ActionRules
from ruledsl.dynamics.symbols import Symbols
from ruledsl.match.constants import FALSE_ID, TRUE_ID
from ruledsl.match.matcher import Matcher
from ruledsl.match.relation import Relation
from ruledsl.program.model import Program
from ruledsl.syntax.tree import Atom, Literal


class StepForecast(NamedTuple):
    """Each change that was possible or that happened, in the order of the steps."""

    step: Ids
    atom: Ids
    value: Ids
    probability: Floats
    happened: Mask
    hidden: Mask
    """These rows give a hidden item's probability of being true after the step."""


class Replay:
    """Equal steps share a world. With hidden items, a step has one for each value of its bits."""

    def __init__(self, program: Program, trace: Trace) -> None:
        self.symbols = symbols = Symbols(program)
        self.rules = ActionRules(symbols)
        matcher = Matcher(program, symbols.constants)
        step_matcher = StepMatcher(self.rules, matcher, symbols)
        self.frames = frames = Frames(trace, symbols)
        shown = trace.arities
        names = list(dict.fromkeys(item.name for item in program.items if item.name not in shown))
        self._hidden = HiddenItems(names, self.rules, matcher)
        self._items = symbols.atoms.of([Atom(name) for name in names])

        # Number the worlds: one for each distinct step and each value of its hidden bits.
        self._sets, self._objects = np.zeros_like(trace.taken), Relation.of([], 2)
        if self.rules.lifted:
            self._sets, self._objects = frames.objects()
        self._pasts = [frames.ago(lag) for lag in self.rules.lags]
        examples, labels = group([*self._pasts, trace.taken, frames.after + 1, self._sets])
        self._action_kind = symbols.actions.kinds[frames.actions][trace.taken]
        self._unknowns = {
            kind: self._hidden.unknowns(symbols.actions.names[kind])
            for kind in np.unique(self._action_kind).tolist()
        }
        counts = np.zeros(len(symbols.actions.names), np.intp)
        counts[list(self._unknowns)] = [unknowns.worlds for unknowns in self._unknowns.values()]
        counts = counts[self._action_kind[examples]]
        self.worlds: Ids = (counts.cumsum() - counts)[labels]
        """Each step's first world."""
        example, self._bits = expand_ranges(np.zeros_like(counts), counts)
        self._example = examples[example]
        """For each world, a step that it stands for."""

        parts, changes = [], []
        for batch in frames.batches(trace.before[self._example], step_matcher.weight):
            steps = self._steps(batch)
            parts.append((batch.start, step_matcher.draws(steps)))
            world, atom, value = self._changes_of(batch, steps.states[0])
            changes.append(FrameAssignments(world + batch.start, atom, value))
        self.draws = Draws.join(parts)
        self._changes = FrameAssignments.join(changes)

    def literal(self, atom: int, value: int) -> Literal:
        return self.symbols.literal(atom, value)

    def log_likelihood(self, probabilities: Floats | None = None) -> Floats:
        """By step, under these probabilities of the slots or the rules'; -inf if impossible."""
        by_world = self._by_world(probabilities)
        if len(self._items):
            return self._forward_backward(by_world).log_likelihood
        return np.where(by_world.impossible > 0, -np.inf, by_world.log)[self.worlds]

    def expectation(self, probabilities: Floats | None = None) -> tuple[float, Floats]:
        """The E-step of EM: the log-likelihood of what is possible, and each slot's expected draws.

        Only the instances that could have changed something count.
        """
        probabilities = self.rules.probabilities if probabilities is None else probabilities
        by_world = self._by_world(probabilities)
        weights = np.bincount(self.worlds, minlength=len(self._example)).astype(float)
        total = weights @ by_world.log
        if len(self._items):
            logs, weights, _ = self._forward_backward(by_world)
            total = logs[np.isfinite(logs)].sum()
        return float(total), self._likelihood.expected(probabilities, weights)

    def forecast(self) -> StepForecast:
        steps, count = np.arange(len(self.worlds)), len(self._items)
        step, atom, value, chance = self._possible_changes()

        # A change to a hidden item moves its marginal, which takes the place of the change.
        items = self._priors.marginals.copy() if count else np.empty((len(steps), 0))
        item = Index([self._items]).find([atom])
        hidden, shown = item >= 0, item < 0
        signed = np.where(value == TRUE_ID, chance, -chance)
        np.add.at(items, (step[hidden], item[hidden]), signed[hidden])

        # Merge the rows of the possible changes, the logged ones and the hidden items.
        seen, change = Index([self._changes.world]).join([self.worlds])
        step = joined([step[shown], seen, steps.repeat(count)])
        atom = joined([atom[shown], self._changes.atom[change], np.tile(self._items, len(steps))])
        value = joined([value[shown], self._changes.value[change], np.full(items.size, TRUE_ID)])
        chance = np.concatenate([chance[shown], np.zeros(len(seen)), items.ravel()])
        first, labels = group([step, atom, value])
        happened = np.zeros(len(first), np.bool_)
        happened[labels[shown.sum() :][: len(seen)]] = True
        total = sums(labels, chance, len(first)).clip(0, 1)
        hidden = np.isin(atom[first], self._items)
        return StepForecast(step[first], atom[first], value[first], total, happened, hidden)

    def _possible_changes(self) -> tuple[Ids, Ids, Ids, Floats]:
        """Rows of step, atom, value and probability, weighted for each world a step may be in."""
        draws = self.draws
        target, value, chance = draws.marginals(self.rules.probabilities)
        changes = ((value != draws.present[target]) & (chance > 0)).nonzero()[0]
        step, world, prior = np.arange(len(self.worlds)), self.worlds, np.ones(len(self.worlds))
        if len(self._items):
            step, world, prior = self._priors.step, self._priors.world, self._priors.prior
        owner, row = Index([draws.target_world[target[changes]]]).join([world])
        row = changes[row]
        return step[owner], draws.atom[target[row]], value[row], chance[row] * prior[owner]

    def hidden(self, step: int) -> dict[int, float]:
        """Each hidden item's probability of being true before the step."""
        if not len(self._items):
            return {}
        return dict(zip(self._items.tolist(), self._priors.marginals[step].tolist(), strict=True))

    @cached_property
    def _priors(self) -> ItemPriors:
        return self._forward_backward(self._by_world(None)).priors()

    def _steps(self, batch: slice) -> StepBatch:
        examples = self._example[batch]
        states = [self.frames.rows(frames[examples]) for frames in self._pasts]
        if len(self._items):
            states = [
                FrameAssignments.join([s, self._assumed(batch, lag)])
                for lag, s in enumerate(states)
            ]
        world, row = self._objects.index((0,)).join([self._sets[examples]])
        actions = self.frames.actions[self.frames.trace.taken[examples]]
        return StepBatch(states, actions, Relation((world, self._objects.columns[1][row])))

    def _assumed(self, batch: slice, lag: int | None) -> FrameAssignments:
        """The hidden items that each world assumes to hold at the lag; or with None, to flip."""
        parts = [FrameAssignments(EMPTY, EMPTY, EMPTY)]
        for kind, worlds in Grouping(self._action_kind[self._example[batch]], 0):
            before, after = self._unknowns[kind]
            bits: list[tuple[int, int | None]] = [*((item, None) for item in after), *before]
            for bit, (item, when) in enumerate(bits):
                if when == lag:
                    true = worlds[self._bits[batch][worlds] >> bit & 1 == 1]
                    atoms = np.full_like(true, self._items[item])
                    parts.append(FrameAssignments(true, atoms, np.full_like(true, TRUE_ID)))
        return FrameAssignments.join(parts)

    def _changes_of(self, batch: slice, before: FrameAssignments) -> FrameAssignments:
        """The logged changes and the assumed flips. An unknown next state counts as no change."""
        examples = self._example[batch]
        after = self.frames.after[examples]
        after = np.where(after == NO_FRAME, self.frames.trace.before[examples], after)
        logged = differences(before, self.frames.rows(after), self.symbols)
        if not len(self._items):
            return logged
        shown = ~np.isin(logged.atom, self._items)
        world, atom, _ = self._assumed(batch, None)
        flipped = FrameAssignments(
            world, atom, _opposite(values_at(before, world, atom, self.symbols))
        )
        return FrameAssignments.join(
            [FrameAssignments(*(column[shown] for column in logged)), flipped]
        )

    @cached_property
    def _observed(self) -> Ids:
        """Each target's next value, as logged or assumed."""
        draws, changes = self.draws, self._changes
        row = Index([changes.world, changes.atom]).find([draws.target_world, draws.atom])
        return np.where(row >= 0, np.append(changes.value, 0)[row], draws.present)

    @cached_property
    def _results(self) -> Ids:
        """What each tried item became."""
        return np.where(self._observed[self.draws.watched] == self.draws.wanted, TRUE_ID, FALSE_ID)

    @cached_property
    def _likelihood(self) -> ChangeLikelihood:
        """A trial decides its item's next value, so a world that flips it too is impossible."""
        draws, item, results = self.draws, self.draws.item, self._results
        present = draws.present.copy()
        present[item] = np.where(np.isin(draws.atom[item], self._items), present[item], results)
        draws = evolve(draws.changes(~np.isin(draws.target, item)), present=present)
        limits = self.symbols.program.limits
        return ChangeLikelihood(draws, self._observed, len(self._example), self.rules, limits)

    @cached_property
    def _unnamed(self) -> Ids:
        """By world: how many of its changes no instance names."""
        draws, changes = self.draws, self._changes
        named = Index([draws.target_world, draws.atom]).find([changes.world, changes.atom]) >= 0
        return np.bincount(changes.world[~named], minlength=len(self._example))

    def _by_world(self, probabilities: Floats | None) -> WorldLikelihoods:
        probabilities = self.rules.probabilities if probabilities is None else probabilities
        log, impossible = self._likelihood.evaluate(probabilities)
        return WorldLikelihoods(log, impossible + self._unnamed)

    def _forward_backward(self, by_world: WorldLikelihoods) -> ItemPosterior:
        draws, results = self.draws, defaultdict(list)
        items = Index([self._items]).find([draws.atom[draws.item]])
        for world, item, value in zip(
            draws.target_world[draws.item].tolist(),
            items.tolist(),
            self._results.tolist(),
            strict=True,
        ):
            if item >= 0:
                results[world].append((item, value == TRUE_ID))
        opens = self.frames.episode_start == np.arange(len(self.worlds))
        unknowns = map(self._unknowns.__getitem__, self._action_kind.tolist())
        steps = list(zip(opens.tolist(), self.worlds.tolist(), unknowns, strict=True))
        return self._hidden.forward_backward(steps, by_world, results)


def _opposite(values: Ids) -> Ids:
    return np.where(values == TRUE_ID, FALSE_ID, TRUE_ID)


_NOISE = 1e-14  # the rounding error left when all of a value's probability is subtracted


def predictions(program: Program, trace: Trace) -> Iterator[Prediction]:
    """A prediction for each step, from its state, its action and the episode so far."""
    each = _each(Replay(program, trace), trace)  # not a generator, so that faults are raised now
    if (np.diff(trace.lines) >= 0).all():
        return each
    # The trace has brought each episode's steps together, and the answers follow the lines.
    return map(list(each).__getitem__, np.argsort(trace.lines).tolist())


def _each(replay: Replay, trace: Trace) -> Iterator[Prediction]:
    forecast, symbols = replay.forecast(), replay.symbols
    text, defaults = cache(symbols.text), symbols.defaults.tolist()
    program = evolve(symbols.program, objects=(*symbols.program.objects, *trace.objects))
    likely, warnings = forecast.probability > 0, trace.warnings
    counts = np.bincount(forecast.step[likely], minlength=len(trace))
    changes = zip(
        *(
            column[likely].tolist()
            for column in (forecast.atom, forecast.value, forecast.probability)
        ),
        strict=True,
    )
    for batch in replay.frames.batches(trace.before):
        world, atoms, values = replay.frames.rows(trace.before[batch])
        literals = zip(atoms.tolist(), map(text, atoms.tolist(), values.tolist()), strict=True)
        sizes = np.bincount(world, minlength=batch.stop - batch.start).tolist()
        for step, (size, count) in enumerate(
            zip(sizes, counts[batch].tolist(), strict=True), batch.start
        ):
            present = dict(islice(literals, size))
            before = dict.fromkeys(present.values(), 1.0)
            marginals = before.copy()
            before |= {text(item, TRUE_ID): rounded(p) for item, p in replay.hidden(step).items()}
            for atom, value, probability in islice(changes, count):
                if value != defaults[atom]:
                    marginals[text(atom, value)] = rounded(probability)
                if atom in present:
                    left = marginals.pop(present[atom], 0.0) - probability
                    if left > _NOISE:
                        marginals[present[atom]] = round(left, 14)
            yield Prediction(program, marginals, before=before, warnings=warnings)
            warnings = ()
