"""Imported ProbLog programs beside ProbLog itself, on seeded random programs."""

import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import ruledsl
from benchmarks import harness
from benchmarks.harness import PEER_PYTHON, PEERS

COUNT = 300
OBJECTS = ["ann", "bob", "cy"]


def program(seed):
    """Stratified clauses with recursion, negation, disjunctions, negated heads and evidence."""
    rng = random.Random(seed)
    objects = OBJECTS[: rng.choice([2, 2, 3])]
    arities = [rng.choice([0, 1, 1, 1, 2]) for _ in range(rng.randint(3, 6))]
    strata = sorted(rng.randrange(3) for _ in arities)

    def atom(number, terms):
        arguments = ",".join(rng.choice(terms) for _ in range(arities[number]))
        return f"p{number}({arguments})" if arguments else f"p{number}"

    def chance(most=9):
        return f"0.{rng.randint(1, most)}::"

    lines = [f"thing({name})." for name in objects]
    for number, stratum in enumerate(strata):
        below = [n for n, other in enumerate(strata) if other < stratum]
        level = [n for n, other in enumerate(strata) if other == stratum]
        lines += [f"{chance()}{atom(number, objects)}." for _ in range(rng.randint(1, 2))]
        prevented = bool(below) and rng.random() < 0.2
        for _ in range(rng.randint(0, 2) + prevented):
            variables = rng.choice([[], ["X"], ["X"], ["X", "Y"]])
            terms = [*variables, *variables, rng.choice(objects)]
            body = [f"thing({name})" for name in variables]
            body += ["X \\= Y"] * (len(variables) == 2 and rng.random() < 0.5)
            # A predicate with a negated head must not lie on a cycle.
            readable = below if prevented else below + level
            body += [atom(rng.choice(readable), terms) for _ in range(rng.randint(1, 2))]
            if below and rng.random() < 0.4:
                body.append("\\+" + atom(rng.choice(below), [*terms, "_"]))
            if rng.random() < 0.15:
                body.append("({};{})".format(*(atom(rng.choice(readable), terms) for _ in "ab")))
            head = rng.choice(["", chance()]) + atom(number, terms)
            if prevented and rng.random() < 0.6:
                head = f"{chance()}\\+{atom(number, terms)}"
            elif rng.random() < 0.25:
                head = "; ".join(chance(4) + atom(number, terms) for _ in "ab")
            lines.append(f"{head} :- {', '.join(body)}.")
    for number in rng.sample(range(len(arities)), rng.randint(0, 2)):
        lines.append(f"evidence({atom(number, objects)},{rng.choice(['true', 'false'])}).")
    asked = (atom(number, objects) for number in range(len(arities)) for _ in "ab")
    return "\n".join([*lines, *(f"query({one})." for one in dict.fromkeys(asked))]) + "\n"


def gap(text, expected, folder):
    """The greatest difference from ProbLog's answers."""
    path = Path(folder, "model.pl")
    path.write_text(text)
    beliefs = ruledsl.import_model(path).infer(query=list(expected))
    return max(abs(end - p) for atom, p in expected.items() for end in beliefs[atom][1:3])


def agreement():
    texts = [program(seed) for seed in range(COUNT)]
    call = [PEER_PYTHON, PEERS / "problog_answers.py"]
    answers = json.loads(subprocess.check_output(call, input=json.dumps(texts), text=True))
    with tempfile.TemporaryDirectory() as folder:
        gaps = {
            seed: gap(texts[seed], expected, folder)
            for seed, expected in enumerate(answers)
            if expected  # ProbLog refuses impossible evidence
        }
    if wrong := [seed for seed, size in gaps.items() if size > 1e-6]:
        sys.exit(f"these seeds differ from ProbLog: {wrong}")
    harness.report(f"{len(gaps)} random programs", f"within {max(gaps.values()):.1g} of ProbLog")


if __name__ == "__main__":
    harness.main({"agreement": agreement})
