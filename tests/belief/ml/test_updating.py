import random
import re

import numpy as np
import pytest

import ruledsl
from ruledsl.arrays import graphs
from ruledsl.belief.ground import ground_rules
from ruledsl.belief.ground.grounding import ground
from ruledsl.belief.ground.overrides import find_overrides
from ruledsl.belief.ml import corrections, monotone, propagation
from ruledsl.belief.ml.compiled import compile_net
from ruledsl.belief.options import ML_ONLY
from ruledsl.belief.tables.rows import TableInference
from ruledsl.data.table import Column
from ruledsl.program import threshold_chains
from ruledsl.syntax.tree import Atom, Literal
from tests.belief import programs
from tests.belief.reference import OTHER, Reference

SEEDS = range(300)


def parse(lines):
    return ruledsl.parse("\n".join(lines) + "\n")


def compile_program(program):
    net = ground(program)
    return compile_net(net, find_overrides(net))


def figures(beliefs):
    return {b.proposition: (b.lower, b.upper, b.conflict) for b in beliefs}


def check(lines, independent):
    kb = parse(lines)
    reference = Reference(kb.program, independent)
    beliefs = kb.infer(method="ml", independent=independent)
    expected = {}
    for atom, intervals in reference.intervals.items():
        for value in intervals.keys() - {OTHER}:
            text = kb.program.show(Literal(atom, "=", value))
            expected[text] = intervals[value]
            if text in beliefs:
                sure = any(lower > 1 - 1e-9 for v, (lower, _, _) in intervals.items() if v != OTHER)
                ignores = {re.sub(r"^~| = .*", "", one) for one in beliefs[text].ignores}
                assert ignores == (set() if sure else set(map(str, reference.ignores(atom)))), text
    for text in expected.keys() | figures(beliefs).keys():
        assert beliefs[text][1:4] == pytest.approx(expected.get(text, (0, 1, False)), abs=1e-9), (
            text
        )


@pytest.mark.parametrize("seed", SEEDS)
def test_updating(seed, monkeypatch):
    monkeypatch.setattr(propagation, "_MANY_VALUES", 1 if seed % 3 else 100)
    check(programs.program(seed), independent=seed % 4 == 0)


@pytest.mark.parametrize("seed", range(300, 360))
def test_bindings_listed_instead_of_matched(seed, monkeypatch):
    monkeypatch.setattr(ground_rules, "MANY_RULES", 0)
    monkeypatch.setattr(ground_rules, "_FEW_BINDINGS", 2 + seed % 3)
    check(programs.program(seed), independent=False)


@pytest.mark.parametrize("seed", range(15))
def test_large_cycles(seed):
    check(programs.tangle(seed), independent=seed % 2 == 0)


@pytest.mark.parametrize("seed", range(12))
def test_cycles_of_rules_that_all_agree(seed):
    arrow = f"-{[0.9, 0.3, 0.5, 1][seed % 4]}->"
    lines = [re.sub(r"-[\d.]+->", arrow, line.replace("~", "")) for line in programs.tangle(seed)]
    check(lines[:40], independent=seed % 3 == 0)


@pytest.mark.parametrize("seed", range(40))
def test_monotone_recursion(seed, monkeypatch):
    monkeypatch.setattr(monotone, "_SWEEPS", seed % 3)
    monkeypatch.setattr(monotone, "_AT_ONCE", 7)
    monkeypatch.setattr(monotone, "_MANY_STEPS", 1 if seed % 5 < 2 else 100)
    check(programs.spreading(seed, size=4), independent=seed % 4 == 0)


@pytest.mark.parametrize("seed", range(4))
def test_deep_nets_without_cycles(seed):
    rng = random.Random(seed)
    lines = ["0.99: V0", "V1"]
    for n in range(2, 60):
        lines.append(f"V{n - rng.randint(1, 2)} -0.9{rng.randint(5, 9)}-> V{n}")
        lines += [f"V{n - 1} & V{rng.randrange(n - 1)} -0.999-> W{n}", f"W{n} -0.999-> V{n}"]
    check(rng.sample(lines, len(lines)), independent=seed % 2 == 0)


@pytest.mark.parametrize("seed", range(60))
def test_sweeps_change_no_default_answer(seed, monkeypatch):
    def results():
        beliefs = parse(programs.spreading(seed, size=7)).infer()
        return [(b.proposition, b.note) for b in beliefs], [x for b in beliefs for x in b[1:3]]

    swept = results()
    monkeypatch.setattr(monotone, "_is_monotone", lambda compiled, graph: False)
    notes, ends = results()
    assert swept == (notes, pytest.approx(ends, abs=1e-9))


@pytest.mark.parametrize("seed", range(150))
def test_threshold_chains(seed, monkeypatch):
    monkeypatch.setattr(threshold_chains, "_LONG", 2)
    monkeypatch.setattr(corrections, "_PAIRS_AT_ONCE", 8)
    check(programs.ladders(seed), independent=seed % 4 == 0)


