"""Runs a peer on a layered net, and prints the seconds that its own work took.

python inference_peers.py clips ROWS | problog RULES
"""

import math
import sys
import tempfile
import time
from pathlib import Path

from inference_workloads import layered


def literal(atom, sign):
    return ("t" if sign else "f") + atom


def for_clips(net):
    """Facts trigger the rules, and a global for each concluded literal keeps its greatest value."""
    heads = dict.fromkeys(rule.head for rule in net.rules)
    lines = [f"(defglobal ?*t{head}* = 0.0 ?*f{head}* = 0.0)" for head in heads]
    for number, (layer, conditions, probability, head) in enumerate(net.rules):
        patterns = " ".join(f"({literal(*c)})" for c in conditions)
        values = " ".join(f"?*{literal(*c)}*" if c[0] in heads else "1.0" for c in conditions)
        updates = " ".join(
            f"(bind ?*{name}* (max ?*{name}* (* {p:.2f} {values}))) (assert ({name}))"
            for name, p in [
                (literal(head, True), probability),
                (literal(head, False), 1 - probability),
            ]
        )
        lines.append(f"(defrule r{number} (declare (salience {-layer})) {patterns} => {updates})")
    total = " ".join(f"?*t{atom}*" for atom in net.outputs)
    return "\n".join([*lines, f"(deffunction total () (+ 0.0 {total}))"])


def max_product(net, row):
    values = dict.fromkeys(row.items(), 1.0)
    for _, conditions, probability, head in net.rules:
        support = math.prod(values.get(condition, 0.0) for condition in conditions)
        for sign, p in (True, probability), (False, 1 - probability):
            values[head, sign] = max(values.get((head, sign), 0.0), p * support)
    return sum(values[atom, True] for atom in net.outputs)


def clips(rows):
    """Max-product values, which is less work than overriding and conflicts."""
    import clips

    net, environment = layered(200, 2, rows), clips.Environment()
    evidence = [" ".join(f"({literal(*item)})" for item in row.items()) for row in net.rows]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "net.clp").write_text(for_clips(net))
        start = time.perf_counter()
        environment.load(str(Path(folder, "net.clp")))
    totals = []
    for facts in evidence:
        environment.reset()
        environment.eval(f"(assert {facts})")
        environment.run()
        totals.append(environment.eval("(total)"))
    seconds = time.perf_counter() - start
    assert all(math.isclose(totals[n], max_product(net, net.rows[n])) for n in range(100))
    return seconds


def problog(rules):
    """Loading alone: its inference does not finish at this size."""
    from problog.engine import DefaultEngine
    from problog.program import PrologString

    text = layered(rules, 10, 1).for_problog()
    start = time.perf_counter()
    DefaultEngine().prepare(PrologString(text))
    return time.perf_counter() - start


if __name__ == "__main__":
    peer = {"clips": clips, "problog": problog}[sys.argv[1]]
    print(f"seconds={peer(int(sys.argv[2]))}")
