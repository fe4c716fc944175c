"""Every command, on usual and on awkward inputs, at a size and at ten times that size.

A job misses if its time grows much faster than its input, or if its terminal is silent for long.
"""

import json
import random
import re
import tempfile
from functools import partial
from itertools import accumulate, product
from pathlib import Path

from benchmarks.harness import ROOT, RULEDSL, main, report, run_on_terminal

MOST_GROWTH = 15
MOST_SILENCE = 2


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


def _network(size):
    """A complete Bayesian network, in which each variable has two of the five before it."""
    rng, rules = random.Random(0), ["-0.3-> V0", "-0.6-> V1"]
    for n in range(2, size):
        a, b = rng.sample(range(max(0, n - 5), n), 2)
        for one, other in product(("", "~"), repeat=2):
            rules.append(f"{one}V{a} & {other}V{b} -0.{rng.randrange(10, 99)}-> V{n}")
    rules += [f"V{size - 1} -0.9-> Last", f"~V{size - 1} -0.2-> Last"]
    return {"kb.rules": "\n".join(rules) + "\n"}


def _diagnosis(size):
    """Faults, and three times as many signs, each with three causes."""
    rng, signs = random.Random(0), range(3 * size)
    rules = lines("-0.0{p}-> Fault{n}", size) + lines("-0.01-> Sign{n}", len(signs))
    for n in signs:
        causes = rng.sample(range(size), 3)
        rules += "".join(f"Fault{c} -0.{rng.randrange(30, 95)}-> Sign{n}\n" for c in causes)
    return {"kb.rules": rules + f"combine {', '.join(f'Sign{n}' for n in signs)}: causes\n"}


def _customers(size):
    """Rows of five numbers, five categories and a class, and rules for the class."""
    rng, rows = random.Random(0), ["x0,x1,x2,x3,x4,c0,c1,c2,c3,c4,y"]
    for _ in range(size):
        x, c = [round(rng.gauss(0, 1), 4) for _ in range(5)], rng.choices("abcdef", k=5)
        risk = 0.8 if x[0] > 1 or (c[0] == "a" and x[1] < 0) else 0.1
        rows.append(",".join([*map(str, x), *c, "yes" if rng.random() < risk else "no"]))
    rules = "-0.1-> y\n" + lines("x{n} > 1 -0.{p}-> y\nc{n} = a & x{n} < 0 -0.{p}-> y", 5)
    return {"t.csv": "\n".join(rows) + "\n", "kb.rules": rules}


def _baskets(size):
    rng, items = random.Random(0), [f"item{n}" for n in range(500)]
    weights = list(accumulate(1 / n for n in range(1, 501)))
    baskets = (rng.choices(items, cum_weights=weights, k=8) for _ in range(size))
    return {"t.csv": "".join(",".join(basket) + "\n" for basket in baskets)}


def _family(size):
    """Parents and grandparents, with one grandparent in ten held out."""
    rng = random.Random(0)
    parent = {n: rng.randrange(max(0, n - 50), n) for n in range(1, size)}
    facts = [f"p{up}\tParent\tp{n}\n" for n, up in parent.items()]
    grand = [f"p{parent[up]}\tGrandparent\tp{n}\n" for n, up in parent.items() if up]
    facts += (fact for n, fact in enumerate(grand) if n % 10)
    load = 'load * from "kin.tsv"\n'
    rule = "forall x y z. Parent(x, y) & Parent(y, z) -0.5-> Grandparent(x, z)\n"
    tables = {"kin.tsv": "".join(facts), "held-out.tsv": "".join(grand[::10])}
    return tables | {"facts.rules": load, "kb.rules": load + rule}


def _lamps(size):
    """A log of steps among five lamps, whose switches work nine times in ten."""
    rng, lit, steps = random.Random(0), set(), []
    for _ in range(size):
        lamp, state = f"l{rng.randrange(5)}", sorted(lit)
        lit ^= {f"Lit({lamp})"} if rng.random() < 0.9 else set()
        steps.append(json.dumps({"state": state, "action": f"flip({lamp})", "next": sorted(lit)}))
    rules = "forall x. Lit(x) -flip(x),0.5-> ~Lit(x)\nforall x. ~Lit(x) -flip(x),0.5-> Lit(x)\n"
    return {"t.jsonl": "\n".join(steps) + "\n", "kb.rules": rules}


