import numpy as np
import pytest

import ruledsl
from ruledsl.program import queries
from ruledsl.syntax.parser import parse_fact
from ruledsl.syntax.tree import Var
from tests.dynamics.helpers import EXAMPLES, FAILS, each


def test_a_distribution_is_a_value():
    start = ruledsl.load(EXAMPLES / "tiger.rules").start()
    heard = start.do("listen").see("Heard = left")
    assert (heard.chance("Tiger = left"), start.chance("Tiger = left")) == (0.85, 0.5)
    assert heard.history == (("do", "listen"), ("see", "Heard = left"))
    assert heard.marginals() == pytest.approx(
        {"Heard = left": 1, "Tiger = left": 0.85, "Tiger = right": 0.15}
    )
    rng = np.random.default_rng(0)
    samples = [heard.sample("open(right)", rng) for _ in range(100)]
    assert all(list(after.marginals()) == line["next"] for after, line in samples)
    assert 70 < sum("Escaped" in line["next"] for _, line in samples) < 97


def test_a_sample_respects_evidence_that_is_in_no_table():
    kb = ruledsl.parse(FAILS.format("S & ") + "0.5: S\n" + each("Up({})", 40))
    seen, rng = kb.start().do("a").see("~Up(m1)"), np.random.default_rng(0)
    states = [seen.sample("a", rng)[1]["state"] for _ in range(10)]
    assert all("S" in state and "Up(m1)" not in state for state in states)


def test_a_distribution_goes_on_under_new_rules_and_facts():
    text = "-a,0.5-> A & B\n-a,0.5-> C\n"
    before = ruledsl.parse(text).start().do("a")
    changed = ruledsl.parse(text + "forall x. A & B & C & P(x) -b-> Q(x)\nP(p)\nC")
    after = before.under(changed.program, [parse_fact("C", "<fact>")]).do("b")
    assert after.marginals() == {"A": 0.5, "B": 0.5, "C": 1, "P(p)": 1, "Q(p)": 0.5}
    assert after.bindings(queries.query(changed.program, "exists x. Q(x)")) == [
        ({Var("x"): "p"}, 0.5)
    ]


def test_belief_rules_are_told_what_is_false():
    kb = ruledsl.parse("-a,0-> Up\n~Up -> Alarm")
    assert kb.infer(do="a")["Alarm"].lower == 1
