"""`explain` and hover give the numbers that `infer` gives, on seeded programs of all three ways."""

import random
import re

import pytest

import ruledsl
from ruledsl.diagnostics import RuleError
from ruledsl.display.parts import Interval, brief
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
def test_hover(seed, write):
    text, given = program(seed)
    text = "\n".join([text, *given, ""])
    path, workspace = str(write("case.rules", text)), Workspace()
    workspace.change(path, text)
    analysis = workspace.analysis(path)
    rules = [p for p in analysis.document.parsed if isinstance(p.statement, BeliefRule)]
    concluding = {parsed.statement.conclusion.atom.name: parsed for parsed in rules}
    for belief in answered(seed)[2]:
        if parsed := concluding.get(belief.proposition):
            offset = parsed.statement.conclusion.span.end
            assert f"    {belief}" in hover(parsed.block, offset, analysis)
