"""Simulation beside PDDLGym, on its own blocks and tireworld domains; and exact prediction."""

import json
import subprocess
import tempfile
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

import ruledsl
from benchmarks import harness
from ruledsl.integrations.gymnasium import RuleEnv

EPISODES, STEPS = 1000, 30
PEER_STEPS = 1500


def blocks(count):
    """Piles of three, with the goal of turning the first one over."""
    names = [f"b{number}" for number in range(count)]
    facts = ["(handempty robot)"]
    for number, name in enumerate(names):
        facts.append(f"(on {name} {names[number - 1]})" if number % 3 else f"(ontable {name})")
        facts += [f"(clear {name})"] * (number % 3 == 2 or number == count - 1)
        facts += [f"({action} {name})" for action in ("pickup", "putdown", "unstack")]
        facts += [f"(stack {name} {other})" for other in names if other != name]
    objects = " ".join(f"{name} - block" for name in names) + " robot - robot"
    return "blocks", objects, facts, ["on b0 b1", "on b1 b2"]


def tireworld(side):
    """A triangle of roads with a spare tire on every other row."""
    cells = [(row, column) for row in range(side) for column in range(side - row)]
    facts = ["(vehicle-at l0-0)", "(not-flattire)"]
    for row, column in cells:
        onward = {(row, column + 1), (row + 1, column), (row - 1, column + 1)}.intersection(cells)
        facts += [f"(road l{row}-{column} l{r}-{c})" for r, c in sorted(onward)]
        facts += [f"(spare-in l{row}-{column})"] * (row > 0)
        facts += [f"({action} l{row}-{column})" for action in ("movecar", "changetire")]
    objects = " ".join(f"l{row}-{column} - location" for row, column in cells)
    return "tireworld", objects, facts, [f"vehicle-at l0-{side - 1}"]


def pddl_folder():
    find = "import importlib.util as u; print(u.find_spec('pddlgym').origin)"
    origin = subprocess.check_output([harness.PEER_PYTHON, "-c", find], text=True)
    return Path(origin.strip()).parent / "pddl"


def step_alone(env):
    """The seconds of one step, over a run of actions that mostly apply."""
    rng, actions = np.random.default_rng(0), []
    for _ in range(PEER_STEPS // STEPS):
        mask = env.reset(seed=0)[1]["action_mask"]
        actions.append([])
        for _ in range(STEPS):
            fitting = mask.nonzero()[0] if mask.any() and rng.random() < 0.6 else len(mask)
            actions[-1].append(rng.choice(fitting))
            mask = env.step(actions[-1][-1])[4]["action_mask"]

    def replay():
        for episode in actions:
            env.reset(seed=0)
            for action in episode:
                env.step(action)

    return harness.best_of(replay)[0] / PEER_STEPS


def beside_pddlgym(label, instance, alone):
    name, objects, facts, goals = instance
    with tempfile.TemporaryDirectory() as folder:
        domain, trace = pddl_folder() / f"{name}.pddl", Path(folder, "trace.jsonl")
        problem = Path(folder, "problems", "problem.pddl")
        problem.parent.mkdir()
        goal = " ".join(f"({goal})" for goal in goals)
        problem.write_text(
            f"(define (problem p) (:domain {name})\n(:objects {objects})\n"
            f"(:init {' '.join(facts)})\n(:goal (and {goal})))"
        )
        kb = ruledsl.import_model(domain, problem)
        trace.write_text("".join(islice(kb.simulate(STEPS, EPISODES).lines(), PEER_STEPS)))
        script = harness.PEERS / "pddlgym_speed.py"
        done = harness.run(harness.PEER_PYTHON, script, domain, problem.parent, trace, repeats=1)
    peer = json.loads(done.stdout.splitlines()[-1])
    assert peer["agreed"] == 1, "PDDLGym rules out a step that was sampled"

    steps = EPISODES * STEPS
    seconds, _ = harness.best_of(lambda: sum(1 for _ in kb.simulate(STEPS, EPISODES).lines()))
    note = f"({steps / seconds:,.0f} against {1 / peer['bare']:,.0f} steps a second)"
    harness.compare(f"{label}, 1,000 episodes", seconds, "PDDLGym", peer["bare"] * steps, 5, note)

    atoms = (goal.split() for goal in goals)
    env = RuleEnv(kb, " & ".join(f"{name}({', '.join(args)})" for name, *args in atoms))
    seconds, job = step_alone(env), f"{label}, one environment"
    if alone == "small":
        figures = f"{1000 * seconds:.3f} ms a step, PDDLGym {1000 * peer['stepped']:.3f} ms"
        harness.report(job, f"{figures} (target 0.3 ms)", seconds <= 3e-4)
    else:
        harness.compare(job, seconds, "PDDLGym", peer["stepped"], 2)


def timed(label, text, actions, expected, **settings):
    """`expected` has some marginals, worked out by hand."""
    kb = ruledsl.parse(text)
    seconds, found = harness.best_of(partial(kb.predict, actions, **settings))
    assert all(abs(found.marginals[key] - value) < 1e-9 for key, value in expected.items())
    harness.report(label, f"{seconds:.3g} s")


def prediction():
    def each(fact, count=10_000):
        return "".join(fact.format(f"m{number}") + "\n" for number in range(count))

    fails = "forall x. {}Up(x) -a,0.1-> ~Up(x)\n"
    timed("10,000 independent effects", fails.format("") + each("Up({})"), "a", {"Up(m1)": 0.9})
    shared = fails.format("Storm & ") + "0.5: Storm\n" + each("0.8: Up({})")
    timed("10,000 effects of one cause", shared, "a", {"Up(m1)": 0.76})
    causes = "forall x. Cause(x) -a,0.0002-> Effect\n" + each("0.5: Cause({})")
    timed("10,000 causes of one effect", causes, "a", {"Effect": 1 - 0.9999**10_000})
    machines = fails.format("") + "forall x. -a,0.3-> Up(x)\n" + each("Up({})", 1000)
    timed("1,000 machines, 20 steps", machines, ["a"] * 20, {"Up(m1)": 0.75 + 0.25 * 0.6**20})


def changing_facts():
    kb = ruledsl.load(Path(__file__).parents[1] / "examples" / "blocks.rules")
    steps = [step for step in kb.simulate(200, seed=1) if step["state"] != step["next"]]
    seconds, _ = harness.best_of(
        lambda: [kb.given(step["state"]).predict(step["action"]) for step in steps]
    )
    each = 1000 * seconds / len(steps)
    harness.report("given and predict in a loop", f"{each:.2f} ms a call (target 1)", each <= 1)


if __name__ == "__main__":
    harness.main(
        {
            "blocks-small": partial(beside_pddlgym, "5 blocks", blocks(5), "small"),
            "blocks-large": partial(beside_pddlgym, "20 blocks", blocks(20), "large"),
            "tireworld-small": partial(beside_pddlgym, "6 locations", tireworld(3), "small"),
            "tireworld-medium": partial(beside_pddlgym, "21 locations", tireworld(6), "large"),
            "tireworld-large": partial(beside_pddlgym, "78 locations", tireworld(12), "large"),
            "prediction": prediction,
            "changing-facts": changing_facts,
        }
    )
