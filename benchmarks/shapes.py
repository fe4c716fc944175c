"""Awkward inputs at two sizes, the second ten times the first: whole commands, with no peer."""

import random
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.harness import RULEDSL, main, report, run


def lines(template, count):
    return "".join(
        template.format(n=n, next=n + 1, p=n * 37 % 89 + 10) + "\n" for n in range(count)
    )


def many_values(size):
    values = " | ".join(f"v{n}" for n in range(size + 1))
    rules = f"var A: {values}\nvar B: {values}\n" + lines("A = v{n} -0.{p}-> B = v{next}", size)
    table = "A\n" + lines("v{n}", size) * 10
    return {"kb.rules": rules, "t.csv": table}, "infer kb.rules --data t.csv --query B"


def many_instances(size):
    rules = (
        'load Saw from "t.csv"\nload Liar from "u.csv"\n'
        "forall x. Saw(x) -0.8-> Guilty\nforall x. Saw(x) & Liar(x) -0.3-> Guilty\n"
    )
    saw, liars = lines("w{n},0.{p}", size), lines("w{n}", size // 2)
    files = {"kb.rules": rules, "t.csv": "who,probability\n" + saw, "u.csv": "who\n" + liars}
    return files, "explain kb.rules Guilty"


def many_exceptions(size):
    rules = "Bird\nBird -0.9-> Flies\n" + lines("Bird & Odd{n} -0.{p}-> Flies\n0.{p}: Odd{n}", size)
    return {"kb.rules": rules}, "infer kb.rules"


def skewed_join(size):
    """Triangles beside a hub, which a plain join of two edges would square."""
    rules = 'load E from "t.csv"\nforall x y z. E(x, y) & E(y, z) & E(z, x) -0.9-> Triangle(x)\n'
    edges = "a,b\n" + lines("hub,n{n}\nn{n},hub\nn{n},n{next}", size)
    return {"kb.rules": rules, "t.csv": edges}, "infer kb.rules"


def high_arity(size):
    rng, names = random.Random(0), list("abcdefghijkl")
    rows = (",".join(f"v{rng.randrange(500)}" for _ in names) + "\n" for _ in range(size))
    rules = (
        f'load R from "t.csv"\nforall {" ".join(names)}. R({", ".join(names)})'
        f" -0.9-> S({', '.join(reversed(names))})\n"
    )
    return {"kb.rules": rules, "t.csv": ",".join(names) + "\n" + "".join(rows)}, "infer kb.rules"


def _wide_table(columns):
    rng = random.Random(0)
    rows = ([rng.choice("01") for _ in range(columns)] for _ in range(1000))
    body = "".join(",".join([*row, max(row[0], min(row[1:3]))]) + "\n" for row in rows)
    return "".join(f"c{n}," for n in range(columns)) + "Y\n" + body


def wide_scoring(size):
    files = {"kb.rules": lines("c{n} -0.{p}-> Y", size), "t.csv": _wide_table(size)}
    return files, "infer kb.rules --data t.csv --query Y"


def wide_learning(size):
    return {"t.csv": _wide_table(size)}, "learn t.csv --target Y"


def many_effects(size):
    rules = lines("Up(m{n})", size) + "forall x. Up(x) -wait,0.1-> ~Up(x)\n"
    return {"kb.rules": rules}, "predict kb.rules --do wait --do wait"


def many_actions(size):
    rules = "At = p0\n" + lines("At = p{n} -go,0.{p}-> At = p{next}", size)
    return {"kb.rules": rules}, "simulate kb.rules --steps 100 --episodes 10"


SIZES = {
    many_values: 1_000,
    many_instances: 10_000,
    many_exceptions: 1_000,
    skewed_join: 10_000,
    high_arity: 30_000,
    wide_scoring: 500,
    wide_learning: 500,
    many_effects: 1_000,
    many_actions: 1_000,
}


def measure(shape):
    figures = []
    for size in SIZES[shape], 10 * SIZES[shape]:
        files, command = shape(size)
        with tempfile.TemporaryDirectory() as folder:
            for name, text in files.items():
                Path(folder, name).write_text(text)
            done = run(RULEDSL, *command.split(), cwd=folder, repeats=2)
        figures.append(f"{size:,}: {done.seconds:.2f} s, {done.peak_mb:.0f} MB")
    report(shape.__name__.replace("_", " "), "; ".join(figures))


if __name__ == "__main__":
    main({shape.__name__: partial(measure, shape) for shape in SIZES})
