import json
from pathlib import Path

import pytest

import ruledsl
from ruledsl.diagnostics import RuleError

VOTES = Path(__file__).parents[2] / "examples" / "votes.csv"


def table(names, counts):
    """From rows such as "yn?" and how often each occurs."""
    cells = {"y": "yes", "n": "no", "?": ""}
    rows = [row for row, count in counts.items() for _ in range(count)]
    return {name: [cells[row[i]] for row in rows] for i, name in enumerate(names.split())}


BIRDS = table("Bird Penguin Flies", {"yny": 60, "yyn": 20, "nnn": 20})
RULES = "Bird -0.75-> Flies\nPenguin -0-> Flies\n"


def by_line(audit):
    return {entry.rule.span.line: entry for entry in audit.rules}


def test_a_rule_whose_error_attains_the_bound_and_the_exception_that_removes_it():
    bird, penguin = ruledsl.parse(RULES).audit(BIRDS).rules
    assert (bird.rows, bird.frequency) == (80, 0.75)
    assert (bird.error, bird.bound, bird.misleads) == pytest.approx((0.15, 0.15, 0.15))
    assert bird.j == pytest.approx(0.8 * (0.75 * 0.321928 - 0.25 * 0.678072), abs=1e-6)
    assert str(bird.proposal.rule) == "Bird & Penguin -0-> Flies"
    assert (penguin.error, penguin.proposal) == (0, None)

    amended = ruledsl.parse(f"{RULES}{bird.proposal.rule}").audit(BIRDS)
    assert sum(entry.misleads for entry in amended.rules) == pytest.approx(bird.proposal.error)
    assert by_line(amended)[1].proposal is None


def test_a_wrong_probability_comes_first_though_its_t_is_0():
    first = ruledsl.parse("Penguin -> Bird\nBird -0.1-> Flies").audit(BIRDS).rules[0]
    assert (first.rule.span.line, first.error, first.frequency) == (2, 0, 0.75)


def test_figure_1():
    """The source reaches H through E1, and goes on against the arrow from E2."""
    counts = {}
    for s, e1, e2, h in (f"{n:04b}" for n in range(16)):
        weight = (3 if s == e1 else 1) * (
            1 + int(e1) + 2 * int(e2) if h == "1" else 4 - int(e1) - 2 * int(e2)
        )
        counts["".join("ny"[int(bit)] for bit in (s, e1, e2, h))] = weight
    kb = ruledsl.parse("S -0.75-> E1\nE1 -0.6-> H\nE2 -0.7-> H")
    found = by_line(kb.audit(table("S E1 E2 H", counts), "0.9: S"))
    assert [found[line].path for line in (1, 2, 3)] == ["forward", "forward", "backward"]
    assert [found[line].updated for line in (1, 2)] == pytest.approx([0.75, 0.6])
    assert found[2].markov_gap == pytest.approx(0)
    assert found[3].frequency == pytest.approx(0.7)
    assert found[3].updated == pytest.approx(0.9 * 0.75 + 0.1 * 0.65)


def test_unknown_cells_pass_no_condition_and_an_unknown_conclusion_drops_the_row():
    data = table("A B", {"yy": 3, "yn": 1, "y?": 5, "?y": 4})
    (entry,) = ruledsl.parse("A -0.7-> B").audit(data).rules
    assert (entry.rows, entry.frequency, entry.bound) == (4, 0.75, 0.75 * 0.25 * 0.5)


def test_thresholds_and_definitions():
    data = {"Age": [30, 65, 70, 80], "Ill": ["no", "yes", "yes", "no"]}
    kb = ruledsl.parse(
        "define Old := Age >= 60\nOld -0.5-> Ill\nAge > 75 -0.5-> Ill\nAge > 90 -> Ill"
    )
    found = by_line(kb.audit(data))
    assert [found[line].frequency for line in (2, 3, 4)] == [pytest.approx(2 / 3), 0, None]


def test_learned_rules_have_the_learners_j_and_stay_under_the_bound():
    kb = ruledsl.learn(VOTES, top=20, keep_unknown=True)
    entries = kb.audit(VOTES).rules
    assert max(entry.j for entry in entries) == pytest.approx(0.446884, abs=1e-6)
    assert all(entry.error <= entry.bound + 1e-12 for entry in entries)


def test_what_the_table_has_no_column_for_is_left_out_with_a_warning():
    audit = ruledsl.parse(RULES + "Pengin -> Bird\nforall x. P(x) -> Q(x)").audit(BIRDS)
    assert len(audit.rules) == 2
    misspelt, general = map(str, audit.warnings)
    assert "did you mean Penguin?" in misspelt
    assert "logical variables" in general


@pytest.mark.parametrize(
    ("text", "given", "words"),
    [
        (RULES, ["Penguin", "~Bird"], "cannot bear out the evidence Penguin and ~Bird"),
        (RULES, "0.5: Bird | 0.5: Flies", "exclude each other"),
        ("A -> B", (), "no column A"),
        ("Bird", (), "no belief rules"),
    ],
)
def test_faults(text, given, words):
    with pytest.raises(RuleError, match=words):
        ruledsl.parse(text).audit(BIRDS, given)


def test_the_command(run, write):
    rules = write("k.rules", RULES)
    data = write("t.csv", "\n".join(map(",".join, [BIRDS, *zip(*BIRDS.values(), strict=True)])))
    assert "Bird & Penguin -0-> Flies" in run("audit", rules, data).stdout
    first, _ = json.loads(run("audit", rules, data, "--given", "0.4: Penguin", "--json").stdout)[
        "rules"
    ]
    assert (first["line"], first["path"]) == (1, "backward")
    assert first["updated"] == pytest.approx(0.45 / 0.85)
