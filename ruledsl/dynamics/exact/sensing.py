"""The states that sensors read, listed or sampled, and a reading as virtual evidence.

Only the joint states of what one question depends on are listed, so independent parts of the
state are never multiplied out.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from ruledsl.arrays.keys import distinct_rows
from ruledsl.arrays.ragged import Grouping
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.diagnostics import LimitError
from ruledsl.dynamics.exact.factored import FactoredDistribution, JointTable, joint_states
from ruledsl.dynamics.exact.mdd import too_many
from ruledsl.dynamics.grounding import ActionGrounder
from ruledsl.dynamics.sensors import SensorModel
from ruledsl.dynamics.step import History
from ruledsl.match.constants import FALSE_ID, TRUE_ID
from ruledsl.syntax.tree import Literal


class WeightedStates(NamedTuple):
    """`holding` is [feature, state], for the uncertain features at `places`."""

    places: Ids
    holding: Mask
    weights: Floats
    samples: int = 0
    """How many draws the weights are the shares of, or 0 if they are exact."""


class SensedStates:
    """A sensor model's features as diagrams, in a workspace of the distribution."""

    def __init__(
        self, grounder: ActionGrounder, factored: FactoredDistribution, names: Collection[str]
    ) -> None:
        self.prior = prior = factored.compact
        self.model = SensorModel(grounder, prior.possible, names)
        self.logic, states = prior.workspace(self.model.circuit.links())
        self.truths = self.model.circuit.hold(self.logic, states)

    def uncertain(self, places: Ids) -> Ids:
        return places[self.truths[places] < 0]

    def _features(self, places: Ids) -> FactoredDistribution:
        prior, truths = self.prior, History(self.truths[places])
        return FactoredDistribution(prior.model, self.logic.diagrams, truths, prior.evidence)

    def factors(self, places: Ids) -> list[JointTable]:
        """The joint table of each independent group of these features. Raises LimitError."""
        tables = self._features(places).tables(self.truths[places])
        return [table for table in tables if len(table.atoms)]

    def dependent(self) -> Ids:
        """A label for each feature, which those share that may depend on each other."""
        diagrams, truths = self.logic.diagrams, self.truths.tolist()
        labels = diagrams.components(diagrams.reachable([*truths, *self.prior.evidence]))
        return np.array([labels[diagrams.choices[~t]] if t < 0 else -1 for t in truths], np.intp)

    def listed(self, places: Ids, most: int | None = None) -> WeightedStates:
        """All the joint states of these features. Raises LimitError if there are too many."""
        places, limits = self.uncertain(places), self.logic.diagrams.limits
        tables = self.factors(places)
        if prod(len(table.values) for table in tables) > min(most or limits.states, limits.states):
            raise too_many(limits, tables[-1].origin)
        rows, weights = joint_states(self.truths[places], tables)
        return WeightedStates(places, rows.T == TRUE_ID, weights)

    def sampled(self, places: Ids, count: int, seed: int) -> WeightedStates:
        places = self.uncertain(places)
        drawn = self._features(places).sample(np.random.default_rng(seed), count).now == TRUE_ID
        first, labels = distinct_rows(drawn.T)
        return WeightedStates(places, drawn[:, first], np.bincount(labels) / count, count)

    def states(self, places: Ids, most: int | None, count: int, seed: int) -> WeightedStates:
        """All the joint states if they are at `most` so many, and otherwise `count` draws."""
        try:
            return self.listed(places, most)
        except LimitError:
            return self.sampled(places, count, seed)

    def completed(self, states: WeightedStates) -> Mask:
        """The states with a row for every feature."""
        return self.side_by_side([states])[0]

    def side_by_side(self, groups: Sequence[WeightedStates]) -> tuple[Mask, list[slice]]:
        """One table, and each group's states in it. Groups with no feature in common overlap."""
        filled, blocks = np.zeros(len(self.truths), np.intp), []
        for group in groups:
            start = filled[group.places].max(initial=0)
            blocks.append(slice(start, start + len(group.weights)))
            filled[group.places] = blocks[-1].stop
        # Elsewhere a variable gets any value, since lacking one would void its `var` line.
        padding = self.model.with_some_values(self.truths == TRUE_ID, self.truths < 0)
        holding = padding[:, None].repeat(filled.max(initial=1), axis=1)
        for group, block in zip(groups, blocks, strict=True):
            holding[group.places, block] = group.holding
        return holding, blocks

    def reading(self, literals: Sequence[Literal]) -> list[int]:
        """The diagrams whose conjunction is a fresh reading."""
        return list(map(self._virtual_evidence, self.model.independent(literals)))

    def _virtual_evidence(self, literals: Sequence[Literal]) -> int:
        """A diagram that new choices make true with the reading's probability in each state."""
        states = self.listed(self.model.inputs(one.atom for one in literals))
        logic, places, holding = self.logic, states.places, self.completed(states)
        levels, level = np.unique(self.model.likelihoods(literals, holding), return_inverse=True)
        diagrams, cases = logic.diagrams, logic.always(len(level))
        truths = self.truths[places]
        for holds, truth, denial in zip(holding[places], truths, logic.negate(truths), strict=True):
            cases = logic.both(cases, np.where(holds, truth, denial))
        cases, chances = logic.some(cases, Grouping(level, len(levels))), []
        deepest = max(map(diagrams.depth, [TRUE_ID, *truths.tolist()]))
        for chance in levels.tolist():
            if 0 < chance < 1:
                choice = diagrams.choice([chance, 1 - chance], literals[0].span, deepest)
                chances.append(diagrams.node(choice, {TRUE_ID: 1, FALSE_ID: 2}))
            else:
                chances.append(TRUE_ID if chance >= 1 else FALSE_ID)
        return logic.any(logic.both(cases, np.array(chances, np.int32)))
