"""A row of a table is answered exactly as the same facts are, by every method."""

import random
from itertools import product

import numpy as np
import pytest

import ruledsl
from ruledsl.belief.infer import infer
from ruledsl.belief.options import METHODS, InferenceOptions
from ruledsl.belief.tables.rows import TableInference
from ruledsl.data.table import Column
from ruledsl.diagnostics import RuleError
from ruledsl.syntax.tree import Atom

FLU = "-0.1-> Flu\nFlu -0.9-> Fever\n~Flu -0.01-> Fever\n"


@pytest.mark.parametrize("method", ["auto", "exact"])
def test_a_cell_that_refutes_a_rule_breaks_its_cycle(method):
    kb = ruledsl.parse(FLU + "Fever & Lab -0.95-> Flu")
    decisions = kb.infer(data={"Fever": ["yes"], "Lab": ["no"]}, query="Flu", method=method)
    given = kb.infer(["Fever", "~Lab"], "Flu", method=method)
    assert decisions["Flu.lower"] == [given["Flu"].lower] == [pytest.approx(10 / 11)]
    assert not decisions.warnings


def test_a_blank_cell_in_another_row_changes_nothing():
    kb = ruledsl.parse(FLU + "Fever -0.8-> Rest")
    decisions = kb.infer(data={"Fever": ["yes", None]}, query="Flu")
    assert decisions["Flu.lower"] == pytest.approx([10 / 11, 0.9])


def test_a_row_against_certain_rules_is_a_contradiction_as_a_fact_is():
    kb = ruledsl.parse("-> A\nA -> S\n~A -0.5-> S")
    for result in kb.infer(data={"S": ["no"]}, query="A"), kb.infer("~S", "A"):
        assert [warning.code for warning in result.warnings] == ["contradiction"]


def nearly_a_network(rng, names):
    """Full CPTs, but for a few missing rows, certain rules and rules that run backward."""
    for place, name in enumerate(names):
        parents = rng.sample(names[:place], min(place, rng.choice([0, 1, 1, 2])))
        for signs in product(["", "~"], repeat=len(parents)):
            if rng.random() < 0.93:
                chance = rng.choice([0, 1]) if rng.random() < 0.1 else rng.randint(1, 9) / 10
                yield f"{' & '.join(map(str.__add__, signs, parents))} -{chance}-> {name}".lstrip()
    for _ in range(rng.choice([0, 1, 1, 2])):
        a, b, c = rng.sample(names, 3)
        yield f"{a} & ~{b} -0.85-> {c}"


@pytest.mark.parametrize("seed", range(120))
def test_rows_agree_with_cases(seed):
    rng, names = random.Random(seed), list("ABCDEF")
    kb = ruledsl.parse("\n".join(nearly_a_network(rng, names)))
    goal = Atom(rng.choice(sorted(kb.program.concluded)))
    others = sorted(kb.program.signatures.keys() - {goal.name})
    options = InferenceOptions(METHODS["ml" if seed % 8 == 0 else "auto"])
    codes = {name: rng.choice([[0, 1], [0, 1, -1]]) for name in rng.sample(others, 3)}
    rows, expected = [], []
    for _ in range(8):
        row = {name: rng.choice(choices) for name, choices in codes.items()}
        facts = ["~" * code + name for name, code in row.items() if code >= 0]
        try:
            expected.append(infer(kb.given(facts).program, [goal], options)[goal.name][1:3])
            rows.append(row)
        except RuleError as error:
            assert error.diagnostics[0].code == "impossible-evidence"
    cells = {
        Atom(name): Column(name, ("true", "false"), np.array([row[name] for row in rows], int))
        for name in codes
    }
    verdicts = TableInference(kb.program, cells, len(rows), [goal], options).answer()[goal]
    found = np.column_stack([verdicts.lower[:, 0], verdicts.upper[:, 0]])
    assert found == pytest.approx(np.array(expected).reshape(-1, 2), abs=1e-9)
