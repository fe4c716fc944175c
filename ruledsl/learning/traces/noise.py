"""Observation noise, removed by hidden Markov model smoothing (the Viterbi algorithm).

An atom that goes missing from one frame, or turns up in one, is no change in the world. Each atom's
true history is taken to be the likeliest one, given the frames and the rules found so far. Better
rules mend more frames, and mended frames give better rules, so the two alternate (hard EM).
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from attrs import frozen

from ruledsl.arrays.bitsets import from_integer
from ruledsl.arrays.keys import Index, group, run_starts
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.data.trace import Trace
from ruledsl.learning.progress import Progress
from ruledsl.learning.traces.relational.log import with_frames
from ruledsl.learning.traces.search.theory import Theory, quick_search_again
from ruledsl.syntax.constants import TRUE
from ruledsl.syntax.tree import Atom, Literal

_SMOOTHING_ROUNDS = 3
_OUTLIER_ROUNDS = 2  # each step that smoothing did not mend would otherwise get a rule

# Detection. A blip is an unexplained change that the next step undoes.
_EXPLAINED = 0.05  # a rule with this probability explains a change
_MIN_BLIPS = 4  # of a noisy predicate, in each direction
_BLIP_SHARE = 0.7  # of a noisy predicate's unexplained changes
_MAX_ERROR_RATE = 0.15  # commoner blips are taken to be real
_SPREAD = 1 / 3  # the whole log must show this share of the noisy predicates' error rate

# Smoothing.
_MAX_SEGMENT = 500  # steps that are smoothed together
_JUMP_ATOMS, _JUMP_SHARE = 3, 0.1  # two frames that differ by more are not one state seen twice
_NEARLY_CERTAIN = 0.9  # noise makes a certain rule look about this unreliable
_MIN_ERROR_RATE = 1e-5
_DRIFT_RANGE = 1e-7, 0.5  # of the probability of a real change that no rule explains
_MAX_CHANGE = 0.99999  # enough evidence can overrule even a certain rule
_LOG_PRIOR = np.array([[0.0], [-2.0]])  # of false and of true: most atoms are false

# Outliers.
_SURPRISING = 0.03  # a rule that fails less often than this is taken to be certain
_UNEXPLAINED = 0.015  # a change that is less likely than this is suspect,
_UNEXPLAINED_SHARE = 0.01  # unless more than this share of the steps have one
_MIN_SUPPORT, _MIN_SUPPORT_SHARE = 3, 0.004  # a rule with fewer changes is fitted to errors
_MAX_DROPPED = 0.5  # if more of the steps are suspect, the rules are at fault


def denoise(theory: Theory, progress: Progress) -> tuple[Theory, float | None]:
    """The theory of the mended trace and, if there is noise, the share of true atoms missed."""
    if theory.trace.unnamed or theory.is_exact:
        return theory, None
    noise = _NoiseModel(theory)
    if not noise.is_present:
        return theory, None
    for _ in range(_SMOOTHING_ROUNDS):
        theory = quick_search_again(theory, noise.smooth(theory), progress)
    for _ in range(_OUTLIER_ROUNDS):
        theory = quick_search_again(theory, _without_outliers(theory), progress)
    return theory, noise.miss_rate


@frozen(eq=False)
class _Segment:
    """Successive steps. Each array has a row for each step, and a column for each of `literals`."""

    literals: Ids
    before: Mask
    after: Mask
    expected: Floats
    """The rules' probabilities of becoming false, and of becoming true."""


@frozen(eq=False)
class _ChangeCounts:
    """By truth value and predicate: the atoms with it, and their unexplained changes from it."""

    atoms: Floats
    blips: Floats
    lasting: Floats

    @property
    def blip_rates(self) -> Floats:
        return self.blips / np.maximum(self.atoms, 1)

    @property
    def noisy(self) -> Mask:
        """The predicates with blips in both directions. Those in one direction can be real."""
        mostly_blips = 2 * self.blips >= _BLIP_SHARE * (2 * self.blips + self.lasting)
        noisy = mostly_blips & (self.blips >= _MIN_BLIPS) & (self.blip_rates < _MAX_ERROR_RATE)
        return np.asarray(noisy.all(axis=0))


