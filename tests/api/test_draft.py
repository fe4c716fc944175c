import pickle
from pathlib import Path

import pytest

import ruledsl

BIRDS = """\
# Birds fly.
forall x. Bird(x) -0.9-> Flies(x)  # most do
Bird(tweety) & Color(tweety) = yellow
"""


@pytest.fixture
def birds():
    return ruledsl.parse(BIRDS)


def test_add_keeps_the_text_and_leaves_the_old_base_alone(birds):
    more = birds.add(["forall x. Bird(x) & Penguin(x) -0.01-> Flies(x)", "Penguin(tweety)"])
    assert more.infer()["Flies(tweety)"].lower == pytest.approx(0.01)
    assert more.to_text().startswith(BIRDS) and more.to_text().endswith("\nPenguin(tweety)\n")
    assert birds.to_text() == BIRDS and birds.infer()["Flies(tweety)"].lower == pytest.approx(0.9)


def test_a_new_fact_replaces_the_old_and_a_rule_is_not_doubled(birds):
    kb = birds.add("Color(tweety) = red").add("forall x. Bird(x) -0.9-> Flies(x)")
    assert [str(s) for s in kb.statements][1:] == ["Bird(tweety)", "Color(tweety) = red"]


def test_a_faulty_addition_is_located_and_a_doubtful_name_is_a_warning(birds):
    with pytest.raises(ruledsl.RuleError) as caught:
        birds.add("Bird(a, b)")
    assert [(d.code, d.span.path) for d in caught.value.diagnostics] == [("arity", "<added>")]
    assert [warning.hint for warning in birds.add("Brid(jay)").warnings] == ["did you mean Bird?"]


@pytest.mark.parametrize("what", [1, "1", "1-1", "forall x. Bird(x) -0.9-> Flies(x)"])
def test_retract_by_number_or_text_keeps_comments(birds, what):
    text = birds.retract(what).to_text()
    assert "Flies" not in text and "# Birds fly." in text and "Bird(tweety)" in text


def test_retract_forgets_one_variable_of_a_fact(birds):
    assert str(birds.retract("Color(tweety)").statements[-1]) == "Bird(tweety)"


@pytest.mark.parametrize("what", [0, 3, "Bird(jay)", "A -> B", ""])
def test_retracting_what_is_not_there_is_a_fault(birds, what):
    with pytest.raises(ruledsl.RuleError):
        birds.retract(what)


def test_replace_is_one_step_and_keeps_the_place():
    kb = ruledsl.parse("var Color: red | blue\nColor = red\n")
    assert kb.replace(1, "var Color: red | green").to_text() == (
        "var Color: red | green\nColor = red\n"
    )
    with pytest.raises(ruledsl.RuleError):
        kb.replace(1, "var Color: blue | green")


def test_a_replacement_is_not_doubled_and_displaces_later_facts():
    kb = ruledsl.parse("A -> B\nB -> C\n0.2: A\n")
    assert kb.replace(1, "B -> C").to_text() == "B -> C\n0.2: A\n"
    assert kb.replace(1, "A").to_text() == "A\nB -> C\n"
    assert kb.replace(1, "0.2: A").to_text() == "0.2: A\nB -> C\n"


def test_edits_and_given_combine_in_either_order(birds):
    for kb in birds.given("Bird(jay)").add("Bird(sam)"), birds.add("Bird(sam)").given("Bird(jay)"):
        assert len(kb.infer()) == 3
        assert str(ruledsl.parse(kb.to_text()).infer()) == str(kb.infer())


def test_an_edited_base_saves_with_its_paths_adjusted(write):
    write("kb/birds.rules", BIRDS)
    write("kb/main.rules", 'include "birds.rules"\n')
    kb = ruledsl.load("kb/main.rules").add_file(write("more.rules", "Bird(jay)  # new\n"))
    assert kb.to_text() == 'include "birds.rules"\nBird(jay)  # new\n'
    kb.save("all.rules")
    assert Path("all.rules").read_text().startswith('include "kb/birds.rules"')
    assert str(ruledsl.load("all.rules").infer()) == str(kb.infer())
    with pytest.raises(ruledsl.RuleError, match="included file"):
        kb.retract("forall x. Bird(x) -0.9-> Flies(x)")


def test_an_edited_base_fits_lints_and_pickles(write):
    kb = ruledsl.parse("# Rain.\nCloudy").add("-0.5-> Rain").add("Cloudy -0.5-> Rain  # a guess")
    assert "detached-arrow" not in [problem.code for problem in kb.lint()]
    table = write("t.csv", "Cloudy,Rain\n" + "true,true\n" * 3 + "true,false\nfalse,false\n")
    fitted = kb.fit(table)
    assert "Cloudy -0.75-> Rain  # a guess" in fitted.to_text()
    assert fitted.infer()["Rain"].lower == pytest.approx(0.75)
    assert pickle.loads(pickle.dumps(fitted)).to_text() == fitted.to_text()


def test_learned_rules_join_or_replace_those_of_their_kind(write):
    table = write("t.csv", "Cloudy,Rain\n" + "yes,yes\nno,no\n" * 30)
    kb = ruledsl.parse("Cloudy -0.1-> Rain\n-wait-> Cloudy\nCloudy")
    learned = ruledsl.learn(table, target="Rain", like=kb)
    assert "Cloudy -0.1-> Rain" in kb.add_learned(learned).to_text()
    replaced = kb.add_learned(learned, replace=True)
    assert "Cloudy -0.1-> Rain" not in replaced.to_text() and "-wait->" in replaced.to_text()
    assert replaced.infer()["Rain"].lower > 0.9


def test_a_choice_is_fitted_and_replaced_as_any_belief_rule(write):
    table = write(
        "t.csv", "Cloudy,Sky\n" + "yes,grey\nyes,grey\nyes,grey\nyes,blue\nno,blue\n" * 30
    )
    kb = ruledsl.parse("Cloudy").add("Cloudy -> 0.5: Sky = grey | 0.5: Sky = blue")
    assert "Cloudy -> 0.75: Sky = grey | 0.25: Sky = blue" in kb.fit(table).to_text()
    learned = ruledsl.learn(table, target="Sky", like=kb)
    assert "0.5: Sky" not in kb.add_learned(learned, replace=True).to_text()
