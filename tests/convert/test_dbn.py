import json
import random
from itertools import product

import pyagrum
import pytest

import ruledsl

RULE_SET_1 = "P & Q -a,0.9-> R\nS & T -a,0.6-> ~U\nP -a,0.7-> R\n"


def parents(rules, action="a"):
    (network,) = ruledsl.parse(rules).dbn(action).to_json()["actions"]
    return {entry["variable"]: entry["parents"] for entry in network["variables"]}


@pytest.mark.parametrize("facts", ["", "P & ~Q & S"])
def test_rule_set_1_has_the_papers_parents(facts):
    assert parents(RULE_SET_1 + facts) == {"R": ["P", "Q", "R"], "U": ["S", "T", "U"]}


def test_tables_trees_and_sizes(run, write):
    write("one.rules", RULE_SET_1)
    tables = run("export", "one.rules", "--to", "dbn").stdout
    assert "true   false  false    0.7" in tables
    assert tables.endswith("Size: 3 in rules, 16 leaves in trees, 24 rows in tables\n")
    assert (
        """R' depends on P, Q, R
├─ R = true: P(R') = 1
└─ R = false
   ├─ P = true
   │  ├─ Q = true: P(R') = 0.9
   │  └─ Q = false: P(R') = 0.7
   └─ P = false: P(R') = 0
"""
        in run("export", "one.rules", "--to", "dbn", "--trees").stdout
    )
    (network,) = json.loads(run("export", "one.rules", "--to", "dbn", "--json").stdout)["actions"]
    assert network["unchanged"] == ["P", "Q", "S", "T"]
    assert {"given": ["true", "true", "true"], "next": [0.4, 0.6]} in network["variables"][1][
        "table"
    ]


def test_only_what_matters_is_a_parent():
    assert parents("P -a,0.5-> R\n~P -a,0.5-> R\n-a-> S & T") == {"R": ["R"], "S": [], "T": []}
    assert parents("-a-> 0.25: P & Q | 0.25: P | 0.25: Q") == {"P": ["P"], "Q": ["Q"]}
    assert "P'" in parents("-a,0.5-> P & Q")["Q"]


def test_first_order_rules_and_lags():
    rules = "forall x y. Link(x, y) & Up(x)[-1] -a,0.5-> Up(y)\nforall x. -b(x)-> ~Up(x)\n"
    assert parents(rules + "Link(m, n) & Up(m)") == {"Up(n)": ["Up(m)[-1]", "Up(n)"]}


def joint_in_pyagrum(network, state):
    engine = pyagrum.LazyPropagation(network)
    held = {name: value for name, value in state.items() if f"{name}_0" in network.names()}
    engine.setEvidence({f"{name}_0": value for name, value in held.items()})
    engine.addJointTarget({f"{name}_t" for name in held})
    joint = engine.jointPosterior({f"{name}_t" for name in held})
    keys = product(*(network.variable(f"{name}_t").labels() for name in held))
    return {
        " & ".join(f"{name} = {value}" for name, value in zip(held, key, strict=True)): joint[
            {f"{name}_t": value for name, value in zip(held, key, strict=True)}
        ]
        for key in keys
    }


def leaf(tree, values):
    while "test" in tree:
        (tree,) = (one for one in tree["branches"] if values[tree["test"]] in one["values"])
    return tree["next"]


def random_rules(rng):
    literals = ["P", "~P", "Q", "~Q", "R", "~R", "C = red", "C = blue", "C = green"]

    def some(least):
        return " & ".join(rng.sample(literals, rng.randint(least, 2)))

    arrows = ["-> ", ",0.3-> ", ",0.8-> ", f"-> 0.2: {some(1)} | 0.5: "]
    rules = [f"{some(0)} -a{rng.choice(arrows)}{some(1)}".strip() for _ in range(4)]
    item = ["item Works := P -a-> Q", "Works & P -a,0.9-> Q"] * (rng.random() < 0.3)
    return "\n".join(["var C: red | blue | green", "P & Q & R -b-> P", *rules, *item])


