"""Files as a new user writes them: each gets its advice once, which ends the warnings."""

import re

import pytest

import ruledsl

COINS = "0.5: Heads1; 0.6: Heads2; Heads1 -> Some; Heads2 -> Some"
RISKS = "Smoker -0.3-> MI; Diabetic -0.1-> MI"
FLAGS = "Abroad -0.6-> Fraud; Night -0.6-> Fraud; NewCard -0.7-> Fraud"
SIGNS = "Flu -0.9-> Fever; Cold -0.2-> Fever; Flu -0.7-> Cough; Cold -0.8-> Cough; Flu -> Rest"
BOILER = (
    "0.1: Leak; 0.2: Pump; Leak -0.9-> Cold; Pump -0.8-> Cold; Pump -0.4-> Noise;"
    " Leak -0.9-> Pressure < 1"
)
ROADS = (
    "0.9: Road(a, b); 0.8: Road(b, c); 0.5: Road(a, c); forall x y. Road(x, y) -> Way(x, y);"
    " forall x y z. Road(x, y) & Way(y, z) -> Way(x, z)"
)
TOSSES = "Coin(a) & Coin(b); forall c: Coin. -0.6-> Heads(c); forall c. Heads(c) -> Some"
WET = "Rain -0.9-> Wet; ~Rain -0.2-> Wet"


@pytest.fixture
def ran(run, write):
    def infer(text, given):
        path = write("draft.rules", text.replace("; ", "\n") + "\n")
        return run("infer", path, *["--given", given] * bool(given))

    return infer


@pytest.mark.parametrize(
    ("draft", "given", "code", "advice", "answer"),
    [
        (COINS, "", "missing-base-rate", "combine Some: causes", "Some  [0.8, 0.8]"),
        (
            f"{COINS}; Luck -> Win",
            "Luck",
            "missing-base-rate",
            "combine Some: causes",
            "[0.8, 0.8]",
        ),
        ("0.5: A; 0.6: B; A & B -> Both", "", "missing-base-rate", "combine Both: causes", "[0.3,"),
        (TOSSES, "", "missing-base-rate", "combine Some: causes", "[0.84, 0.84]"),
        (ROADS, "", "missing-base-rate", "combine Way: causes", "[0.86, 0.86]"),
        (BOILER, "", "missing-base-rate", "combine Cold, Noise, Pressure: causes", "[0.08, 0.08]"),
        (BOILER, "Cold", "incomplete-network", "combine Cold, Noise, Pressure: causes", "[0.3888,"),
        (RISKS, "Smoker & Diabetic", "missing-base-rate", "combine MI: causes", "MI  [0.37,"),
        (
            "-0.1-> Fraud; Abroad -0.5-> Fraud; Night -0.5-> Fraud; NewCard -0.2-> Fraud",
            "Abroad & Night",
            "uncombined-clues",
            "combine Fraud: evidence",
            "Fraud  [0.9,",
        ),
        (
            FLAGS,
            "Abroad",
            "uncombined-clues",
            "combine Fraud: evidence; -0.06-> Fraud",
            "Fraud  [0.6,",
        ),
        (
            SIGNS,
            "Fever & Cough",
            "incomplete-network",
            "-0.1-> Flu; -0.1-> Cold; combine Fever, Cough, Rest: causes",
            "Flu   [0.8194,",
        ),
        (
            "0.1: Flu; 0.1: Cold; " + SIGNS,
            "Fever & Cough",
            "incomplete-network",
            "combine Fever, Cough, Rest: causes",
            "Flu   [0.8194,",
        ),
    ],
)
def test_one_warning_leads_to_the_right_file(ran, draft, given, code, advice, answer):
    first = ran(draft, given).stderr
    assert re.findall(r"warning\[(.*?)]", first) == [code]
    assert [line for line in advice.split("; ") if line not in first] == []
    second = ran(f"{draft}; {advice}", given)
    assert (second.stderr, answer in second.stdout) == ("", True)


@pytest.mark.parametrize(
    ("draft", "code"),
    [
        (f"0.3: Rain; 0.1: Wet; {WET}", "uncertain-evidence"),
        ("0.3: Rain; 0.1: Wet; Rain -0.9-> Wet", "uncertain-evidence"),
        (f"Rain; 0.1: Wet; {WET}", "fixed-variable"),
        ("combine Wet: causes; Rain; 0.1: Wet; Rain -0.9-> Wet", "uncertain-evidence"),
        ("Rain & Hose; 0.1: Wet; Rain -0.3-> Wet; Hose -0.2-> Wet", "fixed-variable"),
    ],
)
def test_a_fact_in_place_of_a_base_rate_is_reported_once(ran, run, draft, code):
    warnings = ran(draft, "").stderr
    assert re.findall(r"warning\[(.*?)]", warnings) == [code]
    assert "-0.1-> Wet" in warnings
    assert re.findall(r"warning\[(.*?)]", run("lint", "draft.rules").stdout) == ["fixed-variable"]


def test_an_uncertain_seed_among_causes_is_shown_as_a_cause(ran):
    rules = "combine Fire: causes; forall x y. Fire(x) & Next(x, y) -0.6-> Fire(y)"
    assert "-0.5-> Fire(a)" in ran(f"{rules}; Next(a, b) & Next(b, a); 0.5: Fire(a)", "").stderr


