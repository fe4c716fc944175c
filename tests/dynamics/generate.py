"""Small random programs that use every part of the language of actions."""

import re
from random import Random
from typing import NamedTuple

HEADER = """\
object o1 o2
var K(_): u | v | w
var C: u | v
action a, b(_)
"""
DEFINITIONS = {
    "Linked": "define Linked(x) := exists y. R(x, y) & ~Q(y)",
    "Reach": "define Reach(x) := P(x)\ndefine Reach(y) := exists x. Reach(x) & R(x, y)",
    "Many": "define Many(x) := count y. R(x, y) & P(y)",
    "held": "define held := the x. Q(x)",
}
PERCEPTS = [
    "exists x. P(x) & Q(x)",
    "exists x y. P(x) & P(y) & R(x, y) & R(y, x)",
    "0.6: exists x. Q(x) & K(x) = u | 0.3: exists x y. Q(y) & R(x, y)",
    "0.5: exists x. P(x)",
]


class Case(NamedTuple):
    statements: list[str]
    actions: list[str]
    query: str

    @property
    def text(self):
        """The last line names each variable, so that any query may."""
        every = "A & B & W & P(o1) & Q(o1) & R(o1, o1) & F(o1) & Pos = o1 -> Named"
        return HEADER + "\n".join([*self.statements, every]) + "\n"


def case(seed, percepts=True, shapes=None):
    return _Generator(seed, shapes).case(percepts)


def random_facts(seed):
    """Facts for any case."""
    return list(_Generator(seed, None).facts())


class _Generator:
    def __init__(self, seed, shapes):
        self.random = random = Random(seed)
        self.pick, self.maybe = random.choice, lambda chance: random.random() < chance
        self.defined = [name for name in DEFINITIONS if self.maybe(0.25)]
        self.terms = self.pick([["o1", "o2"], ["x", "x", "y", "o1"], ["x", "x", "x", "o2"]])
        self.terms += ["held"] * ("held" in self.defined)
        self.shapes = shapes or random.sample(
            [
                "A",
                "B",
                "W",
                "P({})",
                "Q({})",
                "R({}, {})",
                "K({}) = {value}",
                "C = {two}",
                "Pos = {}",
            ],
            self.pick([2, 3, 5]),
        )

    def fill(self, shape):
        terms = self.pick(self.terms), self.pick(self.terms)
        return shape.format(*terms, value=self.pick("uvw"), two=self.pick("uv"))

    def effect(self):
        text = self.fill(self.pick(self.shapes))
        return f"~{text}" if "=" not in text and self.maybe(0.4) else text

    def condition(self, lags=True):
        reads = {"Linked": "Linked({})", "Reach": "Reach({})", "Many": "Many({}) >= 1"}
        shapes = [*self.shapes, "F({})", *(reads[n] for n in self.defined if n in reads)]
        text = self.fill(self.pick(shapes))
        if self.maybe(0.4):
            other = self.pick([">= 2", "= 0", "< 2", "!= 1"])
            text = text.replace(" = ", " != ").replace(">= 1", other) if "=" in text else f"~{text}"
        if lags and self.maybe(0.12):
            text = re.sub(r"^(~?\w+(\(.*\))?)", rf"\1[-{self.pick('12')}]", text)
        return text

    def action(self):
        return self.fill(self.pick(["a", "a", "*", "b({})"]))

    def outcomes(self):
        def effects():
            return " & ".join(self.effect() for _ in range(self.pick([1, 1, 2])))

        if self.maybe(0.25):
            return f"-> 0.5: {effects()} | {self.pick(['0.3', '0.5', '0'])}: {effects()}"
        return f",{self.pick(['0', '0.25', '0.6', '0.9', '1', '1'])}-> {effects()}"

    def rules(self):
        """A rule, and often exceptions to it."""
        conditions = [self.condition() for _ in range(self.pick([0, 1, 1, 2]))]
        action, outcomes = self.action(), self.outcomes()
        while True:
            text = f"{' & '.join(conditions)} -{action}{outcomes}".strip()
            names = quantified(text)
            if len(names) == 2 and self.maybe(0.2):
                text = f"x != y{' & ' * bool(conditions)}{' ' * (not conditions)}{text}"
            yield f"forall {' '.join(names)}. {text}" if names else text
            if self.maybe(0.5):
                return
            conditions = [*conditions, self.condition()]
            action = self.action() if action == "*" else action
            outcomes = re.sub(r"^,[\d.]+", f",{self.pick(['0', '0.4', '1'])}", outcomes)

    def facts(self):
        atoms = [
            "A",
            "B",
            "W",
            "P(o1)",
            "P(o2)",
            "Q(o1)",
            "Q(o2)",
            "F(o1)",
            "R(o1, o2)",
            "R(o2, o2)",
        ]
        chances = ["", "", "", "", "", "0.6: ", "0.3: ~"]
        yield from (self.pick(chances) + atom for atom in self.random.sample(atoms, 5))
        yield self.pick(["K(o1) = u", "0.5: K(o1) = u | 0.2: K(o1) = v", "0.7: K(o2) = w"])
        yield self.pick(["C = u", "0.4: C = v", "0.5: C = u & Pos = o2 | 0.5: Pos = o1"])

    def case(self, percepts):
        statements = [rule for _ in range(self.pick([1, 2, 3])) for rule in self.rules()]
        statements += [*(DEFINITIONS[name] for name in self.defined), *self.facts()]
        if percepts and self.maybe(0.2):
            statements.append(self.pick(PERCEPTS))
        self.terms = [term for term in self.terms if term not in "xy"]
        if self.maybe(0.3) and not (effect := self.effect()).endswith("W"):
            statements.append(f"item W := {self.condition(lags=False)} -a-> {effect}")
        actions = [self.fill(self.pick(["a", "a", "b({})"])) for _ in range(self.pick([1, 2, 3]))]
        self.terms += ["x"]
        query = " & ".join(self.condition(lags=False) for _ in range(self.pick([1, 2])))
        return Case(statements, actions, "exists x. " * bool(quantified(query)) + query)


def quantified(text):
    return sorted(set(re.findall(r"\b[xy]\b", text)))
