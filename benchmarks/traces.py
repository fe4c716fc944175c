"""Learning action rules: error on larger worlds, time, growth, noise and other domains."""

import json
import tempfile
from pathlib import Path

import ruledsl
from benchmarks import grids, gym_logs
from benchmarks.domains import DOMAINS, corrupted, crowded, pure_noise, shipped
from benchmarks.harness import best_of, main, report

# The greatest error, and the seconds allowed: a tenth of what the fastest peer took.
TARGETS = {
    "tireworld": (0.005, 0.9),
    "blocks": (0.001, 0.32),
    "explodingblocks": (0.005, 5),
    "sysadmin": (0.14, 5),
    "crossingtraffic": (0.1, 5),
    "tamarisk": (0.25, 5),
}
SIZES = {"logistics": 14, "epidemic": 36, "navigation": 36, "traffic": 34, "keys": 24}


def error(rules, test):
    """The mean over steps of the summed distance of each atom's probability from the truth."""

    def unspaced(chances):
        return {atom.replace(" ", ""): p for atom, p in chances.items() if atom not in items}

    items = {item.name for item in rules.program.items}
    total = 0
    for step, prediction in zip(test, rules.predict_trace(test), strict=True):
        predicted = unspaced(prediction.marginals)
        truth = unspaced(dict.fromkeys(step["state"], 1) | step["truth"])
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
        train, test, _ = shipped(domain)
        seconds, rules = timed(train)
        missed = error(rules, test)
        report(f"{domain}: error", f"{missed:.4f} (target {most})", missed <= most)
        report(f"{domain}: time", f"{seconds:.2f} s (target {allowed} s)", seconds <= allowed)


def wander(domain, steps):
    """A fresh log of any length, simulated from learned rules and the logged first states."""
    train = shipped(domain).train
    rules = ruledsl.learn(train)
    firsts = list({step["episode"]: step["state"] for step in reversed(train)}.values())[:20]
    for number, state in enumerate(firsts):
        episodes = steps // len(firsts) // 25
        for step in rules.given(state).simulate(25, episodes=episodes, seed=number):
            yield {**step, "episode": number * episodes + step["episode"]}


def natural():
    """Gymnasium's worlds as people log them. A log-likelihood of 0 means no wrong transition."""
    lakes = gym_logs.relational_lake, gym_logs.large_relational_lake
    for make in (gym_logs.taxi, gym_logs.cliff, *lakes):
        steps = make()
        seconds, rules = timed(steps, 1)
        score, count = rules.score(steps), len(rules.program.action_rules)
        figures = f"{count} rules, log-likelihood {score.log_likelihood:.3f}, {seconds:.1f} s"
        report(make.__name__, figures, not score.impossible and count <= 40 and seconds <= 5)
    for count in (20, 200):
        seconds, _ = timed(gym_logs.unnamed_towers(count), 1, match_objects=True)
        report(f"{count} unnamed blocks", f"{seconds:.1f} s for 300 steps")


def larger():
    """Logs of 5,000 steps among a few dozen objects."""
    logs = {name: list(crowded(name, size)) for name, size in SIZES.items()}
    logs |= {f"{name}-grid": list(grids.log(name, [6], 5000)) for name in grids.WORLDS}
    for name, steps in logs.items():
        seconds, _ = timed(steps, 1)
        report(f"{name}: time", f"{seconds:.1f} s (target 5 s)", seconds <= 5)


def growth():
    for domain in ("explodingblocks", "sysadmin"):
        steps = list(wander(domain, 100_000))
        small, _ = timed([step for step in steps if step["episode"] % 10 == 0], 1)
        large, _ = timed(steps, 1)
        figures = f"{small:.1f} s for 10,000 steps, {large:.1f} s for 100,000"
        report(f"{domain}: growth", figures, large <= 12 * small)


def noise():
    def is_plain(seed):
        rules = ruledsl.learn(pure_noise(seed).train).program.action_rules
        return all(not (r.conditions or r.action) and len(r.effects) == 1 for r in rules)

    plain = sum(map(is_plain, range(100)))
    report("pure noise", f"only base rates in {plain} of 100 seeds (target 95)", plain >= 95)
    for domain in ("tireworld", "blocks", "explodingblocks", "sysadmin"):
        train, test, _ = shipped(domain)
        report(f"{domain}: 1% corrupted", summary(*timed(list(corrupted(train)), 1), test))


def domains():
    """The error sees one atom at a time. The log-likelihood also sees which change together."""
    for name, make in DOMAINS.items():
        train, test, options = make()
        seconds, rules = timed(train, 1, **options)
        score = rules.score(test)
        fit = f"log-likelihood {score.log_likelihood:.3f}, {score.impossible} impossible steps"
        report(name, f"{summary(seconds, rules, test)}, {fit}")


if __name__ == "__main__":
    main({job.__name__: job for job in (targets, natural, larger, growth, noise, domains)})
