"""Two claims of Smyth and Goodman, measured.

`error`: for ITRULE's rules, the average error T (eq. 16) lies far below its bound (eq. 17).
`intervals`: ML intervals are likely, not guaranteed, bounds (eq. 11) on the exact probability.
"""

import random
import statistics

import numpy as np

import ruledsl
from benchmarks import harness
from benchmarks.harness import DATA, ROOT
from ruledsl.belief.bayes.export import complete_network
from ruledsl.syntax.tree import Literal

TABLES = [ROOT / "examples" / "votes.csv", *sorted((DATA / "tables").glob("*.csv*"))]
CASES = 200


def error():
    """A rule that is certain, or alone on its variable, has T = 0 anyway, and is left out."""
    for path in TABLES:
        for top in (20, 100):
            entries = ruledsl.learn(path, top=top).audit(path).rules
            entries = [entry for entry in entries if entry.rule.conditions]
            about = [entry.rule.conclusion.atom for entry in entries]
            rivals = [e for e in entries if about.count(e.rule.conclusion.atom) > 1]
            ratios = [entry.error / entry.bound for entry in rivals if entry.bound]
            job = f"T / bound, {path.name.split('.')[0]}, top {top}"
            if not ratios:
                harness.report(
                    job, f"all {len(rivals)} rules with rivals are certain: T = bound = 0"
                )
                continue
            harness.report(
                job,
                f"median {statistics.median(ratios):.2f}, greatest {max(ratios):.2f}, "
                f"{sum(ratio < 0.25 for ratio in ratios)} of {len(ratios)} rules under 0.25; "
                f"greatest T {max(entry.error for entry in rivals):.3f}",
            )


def sample(network, rng):
    codes = []
    for variable in network.variables:
        row = variable.table[tuple(codes[parent] for parent in variable.parents)]
        codes.append(rng.choices(range(len(row)), row)[0])
    return [
        Literal(v.atom, "=", v.values[c]) for v, c in zip(network.variables, codes, strict=True)
    ]


def intervals():
    for name in ("asia", "alarm"):
        kb = ruledsl.import_model(DATA / "networks" / f"{name}.bif")
        network, rng = complete_network(kb.program), random.Random(1)
        roots = [place for place, variable in enumerate(network.variables) if not variable.parents]
        for where, places in (("roots", roots), ("any variables", range(len(network.variables)))):
            found = []
            for _ in range(CASES):
                case = sample(network, rng)
                chosen = rng.sample(places, rng.randint(1, max(len(places) // 2, 2)))
                given = kb.given([kb.program.show(case[place]) for place in chosen])
                likely = given.infer(method="ml")
                for belief in given.infer(method="exact"):
                    own = likely[belief.proposition]
                    found.append((own.lower, belief.lower, own.upper))
            lower, exact, upper = np.array(found).T
            miss = np.maximum(lower - exact, exact - upper).clip(min=0)
            harness.report(
                f"{name}, evidence on {where}",
                f"{np.mean(miss <= 1e-9):.1%} of {len(miss):,} intervals hold the exact answer, "
                f"{np.mean(miss <= 0.05):.1%} come within 0.05; worst miss {miss.max():.2f}, "
                f"mean width {np.mean(upper - lower):.2f}",
            )


if __name__ == "__main__":
    harness.main({"error": error, "intervals": intervals})
