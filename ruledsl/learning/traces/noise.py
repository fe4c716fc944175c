"""Observation noise, removed by HMM smoothing (forward filtering, backward sampling).

An atom that goes missing from one frame, or turns up in one, is no change in the world. Each atom's
true history is taken to be the likeliest one, given the frames and the rules found so far. That
would lack the real changes that are brief, so where those are common the history is sampled.
Better rules mend more frames, and mended frames give better rules, so the two alternate (EM).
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
from ruledsl.learning.traces.search.theory import Theory, quick_search
from ruledsl.syntax.constants import TRUE
from ruledsl.syntax.tree import Atom, Literal, Var

_SMOOTHING_ROUNDS = 3
_OUTLIER_ROUNDS = 3  # at most; each step that smoothing did not mend would otherwise get a rule

# Detection. A blip is an unexplained change that the next step undoes.
_EXPLAINED = 0.05  # a rule with this probability explains a change
_MIN_BLIPS = 4  # of a noisy predicate, in each direction
_BLIP_SHARE = 0.7  # of a noisy predicate's unexplained changes
_MAX_ERROR_RATE = 0.15  # commoner blips are taken to be real
_SPREAD = 1 / 2  # of the log's true atoms must be missed as often as the noisy predicates' are

# Smoothing.
_MAX_SEGMENT = 500  # steps that are smoothed together
_NEARLY_CERTAIN = 0.9  # noise makes a certain rule look about this unreliable
_MIN_ERROR_RATE = 1e-5
_DRIFT_RANGE = 1e-7, 0.5  # of the probability of a real change that no rule explains
_MAX_CHANGE = 0.99999  # enough evidence can overrule even a certain rule
_PRIOR = np.array([[0.9], [0.1]])  # of false and of true: most atoms are false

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
        theory = quick_search(theory.space.of_trace(noise.smooth(theory)), progress)
    for _ in range(_OUTLIER_ROUNDS):
        if len(inliers := _without_outliers(theory)) == len(theory.trace):
            break
        theory = quick_search(theory.space.of_trace(inliers), progress)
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
    changeable: Floats
    """The atoms, less those about objects that their episode lacks."""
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
        numbers = {name: number for number, name in enumerate(trace.objects)}
        atoms = enumerate(literal.atom for literal in trace.literals)
        pairs = [(k, numbers[t]) for k, atom in atoms for t in atom.args if not isinstance(t, Var)]
        self._mentions = np.array(pairs, np.intp).reshape(-1, 2).T
        self._logged = self._count_changes(theory)
        noisy, missed, true = self._logged.noisy, self._logged.blips[1], self._logged.atoms[1]
        self.miss_rate = float(missed[noisy].sum() / max(true[noisy].sum(), 1))
        # A sensor misses atoms of every kind. What only some kinds do, they really do.
        shown = np.minimum(missed, self.miss_rate * true).sum()
        self.is_present = bool(noisy.any() and shown > _SPREAD * self.miss_rate * true.sum())

    def smooth(self, theory: Theory) -> Trace:
        """The logged trace less its errors, given the theory of its latest smoothing."""
        counts = self._count_changes(theory)
        restless = np.logical_and(*(self._logged.lasting > self.miss_rate * self._logged.atoms))
        brief = counts.blips.sum(axis=0) * restless * (theory.trace is not self._trace)
        drifts = ((counts.lasting + brief) / np.maximum(counts.changeable, 1)).clip(*_DRIFT_RANGE)
        spurious = self._logged.blip_rates[0] - drifts[0] * drifts[1]  # less the real blips
        errors = np.array([spurious, np.full(len(spurious), self.miss_rate)])
        errors = errors.clip(_MIN_ERROR_RATE, _MAX_ERROR_RATE)
        steps: list[tuple[Ids, Ids]] = []
        random = np.random.default_rng(0)
        for segment in self._segments(self._trace, theory):
            literals = segment.literals
            names, yes_no = self._names[literals], self._yes_no[literals]
            draws = random.random((len(segment.before) + 1, len(literals)))
            draws[:, ~restless[names]] = 1 / 2  # which gives the likelier value
            rates = drifts[:, names]
            rates[0, ~self._exists(segment)[literals]] = _DRIFT_RANGE[0]
            truth = _sample_history(segment, rates, errors[:, names], draws)
            before = np.where(yes_no, truth[:-1], segment.before)
            after = np.where(yes_no, truth[1:], segment.after)
            steps += [(literals[b], literals[a]) for b, a in zip(before, after, strict=True)]
        return with_frames(self._trace, steps, self._trace.literals)

    def _exists(self, segment: _Segment) -> Mask:
        """By literal: whether each of its objects is shown in two successive frames."""
        literals, objects = self._mentions
        lasting = np.isin(literals, segment.literals[(segment.before & segment.after).any(axis=0)])
        absent = literals[~np.isin(objects, objects[lasting])]
        return np.isin(np.arange(len(self._names)), absent, invert=True)

    def _count_changes(self, theory: Theory) -> _ChangeCounts:
        size = int(self._names.max(initial=-1)) + 1
        (true, existing), (blips, lasting) = np.zeros((2, size)), np.zeros((2, 2, size))
        for segment in self._segments(theory.trace, theory):
            names, yes_no = self._names[segment.literals], self._yes_no[segment.literals]
            before, after = segment.before, segment.after
            true += np.bincount(names, before[1:-1].sum(axis=0) * yes_no, size)
            existing += np.bincount(self._names, self._exists(segment), size) * len(before[1:-1])
            expected = np.where(after, segment.expected[1], segment.expected[0])
            unexplained = ((before != after) & (expected < _EXPLAINED))[1:-1] & yes_no
            undone = before[:-2] == after[2:]
            for value in (0, 1):
                leaving = unexplained & (before[:-2] == value)
                blips[value] += np.bincount(names, (leaving & undone).sum(axis=0), size) / 2
                lasting[value] += np.bincount(names, (leaving & ~undone).sum(axis=0), size)
        false = np.bincount(self._names, minlength=size) * len(theory.trace) - true
        return _ChangeCounts(
            np.array([false, true]), np.array([existing - true, true]), blips, lasting
        )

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
            rows, entries = by_step.join([np.arange(start, end)])
            columns = places.find([literals[entries]])
            rows, entries, columns = (column[columns >= 0] for column in (rows, entries, columns))
            expected = np.zeros(truths.shape)
            np.maximum.at(expected, (signs[entries], rows, columns), probabilities[entries])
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
    """Where an episode starts, or the log starts afresh with no mark.

    An error does not last. So the log has restarted if two successive steps disagree on an atom
    that each shows both before and after it.
    """
    opens = run_starts(trace.episodes)
    unequal = np.flatnonzero(~opens[1:] & (trace.after[:-1] != trace.before[1:]))
    for ours, theirs in ((unequal, unequal + 1), (unequal + 1, unequal)):
        atoms = trace.gather(trace.before[ours])
        others = trace.after[ours], trace.before[theirs], trace.after[theirs]
        kept, *elsewhere = (Index(trace.gather(frames)).find(atoms) >= 0 for frames in others)
        opens[unequal[atoms[0][kept & ~np.any(elsewhere, axis=0)]] + 1] = True
    starts = [*np.flatnonzero(opens).tolist(), len(trace)]
    return [*(s for a, b in pairwise(starts) for s in range(a, b, _MAX_SEGMENT)), len(trace)]


def _sample_history(segment: _Segment, drifts: Floats, errors: Floats, draws: Floats) -> Mask:
    """A draw of the truth of all atoms at once, before each step and after the last."""
    leave = np.maximum(segment.expected[::-1], drifts[:, None]).clip(max=_MAX_CHANGE)

    def emission(shown: Mask) -> Floats:
        return np.where([shown, ~shown], errors[:, None], 1 - errors[:, None])

    seen = np.concatenate([emission(segment.before[:1]), emission(segment.after)], axis=1)
    if (segment.before[1:] != segment.after[:-1]).any():  # each state was read anew
        seen[:, 1:-1] *= emission(segment.before[1:])
    filtered = [seen[:, 0] * _PRIOR]
    for step in range(len(segment.before)):
        leaving = filtered[-1] * leave[:, step]
        weights = (filtered[-1] - leaving + leaving[::-1]) * seen[:, step + 1]
        filtered.append(weights / weights.sum(axis=0))
    truth = [draws[-1] < filtered[-1][1]]
    for step in reversed(range(len(segment.before))):
        changes = np.array([truth[-1], ~truth[-1]])
        weights = filtered[step] * np.where(changes, leave[:, step], 1 - leave[:, step])
        truth.append(draws[step] * weights.sum(axis=0) < weights[1])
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
