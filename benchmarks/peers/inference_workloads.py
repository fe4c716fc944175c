"""Seeded workloads for inference, and their text for each system. Standard library only."""

import random
from itertools import cycle
from typing import NamedTuple


class Datalog(NamedTuple):
    """Facts by relation, and (head, body) rules. An atom is (relation, one-letter variables)."""

    facts: dict[str, list[tuple[int, ...]]]
    rules: list[tuple[tuple[str, str], list[tuple[str, str]]]]

    def for_clingo(self):
        def atom(name, variables):
            return f"{name}({','.join(variables.upper())})"

        lines = [f"{n}({','.join(map(str, r))})." for n, rows in self.facts.items() for r in rows]
        lines += [
            f"{atom(*head)} :- {', '.join(atom(*a) for a in body)}." for head, body in self.rules
        ]
        name, variables = self.rules[-1][0]
        return "\n".join([*lines, f"#show {name}/{len(variables)}."])

    def save(self, folder, *arrows):
        """Writes the facts as tables and the rules, with the arrows in turn. Gives their path."""

        def atom(name, variables):
            return f"{name}({', '.join(variables)})"

        for name, rows in self.facts.items():
            cells = ["xy"[: len(rows[0])], *rows]
            (folder / f"{name}.csv").write_text(
                "".join(",".join(map(str, r)) + "\n" for r in cells)
            )
        lines = [f'load {name} from "{name}.csv"' for name in self.facts]
        for (head, body), arrow in zip(self.rules, cycle(arrows)):
            variables = " ".join(sorted({v for _, own in body for v in own}))
            lines.append(
                f"forall {variables}. {' & '.join(atom(*a) for a in body)} {arrow} {atom(*head)}"
            )
        (folder / "job.rules").write_text("\n".join(lines) + "\n")
        return folder / "job.rules"


def pairs(rng, nodes, count):
    found = set()
    while len(found) < count:
        found.add(tuple(rng.sample(range(nodes), 2)))
    return sorted(found)


def closure(size=1250):
    """The transitive closure of twice as many edges as nodes: about a million pairs."""
    rules = [(("path", "xy"), [("edge", "xy")]), (("path", "xz"), [("path", "xy"), ("edge", "yz")])]
    return Datalog({"edge": pairs(random.Random(1), size, 2 * size)}, rules)


def reachability(edges, sources):
    facts = {"friend": edges, "smokes": [(source,) for source in sources]}
    return Datalog(facts, [(("smokes", "y"), [("smokes", "x"), ("friend", "xy")])])


def spread(size=100_000):
    """Spread from three sources, over ten edges a node."""
    return reachability(pairs(random.Random(1), size, 10 * size), range(3))


def contacts(size=100_000):
    """The same spread over two kinds of edge, so that its rules can differ in probability."""
    facts, (rule,) = spread(size)
    facts |= {"friend": facts["friend"][::2], "kin": facts["friend"][1::2]}
    return Datalog(facts, [rule, (("smokes", "y"), [("smokes", "x"), ("kin", "xy")])])


def chain(size=10_000):
    """Spread along one path: one new fact a round."""
    return reachability([(n, n + 1) for n in range(size)], [0])


def join(size=40_000):
    """A join of three relations, with about 25 matches for each fact of one."""
    rng = random.Random(1)
    facts = {name: pairs(rng, size // 5, size) for name in "abc"}
    return Datalog(facts, [(("q", "xw"), [("a", "xy"), ("b", "yz"), ("c", "zw")])])


def doubling(size=220):
    """The closure by a non-linear rule: few pairs, each derived from a hundred others."""
    facts, (first, _) = closure(size)
    return Datalog(facts, [first, (("path", "xz"), [("path", "xy"), ("path", "yz")])])


def pointers(size=1000):
    """Andersen's points-to analysis of random `y = &x`, `y = x`, `y = *x` and `*y = x`."""
    rng = random.Random(1)
    shares = {"address": 0.5, "assign": 0.7, "fetch": 1 / 6, "store": 1 / 6}
    rules = [
        (("points", "yx"), [("address", "yx")]),
        (("points", "yx"), [("assign", "yz"), ("points", "zx")]),
        (("points", "yw"), [("fetch", "yx"), ("points", "xz"), ("points", "zw")]),
        (("points", "zw"), [("store", "yx"), ("points", "yz"), ("points", "xw")]),
    ]
    return Datalog({name: pairs(rng, size, int(size * n)) for name, n in shares.items()}, rules)


class Rule(NamedTuple):
    layer: int
    conditions: list[tuple[str, bool]]
    probability: float
    head: str


class Net(NamedTuple):
    """Propositional rules in layers, and rows of evidence on every input."""

    rules: list[Rule]
    rows: list[dict[str, bool]]
    outputs: list[str]

    def for_ruledsl(self, facts):
        def literal(atom, sign):
            return atom if sign else f"~{atom}"

        lines = [literal(*item) for item in self.rows[0].items()] if facts else []
        for _, conditions, probability, head in self.rules:
            lines.append(f"{' & '.join(literal(*c) for c in conditions)} -{probability}-> {head}")
        return "\n".join(lines) + "\n"

    def for_problog(self):
        lines = [f"{atom}." if true else f"{atom} :- fail." for atom, true in self.rows[0].items()]
        for _, conditions, probability, head in self.rules:
            body = ", ".join(atom if sign else "\\+" + atom for atom, sign in conditions)
            lines.append(f"{probability}::{head} :- {body}.")
        return "\n".join(lines)

    def table(self):
        rows = (",".join(str(cell).lower() for cell in row.values()) for row in self.rows)
        return "\n".join([",".join(self.rows[0]), *rows]) + "\n"


def layered(rule_count, layers, row_count):
    """Four rules a conclusion, each with one to three conditions on the layer below."""
    rng, width = random.Random(1), rule_count // (4 * layers)
    atoms = [[f"n{layer}_{n}" for n in range(width)] for layer in range(layers + 1)]
    rules = [
        Rule(
            layer,
            [
                (atom, rng.random() < 0.75)
                for atom in rng.sample(atoms[layer - 1], rng.randint(1, 3))
            ],
            rng.randint(5, 99) / 100,
            head,
        )
        for layer in range(1, layers + 1)
        for head in atoms[layer]
        for _ in range(4)
    ]
    rows = [{atom: rng.random() < 0.75 for atom in atoms[0]} for _ in range(row_count)]
    return Net(rules, rows, atoms[-1])
