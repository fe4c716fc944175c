"""Random programs of belief rules, as lists of lines."""

import random

HEADER = ["object a b", "var K(_): u | v | w", "var T: hot | cold", "var N: 1 | 2 | 3"]
VALUES = {"K": "uvw", "T": ["hot", "cold"], "N": [1, 2, 3], "C": ["red", "blue"], "Age": [2, 5, 7]}
ARITIES = {"A": 0, "B": 0, "D": 0, "P": 1, "Q": 1, "R": 2, "K": 1, "T": 0, "N": 0, "C": 0, "Age": 0}
FLAT = [name for name, arity in ARITIES.items() if not arity]
CHANCES = [0, 0.05, 0.2, 0.35, 0.5, 0.6, 0.75, 0.9, 0.95, 1, 1]


def atom(rng, name, terms):
    arguments = ", ".join(rng.choice(terms) for _ in range(ARITIES[name]))
    return f"{name}({arguments})" if arguments else name


def literal(rng, name, terms, condition=False):
    subject = atom(rng, name, terms)
    if name not in VALUES:
        return rng.choice(["", "", "~"]) + subject
    if condition and name in ("N", "Age") and rng.random() < 0.6:
        return f"{subject} {rng.choice(['>', '>=', '<', '<='])} {rng.choice(VALUES[name])}"
    return f"{subject} {rng.choice(['=', '=', '!='])} {rng.choice(VALUES[name])}"


def rules(rng, names, count):
    bodies = []
    for _ in range(count):
        terms = rng.choice(["ab", "x", "xa", "xy"])
        body, head = [], rng.choice(names)
        if bodies and rng.random() < 0.5:  # an exception to an earlier rule
            body, head = rng.choice(bodies)
        body = body + [
            literal(rng, rng.choice(names), terms, True) for _ in range(rng.choice([0, 1, 1, 2]))
        ]
        bodies.append((body, head))
        conclusion = literal(rng, head, terms)
        variables = [v for v in "xy" if v in "".join([*body, conclusion])]
        tests = ["x != y"] * (len(variables) == 2 and rng.random() < 0.3)
        prefix = f"forall {' '.join(variables)}. " if variables else ""
        yield f"{prefix}{' & '.join(body + tests)} -{rng.choice(CHANCES)}-> {conclusion}".strip()


def facts(rng, names, count):
    subjects = sorted({(name, atom(rng, name, "ab")) for name in rng.choices(names, k=count)})
    rng.shuffle(subjects)

    def said(name, subject):
        own = literal(rng, name, "a")
        return own.replace(atom(rng, name, "a"), subject, 1)

    while subjects:
        first = subjects.pop()
        shape = rng.choice(
            ["X", "X", "0.9: X", "0.65: X", "0.6: X | 0.3: X", "0.7: X & Y", "0.5: X & Y | 0.4: X"]
        )
        second = subjects.pop() if subjects and "Y" in shape else None
        shape = shape if second else shape.replace(" & Y", "")
        yield "".join({"X": said(*first), "Y": second and said(*second)}.get(c, c) for c in shape)


def program(seed, names=tuple(ARITIES)):
    rng = random.Random(seed)
    names = rng.sample(list(names), rng.randint(2, 6))
    return [*HEADER, *rules(rng, names, rng.randint(3, 12)), *facts(rng, names, rng.randint(1, 4))]


def ladders(seed):
    """Runs of thresholds on one conclusion, among other rules, on a variable known more or less."""
    rng = random.Random(seed)
    head = rng.choice(["A", "A", "N", "C"])
    lines = [*HEADER, f"-{rng.choice(CHANCES)}-> {literal(rng, head, 'a')}"]
    for _ in range(rng.randint(1, 3)):
        rest = rng.choice(["", "", "B & ", "~D & ", "B & D & ", "Size > 1 & ", "Age < 7 & "])
        ops = rng.choice([[">", ">="], ["<", "<="]])
        for _ in range(rng.randint(1, 7)):
            test = f"Age {rng.choice(ops)} {rng.randint(1, 8)}"
            lines.append(f"{rest}{test} -{rng.choice(CHANCES)}-> {literal(rng, head, 'a')}")
    ages = [
        ["Age = 5"],
        ["0.2: Age = 2 | 0.3: Age = 5 | 0.4: Age = 7"],
        ["0.6: Age = 7 & Size = 2 | 0.3: Age = 2"],
        ["B -0.6-> Age = 7", "-0.3-> Age = 2", "-0.1-> Age = 5"],
        ["B -0.9-> Age = 5", f"{literal(rng, head, 'a')} -0.7-> Age = 7"],
    ]
    return [*lines, *rng.choice(ages), rng.choice(["B", "0.9: B"]), f"0.{rng.randint(1, 9)}: D"]


def spreading(seed, size=5):
    """Recursive rules that all favour their conclusions, on a random graph."""
    rng = random.Random(seed)
    chances = rng.choice([[0.9], [0.3], [0.9, 0.8], [0.95, 0.7, 0.6], [0.99, 0.55]])
    rules = [
        f"forall x y. Edge(x, y) -{rng.choice([*chances, 1])}-> Path(x, y)",
        *rng.sample(
            [
                "forall x y z. Path(x, y) & Edge(y, z) -P-> Path(x, z)",
                "forall x y z. Path(x, y) & Road(y, z) -P-> Path(x, z)",
                "forall x y z. Path(x, y) & Path(y, z) -P-> Path(x, z)",
                "forall x y. Path(y, x) & Road(x, x) -P-> Path(x, y)",
                "forall x y. Path(x, y) & Road(x, y) -P-> Far(y)",
                "forall x y. Far(x) & Road(x, y) -P-> Path(y, x)",
            ],
            rng.randint(1, 4),
        ),
    ]
    names = rng.choices(["Edge", "Edge", "Road", "Road", "Path"][: 4 + seed % 2], k=2 * size)
    atoms = {f"{name}(n{rng.randrange(size)}, n{rng.randrange(size)})" for name in names}
    doubts = rng.choice([[""], ["", "0.9: ", "0.97: "]])
    facts = [rng.choice(doubts) + atom for atom in sorted(atoms)]
    return [rule.replace("-P-", f"-{rng.choice(chances)}-") for rule in rules] + facts


def tangle(seed, size=25):
    """One large knot of cycles, in which nearly every instance has a weight of its own."""
    rng = random.Random(seed)

    def some():
        return f"{rng.choice(['', '', '', '~'])}V{rng.randrange(size)}"

    lines = [f"0.{rng.randint(70, 99)}: S{n}" for n in range(4)]
    lines += [f"S{n % 4} -0.{rng.randint(10, 99)}-> {some()}" for n in range(size // 2)]
    for _ in range(3 * size):
        body = " & ".join(some() for _ in range(rng.choice([1, 1, 1, 2])))
        lines.append(f"{body} -{rng.choice([0.9, 1, rng.randint(1, 99) / 100])}-> {some()}")
    return lines
