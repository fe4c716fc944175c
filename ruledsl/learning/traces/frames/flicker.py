"""Errors of observation: atoms that go missing from one frame, or turn up in one.

They are not changes in the world, so no rule should predict them. Each atom's true history is
taken to be the likeliest one, given the frames and the rules found so far.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from attrs import frozen

from ruledsl.arrays.keys import Index, group
from ruledsl.arrays.types import Ids, Mask
from ruledsl.data.trace import Trace
from ruledsl.learning.traces.bits import Floats, from_integer
from ruledsl.learning.traces.frames.restating import restated
from ruledsl.learning.traces.growing.examples import Model
from ruledsl.syntax.constants import TRUE
from ruledsl.syntax.tree import Atom, Literal

_LONGEST = 500  # steps that are smoothed together
_LIKELY = 0.05  # a change is explained by a rule with this probability
_UNDONE = 0.7  # of a flickering name's unexplained changes, the share that lasts one frame
_RARE = 0.15
_SURE = 0.9  # errors make a certain rule look about this unreliable
_STRAY = 0.03


@frozen(eq=False)
class _Stretch:
    """Successive steps. Each array has a row a step and a column for each of the `literals`."""

    steps: slice
    literals: Ids
    before: Mask
    after: Mask
    chances: Floats
    """Of becoming false, and of becoming true."""


@frozen(eq=False)
class _Tally:
    """By truth value and name: frames, unexplained flickers from it, and lasting changes."""

    frames: Floats
    flickers: Floats
    lasting: Floats

    @property
    def rates(self) -> Floats:
        return self.flickers / np.maximum(self.frames, 1)

    @property
    def flickering(self) -> Mask:
        """One-frame changes in one direction can be real. In both, no rule could make them."""
        undone = 2 * self.flickers >= _UNDONE * (2 * self.flickers + self.lasting)
        return np.asarray((undone & (self.flickers >= 4) & (self.rates < _RARE)).all(axis=0))


class Flicker:
    def __init__(self, trace: Trace, models: Sequence[Model]) -> None:
        self.trace = trace
        names = {name: code for code, name in enumerate(trace.arities)}
        self._names = np.array([names[literal.atom.name] for literal in trace.literals], np.int32)
        self._yes_no = np.array([literal.value == TRUE for literal in trace.literals], np.bool_)
        self._seen = self._tally(trace, models)
        flickering = self._seen.flickering
        dropped, shown = self._seen.flickers[1], self._seen.frames[1]
        self.missing = float(dropped[flickering].sum() / max(shown[flickering].sum(), 1))
        """The share of true atoms that a frame lacks."""
        self.found = bool(flickering.any() and dropped.sum() > self.missing * shown.sum() / 3)
        """Errors of observation spare no name, so the rest of the log must show some too."""

    def _tally(self, trace: Trace, models: Sequence[Model]) -> _Tally:
        size = int(self._names.max(initial=-1)) + 1
        true, (flickers, lasting) = np.zeros(size), np.zeros((2, 2, size))
        for part in self._stretches(trace, models):
            own, before, after = self._names[part.literals], part.before, part.after
            true += np.bincount(own, before[1:-1].sum(axis=0) * self._yes_no[part.literals], size)
            odd = (
                (before != after) & (np.where(after, part.chances[1], part.chances[0]) < _LIKELY)
            )[1:-1]
            odd &= self._yes_no[part.literals]
            undone = before[:-2] == after[2:]
            for value in (0, 1):
                leaving = odd & (before[:-2] == value)
                flickers[value] += np.bincount(own, (leaving & undone).sum(axis=0), size) / 2
                lasting[value] += np.bincount(own, (leaving & ~undone).sum(axis=0), size)
        false = np.bincount(self._names, minlength=size) * len(trace) - true
        return _Tally(np.array([false, true]), flickers, lasting)

    def smoothed(self, latest: Trace, models: Sequence[Model]) -> Trace:
        """The trace less its errors, given rules learned from the `latest` form of it."""
        tally = self._tally(latest, models)
        drifts = (tally.lasting / np.maximum(tally.frames, 1)).clip(1e-7, 0.5)
        spurious = self._seen.rates[0] - drifts[0] * drifts[1]  # less what really came and went
        if latest is not self.trace:
            spurious = np.maximum(spurious, self._removed(latest) / np.maximum(tally.frames[0], 1))
        errors = np.array([spurious, np.full(len(spurious), self.missing)]).clip(1e-5, _RARE)
        steps: list[tuple[Ids, Ids]] = []
        for part in self._stretches(self.trace, models):
            own, kept = self._names[part.literals], ~self._yes_no[part.literals]
            truth = _likeliest(part, drifts[:, own], errors[:, own])
            before, after = (
                np.where(kept, part.before, truth[:-1]),
                np.where(kept, part.after, truth[1:]),
            )
            steps += [
                (part.literals[b], part.literals[a]) for b, a in zip(before, after, strict=True)
            ]
        return restated(self.trace, steps, self.trace.literals)

    def _removed(self, smoothed: Trace) -> Ids:
        """By name, how many of the frames' atoms a smoothing has taken out."""
        shown, kept = self.trace.gather(self.trace.after), smoothed.gather(smoothed.after)
        removed = shown[1][Index(kept).find(shown) < 0]
        return np.bincount(self._names[removed], minlength=self._names.max() + 1)

    def _stretches(self, trace: Trace, models: Sequence[Model]) -> Iterator[_Stretch]:
        steps, literals, signs, chances = _expected(self.trace, models)
        by_step = Index([steps])
        for start, end in pairwise(_breaks(trace)):
            shown = [trace.gather(frames[start:end]) for frames in (trace.before, trace.after)]
            own = np.unique(np.concatenate([members for _, members in shown]))
            places = Index([own])
            truths = np.zeros((2, end - start, len(own)), np.bool_)
            for truth, (rows, members) in zip(truths, shown, strict=True):
                truth[rows, places.find([members])] = True
            rows, found = by_step.join([np.arange(start, end)])
            columns = places.find([literals[found]])
            cells = signs[found][columns >= 0], rows[columns >= 0], columns[columns >= 0]
            expected = np.zeros(truths.shape)
            np.maximum.at(expected, cells, chances[found][columns >= 0])
            yield _Stretch(slice(start, end), own, truths[0], truths[1], expected)


