"""Predictive rule sets against RIPPER, over five seeded, stratified 10-fold runs."""

import time
from functools import partial
from statistics import mean

import ruledsl
from benchmarks.harness import DATA, ROOT, main, report
from ruledsl.files.tables import read_table

# Each table's path and target, then the 10-fold accuracy and the rules of RIPPER (Weka's JRip).
TABLES = {
    "votes": (ROOT / "examples" / "votes.csv", "Class", 0.954, 3),
    "mushroom": (DATA / "tables" / "mushroom.csv", "class", 1.0, 8),
    "credit-g": (DATA / "tables" / "credit-g.csv", "class", 0.717, 3),
    "adult": (DATA / "tables" / "adult.csv.gz", "income", 0.839, 12),
}
SEEDS = range(5)
measured = {}


def validate(name):
    path, target, ripper, ripper_rules = TABLES[name]
    table, start = read_table(path), time.process_time()
    runs = [ruledsl.learn(table, target=target, cv=10, seed=seed).held_out for seed in SEEDS]
    seconds = (time.process_time() - start) / (11 * len(SEEDS))
    accuracy = mean(run.accuracy for run in runs)
    rules = mean(mean(run.fold_rules) for run in runs)
    measured[name] = accuracy, rules
    figures = f"{accuracy:.2%} with {rules:.1f} rules, RIPPER {ripper:.1%} with {ripper_rules}"
    report(name, f"{figures}; {seconds:.2g} s a rule set", accuracy >= ripper - 0.01)


if __name__ == "__main__":
    main({name: partial(validate, name) for name in TABLES})
    if len(measured) == len(TABLES):
        accuracies, rules = zip(*measured.values(), strict=True)
        _, _, theirs, their_rules = zip(*TABLES.values(), strict=True)
        ours, theirs, most = mean(accuracies), mean(theirs), 1.5 * sum(their_rules)
        report("mean accuracy", f"{ours:.2%}, RIPPER {theirs:.2%}", ours > theirs)
        report("rules in all", f"{sum(rules):.1f} (target {most:.0f})", sum(rules) <= most)
