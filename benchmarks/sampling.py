"""How often a sampled 99% interval holds the exact answer, under unlikely evidence."""

import random
import time
import warnings

import numpy as np

import ruledsl
from benchmarks import harness
from benchmarks.questions import diagnosis

SEEDS = range(10)


def findings(way="causes"):
    lines = diagnosis(60, 40, 4, way)
    return lines + ["~" * (sign >= 25) + f"S{sign}" for sign in range(40)]


def dense():
    return diagnosis(20, 30, 12) + [f"S{sign}" for sign in range(30)]


def readings():
    rng, lines = random.Random(1), ["-0.01-> X0"]
    for k in range(60):
        lines += f"X{k} -0.9-> X{k + 1}", f"~X{k} -0.02-> X{k + 1}"
        lines += f"X{k} -0.8-> Y{k}", f"~X{k} -0.05-> Y{k}", "~" * (rng.random() < 0.4) + f"Y{k}"
    return lines


def rare():
    lines = ["-0.3-> Travel", "Travel -0.00002-> Rare", "~Travel -0.00001-> Rare"]
    for k in range(8):
        lines += f"Rare -0.8-> S{k}", f"~Rare -0.2-> S{k}", f"S{k}"
    return lines


def grid():
    rng, lines = random.Random(1), ["combine Wet: causes"]
    for i, j in np.ndindex(8, 8):
        lines.append(f"-0.002-> Wet({i}, {j})")
        lines += (
            f"Wet({a}, {b}) -0.4-> Wet({i}, {j})"
            for a, b in ((i - 1, j), (i, j - 1))
            if min(a, b) >= 0
        )
        lines += [f"Wet({i}, {j})"] * (rng.random() < 0.15)
    return lines


def ring():
    lines = ["combine Ill: causes", "Ill(0) & Ill(4) & Ill(8) & ~Ill(2)"]
    for k in range(12):
        lines.append(f"-0.003-> Ill({k})")
        lines += (f"Ill({(k + step) % 12}) -0.2-> Ill({k})" for step in (1, -1))
    return lines


def clues():
    rng, lines = random.Random(1), ["combine G: evidence", "-0.1-> G", "~G"]
    return lines + [f"-0.5-> C{k}\nC{k} -0.{rng.randint(50, 90)}-> G" for k in range(100)]


def wide():
    return diagnosis(24, 30, 6) + [f"S{sign}" for sign in range(30)]


def coverage(job, lines):
    warnings.simplefilter("ignore")
    kb = ruledsl.parse("\n".join(lines), limits=ruledsl.Limits(cells=500_000_000))
    exact = np.array([belief.lower for belief in kb.infer(method="exact")])
    kb, start = ruledsl.parse("\n".join(lines)), time.process_time()
    try:
        runs = [[belief[1:3] for belief in kb.infer(method="sample", seed=s)] for s in SEEDS]
    except ruledsl.LimitError as error:
        return harness.report(job, error.diagnostics[0].message, False)
    lower, upper = np.transpose(runs, (2, 0, 1))
    share, widths = ((lower - 1e-9 <= exact) & (exact <= upper + 1e-9)).mean(), upper - lower
    seconds = (time.process_time() - start) / len(SEEDS)
    figures = f"{share:.1%} hold it, at most {widths.max():.3f} wide, {seconds:.2g} s of CPU"
    return harness.report(job, figures, share >= 0.97 and widths.max() <= 0.1)


JOBS = {
    "findings": ("60 diseases, 25 of 40 signs", findings),
    "likeliest": ("the same, by the likeliest rule", lambda: findings("likeliest")),
    "dense": ("20 diseases, 30 signs of 12 each", dense),
    "wide": ("24 diseases, 30 signs of 6 each", wide),
    "readings": ("a chain with 60 readings", readings),
    "rare": ("8 signs of a rare effect", rare),
    "grid": ("a grid of causes", grid),
    "ring": ("a cycle of causes", ring),
    "clues": ("100 clues to what is absent", clues),
}

if __name__ == "__main__":
    harness.main(
        {name: lambda j=job, f=lines: coverage(j, f()) for name, (job, lines) in JOBS.items()}
    )
