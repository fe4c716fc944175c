from pathlib import Path

import pytest

from ruledsl.repl.table import COMMANDS

ROOT = Path(__file__).parents[2]


@pytest.fixture
def ask(enter, birds):
    enter(f":load {birds}")
    return enter


def test_a_new_fact_replaces_the_old_and_shows_what_moved(ask):
    assert ask("0.5: Penguin(tweety)") == "Flies(tweety) [0.455, 0.455] was [0.9, 0.9]"
    assert ask("Penguin(tweety)") == "Flies(tweety) [0.01, 0.01] was [0.455, 0.455]"
    assert ask("Penguin(tweety)") == ""
    assert ask(":list tweety") == "3 Bird(tweety)\n4 Penguin(tweety)"


def test_infer(ask):
    ask("Bird(sam)", "0.5: Bird(joe)")
    assert ask("? Flies(joe)") == ask(":infer Flies(joe) # why not") == "Flies(joe) [0.45, 0.95]"
    assert ask("?") == ask("?Flies(_)") == ask(":inf --method ml")


def test_options_reach_the_engine(enter):
    enter("A & B -> C", "0.5: A", "0.5: B")
    assert enter("? C --independent") == "C [0.25, 1]"


def test_why_and_why_not(ask):
    assert "birds.rules:2" in ask(":why Flies(tweety)")
    ask("object rock")
    assert "Bird(rock)" in ask(":why Flies(rock)")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1", "x support\ntweety 1\njoe 0.5"),
        ("forall y. Bird(y) -> Animal(y)", "y support\ntweety 1\njoe 0.5"),
        ("Flies(who)", "who support\ntweety 0.9\njoe 0.45"),
        ("forall b. Bird(b) & b != joe", "b support\ntweety 1"),
        ("Bird(joe)", "support\n0.5"),
        ("2", "Nothing matches."),
    ],
)
def test_match(ask, text, expected):
    ask("0.5: Bird(joe)")
    assert ask(f":match {text}") == expected


def test_conflicts_and_lint(ask):
    assert (ask(":conflicts"), ask(":lint").count("different-prob")) == ("No conflicts.", 0)
    assert ":retract 1" in ask("forall x. Bird(x) -0.2-> Flies(x)")
    assert ask(":conflicts") == "Flies(tweety) [0.2, 0.9] conflict"
    assert "different-probabilities" in ask(":lint")


def test_a_consultation_keeps_its_answers(enter):
    enter("-0.1-> Flu", "Fever -0.9-> Flu")
    assert "Fever" in enter(":ask Flu", "why", "yes")
    assert enter("? Flu") == "Flu [0.9, 0.9]"
    enter(":undo")
    assert enter("? Flu") == "Flu [0.1, 0.1]"


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("? Flyes", "<input>:1:3: error[unknown-variable]"),
        (":match Bird(x) & Flyes(x)", "did you mean Flies?"),
        (":match forall x. Brid(x) -> Q(x)", "<input>:1:18: error[unknown-variable]"),
        (":match forall x. Bird(x, x) -> Q(x)", "error[arity]"),
        (":match forall x. Penguin(x)[-1] -a-> Q(x)", "that far back"),
        (":see Flies(tweety)", "give it as a fact"),
        (":ask", "needs GOAL"),
        (":undo 3", "does not take 3"),
        (":infer --method best", "not one of"),
        (":lsit", "did you mean :list?"),
        (":re", ":reset or :retract or :reload"),
        (":list Brid", "did you mean Bird?"),
        (":match 3", "expected one rule"),
        (":retract 7", "no statement 7"),
        (':load "open', "quotation"),
        (":load -", "not the name of a file"),
        (":learn", "no steps have been sampled"),
        (":seed x", "whole number"),
    ],
)
def test_faults(ask, line, said):
    assert said in ask(line)


def test_help_and_the_manual_cover_every_command(enter):
    listing, manual = enter("help"), (ROOT / "docs/repl.md").read_text()
    for command in COMMANDS.values():
        assert f"{command.usage} {command.summary}" in listing
        assert enter(f":help {command.name}").startswith(command.usage)
        assert f"`{command.usage}`" in manual
    assert "--max-conditions" in enter(":help learn")


def test_ask_takes_the_commands_options(enter):
    enter("-0.1-> D", "A -0.3-> D", "B -0.9-> D")
    said = enter(":ask D --only A --threshold 0.2", "yes")
    assert "Decision: D, at 0.3" in said and "B?" not in said
