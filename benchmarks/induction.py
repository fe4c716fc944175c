"""The exact best rules by J-measure, beside pyfim; and tables that are wide, dense or very long."""

import json
import re
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

import ruledsl
from benchmarks.harness import (
    DATA,
    PEER_PYTHON,
    PEERS,
    RULEDSL,
    best_of,
    compare,
    main,
    report,
    run,
)
from ruledsl.data.dataset import Dataset
from ruledsl.files.tables import read_table
from ruledsl.learning.progress import quiet
from ruledsl.learning.tables import counting
from ruledsl.learning.tables.columns import profile_table
from ruledsl.learning.tables.settings import TableSettings
from ruledsl.learning.tables.top_rules.itrule import top_rules

TOP = 100
JOB = ["--top", TOP, "--categorical", "--keep-unknown", "--keep-redundant"]
FOLDER = tempfile.TemporaryDirectory()
MEMORY_MB = 2048


def saved(frame, name):
    path = Path(FOLDER.name, name)
    frame.to_csv(path, index=False)
    return path


def categorical_adult():
    """Adult, with its numeric columns cut into at most 5 bins."""
    table = pd.read_csv(DATA / "tables" / "adult.csv.gz", keep_default_na=False)
    for name in table.select_dtypes("number"):
        cuts = np.unique(np.quantile(table[name], [0.2, 0.4, 0.6, 0.8]))
        table[name] = [f"b{place}" for place in np.searchsorted(cuts, table[name])]
    return saved(table, "adult.csv")


def synthetic(rows=1_000_000, columns=30):
    """Each column has 2 to 5 values and depends on up to two earlier columns."""
    random = np.random.default_rng(0)
    sizes, data = random.integers(2, 6, columns), []
    for place, size in enumerate(sizes):
        state, states = np.zeros(rows, np.int64), 1
        for parent in random.permutation(place)[:2]:
            state, states = state * sizes[parent] + data[parent], states * sizes[parent]
        cumulative = random.dirichlet(np.ones(size), states).cumsum(axis=1)[:, :-1]
        data.append((random.random(rows)[:, None] > cumulative[state]).sum(axis=1))
    values = list("abcde")
    return pd.DataFrame(
        {f"c{i:02}": pd.Categorical.from_codes(c, values) for i, c in enumerate(data)}
    )


def peer(mode, path, repeats):
    return run(PEER_PYTHON, PEERS / "induce.py", mode, path, TOP, 3, repeats, repeats=1)


def check(text, answer):
    ours = [float(j) for j in re.findall(r"# J=(\S+)", text)]
    if not np.allclose(ours, json.loads(answer.stdout)["j"], rtol=0, atol=1e-6):
        sys.exit("the rules' J differs from pyfim's")


def warm(name, path):
    """From category codes to ranked rules on both sides, the best of 20 runs in one process."""
    answers = {mode: peer(mode, path, 20) for mode in ("fpgrowth", "eclat")}
    seconds, mode = min((json.loads(a.stdout)["seconds"], mode) for mode, a in answers.items())
    table = read_table(path, keep_unknown=True)
    options = {"top": TOP, "categorical": True, "keep_redundant": True}
    settings = TableSettings(**options)

    counter = counting.SupportCounter(words_counted=counting.COMPILE_AFTER)  # the compiled count

    def search():
        data = Dataset.of(table)
        return top_rules(data, profile_table(data, settings), settings, counter, quiet)

    searching, _ = best_of(search, 20)
    whole, kb = best_of(partial(ruledsl.learn, table, **options), 20)
    check(kb.to_text(), answers[mode])
    first = min(json.loads(answer.stdout)["first"] for answer in answers.values())
    note = (
        f"({first / searching:.2f}x its first pass; {whole:.3g} s for all of learn(),"
        " which counts so small a job with NumPy, and prints and reads back the rules)"
    )
    compare(f"{name}, warm", searching, f"pyfim {mode}", seconds, 5, note)


