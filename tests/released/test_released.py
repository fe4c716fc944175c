"""Release 0.1.0 wrote the files in this folder. They must keep opening, so never remake them."""

import json
from pathlib import Path

import pytest

import ruledsl

HERE = Path(__file__).parent


@pytest.mark.parametrize("path", sorted(HERE.glob("*.rules")), ids=lambda path: path.name)
def test_a_rule_file_loads_whole(path):
    text, kb = path.read_text(encoding="utf-8"), ruledsl.load(path)
    starts = [n for n, line in enumerate(text.split("\n"), 1) if line[:1] not in ("", " ", "#")]
    assert [statement.span.line for statement in kb.program.statements] == starts
    assert kb.to_text() == text


@pytest.mark.parametrize("name", ["blocks", "tiger"])
def test_every_step_of_a_trace_is_read(name):
    path = HERE / f"{name}.jsonl"
    steps = [json.loads(line) for line in path.read_text().splitlines()]
    kb = ruledsl.load(HERE / f"fitted-{name}.rules")
    assert len(list(kb.predict_trace(path))) == sum(bool(step.get("action")) for step in steps) > 0


def test_a_transcript_passes(run):
    result = run("test", HERE / "session.transcript")
    assert (result.exit_code, result.stdout.split(": ")[-1]) == (0, "6 passed\n")
