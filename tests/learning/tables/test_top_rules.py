"""`learn --top` against brute force."""

import math
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ruledsl
from ruledsl.data import baskets
from ruledsl.data.partitions import InMemory
from ruledsl.learning.tables import columns, counting
from ruledsl.learning.tables.top_rules import apriori, branch_and_bound
from ruledsl.syntax.tree import passes

VOTES = Path(__file__).parents[3] / "examples" / "votes.csv"
BOTH_WAYS = pytest.mark.parametrize("after", [math.inf, 0], ids=["interpreted", "compiled"])


@pytest.fixture(autouse=True)
def cold_process(monkeypatch):
    """Other tests may have loaded numba, after which NumPy would never count."""
    monkeypatch.setattr(counting, "numba_loaded", lambda: False)


def ranked(kb):
    """The J in each rule's comment, by its conditions and conclusion."""
    lines = kb.to_text().splitlines()
    return {
        (
            frozenset((c.atom.name, c.op, c.value) for c in rule.conditions),
            (rule.conclusion.atom.name, rule.conclusion.value),
        ): float(lines[rule.span.line - 1].rpartition("# J=")[2].split()[0])
        for rule in kb.program.belief_rules
        if rule.conditions
    }


def brute_force(table, longest, target, keep_redundant):
    """Every rule's J. The column `n` holds numbers."""
    tests = {}
    for name, cells in table.items():
        values = sorted({cell for cell in cells if cell is not None})
        if name == "n" and len(values) > 2:
            offered = [(name, op, value) for op in ("<", ">=") for value in values[1:]]
        else:
            offered = [(name, "=", value) for value in values]
        for test in offered:
            tests[test] = {i for i, c in enumerate(cells) if c is not None and passes(c, *test[1:])}
    rules = {}
    for name, op, value in tests:
        if op != "=" or target not in (None, name):
            continue
        known = {i for i, cell in enumerate(table[name]) if cell is not None}
        concluded = tests[name, op, value]
        prior = len(concluded) / len(known)
        for length in range(1, longest + 1):
            for body in combinations([test for test in tests if test[0] != name], length):
                rows = known.intersection(*(tests[test] for test in body))
                hits = len(rows & concluded)
                if len({t[:2] for t in body}) == length and hits * len(known) > len(rows) * len(
                    concluded
                ):
                    pairs = (hits / len(rows), prior), (1 - hits / len(rows), 1 - prior)
                    bits = sum(p * math.log2(p / q) for p, q in pairs if p)
                    rules[frozenset(body), (name, value)] = len(rows) / len(known) * bits

    def redundant(body, head):
        parts = (frozenset(p) for size in range(1, len(body)) for p in combinations(body, size))
        return any(rules.get((part, head), 0) >= rules[body, head] - 1e-12 for part in parts)

    return {rule: j for rule, j in rules.items() if keep_redundant or not redundant(*rule)}


@st.composite
def tables(draw):
    random = np.random.default_rng(draw(st.integers(0, 10**6)))
    rows = draw(st.sampled_from([8, 19, 64, 65, 150]))
    unknown = draw(st.sampled_from([0, 0.2]))
    table, codes = {}, random.integers(0, 3, rows)
    for name in draw(st.sampled_from(["ab", "abc", "abn", "abcde", "abcn"])):
        fresh = random.integers(0, 4 if name == "n" else random.integers(2, 4), rows)
        codes = np.where(random.random(rows) < random.choice([0, 0.6, 1]), codes, fresh)
        codes[:2] = 0, 1
        cells = codes.tolist() if name == "n" else [f"v{code}" for code in codes]
        table[name] = cells[:2] + [None if random.random() < unknown else c for c in cells[2:]]
    return table


