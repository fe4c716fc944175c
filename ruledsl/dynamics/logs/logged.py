"""Logged steps, matched in batches: each is a world of the matcher."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from attrs import evolve

from ruledsl.arrays.keys import Index
from ruledsl.arrays.ragged import Grouping, joined
from ruledsl.arrays.types import EMPTY, Ids
from ruledsl.dynamics.core.conditions import Bodies
from ruledsl.dynamics.core.draws import Draws
from ruledsl.dynamics.core.logic import Batch
from ruledsl.dynamics.core.rules import ANY_ACTION, Rules
from ruledsl.dynamics.core.step import Instances
from ruledsl.dynamics.core.templates import Matches, Templates
from ruledsl.dynamics.core.vocabulary import Vocabulary
from ruledsl.dynamics.logs.frames import Rows
from ruledsl.match.bindings import Bindings
from ruledsl.match.matcher import Matcher
from ruledsl.match.relation import Relation
from ruledsl.match.worlds import Worlds
from ruledsl.syntax.tree import Literal, Var


class Steps(NamedTuple):
    """A batch of steps, numbered from 0."""

    states: Sequence[Rows]
    """For each lag in use."""
    actions: Ids
    objects: Relation


class Stepper:
    """Finds what is left to chance in steps whose states are known."""

    def __init__(self, rules: Rules, matcher: Matcher, vocabulary: Vocabulary) -> None:
        self._rules, self._matcher, self._vocabulary = rules, matcher, vocabulary
        self._patterns = {
            k: matcher.pattern(rules.conditions[k], rules.variables[k], rule.action, rule.span)
            for k, rule in ((k, rules.all[k]) for k in rules.lifted)
        }
        self._reads: list[set[str]] = [set() for _ in rules.lags]
        for condition in (c for k in rules.lifted for c in rules.conditions[k]):
            if isinstance(condition, Literal):
                self._reads[condition.lag].add(condition.atom.name)

        plain = Matches.of([], rules.plain, np.zeros_like(rules.plain))
        bodies = ([c for c in body if isinstance(c, Literal)] for body in rules.conditions)
        self._bodies = Bodies(
            Templates(zip(bodies, rules.variables, strict=True), vocabulary.atoms), plain
        )
        self._plain_actions = rules.actions(plain)
        self.weight = (len(vocabulary.atoms) + len(plain)) // 16 if len(plain) else 0
        """What a world costs beside its literals, in literals."""

    def draws(self, steps: Steps) -> Draws:
        matches = Matches.of(self._lifted(steps), *self._plain(steps))
        instances = Instances(matches, self._rules, self._vocabulary)
        present = values_at(steps.states[0], instances.world, instances.atom, self._vocabulary)
        return Draws.of(instances, np.ones(len(matches), np.bool_), present, self._vocabulary)

    def _plain(self, steps: Steps) -> tuple[Ids, Ids]:
        """The rules without logical variables that apply, and their worlds."""
        if not len(self._rules.plain):
            return EMPTY, EMPTY
        logic, states = Batch(len(steps.actions), self._vocabulary.constants), []
        read = self._vocabulary.blanks[: self._bodies.tests.atom.max(initial=0) + 1]
        for world, atom, value in steps.states:
            states.append(values := logic.fixed(read))
            wanted = atom < len(read)
            values[atom[wanted], world[wanted]] = value[wanted]
        rule, world = logic.where(
            logic.both(
                self._bodies.hold(logic, states), taken(logic, self._plain_actions, steps.actions)
            )
        )
        return self._rules.plain[rule], world

    def _lifted(self, steps: Steps) -> list[tuple[int, Sequence[Var], Bindings]]:
        if not self._patterns:
            return []
        present, *past = (
            self._worlds(rows, names, steps)
            for rows, names in zip(steps.states, self._reads, strict=True)
        )
        worlds, actions = evolve(present, past=tuple(past)), {}
        named = self._vocabulary.actions
        for kind, own in Grouping(named.kinds[steps.actions], 0):
            arity = self._vocabulary.program.actions[name := named.names[kind]]
            actions[name] = Relation((own, *named.arguments(steps.actions[own], arity)))
        return [
            (number, self._rules.variables[number], pattern.match(worlds, actions))
            for number, pattern in self._patterns.items()
        ]

    def _worlds(self, rows: Rows, names: set[str], steps: Steps) -> Worlds:
        wanted = names | self._matcher.reads(names)
        relations = self._vocabulary.relations(rows.atom, rows.value, wanted, rows.world)
        return self._matcher.derive(Worlds(len(steps.actions), relations, steps.objects), names)


def taken(logic: Batch, named: Ids, actions: Ids) -> Ids:
    """Where each instance's action fits each world's."""
    distinct, places = np.unique(named, return_inverse=True)
    return logic.pack((distinct[:, None] == actions) | (distinct[:, None] == ANY_ACTION))[places]


def values_at(rows: Rows, world: Ids, atom: Ids, vocabulary: Vocabulary) -> Ids:
    found = Index([rows.world, rows.atom]).find([world, atom])
    return np.where(found >= 0, np.append(rows.value, 0)[found], vocabulary.blanks[atom])


def differences(before: Rows, after: Rows, vocabulary: Vocabulary) -> Rows:
    """The variables that changed, with their new values."""
    found = Index([before.world, before.atom]).find([after.world, after.atom])
    new = np.append(before.value, -1)[found] != after.value
    gone = np.ones(len(before.atom) + 1, np.bool_)
    gone[found] = False
    lost = Rows(before.world, before.atom, vocabulary.blanks[before.atom])
    return Rows(*(joined([now[new], old[gone[:-1]]]) for now, old in zip(after, lost, strict=True)))
