"""Object identity for frames whose names mean nothing: which object became which."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np
from attrs import evolve, frozen

from ruledsl.arrays.types import Ids
from ruledsl.data.trace import Trace
from ruledsl.learning.traces.frames.matching import Cost, Fact, changes, closest, polished
from ruledsl.learning.traces.frames.restating import restated
from ruledsl.program.model import Program
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import Atom, Literal, Term

_UNUSUAL = 0.05  # a kind of change that fewer of an action's steps have may be a wrong match

_Shape = tuple[str, tuple[Term | None, ...]]
"""A literal's name and terms, with None for each object."""


@frozen(eq=False)
class _Frame:
    objects: dict[Term, int]
    facts: frozenset[Fact]


@frozen(eq=False)
class _Step:
    """Objects are numbered as in the state before. `arguments` has None for other constants."""

    action: Atom
    arguments: tuple[int | None, ...]
    before: _Frame
    after: _Frame
    size: int

    def kind(self, fact: Fact, added: bool) -> tuple[str, int, bool, tuple[int, ...]]:
        """A change, as far as it can be compared between steps."""
        roles = (self.arguments.index(o) if o in self.arguments else -1 for o in fact[1])
        return self.action.name, fact[0], added, tuple(roles)


def aligned(trace: Trace, linked: bool, progress: Callable[[str, int, int], None]) -> Trace:
    """The trace with one name for each object across a step; if `linked`, across an episode."""
    aligner = _Aligner(trace)
    keys = list(zip(*(c.tolist() for c in (trace.before, trace.taken, trace.after)), strict=True))
    steps = {key: aligner.step(*key) for key in dict.fromkeys(keys)}
    matches: dict[_Step, list[int]] = {}
    for done, step in enumerate(steps.values()):
        progress("Matching objects", done, len(steps))
        matches[step] = closest(step.before.facts, step.after.facts, step.size, _first_cost(step))
    for _ in range(2):
        matches = _rematched(matches)
    return aligner.renamed([(steps[key], matches[steps[key]]) for key in keys], linked)


def identified(program: Program, trace: Trace) -> Trace:
    """The trace as the program can follow it: aligned if its frames are percepts."""
    conditions = (condition for rule in program.action_rules for condition in rule.conditions)
    linked = any(isinstance(condition, Literal) and condition.lag for condition in conditions)
    return aligned(trace, linked, lambda *_: None) if trace.unnamed else trace


def _first_cost(step: _Step) -> Cost:
    """The fewest changes, and on a tie those to the action's arguments, in their order."""

    def cost(fact: Fact, added: bool) -> float:
        roles = step.kind(fact, added)[3]
        named = [role for role in roles if role >= 0]
        return 1 - 0.2 * bool(named) + 0.03 * (len(roles) - len(named) + (named != sorted(named)))

    return cost


def _rematched(matches: dict[_Step, list[int]]) -> dict[_Step, list[int]]:
    """Matches again, now that it is known which changes each action usually makes."""
    kinds = {
        step: {step.kind(*c) for c in changes(step.before.facts, step.after.facts, match)}
        for step, match in matches.items()
    }
    seen = Counter(kind for own in kinds.values() for kind in own)
    taken = Counter(step.action.name for step in matches)
    better = {}
    for step, match in matches.items():
        total = taken[step.action.name]

        def cost(fact: Fact, added: bool, step: _Step = step, total: int = total) -> float:
            return 0.5 + 0.25 * math.log((total + 1) / (seen[step.kind(fact, added)] + 1))

        frames = step.before.facts, step.after.facts
        options = [polished(*frames, match, cost)]
        if any(seen[kind] < _UNUSUAL * total for kind in kinds[step]):
            options.append(closest(*frames, step.size, cost))
        better[step] = min(options, key=lambda o: sum(cost(*c) for c in changes(*frames, o)))
    return better


class _Aligner:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        arguments = (term for literal in trace.literals for term in literal.atom.args)
        self._objects = {term for term in arguments if isinstance(term, str)}
        self._shapes: dict[_Shape, int] = {}
        self._frames: dict[int, _Frame] = {}

    def _frame(self, number: int) -> _Frame:
        if number not in self._frames:
            objects: dict[Term, int] = {}
            facts = []
            for literal in self.trace.frame(number):
                terms = literal.terms
                shape = literal.atom.name, tuple(None if t in self._objects else t for t in terms)
                own = (objects.setdefault(t, len(objects)) for t in terms if t in self._objects)
                facts.append((self._shapes.setdefault(shape, len(self._shapes)), tuple(own)))
            self._frames[number] = _Frame(objects, frozenset(facts))
        return self._frames[number]

    def step(self, before: int, taken: int, after: int) -> _Step:
        action, first, second = self.trace.actions[taken], self._frame(before), self._frame(after)
        objects = dict(first.objects)
        arguments = tuple(
            objects.setdefault(term, len(objects)) if term in self._objects else None
            for term in action.args
        )
        return _Step(action, arguments, first, second, max(len(objects), len(second.objects)))

    def _identities(
        self, steps: list[tuple[_Step, list[int]]], linked: bool
    ) -> Iterator[list[int]]:
        """For each step, the lasting number of each of its objects."""
        last: frozenset[Fact] = frozenset()
        known = 0
        for number, (step, match) in enumerate(steps):
            identities = list(range(step.size))
            if linked and number and self.trace.episodes[number] == self.trace.episodes[number - 1]:
                identities = closest(last, step.before.facts, max(known, step.size), lambda *_: 1)
            yield identities
            known = len(identities)
            last = frozenset(
                (k, tuple(identities[match[o]] for o in own)) for k, own in step.after.facts
            )

    def renamed(self, steps: list[tuple[_Step, list[int]]], linked: bool) -> Trace:
        numbers: dict[Fact, int] = {}
        actions: dict[Atom, int] = {}
        frames, taken = [], []

        def members(frame: _Frame, identities: list[int]) -> Ids:
            facts = sorted((k, tuple(identities[o] for o in own)) for k, own in frame.facts)
            return np.sort([numbers.setdefault(fact, len(numbers)) for fact in facts])

        for (step, match), identities in zip(steps, self._identities(steps, linked), strict=True):
            following = [identities[place] for place in match]
            frames.append((members(step.before, identities), members(step.after, following)))
            pairs = zip(step.action.args, step.arguments, strict=True)
            terms = (term if own is None else _name(identities[own]) for term, own in pairs)
            taken.append(actions.setdefault(Atom(step.action.name, tuple(terms)), len(actions)))
        shapes = list(self._shapes)
        trace = restated(self.trace, frames, [_literal(shapes[k], own) for k, own in numbers])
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
