"""One sampled world with numbered actions and variables, as a reinforcement learner sees it."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from ruledsl.arrays.keys import Index
from ruledsl.arrays.ragged import Grouping, joined
from ruledsl.arrays.types import Ids, Mask
from ruledsl.dynamics.grounding import PossibleValues
from ruledsl.dynamics.initial import ABSENT
from ruledsl.dynamics.model import ActionModel
from ruledsl.dynamics.rewards import Endings
from ruledsl.dynamics.sample.sampler import ForwardSampler
from ruledsl.dynamics.state_space import StateSpace
from ruledsl.dynamics.symbols import NO_VALUE
from ruledsl.match.constants import FALSE_ID
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import Query


class StateVariables:
    """The variables that may differ between states, in the order of their texts.

    A variable's code is the place of its value among its values. False, or no value, comes first.
    """

    def __init__(
        self, model: ActionModel, reachable: PossibleValues, hidden: Collection[str]
    ) -> None:
        symbols, first = model.symbols, model.start.certain()
        shown = ~model.atoms.named([ABSENT, *hidden])
        uncertain = model.start.atom[model.start.choice >= 0]
        varying = model.atoms.named(model.changing)
        varying[uncertain] = True
        stated = first != symbols.defaults
        fixed = (shown & stated & ~varying).nonzero()[0].tolist()
        self._fixed = [symbols.text(atom, int(first[atom])) for atom in fixed]
        self._fixed += model.texts_of(model.static.keys() - hidden)

        rows = (shown & varying)[reachable.atom] & (
            reachable.value != symbols.defaults[reachable.atom]
        )
        options = dict(Grouping(reachable.atom[rows], 0, reachable.value[rows]))
        atoms = sorted(options, key=model.atoms.text)
        self._atoms = np.array(atoms, np.intp)
        self._texts: list[list[str]] = []
        self.names = tuple(map(model.atoms.text, atoms))
        self.values: list[tuple[Constant | None, ...]] = []
        numbers = []
        for atom in atoms:
            constants, default = model.constants.values, int(symbols.defaults[atom])
            ordered = sorted(options[atom].tolist(), key=lambda k: _order(constants[k]))
            texts = [symbols.text(atom, value) for value in ordered]
            if default == FALSE_ID or first[atom] == default:
                ordered, texts = [default, *ordered], ["", *texts]
            self._texts.append(texts)
            self.values.append(tuple(None if k == NO_VALUE else constants[k] for k in ordered))
            numbers.append(np.array(ordered))
        self.sizes = np.array(list(map(len, numbers)), np.int64)
        self._starts = self.sizes.cumsum() - self.sizes
        self._index = Index([self._atoms.repeat(self.sizes), joined(numbers)])

    def codes(self, state: Ids) -> Ids:
        codes: Ids = self._index.find([self._atoms, state[self._atoms]]) - self._starts
        return codes

    def describe(self, codes: Ids) -> list[str]:
        """What holds, as a trace lists it."""
        texts = (options[code] for options, code in zip(self._texts, codes.tolist(), strict=True))
        return sorted([*self._fixed, *filter(None, texts)])


def _order(value: Constant) -> tuple[bool, Constant]:
    return isinstance(value, str), value


class Episode:
    """Without `reward` lines, the step that reaches the goal pays 1."""

    def __init__(self, space: StateSpace, goal: Query | None) -> None:
        self._space, self._endings = space, Endings(space.grounder, space.possible, goal)
        self._rewarded = bool(space.model.program.rewards)
        # An action that never applies is worth offering only if it may be paid for.
        count = len(space.actions if self._rewarded else space.action_space.actions)
        self.actions, self._numbers = space.actions[:count], space.action_numbers[:count]
        self._places = space.action_space.places(self._numbers)
        self.reset(np.random.default_rng(0))

    @property
    def state(self) -> Ids:
        return self._sampler.states()[0][:, 0]

    def reset(self, rng: np.random.Generator) -> None:
        self._sampler = ForwardSampler.first(self._space.model, 1, rng)
        self._test_conditions()
        self._born_over = self.over

    def step(self, action: int) -> float:
        """Takes the action and gives its reward, unless the first state ended the episode."""
        space, sampler, one = self._space, self._sampler, slice(action, action + 1)
        if self._born_over:
            return 0.0
        taken = space.action_space.taken(sampler.logic, self._places[one])
        sampler.step(space.circuit, self._holds & taken)
        reached = self._test_conditions()
        if not self._rewarded:
            return float(reached[0])
        paid = space.rewards.paid(sampler.logic, sampler.states(), self._numbers[one], reached)
        return float(paid[0])

    def _test_conditions(self) -> Mask:
        """Notes which instances apply and whether the episode is over, and tests the goal."""
        logic, states = self._sampler.logic, self._sampler.states()
        self._holds = self._space.circuit.conditions.hold(logic, states)
        reached, over = self._endings.test(logic, states)
        self.over = bool(over[0])
        return reached

    def applying(self) -> Mask:
        applying = self._space.action_space.applying(self._sampler.logic, self._holds)
        mask: Mask = np.append(applying[:, 0], False)[self._places]
        return mask