@BOTH_WAYS
@settings(max_examples=80)
@given(
    table=tables(),
    top=st.sampled_from([1, 3, 10, 40, 10_000]),
    longest=st.integers(1, 4),
    target=st.sampled_from([None, "a"]),
    keep_redundant=st.booleans(),
    batch=st.sampled_from([1, 1024]),
)
def test_the_best_rules_are_those_of_brute_force(
    after, table, top, longest, target, keep_redundant, batch
):
    if len({cell for cell in table.get("n", ()) if cell is not None}) == 3:
        table["n"] = [cell and min(cell, 2) for cell in table["n"]]  # no gap, so one way to cut
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(counting, "COMPILE_AFTER", after)
        patch.setattr(branch_and_bound, "_FIRST_BATCH", batch)
        kb = ruledsl.learn(
            table, top=top, max_conditions=longest, target=target, keep_redundant=keep_redundant
        )
    found, every = ranked(kb), brute_force(table, longest, target, keep_redundant)
    assert list(found.values()) == pytest.approx(sorted(every.values())[::-1][:top], abs=1e-6)
    assert found == pytest.approx({rule: every[rule] for rule in found}, abs=1e-6)


@settings(max_examples=60)
@given(
    seed=st.integers(0, 10**6),
    top=st.sampled_from([1, 5, 30, 10_000]),
    longest=st.integers(1, 4),
    options=st.sampled_from([{}, {"target": "i1"}, {"ignore": ["i0"]}, {"keep_redundant": True}]),
    batch=st.sampled_from([7, 1024]),
)
def test_sparse_baskets_give_the_rules_of_their_table(seed, top, longest, options, batch):
    random = np.random.default_rng(seed)
    sizes = random.integers(1, random.integers(2, 9), random.choice([3, 20, 150]))
    bought = [[f"i{item}" for item in random.zipf(1.4, size) % 25] for size in sizes]
    bought += [["i0", "i1", "i2"]] * random.integers(1, 4) + [["i3"]]
    texts = set()
    for sparse in (False, True):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(apriori, "suits_apriori", lambda *_, sparse=sparse: sparse)
            patch.setattr(apriori, "_BATCH", batch)
            kb = ruledsl.learn(bought, baskets=True, top=top, max_conditions=longest, **options)
        texts.add(kb.to_text())
    assert len(texts) == 1


def test_baskets_too_many_for_a_table_lose_no_item(monkeypatch):
    bought = [["bread"], ["milk"], ["bread", "milk"], ["tea"]] * 10 + [["gin", "tonic"]] * 3
    whole = ruledsl.learn(bought, baskets=True).to_text()
    monkeypatch.setattr(baskets, "_MOST_CELLS", 100)
    assert "gin -0." in whole
    assert ruledsl.learn(bought, baskets=True).to_text() == whole
    cut = ruledsl.learn(bought, baskets=True, limits=ruledsl.Limits(candidates=1))
    assert cut.warnings[0].code == "search-cut"
    with pytest.raises(ruledsl.RuleError, match="43 baskets of 5 different items make 215 cells"):
        ruledsl.learn(bought, baskets=True, target="milk")


@pytest.mark.parametrize("words", [1, 7, 512, 513, 1500])
def test_compiled_and_threaded_counts_equal_the_interpreted(words, monkeypatch):
    random = np.random.default_rng(words)
    bits = random.integers(0, 2**64, (9, words), np.uint64)
    sizes = np.array([3, 0, 40, 1])
    prefixes, masks = random.integers(0, 9, (2, 4, 2))
    conjunctions = counting.Conjunctions(prefixes, masks, sizes, random.integers(0, 9, sizes.sum()))
    monkeypatch.setattr(counting, "COMPILE_AFTER", math.inf)
    expected = counting.SupportCounter().count(InMemory([bits]), 64 * words, conjunctions)
    first = (
        bits[prefixes[0, 0]]
        & bits[prefixes[0, 1]]
        & bits[masks[0, 1]]
        & bits[conjunctions.extensions[0]]
    )
    assert expected[1, 0] == sum(int(word).bit_count() for word in first)
    monkeypatch.setattr(counting, "COMPILE_AFTER", 0)
    monkeypatch.setattr(counting, "_WORDS_PER_THREAD", 1)
    assert (
        counting.SupportCounter().count(InMemory([bits]), 64 * words, conjunctions) == expected
    ).all()


