"""Logs of random steps in Gymnasium's toy worlds, and of towers whose blocks have no names."""

import random

import gymnasium

from ruledsl.integrations.gymnasium import Recorder

TAXI = next(name for name in gymnasium.registry if name.startswith("Taxi"))
TAXI_ACTIONS = ["south", "north", "east", "west", "pickup", "dropoff"]


def wander(name, steps, **naming):
    env = Recorder(gymnasium.make(name), **naming)
    env.action_space.seed(0)
    env.reset(seed=0)
    for _ in range(steps):
        if any(env.step(env.action_space.sample())[2:4]):
            env.reset()
    return env.steps


def taxi_state(state):
    values = state // 100, state // 20 % 5, state // 4 % 5, state % 4
    names = "row", "col", "passenger", "destination"
    return [f"{name} = {value}" for name, value in zip(names, values, strict=True)]


def taxi(steps=30_000):
    return wander(TAXI, steps, describe=taxi_state, actions=TAXI_ACTIONS)


def cliff(steps=30_000):
    def describe(cell):
        return [f"row = {cell // 12}", f"col = {cell % 12}"]

    moves = ["up", "right", "down", "left"]
    return wander("CliffWalking-v1", steps, describe=describe, actions=moves)


def relational_lake(steps=5000, name="FrozenLake-v1"):
    lake = gymnasium.make(name).unwrapped.desc
    side, cells = len(lake), range(lake.size)
    facts = [f"East(c{i}, c{i + 1})" for i in cells if i % side < side - 1]
    facts += [f"South(c{i}, c{i + side})" for i in cells[:-side]]
    facts += [f"Hole(c{i})" for i in cells if lake.flat[i] == b"H"]
    moves = ["left", "down", "right", "up"]
    return wander(name, steps, describe=lambda c: [f"At(c{c})", *facts], actions=moves)


def large_relational_lake():
    return relational_lake(name="FrozenLake8x8-v1")


def unnamed_towers(count, steps=300):
    """Blocks are stacked and put down. Every frame names them afresh."""
    draw, blocks = random.Random(0), range(count)
    under = dict.fromkeys(blocks)

    def clear():
        return sorted(set(blocks) - set(under.values()))

    def frame():
        names = [f"o{number}" for number in draw.sample(blocks, count)]
        atoms = [f"On({names[b]}, {names[u]})" for b, u in under.items() if u is not None]
        atoms += [f"Table({names[b]})" for b, u in under.items() if u is None]
        atoms += [f"Clear({names[b]})" for b in clear()]
        return names, atoms + [f"Red({name})" for name in names[::3]]

    log = []
    for _ in range(count + steps):
        (names, state), (top, other) = frame(), draw.sample(clear(), 2)
        action = f"stack({names[top]}, {names[other]})"
        if under[top] is not None:
            action, other = f"down({names[top]})", None
        under[top] = other
        log.append({"state": state, "action": action, "next": frame()[1]})
    return log[count:]
