"""The ground actions of a net: which of them apply, and drawing them at random."""

from __future__ import annotations

from math import prod

import numpy as np

from ruledsl.arrays.keys import Index
from ruledsl.arrays.ragged import Grouping, joined
from ruledsl.arrays.types import EMPTY, Ids, Mask
from ruledsl.dynamics.core.logic import Batch
from ruledsl.dynamics.core.rules import ANY_ACTION
from ruledsl.dynamics.ground.grounding import Grounder
from ruledsl.dynamics.ground.net import Net
from ruledsl.dynamics.ground.repertoire import pool_name
from ruledsl.syntax.diagnostics import NOWHERE, Diagnostic, RuleError

APPLYING = 0.6
"""The share of random actions that are drawn among those that apply."""
PLAUSIBLE = 0.2
"""The share drawn among those that apply in some state. The rest have any arguments."""

_STOCK = 1024  # arbitrary actions that are drawn ahead


def arguments(grounder: Grounder) -> dict[str, list[Ids]]:
    """The actions that can be taken, with what each of their arguments may be."""
    program = grounder.model.program
    found = {
        name: [grounder.pools[pool_name(name, place)].columns[0] for place in range(arity)]
        for name, arity in sorted(program.actions.items())
    }
    if not (found := {name: pools for name, pools in found.items() if all(map(len, pools))}):
        hint = "declare one, such as: action wait"
        if program.actions:
            hint = "its actions need arguments, so name some objects, such as: object a b"
        span = next((statement.span for statement in program.statements), NOWHERE)
        raise RuleError(Diagnostic("no-action", "this file has no action to take", span, hint))
    return found


class Menu:
    """An action applies if a rule that names it does. One that no rule names always applies."""

    def __init__(self, grounder: Grounder, net: Net) -> None:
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

    def applying(self, logic: Batch, holds: Ids) -> Mask:
        """By action and world, given which instances' conditions hold."""
        mask = logic.unpack(logic.some(holds, self._groups))
        mask[self._free] = True
        return mask

    def taken(self, logic: Batch, places: Ids) -> Ids:
        """Where each instance's action fits each world's. The last row serves `*`."""
        mask = np.zeros((len(self.actions) + 1, logic.worlds), np.bool_)
        mask[places, np.arange(logic.worlds)] = mask[-1] = True
        return logic.pack(mask).take(self._places, axis=0)


def _every(grounder: Grounder, name: str, pools: list[Ids]) -> Ids:
    limits, count = grounder.model.program.limits, prod(map(len, pools))
    if count > limits.instances:
        raise limits.refusal("instances", f"the action {name} has {count:,} instances")
    columns = [grid.ravel() for grid in np.meshgrid(*pools, indexing="ij")]
    return grounder.model.vocabulary.actions.of_name(name, columns, count)


class RandomPolicy:
    """Mixes actions that apply with near misses and arbitrary ones, as a learner needs."""

    def __init__(self, grounder: Grounder, rng: np.random.Generator) -> None:
        self._actions, self._rng = grounder.model.vocabulary.actions, rng
        self._arguments, self._stock = arguments(grounder), EMPTY

    def choose(self, menu: Menu, applying: Mask) -> Ids:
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
