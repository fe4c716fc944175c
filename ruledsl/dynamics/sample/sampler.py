"""Forward (ancestral) sampling of a batch of worlds, bit-parallel."""

from __future__ import annotations

import numpy as np

from ruledsl.arrays.keys import expand_ranges, group
from ruledsl.arrays.ragged import joined
from ruledsl.arrays.types import Ids, Mask
from ruledsl.dynamics.circuit import ConditionCircuit, StepCircuit
from ruledsl.dynamics.grounding import PossibleValues
from ruledsl.dynamics.model import ActionModel
from ruledsl.dynamics.step import BitLogic, History
from ruledsl.syntax.tree import Atom

_BATCH_CELLS = 2**23
_MAX_WORLDS = 2**14


def batch_size(model: ActionModel, net_size: int) -> int:
    """How many worlds to step together, so that their arrays take some tens of megabytes."""
    cells = len(model.atoms) * (min(model.rules.lags[-1], 1000) + 1) + net_size // 4
    return min(max(_BATCH_CELLS // (cells + 1), 1), _MAX_WORLDS)


class ForwardSampler:
    """A batch of worlds, with a column of values for each."""

    def __init__(self, model: ActionModel, history: History, rng: np.random.Generator) -> None:
        self.model, self.history, self.rng = model, history, rng
        self.logic = BitLogic(history.now.shape[1], model.constants)

    @staticmethod
    def first(model: ActionModel, worlds: int, rng: np.random.Generator) -> ForwardSampler:
        return ForwardSampler(model, History(model.start.sample(worlds, rng)), rng)

    def states(self) -> list[Ids]:
        """The state at each lag in use."""
        if len(self.history.now) != len(self.model.atoms):
            self.history = self.history.map(self.model.symbols.padded)
        return [self.history.ago(lag) for lag in self.model.rules.lags]

    def possible(self, lag: int) -> PossibleValues:
        state = self.history.ago(self.model.rules.lags[lag])
        atom, world = (state != state[:, :1]).nonzero()
        rows, _ = group([atom, state[atom, world]])
        atom, world = atom[rows], world[rows]
        atoms = joined([np.arange(len(state)), atom])
        return PossibleValues(atoms, joined([state[:, 0], state[atom, world]]), atom)

    def keep(self, worlds: Ids) -> ForwardSampler:
        return ForwardSampler(
            self.model, self.history.map(lambda state: state[:, worlds]), self.rng
        )

    def holds(self, conditions: ConditionCircuit) -> Mask:
        """The worlds in which some instance of a conjunction holds."""
        truths = self.logic.unpack(conditions.hold(self.logic, self.states()))
        return np.asarray(truths.any(axis=0))

    def act(self, circuit: StepCircuit, action: Atom) -> Ids:
        """Takes one action in every world. Gives each world's, with deictic names resolved."""
        logic, states = self.logic, self.states()
        taken = self.model.symbols.actions.of([action]).repeat(logic.worlds)
        if circuit.deictic_action:
            meaning, world = logic.where(circuit.deictic_action.conditions.hold(logic, states))
            taken[world] = circuit.deictic_action.actions[meaning]
        self.step(circuit, circuit.applying(logic, states))
        return taken

    def step(self, circuit: StepCircuit, applies: Ids) -> None:
        """Resolves the instances that apply, draws their outcomes, and makes the changes."""
        logic, instances, rules = self.logic, circuit.instances, self.model.rules
        before = self.states()[0]
        resolution = circuit.resolve(logic, applies, before)
        instance, world = logic.where(resolution.remains)
        slot = rules.sampler.draw(instances.matches.rule[instance], self.rng)
        drawer, effect = expand_ranges(instances.starts[instance], instances.counts[instance])
        world, target = world[drawer], instances.target[effect]
        counts = (instances.slot[effect] == slot[drawer]) & logic.at(resolution.live, effect, world)
        if instances.contested:
            counts &= instances.certain[effect] | ~logic.at(resolution.reserved, target, world)
        (changes,) = counts.nonzero()
        if instances.multi_valued:
            self.rng.shuffle(changes)  # of several changes to one variable, the last one wins
        after = before.copy()
        after[instances.atom[target[changes]], world[changes]] = instances.value[effect[changes]]
        circuit.settle_items(logic, applies, before, after)
        self.history = self.history.then(after, rules.lags[-1])
