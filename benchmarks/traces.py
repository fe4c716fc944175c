"""Learning action rules: error on larger worlds, time, growth, noise and other domains."""

import gzip
import json
import random
import subprocess
import tempfile
from itertools import pairwise
from pathlib import Path

import ruledsl
from benchmarks import grids
from benchmarks.harness import DATA, PEER_PYTHON, PEERS, best_of, main, report

STEPS = 2000
# The greatest error, and the seconds allowed: a tenth of what the fastest peer took.
TARGETS = {
    "tireworld": (0.005, 0.9),
    "blocks": (0.001, 0.32),
    "explodingblocks": (0.005, 5),
    "sysadmin": (0.45, 5),
}
OTHERS = "river ferry gripper hanoi elevator depot searchandrescue_level1 slidetile sokoban"


def read(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        return [json.loads(line) for line in file]


def shipped(domain):
    """The training steps that the targets allow, and the test steps."""
    train, test = (read(DATA / "traces" / f"{domain}.{k}.jsonl.gz") for k in ("train", "test"))
    return train[:STEPS], test


def error(rules, test):
    """The mean over steps of the summed distance of each atom's chance from the truth."""
    apart = [{**step, "episode": number} for number, step in enumerate(test)]
    total = 0
    for step, prediction in zip(test, rules.predict_trace(apart), strict=True):
        predicted = {atom.replace(" ", ""): p for atom, p in prediction.marginals.items()}
        truth = dict.fromkeys(step["state"], 1) | step["truth"]
        total += sum(abs(predicted.get(a, 0) - truth.get(a, 0)) for a in {*predicted, *truth})
    return total / len(test)


def timed(steps, repeats=3, **options):
    """The seconds that learning from a file takes, reading it included, and the rules."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.jsonl")
        path.write_text("".join(json.dumps(step) + "\n" for step in steps))
        return best_of(lambda: ruledsl.learn(path, **options), repeats)


def summary(seconds, rules, test):
    count = len(rules.program.action_rules)
    return f"error {error(rules, test):.4f}, {count} rules, {seconds:.2f} s"


def targets():
    for domain, (most, allowed) in TARGETS.items():
        train, test = shipped(domain)
        seconds, rules = timed(train)
        missed = error(rules, test)
        report(f"{domain}: error", f"{missed:.4f} (target {most})", missed <= most)
        report(f"{domain}: time", f"{seconds:.2f} s (target {allowed} s)", seconds <= allowed)


def wander(domain, steps):
    """A fresh log of any length, simulated from learned rules and the logged first states."""
    train, _ = shipped(domain)
    rules = ruledsl.learn(train)
    firsts = list({step["episode"]: step["state"] for step in reversed(train)}.values())[:20]
    for number, state in enumerate(firsts):
        episodes = steps // len(firsts) // 25
        for step in rules.given(state).simulate(25, episodes=episodes, seed=number):
            yield {**step, "episode": number * episodes + step["episode"]}


def growth():
    for domain in ("explodingblocks", "sysadmin"):
        steps = list(wander(domain, 100_000))
        small, _ = timed([step for step in steps if step["episode"] % 10 == 0], 1)
        large, _ = timed(steps, 1)
        figures = f"{small:.1f} s for 10,000 steps, {large:.1f} s for 100,000"
        report(f"{domain}: growth", figures, large <= 12 * small)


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


def noise():
    def is_plain(seed):
        rng = random.Random(seed)
        frames = [[name for name in "ABCDEFGH" if rng.random() < 0.4] for _ in range(1001)]
        pairs = pairwise(frames)
        steps = [{"state": a, "action": rng.choice("abc"), "next": b} for a, b in pairs]
        rules = ruledsl.learn(steps).program.action_rules
        return all(not (r.conditions or r.action) and len(r.effects) == 1 for r in rules)

    plain = sum(map(is_plain, range(100)))
    report("pure noise", f"only base rates in {plain} of 100 seeds (target 95)", plain >= 95)
    for domain in TARGETS:
        train, test = shipped(domain)
        report(f"{domain}: 1% corrupted", summary(*timed(list(corrupted(train)), 1), test))


def spreading():
    for world in grids.WORLDS:
        train, test = list(grids.log(world, [3, 4], STEPS)), list(grids.log(world, [6], 300, 1))
        idle = error(ruledsl.parse("action noop, set(_, _), put-out(_, _), cut-out(_, _)"), test)
        report(world, f"{summary(*timed(train, 1), test)} (nothing changes: {idle:.2f})")


def pddlgym():
    with tempfile.TemporaryDirectory() as folder:
        for domain in OTHERS.split():
            command = [PEER_PYTHON, PEERS / "pddlgym_log.py", domain, folder]
            subprocess.run(command, check=True, capture_output=True)
            train, test = (read(Path(folder, f"{domain}.{k}.jsonl")) for k in ("train", "test"))
            report(domain, summary(*timed(train, 1), test))


if __name__ == "__main__":
    main({job.__name__: job for job in (targets, growth, noise, spreading, pddlgym)})
