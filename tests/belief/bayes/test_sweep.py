"""A `likeliest` variable with many parents: its sweep beside its table, and its open rows."""

import random

import numpy as np
import pytest

import ruledsl
from ruledsl.belief.bayes.construction import builder
from ruledsl.belief.bayes.exact import credal
from ruledsl.belief.ground.net import LIKELIEST

CHANCES = [0, 0.05, 0.2, 0.3, 0.5, 0.5, 0.7, 0.8, 0.9, 0.95, 1]


@pytest.fixture
def always_sweep(monkeypatch):
    def force():
        for table in (builder._FEW_ROWS, builder._FEW_PARENTS):
            monkeypatch.setitem(table, LIKELIEST, 0)
        for name in ("_WRITTEN_OUT", "_FEW_STATES", "MOST_ROWS"):
            monkeypatch.setattr(builder, name, 0)

    return force


def one_effect(rng):
    """Rules for and against, with exceptions, certain rules, ties, and maybe a base rate."""
    lines = [f"-0.{rng.randint(1, 9)}-> {name}" for name in "ABCD"]
    lines += [f"-{rng.choice(CHANCES)}-> S"] * (rng.random() < 0.5) + ["Sure", "S"]
    bodies = {
        " & ".join(sorted("~" * (rng.random() < 0.2) + n for n in rng.sample(names, count)))
        for names in [["A", "B", "C", "D"] + ["Sure"] * (rng.random() < 0.2)]
        for count in rng.choices([1, 1, 2, 2, 3], k=rng.randint(3, 8))
    }
    lines += (f"{b} -{rng.choice(CHANCES)}-> {'~' * (rng.random() < 0.3)}S" for b in sorted(bodies))
    return ruledsl.parse("\n".join(lines))


def ends(kb):
    try:
        return np.array([belief[1:3] for belief in kb.infer(query=list("ABCD"))])
    except ruledsl.RuleError:
        return np.zeros((4, 2))


def test_a_sweep_gives_what_the_table_does(always_sweep):
    bases = [one_effect(random.Random(seed)) for seed in range(60)]
    expected = list(map(ends, bases))
    always_sweep()
    for kb, table in zip(bases, expected, strict=True):
        assert ends(kb) == pytest.approx(table, abs=1e-9), kb.to_text()


def test_the_closed_form_gives_what_all_the_fillings_do(monkeypatch):
    text = "var X: a | b | c\n-> 0.2: X = a | 0.3: X = b | 0.5: X = c\n-0.3-> Y\nS & ~T\n"
    kb = ruledsl.parse(text + "X = a & Y -0.7-> S\nX = b -0.2-> S\nX != c -0.4-> T\nY -0.6-> T")
    expected = np.array([belief[1:3] for belief in kb.infer()])
    monkeypatch.setattr(credal, "MOST_WAYS", 1)
    monkeypatch.delattr(credal, "LocalSearch")
    assert np.array([belief[1:3] for belief in kb.infer()]) == pytest.approx(expected)


def many_causes(count):
    strengths = np.linspace(0.1, 0.95, count).round(5).tolist()
    return [f"D{k} -{p}-> S" for k, p in enumerate(strengths)]


def test_open_rows_of_a_chain_are_filled_by_what_their_parents_are(always_sweep):
    """An ancestor's bounds come from a search, and lie just within those of all the fillings."""
    count = 9
    lines = [*many_causes(count), "-0.3-> G", *(f"-0.1-> D{k}" for k in range(count))]
    kb = ruledsl.parse("\n".join([*lines, *(f"G -0.5-> D{k}" for k in (1, 4, 7))]))
    expected = kb.infer("S")
    always_sweep()
    beliefs = kb.infer("S")
    assert beliefs["D4"][1:3] == pytest.approx(expected["D4"][1:3])
    assert beliefs["G"][1:3] == pytest.approx(expected["G"][1:3], abs=0.005)


def test_hundreds_of_causes_with_no_base_rate():
    lines = [*many_causes(300), *(f"-0.002-> D{k}" for k in range(300))]
    belief = ruledsl.parse("\n".join(lines)).infer("S")["D299"]
    # Without it, the greatest likelihood is that of the strongest cause, or 1 if there is none.
    strengths = np.linspace(0.1, 0.95, 300).round(5)[:-1]
    most = 0.998**299 + (0.002 * 0.998 ** np.arange(299)) @ strengths[::-1]
    # With it, the least is that of the weakest cause of at most 0.5, or else its own.
    weak = strengths[strengths <= 0.5]
    least = 0.95 * 0.998 ** len(weak) + (0.002 * 0.998 ** np.arange(len(weak))) @ weak
    assert belief.lower == pytest.approx(0.002 * least / (0.002 * least + 0.998 * most))
    assert belief.method == "exact"
