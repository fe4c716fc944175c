"""Logs random steps in three Gymnasium worlds, learns their rules, plans, and plays the policies.

Needs the extra: pip install '.[gymnasium]'
"""

from statistics import mean

import gymnasium

import ruledsl
from ruledsl.integrations.gymnasium import Recorder, play

STEPS = 30_000
EPISODES = 1_000


def learn(env, **names):
    """The rules of an environment, with its rewards and its endings, from random steps."""
    log = Recorder(env, **names)
    log.action_space.seed(0)
    log.reset(seed=0)
    for _ in range(STEPS):
        _, _, terminated, truncated, _ = log.step(log.action_space.sample())
        if terminated or truncated:
            log.reset()
    return ruledsl.learn(log.steps)


def mean_return(rules, env, horizon=None, **names):
    """Plans from the environment's first state, and follows the policy there."""
    first, _ = env.reset(seed=0)
    policy = rules.plan(given=names["describe"](first), horizon=horizon)
    return mean(play(policy, env, EPISODES, seed=0, **names))


def taxi():
    env = gymnasium.make(next(name for name in gymnasium.registry if name.startswith("Taxi")))

    def describe(observation):
        row, col, passenger, destination = env.unwrapped.decode(observation)
        places = [f"passenger = {passenger}", f"destination = {destination}"]
        return [f"row = {row}", f"col = {col}", *places]

    actions = ["south", "north", "east", "west", "pickup", "dropoff"]
    names = {"describe": describe, "actions": actions}
    rules = learn(env, **names)
    print(rules, end="\n\n")
    return mean_return(rules, env, **names)


def cliff_walking():
    env = gymnasium.make(next(n for n in gymnasium.registry if n.startswith("CliffWalking-")))
    names = {"describe": grid(12), "actions": ["up", "right", "down", "left"]}
    return mean_return(learn(env, **names), env, **names)


def frozen_lake():
    """Learns on the small lake and plays on the large one. Each map's holes are facts."""
    moves = ["left", "down", "right", "up"]
    small, large = gymnasium.make("FrozenLake-v1"), gymnasium.make("FrozenLake8x8-v1")
    learned = learn(small, describe=grid(4, lake_map(small)), actions=moves)
    rules = ruledsl.parse(learned.to_text().replace("0..3", "0..7"))
    return mean_return(rules, large, 200, describe=grid(8, lake_map(large)), actions=moves)


def grid(width, facts=()):
    return lambda cell: [f"row = {cell // width}", f"col = {cell % width}", *facts]


def lake_map(env):
    kinds = {b"H": "Hole", b"G": "Goal"}
    return [
        f"{kinds[tile]}({row}, {col})"
        for row, tiles in enumerate(env.unwrapped.desc.tolist())
        for col, tile in enumerate(tiles)
        if tile in kinds
    ]


if __name__ == "__main__":
    for world in (taxi, cliff_walking, frozen_lake):
        print(f"{world.__name__}: a mean return of {world():.2f} in {EPISODES:,} episodes")
