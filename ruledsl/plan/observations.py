"""The observation function: what the `observable` variables show of each state."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable

import numpy as np

from ruledsl.arrays.types import Ids
from ruledsl.dynamics.state_space import StateSpace
from ruledsl.dynamics.step import History
from ruledsl.plan.sensors import Sensors
from ruledsl.program.model import Signature
from ruledsl.syntax.constants import FALSE, TRUE
from ruledsl.syntax.tree import Atom, Literal, Query, Term, Var

Reading = tuple[str, ...]
"""The propositions that are seen to hold, sorted."""


def _any_instance(known: Signature) -> Query:
    places = tuple(Var(f"x{place}") for place in range(known.arity))
    literal = Literal(Atom(known.name, places), "=", TRUE if known.yes_no else Var("v"))
    return Query((literal,), tuple(t for t in literal.terms if isinstance(t, Var)), span=known.span)


class Observer:
    def __init__(self, space: StateSpace) -> None:
        self._space, program = space, space.model.original
        names = [name for name in program.observable if name not in program.concluded]
        queries = [_any_instance(program.signatures[name]) for name in names]
        self._circuit = space.grounder.ground_queries(queries, space.possible, {})
        matches, values = self._circuit.matches, space.model.constants.values
        self.literals: list[Literal] = []
        for rule, row in zip(matches.rule.tolist(), matches.bindings.tolist(), strict=True):
            (literal,), variables = queries[rule].conditions, queries[rule].variables
            assert isinstance(literal, Literal)
            self.literals.append(
                literal.bind(dict(zip(variables, (values[k] for k in row), strict=False)))
            )
        self._texts, self.sensors = list(map(program.show, self.literals)), Sensors(space.model)

    def readings(self, states: Ids) -> list[dict[Reading, float]]:
        """For each state, the probability of each reading."""
        space, show, found = self._space, self._space.model.original.show, []
        for start in range(0, len(states), space.batch):
            part = states[start : start + space.batch]
            logic, lagged = space.logic(part), space.packing.lagged(part)
            held = logic.unpack(self._circuit.hold(logic, lagged))
            for truths, state in zip(held.T, lagged[0].T, strict=True):
                plain = [self._texts[k] for k in truths.nonzero()[0]]
                chances: dict[Reading, float] = defaultdict(float)
                for sensed, probability in self.sensors.joint(state):
                    texts = (show(one) for one in sensed if one.value != FALSE)
                    chances[tuple(sorted([*plain, *texts]))] += probability
                found.append(chances)
        return found


def drawn(chances: Iterable[float], rng: np.random.Generator) -> int:
    """The place of one outcome, drawn with these probabilities."""
    totals = np.fromiter(chances, float).cumsum()
    return int(totals[:-1].searchsorted(rng.random(), "right"))


class ObservedVariables:
    """Readings as codes. It is `StateVariables` for the `observable` variables."""

    def __init__(self, space: StateSpace, hidden: Collection[str]) -> None:
        self._observer, self._packing, program = (
            Observer(space),
            space.packing,
            space.model.original,
        )
        options: dict[Atom, list[Literal]] = defaultdict(list)
        for literal in (*self._observer.literals, *self._observer.sensors.literals()):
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
        (readings,) = self._observer.readings(row)
        seen = [*readings][drawn(readings.values(), rng)]
        codes = (next((k for k, t in enumerate(texts) if t in seen), 0) for texts in self._texts)
        return np.fromiter(codes, np.int64)

    def describe(self, codes: Ids) -> list[str]:
        texts = (options[code] for options, code in zip(self._texts, codes.tolist(), strict=True))
        return sorted(filter(None, texts))
