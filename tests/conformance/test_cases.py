"""Small files with their right answers, run through the command line.

A belief that a case does not list is [0, 1], and a marginal 0. Unnamed objects are not compared.
"""

import json
import re
from pathlib import Path

import pytest

CASES = [
    json.loads(line)
    for path in sorted(Path(__file__).parent.glob("*.jsonl"))
    for line in path.read_text(encoding="utf-8").splitlines()
]


def having(key):
    cases = [pytest.param(case, id=case["name"]) for case in CASES if key in case]
    return pytest.mark.parametrize("case", cases)


def squeezed(pairs):
    return {key.replace(" ", ""): value for key, value in pairs}


@pytest.fixture
def outcome(case, run, write):
    flags = ["--json", "--states"] if case["command"] == "predict" else ["--json"]
    for name, content in case.get("files", {}).items():
        write(name, content)
    return run(case["command"], write("case.rules", case["rules"]), *case["args"], *flags)


@having("error")
def test_error_names_its_line(case, outcome):
    assert outcome.exit_code == 1
    assert outcome.stderr.startswith(f"case.rules:{case['error']}:")
    assert "hint:" in outcome.stderr


@having("beliefs")
def test_beliefs(case, outcome):
    listed = json.loads(outcome.stdout)["beliefs"]
    got = squeezed((b["proposition"], [b["lower"], b["upper"], b["conflict"]]) for b in listed)
    declared = {k for k in got if "=" not in k or f"var {re.split('[(=]', k)[0]}" in case["rules"]}
    for name in declared | case["beliefs"].keys():
        right = case["beliefs"].get(name, [0, 1, False])
        compared = 2 if right[2] is None else 3  # a null conflict is not compared
        found = got.get(name, [0, 1, False])
        assert found[:compared] == pytest.approx(right[:compared], abs=1e-6), name


@having("marginals")
def test_prediction(case, outcome):
    result = json.loads(outcome.stdout)
    got = squeezed(result["marginals"].items())
    unnamed = re.search(r"(?m)^(\S+: )?exists", case["rules"])
    for name in case["marginals"].keys() | (set() if unnamed else got.keys()):
        assert got.get(name, 0) == pytest.approx(case["marginals"].get(name, 0), abs=1e-6), name
    states = sorted((state["probability"] for state in result["states"]), reverse=True)
    got_states, right = ([p for p in ps if p > 1.2345e-7] for ps in (states, case["states"]))
    assert got_states == pytest.approx(right, abs=1e-6)
    asked = squeezed(result.get("queries", {}).items())
    assert asked == pytest.approx(squeezed(case.get("queries", {}).items()), abs=1e-6)
