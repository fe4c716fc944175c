"""How many of PDDLGym's domains import, and agree with its simulator on every step of a walk."""

import json
import tempfile
from collections import Counter
from pathlib import Path

import ruledsl
from benchmarks import harness

TOLERANCE = 1e-9


def true_atoms(state, predicates):
    """As PDDLGym lists them: types are not atoms there."""
    atoms = state.replace(", ", ",").split(" & ")
    return frozenset(atom for atom in atoms if atom.partition("(")[0] in predicates)


def agrees(kb, step, first, predicates):
    given = [*step["state"], *(f"~{atom}" for atom in first.difference(step["state"]))]
    difference = Counter()
    for entry in kb.predict(do=step["action"], given=given, states=True).to_json()["states"]:
        difference[true_atoms(entry["state"], predicates)] += entry["probability"]
    for chance, atoms in step["next"]:
        difference[frozenset(atoms)] -= chance
    return all(abs(error) < TOLERANCE for error in difference.values())


def judge(line, counts):
    """What is wrong with one domain, if anything."""
    try:
        alone = ruledsl.import_model(line["domain"])
        kb = ruledsl.import_model(line["domain"], line["problem"])
    except ruledsl.RuleError as error:
        return f"refused: {error.diagnostics[0].message}"
    counts["imported"] += 1
    counts["clean"] += not alone.lint() and not kb.lint()
    if "failed" in line:
        return f"PDDLGym cannot run it: {line['failed']}"
    steps, predicates = line["steps"], line["predicates"]
    first = true_atoms(" & ".join(map(str, kb.program.facts)), predicates)
    wrong = [step["action"] for step in steps if not agrees(kb, step, first, predicates)]
    counts["run"] += 1
    counts["steps"] += len(steps)
    counts["changing"] += sum(any(s != step["state"] for _, s in step["next"]) for step in steps)
    if first != frozenset(steps[0]["state"]):
        return "the first state differs"
    counts["agreeing"] += not wrong
    return f"differs on {wrong[0]}" if wrong else ""


def walks(scratch):
    done = harness.run(harness.PEER_PYTHON, harness.PEERS / "pddlgym_steps.py", scratch, repeats=1)
    return [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]


def domains():
    counts = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        lines = walks(scratch)
        for line in lines:
            if trouble := judge(line, counts):
                harness.report(Path(line["domain"]).stem, trouble)
    total, run = len(lines), counts["run"]
    harness.report(
        "domains imported", f"{counts['imported']} of {total}", counts["imported"] == total
    )
    harness.report(
        "free of lint warnings", f"{counts['clean']} of {total}", counts["clean"] == total
    )
    walked = f"{counts['steps']:,} steps, {counts['changing']:,} of which change the state"
    agreeing = f"{counts['agreeing']} of the {run} that PDDLGym runs ({walked})"
    harness.report("same next states", agreeing, counts["agreeing"] == run)


if __name__ == "__main__":
    harness.main({"domains": domains})
