import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

import ruledsl
from ruledsl.dynamics import memo
from ruledsl.dynamics.grounding import ActionGrounder
from tests.dynamics.generate import case, random_facts
from tests.dynamics.test_expressions import SHIP, SHOP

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


def check_against_fresh_bases(text, cases, actions, query=()):
    kb = ruledsl.parse(text)
    for given in cases:
        used, fresh = (
            base.given(given).predict(actions, query=query, states=True)
            for base in (kb, ruledsl.parse(text))
        )
        assert used.marginals == pytest.approx(fresh.marginals), (text, given)
        assert used.queries == pytest.approx(fresh.queries), (text, given)
        assert (str(used), used.before) == (str(fresh), fresh.before), (text, given)


@pytest.mark.parametrize("seed", range(30))
def test_memoised_circuits_predict_as_fresh_ones_do(seed, monkeypatch):
    if seed % 5 == 0:
        monkeypatch.setattr(memo, "_MOST_VALUES", 12)
        monkeypatch.setattr(memo, "_MOST_LITERALS", 12)
    made = case(seed)
    cases = [random_facts(10 * seed + turn % 4)[turn % 3 :] for turn in range(6)]
    check_against_fresh_bases(made.text, [*cases, ["P(o3)"], ["~P(o1)"]], made.actions, made.query)


def test_memoised_circuits_follow_new_numbers():
    stocks = [[f"Stock = {n % 4}", f"Demand = {n % 3}"] for n in range(8)]
    check_against_fresh_bases(SHOP, stocks, ["sell", "order"])
    weights = [["In(a)", f"Weight(b) = {n % 3}"] for n in range(5)]
    check_against_fresh_bases(SHIP, weights, ["pack", "sail"])


def test_a_state_of_known_values_is_not_grounded_again(monkeypatch):
    kb = ruledsl.parse(RULES + "forall x. -dry(x)-> Dry(x)")
    for given in ("Dry(b)", "Dry(c)", "Dry(b)"):
        kb.given(given).predict("paint(a)")
    monkeypatch.setattr(ActionGrounder, "ground_action", None)
    assert kb.given(["Dry(b)", "Dry(c)"]).predict("paint(a)")["Color(a) = red"] == 0.9


def test_threads_may_share_a_base():
    kb = ruledsl.parse(RULES)

    def chance(n):
        return kb.given(f"Dry(o{n})").predict(f"paint(o{n})")[f"Color(o{n}) = red"]

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(chance, range(100))) == {0.9}
