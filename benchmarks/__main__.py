"""Runs every benchmark, each in a process of its own: `python -m benchmarks [AREA...]`."""

import subprocess
import sys

from benchmarks.harness import ROOT

AREAS = [
    *(
        "inference",
        "exact",
        "network",
        "induction",
        "accuracy",
        "scorecards",
        "traces",
        "simulation",
    ),
    *("tooling", "repl", "ppddl", "problog_import", "conjecture", "shapes", "scale", "payments"),
    *("planning", "relations", "questions", "sampling", "fitting"),
]

failed = False
for area in sys.argv[1:] or AREAS:
    print(f"\n== {area}", flush=True)
    failed |= subprocess.run([sys.executable, "-m", f"benchmarks.{area}"], cwd=ROOT).returncode != 0
sys.exit(failed)
