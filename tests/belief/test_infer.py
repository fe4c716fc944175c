"""`infer` for one case, as users meet it."""

import json
from pathlib import Path

import pytest

import ruledsl
from ruledsl.belief.ml.checks import MOST_IGNORED
from ruledsl.diagnostics import RuleError

EXAMPLES = Path(__file__).parents[2] / "examples"


def ends(text, **options):
    return {b.proposition: (b.lower, b.upper) for b in ruledsl.parse(text).infer(**options)}


@pytest.mark.parametrize(
    ("name", "given", "proposition", "interval"),
    [
        ("birds", [], "Flies(blur)", (0.45, 0.95)),
        ("birds", ["JetPack(pingu)"], "Flies(pingu)", (0.8, 0.8)),
        ("smokers", [], "Smokes(cat)", (0.64, 0.84)),
        ("diagnosis", ["Clicks", "DimLights"], "BadStarter", pytest.approx((0.1432,) * 2, 1e-3)),
        ("diagnosis", ["LightsLeftOn"], "JumpStart", (0.9, 0.9)),
    ],
)
def test_examples(name, given, proposition, interval):
    assert ruledsl.load(EXAMPLES / f"{name}.rules").infer(given)[proposition][1:3] == interval


def test_an_unchained_name_may_be_concluded_from_another_conclusion():
    text = "unchained P\nforall x. Q(x) -0.5-> P(x)\nforall x. P(x) -> Q(x)\nQ(a)"
    assert ends(text) == {"P(a)": (0.5, 0.5)}


def test_queries_list_sources_definitions_and_unknowns():
    text = """
define Owner(x) := exists y. Owns(x, y)
define Cars(x) := count y. Owns(x, y)
forall x. Owner(x) & Cars(x) >= 2 -0.7-> Rich(x)
Owns(ann, c1) & Owns(ann, c2) & Owns(bob, c3)
"""
    assert ends(text) == {"Rich(ann)": (0.7, 0.7)}
    assert ends(text, query="Owns(_, c3)") == {"Owns(bob, c3)": (1, 1)}
    assert ends(text, query=["Rich(bob)", "Owner(c1)"]) == {
        "Rich(bob)": (0, 1),
        "Owner(c1)": (0, 0),
    }
    assert list(ends(text, query=["Cars", "Cars(c1)"])) == [
        "Cars(ann) = 2",
        "Cars(bob) = 1",
        "Cars(c1) = 0",
    ]


def test_any_proposition_can_be_looked_up():
    beliefs = ruledsl.parse("A -0.6-> C = red\nA -0.7-> B\nA\nD -> E").infer()
    assert beliefs["~B"][:3] == ("~B", 0.3, 0.3)
    assert beliefs["C != red"][1:3] == (0.4, 0.4)
    assert beliefs["C = blue"][1:3] == (0, 0.4)
    assert (beliefs["E"][1:3], beliefs["A"].method) == ((0, 1), "fact")
    with pytest.raises(RuleError, match="C = VALUE"):
        beliefs["C"]


def test_a_deictic_name_stands_for_its_object():
    text = "define held := the x. Holding(x)\nHeavy(held) -0.4-> Drops(held)\nHeavy(a) & Heavy(b)"
    assert ends(text, given="Holding(a)", query="Drops(held)") == {"Drops(a)": (0.4, 0.4)}
    assert ends(text, given="Holding(a) & Holding(b)") == {}
    assert ends(text, query="Drops(held)") == {"Drops(held)": (0, 1)}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "A -0.6-> C = red\nA\nforall c. C = c -0.5-> D = c",
            {"C = red": (0.6, 0.6), "D = red": (0.3, 0.7)},
        ),
        (
            "0.6: C = a | 0.3: C = b\nforall c. C = c -> Seen(c)",
            {"Seen(a)": (0.6, 1), "Seen(b)": (0.3, 1)},
        ),
        ("0.8: On\nforall v. On = v -> Was(v)", {"Was(false)": (0.2, 1), "Was(true)": (0.8, 1)}),
        ("var C: r | g | b\nC != r\nobject r g\nforall c. C != c -> Not(c)", {"Not(r)": (1, 1)}),
        (
            "Age = 30\nLimit(18) & Limit(65)\nforall n. Limit(n) & Age > n -0.9-> Past(n)",
            {"Past(18)": (0.9, 0.9)},
        ),
        (
            "Home(a) = rome\nforall x c. Home(x) = c -> ~Empty(c)\nforall c. ~Empty(c) -> Busy(c)",
            {"Empty(rome)": (0, 0)},
        ),
        ("exists x. P(x)\nforall x. P(x) -0.5-> Q(x)", {"Q(_x)": (0.5, 0.5)}),
    ],
)
def test_logical_variables_as_values(text, expected):
    assert ends(text) == expected


