import gzip
import random
from itertools import product
from pathlib import Path

import numpy as np
import pyagrum
import pytest

import ruledsl
from ruledsl.syntax.tree import BeliefRule

NETWORKS = Path(__file__).parents[3] / "benchmarks" / "data" / "networks"

RAIN = """network weather { }
variable Rain { type discrete [ 2 ] { yes, no }; }
variable Wet { type discrete [ 3 ] { dry, damp, soaked }; }
probability ( Rain ) { table 0.2, 0.8; }
probability ( Wet | Rain ) {
  (yes) 0.0, 0.3, 0.7;
  (no) 0.9, 0.1, 0.0;
}
"""
RAIN_RULES = """var Rain: yes | no
var Wet: dry | damp | soaked

-0.2-> Rain = yes

Rain = yes -> 0.3: Wet = damp | 0.7: Wet = soaked
Rain = no -> 0.9: Wet = dry | 0.1: Wet = damp
"""


@pytest.fixture
def imported(write):
    return lambda text: ruledsl.import_model(write("net.bif", text))


def rules_of(kb, name):
    rules = (s for s in kb.statements if isinstance(s, BeliefRule))
    return sorted(str(rule) for rule in rules if rule.conclusion.atom.name == name)


def test_command_writes_rules(run, write):
    assert run("import", write("rain.bif", RAIN)).stdout == RAIN_RULES
    assert run("import", "rain.bif", "-o", "rain.rules").stdout == ""
    assert Path("rain.rules").read_text() == RAIN_RULES
    assert run("import", "rain.bif", "-o", "rain.bif").exit_code == 2


@pytest.mark.parametrize(
    "variant",
    [
        RAIN.replace("\n", "\r\n"),
        "\ufeff" + RAIN,
        RAIN.replace(",", " "),
        RAIN.replace("Rain", '"Rain"').replace("yes", '"yes"').replace("|", ""),
        RAIN.replace("(no)", "default"),
        RAIN.replace("(yes) 0.0, 0.3, 0.7;", "").replace(
            "(no) 0.9, 0.1, 0.0", "table 0 .9 .3 .1 .7 0"
        ),
        RAIN.replace("0.2, 0.8", "2e-1, /* or */ // so\n 8.0E-01"),
        RAIN.replace("}; }", '}; property "position = (1; 2)"; }').replace(
            "{ }", "{ property a b; }"
        ),
        RAIN.replace("variable", "VARIABLE").replace(" [ 2 ] ", "[2]"),
        "\n".join(RAIN.splitlines()[3:] + RAIN.splitlines()[1:3]),
        gzip.compress(RAIN.encode(), mtime=0),
    ],
    ids=range(11),
)
def test_dialects_read_alike(imported, variant):
    assert imported(variant).to_text() == RAIN_RULES


def test_equal_rows_merge():
    asia = ruledsl.import_model(NETWORKS / "asia.bif")
    assert rules_of(asia, "either") == [
        "lung = no & tub = no -> either = no",
        "lung = yes -> either = yes",
        "tub = yes -> either = yes",
    ]
    assert not asia.lint()


def random_family(rng):
    """Parents, values, and a table in which many rows repeat."""
    spellings = [
        ("true", "false"),
        ("FALSE", "TRUE"),
        ("no", "yes"),
        ("0", "1", "2"),
        tuple("abcde"),
    ]
    parents = {f"P{n}": rng.choice(spellings) for n in range(rng.randint(1, 3))}
    values = rng.choice(spellings)
    weights = [[rng.choice([0, 0, 1, 3]) for _ in values[1:]] + [rng.choice([0, 4])] for _ in "abc"]
    kinds = [np.array(row) / sum(row) for row in weights if sum(row)] + [np.eye(len(values))[0]]
    usual = rng.choice(kinds)
    table = {key: rng.choice([usual, usual, *kinds]) for key in product(*parents.values())}
    return parents, values, table


def bif_of(parents, values, table):
    lines = [
        f"variable {name} {{ type discrete [{len(own)}] {{ {', '.join(own)} }}; }}"
        for name, own in {**parents, "V": values}.items()
    ]
    for name, own in parents.items():
        lines.append(f"probability ({name}) {{ table {f'{1 / len(own)} ' * len(own)}; }}")
    rows = "".join(f"({', '.join(key)}) {' '.join(map(str, row))};" for key, row in table.items())
    return "\n".join([*lines, f"probability (V | {', '.join(parents)}) {{ {rows} }}"])


