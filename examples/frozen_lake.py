"""Logs slippery FrozenLake, learns its rules, and compares them with its true table.

Needs the extra: pip install '.[gymnasium]'
"""

from collections import Counter

import gymnasium

import ruledsl
from ruledsl.integrations.gymnasium import Recorder

MOVES = ["left", "down", "right", "up"]
STEPS = 50_000

lake = gymnasium.make("FrozenLake-v1", is_slippery=True)
env = Recorder(lake, describe=lambda cell: [f"Cell = {cell}"], actions=MOVES)
env.action_space.seed(0)
env.reset(seed=0)
for _ in range(STEPS):
    _, _, terminated, truncated, _ = env.step(env.action_space.sample())
    if terminated or truncated:
        env.reset()

rules = ruledsl.learn(env.steps)
print(rules)

# An episode ends in a hole or at the goal, so the log has no step from those cells.
tried = Counter((step["state"][0], step["action"]) for step in env.steps)
errors = {}
for state, move in tried:
    cell = int(state.removeprefix("Cell = "))
    difference = Counter(rules.predict(move, given=state).marginals)
    for probability, following, _, _ in lake.unwrapped.P[cell][MOVES.index(move)]:
        difference[f"Cell = {following}"] -= probability
    errors[state, move] = sum(map(abs, difference.values())) / 2

worst = max(errors, key=errors.get)
print(f"\nDistance from the true table, over {len(errors)} pairs of a cell and a move:")
print(f"mean {sum(errors.values()) / len(errors):.3f}")
print(f"worst {errors[worst]:.3f}, for {worst[1]} from {worst[0]}, logged {tried[worst]} times")
