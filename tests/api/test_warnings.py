"""Python callers get the warnings that the command line shows."""

import pytest

import ruledsl

SLIP = "0.1: Wet\nRain -0.9-> Wet\n"


def test_reading_rules_warns_of_a_silently_wrong_answer(write):
    with pytest.warns(ruledsl.RuleWarning, match=r"a.rules:1:1: warning\[fixed-variable"):
        ruledsl.load(write("a.rules", SLIP))


@pytest.mark.filterwarnings("error")
def test_the_command_line_and_a_quiet_caller_get_no_python_warning(run, write):
    assert [one.code for one in ruledsl.parse(SLIP, warn=False).cautions()] == ["fixed-variable"]
    assert run("infer", write("a.rules", SLIP)).stderr.count("fixed-variable") == 1


def test_a_missing_column_is_warned_of():
    with pytest.warns(ruledsl.RuleWarning, match="no column Rain"):
        ruledsl.parse("Rain -0.9-> Wet").infer(data={"Sun": [1, 0]}, query="Wet")


def test_a_notebook_shows_a_results_warnings():
    beliefs = ruledsl.parse("-0.01-> D\nD -0.9-> S").infer(given="S")
    assert "incomplete-network" in beliefs._repr_html_()
