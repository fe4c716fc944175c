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
    assert chances[1:, 1] == pytest.approx([35 / 55] * 2, abs=1e-4)


def test_many_numbered_classes():
    y = np.arange(400) % 40
    assert RuleClassifier().fit(y[:, None] * 1.5, y).score(y[:, None] * 1.5, y) == 1
