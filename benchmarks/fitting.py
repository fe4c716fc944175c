"""`fit` with hidden variables, and with many overlapping rules, on rows drawn from known models."""

import time
from functools import partial

import numpy as np

import ruledsl
from benchmarks.harness import DATA, main, report
from ruledsl.arrays.digraph import strong_components
from ruledsl.syntax.tree import reads


def timed(name, kb, table, judge):
    start = time.process_time()
    fitted = kb.fit(table)
    report(name, f"{time.process_time() - start:.1f} s of CPU; {judge(fitted)}")


def drawn(kb, rows, random):
    """Rows of a complete network, by forward sampling."""
    parents, table = {}, {}
    for rule in kb.program.belief_rules:
        names = parents.setdefault(rule.conclusion.atom.name, set())
        names.update(one.atom.name for one in reads(rule.conditions))
    for (name,) in strong_components({name: sorted(parents[name]) for name in sorted(parents)}):
        values, given = kb.program.signatures[name].values, {"row": np.zeros(rows), **table}
        shares = [
            kb.infer(data=given, query=f"{name} = {value}")[f"{name}={value}"] for value in values
        ]
        codes = (random.random(rows) > np.cumsum(np.array(shares, float), axis=0)[:-1]).sum(axis=0)
        table[name] = [values[code] for code in codes]
    return table, set().union(*parents.values())


def alarm(rows=5000):
    """Only the leaves have columns."""
    kb = ruledsl.import_model(DATA / "networks" / "alarm.bif")
    table, inner = drawn(kb, rows, np.random.default_rng(0))
    leaves = {name: cells for name, cells in table.items() if name not in inner}

    def judge(fitted):
        ours, true = (one.score(leaves, target="BP").log_loss for one in (fitted, kb))
        return f"log-loss of BP {ours:.4f}, and {true:.4f} under the true network"

    timed(f"alarm, {len(inner)} hidden variables", kb, leaves, judge)


def hidden_causes(count, rows=5000):
    """One symptom of many causes, each of which is blank in half the rows."""
    random = np.random.default_rng(0)
    present, strengths = random.random((count, rows)) < 2 / count, random.uniform(0.2, 0.9, count)
    table = {"X": (present & (random.random((count, rows)) < strengths[:, None])).any(axis=0)}
    table |= {f"H{i}": np.where(random.random(rows) < 0.5, None, h) for i, h in enumerate(present)}
    text = "combine X: causes\n" + "".join(f"-0.1-> H{i}\nH{i} -0.5-> X\n" for i in range(count))

    def judge(fitted):
        estimates = [rule.probability for rule in fitted.program.belief_rules][1::2]
        return f"mean error of a strength {np.abs(estimates - strengths).mean():.3f}"

    timed(f"{count} half-hidden causes", ruledsl.parse(text), table, judge)


def overlapping(way, count, classes=2, rows=50_000, columns=40):
    """Rules with two or three conditions, on rows that all differ."""
    random = np.random.default_rng(0)
    table = {f"c{i}": cells for i, cells in enumerate(random.integers(0, 3, (columns, rows)))}
    bodies = [
        " & ".join(f"c{i} = {random.integers(3)}" for i in random.permutation(columns)[:length])
        for length in random.integers(2, 4, count)
    ]
    values = ["true", "false"] if classes == 2 else [f"v{k}" for k in range(classes)]
    heads = [values[k] for k in random.integers(classes if classes > 2 else 1, size=count)]
    head = f"var X: {' | '.join(values)}\ncombine X: {way}\n"
    head += "".join(f"-{0.1 if classes == 2 else 1 / classes}-> X = {v}\n" for v in values[:-1])

    def rules(probabilities):
        lines = map("{} -{:.4f}-> X = {}\n".format, bodies, probabilities, heads)
        return ruledsl.parse(head + "".join(lines))

    low, high = {"likeliest": (0.02, 0.9), "causes": (0, 25 / count), "evidence": (0.05, 0.17)}[way]
    truth = rules(random.uniform(low, high, count))
    shares = [truth.infer(data=table, query=f"X = {v}")[f"X={v}"] for v in values[:-1]]
    codes = (random.random(rows) > np.cumsum(np.array(shares, float), axis=0)).sum(axis=0)
    table["X"] = np.array(values)[codes]

    def judge(fitted):
        ours, true = (one.score(table).log_loss for one in (fitted, truth))
        return f"log-loss {ours:.4f}, and {true:.4f} under the true rules"

    timed(f"{count} rules, {way}, {classes} classes", rules([0.3] * count), table, judge)


if __name__ == "__main__":
    jobs = {"alarm": alarm, "causes-40": partial(hidden_causes, 40)}
    for way in ("likeliest", "causes", "evidence"):
        jobs |= {f"{way}-rules-{count}": partial(overlapping, way, count) for count in (60, 500)}
    main(jobs | {"five-classes": partial(overlapping, "likeliest", 60, 5)})