def test_a_concluded_value_must_be_one_of_the_variables():
    text = "var C: r | g | b\nLikes(r) & Likes(pink)\nforall c. Likes(c) -0.6-> C "
    with pytest.raises(RuleError, match=r"(?s)<text>:3.*C = pink"):
        ends(text + "= c")
    assert ends(text + "!= c")["C = r"] == (0.4, 0.4)


def test_overriders_that_differ_in_a_comparison_or_definition_count_apart():
    rules = "".join(
        f"forall m. T(m){test} -{p}-> S\n"
        for test, p in [("", 0.3), (" & m > 1", 0.2), (" & m > 2", 0.1)]
    )
    assert ends(rules + "T(5)") == {"S": (0.1, 0.1)}
    text = "define D := A\ndefine E := A\nA\n0.5: P\n-0.9-> S\nP & D -0.1-> S\nP & E -0.1-> S"
    assert ends(text, method="ml") == {"S": (0.1, 0.55)}


def test_a_definition_may_not_read_an_uncertain_fact():
    with pytest.raises(RuleError, match=r"(?s)<text>:1.*uncertain.*<text>:3"):
        ends("define D := A\nD -> B\n0.5: A")


@pytest.mark.parametrize(
    ("text", "lines", "answer"),
    [
        ("A -> H\nB -> ~H\nA & B", [1, 2], {"H": (0, 1)}),
        ("A\nA -> B\nB -0.5-> C\n~B", [2, 4], {}),
        ("A\nA -> C = r\nA -> C = g", [2, 3], {"C = g": (0, 1), "C = r": (0, 1)}),
        (
            "forall x. A(x) -> H(x)\nforall x. B(x) -0-> H(x)\nA(a) & B(a) & A(b) & B(b)",
            [1, 2],
            None,
        ),
    ],
)
def test_a_contradiction_is_one_warning_with_both_lines(text, lines, answer):
    (warning,) = ruledsl.parse(text).infer().warnings
    assert sorted([warning.span.line, *(span.line for span, _ in warning.related)]) == lines
    assert answer is None or ends(text) == answer


def test_an_exception_to_a_certain_rule_is_no_contradiction():
    beliefs = ruledsl.parse("A -> H\nA & B -> ~H\nA & B").infer()
    assert (beliefs["H"][1:4], beliefs.warnings) == ((0, 0, False), ())


def test_ignored_evidence_is_listed_and_exact_answers_say_so():
    kb = ruledsl.parse(
        "-0.1-> Flu\nFlu -0.9-> Fever\n~Flu -0.1-> Fever\nFlu -0.5-> Bed\n~Flu -0-> Bed\nFever"
    )
    assert kb.infer(method="ml")["Flu"] == ("Flu", 0.1, 0.1, False, ("Fever",), "ml", 0.1)
    assert kb.infer()["Flu"] == ("Flu", 0.5, 0.5, False, (), "exact", 0.5)
    assert kb.infer(query="Bed")["Bed"] == ("Bed", 0.25, 0.25, False, (), "exact", 0.25)


def test_a_long_list_of_ignored_evidence_says_that_it_is_cut():
    signs = " & ".join(f"Sign({n})" for n in range(3 * MOST_IGNORED))
    beliefs = ruledsl.parse(f"-0.1-> Flu\nforall n. Flu -0.9-> Sign(n)\n{signs}").infer(method="ml")
    assert beliefs["Flu"].ignores[MOST_IGNORED:] == ("...",)
    assert str(beliefs).endswith("and more")


@pytest.mark.parametrize("arrow", ["->", "-0.9->"])
def test_loaded_facts_give_what_written_ones_do(write, arrow):
    edges = [(n, (3 * n + 1) % 7) for n in range(7)] + [(0, 5), (0, 5)]
    write("edges.csv", "from,to\n" + "".join(f"{a},{b}\n" for a, b in edges))
    rules = f"""
forall x y. Edge(x, y) {arrow} Path(x, y)
forall x y z. Path(x, y) & Edge(y, z) {arrow} Path(x, z)
forall x y z. Path(x, y) & Edge(y, z) & Edge(z, z) {arrow} Path(x, z)
"""
    loaded = ruledsl.load(write("kb.rules", 'load Edge from "edges.csv"' + rules))
    written = ruledsl.parse(
        rules + "-0.5-> Other\n" + " & ".join(f"Edge({a}, {b})" for a, b in edges)
    )
    for query in "Path", "Path(0, _)", "Edge(_, 5)", "Path(3, 0)":
        assert list(loaded.infer(query=query)) == list(written.infer(query=query))
    assert loaded.infer().net.source.sum() == 1 + len(set(edges))


