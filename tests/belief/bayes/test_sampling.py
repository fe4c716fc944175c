"""Sampled intervals under unlikely evidence, by each way of drawing what leads to it."""

import random

import numpy as np
import pytest

import ruledsl
from ruledsl.belief.bayes.sampling import estimates, gibbs, importance, join_graph


def diagnosis(way, diseases=14, signs=10, causes=5):
    rng, lines = random.Random(1), [f"combine S: {way}", "forall s. -0.01-> S(s)"]
    lines += ["var Age: young | old", "0.7: Age = young", "Age = old -0.1-> D0", "D0 -0.5-> Rest"]
    lines += [f"-0.02-> D{disease}" for disease in range(diseases)] + ["-0.1-> Rest"]
    for sign in range(signs):
        chosen = rng.sample(range(diseases), causes)
        lines += [f"D{d} -0.{rng.randint(2, 9)}-> S({sign})" for d in chosen]
        lines.append("~" * (sign >= 8) + f"S({sign})")
    return ruledsl.parse("\n".join(lines))


def assert_honest(kb, widest):
    exact, beliefs = kb.infer(method="exact"), kb.infer(method="sample")
    truth = np.array([belief.lower for belief in exact])
    lower, upper = np.array([belief[1:3] for belief in beliefs]).T
    assert beliefs.warnings == exact.warnings
    assert (upper - lower).max() < widest
    assert np.count_nonzero((truth < lower - 1e-9) | (truth > upper + 1e-9)) <= 1
    assert np.maximum(lower - truth, truth - upper).max() < 0.01


def test_signs_of_an_effect_that_no_forward_sample_meets():
    signs = (f"Rare -0.8-> S{k}\n~Rare -0.2-> S{k}\nS{k}" for k in range(8))
    text = "\n".join(["-0.3-> Travel", "Travel -0.00002-> Rare", "-0.00001-> Rare", *signs])
    assert_honest(ruledsl.parse(text), 0.03)


def test_observed_members_of_a_cycle_of_causes():
    lines = ["combine Ill: causes", "Ill(0) & Ill(3) & Ill(6) & ~Ill(2)"]
    for k in range(9):
        lines += [f"-0.003-> Ill({k})", *(f"Ill({(k + s) % 9}) -0.2-> Ill({k})" for s in (1, -1))]
    assert_honest(ruledsl.parse("\n".join(lines)), 0.03)


@pytest.mark.parametrize("way", ["causes", "evidence", "likeliest"])
def test_a_join_graph_whose_buckets_are_split(way, monkeypatch):
    monkeypatch.setattr(join_graph, "_MOST_CELLS", 128)
    monkeypatch.setattr(join_graph, "_FEWEST_CELLS", 128)
    monkeypatch.setattr(estimates, "gibbs", lambda *_: None)
    assert_honest(diagnosis(way), 0.1)


@pytest.mark.parametrize(
    ("way", "most_rows"), [("causes", 4), ("evidence", 4), ("likeliest", 256)], ids=str
)
def test_gibbs_chains_on_sums_and_on_tables(way, most_rows, monkeypatch):
    monkeypatch.setattr(estimates, "_UPSTREAM_CELLS", 0)
    monkeypatch.setattr(gibbs, "MOST_ROWS", most_rows)
    monkeypatch.delattr(importance.ImportanceSampler, "adapt")
    assert_honest(diagnosis(way), 0.06)


def test_chains_that_do_not_mix_are_not_used(monkeypatch):
    monkeypatch.setattr(estimates, "_UPSTREAM_CELLS", 0)
    monkeypatch.setattr(gibbs, "_MOST_SWEEPS", 16)
    copies = (f"X{k} -0.99999-> X{k + 1}\n~X{k} -0.00001-> X{k + 1}" for k in range(3))
    assert_honest(ruledsl.parse("\n".join(["-0.01-> X0", *copies, "X3 -> S\n-0.002-> S\nS"])), 0.1)


def test_priors_that_one_fact_ties_together_stay_tied(monkeypatch):
    monkeypatch.setattr(estimates, "_UPSTREAM_CELLS", 0)
    text = "0.01: A & B | 0.99: ~A & ~B\nA -0.9-> S\n-0.001-> S\nS\nB -0.9-> T\n-0.1-> T"
    assert_honest(ruledsl.parse(text), 0.1)


@pytest.mark.parametrize("facts", ["0.8: B", "0.8: B\n0.3: C", "0.8: B\n0.8: C\nD", "0.6: B & C"])
def test_uncertain_evidence_that_few_forward_samples_meet(facts):
    rules = "combine B: causes\ncombine C: causes\n-0.001-> A\nA -0.01-> B\n-0.001-> C\n"
    rules += "A -0.9-> C\nC -0.5-> D\n~C -0.1-> D\n"
    assert_honest(ruledsl.parse(rules + facts), 0.06)
