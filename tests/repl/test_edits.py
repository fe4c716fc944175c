from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import ruledsl
from ruledsl.repl import edits


@pytest.mark.parametrize("line", ["Bird(a, b)", "Bird(tweety", 'include "gone.rules"', "P :- Q"])
def test_a_faulty_statement_changes_nothing(enter, birds, line):
    enter(f":load {birds}")
    state = enter.session.state
    assert "error" in enter(line)
    assert enter.session.state is state


def test_an_interrupt_changes_nothing(enter, birds, monkeypatch):
    def interrupt(state):
        raise KeyboardInterrupt

    enter(f":load {birds}")
    state = enter.session.state
    monkeypatch.setattr(edits, "_beliefs", interrupt)
    with pytest.raises(KeyboardInterrupt):
        enter("Penguin(tweety)")
    assert enter.session.state is state


def test_a_rule_typed_twice_is_one_chance(enter):
    assert enter("-a,0.5-> P", "-a,0.5-> P") == "That is there already."
    assert enter(":do a") == "P 0.5 was 0"


def test_retract_and_undo(enter):
    enter("A -0.9-> B", "A & C = red", "D", "E")
    assert "B [0, 1] was [0.9, 0.9]" in enter(":retract A")
    enter(":retract 3-4")
    assert enter(":list") == "1 A -0.9-> B\n2 C = red"
    assert "did you mean A -0.9-> B?" in enter(":retract A -0.8-> B")
    enter(":retract A -.9-> B", ":retract C")
    assert enter(":list") == "There are no statements yet."
    enter(":clear", *[":undo"] * 5)
    assert enter(":list") == "1 A -0.9-> B\n2 A & C = red\n3 D\n4 E"


def test_reload_doubles_nothing_and_keeps_what_was_typed(enter, birds):
    enter(f":load {birds}", "~Bird(tweety)", "Bat -> Mammal", "Cat -> Mammal")
    birds.write_text(birds.read_text().replace("0.9", "0.8") + "Cat -> Mammal\n")
    enter(":reload", f":load ./{birds}")
    assert enter(":list").splitlines() == [
        "1 forall x. Bird(x) -0.8-> Flies(x)",
        "2 forall x. Bird(x) & Penguin(x) -0.01-> Flies(x)",
        "3 Cat -> Mammal",
        "4 ~Bird(tweety)",
        "5 Bat -> Mammal",
    ]


def test_reload_reads_tables_and_includes_again(enter, write):
    write("kb/people.csv", "who\nann\n")
    write("kb/more.rules", "forall x. Person(x) -0.5-> Happy(x)\n")
    main = write("kb/main.rules", 'include "more.rules"\nload Person from "people.csv"\n')
    assert enter(f":load {main}", "?").endswith("Happy(ann) [0.5, 0.5]")
    assert "kb/more.rules" in enter(":list Happy")
    write("kb/people.csv", "who\nbob\n")
    write("kb/more.rules", "forall x. Person(x) -0.7-> Happy(x)\n")
    assert enter(":reload", "?").endswith("Happy(bob) [0.7, 0.7]")
    enter(":save copy.rules")
    assert str(ruledsl.load("copy.rules").infer()) == "Happy(bob)  [0.7, 0.7]"


def test_a_typed_fact_prevails_over_an_included_one_but_cannot_be_saved(enter, write):
    write("facts.rules", "A\n")
    main = write("main.rules", 'include "facts.rules"\n~A -> B\n')
    enter(f":load {main}", "~A", "B -> C")
    assert enter("? C") == "C [1, 1]"
    assert "nothing was saved" in enter(":save")
    assert "~A\n" not in main.read_text()


def test_save_keeps_comments(enter, birds):
    text = birds.read_text()
    enter(f":load {birds}", ":save")
    assert birds.read_text() == text
    enter("# so I hear", "0.5: Bird(tweety)", "-0.1-> Rain", ":save", ":reload")
    ending = "# seen today\n# so I hear\n0.5: Bird(tweety)\n\n-0.1-> Rain\n"
    assert birds.read_text() == text.replace("Bird(tweety)  # seen today\n", ending)
    assert len(enter(":list").splitlines()) == 4


def test_save_asks_before_it_destroys(enter, birds, write):
    other = write("other.rules", "Precious\n")
    enter(f":load {birds}")
    assert "is not loaded here" in enter(f":save {other}")
    assert enter(f":save {other}", "n") == "Nothing was saved."
    birds.write_text("Changed\n")
    assert "changed on disk" in enter(":save")
    assert (other.read_text(), birds.read_text()) == ("Precious\n", "Changed\n")
    enter(":save --force", f":save {other}", "y")
    assert "# Birds fly." in other.read_text() == birds.read_text()