def _breaks(trace: Trace) -> list[int]:
    """Where an episode starts, or a state is nothing like the one that the last step ended in."""
    fresh = np.append(True, np.diff(trace.episodes) != 0)
    unequal = np.flatnonzero(~fresh[1:] & (trace.after[:-1] != trace.before[1:]))
    ended, began = trace.gather(trace.after[unequal]), trace.gather(trace.before[unequal + 1])
    shared = np.bincount(ended[0], Index(began).find(ended) >= 0, len(unequal))
    sizes = sum(np.bincount(rows, minlength=len(unequal)) for rows, _ in (ended, began))
    fresh[unequal + 1] = sizes - 2 * shared > 3 + 0.1 * sizes
    starts = [*np.flatnonzero(fresh).tolist(), len(trace)]
    return [*(s for a, b in pairwise(starts) for s in range(a, b, _LONGEST)), len(trace)]


def _expected(trace: Trace, models: Sequence[Model]) -> tuple[Ids, Ids, Ids, Floats]:
    """The step, literal, direction and probability of what the rules set, met already or not."""
    numbers = {literal: number for number, literal in enumerate(trace.literals)}
    parts = [np.empty((4, 0))]
    for model in models:
        shop = model.examples.shop
        for rule, chance in zip(model.rules[1:], model.probabilities[1:], strict=True):
            if rule.action is None and shop.log.trace is trace:
                continue  # it may only say that errors do not last
            chance = 1 if chance > _SURE else chance
            rows, name = shop.scope(rule.action).rows, rule.head.pattern.name
            fired = np.flatnonzero(rows.where(rule.body))
            columns = [rows.value(term)[fired] for term in rule.head.given]
            first, kinds = group([np.zeros_like(fired), *columns])
            atoms = (
                Atom(name, tuple(shop.log.constants[c[row]] for c in columns)) for row in first
            )
            literals = np.array([numbers.get(Literal(atom), -1) for atom in atoms], np.intp)[kinds]
            entries = np.broadcast_arrays(rows.steps[fired], literals, rule.head.sign, chance)
            parts.append(np.array(entries)[:, literals >= 0])
    table = np.hstack(parts)
    steps, literals, signs = table[:3].astype(np.intp)
    return steps, literals, signs, table[3]


def _likeliest(part: _Stretch, drifts: Floats, errors: Floats) -> Mask:
    """Viterbi's algorithm for all atoms at once: the truth before each step and after the last."""
    leaving = np.maximum(part.chances[::-1], drifts[:, None]).clip(max=0.99999)
    leave, stay = np.log(leaving), np.log1p(-leaving)

    def evidence(shown: Mask) -> Floats:
        wrong = np.array([shown, ~shown])
        return np.where(wrong, np.log(errors)[:, None], np.log1p(-errors)[:, None])

    seen = np.concatenate([evidence(part.before[:1]), evidence(part.after)], axis=1)
    retold = (part.before[1:] != part.after[:-1]).any(axis=1)
    seen[:, 1:-1] += evidence(part.before[1:]) * retold[:, None]
    best = seen[:, 0] + np.array([[0.0], [-2.0]])  # most atoms are false
    changed = np.zeros(leave.shape, np.bool_)
    for step in range(len(part.before)):
        staying, arriving = best + stay[:, step], (best + leave[:, step])[::-1]
        changed[:, step] = arriving > staying
        best = np.maximum(staying, arriving) + seen[:, step + 1]
    truth = [best[1] > best[0]]
    for step in reversed(range(len(part.before))):
        truth.append(truth[-1] ^ np.where(truth[-1], changed[1, step], changed[0, step]))
    return np.array(truth[::-1])


def without_strays(trace: Trace, models: Sequence[Model]) -> Trace:
    """Leaves out the few steps that smoothing did not mend: those at odds with near certainty."""
    stray = np.zeros(len(trace), np.bool_)
    for model in models:
        examples, effect = model.examples, model.examples.effect
        stray[examples.rows.steps[(model.predicted > 1 - _STRAY) & ~examples.did]] = True
        for active in model.active[1:]:
            if (changes := active & examples.happened).bit_count() < max(3, len(trace) / 250):
                stray[examples.rows.steps[from_integer(changes, examples.size)]] = True
        rows = examples.atoms.find([effect.steps, *effect.columns])
        unexplained = np.append(model.predicted, 0)[rows] < _STRAY / 2
        if np.count_nonzero(unexplained) <= _STRAY * len(trace) / 3:
            stray[effect.steps[unexplained]] = True
    near = stray | np.roll(stray, 1) | np.roll(stray, -1)  # a wrong frame spoils two steps
    return trace if near.mean() > 0.5 else trace.select(np.flatnonzero(~near))
