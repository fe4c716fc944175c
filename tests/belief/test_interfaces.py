"""Every interface gives one answer: a seeded differential test on files with all three ways."""

import json
import math
import random
import re
import warnings
from itertools import combinations

import pytest

import ruledsl
from ruledsl.belief.tables.rows import infer_rows
from ruledsl.diagnostics import RuleError
from ruledsl.display.parts import Interval, brief, plain
from ruledsl.files.tables import read_table
from ruledsl.repl.loop import Script
from ruledsl.repl.loop import run as run_repl
from ruledsl.repl.session import Session

CHANCES = [0.05, 0.2, 0.35, 0.6, 0.75, 0.9, 0.9, 1]
VALUES = {"V": "uvw", "W": "uv"}  # V has a var line, and W has none
NAMES = ["A", "V", "B", "C", "W", "D", "E"]


def literal(rng, name):
    if name in VALUES:
        return f"{name} {rng.choice(['=', '=', '!='])} {rng.choice(VALUES[name])}"
    return "~" * (rng.random() < 0.3) + name


def random_file(rng):
    lines = ["var V: u | v | w", "-0.3-> W = u", "-> 0.5: V = u | 0.2: V = v | 0.3: V = w"]
    for place, name in enumerate(NAMES):
        way = rng.choice(["likeliest"] * 3 + ["evidence"] + ["causes"] * (name not in VALUES))
        lines.append(f"combine {name}: {way}")
        if name not in VALUES and (way == "evidence" or not place or rng.random() < 0.7):
            chance = rng.choice(CHANCES[:-1])
            lines.append(f"0.4: {name}" if not place and chance < 0.3 else f"-{chance}-> {name}")
        for _ in range(rng.randint(1, 3) if place else 0):
            among = [*(NAMES if rng.random() < 0.1 else NAMES[:place]), "Given"]
            read = " & ".join(
                literal(rng, parent) for parent in rng.sample(among, rng.randint(1, 2))
            )
            lines.append(f"{read} -{rng.choice(CHANCES)}-> {literal(rng, name)}")
    return "\n".join(dict.fromkeys([*lines, "A & Given -0.5-> Advice"]))


def random_rows(rng, kb, goal):
    """Rows that have an answer, each with its facts and that answer."""
    columns = rng.sample([name for name in [*NAMES, "Given"] if name != goal], 3)
    for _ in range(6):
        row = {
            n: rng.choice([*VALUES.get(n, ["true", "false"]), "", *"z" * (n == "W")])
            for n in columns
        }
        facts = [f"{name} = {cell}" for name, cell in row.items() if cell]
        try:
            yield row, facts, kb.infer(facts)[goal]
        except RuleError as error:
            assert error.diagnostics[0].code in (
                "impossible-evidence",
                "invalid-cycle",
                "contradiction",
            )


def drawn(seed):
    rng = random.Random(seed)
    text, goal = random_file(rng), rng.choice(["A", "B", "C", "D", "E", "Advice"])
    kb = ruledsl.parse(text)
    return text, kb, goal, list(random_rows(rng, kb, goal))


@pytest.fixture(autouse=True)
def _unseen_values_are_meant():
    warnings.simplefilter("ignore")


@pytest.mark.parametrize("seeds", [range(start, start + 15) for start in (0, 90, 150)], ids=str)
def test_a_table_and_a_query_agree_with_the_whole_listing(seeds):
    compared = 0
    for _, kb, goal, rows in (one for one in map(drawn, seeds) if one[3]):
        table = read_table({name: [row[name] for row, _, _ in rows] for name in rows[0][0]})
        verdicts = infer_rows(kb.program, table, [goal])[0][goal]
        for place, (_, facts, belief) in enumerate(rows):
            ends = pytest.approx(belief[1:3], abs=1e-9)
            assert (verdicts.lower[place, 0], verdicts.upper[place, 0]) == ends, facts
            assert kb.infer(facts, goal)[goal][1:3] == ends, facts
            compared += 1
    assert compared > 45


@pytest.mark.parametrize("seed", range(6))
def test_a_sampled_row_gets_the_very_numbers_of_its_facts(seed):
    rng = random.Random(seed)
    lines = [f"combine {name}: causes\n-0.2-> {name}" for name in "ABCDE"]
    lines += (f"{a} -0.{rng.randint(1, 9)}-> {b}" for a, b in combinations("ABCDE", 2))
    kb = ruledsl.parse("\n".join(lines))
    cells = {name: rng.choices(["true", "false", ""], k=3) for name in "ADE"}
    options = {"method": "sample", "seed": seed, "samples": 300}
    estimates = kb.infer(query="B = true", data=cells, **options).to_frame()["B=true"]
    for row in range(3):
        facts = [f"{name} = {column[row]}" for name, column in cells.items() if column[row]]
        belief = kb.infer(facts, "B", **options)["B"]
        assert estimates[row] == pytest.approx(belief.estimate)


def test_the_commands_and_the_repl_agree_with_python(run, write, capsys):
    cases = [(text, kb, goal, *rows[0]) for text, kb, goal, rows in map(drawn, range(10)) if rows]
    assert len(cases) > 6
    for text, kb, goal, row, facts, belief in cases:
        path, given = write("k.rules", text), [word for fact in facts for word in ("--given", fact)]
        interval = Interval(belief.lower, belief.upper)
        (listed,) = json.loads(run("infer", path, *given, "--query", goal, "--json").stdout)[
            "beliefs"
        ]
        assert (listed["lower"], listed["upper"], listed["method"]) == (*belief[1:3], belief.method)

        table = write("t.csv", f"{','.join(row)},{goal}\n{','.join(row.values())},true\n")
        decided = run("infer", path, "--data", table, "--query", f"{goal} = true").stdout
        assert float(decided.rpartition(",")[2]) == pytest.approx(belief.estimate)
        if belief[1:3] != (0, 1):
            assert brief(interval) in str(kb.explain(goal, given=facts)).partition("\n")[0]
            graph = run("graph", path, *given, "--format", "mermaid").stdout
            assert f'"{goal}<br>{brief(interval)}' in graph or belief.lower in (0, 1)
        if 0.001 < belief.estimate < 0.999:
            scored = kb.score(table, target=goal).to_json()
            assert scored["log_loss"] == pytest.approx(-math.log(belief.estimate), abs=1e-4)

        capsys.readouterr()
        script = Script([f":load {path}", *facts, f"? {goal}"])
        run_repl(Session(script), script.inputs())
        assert re.search(
            rf"(?m)^{goal} +{re.escape(plain(interval))}[^\n]*\n\Z", capsys.readouterr().out
        )
