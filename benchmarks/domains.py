"""Domains for the trace learner: a training log, and a test log with true probabilities.

A test step's `truth` has the probability that each atom holds next, where that is not its
present value.
"""

import gzip
import json
import random
import re
import subprocess
import tempfile
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import ruledsl
from benchmarks import grids
from benchmarks.harness import DATA, PEER_PYTHON, PEERS, ROOT

STEPS = 2000
TEST_STEPS = 300
EPISODE = 25


class Domain(NamedTuple):
    train: list
    test: list
    options: dict


def read(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        return [json.loads(line) for line in file]


def shipped(name):
    """A log from another simulator, in benchmarks/data/traces."""
    train, test = (read(DATA / "traces" / f"{name}.{k}.jsonl.gz") for k in ("train", "test"))
    return Domain(train[:STEPS], test, {})


def pddlgym(name):
    with tempfile.TemporaryDirectory() as folder:
        command = [PEER_PYTHON, PEERS / "pddlgym_log.py", name, folder]
        subprocess.run(command, check=True, capture_output=True)
        return Domain(*(read(Path(folder, f"{name}.{k}.jsonl")) for k in ("train", "test")), {})


def grid(name):
    train, test = grids.log(name, [3, 4], STEPS), grids.log(name, [6], TEST_STEPS, seed=1)
    return Domain(list(train), list(test), {})


def simulated(path, facts=None, steps=STEPS, **options):
    """Logs of a rule file. `facts(size, rng)` draws first states, larger ones for the test."""
    model = ruledsl.load(path)
    items = {item.name for item in model.program.items}

    def log(steps, sizes, seed):
        rng = random.Random(seed)
        for episode in range(steps // EPISODE):
            given = list(facts(rng.choice(sizes), rng)) if facts else []
            for step in model.simulate(EPISODE, given=given, seed=rng.randrange(2**31)):
                frames = {k: [a for a in step[k] if a not in items] for k in ("state", "next")}
                yield step | frames | {"episode": episode}

    test = list(log(TEST_STEPS, [10, 12], seed=1))
    for step, prediction in zip(test, model.predict_trace(test), strict=True):
        visible = {atom: p for atom, p in prediction.marginals.items() if atom not in items}
        chances = dict.fromkeys(step["state"], 0) | visible
        step["truth"] = {atom: p for atom, p in chances.items() if p != (atom in step["state"])}
    return Domain(list(log(steps, [4, 5, 6], seed=0)), test, options)


def example(name, **settings):
    return simulated(ROOT / "examples" / "learning" / f"{name}.rules", **settings)


def world(name):
    return simulated(DATA / "worlds" / f"{name}.rules", **WORLDS[name])


def crowded(name, size, episodes=100):
    """Episodes of 50 steps in one of the worlds, at this size."""
    model, rng = ruledsl.load(DATA / "worlds" / f"{name}.rules"), random.Random(0)
    for episode in range(episodes):
        given = list(WORLDS[name]["facts"](size, rng))
        for step in model.simulate(50, given=given, seed=rng.randrange(2**31)):
            yield step | {"episode": episode}


def pure_noise(seed=0):
    """Every frame is drawn afresh, so only base rates are true."""
    rng, names, rate = random.Random(seed), "ABCDEFGH", 0.4
    frames = [[name for name in names if rng.random() < rate] for _ in range(1001 + TEST_STEPS)]
    steps = [{"state": a, "action": rng.choice("abc"), "next": b} for a, b in pairwise(frames)]
    truth = {"truth": dict.fromkeys(names, rate)}
    return Domain(steps[:1000], [step | truth for step in steps[1000:]], {})


def corrupted(steps, rate=0.01, seed=0):
    """Each frame loses that share of its atoms, and gains as many that hold somewhere else."""
    rng = random.Random(seed)
    atoms = sorted({atom for step in steps for atom in step["state"]})

    def seen(frame):
        added = [rng.choice(atoms) for _ in frame if rng.random() < rate]
        return [atom for atom in frame if rng.random() >= rate] + added

    last = {"episode": None}
    for step in steps:
        state = last["next"] if last["episode"] == step["episode"] else seen(step["state"])
        yield (last := {**step, "state": state, "next": seen(step["next"])})


def noisy(name):
    domain = DOMAINS[name]()
    return domain._replace(train=list(corrupted(domain.train)))


def anonymous(name, steps=400):
    """The domain with the objects of every training frame renamed at random."""
    domain, rng = DOMAINS[name](), random.Random(0)
    argument = re.compile(r"[\w-]+(?=[,)])")

    def renamed(texts):
        objects = sorted({name for text in texts for name in argument.findall(text)})
        names = dict(zip(objects, rng.sample(range(100), len(objects)), strict=True))
        return [argument.sub(lambda found: f"u{names[found[0]]}", text) for text in texts]

    train = []
    for step in domain.train[:steps]:
        action, *state = renamed([step["action"], *step["state"]])
        frames = {"state": sorted(state), "next": sorted(renamed(step["next"]))}
        train.append({"episode": step["episode"], "action": action, **frames})
    return Domain(train, domain.test, {"match_objects": True})


def short(name, steps=300):
    domain = DOMAINS[name]()
    return domain._replace(train=domain.train[:steps])


def _objects(prefix, count):
    return [f"{prefix}{number}" for number in range(count)]


def _each(name, objects):
    return [f"{name}({member})" for member in objects]


def _half(name, objects, rng):
    return _each(name, rng.sample(objects, len(objects) // 2))


def _ring(name, objects):
    return [f"{name}({a}, {b})" for a, b in pairwise([*objects, objects[0]])]


def _network(name, objects, rng):
    """A ring with as many links again, drawn at random."""
    links = (f"{name}({', '.join(rng.sample(objects, 2))})" for _ in objects)
    return list(dict.fromkeys([*_ring(name, objects), *links]))


def _logistics(size, rng):
    cities, trucks, parcels = _objects("c", size), _objects("t", size // 2), _objects("p", size)
    yield from _each("City", cities) + _each("Truck", trucks) + _each("Parcel", parcels)
    yield from _network("Road", cities, rng) + _half("Fragile", parcels, rng)
    yield from (f"At({truck}, {rng.choice(cities)})" for truck in trucks)
    yield from (f"Lies({parcel}, {rng.choice(cities)})" for parcel in parcels)


def _epidemic(size, rng):
    people = _objects("p", size)
    return _each("Person", people) + _network("Knows", people, rng) + _half("Ill", people, rng)


def _advising(size, rng):
    courses = _objects("c", size)
    yield from _each("Course", courses)
    for place, course in enumerate(courses):
        earlier = rng.sample(courses[:place], min(place, rng.randint(1, 3)))
        yield from (f"Needs({course}, {other})" for other in earlier)


def _navigation(size, rng):
    cells = _objects("c", size)
    return ["Home(c0)", "At(c0)", *_ring("Next", cells), *_half("Risky", cells[1:], rng)]


def _traffic(size, rng):
    cells = _objects("c", size + 2)
    return _ring("Next", cells) + _half("Car", cells, rng) + _half("Signal", cells, rng)


def _tanks(size, rng):
    return [f"Tank({tank}) & Level({tank}) = {rng.randint(0, 4)}" for tank in _objects("t", size)]


def _freight(size, rng):
    return [f"Weight({crate}) = {rng.uniform(10, 90):.1f}" for crate in _objects("c", size)]


def _nodes(size, rng):
    nodes = _objects("n", size)
    return _each("Node", nodes) + _ring("Next", rng.sample(nodes, size))


def _keys(size, rng):
    rooms = _objects("r", size)
    yield from ["Room = r0", *_network("Road", rooms, rng)]
    for key in _objects("k", size // 2):
        yield f"Lies({key}, {rng.choice(rooms)}) & Opens({key}, {rng.choice(rooms)})"


WORLDS = {
    "logistics": {"facts": _logistics},
    "epidemic": {"facts": _epidemic},
    "advising": {"facts": _advising},
    "navigation": {"facts": _navigation},
    "traffic": {"facts": _traffic},
    "tanks": {"facts": _tanks},
    "freight": {"facts": _freight},
    "relay": {"facts": _nodes, "history": 1},
    "keys": {"facts": _keys},
    "alarms": {"facts": _nodes},
    "switchboard": {},
    "coffee": {},
    "factory": {},
    "parity": {},
    "inventory": {},
    "weather": {},
    "modem": {"steps": 4000},
}
SHIPPED = ("tireworld", "blocks", "explodingblocks", "sysadmin", "crossingtraffic", "tamarisk")
PDDLGYM = "river ferry gripper hanoi elevator depot searchandrescue_level1 slidetile sokoban"
EXAMPLES = ("boxes", "dependent", "fixation", "lamps", "overlap", "wildfire")

DOMAINS = {
    **{name: partial(shipped, name) for name in SHIPPED},
    **{name: partial(pddlgym, name) for name in PDDLGYM.split()},
    **{f"{name}-grid": partial(grid, name) for name in grids.WORLDS},
    **{name: partial(example, name) for name in EXAMPLES},
    "echo": partial(example, "echo", history=2),
    "car": partial(example, "car", steps=6000),
    **{name: partial(world, name) for name in WORLDS},
    "pure-noise": pure_noise,
    **{f"{n}-noisy": partial(noisy, n) for n in ("tireworld", "blocks", "logistics", "coffee")},
    **{f"{n}-anonymous": partial(anonymous, n) for n in ("blocks", "boxes")},
    **{f"{n}-short": partial(short, n) for n in ("explodingblocks", "logistics", "factory")},
}