@pytest.mark.parametrize(
    ("draft", "given", "advice"),
    [
        ("A -> Advice = rest; B -> Advice = drink", "A & B", "yes/no variable: Advice(rest)"),
        (
            "-0.1-> Fan; Fan -0.9-> Temp > 95; -0.1-> Temp > 95; Temp > 110 -0.9-> Trips",
            "Trips",
            "rules conclude only Temp > 95",
        ),
        ("forall i. Paid Date(i) != _ -> Open(i)", "", "a name with a space goes in quotes"),
        ('load Firm from "firms.csv" by Firm ID', "", "a name with a space goes in quotes"),
    ],
)
def test_the_hint_names_the_real_cause(ran, draft, given, advice):
    assert advice in ran(draft, given).stderr


@pytest.mark.parametrize(
    ("draft", "given", "code", "old", "new", "answer"),
    [
        (
            "combine Ill: causes; Met -0.3-> Ill; Met & Vaccinated -0.06-> Ill",
            "Met & Vaccinated",
            "exception-among-causes",
            "Met -0.3-> Ill",
            "Met & ~Vaccinated -0.3-> Ill",
            "[0.06, 0.06]",
        ),
        (
            "-0.1-> Flu; -0.02-> Fever; Flu -0.9-> Fever; Temp > 38 -> Fever",
            "Temp = 39",
            "reading-as-cause",
            "Fever; Flu -0.9-> Fever; Temp > 38 -> Fever",
            "Temp > 38; Flu -0.9-> Temp > 38",
            "[0.8333, 0.8333]",
        ),
        (
            "Infarct & ~Bleeding -> Aspirin; # end",
            "Infarct",
            "unknown-negation",
            "# end",
            "combine Bleeding: causes",
            "Aspirin  [1, 1]",
        ),
        (
            "Customer(c); forall x. Customer(x) & ~Blocked(x) -> Ship(x); # end",
            "",
            "unknown-negation",
            "# end",
            "combine Blocked: causes",
            "Ship(c)  [1, 1]",
        ),
        (
            "-0.1-> Ill; Ill -0.9-> Test = positive; ~Ill -0.98-> Test = negative; # end",
            "Test = positive",
            "incomplete-network",
            "# end",
            "var Test: positive | negative",
            "[0.8333, 0.8333]",
        ),
    ],
)
def test_the_hinted_edit_gives_the_intended_answer(ran, draft, given, code, old, new, answer):
    first = ran(draft, given).stderr
    assert re.findall(r"warning\[(.*?)]", first) == [code]
    assert new.split("; ")[-1] in first
    second = ran(draft.replace(old, new), given)
    assert (second.stderr, answer in second.stdout) == ("", True)


@pytest.mark.parametrize(
    "draft", ["A -0.9-> T > 95; B -0.9-> T > 110", "A -> 0.1: T < 95 | 0.9: T >= 95"]
)
def test_the_bands_in_the_hint_for_two_bounds_work(ran, draft):
    *_, rate, rule, advice = map(str.strip, ran(draft, "").stderr.splitlines())
    done = ran(f"-0.1-> Fault; {rate}; {rule}", advice.partition(": ")[2])
    assert (done.stderr, done.stdout) == ("", "Fault  [0.7955, 0.7955]  exact\n")


def test_a_column_of_ticks_and_blanks_is_never_false():
    text = 'load Customer from "c.csv" by id\nforall c. Customer(c) & ~blocked(c) -> Ship(c)'
    for cells, codes in (["yes", ""], ["unknown-negation"]), (["yes", "no"], []):
        kb = ruledsl.parse(text, tables={"c.csv": {"id": ["a", "b"], "blocked": cells}})
        assert [one.code for one in kb.cautions()] == codes


def test_a_yes_no_column_is_a_certain_type():
    text = 'load Person from "p.csv" by id\nforall p: vaccinated. -0.1-> Ill(p)'
    kb = ruledsl.parse(text, tables={"p.csv": {"id": ["a", "b"], "vaccinated": ["yes", "no"]}})
    assert (kb.cautions(), [one.proposition for one in kb.infer()]) == ((), ["Ill(a)"])


def test_a_rare_genotype_of_founders_is_no_weak_clue():
    founders = "forall x. Founder(x) -> 0.99: G(x) = common | 0.01: G(x) = rare"
    assert not ruledsl.parse(f"{founders}\nforall x. Inherits(x) -> G(x) = rare").cautions()


@pytest.mark.parametrize(
    ("rules", "keeps", "after"),
    [
        (["-*-> N = N - 1", "-go-> N = N + 3"], 1, {7: 1}),
        (["N > 0 -*,0.7-> N = N - 1", "-go-> N = N + 3"], 2, {7: 0.7, 8: 0.3}),
        (["A -*-> N = N - 1", "B -*-> N = N - 2"], 2, {2: 1}),
        (["A -go,0.5-> N = 1 + N", "B -go,0.5-> N = N + 2"], 2, {5: 0.25, 7: 0.25, 8: 0.25}),
    ],
)
def test_the_rule_in_the_hint_adds_the_changes_up(rules, keeps, after):
    world = ["var N: 0..9", "N = 5 & A & B", "action go"]
    (lost,) = ruledsl.parse("\n".join(world + rules)).cautions()
    assert (lost.code, "as well" in lost.hint) == ("lost-update", keeps == 2)
    kb = ruledsl.parse("\n".join([*world, *rules[:keeps], lost.hint.splitlines()[-1].strip()]))
    assert not kb.cautions()
    assert {n: kb.predict("go")[f"N = {n}"] for n in after} == pytest.approx(after)