@pytest.mark.parametrize("seed", range(12))
def test_merged_rules_give_every_row_exactly(imported, seed):
    parents, values, table = random_family(random.Random(seed))
    kb = imported(bif_of(parents, values, table))
    assert not kb.lint()
    for key, row in table.items():
        given = [f"{name} = {value}" for name, value in zip(parents, key, strict=True)]
        beliefs = kb.infer(given=given, query="V", method="ml")
        found = [beliefs[f"V = {value}"] for value in values]
        assert [belief.lower for belief in found] == pytest.approx(row, abs=1e-11)
        assert [belief.upper for belief in found] == pytest.approx(row, abs=1e-11)
        assert not any(belief.conflict for belief in found)


def test_names_are_kept(imported):
    kb = imported("""
        variable 2nd.visit { type discrete [4] { <5, 5-12, Asy/Patch, very high }; }
        variable table { type discrete [2] { 007, var }; }
        variable var { type discrete [1] { only }; }
        probability (var) { table 1; }
        probability (2nd.visit | var) { (only) 0.1, 0.2, 0.3, 0.4; }
        probability (table | 2nd.visit) { (very high) 0.25, 0.75; default 0.5, 0.5; }""")
    assert kb.program.signatures["2nd.visit"].values == ("<5", "5-12", "Asy/Patch", "very high")
    beliefs = kb.infer(given='table = "007"')
    assert beliefs['"2nd.visit" = "very high"'].lower == pytest.approx(0.1 / 0.4)


@pytest.mark.parametrize(("third", "warned"), [("0.33", True), ("0.3333333", False)])
def test_rounded_rows_are_rescaled(imported, third, warned):
    kb = imported(RAIN.replace("0.0, 0.3, 0.7", f"{third}, {third}, {third}"))
    belief = kb.infer(given="Rain = yes")["Wet = damp"]
    assert (belief.lower, belief.upper) == pytest.approx((1 / 3, 1 / 3), abs=1e-11)
    assert [warning.code for warning in kb.warnings] == ["rounded"] * warned


def test_a_tiny_probability_keeps_its_digits(imported):
    kb = imported(RAIN.replace("0.2, 0.8", "0.99999999999999, 1e-14"))
    assert rules_of(kb, "Rain") == ["-1e-14-> Rain = no"]


@pytest.mark.parametrize(
    ("old", "new", "line", "said"),
    [
        ("0.2, 0.8", "0.2, 0.7", 4, "Rain sum to 0.9"),
        ("0.2, 0.8", "20, 80", 4, "from 0 to 1"),
        ("0.2, 0.8", "-0.2, 1.2", 4, "from 0 to 1"),
        ("0.2, 0.8", "0,2, 0,8", 4, "expected 2 probabilities, found 4"),
        ("0.2, 0.8", "0.2.1, 0.8", 4, "expected numbers"),
        ("0.2, 0.8", "nan, nan", 4, "expected a probability, found `nan`"),
        ("(no) 0.9, 0.1, 0.0;", "", 5, "Wet has no probabilities given Rain = no"),
        ("(no)", "(yes)", 7, "given twice"),
        ("(no)", "(No)", 7, "did you mean no?"),
        ("(no)", "(no, no)", 7, "expected 1 parents' values"),
        ("| Rain", "| Rian", 5, "did you mean Rain?"),
        ("| Rain", "| Rain, Rain", 5, "a parent twice"),
        ("[ 3 ]", "[ 4 ]", 3, "said to have 4 values"),
        ("dry, damp", "1, 1.0", 3, "the value 1 twice"),
        ("variable Wet", "variable Rain", 3, "declared twice"),
        ("( Wet | Rain )", "( Rain )", 5, "two tables"),
        ("probability ( Rain ) { table 0.2, 0.8; }", "", 2, "Rain has no table"),
        ("( Rain ) { table", "( Rain | Wet ) { default", 4, "a cycle"),
        ("discrete [ 2 ]", "continuous", 2, "expected `discrete`"),
        ("0.0;\n}", "0.0;", 7, "found the end of the file"),
        (RAIN, "", 1, "declares no variable"),
    ],
)
def test_faults_are_located(run, write, old, new, line, said):
    result = run("import", write("net.bif", RAIN.replace(old, new)))
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.startswith(f"net.bif:{line}:")
    assert said in result.stderr


def test_a_huge_default_table_is_refused(imported):
    names = [f"P{n}" for n in range(70)]
    declared = "".join(f"variable {n} {{ type discrete [2] {{ a, b }}; }}" for n in ["V", *names])
    with pytest.raises(ruledsl.LimitError, match="V's table is too large"):
        imported(declared + f"probability (V | {', '.join(names)}) {{ default 0.5, 0.5; }}")


