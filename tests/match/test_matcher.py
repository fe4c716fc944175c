"""The matcher against one that tries every binding."""

import random
from itertools import product

import numpy as np
import pytest
from attrs import evolve

import ruledsl
from ruledsl.diagnostics import LimitError
from ruledsl.limits import Limits
from ruledsl.match import query
from ruledsl.match.matcher import Matcher
from ruledsl.match.relation import Relation
from ruledsl.syntax.parser import parse_fact
from ruledsl.syntax.tree import Comparison, Var, passes

DEFINITIONS = """
object a
var Size(_): 1 | 2 | 3
define Above(x, y) := R(x, y)
define Above(x, z) := exists y. Above(x, y) & Above(y, z)
define Free(x) := ~P(x) & ~Above(x, x)
define Fans(y) := count x. R(x, y)
define Sum := count x y. R(x, y) & x != y
define Odd(x) := P(x)
define Odd(y) := exists x. Even(x) & R(x, y)
define Even(y) := exists x. Odd(x) & R(x, y)
define Loop := exists x. Above(x, x)
define held := the x. P(x)
"""
CONDITIONS = """
P(X); ~P(X); P(X)[-1]; ~P(X)[-2]; R(X, X); ~R(X, X); Lit; ~Lit; Lit = X; Next(X) = X; Next(X) != X;
Next(X)[-1] = X; Size(X) = X; Size(X) > 1; Size(X) != 2; Size(X) <= X; Above(X, X); ~Above(X, X);
Free(X); Fans(X) = 0; Fans(X) >= 2; Fans(X) != 0; Fans(X) < 2; Fans(X) = X; Sum > 1; Sum = X;
Even(X); ~Odd(X); Loop; ~Loop; R(held, X); x != X; y = X; z < 3; x >= y
"""
NUMBERS = range(17)


def holds(condition, states):
    if isinstance(condition, Comparison):
        return passes(condition.left, condition.op, condition.right)
    values, _, program = states[min(condition.lag, len(states) - 1)]
    name = condition.atom.name
    default = "false" if program.signatures[name].yes_no else None
    default = 0 if program.defined.get(name) == "count" else default
    value = values.get((name, condition.atom.args), default)
    return condition.op == "!=" if value is None else passes(value, condition.op, condition.value)


def bindings(conditions, variables, states):
    _, objects, program = states[0]
    matched = set()
    for c in conditions:
        if not isinstance(c, Comparison) and c.op == "=" and c.value != "false":
            listed = program.defined.get(c.atom.name) != "count" or c.value not in (0, *variables)
            matched.update(c.terms if listed else {c.value} - set(c.atom.args))
    literals = [c for c in conditions if not isinstance(c, Comparison)]
    counted = {t for c in literals for t in c.atom.args} - {c.value for c in literals}
    everything = {"a", "b", "c", "d", "true", "false", *NUMBERS}
    ranges = [
        (everything if v not in counted else {*"abcd", *NUMBERS[:5]}) if v in matched else objects
        for v in variables
    ]
    for row in product(*ranges):
        binding = dict(zip(variables, row, strict=True))
        if all(holds(condition.bind(binding), states) for condition in conditions):
            yield binding


def derived(literals, objects, program):
    values = {(one.atom.name, one.atom.args): one.value for one in literals}
    state = values, objects, program
    for stratum in program.strata:
        size = None
        while size != len(values):
            size = len(values)
            for line in stratum:
                variables = list(dict.fromkeys((*line.head.args, *line.variables)))
                found = list(bindings(line.conditions, variables, [state]))
                heads = [(line.head.name, line.head.bind(binding).args) for binding in found]
                if line.kind == "the" and len(found) == 1:
                    values[heads[0]] = found[0][line.variables[0]]
                elif line.kind != "the":
                    values |= {h: heads.count(h) if line.kind == "count" else "true" for h in heads}
    return state


def random_state(rng, objects):
    atoms = [f"P({x})" for x in objects] + [f"R({x}, {y})" for x in objects for y in objects]
    atoms += [f"Next({x}) = {rng.choice(objects)}" for x in objects]
    atoms += [f"Size({x}) = {rng.randint(1, 3)}" for x in objects]
    chosen = [atom for atom in [*atoms, "Lit"] if rng.random() < 0.4]
    return [parse_fact(atom, "").literals[0] for atom in chosen]


def random_rule(rng):
    texts = rng.sample([text.strip() for text in CONDITIONS.split(";")], rng.randint(1, 3))
    body = "".join(rng.choice("xxyyza") if c == "X" else c for c in " & ".join(texts))
    body = body.replace("Lit = a", "Lit").replace("= a &", "= x &").removesuffix("= a")
    body += "= y" * body.endswith((" ", "!", "<"))
    variables = [v for v in "xyz" if v in body.replace("Next", "").replace("Size", "")]
    return f"forall {' '.join(variables)}. " * bool(variables) + f"{body} -go-> Lit"


