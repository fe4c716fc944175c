"""`plan` on competition problems, as whole commands, beside the recorded figures of its peers."""

import json
import sys
import tempfile
from math import isclose
from pathlib import Path

import ruledsl
from benchmarks import harness

PLANS = harness.DATA / "plans"

# The probability, the steps, and a peer with its CPU seconds. The job `storm` measures Storm again.
# LRTDP is scikit-decide 1.1.1's, where Storm cannot finish. Only Storm confirms answers.
KNOWN = {
    "climber/p01": (1, 2, "Storm", 0.19),
    "river/p01": (0.65, None, "Storm", 0.16),
    "triangle-tireworld/p01": (1, 5.5, "Storm", 0.18),
    "exploding-blocksworld/p01": (0.9, None, "Storm", 0.53),
    "triangle-tireworld/p04": (1, 23.5, "Storm", 3.09),
    "elevators/p15": (1, 71.375, "Storm", 22.9),
    "tireworld/p15": (0.936, None, "LRTDP", 1.93),
    "exploding-blocksworld/p07": (1, 12, "LRTDP", 2.34),
    "zenotravel/p02": (1, 80, None, None),
    "blocksworld/p06": (1, None, None, None),
}


def files(name):
    return PLANS / name.partition("/")[0] / "domain.pddl", PLANS / f"{name}.pddl"


def plan(domain, problem, repeats=1):
    with tempfile.TemporaryDirectory() as scratch:
        ruledsl.import_model(domain, problem).save(path := Path(scratch, "problem.rules"))
        done = harness.run(harness.RULEDSL, "plan", path, "--json", repeats=repeats)
    answer = json.loads(done.stdout)
    figures = ", ".join(f"{key} {value}" for key, value in answer.items() if value is not None)
    return done, answer, f"{done.peak_mb:.0f} MB; {figures}"


def known():
    for name, (probability, steps, peer, peer_seconds) in KNOWN.items():
        done, answer, note = plan(*files(name), repeats=2)
        right = isclose(answer["probability"], probability, abs_tol=1e-6)
        right &= steps is None or isclose(answer["steps"], steps, abs_tol=1e-6)
        if not right:
            sys.exit(f"{name}: {answer}")
        if peer and peer_seconds > 1:
            harness.compare(name, done.seconds, peer, peer_seconds, 2, note)
        else:
            most = 0.4 if peer and peer_seconds < 0.2 else 10
            harness.report(name, f"{done.seconds:.3g} s, {note}", done.seconds <= most)


def triangle_problem(size):
    """Little and Thiébaux's triangle tireworld, whose shortest roads have no spare tyres."""
    side, facts = 2 * size + 1, []
    for row in range(1, side + 1):
        for col in range(1, side + 2 - row):
            here, below, beside = f"l-{row}-{col}", f"l-{row + 1}-{col}", f"l-{row}-{col + 1}"
            inner = col < side + 1 - row
            if inner and row % 2:
                facts.append(f"(road {here} {beside})")
            if inner and (row % 2 or col % 2):
                facts += f"(road {here} {below})", f"(road {below} {beside})"
            if row % 2 == 0 or (row > 1 and (col == 1 or not inner)):
                facts.append(f"(spare-in {here})")
    places = " ".join(f"l-{row + 1}-{col + 1}" for row in range(side) for col in range(side))
    return (
        f"(define (problem triangle) (:domain triangle-tire) (:objects {places} - location)"
        f" (:init (vehicle-at l-1-1) (not-flattire) {' '.join(facts)})"
        f" (:goal (vehicle-at l-1-{side})))"
    )


def triangle():
    with tempfile.TemporaryDirectory() as scratch:
        (problem := Path(scratch, "p100.pddl")).write_text(triangle_problem(100))
        done, answer, note = plan(PLANS / "triangle-tireworld" / "domain.pddl", problem)
    met = answer["optimal"] and isclose(answer["steps"], 599.5) and done.seconds <= 20
    harness.report("triangle tireworld 100", f"{done.seconds:.3g} s, {note}", met)


def exploding():
    done, answer, note = plan(*files("exploding-blocksworld/p10"))
    met = answer["bound"] - answer["probability"] <= 0.01 and done.seconds <= 30
    harness.report("exploding-blocksworld/p10", f"{done.seconds:.3g} s, {note}", met)


def taxi():
    done = harness.run(sys.executable, harness.ROOT / "examples" / "taxi.py", repeats=1)
    for line, least in zip(done.stdout.splitlines()[-3:], (7.5, -13, 0.85), strict=True):
        world, _, figures = line.partition(": ")
        harness.report(world, figures, float(figures.split()[4]) >= least)


def storm():
    for name in (name for name, (_, _, peer, _) in KNOWN.items() if peer == "Storm"):
        script = harness.PEERS / "plan_storm.py"
        done = harness.run(harness.PEER_PYTHON, script, *files(name), repeats=1)
        harness.report(f"Storm on {name}", f"{done.cpu_seconds:.3g} s, {done.stdout.strip()}")


if __name__ == "__main__":
    harness.main({job.__name__: job for job in (known, triangle, exploding, taxi, storm)})
