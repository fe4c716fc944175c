"""Bounds on what can be achieved from a state that has not been expanded."""

from __future__ import annotations

from math import inf

import numpy as np

from ruledsl.arrays.ragged import sums
from ruledsl.arrays.types import Floats
from ruledsl.plan.envelope import Envelope, Task
from ruledsl.plan.mdp import Figures


class FringeBounds:
    def __init__(self, task: Task) -> None:
        self._objective, rewards = task.objective, task.space.rewards
        fitting, amounts = task.space.fitting, rewards.amounts

        def most(values: Floats) -> float:
            """The most that one step can be paid, if each instance pays its value or nothing."""
            values = np.where(rewards.unconditional, values, values.clip(0))
            return float(
                sums(fitting.owners, values[fitting.items], len(fitting)).max(initial=-inf)
            )

        running, closing = amounts * ~rewards.at_end, amounts * rewards.at_end
        self._gain, self._bonus = most(running), most(closing)
        self._loss, self._penalty = max(most(-running), 0), most(-closing)
        self.by_distance = not task.objective.rewarded or self._gain < 0
        """Whether a state that is nearer to the end has a better bound."""

    def _paid(self, amount: float, steps: Floats | float, discount: float) -> Floats | float:
        """The worth of the amount at each of so many steps."""
        if not amount:
            return 0.0
        return amount * (steps if discount == 1 else (1 - discount**steps) / (1 - discount))

    def most_reward(self, distances: Floats, left: float, discount: float) -> Floats:
        """A bound on the reward, where the episode cannot end in under `distances` steps."""
        endless: Floats = np.full(len(distances), self._paid(self._gain, left, discount))
        if self._gain > 0:
            endless += self._bonus
            return endless
        ending = self._paid(self._gain, distances, discount)
        ending += self._bonus * discount ** (distances - 1)
        return np.where((distances <= left) & (distances < inf), ending, endless)

    def optimistic(self, envelope: Envelope, left: float) -> Figures:
        figures, fringe = Figures.final(len(envelope)), envelope.fringe.array
        distances = envelope.estimates.array[fringe, 0].astype(float)
        if self._objective.rewarded:
            figures.reward[fringe] = self.most_reward(distances, left, self._objective.discount)
        else:
            figures.probability[fringe] = distances <= left
            figures.steps[fringe] = distances * (distances <= left)
        return figures

    def pessimistic(self, envelope: Envelope, left: float) -> Figures:
        figures = Figures.final(len(envelope))
        if self._objective.rewarded and left:
            loss = self._paid(self._loss, left, self._objective.discount) + self._penalty
            figures.reward[envelope.fringe.array] = -loss
        return figures
