import random
from pathlib import Path

import pytest

import ruledsl
from tests.convert.ppddl.planner import Planner
from tests.convert.ppddl.simulator import Simulator, sections
from tests.convert.ppddl.states import next_states, restricted, run_on
from tests.convert.test_dbn import random_rules as tying_rules

EXAMPLES = Path(__file__).parents[3] / "examples"


def exported(kb):
    return kb.export("ppddl"), kb.export("ppddl-problem")


@pytest.mark.parametrize(
    ("rules", "plan"),
    [
        ("p -a,0.7-> r\np & q -a,0.9-> r\np & q", "a"),
        ("p -a,0.7-> r\ns -a,0.5-> r\np & s", "a a"),
        ("p -a,0.7-> r\np & wet -a,0-> r\np & wet", "a"),
        ("up -*,0.1-> ~up\n-a-> up\naction b\nup", "b a b"),
        ("p -a,0.9-> q\nr -a,0.6-> s\np & r -a-> 0.6: q & s | 0.3: q\np & r", "a a"),
        ("-a,0.5-> p\n-a,0.2-> ~p\n-a-> q\nq -a,0.3-> r", "a a a"),
        ("var c: red | blue\nc = red -a,0.6-> c = blue\nc = blue -a,0.3-> c = red\nc = red", "a a"),
        (
            "forall x y. at(x) & road(x, y) -go(y)-> 0.8: at(y) & ~at(x) | 0.1: flat\n"
            "at(m) & road(m, n) & road(n, n)",
            "go:n go:n go:m",
        ),
        (
            "define hot(x) := exists y. near(x, y) & lit(y)\nforall x. hot(x) -a,0.5-> lit(x)\n"
            "lit(k) & near(m, k) & near(n, k) & near(n, m)",
            "a a",
        ),
        ("p -a,0.5-> c = red & ~p\nq -a,0.4-> c = blue\n-a,0.1-> r\np & q", "a a"),
        ("c > 1 -a-> c = 1\nc < 3 -a-> c = 3\nc = 2", "a a"),
    ],
    ids=range(11),
)
def test_plado_finds_the_same_states(rules, plan):
    kb = ruledsl.parse(rules)
    actions = [tuple(word.split(":")) for word in plan.split()]
    planner = Planner(*exported(kb))
    wanted = restricted(next_states(kb, *actions), planner.changing)
    assert run_on(planner.step, {planner.first: 1}, *actions) == pytest.approx(wanted)


HEADER = """var c(_): red | blue | green
var t: 1 | 2 | 3
action a(_)
object m n
define d(x) := exists y. s(x, y) & ~q(y)
define far(x, y) := s(x, y)
define far(x, z) := exists y. s(x, y) & far(y, z)
define many := count x. q(x)
define only := the x. q(x)
"""
CONDITIONS = "p|~p|q({})|~q({})|s({}, {})|c({}) = red|c({}) != blue|t > 1|t <= 2|d({})|~d({})"
CONDITIONS += "|far({}, {})|many = 1|many < 2|s(only, {})|x != m"
EFFECTS = "p|~p|q({})|~q({})|q({})|~q({})|s({}, {})|~s({}, {})|c({}) = red|c({}) = blue|t = 3"


def random_rules(rng):
    def some(choices, least, most):
        chosen = rng.sample(choices.split("|"), rng.randint(least, most))
        return [text.format(*rng.choices("xxxym", k=2)) for text in chosen]

    lines, conditions, effects = [], [], []
    for _ in range(rng.randint(2, 4)):
        related = rng.random() < 0.6
        conditions = conditions * related + some(CONDITIONS, 0, 1)
        effects = effects[:1] * related + some(EFFECTS, not (effects and related), 2)
        action, main = rng.choice(["a(x)", "a(x)", "a(m)", "*"]), " & ".join(effects)
        other = " & ".join(some(EFFECTS, 1, 2))
        arrow = rng.choice(["-> ", ",0.3-> ", ",0-> ", f"-> 0.2: {other} | 0.5: "])
        rule = f"{' & '.join(conditions)} -{action}{arrow}{main}".strip()
        used = [
            v
            for v in "xy"
            if any(f"{v}{end}" in rule.replace("only", "") for end in (",", ")", " !"))
        ]
        lines.append(f"forall {' '.join(used)}. {rule}" if used else rule)
    facts = [
        "p",
        "q(m)",
        "q(n)",
        "s(m, n)",
        "s(n, m)",
        "s(n, n)",
        "c(m) = red",
        "c(n) = blue",
        "t = 2",
    ]
    return HEADER + "\n".join(lines + [f"0.5: {fact}" for fact in rng.sample(facts, 2)]), facts


def compare_random(seed):
    """Whether the rules could be exported. If so, both must give the same states."""
    rng = random.Random(seed)
    rules, facts = random_rules(rng)
    certain = [fact for fact in facts if rng.random() < 0.6 and f"0.5: {fact}" not in rules]
    kb = ruledsl.parse("\n".join([rules, *certain]))
    try:
        simulator, first = Simulator.untyped(*exported(kb))
    except ruledsl.RuleError as error:
        assert "a tie between two values" in str(error)
        return False
    for plan in ([("a", "m")], [("a", "n"), ("a", "m")]):
        found = restricted(run_on(simulator.step, first, *plan), kb.program.signatures)
        assert found == pytest.approx(next_states(kb, *plan)), kb.to_text()
    return True


