"""pyAgrum's posteriors of a network's roots, for sampled findings on its leaves.

usage: exact_pyagrum.py NETWORK.bif ROWS BLANKS FOLDER

Writes the findings to FOLDER/rows.csv, with a share BLANKS of empty cells, and each root's greatest
posterior in each row to FOLDER/answers.json, with the seconds that loading and inference took.
"""

import csv
import json
import random
import sys
import time
from pathlib import Path

import pyagrum


def main(path, count, blanks, folder):
    pyagrum.initRandom(1)
    pyagrum.setNumberOfThreads(1)
    network = pyagrum.loadBN(path)
    roots = sorted(name for name in network.names() if not network.parents(name))
    leaves = sorted(node for node in network.nodes() if not network.children(node))
    sampler = pyagrum.BNDatabaseGenerator(network)
    sampler.drawSamples(count)
    column, rng = {node: i for i, node in enumerate(sampler.varOrder())}, random.Random(1)
    rows = [
        {node: sampler.samplesAt(row, column[node]) for node in leaves if rng.random() >= blanks}
        for row in range(count)
    ]
    with (folder / "rows.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(network.variable(node).name() for node in leaves)
        writer.writerows(
            [network.variable(node).label(row[node]) if node in row else "" for node in leaves]
            for row in rows
        )

    start = time.perf_counter()
    engine = pyagrum.LazyPropagation(network)
    engine.setTargets(set(roots))
    nodes, greatest = list(map(network.idFromName, roots)), []
    for row in rows:
        (engine.setEvidence if blanks else engine.updateEvidence)(row)
        greatest.append([engine.posterior(node).max() for node in nodes])
    answers = {"seconds": time.perf_counter() - start, "roots": roots, "greatest": greatest}
    (folder / "answers.json").write_text(json.dumps(answers))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]), Path(sys.argv[4]))
