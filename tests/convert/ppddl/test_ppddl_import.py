import random
from pathlib import Path

import pytest

import ruledsl
from ruledsl.syntax.formatter import format_text
from tests.convert.ppddl.domains import ARITIES, RandomDomain
from tests.convert.ppddl.planner import Planner
from tests.convert.ppddl.simulator import Simulator
from tests.convert.ppddl.states import next_states, restricted, run_on

EXAMPLES = Path(__file__).parents[3] / "examples"
DELIVERY = EXAMPLES / "delivery.pddl", EXAMPLES / "delivery-1.pddl"

# PDDLGym's conventions, on a domain of our own.
LAMPS = """(define (domain Lamps)
  (:types room)
  (:predicates (in ?r - room) (lit ?r - room) (go ?r - room) (press) (wait))
  ; (:actions Go press wait)
  (:action walk :parameters (?from - room ?to - room)
    :precondition (and (go ?to) (in ?from)) :effect (and (in ?to) (not (in ?from))))
  (:action switch-on :parameters (?r - room)
    :precondition (and (press) (in ?r) (not (lit ?r))) :effect (probabilistic 0.9 (lit ?r)))
  (:action switch-off :parameters (?r - room)
    :precondition (and (press) (in ?r) (lit ?r)) :effect (not (lit ?r))))
"""
HALL = """(define (problem hall) (:domain lamps) (:objects hall den - room)
  (:init (in hall) (go hall) (go den) (press)) (:goal (lit den)))"""


@pytest.fixture
def imported(write):
    def load(*texts):
        return ruledsl.import_model(*(write(f"{n}.pddl", text) for n, text in enumerate(texts)))

    return load


def domain(effect, precondition="(and)", more=""):
    return f"""(define (domain d) (:predicates (p) (q) (r ?x) (s ?x ?y)) {more}
(:action a :parameters (?x ?y)
:precondition {precondition}
:effect {effect}))"""


def problem(start=""):
    return f"(define (problem one) (:domain d) (:objects m n) (:init {start}))"


def test_the_example_agrees_with_plado():
    kb = ruledsl.import_model(*DELIVERY)
    text, start = (path.read_text() for path in DELIVERY)
    # plado cannot run `:derived`, and loses plain effects that stand beside `when`.
    empty, move = "(forall (?x - parcel) (not (loaded ?x)))", "(not (at ?from)) (at ?to)"
    text = text.replace(f"(:derived (empty) {empty})", "")
    text = text.replace("(flat) (empty)", f"(flat) {empty}")
    text = text.replace(move, f"(when (at ?from) (and {move}))")
    planner = Planner(text, start)
    plan = [("load", "urn", "depot"), ("drive", "depot", "farm"), ("mend",), ("unload", "farm")]
    plan += [("mend",), ("drive", "farm", "depot"), ("load", "book", "farm")]
    for length in range(1, len(plan) + 1):
        wanted = run_on(planner.step, {planner.first: 1}, *plan[:length])
        found = restricted(next_states(kb, *plan[:length]), planner.changing)
        assert found == pytest.approx(wanted)


@pytest.mark.parametrize("files", [DELIVERY, DELIVERY[:1], DELIVERY[::-1]], ids=len)
def test_the_file_is_tidy(run, files):
    result = run("import", *files)
    assert (result.exit_code, result.stderr) == (0, "")
    assert format_text(result.stdout) == result.stdout
    kb = ruledsl.parse(result.stdout)
    assert not kb.lint()
    assert kb.program.actions == {"drive": 2, "load": 2, "unload": 1, "mend": 0}


def test_types_are_facts_and_the_goal_is_defined():
    kb = ruledsl.import_model(*DELIVERY)
    plan = ["load(urn, depot)", "drive(depot, farm)", "unload(farm)"]
    answer = kb.predict(do=plan, query="goal").to_json()
    assert answer["queries"] == {"goal": pytest.approx(0.81)}
    assert answer["marginals"]["vase(urn)"] == answer["marginals"]["parcel(urn)"] == 1


def test_pddlgym_actions(imported):
    kb = imported(LAMPS, HALL)
    assert kb.program.actions == {"go": 1, "press": 0, "wait": 0}
    assert not kb.lint()
    assert kb.predict(do=["go(den)", "go(den)", "press", "press"]).to_json()["marginals"] == {
        "room(hall)": 1,
        "room(den)": 1,
        "in(den)": 1,
        "lit(den)": pytest.approx(0.09),
    }


