"""Goal-directed grounding gives the beliefs that grounding everything gives."""

import random

import pytest

import ruledsl
from ruledsl.belief.infer import CaseInference, infer
from ruledsl.program.magic_sets import goal_directed
from ruledsl.syntax.tree import Atom

OBJECTS = "abcdef"
LINES = [
    "forall x: T. -0.1-> P(x)",
    "forall x. -0.2-> Q(x)",
    "forall x y. E(x, y) & P(x) -0.7-> Q(y)",
    "forall x y. E(x, y) & Q(x) -0.6-> Q(y)",
    "forall x y. boss(x) = y & Q(y) -0.8-> R(x)",
    "forall x. Q(x) & ~P(x) -0.3-> R(x)",
    "forall x. -0.05-> R(x)",
    "forall x. Total(x) > size(x) -0.9-> P(x)",
    "forall x: T. ~E(x, _) -0.4-> P(x)",
    "forall x y. Path(y, x) & P(y) & size(y) > 2 -0.5-> R(x)",
    "forall x. R(x) -0.6-> Alarm",
    "Alarm -0.9-> P(a)",
    "Q(b) -0.35-> P(c)",
    "R(c)",
    "~Q(d)",
    "0.5: U(a) & U(b)",
    "forall x. U(x) -0.65-> P(x)",
]
ALWAYS = """
define Total(x) := sum y. size(y) where E(y, x)
define Path(x, y) := E(x, y)
define Path(x, z) := exists y. Path(x, y) & E(y, z)
var P(_): true | false
var Q(_): true | false
var R(_): true | false
"""


@pytest.mark.parametrize("seed", range(60))
def test_the_beliefs_are_the_same(seed):
    rng = random.Random(seed)
    lines = [line for line in LINES if rng.random() < 0.55]
    lines += (f"E({rng.choice(OBJECTS)}, {rng.choice(OBJECTS)})" for _ in range(4))
    lines += (f"size({o}) = {rng.randrange(5)} & boss({o}) = {rng.choice('abz')}" for o in OBJECTS)
    lines += (f"T({o})" for o in rng.sample(OBJECTS, 4))
    if seed % 3 == 0:
        lines += [f"unchained {', '.join(rng.sample('PQR', 2))}", "Q(a)", "P(b)", "Q(e)"]
    program = ruledsl.parse(ALWAYS + "\n".join(lines)).program
    for name in ["Total", *sorted(program.concluded - {"Alarm"})]:
        goals = [Atom(name, (rng.choice(OBJECTS),))]
        (whole,), (narrow,) = (infer(p, goals) for p in (program, goal_directed(program, goals)))
        assert narrow.proposition == whole.proposition
        assert (narrow.lower, narrow.upper) == pytest.approx((whole.lower, whole.upper))


def test_only_what_bears_on_the_query_is_grounded(write):
    write("next.csv", "from,to\n" + "".join(f"n{k},n{k + 1}\n" for k in range(2000)))
    kb = ruledsl.parse(
        'load Next from "next.csv"\nforall x. -0.1-> Ill(x)\nforall x. Ill(x) -0.5-> Away(x)\n'
        "forall x y. Next(x, y) & Ill(x) -0.9-> Ill(y)"
    )
    narrow = goal_directed(kb.program, [Atom("Ill", ("n2",))])
    assert len(CaseInference(narrow, independent=False).net.rule) == 5
    beliefs = kb.infer(query=["Ill(n2)"])
    assert beliefs["Away(n0)"].lower == pytest.approx(0.05)  # it was not asked for
