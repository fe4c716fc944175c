"""Data association: which object became which, in frames whose names mean nothing.

Each step's frames are matched by least edit cost. The costs are then re-estimated from the changes
that each action usually makes, and the frames matched again (hard EM).
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import chain

import numpy as np
from attrs import evolve, frozen

from ruledsl.arrays.types import Ids
from ruledsl.data.trace import Trace
from ruledsl.learning.progress import Progress
from ruledsl.learning.traces.anchoring import AnchoredMatch
from ruledsl.learning.traces.graph_matching import (
    EditCost,
    Hyperedge,
    edits,
    exchange_pairs,
    graduated_assignment,
)
from ruledsl.learning.traces.relational.log import with_frames
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import Atom, Literal, Term

_ROUNDS = 2  # the fewest changes is the wrong match where an action usually makes more
_UNUSUAL = 0.05  # a kind of change that fewer of an action's steps have may be a wrong match
# At first every change costs 1, but for two tie-breaks among objects that look alike.
_ARGUMENT_DISCOUNT = 0.2  # the change involves an argument of the action
_DISORDER = 0.03  # each other object, and arguments that are out of order
# Later it costs a constant and a share of its surprisal.
_BASE_COST, _SURPRISAL_WEIGHT = 0.5, 0.25

_Shape = tuple[str, tuple[Term | None, ...]]
"""A literal's name and terms, with None for each object."""


@frozen(eq=False)
class _FrameGraph:
    objects: dict[Term, int]
    facts: frozenset[Hyperedge]


@frozen(eq=False)
class _FramePair:
    """Objects are numbered as in the state before. `arguments` has None for other constants."""

    action: Atom
    arguments: tuple[int | None, ...]
    before: _FrameGraph
    after: _FrameGraph
    size: int

    @cached_property
    def anchored(self) -> AnchoredMatch:
        named = [number for number in self.arguments if number is not None]
        return AnchoredMatch(self.before.facts, self.after.facts, self.size, named)

    def kind(self, fact: Hyperedge, added: bool) -> tuple[str, int, bool, tuple[int, ...]]:
        """A change with its objects replaced by their places among the action's arguments."""
        roles = (self.arguments.index(o) if o in self.arguments else -1 for o in fact[1])
        return self.action.name, fact[0], added, tuple(roles)


def align_objects(trace: Trace, linked: bool, progress: Progress) -> Trace:
    """The trace with one name for each object across a step; if `linked`, across an episode."""
    aligner = _Aligner(trace)
    keys = list(zip(*(c.tolist() for c in (trace.before, trace.taken, trace.after)), strict=True))
    steps = {key: aligner.step(*key) for key in dict.fromkeys(keys)}
    matches: dict[_FramePair, list[int]] = {}
    for done, step in enumerate(steps.values()):
        progress("Matching objects", done, len(steps))
        matches[step] = step.anchored.solve(
            graduated_assignment, step.anchored.match, _first_cost(step)
        )
    for _ in range(_ROUNDS):
        matches = _rematched(matches)
    return aligner.renamed([(steps[key], matches[steps[key]]) for key in keys], linked)


def _first_cost(step: _FramePair) -> EditCost:
    """The fewest changes, and on a tie those to the action's arguments, in their order."""

    def cost(fact: Hyperedge, added: bool) -> float:
        roles = step.kind(fact, added)[3]
        named = [role for role in roles if role >= 0]
        disorder = len(roles) - len(named) + (named != sorted(named))
        return 1 - _ARGUMENT_DISCOUNT * bool(named) + _DISORDER * disorder

    return cost


