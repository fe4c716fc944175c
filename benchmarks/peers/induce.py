"""The exact best rules by J-measure, from pyfim.

    induce.py fpgrowth|eclat FILE.csv TOP MAX_CONDITIONS REPEATS
    induce.py baskets FILE.txt TOP MAX_CONDITIONS K-TH_J

The job is that of `ruledsl learn --top TOP --categorical --keep-unknown --keep-redundant`.
Prints JSON: each rule's J, and the seconds from category codes to those, at best and at first.
For baskets it is told the K-th best J, which spares it the search for its thresholds.
"""

import json
import sys
import time
from types import SimpleNamespace

import fim
import numpy as np
import pandas as pd

SLACK = 1 - 1e-9  # keeps rounding from cutting a rule that ties with a threshold
MAX_J = np.log2(np.e) / np.e  # no raising rule can beat max p log2(1/p)
SAMPLE_ROWS = 4000


class Job:
    """Rows as item numbers, an item being one `column = value`."""

    def __init__(self, codes, top, depth):
        self.codes, self.top, self.depth = codes, top, depth
        sizes = codes.max(axis=0).astype(np.int32) + 1
        self.n = len(codes)
        self.items = codes + (np.cumsum(sizes) - sizes).astype(np.int32)
        self.count = np.bincount(self.items.ravel())
        self.heads = np.flatnonzero((self.count > 0) & (self.count < self.n))

    def best(self, values):
        values = np.asarray(values)
        return -np.sort(-values[values > 0])[: self.top]


def j_measure(both, body, head, n):
    """J from counts; 0 for a rule that does not raise its conclusion."""
    both, body = np.asarray(both, float), np.asarray(body, float)
    with np.errstate(divide="ignore", invalid="ignore"):
        rest = body - both
        hit = both * np.log2(both * n / (body * head))
        miss = np.where(rest > 0, rest * np.log2(rest * n / (body * (n - head))), 0)
    return np.where(both * n > body * head, (hit + miss) / n, 0.0)


def safe_limits(job, floor):
    """Conclusions, support and confidence that lose no rule with J >= floor.

    J <= p(x, y) log2(1/p(x)) gives the support. At a given confidence J is largest
    when the body covers every x, and that grows with confidence, which gives the rest.
    """
    count = job.count[job.heads]
    needed = floor * SLACK * job.n / np.log2(job.n / count)
    alive = needed <= count
    if not alive.any():
        return None
    count = count[alive]
    low, high = count / job.n, np.ones(len(count))
    for _ in range(20):
        middle = (low + high) / 2
        enough = j_measure(count, count / middle, count, job.n) >= floor * SLACK
        low, high = np.where(enough, low, middle), np.where(enough, middle, high)
    return job.heads[alive], max(1, int(np.ceil(needed[alive].min()))), low.min() * SLACK


def by_threshold(miner):
    """Exact top-K from a miner that finds every rule with J >= floor: guess, check, lower."""

    def search(job):
        floor = 0.8 * MAX_J
        if job.n > 5 * SAMPLE_ROWS:  # a sample only guesses the floor; the full pass proves it
            rows = np.random.default_rng(0).choice(job.n, SAMPLE_ROWS, replace=False)
            guess = search(Job(job.codes[rows], job.top, job.depth))
            floor = 0.9 * guess[-1] if len(guess) else floor
        mine = miner(job)
        while True:
            limits = safe_limits(job, floor)
            found = job.best(mine(floor, *limits) if limits else [])
            kth = found[-1] if len(found) == job.top else 0
            if kth >= floor * SLACK or floor == 0:
                return found
            floor = max(kth, 0.75 * floor if floor > 1e-4 else 0)

    return search


def pyfim(job):
    """FP-growth, its rules filtered in C by support, confidence and mutual information (>= J)."""
    rows = job.items.tolist()

    def mine(floor, heads, support, confidence):
        appear = {None: "a", **{int(h): "both" for h in heads}}
        rules = fim.fpgrowth(
            rows,
            target="r",
            supp=-support,
            conf=100 * confidence,
            zmin=2,
            zmax=job.depth + 1,
            report="abh",
            mode="o",
            eval="i",
            thresh=100 * floor * SLACK,
            appear=appear,
        )
        counts = np.array([rule[2:] for rule in rules], float).reshape(-1, 3)
        return j_measure(*counts.T, job.n)

    return mine


def rank_itemsets(job, heads, itemsets):
    """J of every rule inside a list of frequent (items, count)."""
    by_size = {}
    for items, count in itemsets:
        by_size.setdefault(len(items), []).append((*items, count))
    values, shorter = [np.array([])], None
    for size in range(1, job.depth + 2):
        level = np.array(by_size.get(size, []), np.int64).reshape(-1, size + 1)
        items, both = np.sort(level[:, :-1]), level[:, -1]
        shape = (len(job.count),) * size  # an itemset's key is its place in an array this shape
        for i in range(size if size > 1 else 0):
            rules = np.isin(items[:, i], heads)
            keys = np.ravel_multi_index(np.delete(items[rules], i, axis=1).T, shape[1:])
            body = shorter.reindex(keys, fill_value=job.n)  # pyfim omits sets found in every row
            values.append(j_measure(both[rules], body, job.count[items[rules, i]], job.n))
        shorter = pd.Series(both, np.ravel_multi_index(items.T, shape))
    return np.concatenate(values)


def pyfim_bits(job):
    """Bit-vector Eclat itemsets, ranked in numpy: pyfim's best on long, dense tables."""
    rows = job.items.tolist()

    def mine(floor, heads, support, confidence):
        return rank_itemsets(
            job, heads, fim.eclat(rows, supp=-support, zmax=job.depth + 1, algo="b")
        )

    return mine


PEERS = {"fpgrowth": by_threshold(pyfim), "eclat": by_threshold(pyfim_bits)}


def baskets(path, top, depth, floor):
    names = {}
    with open(path) as file:
        rows = [list({names.setdefault(i, len(names)) for i in s[:-1].split(",")}) for s in file]
    count = np.bincount([item for row in rows for item in row])
    job = SimpleNamespace(n=len(rows), count=count, heads=np.arange(len(count)), depth=depth)
    job.items = np.fromiter(rows, object)
    found = pyfim(job)(floor, *safe_limits(job, floor))
    print(json.dumps({"j": (-np.sort(-found)[:top]).tolist()}))


def main():
    if sys.argv[1] == "baskets":
        baskets(sys.argv[2], int(sys.argv[3]), int(sys.argv[4]), float(sys.argv[5]))
        return
    peer, path, top, depth, repeats = *sys.argv[1:3], *map(int, sys.argv[3:])
    table = pd.read_csv(path, dtype="category", na_filter=False)
    codes = np.column_stack([table[name].cat.codes for name in table])
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        found = PEERS[peer](Job(codes, top, depth))
        times.append(time.perf_counter() - start)
    print(json.dumps({"seconds": min(times), "first": times[0], "j": found.tolist()}))


if __name__ == "__main__":
    main()
