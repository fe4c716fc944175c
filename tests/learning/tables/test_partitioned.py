"""The rules do not depend on where the rows are."""

from itertools import pairwise
from pathlib import Path

import pandas as pd
import pytest

import ruledsl
from ruledsl.learning.tables.rule_sets import predictive

CREDIT = Path(__file__).parents[3] / "benchmarks" / "data" / "tables" / "credit-g.csv"
JOBS = [
    {"target": "class", "combine": "evidence"},
    {"target": "class", "weight": "age"},
    {"top": 30},
    {"top": 30, "target": "class", "keep_unknown": True},
    {"target": "class"},
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Uneven parts, of which some lack values and one has a single row."""
    path, table = tmp_path_factory.mktemp("parts"), pd.read_csv(CREDIT, keep_default_na=False)
    for number, (start, stop) in enumerate(pairwise([0, 1, 66, 500, 1000])):
        table[start:stop].to_parquet(path / f"part-{number}.parquet", index=False)
    return path


@pytest.mark.parametrize("options", JOBS)
def test_parts_give_the_whole_table_s_rules(folder, options):
    assert ruledsl.learn(folder, **options).to_text() == ruledsl.learn(CREDIT, **options).to_text()


def test_a_sample_is_the_same_in_parts_and_its_rules_are_counted_on_every_row(folder, monkeypatch):
    monkeypatch.setattr(predictive, "SAMPLE_ROWS", 60)
    kb = ruledsl.learn(folder, target="class")
    assert kb.to_text() == ruledsl.learn(CREDIT, target="class").to_text()
    assert "chosen on a sample" in kb.to_text()
    for rule in kb.score(CREDIT).coverage[1:]:
        assert f"{rule.hits} of {rule.covered} rows" in kb.to_text().splitlines()[rule.line - 1]


def test_scores_add_up(folder):
    kb = ruledsl.learn(CREDIT, target="class")
    whole, parts = kb.score(CREDIT), kb.score(folder)
    assert (parts.confusion, parts.coverage) == (whole.confusion, whole.coverage)
    assert parts.log_loss == pytest.approx(whole.log_loss)
