"""One sampled world with numbered actions and variables, as a reinforcement learner sees it."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from ruledsl.arrays.keys import Index
from ruledsl.arrays.ragged import Grouping, joined
from ruledsl.arrays.types import Ids, Mask
from ruledsl.dynamics.grounding import PossibleValues
from ruledsl.dynamics.model import ABSENT, ActionModel
from ruledsl.dynamics.sample.sampler import ForwardSampler
from ruledsl.dynamics.state_space import StateSpace
from ruledsl.dynamics.symbols import NO_VALUE
from ruledsl.match.constants import FALSE_ID
from ruledsl.program.model import Program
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
    def __init__(self, program: Program, goal: Query | None, hidden: Collection[str]) -> None:
        space = StateSpace(program)
        self._model, self._circuit, self._action_space = (
            space.model,
            space.circuit,
            space.action_space,
        )
        self._goal = None if goal is None else space.condition(goal)
        self.actions, self._places = space.actions, space.action_places
        self.variables = StateVariables(space.model, space.reachable, hidden)
        self.reset(np.random.default_rng(0))

    def reset(self, rng: np.random.Generator) -> None:
        self._sampler = ForwardSampler.first(self._model, 1, rng)
        self._test_conditions()

    def step(self, action: int) -> None:
        taken = self._action_space.taken(self._sampler.logic, self._places[action : action + 1])
        self._sampler.step(self._circuit, self._holds & taken)
        self._test_conditions()

    def _test_conditions(self) -> None:
        self._holds = self._circuit.conditions.hold(self._sampler.logic, self._sampler.states())

    def observation(self) -> Ids:
        return self.variables.codes(self._sampler.history.now[:, 0])

    def applying(self) -> Mask:
        mask: Mask = self._action_space.applying(self._sampler.logic, self._holds)[self._places, 0]
        return mask

    def at_goal(self) -> bool:
        return self._goal is not None and bool(self._sampler.holds(self._goal)[0])
