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
        (BIRDS, "Flies(pip)", (), ["Flies(pip): 0.455, exact", "Penguin(pip): 0.5, a fact"]),
        (BIRDS, "Migrates(tweety)", (), ["support 1 - 0.1 - 0.1 = 0.8", "Bird(tweety): a fact"]),
        (BIRDS, "~Flies(tweety)", (), ["~Flies(tweety): 0.1, by ML updating", "0.1 * 1 = 0.1"]),
        (BIRDS, "Migrates(pip)", (), ["Migrates(pip): unknown", "lacks Strong(pip): unknown"]),
        (BIRDS, "Migrates(rex)", "Strong(rex)", ["lacks Flies(rex)", "lacks Bird(rex): unknown"]),
        (BIRDS, "Flies(rex)", "~Bird(rex)", ["lacks Bird(rex): false, by the given ~Bird(rex)"]),
        (BIRDS, "Flies(pip)", "Flies(pip)", ["Flies(pip): given", "Penguin(pip): 0.01099"]),
        (BIRDS, "Flies(opus)", "Flies(opus)", ["Flies(opus): given", "cannot change a fact"]),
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
    assert "the rules that apply are those for ~Earthquake" in found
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


CLUES = "-0.05-> H\nA -0.2-> H\nB -0.3-> H\n"
CAUSES, EVIDENCE = "combine H: causes\n" + CLUES, "combine H: evidence\n" + CLUES
LINKS = """\
combine K: causes
unchained K
forall x y. K(y, x) -0.8-> K(x, y)
forall x y z. K(x, z) & K(z, y) -0.3-> K(x, y)
K(a, b) & K(b, c) & K(c, a)
object d
"""
RING = "combine A, B: causes\n-0.5-> A\nA -0.5-> B\nB -0.5-> A"


@pytest.mark.parametrize(
    ("text", "proposition", "given", "lines"),
    [
        (CAUSES, "H", "A & B", ["H: 0.468, as its causes", "adds 0.285: B", "adds 0.133: A"]),
        (CAUSES, "~H", "A & B", ["~H: 0.532", "H: 0.468", "adds 0.285: B"]),
        (CAUSES + "C -0.5-> ~H", "H", "A & B & C", ["takes off 0.234: C"]),
        (CAUSES, "H", "B", ["does not apply: A -0.2-> H"]),
        (CAUSES + "-0.5-> A\nA -> B\n~A -> ~B", "H", (), ["not independent: from 0.2732 to 0.259"]),
        (RING, "A", (), ["as nothing causes itself: from 0.5625 to 0.5"]),
        (CAUSES + "0.1: B\nB -0.9-> Fix", "Fix", "H", ["B: 0.4268", "H: from 0.1 to 0.4268"]),
        (EVIDENCE, "H", "A & B", ["starts at 0.05", "to 0.3: B", "odds by 4.75", "to 0.6706: A"]),
        (EVIDENCE + "B & C -0.01-> H", "H", "B & C", ["lowers it to 0.01", "by line 5: B -0.3"]),
        (EVIDENCE + "C -> H", "H", "A & C", ["H: 1,", "settles it"]),
        (EVIDENCE, "H", "0.5: A", ["may count: A", "from 0.05 to 0.125"]),
        (EVIDENCE + "A & C -0.01-> H", "H", ["A", "0.5: C"], ["in place of the clue"]),
        (LINKS, "K(a, c)", (), ["0.86", "adds 0.06", "with x = a, y = c, z = b", "K(c, a): a"]),
        (LINKS, "K(d, a)", (), ["K(d, a): 0,", "no fact gives K(a, d)"]),
        (LINKS, "K(b, b)", (), ["K(b, b): 0,", "no fact gives"]),
    ],
)
def test_what_each_cause_and_clue_added(text, proposition, given, lines):
    found = explained(text, proposition, given)
    assert [line for line in lines if line not in found] == [], found


def test_a_long_scorecard_shows_the_strongest_clues_and_sums_the_rest():
    clues = "".join(f"C{n} -{0.5 + (-1) ** n * n / 400}-> H\n" for n in range(1, 101))
    given = " & ".join(f"C{n}" for n in range(1, 101))
    kb = ruledsl.parse("combine H: evidence\n-0.5-> H\n" + clues)
    steps = [reason.text for reason in kb.explain("H", given=given).reasons[0].children]
    assert steps[1].startswith("raises it to 0.75: C100 ")
    assert steps[-1].startswith("80 weaker clues")
    assert steps[-1].endswith(f"to {kb.infer(given)['H'].lower:.4g}")


@pytest.mark.parametrize("rivals", [0, 12])
def test_explaining_away_names_the_path_that_matters(rivals):
    text = "combine S1, S2: causes\n-0.1-> F1\n-0.1-> F2\n-0.01-> S2\nF2 -0.0001-> S2\n"
    text += "F1 -0.9-> S2\nF1 -0.9-> S1\nF2 -0.9-> S1\n"
    text += "".join(f"-0.01-> G{n}\nG{n} -0.5-> S1\nG{n} -0.01-> S2\n" for n in range(rivals))
    found = explained(text, "F2", "S2 & S1")
    assert "along F2 -> S1 <- F1 -> S2" in found
    assert "explaining away" in found


def test_an_absent_effect_of_many_causes_is_one_step():
    text = "combine S: causes\n" + "".join(f"-0.5-> F{n}\nF{n} -0.5-> S\n" for n in range(9))
    text += "".join(f"F0 -0.6-> F{n}\n" for n in range(1, 4))
    assert explained(text, "F0", "~S").count("~S: from") == 1
    assert "it is 0.6667 times as likely given F8" in explained(text, "F8", "~S")


def test_with_no_proposition_every_rule_that_fired_is_listed(run, write):
    done = run("explain", write("birds.rules", BIRDS + "Cold -> Shivers\n"))
    assert [done.stdout.count(f"birds.rules:{line})") for line in (1, 2, 3, 8)] == [1, 1, 1, 0]
    assert "with x = opus; overridden by line 2" in done.stdout
    assert "with x = pip; its conditions hold with 0.5" in done.stdout
    assert explained("A -> B", None).startswith("No rule fired")


def test_a_measurement_is_explained_by_its_test_and_its_number_is_used():
    kb = ruledsl.parse("-0.05-> MI\nMI -0.9-> Troponin > 14\n~MI -0.05-> Troponin > 14\nMI -> Bed")
    assert str(kb.explain("Troponin")).startswith("Troponin > 14: 0.0925")
    text = str(kb.explain("Troponin", given="Troponin = 30"))
    assert text.startswith("Troponin > 14: true, by the given Troponin = 30")
    assert "it is evidence through: MI -0.9-> Troponin > 14" in text
    assert "Troponin = 30, so Troponin > 14: from 0.05" in str(
        kb.explain("MI", given="Troponin = 30")
    )
    for goal in ("MI", "Bed"):
        assert "unused" not in str(kb.explain(goal, given="Troponin = 30"))
