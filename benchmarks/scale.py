"""Tables larger than memory: 20 million rows under a 2 GB cap, and the readers' own speed."""

import gzip
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from benchmarks import harness
from ruledsl.files.tables import read_table
from ruledsl.files.traces import read_trace

ROWS = int(os.environ.get("ROWS", 20_000_000))
PART = 1_000_000
CAP_MB = 2048

# The cap is on writable memory: address space also counts libraries and unused reservations.
_CAPPED = f"""
import os, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, ({CAP_MB} << 20,) * 2)
os.execv(sys.argv[1], sys.argv[1:])
"""


def part(rows, seed):
    """Eighteen categories, an age, and a class that depends on five of them."""
    chance = np.random.default_rng(seed)
    codes = chance.integers(0, 4, (18, rows), dtype=np.int8)
    age = chance.integers(18, 90, rows)
    risky = ((codes[0] == 1) & (codes[1] == 2)) | ((age >= 60) & (codes[2] == 0) & (codes[3] > 0))
    words = pa.array(["north", "south", "east", "west"])
    columns = {f"c{i}": words.take(column) for i, column in enumerate(codes)}
    high = chance.random(rows) < np.where(risky, 0.9, 0.05)
    return pa.table(columns | {"age": age, "risk": pa.array(["low", "high"]).take(high * 1)})


def parts():
    return (part(min(PART, ROWS - start), start) for start in range(0, ROWS, PART))


def capped(job, *arguments):
    run = harness.run(sys.executable, "-S", "-c", _CAPPED, *arguments, repeats=1)
    figures = f"{run.seconds:.1f} s, {run.peak_mb:.0f} MB at peak (cap {CAP_MB} MB)"
    harness.report(f"{job}, {ROWS:,} rows", figures, run.peak_mb < CAP_MB)
    return run.stdout


def rules(text):
    return [line for line in text.splitlines() if not line.startswith("#")]


def large():
    with tempfile.TemporaryDirectory() as name:
        folder, csv, saved = Path(name, "parts"), Path(name, "all.csv"), Path(name, "risk.rules")
        folder.mkdir()
        with csv.open("wb") as file:
            for number, table in enumerate(parts()):
                pyarrow.parquet.write_table(table, folder / f"part-{number}.parquet")
                style = pyarrow.csv.WriteOptions(include_header=not number, quoting_style="none")
                pyarrow.csv.write_csv(table, file, style)
        harness.report("the table as one CSV file", f"{csv.stat().st_size / 2**20:,.0f} MB")

        learn = harness.RULEDSL, "learn"
        top = capped("top 20, Parquet", *learn, folder, "--top", 20, "--target", "risk")
        assert rules(top) == rules(
            capped("top 20, CSV", *learn, csv, "--top", 20, "--target", "risk")
        )
        saved.write_text(capped("rule set, Parquet", *learn, folder, "--target", "risk"))
        script = '"$0" infer "$1" --data "$2" --query risk | wc -l'
        lines = capped(
            "infer, CSV", "/bin/bash", "-o", "pipefail", "-c", script, harness.RULEDSL, saved, csv
        )
        assert int(lines) == ROWS + 1


def readers():
    with tempfile.TemporaryDirectory() as name:
        table, edges, log = (Path(name, file) for file in ("table.csv", "edges.csv", "log.jsonl"))
        pyarrow.csv.write_csv(part(PART, 0), table)
        pairs = np.random.default_rng(0).integers(0, 100_000, (PART, 2)).tolist()
        edges.write_text("from,to\n" + "".join(f"n{a},n{b}\n" for a, b in pairs))
        steps = gzip.decompress((harness.DATA / "traces/blocks.train.jsonl.gz").read_bytes())
        log.write_bytes(steps * 34)
        for job, read in {
            "read 1M rows by 20 columns": lambda: read_table(table),
            "read 1M pairs of 100,000 names": lambda: read_table(edges),
            "read 102,000 steps": lambda: read_trace(log),
        }.items():
            harness.report(job, f"{harness.best_of(read)[0]:.2f} s")


if __name__ == "__main__":
    harness.main({"readers": readers, "large": large})