def _machines(size):
    rules = lines("Up(m{n})", size) + (
        "forall x. Up(x) -*,0.1-> ~Up(x)\nforall x. ~Up(x) -mend(x),0.9-> Up(x)\naction wait\n"
        "forall x. Up(x) -0.1-> Alarm(x)\nforall x. ~Up(x) -0.8-> Alarm(x)\n"
    )
    return {"kb.rules": rules}


def _blocks(size):
    rules = (ROOT / "examples/blocks.rules").read_text() + lines("OnTable(b{n})", size)
    return {"kb.rules": rules + "define goal := On(b0, b1) & On(b1, b2)\n"}


def _corridor(size):
    rules = f"At(p0)\ndefine goal := At(p{size})\n" + lines("Next(p{n}, p{next})", size)
    for action, move in ("go", "Next(x, y)"), ("back", "Next(y, x)"):
        rules += f"forall x y. At(x) & {move} -{action},0.8-> At(y) & ~At(x)\n"
    return {"kb.rules": rules}


def _problog(size):
    edges = lines("0.{p}::edge(n{n}, n{next}).", size)
    rules = "path(X, Y) :- edge(X, Y).\npath(X, Z) :- edge(X, Y), path(Y, Z).\n"
    return {"in.pl": edges + rules + lines("0.{p}::b{n} :- path(n{n}, n{next}).", size)}


def _bif(size):
    variables = lines("variable V{n} {{ type discrete [ 2 ] {{ a, b }}; }}", size + 1)
    tables = lines("probability ( V{next} | V{n} ) {{ (a) 0.25, 0.75; (b) 0.6, 0.4; }}", size)
    root = "probability ( V0 ) { table 0.5, 0.5; }\n"
    return {"in.bif": "network n { }\n" + variables + root + tables}


def _ppddl(size):
    problem = (
        f"(define (problem far) (:domain delivery) (:objects {lines('p{n}', size + 1)} - place)"
        f" (:init (at p0) {lines('(road p{n} p{next})', size)}) (:goal (at p{size})))"
    )
    return {"domain.pddl": (ROOT / "examples/delivery.pddl").read_text(), "problem.pddl": problem}


def usual(inputs, size, command):
    return lambda size: (inputs(size), command), size


