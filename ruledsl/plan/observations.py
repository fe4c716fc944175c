"""The observation function: what the `observable` variables show of each state."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import lru_cache

import numpy as np

from ruledsl.arrays.types import Ids
from ruledsl.belief.joint import JointValues
from ruledsl.dynamics.sensors import SensorModel, any_instance, instances
from ruledsl.dynamics.state_space import StateSpace, state_row
from ruledsl.dynamics.step import History
from ruledsl.syntax.constants import FALSE
from ruledsl.syntax.tree import Atom, Literal, Term

Reading = tuple[str, ...]
"""The propositions that are seen to hold, sorted."""

_CACHED = 2**14  # states whose readings are kept


class Observer:
    def __init__(self, space: StateSpace) -> None:
        self._space, program, grounder = space, space.model.original, space.grounder
        plain = [name for name in program.observable if name not in program.concluded]
        sensed = [name for name in program.observable if name in program.concluded]
        queries = [any_instance(program.signatures[name]) for name in plain]
        self._circuit = grounder.ground_queries(queries, space.possible, {})
        self._sensors = SensorModel(grounder, space.possible, sensed) if sensed else None
        self.literals = [literal for (literal,) in instances(self._circuit, queries)]
        """All that a reading may list."""
        self._texts = list(map(program.show, self.literals))
        self.literals += self._sensors.literals if self._sensors else ()
        self._in_state = lru_cache(_CACHED)(lambda state: self.readings(state_row(state))[0])

    def readings(self, states: Ids) -> list[dict[Reading, float]]:
        """For each state, the probability of each reading."""
        space, show, by_state = self._space, self._space.model.original.show, []
        for start in range(0, len(states), space.batch):
            part = states[start : start + space.batch]
            logic, lagged = space.logic(part), space.packing.lagged(part)
            joints: list[JointValues] = [{(): 1.0}] * len(part)
            if sensors := self._sensors:
                joints = sensors.readings(logic.unpack(sensors.circuit.hold(logic, lagged)))
            holds = logic.unpack(self._circuit.hold(logic, lagged))
            for truths, joint in zip(holds.T, joints, strict=True):
                plain = [self._texts[k] for k in truths.nonzero()[0]]
                by_state.append(
                    {tuple(sorted([*plain, *map(show, k)])): p for k, p in joint.items()}
                )
        return by_state

    def draw(self, state: bytes, rng: np.random.Generator) -> Reading:
        readings = self._in_state(state)
        return [*readings][drawn(readings.values(), rng)]


def drawn(chances: Iterable[float], rng: np.random.Generator) -> int:
    """The place of one outcome, drawn with these probabilities."""
    totals = np.fromiter(chances, float).cumsum()
    return int(totals[:-1].searchsorted(rng.random(), "right"))


class ObservedVariables:
    """Readings as codes. It is `StateVariables` for the `observable` variables."""

    def __init__(self, space: StateSpace, hidden: Collection[str]) -> None:
        self._observer = Observer(space)
        self._packing = space.packing
        program = space.model.original
        options: dict[Atom, list[Literal]] = defaultdict(list)
        for literal in self._observer.literals:
            if literal.atom.name not in hidden:
                options[literal.atom].append(literal)
        self.names = tuple(sorted(map(str, options)))
        self.values: list[tuple[Term | None, ...]] = []
        self._texts: list[list[str]] = []
        for atom in sorted(options, key=str):
            literals = sorted(
                options[atom], key=lambda one: (isinstance(one.value, str), one.value)
            )
            nothing = FALSE if program.signatures[atom.name].yes_no else None
            self.values.append((nothing, *(literal.value for literal in literals)))
            self._texts.append(["", *map(program.show, literals)])
        self.sizes = np.array(list(map(len, self._texts)), np.int64)

    def draw(self, state: Ids, rng: np.random.Generator) -> Ids:
        row = self._packing.pack(History(state[:, None]))
        assert row is not None
        seen = self._observer.draw(row.tobytes(), rng)
        codes = (next((k for k, t in enumerate(texts) if t in seen), 0) for texts in self._texts)
        return np.fromiter(codes, np.int64)

    def describe(self, codes: Ids) -> list[str]:
        texts = (options[code] for options, code in zip(self._texts, codes.tolist(), strict=True))
        return sorted(filter(None, texts))
