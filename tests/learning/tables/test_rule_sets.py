"""`learn --target`: small sets of rules that predict."""

from itertools import product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ruledsl
from ruledsl.arrays.bitsets import unpack
from ruledsl.belief.tables.columns import keeps_unknown
from ruledsl.belief.tables.rows import infer_rows
from ruledsl.data.dataset import Dataset
from ruledsl.files.tables import read_table
from ruledsl.learning.tables import writing
from ruledsl.learning.tables.columns import profile_table
from ruledsl.learning.tables.counting import SupportCounter
from ruledsl.learning.tables.rule_sets import predictive
from ruledsl.learning.tables.rule_sets.mdl import RuleSet, scored_rule
from ruledsl.learning.tables.settings import TableSettings
from ruledsl.learning.tables.training import TrainingSet
from ruledsl.learning.tables.writing import FoundRules
from ruledsl.syntax.formatter import show_file

ROOT = Path(__file__).parents[3]
TABLES = ROOT / "benchmarks" / "data" / "tables"


def frame(cells, classes):
    return {**{f"x{i}": column for i, column in enumerate(cells.T)}, "y": classes}


def rules_of(kb):
    return [rule for rule in kb.program.belief_rules if rule.conditions]


@settings(max_examples=60)
@given(seed=st.integers(0, 10**6), classes=st.integers(2, 5))
def test_a_rule_s_number_is_the_interpreter_s_in_the_rows_that_it_decides(seed, classes):
    """Random rules, nested ones too, on rows with unknown cells."""
    random = np.random.default_rng(seed)
    cells = random.integers(0, 4, (300, 4))
    labels = np.where(
        random.random(300) < 0.3, 0, (cells[:, 0] + cells[:, 1] * cells[:, 2]) % classes
    )
    texts = np.where(random.random(cells.shape) < 0.1, "", cells.astype(str)).astype(object)
    texts[:, :2] = [[cell and f"v{cell}" for cell in row] for row in texts[:, :2]]
    table = read_table(frame(texts, labels))
    columns = profile_table(Dataset.of(table), TableSettings(target="y"))
    training = TrainingSet(table, columns.inputs, columns.target, SupportCounter())

    chosen, bodies = RuleSet(training), [()]
    for _ in range(40):
        body = (
            *bodies[random.integers(len(bodies))],
            training.items[random.integers(2, len(training.items))],
        )
        rule = scored_rule(training, body, int(random.integers(classes)))
        if not rule or any(abs(old.probability - rule.probability) < 1e-3 for old in chosen.rules):
            continue  # ties go undecided
        if chosen.with_rule(rule).cost < np.inf:
            chosen = chosen.with_rule(rule)
            bodies.append(rule.body)
    data = Dataset.of(table)
    found = FoundRules(predictive.counted_rules(chosen, data, columns), [], [])
    kb = ruledsl.parse(show_file(writing.lines(found, columns, data.header)))

    verdicts = infer_rows(
        kb.program, read_table(table, keep_unknown=keeps_unknown(kb.program)), ["y"]
    )[0]["y"]
    written = {(rule.conditions, rule.conclusion.low): rule.probability for rule in found.rules}
    for rule, rows in zip(chosen.rules, unpack(chosen.decided_by, len(table)), strict=False):
        number = written[rule.body, rule.label]
        alone = rows & ~verdicts.conflict
        assert verdicts.shares[alone, rule.label] == pytest.approx(number, abs=2e-3)
        if number > 0.5:
            assert (verdicts.decision[rows] == rule.label).all()
    assert verdicts.shares.min() > 0


@pytest.mark.parametrize(
    ("path", "target", "accuracy", "rules"),
    [
        (ROOT / "examples" / "votes.csv", "Class", 0.944, 5),
        (TABLES / "mushroom.csv", "class", 0.999, 12),
        (TABLES / "credit-g.csv", "class", 0.707, 7),
    ],
)
def test_real_tables_held_out(path, target, accuracy, rules):
    held_out = ruledsl.learn(path, target=target, cv=10).held_out
    assert held_out.accuracy >= accuracy
    assert np.mean(held_out.fold_rules) <= rules


def parity(cells):
    return cells[:, [1, 2, 4, 7, 8]].sum(axis=1) % 2


def multiplexer(cells):
    return cells[np.arange(len(cells)), 3 + cells[:, :3] @ [4, 2, 1]]


def long_conjunctions(cells):
    return cells[:, :6].all(axis=1) | (cells[:, 6:] == 0).all(axis=1)


@pytest.mark.parametrize("concept", [parity, multiplexer, long_conjunctions])
def test_concepts_of_many_conditions_are_learned_exactly(concept):
    every = np.array(list(product([0, 1], repeat=11)))
    seen = np.random.default_rng(0).permutation(every)[:1500]
    kb = ruledsl.learn(frame(seen, concept(seen)), target="y")
    assert kb.score(frame(every, concept(every))).accuracy == 1


