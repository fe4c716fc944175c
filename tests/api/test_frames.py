"""Data frames as a pandas user first passes them."""

import pandas as pd
import pytest

import ruledsl

TRIPLES = [
    *((f"p{i}", "works_at", f"c{i % 8}") for i in range(40)),
    *((f"c{i}", "based_in", f"t{i % 4}") for i in range(8)),
    *((f"p{i}", "lives_in", f"t{i % 4}") for i in range(36)),
]


@pytest.mark.parametrize("header", ["head relation tail", "Subject Predicate Object"])
def test_a_table_of_triples_is_learned_as_a_graph(header, tmp_path):
    frame, path = pd.DataFrame(TRIPLES, columns=header.split()), tmp_path / "graph.tsv"
    frame.to_csv(path, sep="\t", index=False)
    for data in frame, path:
        assert "works_at(x, y) & based_in(y, z)" in ruledsl.learn(data, target="lives_in").to_text()
    assert "forall" not in ruledsl.learn(frame, target=header.split()[1]).to_text()


def test_baskets_may_be_a_series():
    baskets = [["bread", "butter", "jam"], ["tea"], ["bread", "butter"]] * 5
    rows = pd.Series(baskets).explode()
    expected = ruledsl.learn(baskets, baskets=True).to_text()
    for series in pd.Series(baskets), rows.groupby(level=0).unique():
        assert ruledsl.learn(series, baskets=True).to_text() == expected


def test_a_frame_is_not_taken_for_facts():
    with pytest.raises(ruledsl.RuleError, match="data="):
        ruledsl.parse("A -0.9-> B").infer(pd.DataFrame({"A": [False]}), "B")
