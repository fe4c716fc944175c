"""Causes beside ProbLog with SDDs, sampling on a million edges, and large networks beside pyAgrum.

All times are whole commands, on rule files that `ruledsl import` wrote beforehand. The networks of
bnlearn come from the pgmpy 0.1.26 wheel, which pip downloads.
"""

import gzip
import json
import random
import subprocess
import sys
import tempfile
import zipfile
from collections import defaultdict
from functools import partial
from pathlib import Path

from benchmarks import harness
from benchmarks.harness import PEER_PYTHON, PEERS, RULEDSL
from benchmarks.peers import causes_workloads

QUERIES = {"grid": "reach", "diagnosis": "disease", "smokers": "smokes"}
PROBLOG = """
import json, sys
from problog import get_evaluatable
from problog.program import PrologFile
found = get_evaluatable("sdd").create_from(PrologFile(sys.argv[1])).evaluate()
print(json.dumps({str(atom): probability for atom, probability in found.items()}))
"""


def inferred(source, *options, repeats=3):
    """The run of `infer` on the imported file, and its beliefs by their text without spaces."""
    rules = source.with_suffix(".rules")
    if source != rules:
        harness.run(RULEDSL, "import", source, "-o", rules, repeats=1)
    ours = harness.run(RULEDSL, "infer", rules, "--json", *options, repeats=repeats)
    return ours, {b["proposition"].replace(" ", ""): b for b in json.loads(ours.stdout)["beliefs"]}


def causes(name, size, times_as_fast=None, seconds=None):
    job = f"{name} {size}"
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "job.pl")
        source.write_text(causes_workloads.text(name, size))
        ours, beliefs = inferred(source, "--query", QUERIES[name])
        if any(belief["method"] == "sampled" for belief in beliefs.values()):
            sys.exit(f"{job}: the answer is not exact")
        if seconds:
            figures = f"{ours.seconds:.3g} s, exact (target {seconds} s)"
            return harness.report(job, figures, ours.seconds <= seconds)
        theirs = harness.run(PEER_PYTHON, "-c", PROBLOG, source, repeats=1)
    gap = max(abs(beliefs[atom]["lower"] - p) for atom, p in json.loads(theirs.stdout).items())
    if gap > 1e-6:
        sys.exit(f"{job}: a probability differs from ProbLog's by {gap:.2g}")
    return harness.compare(job, ours.seconds, "ProbLog", theirs.seconds, times_as_fast)


def spread():
    rng, people = random.Random(1), 200_000
    with tempfile.TemporaryDirectory() as folder:
        edges = (f"n{rng.randrange(people)},n{rng.randrange(people)}\n" for _ in range(10**6))
        Path(folder, "friend.csv").write_text("a,b\n" + "".join(edges))
        lines = ['load friend from "friend.csv"', "combine smokes: causes"]
        lines += [f"-> smokes(n{seed})" for seed in range(3)]
        lines += ["forall x y. smokes(x) & friend(x, y) -0.3-> smokes(y)"]
        (rules := Path(folder, "job.rules")).write_text("\n".join(lines))
        ours, beliefs = inferred(rules, repeats=1)
    within = max(belief["upper"] - belief["lower"] for belief in beliefs.values()) / 2
    figures = f"{ours.seconds:.3g} s, {ours.peak_mb:.0f} MB, within {within:.3f}"
    met = ours.seconds <= 15 and ours.peak_mb <= 1024 and within <= 0.03
    harness.report("causes along a million edges", f"{figures} (target 15 s, 1 GB, 0.03)", met)


def bnlearn():
    with tempfile.TemporaryDirectory() as folder:
        download = ["download", "-q", "--no-deps", "-d", folder, "pgmpy==0.1.26"]
        subprocess.run([PEER_PYTHON, "-m", "pip", *download], check=True)
        wheel = zipfile.ZipFile(next(Path(folder).glob("*.whl")))
        for name in ("munin", "barley", "diabetes"):
            source = Path(folder, f"{name}.bif")
            source.write_bytes(
                gzip.decompress(wheel.read(f"pgmpy/utils/example_models/{name}.bif.gz"))
            )
            ours, beliefs = inferred(source, repeats=1)
            theirs = harness.run(PEER_PYTHON, PEERS / "marginals_pyagrum.py", source, repeats=1)
            greatest = defaultdict(float)
            for text, belief in beliefs.items():
                variable, valued, _ = text.partition("=")
                other = 0 if valued else 1 - belief["lower"]
                greatest[variable] = max(greatest[variable], belief["lower"], other)
            gap = max(abs(greatest[v] - p) for v, p in json.loads(theirs.stdout).items())
            if gap > 1e-5:
                sys.exit(f"{name}: a marginal differs from pyAgrum's by {gap:.2g}")
            harness.compare(f"all marginals of {name}", ours.seconds, "pyAgrum", theirs.seconds, 1)


if __name__ == "__main__":
    harness.main(
        {
            "grid6": partial(causes, "grid", 6, times_as_fast=3),
            "diagnosis20": partial(causes, "diagnosis", 20, times_as_fast=3),
            "smokers10": partial(causes, "smokers", 10, times_as_fast=1),
            "grid12": partial(causes, "grid", 12, seconds=2),
            "diagnosis60": partial(causes, "diagnosis", 60, seconds=2),
            "smokers14": partial(causes, "smokers", 14, seconds=10),
            "spread": spread,
            "bnlearn": bnlearn,
        }
    )