def test_a_table_of_probabilities(write):
    write("sick.csv", "who,probability\nann,0.5\nbob,0\ncat,1\n")
    text = 'load Sick from "sick.csv"\n'
    text += "forall x. Sick(x) -0.8-> Home(x)\nforall x. ~Sick(x) -0.1-> Home(x)"
    beliefs = ruledsl.load(write("kb.rules", text)).infer("0.9: Sick(cat)")
    assert [belief[1:3] for belief in beliefs] == [(0.45, 0.45), (0.1, 0.1), (0.73, 0.73)]


def test_many_answers_print_as_few_do(run, write):
    names = [f'"a\\"{n}"' if n % 2 else f"größe{n}" for n in range(1200)]
    facts = "".join(f"0.{n + 1:04}: P({name})\n" for n, name in enumerate(names))
    path = write(
        "kb.rules", "forall x. P(x) -0.9-> Q(x)\nforall x. P(x) -0.3-> C(x) = P2\n" + facts
    )
    beliefs = ruledsl.load(path).infer()
    lines = run("infer", path).stdout.splitlines()
    assert [line.split() for line in lines] == [str(belief).split() for belief in beliefs]
    assert len({line.index("[") for line in lines}) == 1
    assert json.loads(run("infer", path, "--json").stdout) == beliefs.to_json()


def test_an_empty_answer_keeps_the_output_empty(run, write):
    result = run("infer", write("kb.rules", "A -0.5-> B\n"))
    assert (result.exit_code, result.stdout) == (0, "")
    assert "Nothing follows" in result.stderr
    assert json.loads(run("infer", "kb.rules", "--json").stdout) == {"beliefs": []}


def test_what_moved_and_what_is_in_conflict():
    kb = ruledsl.parse("A -0.9-> H\nB -0.2-> H\nA -0.5-> G\nB -0.7-> F\nA")
    before, after = kb.infer(), kb.infer(["B", "G"])
    changes = [(old and old[1:3], new[:3]) for old, new in after.moved(before)]
    assert changes == [(None, ("F", 0.7, 0.7)), ((0.9, 0.9), ("H", 0.2, 0.9))]
    assert [belief.proposition for belief in after.conflicts] == ["H"]


def test_new_objects_reach_rules_that_were_listed_for_the_old():
    kb = ruledsl.parse("".join(f"forall x. P{n}(x) -> P{n + 1}(x)\n" for n in range(250)) + "P0(a)")
    assert [b.proposition for b in kb.infer(query="P250")] == ["P250(a)"]
    assert [b.proposition for b in kb.infer("P7(b)", "P250")] == ["P250(a)", "P250(b)"]


def test_a_base_rate_for_each_of_many_values():
    rates = "".join(f"-0.0002-> Y = {n}\n" for n in range(5000))
    beliefs = ruledsl.parse(rates + "Y >= 4000 -> Big\nA -0.5-> Y = 1").infer()
    assert beliefs["Big"][1:3] == (0.2, 1)
    assert ruledsl.parse(rates + "A -0.5-> Y = 1\nA").infer()["Y = 2"][1:3] == (0, 0.5)


@pytest.mark.parametrize("others", [0, 200])
def test_a_missing_link_is_no_missing_base_rate_among_many_rules(others):
    kb = ruledsl.parse(
        "forall x y. Edge(x, y) & Ill(x) -0.6-> Risk(y)\nEdge(a, b)\nIll(a)\n"
        + "".join(f"forall x. Ill(x) -0.5-> Sign{k}(x)\n" for k in range(others))
    )
    assert kb.infer(query="Risk(b)", method="exact")["Risk(b)"].lower == pytest.approx(0.6)
    assert not kb.infer("Risk(b)").warnings
    unsupplied = kb.add("forall x. Old(x) -0.3-> Risk(x)").infer("Risk(b)").warnings
    assert "Old" in unsupplied[0].message


@pytest.mark.parametrize("rule", ["P(x) & Age != 2 -0.9-> B", "P(x) -0.75-> Age = 2"])
def test_many_rules_give_a_variable_without_a_var_line_no_more_values(rule):
    text = f"object a\n-0.5-> Age = 7\nforall x. {rule}\n"
    idle = "".join(f"forall x. P(x) -0.5-> Q{k}(x)\n" for k in range(200))
    few, many = (list(ruledsl.parse(lines).infer(query="Age")) for lines in (text, text + idle))
    assert many == few


def test_an_unnamed_value_after_steps_is_the_mean_over_the_states():
    kb = ruledsl.parse("-go,0.5-> P\nP -0.5-> M = m2\nQ -0.9-> M = m2\nQ")
    assert kb.infer(do="go")["M = m1"][1:3] == (0, 0.1)