class _NoiseModel:
    """The error rates of the trace as it was logged, for its yes/no atoms."""

    def __init__(self, theory: Theory) -> None:
        self._trace = trace = theory.trace
        codes = {name: code for code, name in enumerate(trace.arities)}
        self._names = np.array([codes[literal.atom.name] for literal in trace.literals], np.int32)
        self._yes_no = np.array([literal.value == TRUE for literal in trace.literals], np.bool_)
        self._logged = self._count_changes(theory)
        noisy, missed, true = self._logged.noisy, self._logged.blips[1], self._logged.atoms[1]
        self.miss_rate = float(missed[noisy].sum() / max(true[noisy].sum(), 1))
        self.is_present = bool(noisy.any() and missed.sum() > _SPREAD * self.miss_rate * true.sum())

    def smooth(self, theory: Theory) -> Trace:
        """The logged trace less its errors, given the theory of its latest smoothing."""
        counts = self._count_changes(theory)
        drifts = (counts.lasting / np.maximum(counts.atoms, 1)).clip(*_DRIFT_RANGE)
        spurious = self._logged.blip_rates[0] - drifts[0] * drifts[1]  # less the real blips
        errors = np.array([spurious, np.full(len(spurious), self.miss_rate)])
        errors = errors.clip(_MIN_ERROR_RATE, _MAX_ERROR_RATE)
        steps: list[tuple[Ids, Ids]] = []
        for segment in self._segments(self._trace, theory):
            literals = segment.literals
            names, yes_no = self._names[literals], self._yes_no[literals]
            truth = _viterbi(segment, drifts[:, names], errors[:, names])
            before = np.where(yes_no, truth[:-1], segment.before)
            after = np.where(yes_no, truth[1:], segment.after)
            steps += [(literals[b], literals[a]) for b, a in zip(before, after, strict=True)]
        return with_frames(self._trace, steps, self._trace.literals)

    def _count_changes(self, theory: Theory) -> _ChangeCounts:
        size = int(self._names.max(initial=-1)) + 1
        true, (blips, lasting) = np.zeros(size), np.zeros((2, 2, size))
        for segment in self._segments(theory.trace, theory):
            names, yes_no = self._names[segment.literals], self._yes_no[segment.literals]
            before, after = segment.before, segment.after
            true += np.bincount(names, before[1:-1].sum(axis=0) * yes_no, size)
            expected = np.where(after, segment.expected[1], segment.expected[0])
            unexplained = ((before != after) & (expected < _EXPLAINED))[1:-1] & yes_no
            undone = before[:-2] == after[2:]
            for value in (0, 1):
                leaving = unexplained & (before[:-2] == value)
                blips[value] += np.bincount(names, (leaving & undone).sum(axis=0), size) / 2
                lasting[value] += np.bincount(names, (leaving & ~undone).sum(axis=0), size)
        false = np.bincount(self._names, minlength=size) * len(theory.trace) - true
        return _ChangeCounts(np.array([false, true]), blips, lasting)

    def _segments(self, trace: Trace, theory: Theory) -> Iterator[_Segment]:
        steps, literals, signs, probabilities = self._predictions(theory)
        by_step = Index([steps])
        for start, end in pairwise(_segment_starts(trace)):
            shown = [trace.gather(frames[start:end]) for frames in (trace.before, trace.after)]
            present = np.unique(np.concatenate([members for _, members in shown]))
            places = Index([present])
            truths = np.zeros((2, end - start, len(present)), np.bool_)
            for truth, (rows, members) in zip(truths, shown, strict=True):
                truth[rows, places.find([members])] = True
            rows, found = by_step.join([np.arange(start, end)])
            columns = places.find([literals[found]])
            rows, found, columns = (column[columns >= 0] for column in (rows, found, columns))
            expected = np.zeros(truths.shape)
            np.maximum.at(expected, (signs[found], rows, columns), probabilities[found])
            yield _Segment(present, truths[0], truths[1], expected)

    def _predictions(self, theory: Theory) -> tuple[Ids, Ids, Ids, Floats]:
        """The step, literal, sign and probability of each effect of a rule that applies."""
        numbers = {literal: number for number, literal in enumerate(self._trace.literals)}
        constants, parts = theory.space.log.constants, [np.empty((4, 0))]
        for rule, probability in (pair for model in theory.models for pair in model.learned):
            if rule.action is None and theory.trace is self._trace:
                continue  # it may only say that errors do not last
            rows, name = theory.space.scope(rule.action).rows, rule.head.pattern.name
            fired = np.flatnonzero(rows.where(rule.body))
            columns = [rows.value(term)[fired] for term in rule.head.given]
            first, kinds = group([np.zeros_like(fired), *columns])
            atoms = (Atom(name, tuple(constants[c[row]] for c in columns)) for row in first)
            literals = np.array([numbers.get(Literal(atom), -1) for atom in atoms], np.intp)[kinds]
            rate = 1 if probability > _NEARLY_CERTAIN else probability
            entries = np.broadcast_arrays(rows.steps[fired], literals, rule.head.sign, rate)
            parts.append(np.array(entries)[:, literals >= 0])
        table = np.hstack(parts)
        steps, literals, signs = table[:3].astype(np.intp)
        return steps, literals, signs, table[3]