def posteriors(network, evidence):
    engine = pyagrum.LazyPropagation(network)
    engine.setEvidence(evidence)
    return {name: engine.posterior(name).tolist() for name in network.names()}


@pytest.mark.parametrize(
    ("name", "evidence"),
    [("asia", {"xray": "yes", "dysp": "yes"}), ("alarm", {"BP": "LOW", "HISTORY": "TRUE"})],
)
def test_export_returns_the_network(write, name, evidence):
    source = NETWORKS / f"{name}.bif"
    copy = write("copy.bif", ruledsl.import_model(source).export("bif"))
    wanted, found = (posteriors(pyagrum.loadBN(str(path)), evidence) for path in (source, copy))
    assert found == {name: pytest.approx(row, abs=1e-6) for name, row in wanted.items()}


def test_export_names_ground_atoms_and_awkward_values(run, write):
    rules = """var "fee (USD)": 0.5 | table | 7
-0.2-> "fee (USD)" = 0.5
-0.3-> "fee (USD)" = table
forall x. Person(x) & "fee (USD)" = 7 -0.9-> Pays(x)
forall x. Person(x) & "fee (USD)" != 7 -0.1-> Pays(x)
Person(ann)
"""
    text = run("export", write("fees.rules", rules), "--to", "bif").stdout
    assert '// fee_USD stands for "fee (USD)"' in text
    assert "{ n0_5, table_2, 7 }" in text
    found = posteriors(pyagrum.loadBN(str(write("fees.bif", text))), {"Pays_ann": "true"})
    assert found["fee_USD"] == pytest.approx([0.04, 0.06, 0.9])


@pytest.mark.parametrize(
    ("rules", "said"),
    [("-0.5-> A\nA -0.9-> B\n", "~A"), ("-a-> P\n", "name an action with --do")],
)
def test_export_needs_a_complete_network(run, write, rules, said):
    result = run("export", write("part.rules", rules), "--to", "bif")
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.startswith("part.rules:")
    assert said in result.stderr


def test_names_that_differ_only_in_case_are_told_apart():
    text = ruledsl.parse("-0.2-> Rain\n-0.3-> rain").export("bif")
    assert "variable Rain {" in text and "// rain_2 stands for rain" in text


def fan(way, count, strength):
    lines = [f"combine S: {way}", "-0.05-> S", "S -0.9-> T", "-0.2-> T"]
    lines += [f"0.{n % 3 + 1}: C{n}\nC{n} -{strength(n)}-> S" for n in range(count)]
    return "\n".join(lines)


@pytest.mark.parametrize(
    "text",
    [
        *(fan(way, 5, lambda n: (n + 1) / 10) for way in ("likeliest", "causes", "evidence")),
        *(fan(way, 30, lambda n: (n % 9 + 1) / 10) for way in ("likeliest", "causes")),
        fan("causes", 30, lambda n: 0.3) + "\nC0 & C1 -0.5-> ~S",
        fan("evidence", 10, lambda n: (n + 3) / 100),
        fan("evidence", 16, lambda n: 0.2),
        fan("causes", 2, lambda n: 0.5) + "\ncombine U: causes\nS -0.5-> U\nU -0.5-> S\n-0.1-> U",
    ],
    ids=lambda text: f"{text.split()[2]}-{len(text)}",
)
def test_each_way_exports_small_tables_with_the_same_posteriors(write, text):
    kb = ruledsl.parse(text)
    network = pyagrum.loadBN(str(write("ways.bif", kb.export("bif"))))
    assert max(network.cpt(name).domainSize() for name in network.names()) <= 2048
    found = posteriors(network, {"T": "true"})
    wanted = {belief.proposition: belief.lower for belief in kb.infer("T")}
    assert len(wanted) >= 3
    assert {name: found[name][0] for name in wanted} == pytest.approx(wanted, abs=1e-6)


def test_many_clues_of_unlike_strengths_are_rounded_to_five_digits(write):
    kb = ruledsl.parse(fan("evidence", 18, lambda n: (n + 3) / 100))
    network = pyagrum.loadBN(str(write("clues.bif", kb.export("bif"))))
    exported = posteriors(network, {"T": "true"})
    for belief in kb.infer("T"):
        assert exported[belief.proposition][0] == pytest.approx(belief.lower, abs=1e-5)


def test_a_name_that_pgmpy_would_read_as_a_row_is_changed():
    text = ruledsl.parse("-0.1-> defaulted\n-0.2-> table1\n-0.3-> tablet").export("bif")
    assert [line.split()[1] for line in text.splitlines() if line.startswith("variable")] == [
        "default_ed",
        "table_1",
        "tablet",
    ]
