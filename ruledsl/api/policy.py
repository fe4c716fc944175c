"""`Policy`, the result of `plan`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property
from math import inf
from typing import TYPE_CHECKING, Any

from ruledsl.api.acting import missing_first_state, untried_amounts
from ruledsl.api.arguments import OptionError, at_least
from ruledsl.diagnostics import Diagnostic
from ruledsl.display.parts import Part, Styled
from ruledsl.display.result import Result
from ruledsl.dynamics.distribution import Distribution
from ruledsl.plan import planner, report
from ruledsl.plan.agent import Agent, StrategyPool
from ruledsl.plan.deadline import Deadline
from ruledsl.plan.mdp import Objective
from ruledsl.plan.rollout import Rollouts
from ruledsl.plan.strategy import ASIDE
from ruledsl.plan.verdict import MEET
from ruledsl.program import queries
from ruledsl.program.model import Program
from ruledsl.syntax.constants import FALSE
from ruledsl.syntax.tree import TOLERANCE

if TYPE_CHECKING:
    from ruledsl.api.drawing import Drawing


class Policy(Result):
    """What to do in each situation, and what that achieves."""

    action: str | None
    """The first action; of the likeliest first state, if it depends on the state."""
    probability: float | None
    """Of reaching the goal, if there is one."""
    steps: float | None
    """The expected number, if the goal is certain."""
    reward: float | None
    """The expected sum, if there are `reward` lines."""
    bound: float | None
    """The most that any policy could reach of the reward, or else of the probability, if known."""
    optimal: bool

    def __init__(
        self,
        start: Distribution,
        goal: str | None,
        horizon: int | None,
        discount: float | None,
        deadline: Deadline,
    ) -> None:
        seconds, program = deadline.seconds, start.grounder.model.original
        at_least(1, horizon=horizon)
        if not seconds > 0:
            raise OptionError(f"--seconds must be above 0, not {seconds:g}")
        if discount is not None and not 0 <= discount <= 1:
            raise OptionError(f"--discount must be from 0 to 1, not {discount:g}")
        if discount not in (None, 1) and not program.rewards:
            hint = "add a line such as: reward 1 when goal"
            raise OptionError("--discount applies to rewards, and there are none", hint)
        objective = Objective(
            bool(program.rewards), horizon, 1.0 if discount is None else float(discount)
        )
        query = None if goal is None else queries.query(program, goal, "--goal")
        self._seconds, self._start = seconds, start
        self._strategy = strategy = planner.plan(start, query, objective, deadline)

        self._replan = lambda other: planner.plan(
            Distribution.first(other), query, objective, Deadline(seconds)
        )
        (probability, steps, reward), bound = strategy.verdict.achieved, strategy.verdict.bound
        first, aimed = strategy.action(strategy.starts[0].situation), strategy.task.endings.goal
        self.action = strategy.task.space.actions[first] if first >= 0 else None
        self.probability = _rounded(probability) if aimed else None
        self.steps = _rounded(steps) if aimed and probability > 1 - MEET else None
        self.reward = _rounded(reward) if objective.rewarded else None
        most = (strategy.verdict.achieved if strategy.verdict.value_met else bound).value(objective)
        self.bound = _rounded(most) if most < inf else None
        self.optimal = strategy.verdict.optimal

    @cached_property
    def warnings(self) -> tuple[Diagnostic, ...]:
        """What the first state and the actions lack, and what keeps the goal out of reach."""
        program = self._strategy.task.space.model.original
        lacking = *missing_first_state(program), *untried_amounts(program)
        return *lacking, *_unseen_at_first(self._start, program), *self._obstacles

    @property
    def observes(self) -> set[str]:
        """The names that it acts on: the `observable` ones, or else all that vary."""
        return set(self._pool.program.observable or self._pool.varying)

    @cached_property
    def _obstacles(self) -> tuple[Diagnostic, ...]:
        """For a goal that cannot be reached, the conditions that can never hold."""
        task = self._strategy.task
        if not task.endings.goal or task.objective.rewarded or self.bound:
            return ()
        program, horizon = task.space.model.original, task.objective.horizon
        never = f"cannot hold by step {horizon:,}" if horizon else "can never hold"
        never += " before the episode ends" * bool(task.endings.done)
        obstacles = [
            (f"{program.show(query)} {never}", query.span)
            for query in planner.obstacles(self._strategy, self._seconds * ASIDE * 3)
        ]
        return tuple(
            Diagnostic("unreachable-goal", message, span, severity="warning")
            for message, span in obstacles
            or [(f"the goal as a whole {never}", task.endings.goal.span)]
        )

    @cached_property
    def _pool(self) -> StrategyPool:
        return StrategyPool(self._strategy, self._replan)

    def agent(self) -> Agent:
        """An agent for one episode, which remembers what lags, a horizon or hidden state need."""
        return Agent(self._pool)

    def act(self, state: str | Iterable[str]) -> str:
        """The action in a state, given as the propositions that hold, as if it were the first."""
        if self._pool.program.observable:
            raise OptionError("this policy acts on all that it has seen", "use policy.agent()")
        return self.agent().act(state)

    def simulate(self, steps: int, episodes: int = 1, *, seed: int = 0) -> Rollouts:
        """A sampled trace that follows the policy. An episode may end in fewer `steps`."""
        at_least(0, steps=steps, episodes=episodes, seed=seed)
        return Rollouts(self._strategy, steps, episodes, seed)

    def graph(self) -> Drawing:
        """The situations that the policy may come to, each with its action."""
        from ruledsl.api.drawing import draw_policy

        return draw_policy(self._strategy)

    def to_json(self) -> dict[str, Any]:
        keys = "action", "probability", "steps", "reward", "bound", "optimal"
        return {key: getattr(self, key) for key in keys}

    def parts(self) -> Iterable[Part]:
        return self._parts

    @cached_property
    def _parts(self) -> list[Part]:
        parts = list(report.summary(self._strategy))
        parts += (f"Why: {warning.message}." for warning in self._obstacles)
        if self.action:
            parts += "", *report.alternatives(self._strategy)
            parts += "", Styled("The likeliest course", "title"), *report.course(self._strategy)
        return parts

    def __repr__(self) -> str:
        shown = (f"{key}={value!r}" for key, value in self.to_json().items() if value is not None)
        return f"<Policy: {', '.join(shown)}>"


def _unseen_at_first(start: Distribution, program: Program) -> Iterator[Diagnostic]:
    """A warning if an `observable` variable is drawn at the start, as a dealt card is."""
    if program.uncertain.isdisjoint(program.observable):
        return
    marginals = start.marginals()
    for one in (one for fact in program.facts for one in fact.literals):
        if one.atom.name in program.observable:
            text = program.show(one.negated() if one.value == FALSE else one)
            if TOLERANCE < marginals.get(text, 0) < 1 - TOLERANCE:
                message = f"the first action is chosen without seeing {one.atom}"
                hint = (
                    f"a policy observes only after a step; say what you see, as in --see '{text}',"
                    "\nor draw it in an action that must come first"
                )
                yield Diagnostic("unseen-at-first", message, one.span, hint, "warning")
                return


def _rounded(figure: float) -> float:
    return float(f"{figure:.12g}") + 0
