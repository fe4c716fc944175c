from pathlib import Path

import pytest

import ruledsl
from ruledsl.belief.explain import tree

EXAMPLES = Path(__file__).parents[2] / "examples"

BIRDS = """\
forall x. Bird(x) -0.9-> Flies(x)
forall x. Bird(x) & Penguin(x) -0.01-> Flies(x)
forall x. Flies(x) & Strong(x) -0.8-> Migrates(x)
Bird(tweety) & Bird(opus) & Penguin(opus) & Bird(pip)
0.5: Penguin(pip)
0.9: Strong(tweety)
Tall(opus)
"""


def explained(text, proposition, given=(), **options):
    return str(ruledsl.parse(text, "k").explain(proposition, given=given, **options))


def test_the_winner_the_overridden_and_the_unused():
    assert (
        explained(BIRDS, "Flies(opus)")
        == """\
Flies(opus): 0.01, by ML updating
├─ forall x. Bird(x) & Penguin(x) -0.01-> Flies(x)  (k:2)
│  │  with x = opus
│  │  0.01 * 1 = 0.01
│  ├─ Bird(opus): a fact  (k:4)
│  └─ Penguin(opus): a fact  (k:4)
├─ overridden by line 2: forall x. Bird(x) -0.9-> Flies(x)  (k:1)
│     with x = opus
└─ evidence that went unused: Tall(opus)"""
    )


def test_ml_updating_shows_what_an_exception_takes_off():
    found = explained(BIRDS, "Flies(pip)", method="ml")
    assert "at least 0.9 * 1 - 0.445 for exceptions = 0.455" in found
    assert "at most 1 - 0.99 * 0.5 = 0.505" in found


@pytest.mark.parametrize(
    ("text", "proposition", "given", "lines"),
    [
        (BIRDS, "Flies(pip)", (), ["Flies(pip): 0.455, exact", "0.5: Penguin(pip): a fact"]),
        (BIRDS, "Migrates(tweety)", (), ["support 1 - 0.1 - 0.1 = 0.8", "Bird(tweety): a fact"]),
        (BIRDS, "~Flies(tweety)", (), ["~Flies(tweety): 0.1, by ML updating", "0.1 * 1 = 0.1"]),
        (BIRDS, "Migrates(pip)", (), ["Migrates(pip): unknown", "lacks Strong(pip): unknown"]),
        (BIRDS, "Migrates(rex)", "Strong(rex)", ["lacks Flies(rex)", "lacks Bird(rex): unknown"]),
        (BIRDS, "Flies(rex)", "~Bird(rex)", ["lacks Bird(rex): false, by the given ~Bird(rex)"]),
        (BIRDS, "Flies(pip)", "Flies(pip)", ["Flies(pip): given", "cannot change a fact"]),
        (BIRDS, "Tall(pip)", (), ["no fact gives Tall(pip), and no rule concludes it"]),
        ("A -0.9-> F\nB -0.2-> F", "F", "A & B", ["[0.2, 0.9]", "conflict", "(k:1)", "(k:2)"]),
        ("A -0.9-> F\nB -> ~F", "F", "A & B", ["F: 0,", "certain rules win", "B -> ~F"]),
        ("A -> F\nB -> ~F", "F", "A & B", ["certain rules contradict each other on F"]),
        (
            "var C: a | b | c\n-0.2-> C = a\nforall v. Pick = v & C != v -0.9-> F",
            "F",
            "Pick = z",
            ["C != z: 1", "not one of its values"],
        ),
        ("A -go-> B", "B", (), ["only action rules change it: name an action with --do"]),
        ("A -0.9-> F\nB -0.6-> F", "F", "A & B", ["outweighed: B -0.6-> F"]),
        ("A & B -0.9-> F", "F", ["0.4: A", "0.5: B"], ["too doubtful together"]),
        ("-0.3-> A\nA -0.9-> B\nB -0.9-> A", "A", (), ["its own echo"]),
        ("Age >= 60 -0.9-> Old", "Old", "Age = 70", ["Age >= 60: true, by the given Age = 70"]),
        ("-0.3-> T = 39\n-0.2-> T = 40\nT > 38 -0.9-> F", "F", (), ["T > 38", "T = 40: 0.2"]),
        (
            "var C: a | b | c\n-0.2-> C = a\n-0.3-> C = b",
            "C = c",
            (),
            ["C = c: 0.5", "at least 1 - (0.2 + 0.3) = 0.5", "at most 1 - (0.2 + 0.3) = 0.5"],
        ),
        ("A -0.7-> C = a\nA -0.2-> C = b", "C", "A", ["C = a: 0.7", "C = b: 0.2"]),
        ("-0.1-> D\nD -0.9-> S", "D", "S", ["S: from 0.1 to [0.09091, 1]", "-?-> S"]),
        ("D -0.9-> A\nA -0.9-> S", "D", "S", ["went unused: S", "D has no base rate"]),
    ],
)
def test_what_is_said(text, proposition, given, lines):
    found = explained(text, proposition, given)
    assert [line for line in lines if line not in found] == [], found