def million():
    """Whole commands. On this table pyfim's FP-growth takes minutes, so Eclat is the peer."""
    path = saved(synthetic(), "million.csv")
    ours, theirs = run(RULEDSL, "learn", path, *JOB), peer("eclat", path, 1)
    check(ours.stdout, theirs)
    note = f"({ours.peak_mb:.0f} MB against {theirs.peak_mb:.0f} MB)"
    compare("1,000,000 rows, whole command", ours.seconds, "pyfim eclat", theirs.seconds, 5, note)


def baskets(name, items, skew, planted=0):
    """100,000 baskets of 8 draws, with Zipf's exponent `skew`, and sets of 4 planted in 300."""
    random, path = np.random.default_rng(0), Path(FOLDER.name, "baskets.txt")
    shares = 1 / np.arange(1, items + 1) ** skew
    rows = random.choice(items, (100_000, 8), p=shares / shares.sum()).tolist()
    for first in range(100, 100 + 4 * planted, 4):
        for row in random.choice(len(rows), 300):
            rows[row] += (first + (random.random(4) < 0.8).nonzero()[0]).tolist()
    path.write_text("".join(",".join(f"item{item}" for item in row) + "\n" for row in rows))
    ours = run(RULEDSL, "learn", path, "--baskets", "--top", 20, "--keep-redundant")
    floor = float(re.findall(r"# J=(\S+)", ours.stdout)[-1]) - 1e-6
    theirs = run(PEER_PYTHON, PEERS / "induce.py", "baskets", path, 20, 3, floor)
    check(ours.stdout, theirs)
    note = f"(CPU; {ours.peak_mb:.0f} MB against {theirs.peak_mb:.0f} MB)"
    compare(f"baskets, {name}", ours.cpu_seconds, "pyfim fpgrowth", theirs.cpu_seconds, 2, note)


def bounded(name, columns, true):
    cells = np.random.default_rng(0).random((200, columns)) < true
    path = saved(pd.DataFrame(cells).add_prefix("c"), "bounded.csv")
    done = run(RULEDSL, "learn", path, "--top", TOP, repeats=1)
    ending = "cut short, and says so" if "cut short" in done.stdout else "exact"
    report(name, f"{done.seconds:.3g} s, {done.peak_mb:.0f} MB, {ending}", done.peak_mb < MEMORY_MB)


def twenty_million():
    """Twenty copies of the million rows, so the ranking is known: that of one copy."""
    folder, part = Path(FOLDER.name, "parts"), pa.Table.from_pandas(synthetic())
    folder.mkdir()
    for number in range(20):
        pyarrow.parquet.write_table(part, folder / f"{number:02}.parquet")
    expected = re.findall(
        r"# J=\S+", run(RULEDSL, "learn", folder / "00.parquet", *JOB, repeats=1).stdout
    )
    for name, options in (("best rules", JOB), ("rule set", ["--target", "c05"])):
        done = run(RULEDSL, "learn", folder, *options, repeats=1)
        if options is JOB and re.findall(r"# J=\S+", done.stdout) != expected:
            sys.exit("twenty copies of a table rank its rules differently")
        figures = f"{done.seconds:.3g} s, {done.peak_mb:.0f} MB (target {MEMORY_MB} MB)"
        report(f"20,000,000 rows, {name}", figures, done.peak_mb < MEMORY_MB)


if __name__ == "__main__":
    main(
        {
            "mushroom": partial(warm, "mushroom", DATA / "tables" / "mushroom.csv"),
            "adult": lambda: warm("categorical adult", categorical_adult()),
            "million": million,
            "baskets": partial(baskets, "500 items", 500, 0),
            "baskets-zipf": partial(baskets, "500 skewed items", 500, 1),
            "baskets-planted": partial(baskets, "20,000 skewed items, planted", 20_000, 1, 5),
            "dense": partial(bounded, "200 rows, 60 mostly true columns", 60, 0.9),
            "wide": partial(bounded, "200 rows, 5,000 columns", 5000, 0.5),
            "twenty-million": twenty_million,
        }
    )