@pytest.mark.parametrize("seed", range(15))
def test_pyagrum_finds_the_steps_joint_distribution(write, seed):
    rng = random.Random(seed)
    kb = ruledsl.parse(random_rules(rng))
    network = pyagrum.loadBN(str(write("slices.bif", kb.export("bif", do="a"))))
    for _ in range(2):
        state = {name: rng.choice(known.values) for name, known in kb.program.signatures.items()}
        found = joint_in_pyagrum(network, state)
        given = [f"{name} = {value}" for name, value in state.items()]
        wanted = kb.predict(do="a", given=given, query=list(found)).to_json()["queries"]
        assert list(found.values()) == pytest.approx(list(wanted.values()), abs=1e-6)
    tables, trees = (kb.dbn("a", trees=flag).to_json()["actions"][0] for flag in (False, True))
    for entry, twin in zip(tables["variables"], trees["variables"], strict=True):
        for row in entry["table"]:
            values = dict(zip(entry["parents"], row["given"], strict=True))
            assert leaf(twin["tree"], values) == pytest.approx(row["next"])


def test_a_wide_table_is_refused_but_can_be_drawn(run, write):
    write("wide.rules", "".join(f"P{n} -a,0.1-> R\n" for n in range(60)))
    result = run("export", "wide.rules", "--to", "dbn")
    assert result.exit_code == 1
    assert "R may depend on 61 variables" in result.stderr
    assert run("graph", "wide.rules", "--do", "a").stdout.count("->") == 61 + 60


@pytest.mark.parametrize(
    ("rules", "said"),
    [
        ("A -> B", "no action to export"),
        ("forall x. -a(x)-> P(x)", "no objects to act on"),
        (
            "forall x y z. -a(x, y, z)-> P(x)\nobject " + " ".join(f"o{n}" for n in range(20)),
            "--do",
        ),
    ],
    ids=range(3),
)
def test_actions_that_cannot_be_listed(run, write, rules, said):
    result = run("export", write("k.rules", rules), "--to", "dbn")
    assert result.exit_code == 1
    assert said in result.stderr


def test_too_many_tables_are_refused():
    text = "forall x. Block(x) -paint(x),0.8-> Red(x)\nforall x. Red(x) -*,0.1-> ~Red(x)\n"
    kb = ruledsl.parse(text + "".join(f"Block(b{n}) & Red(b{n})\n" for n in range(200)))
    with pytest.raises(ruledsl.LimitError, match="too many tables"):
        kb.export("dbn")


def test_of_many_ground_actions_those_that_may_apply_are_listed():
    roads = "".join(f"Road(t{n}, t{n + 1})\n" for n in range(50))
    kb = ruledsl.parse(f"forall x y. At(x) & Road(x, y) -go(x, y),0.9-> At(y)\nAt(t48)\n{roads}")
    assert [one["action"] for one in kb.dbn().to_json()["actions"]] == [
        "go(t48, t49)",
        "go(t49, t50)",
    ]


def test_tables_that_share_parents_are_each_right():
    ring = "".join(f"Up(m{n}) & Feeds(m{n}, m{(n + 1) % 5})\n" for n in range(5))
    rules = "forall x. -tick,0.1-> ~Up(x)\nforall x y. ~Up(x) & Feeds(x, y) -tick,0.4-> ~Up(y)\n"
    (network,) = ruledsl.parse(rules + ring).dbn().to_json()["actions"]
    assert len(network["variables"]) == 5
    for variable in network["variables"]:
        place = variable["parents"].index(variable["variable"])
        for row in variable["table"]:
            up, fed = (row["given"][axis] == "true" for axis in (place, 1 - place))
            assert row["next"][0] == pytest.approx(up * (0.9 if fed else 0.6))