def test_parity_with_too_few_rows_for_any_one_rule_to_stand_out():
    cells, fresh = np.random.default_rng(0).integers(0, 2, (2, 400, 10))
    kb = ruledsl.learn(frame(cells, parity(cells)), target="y")
    assert kb.score(frame(fresh, parity(fresh))).accuracy == 1


def test_max_conditions_holds():
    cells = np.random.default_rng(0).integers(0, 2, (2000, 11))
    kb = ruledsl.learn(frame(cells, multiplexer(cells)), target="y", max_conditions=2)
    assert max(len(rule.conditions) for rule in rules_of(kb)) <= 2


def test_thresholds_are_found_through_noise():
    random = np.random.default_rng(0)
    cells, fresh = random.random((2, 3000, 8))

    def box(cells):
        return (cells[:, 0] >= 0.37) & (cells[:, 1] < 0.62)

    kb = ruledsl.learn(frame(cells, box(cells) ^ (random.random(3000) < 0.1)), target="y")
    assert kb.score(frame(fresh, box(fresh))).accuracy > 0.985
    assert len(rules_of(kb)) <= 4


def test_many_classes():
    random = np.random.default_rng(0)
    patterns, labels = random.integers(0, 3, (19, 12)), random.integers(0, 19, 1500)
    cells = np.where(
        random.random((1500, 12)) < 0.05, random.integers(0, 3, (1500, 12)), patterns[labels]
    )
    held_out = ruledsl.learn(frame(np.array(list("abc"))[cells], labels), target="y", cv=2).held_out
    assert held_out.accuracy > 0.9


def test_noise_gives_no_rules():
    randoms = map(np.random.default_rng, range(10))
    tables = (frame(r.integers(0, 4, (400, 8)), r.random(400) < 0.4) for r in randoms)
    assert sum(bool(rules_of(ruledsl.learn(table, target="y"))) for table in tables) <= 1


def test_a_rare_class_gets_its_risk_factor_though_no_decision_changes():
    random = np.random.default_rng(0)
    cells = random.random((5000, 3)) < 0.1
    kb = ruledsl.learn(
        frame(cells, random.random(5000) < np.where(cells[:, 1], 0.3, 0.01)), target="y"
    )
    assert kb.infer("x1", "y")["y"].lower == pytest.approx(0.3, abs=0.05)


def test_rows_of_unknown_class_are_skipped():
    table = {
        "a": ["x"] * 40 + ["z"] * 50 + [None] * 30,
        "y": ["p"] * 30 + [None] * 10 + ["q"] * 50 + ["p"] * 30,
    }
    text = ruledsl.learn(table, target="y").to_text()
    assert "from 110 rows" in text
    assert "50 of 50 rows" in text
    assert "var y: p | q\n" in text


def balance(cells):
    return np.sign(cells[:, :4].sum(axis=1) - cells[:, 4:8].sum(axis=1))


@pytest.mark.parametrize("concept", [parity, balance, lambda cells: cells[:, :2] @ [1, 2]])
def test_ties_of_a_symmetric_table_leave_no_row_undecided(concept):
    cells = np.array(list(product([0, 1], repeat=9)))
    kb = ruledsl.learn(frame(cells, concept(cells)), target="y")
    score = kb.score(frame(cells, concept(cells)))
    assert score.undecided == 0
    assert score.accuracy >= (0.7 if concept is balance else 1)


def test_the_commonest_class_is_that_of_the_table_not_of_the_sample(monkeypatch):
    monkeypatch.setattr(predictive, "SAMPLE_ROWS", 100)
    cells = np.array(list(product([0, 1], repeat=11)))
    for classes in parity(cells), 1 - parity(cells):
        table = frame(cells, classes)
        assert ruledsl.learn(table, target="y").score(table).accuracy == 1


def test_each_number_is_the_rate_among_the_rows_that_get_it():
    """The second factor's rows overlap the first's, and the uncovered rows are safer than all."""
    random = np.random.default_rng(0)
    first = random.random(20_000) < 0.2
    second = random.random(20_000) < np.where(first, 0.7, 0.2)
    y = random.random(20_000) < np.where(first, 0.6, np.where(second, 0.18, 0.03))
    table = {"first": first, "second": second, "y": y}
    given = np.array(ruledsl.learn(table, target="y").infer(data=table, query="y = true")["y=true"])
    assert np.unique(given) == pytest.approx([0.03, 0.18, 0.6], abs=0.02)
    for number in np.unique(given):
        assert y[given == number].mean() == pytest.approx(number, abs=1e-3)


def test_a_large_table_of_weak_effects_gets_many_rules():
    random = np.random.default_rng(0)
    cells = random.random((40_000, 10)) < 0.04
    kb = ruledsl.learn(
        frame(cells, random.random(40_000) < 0.2 + 0.1 * cells.any(axis=1)), target="y"
    )
    assert len(rules_of(kb)) >= 8 or max(len(rule.conditions) for rule in rules_of(kb)) >= 8
