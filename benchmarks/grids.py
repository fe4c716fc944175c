"""Spreading processes on grids with a four-place neighbour relation, logged with their truth.

They follow the Wildfire and Game of Life domains of the International Probabilistic Planning
Competitions (RDDL by Zhenyu Yu and by Scott Sanner).
"""

import math
import random
from itertools import product

EPISODE = 20


def wildfire(cell, state, neighbours, action):
    """Each changing atom of the cell, with its chance of holding next."""
    burning, spent, target = ((name, cell) in state for name in ("burning", "spent", "TARGET"))
    flames = sum(("burning", other) in state for other in neighbours)
    catching = 0 if spent or (target and not flames) else 1 / (1 + math.exp(4.5 - flames))
    yield "burning", 0 if action == ("put-out", cell) else 1 if burning else catching
    yield "spent", spent or burning or (action == ("cut-out", cell) and not target)


def life(cell, state, neighbours, action):
    crowd = sum(("alive", other) in state for other in neighbours)
    lives = crowd == 3 or (crowd == 2 and ("alive", cell) in state) or action == ("set", cell)
    yield "alive", 0.95 if lives else 0.05


WORLDS = {
    "wildfire": (wildfire, ("put-out", "cut-out", "noop"), {"burning": 0.15, "TARGET": 0.25}),
    "life": (life, ("set", "noop"), {"alive": 0.4}),
}


def text(name, *cells):
    return f"{name}({','.join(f'x{x},y{y}' for x, y in cells)})"


def log(world, sides, steps, seed=0):
    law, actions, starts = WORLDS[world]
    rng = random.Random(seed)
    for step in range(steps):
        if step % EPISODE == 0:
            side = rng.choice(sides)
            cells = list(product(range(side), repeat=2))
            near = {c: [o for o in cells if 0 < math.dist(c, o) < 1.5] for c in cells}
            fixed = [f"{axis}_pos({axis}{n})" for axis in "xy" for n in range(side)]
            fixed += [text("NEIGHBOR", cell, other) for cell in cells for other in near[cell]]
            state = {(n, c) for n, share in starts.items() for c in cells if rng.random() < share}
        action = rng.choice(actions), rng.choice(cells)
        chances = {(n, c): float(p) for c in cells for n, p in law(c, state, near[c], action)}
        following = {atom for atom, chance in chances.items() if rng.random() < chance}
        following |= state - set(chances)
        yield {
            "episode": step // EPISODE,
            "state": fixed + sorted(text(*atom) for atom in state),
            "action": "noop" if action[0] == "noop" else text(*action),
            "next": fixed + sorted(text(*atom) for atom in following),
            "truth": {text(*atom): p for atom, p in chances.items() if p != (atom in state)},
        }
        state = following