@pytest.mark.parametrize(
    "effect",
    [
        "(and (not (r ?x)) (r ?y))",
        "(and (not (r ?x)) (probabilistic 0.8 (r ?y)))",
        "(and (r ?x) (probabilistic 0.8 (not (r ?y))))",
        "(and (probabilistic 0.4 (r ?x)) (probabilistic 0.8 (not (r ?y))))",
        "(and (not (p)) (when (q) (p)))",
        "(and (when (p) (not (p))) (when (not (p)) (p)))",
        "(and (probabilistic 0.5 (p)) (when (q) (probabilistic 0.3 (p))))",
        "(and (p) (r ?x) (when (q) (p)))",
        "(and (r ?x) (forall (?z) (not (r ?z))))",
        "(and (probabilistic 0.9 (r ?x)) (forall (?z) (probabilistic 0.1 (not (r ?z)))))",
        "(forall (?z) (and (not (s ?z ?x)) (when (r ?z) (probabilistic 2/3 (s ?z ?y)))))",
        "(probabilistic 0.5 (and (p) (probabilistic 0.5 (not (q)))) 0.2 (when (q) (not (r ?x))))",
        "(when (or (p) (q) (exists (?z) (r ?z))) (probabilistic 0.5 (s ?x ?y)))",
    ],
)
def test_clashes_need_no_problem_file(imported, effect):
    kb = imported(domain(effect))
    assert not kb.lint()
    simulator = Simulator(domain(effect.replace("2/3", str(2 / 3))), {"m": (), "n": ()})
    everything = [("p",), ("q",), ("r", "m"), ("r", "n"), ("s", "m", "m"), ("s", "n", "m")]
    for state in (everything, everything[1::2], everything[::2]):
        facts = " & ".join(f"{a[0]}({', '.join(a[1:])})".replace("()", "") for a in state)
        base = ruledsl.parse(f"{kb.to_text()}\nobject m n\n{facts}")
        for action in [("a", "m", "m"), ("a", "m", "n")]:
            wanted = simulator.step(frozenset(state), action)
            assert next_states(base, action) == pytest.approx(wanted)


@pytest.mark.parametrize("seed", range(60))
def test_random_domains_keep_their_meaning(imported, seed):
    made = RandomDomain(random.Random(seed))
    state = made.state()
    kb = imported(made.domain(), made.problem(state))
    for action in {made.action() for _ in range(3)}:
        found = restricted(next_states(kb, action), ARITIES)
        assert found == pytest.approx(made.simulator.step(state, action))


def test_recursive_derived_predicates(imported):
    reach = "(:derived (far ?x ?y) (or (s ?x ?y) (exists (?z) (and (s ?x ?z) (far ?z ?y)))))"
    text = domain("(p)", "(far ?x ?y)", f"(:predicates (far ?x ?y)) {reach}")
    kb = imported(text, problem("(s m n) (s n m)"))
    assert kb.predict(do="a(m, m)").to_json()["marginals"]["p"] == 1


def test_an_uncertain_first_state(imported):
    start = "(q) (probabilistic 0.5 (p) 0.25 (and (r m) (q))) (probabilistic 0.5 (r m)) (not (r n))"
    found = imported(domain("()"), problem(start)).predict(do="a(m, n)", query="p & r(m)").to_json()
    assert found["marginals"] == pytest.approx({"q": 1, "p": 0.5, "r(m)": 0.625})
    assert found["queries"] == pytest.approx({"p & r(m)": 0.25})


def test_names_that_rules_would_read_otherwise(imported):
    kb = imported(
        """(define (domain d) (:types load) (:constants x-1 x - load)
        (:predicates (load ?x - load) (var) (on ?x ?y))
        (:action define :parameters (?x ?var ?1 ?exists - load)
         :precondition (and (var) (not (= ?x x))) :effect (and (on ?x x-1) (on ?var x))))""",
        "(define (problem p) (:domain d) (:objects 7 - load) (:init (var)))",
    )
    marginals = kb.predict(do="define(7, x, x, x)").to_json()["marginals"]
    assert {"on(7, x-1)", "on(x, x)", "load-type(7)"} <= marginals.keys()