@pytest.mark.parametrize("seed", [*range(150), 1176, 1812, 2177])
def test_patterns_and_definitions(seed, monkeypatch):
    rng = random.Random(seed)
    if seed % 2:  # joins are then weighed against each other, and projected
        monkeypatch.setattr(query, "_SMALL", 0)
    if seed % 4 == 1:  # and the bindings are shared out among them
        monkeypatch.setattr(query, "_SKEW", 0)
    program = ruledsl.parse(f"{DEFINITIONS}{random_rule(rng)}\nNext(a) = a -go-> Lit\n").program
    rule, matcher = program.action_rules[0], Matcher(program)
    objects = [list("abcd"[: rng.randint(1, 4)]) for _ in range(3)]
    times = [[random_state(rng, own) for own in objects] for _ in range(2)]
    present, past = (matcher.derive(matcher.worlds(states, objects)) for states in times)
    found = matcher.pattern(rule.conditions, rule.variables).match(evolve(present, past=(past,)))

    def key(world, binding):
        return str((int(world), [binding[variable] for variable in rule.variables]))

    expected = [
        key(world, binding)
        for world, own in enumerate(objects)
        for states in [[derived(states[world], own, program) for states in times]]
        for binding in bindings(rule.conditions, rule.variables, states)
    ]
    rows = [key(found.world[row], found.substitution(row)) for row in range(found.size)]
    assert sorted(rows) == sorted(expected)


def test_a_relation_without_worlds_holds_in_all_and_is_derived_once():
    matcher = Matcher(ruledsl.parse(DEFINITIONS + "forall x. P(x) & Above(x, x) -go-> Lit").program)
    a, b = matcher.constants.ids("ab").tolist()
    worlds = matcher.worlds([parse_fact(text, "").literals for text in ("P(a)", "P(b)")])
    worlds = evolve(worlds, relations={**worlds.relations, "R": Relation.of([(a, b), (b, b)], 2)})
    first, second = matcher.derive(worlds), matcher.derive(worlds)
    assert first.relations["Above"] is second.relations["Above"]
    rule = matcher.program.action_rules[0]
    found = matcher.pattern(rule.conditions, rule.variables).match(first)
    assert (found.world.tolist(), found.substitution(0)) == ([1], {Var("x"): "b"})


def test_an_action_binds_its_arguments_in_its_own_world():
    matcher = Matcher(ruledsl.parse("forall x. ~P(x) -go(x)-> P(x)").program)
    rule = matcher.program.action_rules[0]
    worlds = matcher.worlds([parse_fact("P(a)", "").literals, [], []])
    taken = Relation((np.array([0, 1]), matcher.constants.ids("aa")))
    found = matcher.pattern(rule.conditions, rule.variables, rule.action).match(
        worlds, {"go": taken}
    )
    assert found.world.tolist() == [1]


def test_long_integers_compare_exactly():
    text = (
        "forall x y. N(x) & N(y) & x < y -> Less(x, y)\nN(9007199254740992) & N(9007199254740993)"
    )
    assert [belief.proposition for belief in ruledsl.parse(text).infer()] == [
        "Less(9007199254740992, 9007199254740993)"
    ]


def test_a_cross_product_is_refused_before_it_is_built():
    objects = " ".join(f"o{n}" for n in range(1000))
    kb = ruledsl.parse(f"object {objects}\nforall a b c d e. -0.5-> P(a, b, c, d, e)", "big.rules")
    with pytest.raises(LimitError, match=r"(?s)big.rules:2:1.*--limit instances="):
        kb.infer()


@pytest.mark.parametrize(
    "rule",
    [
        "forall x y z. R(x, y) & R(z, y) -> Twin(x)",
        "define Twin(x, z) := exists y. R(x, y) & R(z, y)",
    ],
)
def test_the_limit_holds_in_mid_join(rule):
    facts = " & ".join(f"R(o{n}, hub)" for n in range(20))
    with pytest.raises(LimitError, match="at least 400 instances"):
        ruledsl.parse(f"{rule}\n{facts}", limits=Limits(instances=100)).infer()


def test_a_cycle_through_a_hub_is_not_squared(write):
    write("edges.csv", "a,b\n" + "".join(f"hub,{n}\n{n},hub\n" for n in range(2000)) + "7,8\n")
    text = 'load E from "edges.csv"\nforall x y z. E(x, y) & E(y, z) & E(z, x) -> Triangle(x)\n'
    beliefs = ruledsl.parse(text, limits=Limits(instances=10_000)).infer()
    found = {belief["proposition"] for belief in beliefs.to_json()["beliefs"]}
    assert found == {"Triangle(7)", "Triangle(8)", "Triangle(hub)"}


@pytest.mark.parametrize("body", ["Fans(n) = 0 & Sum = n", "Sum = n & Fans(n) = 0"])
def test_a_value_that_is_also_an_argument_matches_in_either_order(body):
    kb = ruledsl.parse(f"{DEFINITIONS}forall n. {body} -go-> Seen(n)\nR(a, b) & R(b, a)\n")
    assert kb.predict("go").marginals["Seen(2)"] == 1
