"""Exact updating: scoring rows on the ALARM network beside pyAgrum, and first-order networks.

Our time is the whole command's: starting, reading the table, and writing the answers. pyAgrum's is
its inference alone.
"""

import csv
import io
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import harness
from benchmarks.harness import DATA, PEER_PYTHON, PEERS, RULEDSL

ALARM = DATA / "networks" / "alarm.bif"

CLINIC = """\
load Fever from "fever.csv"
forall p. -0.1-> Flu(p)
forall p. -0.05-> Fever(p)
forall p. Flu(p) -0.9-> Fever(p)
"""


def score(job, count, blanks):
    with tempfile.TemporaryDirectory() as name:
        folder, peer = Path(name), PEERS / "exact_pyagrum.py"
        subprocess.run([PEER_PYTHON, peer, ALARM, str(count), str(blanks), folder], check=True)
        theirs = json.loads((folder / "answers.json").read_text())
        harness.run(RULEDSL, "import", ALARM, "-o", folder / "alarm.rules", repeats=1)
        queries = [word for root in theirs["roots"] for word in ("--query", root)]
        ours = harness.run(
            RULEDSL, "infer", "alarm.rules", "--data", "rows.csv", *queries, cwd=folder
        )
    gap = max(
        abs(float(row[f"{root}.lower"]) - expected)
        for row, greatest in zip(
            csv.DictReader(io.StringIO(ours.stdout)), theirs["greatest"], strict=True
        )
        for root, expected in zip(theirs["roots"], greatest, strict=True)
    )
    if gap > 1e-6:
        sys.exit(f"{job}: a posterior differs from pyAgrum's by {gap:.2g}")
    note = f"{ours.peak_mb:.0f} MB, posteriors within {gap:.1g}"
    harness.compare(job, ours.seconds, "pyAgrum", theirs["seconds"], 5, note)


def alarm():
    score("alarm, 100,000 rows", 100_000, blanks=0)


def blanks():
    score("alarm, 20,000 rows, 30% empty cells", 20_000, blanks=0.3)


def patients():
    rng = random.Random(1)
    with tempfile.TemporaryDirectory() as name:
        rows = "".join(f"p{number},{rng.random():.3f}\n" for number in range(100_000))
        Path(name, "fever.csv").write_text("patient,probability\n" + rows)
        Path(name, "clinic.rules").write_text(CLINIC)
        ours = harness.run(RULEDSL, "infer", "clinic.rules", cwd=name)
    if ours.stdout.count("exact") != 100_000:
        sys.exit("patients: not every patient was answered exactly")
    harness.report("100,000 uncertain symptoms", f"{ours.seconds:.3g} s, {ours.peak_mb:.0f} MB")


if __name__ == "__main__":
    harness.main({"alarm": alarm, "blanks": blanks, "patients": patients})