def test_save_asks_about_a_file_that_is_no_longer_loaded(enter, birds):
    assert "is not loaded here" in enter(f":load {birds}", ":clear", "Other", f":save {birds}")
    assert "# Birds fly." in birds.read_text()


def test_save_keeps_line_ends(enter, birds):
    birds.write_bytes(b"A -0.5-> B\r\n")
    enter(f":load {birds}", "A", ":save")
    assert birds.read_bytes() == b"A -0.5-> B\r\nA\r\n"


def test_reload_says_when_it_drops_changes(enter, birds):
    assert "gone" not in enter(f":load {birds}", "A -> B", ":reload")
    assert ":undo brings them back" in enter(":retract 1", ":reload")


def test_leaving_asks_about_unsaved_rules_only(enter, birds):
    enter(f":load {birds}", "A -> B", ":quit", "n")
    assert not enter.session.over
    enter(":save", "Bird(sam)", ":quit", "n")
    assert enter.session.over


def test_edit(enter, birds, monkeypatch):
    monkeypatch.delenv("VISUAL", raising=False)
    monkeypatch.setenv("EDITOR", "sed -i s/0.9/0.8/")
    enter("A -0.9-> B", "A", ":edit")
    assert enter("?") == "B [0.8, 0.8]"
    enter(f":load {birds}", ":edit")
    assert enter("? Flies") == "Flies(tweety) [0.8, 0.8]"
    monkeypatch.setenv("EDITOR", "sed -i s/0.8/8/")
    assert "birds.rules:2" in enter(":edit")
    assert enter("? Flies") == "Flies(tweety) [0.8, 0.8]"


def test_piped_input(run, birds):
    well = run("repl", birds, input="Bird(sam) &\n  Penguin(sam)\n? Flies(sam)\n:quit\n:nonsense")
    assert (well.exit_code, well.stdout.splitlines()[-1]) == (0, "Flies(sam)  [0.01, 0.01]")
    ill = run("repl", birds, input=b"\nBird(\xff\n? Flies\n")
    assert (ill.exit_code, ill.stdout) == (1, "Flies(tweety)  [0.9, 0.9]\n")
    assert ill.stderr.startswith("<input>:2:")


@pytest.mark.parametrize("fault", ["", "P1(x)\n"])
def test_a_whole_file_may_be_piped_in(run, fault):
    chain = "".join(f"P{n} -> P{n + 1}\n" for n in range(60))
    result = run("repl", input=f"{chain}{fault}P0\n? P60\n")
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (bool(fault), "P60  [1, 1]")


INPUTS = [
    *("A", "~A", "0.4: A", "A & C = x", "0.5: A & B | 0.2: ~A", "C = y  # note", "B -0.7-> D"),
    *("A -0.2-> D", "-go,0.5-> A", "exists u. P(u)", "P(k)", "define E := A", "var C: x | y"),
    *(":undo", ":retract 1", ":retract A", ":do go", ":sample go", ":see A", ":reset", "?"),
    *(":why D", ":match A", ":state --states", ":lint", ":save s.rules --force", ":reload"),
]


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(INPUTS), max_size=12))
def test_whatever_is_typed_the_saved_file_means_what_the_session_does(enter, lines):
    enter.session.past.clear()
    enter(":clear", *lines, ":reset")
    before = enter("?", ":state")
    assert "Saved" in enter(":save s.rules --force")
    assert Path("s.rules").read_text() == enter.session.draft.text()
    after = enter("?", ":state")
    assert after == before or "uncertain-definition" in after


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        (r"C:\rules\a.rules", r"C:\rules\a.rules"),
        (r'"\\host\my rules.rules"', r"\\host\my rules.rules"),
        (r"'C:\a b.rules'", r"C:\a b.rules"),
        (r"a\ b.rules", "a b.rules"),
    ],
)
def test_a_path_keeps_its_backslashes(enter, write, typed, name):
    write(name, "A -> B")
    assert enter(f":load {typed}").startswith(f"Loaded {name}")


def test_a_test_that_a_reading_settles_is_not_shown_as_unknown(enter):
    for line in "-0.1-> Fault", "Fault -0.9-> Ping > 200", "-0.05-> Ping > 200":
        enter(line)
    moved = enter("Ping = 350")
    assert "Fault" in moved
    assert "Ping" not in moved
