"""One step up to the draw: which instances remain, and which of their effects count."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ruledsl.arrays.keys import group
from ruledsl.arrays.ragged import Grouping
from ruledsl.arrays.types import Ids
from ruledsl.dynamics.core.logic import Logic
from ruledsl.dynamics.core.rules import Rules
from ruledsl.dynamics.core.templates import Matches
from ruledsl.dynamics.core.vocabulary import Vocabulary
from ruledsl.match.constants import FALSE_ID, TRUE_ID


class Verdict(NamedTuple):
    applies: Ids
    """By instance."""
    remains: Ids
    """By instance: it applies, and is not set aside."""
    live: Ids
    """By effect: its instance remains, and it would be a change."""
    held: Ids
    """By target: a remaining certain instance claims it, against uncertain ones."""


class Instances:
    """Instances with their ground effects. A target is one variable of one world."""

    def __init__(self, matches: Matches, rules: Rules, vocabulary: Vocabulary) -> None:
        self.matches = matches
        effects, trials = rules.effects.bind(matches), rules.trials.bind(matches)
        slot = rules.slots[effects.row]
        yes_no = vocabulary.blanks[effects.atom] == FALSE_ID
        kept = _distinct_changes(effects.instance, slot, effects.atom, effects.value, yes_no)

        # By effect, in the order of the instances:
        self.instance, self.slot, self.value = (
            effects.instance[kept],
            slot[kept],
            effects.value[kept],
        )
        self.certain = rules.certain[matches.rule[self.instance]]
        atom = effects.atom[kept]

        # By target:
        worlds = matches.world[np.concatenate([self.instance, trials.instance])]
        atoms = np.concatenate([atom, trials.atom])
        first, targets = group([worlds, atoms])
        self.world, self.atom = worlds[first], atoms[first]
        self.target, tried = targets[: len(kept)], targets[len(kept) :]

        # By instance of an item: the item is true if the watched target gets the wanted value.
        self.trial, self.wanted = trials.instance[::2], trials.value[::2]
        self.watched, self.item = tried[::2], tried[1::2]

        self.specific, self.general = rules.overriding.pairs(matches, self.instance, atom)
        self._overridden = Grouping(self.instance[self.general], len(matches))
        doubted = np.bincount(self.target[~self.certain], minlength=len(self.atom)) > 0
        holding = self.certain & doubted[self.target]
        self._holders = Grouping(self.target[holding], len(self.atom), self.instance[holding])
        self._certain = self.certain.nonzero()[0]
        self.counts = np.bincount(self.instance, minlength=len(matches))
        self.starts = self.counts.cumsum() - self.counts
        """Where each instance's effects begin."""
        self.racing = not yes_no.all()
        """Whether changes of one variable may differ."""

    @property
    def contested(self) -> bool:
        """Whether certain and uncertain instances name one variable."""
        return len(self._holders.members) > 0

    def resolve(self, logic: Logic, applies: Ids, differs: Ids) -> Verdict:
        """`differs` says of each effect that its variable has another value at present."""
        named = applies.take(self.instance, axis=0)
        live = logic.both(named, differs)
        remains = applies
        if len(self.specific):
            claims = live.copy()
            claims[self._certain] = named[self._certain]
            clashes = logic.both(claims[self.specific], claims[self.general])
            spared = logic.negate(logic.some(clashes, self._overridden))
            remains, live = logic.both(applies, spared), logic.both(live, spared[self.instance])
        return Verdict(applies, remains, live, logic.some(remains, self._holders))


def _distinct_changes(instance: Ids, slot: Ids, atom: Ids, value: Ids, yes_no: Ids) -> Ids:
    """The effects that are left when an outcome names each change once, and true beats false."""
    first, labels = group([instance, slot, atom, np.where(yes_no, 0, value)])
    true = (value == TRUE_ID).nonzero()[0]
    first[labels[true]] = true
    return first
