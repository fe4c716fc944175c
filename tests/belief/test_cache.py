import pickle

import ruledsl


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
