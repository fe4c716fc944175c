"""Every atom that an effect could change, whether or not anything names it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ruledsl.arrays.types import Ids
from ruledsl.learning.traces.bits import Floats, some
from ruledsl.learning.traces.candidates.log import Effect, Log
from ruledsl.learning.traces.candidates.patterns import MOST_VALUES
from ruledsl.learning.traces.candidates.rows import Rows
from ruledsl.learning.traces.candidates.terms import Count, Free, Holds, Pattern, Rule

_MOST_ROWS = 200_000


class Population:
    """`background` is the effect's rule with no action, and no conditions but types."""

    def __init__(self, log: Log, effect: Effect) -> None:
        self.log, self.effect = log, effect
        self.facts = facts = log.facts[effect.name]
        self.frees = tuple(map(Free, range(facts.width)))
        self.head = Holds(Pattern(effect.name, self.frees), effect.sign)
        arity = facts.arity
        self.types = [self._type(place) for place in range(arity)] if effect.sign else []
        typed = zip(self.types, self.frees, strict=False)
        guards = [Holds(Pattern(name, (free,))) for name, free in typed if name is not None]
        self.background = Rule.of(None, guards, self.head)
        values = np.unique(effect.columns[-1]) if facts.valued else np.empty(0, np.int32)
        self.countless = len(values) > MOST_VALUES
        """Whether the variable takes too many values to give each a rate."""
        self.values = values

    def _type(self, place: int) -> str | None:
        """The narrowest unchanging property of all the objects seen in that place."""
        log, effect = self.log, self.effect
        fitting = [
            facts
            for facts in log.facts.values()
            if facts.width == 1
            and not (facts.valued or facts.name in log.fluents)
            and np.isin(self.facts.seen[place], facts.seen[0], kind="table").all()
            and facts.has(log.frames[0][effect.steps], (effect.columns[place],)).all()
        ]
        return min(fitting, key=lambda facts: facts.rows.size).name if fitting else None

    def sizes(self) -> Floats:
        """About how many atoms could change in each step."""
        log = self.log
        rows = Rows(log, np.arange(log.size))
        present = rows.count(Count(Pattern(self.effect.name, (None,) * self.facts.width)))
        if not self.effect.sign:
            return present.astype(np.float64)
        sizes = np.full(log.size, float(max(len(self.values), 1)))
        for name in self.types:
            if name is None:
                sizes *= log.objects.index((0,)).ranges([log.episodes])[1]
            else:
                sizes *= rows.count(Count(Pattern(name, (None,))))
        return np.asarray(np.maximum(sizes - present, 0))

    def columns(self) -> Sequence[Ids]:
        """The step and arguments of each such atom, in as many steps as there is room for."""
        log = self.log
        sizes = self.sizes()
        steps = np.flatnonzero(sizes <= 10 * _MOST_ROWS)
        steps = some(steps, max(1, int(_MOST_ROWS / max(sizes.mean(), 1))))
        if not self.effect.sign:
            places, present = self.facts.at(log.frames[0][steps])
            return steps[places], *present
        columns = [steps]
        for name in self.types:
            if name is None:
                places, found = log.objects.index((0,)).join([log.episodes[columns[0]]])
                objects = log.objects.columns[1][found]
            else:
                places, (objects,) = log.facts[name].at(log.frames[0][columns[0]])
            columns = [*(column[places] for column in columns), objects]
        if self.facts.valued:
            values = np.tile(self.values, len(columns[0]))
            columns = [*(column.repeat(len(self.values)) for column in columns), values]
        could = self.rows(columns).outcomes(self.head)[0]
        return [column[could] for column in columns]

    def rows(self, columns: Sequence[Ids]) -> Rows:
        return Rows(self.log, columns[0], dict(zip(self.frees, columns[1:], strict=True)))
