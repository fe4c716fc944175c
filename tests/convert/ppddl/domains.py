"""Random PPDDL domains of one action, over three objects."""

from itertools import product

from tests.convert.ppddl.simulator import Simulator

OBJECTS = {"c": ("thing",), "d": ("thing", "box"), "e": ("place",)}
ARITIES = {"p": 0, "q": 1, "r": 1, "s": 2}
ATOMS = [(name, *row) for name, n in ARITIES.items() for row in product(OBJECTS, repeat=n)]
TYPES = ["object", "object", "thing", "box", "place"]


def text(form):
    return f"({' '.join(map(text, form))})" if isinstance(form, list | tuple) else str(form)


class RandomDomain:
    def __init__(self, rng):
        self.rng = rng
        self.types = [rng.choice(TYPES[:3]), rng.choice(TYPES)]
        self.precondition = self.condition(["?a", "?b"], 1) if rng.random() < 0.4 else ["and"]
        self.effect = ["and", *(self.change(["?a", "?b"], 3) for _ in range(rng.randint(1, 3)))]
        self.simulator = Simulator(self.domain(), OBJECTS)

    def atom(self, scope):
        name = self.rng.choice("pqqqrs")
        terms = [*scope, *scope[2:], "c"]
        return [name, *(self.rng.choice(terms) for _ in range(ARITIES[name]))]

    def quantified(self, word, scope, body):
        variable = self.rng.choice(["?x", "?y"])
        return [word, [variable, "-", self.rng.choice(TYPES)], body([*scope, variable])]

    def condition(self, scope, depth):
        kind = self.rng.choice(
            ["atom", "atom", "not", "=", "and", "or", "imply", "exists", "forall"]
        )
        if kind == "atom" or depth < 0:
            return self.atom(scope)
        if kind == "=":
            return ["=", *self.rng.sample([*scope, "c"], 2)]
        if kind in ("exists", "forall"):
            return self.quantified(kind, scope, lambda inner: self.condition(inner, depth - 1))
        return [kind, *(self.condition(scope, depth - 1) for _ in range(1 + (kind != "not")))]

    def change(self, scope, depth):
        kind = self.rng.choice(["literal", "and", "when", "forall", "probabilistic"])
        if kind == "literal" or not depth:
            return self.rng.choice([self.atom(scope), ["not", self.atom(scope)]])
        if kind == "and":
            return ["and", self.change(scope, depth - 1), self.change(scope, depth - 1)]
        if kind == "when":
            return ["when", self.condition(scope, 1), self.change(scope, depth - 1)]
        if kind == "forall":
            return self.quantified(kind, scope, lambda inner: self.change(inner, depth - 1))
        chances = self.rng.choice([[0.3], [0.5, 0.5], [0.2, 0.7]])
        return [kind, *(part for p in chances for part in (p, self.change(scope, depth - 1)))]

    def domain(self):
        return f"""(define (domain random) (:types box - thing place) (:constants c - thing)
            (:predicates (p) (q ?x) (r ?x) (s ?x ?y))
            (:action act :parameters (?a - {self.types[0]} ?b - {self.types[1]})
             :precondition {text(self.precondition)} :effect {text(self.effect)}))"""

    def problem(self, state):
        return f"""(define (problem one) (:domain random) (:objects d - box e - place)
            (:init {" ".join(map(text, sorted(state)))}))"""

    def state(self):
        return frozenset(atom for atom in ATOMS if self.rng.random() < 0.6)

    def action(self):
        return ("act", *(self.rng.choice(self.simulator.of_type(kind)) for kind in self.types))
