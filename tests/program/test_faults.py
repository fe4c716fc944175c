"""What users are told. After a change of wording, rewrite faults.txt by running this file."""

from pathlib import Path

import pytest

import ruledsl

HERE = Path(__file__).parent


def report():
    messages = []
    for case in (HERE / "faults.rules").read_text(encoding="utf-8").split("\n\n")[1:]:
        with pytest.raises(ruledsl.RuleError) as caught:
            ruledsl.parse(case, "kb.rules")
        (fault,) = caught.value.diagnostics
        assert fault.hint
        messages.append(f"{fault}\n")
    return "\n".join(messages)


def faults(text):
    with pytest.raises(ruledsl.RuleError) as caught:
        ruledsl.parse(text)
    return [(fault.span.line, fault.code) for fault in caught.value.diagnostics]


def test_wording(write):
    assert report() == (HERE / "faults.txt").read_text(encoding="utf-8")


def test_one_run_reports_every_fault():
    text = "S(a)\nA ->\nS(a, b)\nforall x. -a-> T > 1\n0.3: B\n0.4: B\n"
    assert faults(text) == [
        (2, "syntax"),
        (3, "arity"),
        (4, "unused-variable"),
        (4, "misplaced-comparison"),
        (6, "two-facts"),
    ]


def test_a_long_statement_is_refused():
    with pytest.raises(ruledsl.LimitError, match="--limit statement-length=100"):
        ruledsl.parse("A & B & C -> D", limits=ruledsl.Limits(statement_length=10))


def test_control_characters_never_reach_the_terminal():
    with pytest.raises(ruledsl.RuleError) as caught:
        ruledsl.parse("A \x1b[2J B")
    assert "\x1b" not in str(caught.value)


if __name__ == "__main__":
    (HERE / "faults.txt").write_text(report(), encoding="utf-8")
