import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

import ruledsl

BIRDS = """forall x. Bird(x) -0.9-> Flies(x)
forall x. Bird(x) & Penguin(x) -0.01-> Flies(x)
A -0.9-> C
B -0.2-> C
Fever -0.5-> Flu
Bird(tweety) & Bird(opus) & A & B
0.5: Penguin(opus)
"""
ASIA = Path(__file__).parents[2] / "benchmarks" / "data" / "networks" / "asia.bif"
HOSTILE = r'<b>x</b> \N &amp; "]; n9 -> n8 %%{init} `a` *b* [c](d)'

needs_graphviz = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")


def nodes(drawing):
    return {node.lines[0]: (node.kind, *node.lines[1:]) for node in drawing.picture.nodes.values()}


def arrows(drawing):
    names = {key: node.lines[0] for key, node in drawing.picture.nodes.items()}
    return {(names[e.start], names[e.end], e.label, e.dashed) for e in drawing.picture.edges}


def test_beliefs_sources_and_conflicts_are_marked():
    drawing = ruledsl.parse(BIRDS).graph()
    assert nodes(drawing).items() >= {
        ("Flies(tweety)", ("variable", "0.9")),
        ("Flies(opus)", ("variable", "0.455")),
        ("Penguin(opus)", ("source", "0.5", "source")),
        ("C", ("conflict", "[0.2, 0.9]", "conflict")),
        ("Flu", ("quiet",)),
    }
    assert arrows(drawing) >= {
        ("Bird(tweety)", "Flies(tweety)", "0.9", False),
        ("Penguin(opus)", "0.01", "", False),
        ("0.01", "Flies(opus)", "", False),
        ("Fever", "Flu", "0.5", True),
    }


def test_a_query_keeps_what_leads_to_it():
    drawing = ruledsl.parse(BIRDS).graph(query="Flies(opus)", rules=False)
    assert nodes(drawing).keys() == {"Bird(opus)", "Penguin(opus)", "Flies(opus)"}


def test_a_network_shows_its_posteriors():
    given = ["xray = yes", "dysp = yes", "smoke = yes"]
    drawing = ruledsl.import_model(ASIA).graph(given=given, rules=False)
    assert nodes(drawing)["lung"] == ("variable", "yes: 0.7237", "no: 0.2763")
    assert nodes(drawing)["xray"] == ("source", "yes", "source")
    assert len(arrows(drawing)) == 8


def test_rules_without_instances_are_drawn_as_written():
    drawing = ruledsl.parse("forall x. Bird(x) -0.9-> Flies(x)\n~Lit -strike,0.5-> Lit").graph()
    assert arrows(drawing) == {
        ("Bird(_)", "0.9", "Bird(x)", True),
        ("0.9", "Flies(_)", "Flies(x)", True),
        ("Lit", "strike, 0.5", "not", False),
        ("strike, 0.5", "Lit", "", False),
    }


def test_two_slices():
    drawing = ruledsl.parse("P & Q -a,0.9-> R\nP -a,0.7-> R").graph(do="a")
    solid = {(name, "R'", "", False) for name in "PQR"}
    assert arrows(drawing) == solid | {("P", "P'", "", True), ("Q", "Q'", "", True)}


def test_the_ending_chooses_the_format(run, write):
    write("birds.rules", BIRDS)
    assert run("graph", "birds.rules").stdout.startswith("digraph")
    run("graph", "birds.rules", "-o", "birds.mmd")
    mermaid = Path("birds.mmd").read_text()
    assert mermaid == run("graph", "birds.rules", "--format", "mermaid").stdout
    assert '("C<br>[0.2, 0.9]<br>conflict"):::conflict' in mermaid
    assert run("graph", "birds.rules", "-o", "birds.pdf").exit_code == 2


def hostile():
    name = ruledsl.syntax.printer.quote(HOSTILE)
    return name, ruledsl.parse(f"{name} -> B").graph()


def test_names_stay_text_in_mermaid():
    name, drawing = hostile()
    label = re.fullmatch(r' *n0\("([^"]*)"\):::quiet', drawing.to_mermaid().splitlines()[1])[1]
    assert not re.search(r"[<>&%`*\\]|\]\(", label.replace("<br>", " "))
    assert re.sub(r"#(\d+);", lambda code: chr(int(code[1])), label.replace("<br>", " ")) == name


@needs_graphviz
def test_names_stay_text_in_dot():
    name, drawing = hostile()
    texts = ElementTree.fromstring(drawing.to_svg()).iter("{http://www.w3.org/2000/svg}text")
    assert " ".join(text.text for text in texts) == f"{name} B 1"


@needs_graphviz
def test_png(run, write):
    run("graph", write("k.rules", "P -a,0.5-> Q & R"), "--do", "a", "-o", "k.png")
    assert Path("k.png").read_bytes().startswith(b"\x89PNG")


def test_images_say_when_graphviz_is_missing(run, write, monkeypatch):
    monkeypatch.setenv("PATH", "")
    result = run("graph", write("birds.rules", BIRDS), "-o", "birds.svg")
    assert result.exit_code == 1
    assert "install Graphviz" in result.stderr
    assert not Path("birds.svg").exists()


def test_a_huge_net_is_refused(run, write):
    write(
        "k.rules", "forall x y. -0.5-> Likes(x, y)\nobject " + " ".join(f"o{n}" for n in range(30))
    )
    assert "900 instances" in run("graph", "k.rules", "--limit", "arrows=4").stderr
    assert run("graph", "k.rules", "--limit", "arrows=4", "--query", "Likes(o1, _)").exit_code == 0
    image = run("graph", "k.rules", "--limit", "arrows=5", "--rules", "-o", "k.svg")
    assert "900 arrows" in image.stderr