def test_random_rules_keep_their_meaning():
    assert sum(map(compare_random, range(50))) > 35


def test_import_then_export_then_import(write):
    first = ruledsl.import_model(EXAMPLES / "delivery.pddl", EXAMPLES / "delivery-1.pddl")
    domain, problem = exported(first)
    again = ruledsl.import_model(write("d.pddl", domain), write("p.pddl", problem))
    plan = [("load", "urn", "depot"), ("drive", "depot", "farm"), ("unload", "farm"), ("mend",)]
    assert next_states(again, *plan) == pytest.approx(next_states(first, *plan))
    assert "(:goal (and (lies urn farm) (not (broken urn))))" in problem
    assert "urn" not in domain


def test_plain_rules_give_plain_strips(run, write):
    write("lamp.rules", "forall x. Lamp(x) & ~On(x) -press(x),0.00001-> On(x) & ~New(x)\nLamp(a)")
    assert run("export", "lamp.rules", "--to", "ppddl").stdout == (
        """(define (domain lamp)
  (:requirements :strips :negative-preconditions :probabilistic-effects)
  (:predicates (Lamp ?x1) (On ?x1) (New ?x1))
  (:action press
    :parameters (?x)
    :precondition (and (Lamp ?x) (not (On ?x)))
    :effect (and (probabilistic 0.00001 (and (On ?x) (not (New ?x))))))
)
"""
    )
    problem = run("export", "lamp.rules", "--to", "ppddl-problem", "--goal", "exists x. On(x)")
    assert sections(problem.stdout, ":goal") == [[["exists", ["?x"], ["On", "?x"]]]]


def test_names_stay_apart_and_comments_stay_comments():
    kb = ruledsl.parse('"a\\n(b)" & on & On -"and"-> größe(-1) & हिन्दी\n"a\\n(b)" & on & On')
    domain, problem = exported(kb)
    assert '; a_b stands for "a\\n(b)"' in domain
    planner = Planner(domain, problem)
    assert planner.step(planner.first, ("and_2",)) == {frozenset([("groe", "minus1"), ("n",)]): 1}


def test_loaded_tables_are_in_the_problem(write):
    write("roads.csv", "from,to,probability\na,b,1\nb,c,0.5\n")
    kb = ruledsl.load(write("r.rules", 'load road from "roads.csv"\nroad(b, c) -go-> there'))
    simulator, first = Simulator.untyped(*exported(kb))
    assert run_on(simulator.step, first, ("go",)) == pytest.approx(next_states(kb, ("go",)))


@pytest.mark.parametrize(
    ("rules", "said"),
    [
        ("P\nP[-1] -a-> Q", "a lag cannot be exported"),
        ("P\nitem Works := P -a-> Q", "an item cannot be exported"),
        ("P(m) & P(n)\nforall x. P(x) -a,0.5-> Chosen = x", "a tie between"),
        ("define N := count x. P(x)\nforall n. N = n -a-> Last = n", "a count that is given"),
        ("define N := count x. P(x)\nN > 1000000 -a-> Full", "too large to spell out"),
        ("-a-> P\n0.5: exists x. Q(x)", "an object that may not exist"),
    ],
)
def test_refusals(run, write, rules, said):
    result = run("export", write("k.rules", rules), "--to", "ppddl-problem")
    assert (result.exit_code, result.stdout) == (1, "")
    assert said in result.stderr
    assert any(line.startswith(("k.rules:2:", "k.rules:3:")) for line in result.stderr.splitlines())


@pytest.mark.parametrize(
    "options",
    [("ppddl", "--do", "a"), ("bif", "--trees"), ("dbn", "--goal", "P"), ("bif", "--json")],
)
def test_options_of_another_format_are_wrong_usage(run, write, options):
    assert run("export", write("k.rules", "-a-> P"), "--to", *options).exit_code == 2


@pytest.mark.parametrize("seed", range(10))
def test_random_rules_with_ties(seed):
    kb = ruledsl.parse(
        tying_rules(random.Random(seed)).split("\nitem")[0] + "\n0.5: P\n0.5: C = red"
    )
    simulator, first = Simulator.untyped(*exported(kb))
    plan = [("a",), ("a",)]
    assert run_on(simulator.step, first, *plan) == pytest.approx(next_states(kb, *plan))


@pytest.mark.parametrize(
    ("chance", "written"),
    [(1 / 12, "1/12"), (0.25, "0.25"), (0.1234567891234, "0.123456789"), (1e-12, "0.000000001")],
)
def test_probabilities_fit_32_bit_ratios(chance, written):
    kb = ruledsl.parse(f"A -go,{chance!r}-> B\n{chance!r}: A")
    assert f"(probabilistic {written} (B))" in kb.export("ppddl")
    assert f"(probabilistic {written} (A))" in kb.export("ppddl-problem", goal="B")
