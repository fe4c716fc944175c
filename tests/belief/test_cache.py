import pickle

import pytest

import ruledsl
from ruledsl.belief.ground import ground_rules
from tests.belief import programs


def test_new_facts_reuse_the_compiled_rules():
    kb = ruledsl.parse("forall x. Bird(x) -0.9-> Flies(x)\nBird(tweety)")
    other = kb.given("Bird(opus)")
    assert other.infer().net.rulebook is kb.infer().net.rulebook
    assert [belief.proposition for belief in other.infer()] == ["Flies(opus)", "Flies(tweety)"]


def test_facts_leave_no_constants_behind():
    kb = ruledsl.parse("Age > 60 -0.9-> Old")
    kb.infer("Age = 71")
    assert 71 not in kb.infer("Age = 72").net.constants


def test_other_rules_are_compiled_afresh():
    kb, other = ruledsl.parse("-0.2-> A"), ruledsl.parse("-0.7-> A")
    assert kb.infer()["A"].lower == 0.2
    assert kb.cache.rulebook(other.program).probabilities.tolist() == [0.7]


def test_a_used_cache_can_be_sent_to_another_process():
    kb = ruledsl.parse("-0.2-> A")
    beliefs = kb.infer()
    assert list(pickle.loads(pickle.dumps(kb)).infer()) == list(beliefs)


@pytest.mark.parametrize("seed", range(24))
def test_added_rules_extend_the_compiled_ones_to_the_same_beliefs(seed, monkeypatch):
    monkeypatch.setattr(ground_rules, "MANY_RULES", seed % 3 * 2)
    lines = (programs.program if seed % 4 else programs.ladders)(seed)
    rules = [line for line in lines if "->" in line]
    kb = ruledsl.parse("\n".join([*(line for line in lines if line not in rules), *rules[:-4]]))
    for rule in rules[-4:]:
        kb.infer(method="ml")
        kb = kb.add(rule)
        assert list(kb.infer(method="ml")) == list(ruledsl.parse(kb.to_text()).infer(method="ml"))


def test_an_added_rule_leaves_the_overrides_on_other_names_as_they_were():
    kb = ruledsl.parse("A -0.9-> C\nA & B -0.1-> C\nA & B")
    (before,) = kb.infer().net.rulebook._overrides_among_rules()
    (after,) = kb.add("A -0.5-> D").infer().net.rulebook._overrides_among_rules()
    assert after is before


def test_added_thresholds_may_complete_or_break_a_chain():
    rules = [f"Level > {n} -0.{n + 10}-> Flood" for n in range(42)]
    kb = ruledsl.parse("\n".join([*rules[:38], "Level = 50", "Dam"]))
    for rule in [*rules[38:], "Dam -0.5-> Other", "Dam & Level > 45 -0.01-> Flood"]:
        kb.infer()
        kb = kb.add(rule)
        assert list(kb.infer()) == list(ruledsl.parse(kb.to_text()).infer())
    assert kb.infer()["Flood"].upper == pytest.approx(0.01)
