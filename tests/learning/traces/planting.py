"""Logging a known model, and comparing what two models predict."""

import gzip
import json
from pathlib import Path

import ruledsl
from ruledsl.dynamics.likelihood.replay import Replay
from ruledsl.files.traces import read_trace
from ruledsl.syntax.tree import ActionRule

ROOT = Path(__file__).parents[3]


def example(name):
    return ruledsl.load(ROOT / "examples" / "learning" / f"{name}.rules")


def shipped(domain, part):
    with gzip.open(ROOT / "benchmarks" / "data" / "traces" / f"{domain}.{part}.jsonl.gz") as file:
        return [json.loads(line) for line in file]


def log(model, steps=2000, seed=1, episode=50):
    """Items are hidden, as they would be in a real log."""
    hidden = {item.name for item in model.program.items}
    return [
        step | {key: [a for a in step[key] if a not in hidden] for key in ("state", "next")}
        for step in model.simulate(episode, episodes=steps // episode, seed=seed)
    ]


def chances(model, steps):
    replay = Replay(model.program, read_trace(steps))
    rows = zip(*(column.tolist() for column in replay.forecast()), strict=True)
    return {
        (step, str(replay.literal(atom, value))): chance
        for step, atom, value, chance, _, hidden in rows
        if chance and not hidden
    }


def distance(learned, planted, steps=None):
    """The mean difference in probability, over the changes that either thinks possible."""
    steps = steps or log(planted, 300, seed=2)
    ours, theirs = chances(learned, steps), chances(planted, steps)
    changes = {*ours, *theirs}
    return sum(abs(ours.get(c, 0) - theirs.get(c, 0)) for c in changes) / len(changes)


def recovered(planted, steps=2000, within=0.03, **options):
    """The rules learned from a log of the model, which must predict as it does and pass lint."""
    planted = ruledsl.parse(planted) if isinstance(planted, str) else planted
    learned = ruledsl.learn(log(planted, steps), **options)
    assert distance(learned, planted) < within, learned
    assert not learned.lint(), learned.lint()
    return learned


def shapes(model):
    """Each rule without its probabilities, and with its parts in a fixed order."""

    def joined(parts):
        return " & ".join(sorted(map(str, parts)))

    written = (s for s in model.statements if isinstance(s, ActionRule))
    return {
        f"{joined(rule.conditions)} -{rule.action or '*'}-> ".lstrip()
        + " | ".join(sorted(joined(outcome.effects) for outcome in rule.outcomes))
        for rule in written
    }
