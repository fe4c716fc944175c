"""The planner against plain value iteration, on random programs."""

from random import Random

import numpy as np
import pytest

import ruledsl
from ruledsl.arrays.tiered import TieredRunner
from ruledsl.limits import Limits
from ruledsl.plan import lao
from ruledsl.plan.mdp import Figures, Mdp, Objective
from ruledsl.plan.values import MdpSolver
from tests.dynamics.generate import _Generator
from tests.plan.reference import ACTIONS, TooLarge, World

SEEDS = range(12)


def problem(seed, rewarded=False):
    """A small program that does not start at its goal, the goal, and the reference's view."""
    for attempt in range(1000 * seed, 1000 * seed + 1000):
        maker = _Generator(attempt, None)
        more = [rule for _ in range(3) for rule in maker.rules()]
        text = maker.case(percepts=False).text + "\n".join(more) + "\n"
        maker.terms = ["o1", "o2"]
        goal = " & ".join(maker.condition(lags=False) for _ in range(2))
        rewards = []
        for _ in range(3 * rewarded):
            amount, action = maker.pick([-2, -1, 0.5, 3]), maker.pick(["", "a", "b(_)", "b(o2)"])
            before, after = (maker.pick(options) for options in (["A", "~B"], ["W", "~A", "P(o1)"]))
            text += (
                f"reward {amount}{f' for {action}' * bool(action)} when {before}[-1] & {after}\n"
            )
            fitting = [one for one in ACTIONS if one.startswith(action.removesuffix("_)"))]
            rewards.append((amount, fitting, before, after))
        try:
            kb = ruledsl.parse(text)
            world = World(kb.program, goal, rewards)
        except (ruledsl.RuleError, TooLarge):
            continue
        if len(world.choices) > len(world.first) + 3 and not world.goals >= set(world.first):
            return kb, goal, world
    raise AssertionError


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    """Leaves a fringe even in small problems, so that the bounds take part."""
    monkeypatch.setattr(lao, "_LEAST", 1)


@pytest.mark.parametrize("seed", SEEDS)
def test_goals(seed):
    kb, goal, world = problem(seed)
    policy, expected = kb.plan(goal), world.mean(world.probabilities())
    assert policy.optimal
    assert policy.probability == policy.bound == pytest.approx(expected, abs=1e-8)
    assert policy._strategy.verdict.achieved.steps == pytest.approx(world.steps(), abs=1e-6)
    within = world.mean(world.probabilities(horizon=3))
    assert kb.plan(goal, horizon=3).probability == pytest.approx(within, abs=1e-9)
    assert str(policy)


@pytest.mark.parametrize("seed", SEEDS)
def test_rewards(seed):
    kb, goal, world = problem(seed, rewarded=True)
    for horizon, discount in (4, 1), (None, 0.8), (3, 0.5):
        policy = kb.plan(goal, horizon=horizon, discount=discount)
        assert policy.optimal
        assert policy.reward == pytest.approx(world.reward(horizon, discount), abs=1e-7)
    assert str(policy)


@pytest.mark.parametrize("seed", SEEDS)
def test_hidden_state_over_a_short_horizon(seed):
    kb, goal, world = problem(seed, rewarded=True)

    def best(belief, left):
        values = []
        for action in ACTIONS * bool(left):
            total, parts = 0, {}
            for state, weight in belief.items():
                paid, following = world.choices[state].get(action, (0, {}))
                total += weight * paid
                for after, p in following.items():
                    part = parts.setdefault((world.holds(after, "A"), world.holds(after, "W")), {})
                    part[after] = part.get(after, 0) + weight * p
            values.append(total + sum(best(part, left - 1) for part in parts.values()))
        return max(values, default=0)

    policy = kb.add("observable A, W").plan(goal, horizon=3)
    assert policy.optimal
    assert policy.reward == pytest.approx(best(world.first, 3), abs=1e-7)
    assert str(policy)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_graphs_with_loops_and_dead_ends(seed):
    random, count = Random(seed), 30
    source = np.arange(2, count).repeat(2)
    target = np.array([random.randrange(count) for _ in range(2 * len(source))])
    shares = np.array([random.choice([0.5, 0.9, 0.99]) for _ in source])
    chance = np.column_stack([shares, 1 - shares]).ravel()
    mdp = Mdp.of(count, source, 0.0 * source, np.arange(len(source)).repeat(2), target, chance)
    solver = MdpSolver(mdp, Objective(False), TieredRunner(), Limits())
    best = solver.solve(lambda _: Figures.final(count))
    solver.shorten(best)
    # The policy attains the figures, and no choice improves on them.
    probability, steps, _ = solver.achieved(best.policies[0])
    assert np.array(best.figures)[:2] == pytest.approx(np.array([probability, steps]), rel=1e-7)
    options = mdp.backed_up(best.figures, 1)
    assert (options.probability <= probability[source] + 1e-10).all()
    tied = options.probability >= probability[source] - 1e-13
    assert (options.steps[tied] >= steps[source][tied] * (1 - 1e-8)).all()