_SIGNS = "--given Sign0 --given Sign1 --given Sign2 --given ~Sign3"
_STEPS = "--do wait --see Alarm(m0) --do wait"
_PICKS = "--do grab(b1) --do stack(b1,b2) --do grab(b0) --do stack(b0,b1)"
SHAPES = {
    "infer": usual(_network, 500, "infer kb.rules --given Last"),
    "infer-ml": usual(_network, 500, "infer kb.rules --given V0 --method ml"),
    "infer-exact": usual(_diagnosis, 50, f"infer kb.rules {_SIGNS} --method exact"),
    "infer-sample": usual(_network, 200, "infer kb.rules --given Last --method sample"),
    "infer-joint": usual(
        _network, 300, "infer kb.rules --joint --query V0 --query V9 --query Last"
    ),
    "infer-do": usual(_machines, 50, f"infer kb.rules {_STEPS}"),
    "infer-data": usual(_customers, 30_000, "infer kb.rules --data t.csv --query y"),
    "ask": usual(_diagnosis, 20, "ask kb.rules Fault0"),
    "explain": usual(_network, 200, "explain kb.rules V0 --given Last"),
    "explain-all": usual(_diagnosis, 20, f"infer kb.rules {_SIGNS} --explain"),
    "predict": usual(_blocks, 20, f"predict kb.rules {_PICKS}"),
    "predict-states": usual(_machines, 5, "predict kb.rules --do wait --states"),
    "predict-samples": usual(_machines, 100, "predict kb.rules --do wait --samples 10000"),
    "predict-data": usual(_lamps, 3_000, "predict kb.rules --data t.jsonl"),
    "simulate": usual(_blocks, 10, "simulate kb.rules --steps 100 --episodes 20"),
    "learn-top": usual(_customers, 30_000, "learn t.csv"),
    "learn-rule-set": usual(_customers, 10_000, "learn t.csv --target y --cv 5"),
    "learn-scorecard": usual(_customers, 10_000, "learn t.csv --target y --combine evidence"),
    "learn-baskets": usual(_baskets, 10_000, "learn t.csv --baskets"),
    "learn-relations": usual(_family, 2_000, "learn facts.rules"),
    "learn-trace": usual(_lamps, 3_000, "learn t.jsonl"),
    "fit-table": usual(_customers, 30_000, "fit kb.rules t.csv"),
    "fit-facts": usual(_family, 2_000, "fit kb.rules facts.rules"),
    "fit-trace": usual(_lamps, 10_000, "fit kb.rules t.jsonl"),
    "score-table": usual(_customers, 30_000, "score kb.rules t.csv"),
    "score-facts": usual(_family, 2_000, "score kb.rules held-out.tsv"),
    "score-trace": usual(_lamps, 10_000, "score kb.rules t.jsonl"),
    "audit": usual(_customers, 30_000, "audit kb.rules t.csv"),
    "plan": usual(_corridor, 100, "plan kb.rules"),
    "plan-blocks": usual(_blocks, 5, "plan kb.rules --seconds 5"),
    "graph": usual(_network, 500, "graph kb.rules"),
    "graph-action": usual(_machines, 20, "graph kb.rules --do wait"),
    "import-problog": usual(_problog, 500, "import in.pl"),
    "import-bif": usual(_bif, 500, "import in.bif"),
    "import-ppddl": usual(_ppddl, 1_000, "import domain.pddl problem.pddl"),
    "export-bif": usual(_network, 500, "export kb.rules --to bif"),
    "export-ppddl": usual(_corridor, 1_000, "export kb.rules --to ppddl-problem"),
    "export-dbn": usual(_machines, 50, "export kb.rules --to dbn --do wait --json"),
    "lint": usual(_diagnosis, 200, "lint kb.rules"),
    "fmt": usual(_diagnosis, 200, "fmt kb.rules"),
    "many-values": (many_values, 1_000),
    "many-instances": (many_instances, 10_000),
    "many-exceptions": (many_exceptions, 1_000),
    "skewed-join": (skewed_join, 10_000),
    "high-arity": (high_arity, 30_000),
    "wide-scoring": (wide_scoring, 500),
    "wide-learning": (wide_learning, 500),
    "many-effects": (many_effects, 1_000),
    "many-actions": (many_actions, 1_000),
}


def measure(name):
    shape, usual_size = SHAPES[name]
    figures, times, silences, failed = [], [], [], False
    for size in usual_size, 10 * usual_size:
        files, command = shape(size)
        with tempfile.TemporaryDirectory() as folder:
            for file, text in files.items():
                Path(folder, file).write_text(text)
            done, shown, silence = run_on_terminal(RULEDSL, *command.split(), cwd=folder, ok=(0, 1))
        figures.append(f"{size:,}: {done.cpu_seconds:.2f} s, {done.peak_mb:.0f} MB")
        if error := re.search(r"error\S*?\[([a-z-]+)|Traceback", shown):
            figures[-1] += " (refused)" if error[1] == "limit" else f" ({error[0]})"
            failed |= error[1] != "limit" or done.cpu_seconds > MOST_SILENCE
        times.append(done.cpu_seconds)
        silences.append(silence)
    met = not failed and times[1] <= MOST_GROWTH * times[0] and max(silences) <= MOST_SILENCE
    report(name, f"{'; '.join(figures)}; silent for {max(silences):.1f} s at most", met)


if __name__ == "__main__":
    main({name: partial(measure, name) for name in SHAPES})