def refuse_to_compile(kernel):
    raise AssertionError("numba was asked for")


def test_without_numba_a_large_job_is_counted_by_numpy(monkeypatch):
    expected = ruledsl.learn(VOTES).to_text()
    monkeypatch.setattr(counting, "COMPILE_AFTER", 0)
    monkeypatch.setattr(counting, "numba_installed", lambda: False)
    monkeypatch.setattr(counting, "compiled", refuse_to_compile)
    assert ruledsl.learn(VOTES).to_text() == expected


def test_small_jobs_do_not_add_up_to_a_large_one(monkeypatch):
    monkeypatch.setattr(counting, "COMPILE_AFTER", 1000)
    monkeypatch.setattr(counting, "compiled", refuse_to_compile)
    table = {"a": ["x", "x", "y"], "b": ["p", "p", "q"], "c": ["u", "v", "v"]}
    assert len({ruledsl.learn(table).to_text() for _ in range(100)}) == 1


def test_the_best_rule_of_the_votes():
    (conditions, conclusion), j = next(
        iter(ranked(ruledsl.learn(VOTES, keep_unknown=True)).items())
    )
    assert conditions == {("Class", "=", "republican"), ("el-salvador-aid", "=", "y")}
    assert (conclusion, j) == (("physician-fee-freeze", "y"), 0.446884)


def test_twenty_rules_by_default():
    assert len(ranked(ruledsl.learn(VOTES))) == 20


def test_ties_do_not_depend_on_the_order_of_the_rows():
    random = np.random.default_rng(0)
    cells = random.choice(["x", "y"], 40)
    table = dict.fromkeys("abcdef", cells)
    order = random.permutation(40)
    shuffled = {name: column[order] for name, column in table.items()}
    texts = {ruledsl.learn(t, top=7, keep_redundant=True).to_text() for t in (table, shuffled)}
    assert len(texts) == 1


def test_a_constant_column_is_a_condition_only_among_redundant_rules():
    table = {"a": ["x", "x", "y"], "b": ["p", "p", "q"], "same": ["s"] * 3}
    assert "same = s" in ruledsl.learn(table, top=50, keep_redundant=True).to_text()
    assert "same = s" not in ruledsl.learn(table, top=50).to_text()


def noise(width):
    random = np.random.default_rng(0)
    return {f"c{i}": random.choice(["t", "f"], 200, p=[0.9, 0.1]) for i in range(width)}


def test_a_search_past_its_limit_says_that_it_was_cut():
    kb = ruledsl.learn(noise(30), limits=ruledsl.Limits(candidates=2000))
    assert [warning.code for warning in kb.warnings] == ["search-cut"]
    assert "--limit candidates=20000" in kb.warnings[0].hint
    assert "the search was cut short" in kb.to_text()
    assert len(ranked(kb)) == 20


def test_a_search_past_its_memory_says_that_it_was_cut(monkeypatch):
    assert not ruledsl.learn(noise(30)).warnings
    monkeypatch.setattr(branch_and_bound, "_CANDIDATES_PER_NODE", 10**6)
    assert [warning.code for warning in ruledsl.learn(noise(30)).warnings] == ["search-cut"]


def test_rare_values_are_passed_over_aloud_only_if_they_could_matter(monkeypatch):
    monkeypatch.setattr(columns, "_COLUMN_BITS", 0)
    monkeypatch.setattr(columns, "_FEWEST_VALUES", 2)
    table = {"a": ["x"] * 50 + ["y"] * 50 + ["z"], "b": ["p"] * 50 + ["q"] * 51}
    assert not ruledsl.learn(table, top=2).warnings
    assert "commonest values of a" in ruledsl.learn(table, top=50).warnings[0].message
