"""Counts unclean exits of `ruledsl lint` on a file with a `load` line, several at a time.

    python -m benchmarks.exits [RUNS]

The abort that this looks for is a race between Arrow's threads and the interpreter's shutdown, so
it shows only when processes compete for the cores. Each run is forked from a process that has
imported the libraries, and then shuts down as a fresh one does.
"""

import os
import sys
import tempfile
from collections import Counter
from importlib import import_module
from pathlib import Path

from ruledsl import cli

AT_ONCE = 3


def main(runs: int) -> None:
    for module in "commands.checks", "files.tables", "lint.runner", "program.loads":
        import_module(f"ruledsl.{module}")
    folder = Path(tempfile.mkdtemp())
    table, rules = folder / "knows.csv", folder / "knows.rules"
    table.write_text("who,whom\nann,bob\nbob,cy\n")
    rules.write_text('load Knows from "knows.csv"\nforall x y. Knows(x, y) -> Likes(x, y)\n')
    statuses: Counter[int] = Counter()
    for run in range(runs + AT_ONCE):
        if run >= AT_ONCE:
            statuses[os.waitstatus_to_exitcode(os.wait()[1])] += 1
        if run < runs and not os.fork():
            sys.argv = ["ruledsl", "lint", str(rules), "--format", "github"]
            cli.main()
    table.unlink()
    rules.unlink()
    folder.rmdir()
    print(f"{statuses[0]:,} clean exits of {runs:,}; by status: {dict(statuses)}")
    sys.exit(statuses[0] != runs)


if __name__ == "__main__":
    main(max(AT_ONCE, int(sys.argv[1])) if sys.argv[1:] else 2000)