def test_the_last_parenthesis_may_be_missing(imported):
    kb = imported(LAMPS.rstrip().removesuffix(")"))
    assert kb.to_text() == imported(LAMPS).to_text()
    assert [warning.code for warning in kb.warnings] == ["unclosed"]


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        (domain("(increase (fuel) 1)"), 4, "`increase` cannot be imported"),
        (domain("(assign (reward) 1)"), 4, "`assign` cannot be imported"),
        (domain("(p)", "(> (reward) 1)"), 3, "`>` cannot be imported"),
        (domain("(p)", "(= (fuel) 1)"), 3, "`=` cannot be imported"),
        (domain("(oneof (p) (q))"), 4, "`oneof` cannot be imported"),
        (domain("(probabilistic (luck) (p))"), 4, "`probabilistic` cannot be imported"),
        (domain("(p)", more="\n(:durative-action b)"), 2, "`:durative-action` cannot be"),
        (domain("(p)", more="(:constraints (p))"), 1, "`:constraints` cannot be imported"),
        (domain("(probabilistic 0.5 (forall (?z) (r ?z)))"), 4, "`forall` cannot be imported"),
        (domain("(p)", more="(:derived (r ?x) (forall (?y) (r ?y)))"), 1, "`:derived` cannot be"),
        (domain("(p)", more="(:derived (p) (q))"), 4, "p is derived"),
        (domain("(p)", "(not (q))", "; (:actions q)"), 3, "q is listed in (:actions ...)"),
        (domain("(probabilistic 0.6 (p) 0.5 (q))"), 4, "sum to more than 1"),
        (domain("(probabilistic -0.5 (p))"), 4, "expected a probability"),
        (domain("(probabilistic 1e999999999 (p))"), 4, "expected a probability"),
        (domain("(or (p) (q))"), 4, "expected an atom"),
        (domain("(rr ?x)"), 4, "the predicate rr is not declared"),
        (domain("(r ?x ?y)"), 4, "r takes 1 arguments"),
        (domain("(r ?z)"), 4, "the variable ?z is not declared"),
        (domain("(r home)"), 4, "the object home is not declared"),
        (domain("(forall (?z - car) (p))"), 4, "the type car is not declared"),
        (domain("(p) :observe (q)"), 4, "`:observe` cannot be imported"),
        (LAMPS.replace("(in ?from))))", "(in ?from)))"), 7, "a `)` is missing before"),
        (LAMPS + ")", 11, "found `)`"),
        (LAMPS + LAMPS.replace("Lamps", "other"), 11, "a second domain"),
        (LAMPS + LAMPS.replace("0.9", "0.8"), 11, "differs from the first"),
        (HALL, 1, "a problem cannot be read alone"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_refusals_name_the_construct_and_line(run, write, text, line, said):
    result = run("import", write("d.pddl", text))
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.startswith(f"d.pddl:{line}:")
    assert said in result.stderr


def wide(count, precondition="()", effect="(goal)"):
    predicates = " ".join(f"(p{n}) (q{n})" for n in range(count))
    return f"""(define (domain d) (:predicates (goal) {predicates})
        (:action a :precondition {precondition} :effect {effect}))"""


def test_disjunctions_do_not_multiply(imported):
    kb = imported(wide(200, f"(and {' '.join(f'(or (p{n}) (q{n}))' for n in range(200))})"))
    assert len(kb.program.action_rules) == 1


@pytest.mark.parametrize("part", ["(when (p{0}) (q{0}))", "(probabilistic 0.5 (q{0}))"])
def test_a_blow_up_is_refused(imported, part):
    parts = " ".join(part.format(n) for n in range(60))
    with pytest.raises(ruledsl.LimitError, match="`a` splits into too many cases"):
        imported(wide(60, effect=f"(probabilistic 0.5 (and {parts}))"))


@pytest.mark.parametrize(("start", "apart"), [("(ball m) (ball n)", False), ("(ball m)", True)])
def test_a_type_and_a_predicate_of_one_name(imported, start, apart):
    kb = imported(
        """(define (domain d) (:types ball) (:predicates (ball ?x - ball) (held ?x - ball))
        (:action take :parameters (?x - ball) :effect (held ?x)))""",
        f"(define (problem p) (:domain d) (:objects m n - ball) (:init {start}))",
    )
    marginals = kb.predict(do="take(n)").to_json()["marginals"]
    assert "held(n)" in marginals
    assert ("ball-type(n)" in marginals, "ball(n)" not in marginals) == (apart, apart)
    assert not kb.lint()


@pytest.mark.parametrize(
    "detour",
    [
        "(forall (?l ?r - town) (when (and (left ?from ?l) (right ?from ?r)) DRAW))",
        "(forall (?l - town) (when (left ?from ?l)\n"
        "(forall (?r - town) (when (right ?from ?r) DRAW))))",
    ],
)
def test_static_facts_narrow_a_forall_inside_probabilistic(imported, detour):
    towns = range(20)
    roads = " ".join(f"(left t{n} t{(n + 2) % 20}) (right t{n} t{(n + 3) % 20})" for n in towns)
    kb = imported(
        f"""(define (domain d) (:types town) (:predicates (at ?t) (left ?a ?b) (right ?a ?b))
        (:action go :parameters (?from ?to - town) :precondition (at ?from)
          :effect (and (not (at ?from)) (probabilistic 0.8 (at ?to)
            0.2 {detour.replace("DRAW", "(probabilistic 1/4 (at ?l) 3/4 (at ?r))")}))))""",
        f"""(define (problem p) (:domain d) (:objects {" ".join(f"t{n}" for n in towns)} - town)
        (:init (at t0) {roads}))""",
    )
    for to, wanted in [("t1", [0, 0.8, 0.05, 0.15]), ("t0", [0.8, 0, 0.05, 0.15])]:
        found = kb.predict([f"go(t0, {to})"], query=[f"at(t{n})" for n in range(4)])
        assert list(found.to_json()["queries"].values()) == pytest.approx(wanted)


def test_one_of_several_problems_is_chosen(run, write):
    den = HALL.replace("problem hall", "problem den").replace("(in hall)", "(in den)")
    files = write("d.pddl", LAMPS), write("p.pddl", LAMPS + HALL + den)
    first, second = run("import", *files), run("import", *files, "--problem", "Den")
    assert "in(hall)" in first.stdout and "--problem: den" in first.stderr
    assert "in(den)" in second.stdout and not second.stderr
    assert "there is no problem attic" in run("import", *files, "--problem", "attic").stderr
