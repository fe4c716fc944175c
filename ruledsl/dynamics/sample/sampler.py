"""Drawing the next state of many worlds at once.

The ground actions of a net: which of them apply, and drawing them at random.
"""

from __future__ import annotations

from math import prod

import numpy as np

from ruledsl.arrays.keys import Index, expand_ranges, group
from ruledsl.arrays.ragged import Grouping, joined
from ruledsl.arrays.types import EMPTY, Ids, Mask
from ruledsl.dynamics.circuit import ConditionCircuit, StepCircuit
from ruledsl.dynamics.grounding import ActionGrounder, PossibleValues, domain_name
from ruledsl.dynamics.model import ActionModel
from ruledsl.dynamics.rules import ANY_ACTION
from ruledsl.dynamics.step import BitLogic, History
from ruledsl.syntax.diagnostics import NOWHERE, Diagnostic, RuleError
from ruledsl.syntax.tree import Atom

_CELLS = 2**23
_MOST = 2**14


def batch_size(model: ActionModel, net_size: int) -> int:
    """How many worlds to step together, so that their arrays take some tens of megabytes."""
    cells = len(model.atoms) * (min(model.rules.lags[-1], 1000) + 1) + net_size // 4
    return min(max(_CELLS // (cells + 1), 1), _MOST)


class ForwardSampler:
    """A batch of worlds, with a column of values for each."""

    def __init__(self, model: ActionModel, history: History, rng: np.random.Generator) -> None:
        self.model, self.history, self.rng = model, history, rng
        self.logic = BitLogic(history.now.shape[1], model.constants)

    @staticmethod
    def first(model: ActionModel, worlds: int, rng: np.random.Generator) -> ForwardSampler:
        return ForwardSampler(model, History(model.start.sample(worlds, rng)), rng)

    def states(self) -> list[Ids]:
        """For each lag."""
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

    def holds(self, ground: ConditionCircuit) -> Mask:
        """The worlds in which some instance of a conjunction holds."""
        held = self.logic.unpack(ground.hold(self.logic, self.states()))
        return np.asarray(held.any(axis=0))

    def act(self, net: StepCircuit, action: Atom) -> Ids:
        """Steps by the net of one action. Gives it for each world, with deictic names resolved."""
        logic, states = self.logic, self.states()
        taken = self.model.symbols.actions.of([action]).repeat(logic.worlds)
        if net.naming:
            meaning, world = logic.where(net.naming.ground.hold(logic, states))
            taken[world] = net.naming.actions[meaning]
        self.step(net, net.applying(logic, states))
        return taken

    def step(self, net: StepCircuit, applies: Ids) -> None:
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


APPLYING = 0.6
"""The share of random actions that are drawn among those that apply."""
PLAUSIBLE = 0.2
"""The share drawn among those that apply in some state. The rest have any arguments."""

_STOCK = 1024  # arbitrary actions that are drawn ahead


def arguments(grounder: ActionGrounder) -> dict[str, list[Ids]]:
    """The actions that can be taken, with what each of their arguments may be."""
    program = grounder.model.program
    found = {
        name: [grounder.domains[domain_name(name, place)].columns[0] for place in range(arity)]
        for name, arity in sorted(program.actions.items())
    }
    if not (found := {name: pools for name, pools in found.items() if all(map(len, pools))}):
        hint = "declare one, such as: action wait"
        if program.actions:
            hint = "its actions need arguments, so name some objects, such as: object a b"
        span = next((statement.span for statement in program.statements), NOWHERE)
        raise RuleError(Diagnostic("no-action", "this file has no action to take", span, hint))
    return found


class ActionSpace:
    """An action applies if a rule that names it does. One that no rule names always applies."""

    def __init__(self, grounder: ActionGrounder, net: StepCircuit) -> None:
        model = grounder.model
        named = {rule.action.name for rule in model.program.action_rules if rule.action}
        free = joined(
            _every(grounder, name, pools)
            for name, pools in arguments(grounder).items()
            if name not in named
        )
        self.actions = np.union1d(net.actions[net.actions != ANY_ACTION], free)
        self._index = Index([self.actions + 1])
        self._places = self._index.find([net.actions + 1])
        ruled = (self._places >= 0) & (net.instances.matches.rule < len(model.program.action_rules))
        self._groups = Grouping(self._places[ruled], len(self.actions), ruled.nonzero()[0])
        self._free = self.places(free)

    def places(self, actions: Ids) -> Ids:
        """Where each action is in `actions`, or -1."""
        return self._index.find([actions + 1])

    def applying(self, logic: BitLogic, holds: Ids) -> Mask:
        """By action and world, given which instances' conditions hold."""
        mask = logic.unpack(logic.some(holds, self._groups))
        mask[self._free] = True
        return mask

    def taken(self, logic: BitLogic, places: Ids) -> Ids:
        """Where each instance's action fits each world's. The last row serves `*`."""
        mask = np.zeros((len(self.actions) + 1, logic.worlds), np.bool_)
        mask[places, np.arange(logic.worlds)] = mask[-1] = True
        return logic.pack(mask).take(self._places, axis=0)


def _every(grounder: ActionGrounder, name: str, pools: list[Ids]) -> Ids:
    limits, count = grounder.model.program.limits, prod(map(len, pools))
    if count > limits.instances:
        raise limits.refusal("instances", f"the action {name} has {count:,} instances")
    columns = [grid.ravel() for grid in np.meshgrid(*pools, indexing="ij")]
    return grounder.model.symbols.actions.of_name(name, columns, count)


class RandomPolicy:
    """Mixes actions that apply with near misses and arbitrary ones, as a learner needs."""

    def __init__(self, grounder: ActionGrounder, rng: np.random.Generator) -> None:
        self._actions, self._rng = grounder.model.symbols.actions, rng
        self._arguments, self._stock = arguments(grounder), EMPTY

    def choose(self, menu: ActionSpace, applying: Mask) -> Ids:
        """An action for each world."""
        worlds = applying.shape[1]
        kind, pick = self._rng.random((2, worlds))
        actions = self._arbitrary(worlds)
        if not len(menu.actions):
            return actions
        world, place = applying.T.nonzero()
        counts = np.bincount(world, minlength=worlds)
        places = (pick * len(menu.actions)).astype(np.intp)
        (fitting,) = ((kind < APPLYING) & (counts > 0)).nonzero()
        places[fitting] = place[
            (counts.cumsum() - counts + (pick * counts).astype(np.intp))[fitting]
        ]
        return np.where(kind < APPLYING + PLAUSIBLE, menu.actions[places], actions)

    def _arbitrary(self, count: int) -> Ids:
        if len(self._stock) < count:
            rng, names = self._rng, len(self._arguments)
            sizes = rng.multinomial(max(count, _STOCK), [1 / names] * names).tolist()
            self._stock = rng.permutation(
                joined(
                    self._actions.of_name(name, [rng.choice(pool, size) for pool in pools], size)
                    for (name, pools), size in zip(self._arguments.items(), sizes, strict=True)
                    if size
                )
            )
        drawn, self._stock = self._stock[:count], self._stock[count:]
        return drawn
