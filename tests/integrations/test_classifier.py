"""`RuleClassifier`."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.datasets import load_iris
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import ruledsl
from ruledsl import RuleClassifier

CREDIT = Path(__file__).parents[2] / "benchmarks" / "data" / "tables" / "credit-g.csv"


@parametrize_with_checks([RuleClassifier()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
def test_a_frame_of_text_and_numbers_gives_the_command_s_rules(read):
    frame = read(CREDIT)
    X, y = frame[[name for name in frame.columns if name != "class"]], frame["class"]
    model, kb = RuleClassifier().fit(X, y), ruledsl.learn(CREDIT, target="class")
    assert model.rules_ == str(model) == kb.to_text()
    assert pickle.loads(pickle.dumps(model)).score(X, y) == kb.score(CREDIT).accuracy


def test_iris():
    assert cross_val_score(RuleClassifier(), *load_iris(return_X_y=True), cv=3).mean() > 0.9


def test_missing_cells_are_unknown_and_unseen_values_are_reported():
    X = pd.DataFrame({"y": ["a"] * 30 + ["b"] * 20 + [None] * 5})
    model = RuleClassifier().fit(X, np.array([True] * 30 + [False] * 20 + [True] * 5))
    with pytest.warns(UserWarning, match="never seen c"):
        chances = model.predict_proba(pd.DataFrame({"y": ["b", None, "c"]}))
    assert chances[0, 0] > 0.9
    base_rate = model.knowledge_base_.program.belief_rules[0].probability
    assert chances[1:, 1] == pytest.approx([base_rate] * 2)


def test_numpy_scalars_as_parameters():
    X, y = load_iris(return_X_y=True)
    plain = RuleClassifier(top=3, max_conditions=2, keep_unknown=True)
    scalars = RuleClassifier(np.int64(3), np.int8(2), np.False_, np.True_)
    assert scalars.fit(X, y).rules_ == plain.fit(X, y).rules_
    assert "2 rules" in RuleClassifier(max_rules=np.int32(2)).fit(X, y).rules_


@pytest.mark.parametrize("labels", [["3.1", "3.10"], ["1", "1.0", "1e0"], ["", "?", "a"]])
def test_labels_that_read_alike_stay_distinct(labels):
    X, y = np.arange(60)[:, None] % len(labels), np.resize(labels, 60)
    assert RuleClassifier().fit(X, y).predict(X).tolist() == y.tolist()


def test_nan_in_a_list_of_lists_is_unknown():
    X = [["a", 1.5], ["b", np.nan], [np.nan, 2.5]] * 20
    model = RuleClassifier(top=9).fit(X, [0, 1, 2] * 20)
    assert "nan" not in model.rules_
    assert "x0 = a" in model.rules_


def rare_class():
    random = np.random.default_rng(0)
    X = random.random((3000, 2)) < 0.2
    return X, np.where(random.random(3000) < np.where(X[:, 0], 0.25, 0.02), "bad", "good")


@pytest.mark.parametrize(
    "options", [{"class_weight": "balanced"}, {"threshold": 0.1}, {"threshold": "good=0.9"}]
)
def test_a_rare_class_can_be_decided(options):
    X, y = rare_class()
    assert "bad" not in RuleClassifier().fit(X, y).predict(X)
    assert ((RuleClassifier(**options).fit(X, y).predict(X) == "bad") == X[:, 0]).all()


def test_many_numbered_classes():
    y = np.arange(400) % 40
    assert RuleClassifier().fit(y[:, None] * 1.5, y).score(y[:, None] * 1.5, y) == 1