def _segment_starts(trace: Trace) -> list[int]:
    """Where an episode starts, or a state is unlike the one that the last step ended in."""
    opens = run_starts(trace.episodes)
    unequal = np.flatnonzero(~opens[1:] & (trace.after[:-1] != trace.before[1:]))
    ended, began = trace.gather(trace.after[unequal]), trace.gather(trace.before[unequal + 1])
    shared = np.bincount(ended[0], Index(began).find(ended) >= 0, len(unequal))
    sizes = sum(np.bincount(rows, minlength=len(unequal)) for rows, _ in (ended, began))
    opens[unequal + 1] = sizes - 2 * shared > _JUMP_ATOMS + _JUMP_SHARE * sizes
    starts = [*np.flatnonzero(opens).tolist(), len(trace)]
    return [*(s for a, b in pairwise(starts) for s in range(a, b, _MAX_SEGMENT)), len(trace)]


def _viterbi(segment: _Segment, drifts: Floats, errors: Floats) -> Mask:
    """The likeliest truth of all atoms at once, before each step and after the last."""
    leaving = np.maximum(segment.expected[::-1], drifts[:, None]).clip(max=_MAX_CHANGE)
    leave, stay = np.log(leaving), np.log1p(-leaving)

    def emission(shown: Mask) -> Floats:
        wrong = np.array([shown, ~shown])
        return np.where(wrong, np.log(errors)[:, None], np.log1p(-errors)[:, None])

    seen = np.concatenate([emission(segment.before[:1]), emission(segment.after)], axis=1)
    best = seen[:, 0] + _LOG_PRIOR
    changed = np.zeros(leave.shape, np.bool_)
    for step in range(len(segment.before)):
        staying, arriving = best + stay[:, step], (best + leave[:, step])[::-1]
        changed[:, step] = arriving > staying
        best = np.maximum(staying, arriving) + seen[:, step + 1]
    truth = [best[1] > best[0]]
    for step in reversed(range(len(segment.before))):
        truth.append(truth[-1] ^ np.where(truth[-1], changed[1, step], changed[0, step]))
    return np.array(truth[::-1])


def _without_outliers(theory: Theory) -> Trace:
    """Drops the few steps that smoothing did not mend, which the rules find very unlikely."""
    trace = theory.trace
    outlier = np.zeros(len(trace), np.bool_)
    min_support = max(_MIN_SUPPORT, _MIN_SUPPORT_SHARE * len(trace))
    for model in theory.models:
        examples, effect, steps = model.examples, model.examples.effect, model.examples.rows.steps
        outlier[steps[(model.predicted > 1 - _SURPRISING) & ~examples.happened]] = True
        for active in model.active[1:]:
            if (changes := active & examples.happened_bits).bit_count() < min_support:
                outlier[steps[from_integer(changes, examples.size)]] = True
        rows = examples.atoms.find([effect.steps, *effect.columns])
        unexplained = np.append(model.predicted, 0)[rows] < _UNEXPLAINED
        if np.count_nonzero(unexplained) <= _UNEXPLAINED_SHARE * len(trace):
            outlier[effect.steps[unexplained]] = True
    dropped = outlier | np.roll(outlier, 1) | np.roll(outlier, -1)  # a wrong frame spoils two steps
    return trace if dropped.mean() > _MAX_DROPPED else trace.select(np.flatnonzero(~dropped))