def _rematched(matches: dict[_FramePair, list[int]]) -> dict[_FramePair, list[int]]:
    """Matches again, with costs from the changes that each action made in these matches."""
    kinds = {
        step: {step.kind(*c) for c in edits(step.before.facts, step.after.facts, match)}
        for step, match in matches.items()
    }
    seen = Counter(chain.from_iterable(kinds.values()))
    taken = Counter(step.action.name for step in matches)
    better = {}
    for step, match in matches.items():
        total = taken[step.action.name]

        def cost(
            fact: Hyperedge, added: bool, step: _FramePair = step, total: int = total
        ) -> float:
            surprisal = math.log((total + 1) / (seen[step.kind(fact, added)] + 1))
            return _BASE_COST + _SURPRISAL_WEIGHT * surprisal

        frames = step.before.facts, step.after.facts
        options = [step.anchored.solve(exchange_pairs, match, cost)]
        if any(seen[kind] < _UNUSUAL * total for kind in kinds[step]):
            options.append(step.anchored.solve(graduated_assignment, match, cost))
        better[step] = min(options, key=lambda o: sum(cost(*c) for c in edits(*frames, o)))
    return better


class _Aligner:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        arguments = (term for literal in trace.literals for term in literal.atom.args)
        self._objects = {term for term in arguments if isinstance(term, str)}
        self._shapes: dict[_Shape, int] = {}
        self._frames: dict[int, _FrameGraph] = {}

    def _frame(self, number: int) -> _FrameGraph:
        if number not in self._frames:
            objects: dict[Term, int] = {}
            facts = []
            for literal in self.trace.frame(number):
                terms = literal.terms
                shape = literal.atom.name, tuple(None if t in self._objects else t for t in terms)
                args = (objects.setdefault(t, len(objects)) for t in terms if t in self._objects)
                facts.append((self._shapes.setdefault(shape, len(self._shapes)), tuple(args)))
            self._frames[number] = _FrameGraph(objects, frozenset(facts))
        return self._frames[number]

    def step(self, before: int, taken: int, after: int) -> _FramePair:
        action, first, second = self.trace.actions[taken], self._frame(before), self._frame(after)
        objects = dict(first.objects)
        arguments = tuple(
            objects.setdefault(term, len(objects)) if term in self._objects else None
            for term in action.args
        )
        return _FramePair(action, arguments, first, second, max(len(objects), len(second.objects)))

    def _identities(
        self, steps: list[tuple[_FramePair, list[int]]], linked: bool
    ) -> Iterator[list[int]]:
        """For each step, the episode-wide number of each of its objects."""
        last: frozenset[Hyperedge] = frozenset()
        known = 0
        for number, (step, match) in enumerate(steps):
            identities = list(range(step.size))
            if linked and number and self.trace.episodes[number] == self.trace.episodes[number - 1]:
                link = AnchoredMatch(last, step.before.facts, max(known, step.size))
                identities = link.solve(graduated_assignment, link.match, lambda *_: 1)
            yield identities
            known = len(identities)
            last = frozenset(
                (k, tuple(identities[match[o]] for o in args)) for k, args in step.after.facts
            )

    def renamed(self, steps: list[tuple[_FramePair, list[int]]], linked: bool) -> Trace:
        numbers: dict[Hyperedge, int] = {}
        actions: dict[Atom, int] = {}
        frames, taken = [], []

        def members(frame: _FrameGraph, identities: list[int]) -> Ids:
            facts = sorted((k, tuple(identities[o] for o in args)) for k, args in frame.facts)
            return np.sort([numbers.setdefault(fact, len(numbers)) for fact in facts])

        for (step, match), identities in zip(steps, self._identities(steps, linked), strict=True):
            following = [identities[place] for place in match]
            frames.append((members(step.before, identities), members(step.after, following)))
            pairs = zip(step.action.args, step.arguments, strict=True)
            terms = (term if o is None else _name(identities[o]) for term, o in pairs)
            taken.append(actions.setdefault(Atom(step.action.name, tuple(terms)), len(actions)))
        shapes = list(self._shapes)
        trace = with_frames(self.trace, frames, [_literal(shapes[k], args) for k, args in numbers])
        return evolve(
            trace,
            actions=tuple(actions),
            taken=np.array(taken, np.int32),
            object_lists=((),),
            listed=np.zeros_like(trace.listed),
            unnamed=True,
        )


def _name(number: int) -> Constant:
    return f"object #{number + 1}"


def _literal(shape: _Shape, objects: tuple[int, ...]) -> Literal:
    names = map(_name, objects)
    *arguments, value = (next(names) if term is None else term for term in shape[1])
    return Literal(Atom(shape[0], tuple(arguments)), "=", value)