def test_independent_conditions_multiply():
    found = explained("A & B -0.9-> F", "F", ["0.4: A", "0.5: B"], independent=True)
    assert "support 0.4 * 0.5 = 0.2" in found


def test_bayes_rule_step_by_step():
    kb = ruledsl.load(EXAMPLES / "burglary.rules")
    found = str(kb.explain("Burglary", given=["JohnCalls", "MaryCalls", "~Earthquake"]))
    assert found.startswith("Burglary: 0.3442, exact, by Bayes' rule")
    assert "along Burglary -> Alarm -> JohnCalls" in found
    assert "0.001 * 0.849 / 0.05165 = 0.01644" in found
    assert "given ~Earthquake" in found
    assert "unused" not in found
    ignoring = str(kb.explain("Burglary", given="JohnCalls", method="ml"))
    assert "by ML updating" in ignoring
    assert "went unused: JohnCalls" in ignoring


GRAPH = """\
define Path(x, y) := exists z. Path(x, z) & Path(z, y)
define Path(x, y) := Edge(x, y)
define Exits(x) := count y. Edge(x, y)
define sink := the x. Path(a, x) & Exits(x) = 0
Edge(a, b) & Edge(b, a) & Edge(b, c)
"""


def test_a_recursive_definition_is_proved_from_facts_and_never_from_itself():
    (root,) = ruledsl.parse(GRAPH).explain("Path(a, c)").reasons
    leaves = [reason.text for reason in root.walk() if not reason.children]
    assert leaves == ["Edge(a, b): a fact", "Edge(b, c): a fact"]


def test_other_definitions():
    assert "lacks Edge(c, a)" in explained(GRAPH, "Path(c, a)")
    assert explained(GRAPH, "Exits(b)").startswith("Exits(b) = 2, by definition")
    assert explained(GRAPH, "sink").startswith("sink = c, by definition")
    assert "names nothing" in explained(GRAPH, "sink", "Edge(a, d)")


def chain(length):
    return "A0\n" + "".join(f"A{i} -> A{i + 1}\n" for i in range(length))


def test_a_deep_chain_goes_on_from_the_margin_down_to_its_fact():
    lines = explained(chain(1200), "A1200").splitlines()
    assert lines[-1].endswith("A0: a fact  (k:1)")
    assert max(map(len, lines)) < 100


def test_what_is_cut_short_says_so(monkeypatch):
    monkeypatch.setattr(tree, "MAX_PROPOSITIONS", 10)
    assert "A20: 1 (cut short here" in explained(chain(30), "A30")


def test_a_shared_reason_is_given_once():
    ladder = "".join(f"A{i} & B{i} -> A{i + 1}\nA{i} & B{i} -> B{i + 1}\n" for i in range(40))
    found = explained(ladder + "A0 & B0", "A40")
    assert all(found.count(f"-> A{i}  (") == 1 for i in range(1, 41))
    assert "(see above)" in found


def test_a_misspelt_name_gets_a_hint(run):
    done = run("explain", EXAMPLES / "burglary.rules", "Burglery")
    assert (done.exit_code, "did you mean Burglary?" in done.stderr) == (1, True)


def test_loaded_facts_are_named_with_their_load_line(write):
    write("tx.csv", "a,b,m\nx,y,9000\n")
    write("near.csv", "a,b\ny,z\n")
    text = """\
load Tx from "tx.csv"
load Near from "near.csv"
define Pays(a, b) := exists m. Tx(a, b, m) & m > 5000
forall a b c. Pays(a, b) & Near(b, c) -0.7-> Fraud(c)
"""
    found = explained(text, "Fraud(z)")
    assert "Tx(x, y, 9000): a fact  (k:1)" in found
    assert "Near(y, z): a fact  (k:2)" in found
    assert explained(text, "Near(y, z)") == "Near(y, z): a fact  (k:2)"


def test_statements_are_shown_as_written():
    text = "define held := the x. Holding(x)\nHeavy(held) -0.9-> Tired\n"
    found = explained(text + "exists x. Holding(x) & Heavy(x)", "Tired")
    assert "Heavy(held) -0.9-> Tired  (k:2)" in found
    assert "by the fact exists x. Holding(x) & Heavy(x)" in found


def test_a_belief_in_a_cycle_rests_on_the_fact_and_not_on_its_echo():
    found = explained("C -> B\nB -> C\nA -> B\nA", "C")
    assert "A: a fact" in found
    assert "see above" not in found
