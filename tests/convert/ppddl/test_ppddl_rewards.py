import pytest

import ruledsl

ROADS = """(define (domain roads) (:requirements :typing :action-costs) (:types town)
  (:predicates (at ?t - town) (road ?a ?b - town) (rested))
  (:functions (toll ?a ?b - town) (total-cost) (unused))
  (:action drive :parameters (?a ?b - town) :precondition (and (at ?a) (road ?a ?b) (rested))
    :effect (and (at ?b) (not (at ?a)) (not (rested)) (increase (total-cost) (toll ?a ?b))))
  (:action rest :effect (and (probabilistic 1/2 (rested)) (increase (total-cost) 2))))"""
TRIP = """(define (problem trip) (:domain roads) (:objects a b c - town)
  (:init (at a) (rested) (road a b) (road b c) (road a c) (= (total-cost) 0) (= (unused) 1)
    (= (toll a b) 1) (= (toll b c) 1.5) (= (toll a c) 9))
  (:goal (at c)) {} (:metric minimize (total-cost)))"""
GAME = """(define (domain game) (:predicates (card ?x) (ready) (won))
  (:action play :precondition (ready)
    :effect (and (not (ready)) (probabilistic 0.25 (and (won) (increase (reward) 8)))
      (forall (?x) (when (card ?x) (decrease reward (/ 1 2)))))))"""
HAND = "(define (problem hand) (:domain game) (:objects a b c) (:init (ready) (card a) (card b)))"


@pytest.fixture
def imported(write):
    def load(*texts):
        return ruledsl.import_model(*(write(f"{n}.pddl", text) for n, text in enumerate(texts)))

    return load


@pytest.mark.parametrize(
    ("texts", "reward"),
    [
        ((ROADS, TRIP.format("")), -6.5),
        ((ROADS, TRIP.format("(:goal-reward 100)")), 93.5),
        ((GAME, HAND), 1),
    ],
)
def test_rewards_and_costs_survive_import_and_export(imported, texts, reward):
    kb = imported(*texts)
    assert not kb.warnings
    assert "unused" not in kb.to_text()
    assert kb.plan().reward == pytest.approx(reward)
    again = imported(kb.export("ppddl"), kb.export("ppddl-problem"))
    assert again.plan().reward == pytest.approx(reward)


def test_a_domain_with_costs_imports_without_a_problem(imported):
    assert "reward -2 for rest" in imported(ROADS).to_text()


@pytest.mark.parametrize(
    ("line", "what"),
    [
        ("reward 1 when On", "a reward for any other state"),
        ("reward 1 when On[-2]", "a reward for any other state"),
        ("reward N[-1] for flip", "a reward whose amount depends on the state"),
    ],
)
def test_rewards_that_ppddl_cannot_say_are_refused(line, what):
    kb = ruledsl.parse(f"-flip,0.5-> On & N = 2\nN = 1\n{line}")
    with pytest.raises(ruledsl.RuleError, match=f"(?s):3:.*{what}"):
        kb.export("ppddl")


@pytest.mark.parametrize("ending", ["done", "Hurt\ndefine done := Hurt"])
def test_an_episode_that_has_ended_stays_ended(imported, ending):
    kb = ruledsl.parse(f"-jump-> 0.5: goal | 0.5: {ending}")
    again = imported(kb.export("ppddl"), kb.export("ppddl-problem"))
    assert again.plan().probability == pytest.approx(kb.plan().probability) == pytest.approx(0.5)


def test_what_ppddl_leaves_out_is_reported(run, write):
    path = write("kb.rules", "-flip,0.5-> On\nOn -> Bright\nobservable Bright\n")
    assert run("export", path, "--to", "ppddl").stderr.count("warning[left-out]") == 2
