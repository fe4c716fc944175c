"""Every way to ask gives the number that `infer` gives, on seeded programs of all three ways."""

import random
import re

import pytest

import ruledsl
from ruledsl.diagnostics import RuleError
from ruledsl.display.parts import Interval, brief, number
from ruledsl.lsp.hover import hover
from ruledsl.lsp.workspace import Workspace
from ruledsl.syntax.tree import BeliefRule

NAMES = list("ABCDEF")


def program(seed):
    """Rules that mostly run one way, with base rates, priors and evidence for some names."""
    rng, lines, facts = random.Random(seed), [], []
    for place, name in enumerate(NAMES):
        way = rng.choice(["likeliest", "causes", "evidence"] if place else ["likeliest"])
        if place < 2 and rng.random() < 0.5:
            facts.append(rng.choice([name, f"0.{rng.randint(1, 9)}: {name}"]))
            continue
        lines.append(f"combine {name}: {way}")
        lines += [f"-0.{rng.randint(1, 4)}-> {name}"] * (way == "evidence" or rng.random() < 0.8)
        for _ in range(rng.randint(1, 3) if place else 0):
            pool = NAMES if rng.random() < 0.05 else NAMES[:place]
            read = rng.sample(pool, min(len(pool), rng.choice([1, 1, 2])))
            body = " & ".join(rng.choice(["", "", "~"]) + other for other in read)
            lines.append(f"{body} -0.{rng.randint(1, 9)}-> {'~' * (rng.random() < 0.15)}{name}")
    observed = [rng.choice(["", "~"]) + name for name in rng.sample(NAMES[3:], rng.randint(0, 2))]
    return "\n".join([*lines, *facts, "object o"]), observed


def answered(seed, **options):
    """The knowledge base, its evidence, and the beliefs that `infer` gives one query at a time."""
    text, given = program(seed)
    try:
        kb = ruledsl.parse(text)
        listed = kb.infer(given, **options)
        return kb, given, [kb.infer(given, b.proposition, **options)[b.proposition] for b in listed]
    except RuleError:
        return None, given, []


def shown(belief):
    vacuous = (belief.lower, belief.upper) == (0, 1)
    return "unknown" if vacuous else brief(Interval(belief.lower, belief.upper))


def test_most_programs_have_answers():
    assert sum(bool(answered(seed)[2]) for seed in range(20)) >= 15


@pytest.mark.parametrize("seed", range(30))
def test_explain(seed):
    method = ["auto", "auto", "sample", "auto", "ml", "exact"][seed % 6]
    options = {"method": method, "samples": 500}
    kb, given, beliefs = answered(seed, **options)
    for belief in beliefs:
        root = kb.explain(belief.proposition, given=given, **options).reasons[0]
        assert re.match(rf"{belief.proposition}: {re.escape(shown(belief))}(,|$)", root.text)
    if method != "sample" and beliefs:
        stated = {belief.proposition: shown(belief) for belief in beliefs}
        roots = kb.explain(given=given, **options).reasons
        roots += kb.explain(beliefs[-1].proposition, given=given, **options).reasons
        for reason in (reason for root in roots for reason in root.walk()):
            if said := re.fullmatch(r"(\w): ([\d.e-]+|\[.*\]|unknown)", reason.text):
                assert said[2] == stated.get(said[1], said[2])


@pytest.mark.parametrize("seed", range(30, 50))
def test_graph_hover_the_repl_and_a_table(seed, run, write):
    kb, given, beliefs = answered(seed)
    text = "\n".join([program(seed)[0], *given, ""])
    path = str(write("case.rules", text))
    workspace = Workspace()
    workspace.change(path, text)
    analysis = workspace.analysis(path)
    for belief in beliefs:
        name, figure = belief.proposition, shown(belief)
        if belief.upper > 0 and belief.lower < 1 and figure != "unknown":
            drawn = re.search(rf'"{name}\\n([^"\\]*)', kb.graph(given=given).to_dot())
            assert drawn[1] == figure
        rules = [p for p in analysis.document.parsed if isinstance(p.statement, BeliefRule)]
        for parsed in [p for p in rules if p.statement.conclusion.atom.name == name][:1]:
            offset = parsed.statement.conclusion.span.end
            assert f"    {belief}" in hover(parsed.block, offset, analysis)
    if not beliefs:
        return
    last = beliefs[-1]
    ends = f"[{number(last.lower)}, {number(last.upper)}]"
    assert ends in run("repl", path, input=f"? {last.proposition}\n").stdout.splitlines()[-1]
    cells = {fact.lstrip("~"): [not fact.startswith("~")] for fact in given} or {"Id": [1]}
    row = kb.infer(data=cells, query=f"{last.proposition} = true")
    assert row[f"{last.proposition}=true"] == [pytest.approx(last.estimate, abs=1e-6)]
