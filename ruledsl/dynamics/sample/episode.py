"""One world with numbered actions and variables, stepped an action at a time."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from ruledsl.arrays.keys import Index
from ruledsl.arrays.ragged import Grouping, joined
from ruledsl.arrays.types import Ids, Mask
from ruledsl.dynamics.grounding import ActionGrounder, PossibleValues
from ruledsl.dynamics.model import ABSENT, ActionModel
from ruledsl.dynamics.sample.sampler import ActionSpace, ForwardSampler
from ruledsl.dynamics.symbols import NO_VALUE
from ruledsl.match.constants import FALSE_ID
from ruledsl.program.model import Program
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import Query


class StateVariables:
    """The variables that may differ between states, in the order of their texts.

    A variable's code is its value's place among its own; false, or no value, comes first.
    """

    def __init__(
        self, model: ActionModel, reachable: PossibleValues, hidden: Collection[str]
    ) -> None:
        symbols, first = model.symbols, model.start.certain()
        changed = {effect.atom.name for rule in model.rules.all for effect in rule.effects}
        changed.update(item.name for item in model.program.items)
        shown = ~model.atoms.named([ABSENT, *hidden])
        doubted = model.start.atom[model.start.choice >= 0]
        varying = model.atoms.named(changed)
        varying[doubted] = True
        stated = first != symbols.blanks
        fixed = (shown & stated & ~varying).nonzero()[0].tolist()
        self._fixed = [symbols.text(atom, int(first[atom])) for atom in fixed]
        self._fixed += model.texts_of(model.static.keys() - hidden)

        rows = (shown & varying)[reachable.atom] & (
            reachable.value != symbols.blanks[reachable.atom]
        )
        options = dict(Grouping(reachable.atom[rows], 0, reachable.value[rows]))
        atoms = sorted(options, key=model.atoms.text)
        self._atoms = np.array(atoms, np.intp)
        self._texts: list[list[str]] = []
        self.names = tuple(map(model.atoms.text, atoms))
        self.values: list[tuple[Constant | None, ...]] = []
        numbers = []
        for atom in atoms:
            constants, blank = model.constants.values, int(symbols.blanks[atom])
            own = sorted(options[atom].tolist(), key=lambda k: _order(constants[k]))
            texts = [symbols.text(atom, value) for value in own]
            if blank == FALSE_ID or first[atom] == blank:
                own, texts = [blank, *own], ["", *texts]
            self._texts.append(texts)
            self.values.append(tuple(None if k == NO_VALUE else constants[k] for k in own))
            numbers.append(np.array(own))
        self.sizes = np.array(list(map(len, numbers)), np.int64)
        self._starts = self.sizes.cumsum() - self.sizes
        self._index = Index([self._atoms.repeat(self.sizes), joined(numbers)])

    def codes(self, state: Ids) -> Ids:
        codes: Ids = self._index.find([self._atoms, state[self._atoms]]) - self._starts
        return codes

    def describe(self, codes: Ids) -> list[str]:
        """What holds, as a trace lists it."""
        texts = (own[code] for own, code in zip(self._texts, codes.tolist(), strict=True))
        return sorted([*self._fixed, *filter(None, texts)])


def _order(value: Constant) -> tuple[bool, Constant]:
    return isinstance(value, str), value


class Episode:
    def __init__(self, program: Program, goal: Query | None, hidden: Collection[str]) -> None:
        self._model = model = ActionModel(program)
        grounder = ActionGrounder(model)
        reachable = grounder.reachable()
        self._net = grounder.whole_net(lambda _: reachable)
        self._goal = None if goal is None else grounder.question(goal, lambda _: reachable)
        self._menu = ActionSpace(grounder, self._net)
        texts = list(map(model.symbols.actions.text, self._menu.actions.tolist()))
        self._places = np.array(sorted(range(len(texts)), key=texts.__getitem__), np.intp)
        self.actions = tuple(texts[place] for place in self._places)
        self.variables = StateVariables(model, reachable, hidden)
        self.reset(np.random.default_rng(0))

    def reset(self, rng: np.random.Generator) -> None:
        self._sampler = ForwardSampler.first(self._model, 1, rng)
        self._look()

    def step(self, action: int) -> None:
        taken = self._menu.taken(self._sampler.logic, self._places[action : action + 1])
        self._sampler.step(self._net, self._holds & taken)
        self._look()

    def _look(self) -> None:
        self._holds = self._net.ground.hold(self._sampler.logic, self._sampler.states())

    def observation(self) -> Ids:
        return self.variables.codes(self._sampler.history.now[:, 0])

    def applying(self) -> Mask:
        mask: Mask = self._menu.applying(self._sampler.logic, self._holds)[self._places, 0]
        return mask

    def at_goal(self) -> bool:
        return self._goal is not None and bool(self._sampler.holds(self._goal)[0])
