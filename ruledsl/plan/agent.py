"""An agent that follows a policy through an episode, given what it perceives as propositions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cache

from attrs import evolve

from ruledsl.arrays.types import Ids
from ruledsl.data.assignments import as_texts
from ruledsl.dynamics.initial import stated
from ruledsl.dynamics.state_space import StateSpace
from ruledsl.dynamics.step import History
from ruledsl.plan.strategy import BeliefStrategy, Situation, StateStrategy
from ruledsl.program.build import with_facts
from ruledsl.program.measurements import as_reading, concluded_tests
from ruledsl.program.model import Program
from ruledsl.program.normalise import canonical_literal
from ruledsl.syntax.constants import FALSE
from ruledsl.syntax.parser import parse_literal
from ruledsl.syntax.tree import Fact, Literal


class StrategyPool:
    """A strategy, and others for the states that lie outside what its rules were grounded for."""

    def __init__(
        self,
        strategy: StateStrategy | BeliefStrategy,
        replan: Callable[[Program], StateStrategy | BeliefStrategy],
    ) -> None:
        self.strategy, self._replan = strategy, replan
        self._strategies = [strategy] if isinstance(strategy, StateStrategy) else []
        model = strategy.task.space.model
        self.program = model.original
        uncertain = model.atoms.kinds[model.start.atom[model.start.choice >= 0]].tolist()
        self.varying = model.changing | {model.atoms.names[kind] for kind in uncertain}
        self.literal = cache(self._parsed)
        self.locate = cache(self._located)

    def _parsed(self, text: str) -> Literal | None:
        """The proposition, unless it is about a name that the rules never mention."""
        literal = parse_literal(text, "<state>")
        known = literal.atom.name in self.program.signatures
        literal = as_reading(literal, concluded_tests(self.program))
        return canonical_literal(literal, self.program.signatures) if known else None

    def _located(self, texts: frozenset[str]) -> tuple[StateStrategy, Ids]:
        """A strategy that covers the state, and the state's row there, with no past of its own."""
        program = self.program
        derived = {*program.defined, *program.concluded}
        literals = [one for one in map(self.literal, sorted(texts)) if one]
        literals = stated([one for one in literals if one.atom.name not in derived], program)
        for strategy in self._strategies:
            if (row := self._row(strategy.task.space, literals)) is not None:
                return strategy, row
        facts = (
            f for f in program.facts if all(one.atom.name not in self.varying for one in f.literals)
        )
        tables = (table for table in program.tables if table.name not in self.varying)
        bare = evolve(program, facts=tuple(facts), tables=tuple(tables))
        fresh = self._replan(with_facts(bare, [Fact.certain(one) for one in literals]))
        assert isinstance(fresh, StateStrategy)
        self._strategies.append(fresh)
        return fresh, fresh.first[0][:1]

    def _row(self, space: StateSpace, literals: Sequence[Literal]) -> Ids | None:
        model = space.model
        fluent = [one for one in literals if one.atom.name in model.fluent]
        fixed = {self.program.show(one) for one in literals if one.atom.name not in model.fluent}
        atoms, values = model.symbols.of(fluent)
        state = model.start.certain()
        varying = model.atoms.named(self.varying)
        state[varying] = model.symbols.defaults[varying]
        state[atoms] = values
        return (
            space.packing.pack(History(state[:, None])) if fixed <= {*model.static_texts} else None
        )


class Agent:
    """One episode. Call `act` with each percept in turn, the first included."""

    def __init__(self, pool: StrategyPool) -> None:
        self._pool = pool
        self._situation: Situation | None = None
        self._last: tuple[StateStrategy, Ids] | None = None

    def act(self, percept: str | Iterable[str] = ()) -> str:
        """The action to take. Where nothing is to be gained, it is the first that applies.

        A percept is a list or a dict, as in a trace. It may leave out facts that never change.
        With `observable` lines, only those variables count, and the first percept does not.
        """
        texts = frozenset([percept] if isinstance(percept, str) else as_texts(percept))
        strategy, before = self._pool.strategy, self._situation
        situation = strategy.starts[0].situation
        if isinstance(strategy, BeliefStrategy):
            if before:
                program = self._pool.program
                literals = stated([one for one in map(self._pool.literal, texts) if one], program)
                seen = (one for one in literals if one.atom.name in program.observable)
                reading = sorted(program.show(one) for one in seen if one.value != FALSE)
                situation = strategy.after(before, tuple(reading))
            self._situation = situation
            return strategy.task.space.actions[max(strategy.action(situation), 0)]

        strategy, row = self._pool.locate(texts)
        space = strategy.task.space
        if self._last and self._last[0] is strategy:
            row = space.packing.following(self._last[1], row[:, : space.packing.words])
        self._last = strategy, row
        known = row.tobytes()
        self._situation = before.then(known) if before else Situation(known, situation.left)
        action = strategy.action(self._situation, replan=True)
        return space.actions[action if action >= 0 else space.fallback(row)]
