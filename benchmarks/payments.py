"""Sums, ratios and dates over a million payments and 100,000 accounts, beside pandas.

Both times are whole commands', from starting Python to the ranked list.
"""

import csv
import io
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import harness
from benchmarks.harness import PEERS, RULEDSL

ACCOUNTS, PAYMENTS, TOP = 100_000, 1_000_000, 5000

LOADS = """\
load Account from "accounts.csv" by id
load Payment from "payments.csv" by id
"""

RULES = """\
define Spent(a) := sum p. amount(p) where account(p) = a
define Largest(a) := max p. amount(p) where account(p) = a
define Delay(a) := mean p. paid(p) - due(p) where account(p) = a

forall a: Account. -0.02-> Risky(a)
forall a: Account. debt(a) / revenue(a) > 0.8 -0.3-> Risky(a)
forall a: Account. Spent(a) / revenue(a) > 0.5 & offshore(a) -0.6-> Risky(a)
forall a: Account. Delay(a) > 20 -0.4-> Risky(a)
forall a: Account. Largest(a) / Spent(a) > 0.6 & opened(a) > 2024-01-01 -0.7-> Risky(a)
"""


def write_job(folder):
    rng = np.random.default_rng(1)

    def write(name, **columns):
        with (folder / name).open("w", newline="") as file:
            rows = zip(*(np.asarray(cells).tolist() for cells in columns.values()), strict=True)
            csv.writer(file, lineterminator="\n").writerows([list(columns), *rows])

    def with_blanks(cells):
        return np.where(rng.random(len(cells)) < 0.03, "", cells.astype(str))

    names, revenue = np.array([f"a{n}" for n in range(ACCOUNTS)]), rng.integers(5, 99, ACCOUNTS)
    write(
        "accounts.csv",
        id=names,
        debt=with_blanks(rng.integers(0, 900 * revenue)),
        revenue=1000 * revenue,
        offshore=rng.choice(["yes", "no"], ACCOUNTS, p=[0.1, 0.9]),
        opened=(np.datetime64("2010-01-01") + rng.integers(0, 5600, ACCOUNTS)).astype(str),
    )
    due = np.datetime64("2024-01-01") + rng.integers(0, 500, PAYMENTS)
    write(
        "payments.csv",
        id=[f"p{n}" for n in range(PAYMENTS)],
        account=rng.choice(names, PAYMENTS),
        amount=rng.lognormal(6, 1.2, PAYMENTS).round(2),
        due=due.astype(str),
        paid=with_blanks(due + rng.geometric(0.06, PAYMENTS) - 5),
    )
    (folder / "risk.rules").write_text(LOADS + RULES)
    (folder / "loads.rules").write_text(LOADS + "Ready\n")


def payments():
    with tempfile.TemporaryDirectory() as name:
        write_job(folder := Path(name))

        def infer(*arguments):
            return harness.run(RULEDSL, "infer", *arguments, cwd=folder, repeats=3)

        theirs = harness.run(sys.executable, PEERS / "payments_pandas.py", folder, TOP, repeats=3)
        ours = infer("risk.rules", "--top", TOP, "-o", "ranked.csv")
        ranked = list(csv.DictReader(io.StringIO((folder / "ranked.csv").read_text())))
        narrow, reading = infer("risk.rules", "--query", "Risky(a7)"), infer("loads.rules")
    right = [float(risk) for _, risk in csv.reader(io.StringIO(theirs.stdout))]
    if not np.allclose([float(row["estimate"]) for row in ranked], right):
        sys.exit("payments: the ranking differs from pandas'")
    harness.compare("ranking accounts", ours.seconds, "pandas", theirs.seconds, 1 / 3)
    cpu = f"{ours.cpu_seconds:.3g} s, pandas {theirs.cpu_seconds:.3g} s"
    harness.report("its CPU time", cpu, ours.cpu_seconds <= 3 * theirs.cpu_seconds)
    memory = f"{ours.peak_mb:.0f} MB, pandas {theirs.peak_mb:.0f} MB"
    harness.report("its memory", memory, ours.peak_mb <= 3 * theirs.peak_mb)
    figures = f"{narrow.cpu_seconds:.3g} s of CPU; reading the tables, {reading.cpu_seconds:.3g} s"
    harness.report("one account", figures)


if __name__ == "__main__":
    harness.main({"payments": payments})
