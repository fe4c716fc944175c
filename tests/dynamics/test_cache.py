import pickle

import ruledsl

RULES = """
forall x. Dry(x) -paint(x),0.9-> Color(x) = red
forall x. Dry(x) & Oily(x) -paint(x),0.2-> Color(x) = red
object a b c
Dry(a)
"""


def test_new_facts_reuse_the_compiled_rules():
    kb = ruledsl.parse(RULES)
    other = kb.given("Dry(b)")
    assert other.start().grounder.model.rules.all is kb.start().grounder.model.rules.all


def test_earlier_predictions_leave_nothing_behind():
    kb = ruledsl.parse(RULES)
    for facts in (["Dry(c)", "Oily(c)"], ["0.5: Dry(b)", "Color(b) = blue"], ["Oily(a)"], []):
        actions = ["paint(a)", "paint(b)", "paint(c)"]
        used, fresh = kb.given(facts), ruledsl.parse(RULES).given(facts)
        assert str(used.predict(actions, states=True)) == str(fresh.predict(actions, states=True))
    assert "blue" not in kb.start().grounder.model.constants


def test_other_rules_are_compiled_afresh():
    kb = ruledsl.parse(RULES)
    assert kb.start().do("paint(a)").chance("Color(a) = red") == 0.9
    other = kb.replace(1, "forall x. Dry(x) -paint(x),0.4-> Color(x) = red")
    assert other.start().do("paint(a)").chance("Color(a) = red") == 0.4


def test_a_used_cache_can_be_sent_to_another_process():
    kb = ruledsl.parse(RULES)
    text = str(kb.predict("paint(a)"))
    assert str(pickle.loads(pickle.dumps(kb)).predict("paint(a)")) == text
