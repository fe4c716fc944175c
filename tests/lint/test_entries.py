"""Every check's entry: its bad example is reported, and its good one is clean."""

import re

import pytest

import ruledsl
from ruledsl.lint.checks.table import CHECKS, check_docs


def examples(name):
    return re.findall(r"```rules\n(.*?)```", check_docs()[name].text, re.DOTALL)


def test_every_check_has_an_entry():
    assert list(check_docs()) == list(CHECKS)


@pytest.mark.parametrize("name", CHECKS)
def test_the_bad_example_is_reported_with_a_hint(name):
    check = CHECKS[name]
    kb = ruledsl.parse(examples(name)[0])
    (found,) = kb.lint(hints=check.severity == "hint")
    assert (found.code, found.severity) == (name, check.severity)
    assert found.hint and found.span.line > 1
    assert [caution.code for caution in kb.cautions()] == [name] * check.caution


@pytest.mark.parametrize("name", CHECKS)
def test_the_good_example_is_clean(name):
    assert list(ruledsl.parse(examples(name)[1]).lint(hints=True)) == []
