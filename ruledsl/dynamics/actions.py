"""The action space: the ground actions, which of them apply, and a random policy over them."""

from __future__ import annotations

from collections.abc import Collection
from itertools import islice, product
from math import prod

import numpy as np

from ruledsl.arrays.keys import Index, difference, union
from ruledsl.arrays.ragged import Grouping, joined
from ruledsl.arrays.types import EMPTY, Ids, Mask
from ruledsl.diagnostics import NOWHERE, Diagnostic, RuleError
from ruledsl.dynamics.circuit import StepCircuit
from ruledsl.dynamics.grounding import ActionGrounder, domain_name
from ruledsl.dynamics.rules import ANY_ACTION
from ruledsl.dynamics.step import BitLogic

APPLYING = 0.6
"""The share of random actions that are drawn among those that apply."""
PLAUSIBLE = 0.2
"""The share drawn among those that apply in some state. The rest have any arguments."""

_BUFFERED = 1024  # arbitrary actions that are drawn ahead


def arguments(grounder: ActionGrounder) -> dict[str, list[Ids]]:
    """The actions that can be taken, with the domains of their arguments."""
    program = grounder.model.program
    by_name = {
        name: [grounder.domains[domain_name(name, place)].columns[0] for place in range(arity)]
        for name, arity in sorted(program.actions.items())
    }
    if not (
        by_name := {name: domains for name, domains in by_name.items() if all(map(len, domains))}
    ):
        hint = "declare one, such as: action wait"
        if program.actions:
            hint = "its actions need arguments, so name some objects, such as: object a b"
        span = next((statement.span for statement in program.statements), NOWHERE)
        raise RuleError(Diagnostic("no-action", "this file has no action to take", span, hint))
    return by_name


class ActionSpace:
    """A circuit's ground actions. One applies if a rule that names it does, or if none names it."""

    def __init__(self, grounder: ActionGrounder, circuit: StepCircuit) -> None:
        model = grounder.model
        named = {rule.action.name for rule in model.program.action_rules if rule.action}
        free = joined(
            _ground_actions(grounder, name, domains)
            for name, domains in arguments(grounder).items()
            if name not in named
        )
        self.actions = union(circuit.actions[circuit.actions != ANY_ACTION], free)
        self._index = Index([self.actions + 1])
        self._places = self._index.find([circuit.actions + 1])
        ruled = (self._places >= 0) & (
            circuit.instances.matches.rule < len(model.program.action_rules)
        )
        self._groups = Grouping(self._places[ruled], len(self.actions), ruled.nonzero()[0])
        self.free = self.places(free)
        """The places of the actions that no rule names."""

    def places(self, actions: Ids) -> Ids:
        """Where each action is in `actions`, or -1."""
        return self._index.find([actions + 1])

    def applying(self, logic: BitLogic, holds: Ids) -> Mask:
        """A mask by action and world, given which instances' conditions hold."""
        mask = logic.unpack(logic.some(holds, self._groups))
        mask[self.free] = True
        return mask

    def taken(self, logic: BitLogic, places: Ids) -> Ids:
        """Whether each instance's action is the one at `places`, by world. `*` fits any."""
        mask = np.zeros((len(self.actions) + 1, logic.worlds), np.bool_)
        mask[places, np.arange(logic.worlds)] = mask[-1] = True  # the last row is for `*`
        return logic.pack(mask).take(self._places, axis=0)


def _ground_actions(grounder: ActionGrounder, name: str, domains: list[Ids]) -> Ids:
    """All the ground instances of an action."""
    limits, count = grounder.model.program.limits, prod(map(len, domains))
    if count > limits.instances:
        raise limits.refusal("instances", f"the action {name} has {count:,} instances")
    columns = [grid.ravel() for grid in np.meshgrid(*domains, indexing="ij")]
    return grounder.model.symbols.actions.of_name(name, columns, count)


def spare_actions(grounder: ActionGrounder, others: Ids, in_full: Collection[str]) -> Ids:
    """Ground actions beyond `others`: all of them for the names `in_full`, and else just one."""
    trie, spare = grounder.model.symbols.actions, []
    for name, domains in arguments(grounder).items():
        if name in in_full:
            spare.append(difference(_ground_actions(grounder, name, domains), others))
            continue
        rows = list(islice(product(*domains), (trie.kinds[others] == trie.kind(name)).sum() + 1))
        actions = trie.of_name(name, tuple(np.array(rows, np.int32).T), len(rows))
        spare.append(difference(actions, others)[:1])
    return joined(spare)


class RandomPolicy:
    """An exploration policy that mixes applicable actions, near misses and arbitrary ones."""

    def __init__(self, grounder: ActionGrounder, rng: np.random.Generator) -> None:
        self._actions, self._rng = grounder.model.symbols.actions, rng
        self._arguments, self._buffer = arguments(grounder), EMPTY

    def choose(self, action_space: ActionSpace, applying: Mask) -> Ids:
        """An action for each world."""
        worlds = applying.shape[1]
        kind, pick = self._rng.random((2, worlds))
        actions = self._arbitrary(worlds)
        if not len(action_space.actions):
            return actions
        world, place = applying.T.nonzero()
        counts = np.bincount(world, minlength=worlds)
        places = (pick * len(action_space.actions)).astype(np.intp)
        (fitting,) = ((kind < APPLYING) & (counts > 0)).nonzero()
        places[fitting] = place[
            (counts.cumsum() - counts + (pick * counts).astype(np.intp))[fitting]
        ]
        return np.where(kind < APPLYING + PLAUSIBLE, action_space.actions[places], actions)

    def _arbitrary(self, count: int) -> Ids:
        if len(self._buffer) < count:
            rng, names = self._rng, len(self._arguments)
            sizes = rng.multinomial(max(count, _BUFFERED), [1 / names] * names).tolist()
            self._buffer = rng.permutation(
                joined(
                    self._actions.of_name(name, [rng.choice(pool, size) for pool in domains], size)
                    for (name, domains), size in zip(self._arguments.items(), sizes, strict=True)
                    if size
                )
            )
        drawn, self._buffer = self._buffer[:count], self._buffer[count:]
        return drawn