@pytest.mark.parametrize("seed", range(30))
def test_chains_change_no_row_and_no_explanation(seed, monkeypatch):
    def results(shortest):
        monkeypatch.setattr(threshold_chains, "_LONG", shortest)
        kb = parse(programs.ladders(seed))
        conclusion = kb.program.belief_rules[0].conclusion
        ages = {Atom("Age"): Column("Age", (1, 2.5, 5, 8), np.arange(-1, 4))}
        verdicts = TableInference(kb.program, ages, 5, [conclusion.atom], ML_ONLY).answer()[
            conclusion.atom
        ]
        beliefs = [(belief.lower, belief.upper) for belief in kb.infer()]
        figures = np.concatenate([verdicts.lower, verdicts.upper, beliefs], axis=None)
        return figures, str(kb.explain(str(conclusion)))

    chained, listed = results(2), results(100)
    assert np.allclose(chained[0], listed[0], atol=1e-9)
    assert chained[1] == listed[1]


@pytest.mark.parametrize("seed", range(40))
def test_rows_that_all_pass_the_lower_thresholds(seed, monkeypatch):
    rng = random.Random(seed)
    head = rng.choice(["A", "N"])
    lines = [*programs.HEADER, "B", rng.choice(["D", "0.6: D"])]
    for bound in rng.choices(range(14), k=12):
        rest = rng.choice(["", "", "", "", "", "D & "])
        conclusion = programs.literal(rng, head, "a")
        lines.append(f"{rest}Age > {bound} -{rng.choice(programs.CHANCES)}-> {conclusion}")
    lines.append(f"B -{rng.choice(programs.CHANCES)}-> {programs.literal(rng, head, 'a')}")

    def verdicts(shortest):
        monkeypatch.setattr(threshold_chains, "_LONG", shortest)
        ages = {Atom("Age"): Column("Age", (9, 10, 11.5, 20), np.arange(4))}
        rows = TableInference(parse(lines).program, ages, 4, [Atom(head)], ML_ONLY)
        result = rows.answer()[Atom(head)]
        return np.concatenate([result.lower, result.upper, result.conflict], axis=None)

    assert np.allclose(verdicts(2), verdicts(100), atol=1e-9)


def test_a_long_chain_needs_no_pairs():
    lines = [f"Level > {n} -{(n % 9 + 1) / 10}-> Flood" for n in range(5000)]
    assert parse([*lines, "Level = 4000.5"]).infer()["Flood"][1:3] == pytest.approx((0.5, 0.5))


def test_scipy_finds_the_same_cycles(monkeypatch):
    monkeypatch.setattr(graphs, "_MANY_EDGES", 1)
    for seed in range(3):
        check(programs.tangle(seed), independent=False)


@pytest.mark.parametrize("seed", range(60))
def test_order_and_names_change_nothing(seed):
    lines = programs.program(seed)
    swap = {"a": "b", "b": "a", "x": "y", "y": "x", "A": "Z", "Z": "A", "P": "E", "E": "P"}

    def renamed(text):
        return re.sub(r"\b\w\b", lambda word: swap.get(word[0], word[0]), text)

    shuffled = random.Random(seed).sample(lines, len(lines))
    before = figures(parse(lines).infer(method="ml"))
    after = figures(parse(map(renamed, shuffled)).infer(method="ml"))
    assert before.keys() == set(map(renamed, after))
    for text, belief in after.items():
        assert before[renamed(text)] == pytest.approx(belief, abs=1e-9)


@pytest.mark.parametrize("seed", range(60))
def test_a_row_is_a_case_with_its_cells_given(seed, monkeypatch):
    monkeypatch.setattr(propagation, "_MANY_VALUES", 1 + seed % 2 * 100)
    rng = random.Random(seed)
    lines = programs.program(seed, programs.FLAT)
    lines += rng.choice(
        [
            [],
            ["forall n m. Left = n & Right = m & n < m -0.7-> A"],
            ["define Low := Left < 3", "~Low & B -0.8-> A", "Right > 2 -0.4-> B"],
            ["define Has(n) := Left = n", "forall n. Has(n) & Right = n -0.2-> A"],
        ]
    )
    kb = parse(lines)
    signatures = kb.program.signatures
    queried = [Atom(rng.choice(sorted(kb.program.concluded)))]
    evidence = {}
    for name, signature in signatures.items():
        if (
            Atom(name) not in queried
            and not signature.arity
            and name != "Low"
            and rng.random() < 0.7
        ):
            values = signature.values if signature.closed else (*signature.values, 1, 2.5, 6, "odd")
            codes = [rng.randrange(rng.choice([-1, 0]), len(values)) for _ in range(6)]
            evidence[Atom(name)] = Column(name, values, np.array(codes))
    verdicts = TableInference(kb.program, evidence, 6, queried, ML_ONLY).answer()[queried[0]]
    for row in range(6):
        cells = [
            Literal(a, "=", c.values[c.codes[row]])
            for a, c in evidence.items()
            if c.codes[row] >= 0
        ]
        beliefs = kb.infer(map(str, cells), method="ml")
        for place, value in enumerate(verdicts.values):
            if value is not None:
                found = verdicts.lower[row, place], verdicts.upper[row, place]
                assert found == pytest.approx(
                    beliefs[str(Literal(queried[0], "=", value))][1:3], abs=1e-9
                )


@pytest.mark.parametrize("seed", range(20))
def test_speculation_counts_the_same_instances(seed, monkeypatch):
    lines = [line for line in programs.tangle(seed) if seed % 2 or "&" not in line]

    def counted():
        return parse(lines).infer(method="ml")._inference.updated.state.counted.tolist()

    speculative, whole_round = counted(), propagation.CycleSolver._round
    monkeypatch.setattr(
        propagation.CycleSolver,
        "_round",
        lambda solver, chosen, due: whole_round(solver, chosen[due], due[due]),
    )
    assert speculative == counted()
