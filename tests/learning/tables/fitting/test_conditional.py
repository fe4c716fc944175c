"""The likelihoods that `fit` climbs are the interpreter's."""

import random
from itertools import product

import numpy as np
import pytest
from attrs import evolve

import ruledsl
from ruledsl.belief.tables.rows import TableInference
from ruledsl.data.table import Column
from ruledsl.learning.tables.coverage import likelihoods
from ruledsl.learning.tables.fitting.conditional import ConditionalFit
from ruledsl.syntax.constants import FALSE, TRUE
from ruledsl.syntax.tree import Atom

INPUTS = "ABCDE"
DOMAINS = {
    "var X: u | v": "uv",
    "var X: u | v | w": "uvw",
    "var X: u | v | w | z": "uvwz",
    "": "uvw",
}


def random_rules(rng, way, exceptions):
    """A file, and the values of its column X."""
    declaration, values = rng.choice(list(DOMAINS.items()))
    heads = [f"X {op} {value}" for value in values[:3] for op in ("=", "=", "!=")]
    if way == "causes":
        declaration, values, heads = "", (TRUE, FALSE), ["X", "X", "~X"]
    lines = [declaration, f"combine X: {way}"]
    if way == "evidence" or rng.random() < 0.5:
        based = heads[:-3:3][: rng.randint(1, len(values) - 1)] or heads[:1]
        lines += (f"-{rng.uniform(0.05, 0.3):.4f}-> {head}" for head in based)
    bodies = [*INPUTS, *(["A & B", "A & B & C", "C & D"] if exceptions else [])]
    lines += (f"{body} -{rng.uniform(0.01, 0.99):.4f}-> {rng.choice(heads)}" for body in bodies)
    return "\n".join(lines), tuple(values)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("exceptions", [False, True])
@pytest.mark.parametrize("way", ["likeliest", "causes", "evidence"])
def test_the_closed_forms_agree_with_the_interpreter(way, exceptions, seed):
    text, values = random_rules(random.Random(seed), way, exceptions)
    program = ruledsl.parse(text).program
    *inputs, outcomes = np.array(list(product(*[range(2)] * len(INPUTS), range(len(values))))).T
    cells = {Atom(n): Column(n, (TRUE, FALSE), c) for n, c in zip(INPUTS, inputs, strict=True)}
    column = Column("X", values, outcomes)
    verdicts = TableInference(program, cells, len(outcomes), [Atom("X")]).answer()[Atom("X")]
    fit = ConditionalFit(evolve(program, belief_rules=()), program.belief_rules, cells, column)
    errors = abs(fit.likelihoods() - likelihoods(verdicts, column))
    if way == "likeliest" and exceptions and len(values) > 2:  # see `likeliest`
        assert errors.mean() < 0.002, text
    else:
        assert errors.max() < 1e-9, text
