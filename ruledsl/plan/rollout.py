"""Rollouts: episodes that follow a policy, as a trace."""

from __future__ import annotations

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from attrs import frozen

from ruledsl.arrays.types import Floats
from ruledsl.display.parts import Part
from ruledsl.display.result import Result
from ruledsl.dynamics.initial import ABSENT
from ruledsl.dynamics.sample.simulation import listed_objects
from ruledsl.dynamics.state_space import state_row
from ruledsl.match.constants import TRUE_ID
from ruledsl.plan.observations import Observer, drawn
from ruledsl.plan.strategy import BeliefStrategy, Situation, StateStrategy
from ruledsl.syntax.constants import Constant

_CACHED = 2**14  # steps and states whose workings are kept


@frozen(repr=False)
class Rollouts(Result):
    """A trace that is drawn as it is read. An episode stops at its end, or at the horizon."""

    _strategy: StateStrategy | BeliefStrategy
    steps: int
    episodes: int
    seed: int

    def __iter__(self) -> Iterator[dict[str, Any]]:
        strategy = self._strategy
        task = self._strategy.task
        (firsts, weights) = self._strategy.first
        space, rng = task.space, np.random.default_rng(self.seed)
        observer, describe = Observer(space), lru_cache(_CACHED)(self._described)
        outcomes, objects = lru_cache(_CACHED)(self._outcomes), listed_objects(space.model)
        ended = space.ended(task.endings, firsts)[1]
        for episode in range(self.episodes):
            first, situation = drawn(weights, rng), strategy.starts[0].situation
            state, over = firsts[first].tobytes(), ended[first]
            if isinstance(strategy, StateStrategy):
                situation = Situation(state, situation.left)
            for step in range(self.steps):
                if over or not situation.left:
                    break
                action = strategy.action(situation, replan=True)
                action = action if action >= 0 else space.fallback(state_row(state))
                chances, results = outcomes(state, action)
                following, reward, over = results[drawn(chances, rng)]
                line = {
                    "episode": episode,
                    "state": [*describe(state)],
                    "action": space.actions[action],
                    "next": [*describe(following)],
                }
                if not step and objects:
                    line["objects"] = self._existing(objects, state)
                if task.objective.rewarded:
                    line["reward"] = reward
                yield line | {"done": over}
                state = following
                if isinstance(strategy, StateStrategy):
                    situation = situation.then(state)
                elif not over:
                    situation = strategy.after(situation, observer.draw(state, rng))

    def _described(self, state: bytes) -> list[str]:
        return self._strategy.task.space.describe(state_row(state)[0])

    def _outcomes(
        self, state: bytes, action: int
    ) -> tuple[Floats, list[tuple[bytes, float, bool]]]:
        """Each outcome's probability; and its state, its reward and whether it ends the episode."""
        task, row = self._strategy.task, state_row(state)
        successors = task.space.successors(row, (np.zeros(1, np.intp), np.array([action])))
        reached, over = task.space.ended(task.endings, successors.states)
        columns = (
            map(bytes, successors.states),
            task.space.paid(row, successors, reached).tolist(),
            over.tolist(),
        )
        return successors.probability, list(zip(*columns, strict=True))

    def _existing(self, objects: list[Constant], state: bytes) -> list[Constant]:
        space = self._strategy.task.space
        model, values = space.model, space.packing.unpack(state_row(state))[:, 0]
        absent = model.atoms.firsts[model.atoms.named([ABSENT]) & (values == TRUE_ID)].tolist()
        return [name for name in objects if model.constants.id(name) not in absent]

    def lines(self) -> Iterator[str]:
        """The trace as JSON Lines."""
        return (json.dumps(line, ensure_ascii=False) + "\n" for line in self)

    def parts(self) -> Iterator[Part]:
        return (line.rstrip("\n") for line in self.lines())

    def __repr__(self) -> str:
        return f"<Rollouts: {self.episodes} episodes of up to {self.steps} steps>"
