"""Drawing the next state of many worlds at once."""

from __future__ import annotations

import numpy as np

from ruledsl.arrays.keys import expand_ranges, group
from ruledsl.arrays.ragged import joined
from ruledsl.arrays.types import Ids, Mask
from ruledsl.dynamics.core.history import History
from ruledsl.dynamics.core.logic import Batch
from ruledsl.dynamics.ground.model import Model
from ruledsl.dynamics.ground.net import Ground, Net
from ruledsl.dynamics.ground.survey import Possible
from ruledsl.syntax.tree import Atom

_CELLS = 2**23
_MOST = 2**14


def batch_size(model: Model, net_size: int) -> int:
    """How many worlds to step together, so that their arrays take some tens of megabytes."""
    cells = len(model.atoms) * (min(model.rules.lags[-1], 1000) + 1) + net_size // 4
    return min(max(_CELLS // (cells + 1), 1), _MOST)


class Sampler:
    """A batch of worlds, with a column of values for each."""

    def __init__(self, model: Model, history: History, rng: np.random.Generator) -> None:
        self.model, self.history, self.rng = model, history, rng
        self.logic = Batch(history.now.shape[1], model.constants)

    @staticmethod
    def first(model: Model, worlds: int, rng: np.random.Generator) -> Sampler:
        return Sampler(model, History(model.start.sample(worlds, rng)), rng)

    def states(self) -> list[Ids]:
        """For each lag."""
        if len(self.history.now) != len(self.model.atoms):
            self.history = self.history.map(self.model.vocabulary.padded)
        return [self.history.ago(lag) for lag in self.model.rules.lags]

    def possible(self, lag: int) -> Possible:
        state = self.history.ago(self.model.rules.lags[lag])
        atom, world = (state != state[:, :1]).nonzero()
        rows, _ = group([atom, state[atom, world]])
        atom, world = atom[rows], world[rows]
        atoms = joined([np.arange(len(state)), atom])
        return Possible(atoms, joined([state[:, 0], state[atom, world]]), atom)

    def keep(self, worlds: Ids) -> Sampler:
        return Sampler(self.model, self.history.map(lambda state: state[:, worlds]), self.rng)

    def holds(self, ground: Ground) -> Mask:
        """The worlds in which some instance of a conjunction holds."""
        held = self.logic.unpack(ground.hold(self.logic, self.states()))
        return np.asarray(held.any(axis=0))

    def act(self, net: Net, action: Atom) -> Ids:
        """Steps by the net of one action. Gives it for each world, with deictic names resolved."""
        logic, states = self.logic, self.states()
        taken = self.model.vocabulary.actions.of([action]).repeat(logic.worlds)
        if net.naming:
            meaning, world = logic.where(net.naming.ground.hold(logic, states))
            taken[world] = net.naming.actions[meaning]
        self.step(net, net.applying(logic, states))
        return taken

    def step(self, net: Net, applies: Ids) -> None:
        logic, instances, rules = self.logic, net.instances, self.model.rules
        before = self.states()[0]
        verdict = net.resolve(logic, applies, before)
        instance, world = logic.where(verdict.remains)
        slot = rules.lottery.draw(instances.matches.rule[instance], self.rng)
        drawer, effect = expand_ranges(instances.starts[instance], instances.counts[instance])
        world, target = world[drawer], instances.target[effect]
        counts = (instances.slot[effect] == slot[drawer]) & logic.at(verdict.live, effect, world)
        if instances.contested:
            counts &= instances.certain[effect] | ~logic.at(verdict.held, target, world)
        (changes,) = counts.nonzero()
        if instances.racing:
            self.rng.shuffle(changes)  # of several changes to one variable, the last one stands
        after = before.copy()
        after[instances.atom[target[changes]], world[changes]] = instances.value[effect[changes]]
        net.settle_items(logic, applies, before, after)
        self.history = self.history.then(after, rules.lags[-1])
