"""Files as a new user writes them: each gets its advice once, which ends the warnings."""

import re

import pytest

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
