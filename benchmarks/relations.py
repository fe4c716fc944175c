"""Link prediction on three knowledge graphs, through the written file, against AnyBURL."""

import json
import shutil
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.harness import DATA, RULEDSL, main, report, run

# AnyBURL's MRR, rules and CPU seconds, then our targets for the three. AnyBURL is in no package
# registry, so its figures are from one run on a machine of the same kind.
GRAPHS = {
    "family": ((0.982, 15_648, 19), (0.982, 100, 8)),
    "umls": ((0.948, 219_837, 14), (0.948, 400, 7)),
    "wn18rr": ((0.456, 18_885, 29), (0.47, 300, 14)),
}


def predict(name):
    theirs, (mrr, most, seconds) = GRAPHS[name]
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(DATA / "graphs" / name, folder, dirs_exist_ok=True)
        Path(folder, "facts.rules").write_text('load * from "train.tsv.gz"\n')
        Path(folder, "all.rules").write_text('include "facts.rules"\ninclude "learned.rules"\n')
        ruledsl = partial(run, RULEDSL, cwd=folder, repeats=1)
        learned = ruledsl("learn", "facts.rules", "-o", "learned.rules", repeats=2)
        rules = Path(folder, "learned.rules").read_text().count("# J=")
        scored = ruledsl("score", "all.rules", "test.tsv.gz", "--known", "valid.tsv.gz", "--json")
    score = json.loads(scored.stdout)
    figures = ", ".join(f"{key} {score[key]:.3f}" for key in ("mrr", "hits_at_1", "hits_at_10"))
    report(f"{name}: ranks", f"{figures}; AnyBURL {theirs[0]}", score["mrr"] >= mrr)
    report(f"{name}: rules", f"{rules}; AnyBURL {theirs[1]:,}", rules <= most)
    cost = f"{learned.cpu_seconds:.1f} CPU s, {learned.peak_mb:.0f} MB; AnyBURL {theirs[2]} s"
    report(f"{name}: learn", cost, learned.cpu_seconds <= seconds and learned.peak_mb < 1000)
    report(f"{name}: score", f"{scored.cpu_seconds:.1f} CPU s, {scored.peak_mb:.0f} MB")


if __name__ == "__main__":
    main({name: partial(predict, name) for name in GRAPHS})
