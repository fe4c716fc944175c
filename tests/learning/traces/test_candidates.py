import pytest

from ruledsl.files.traces import read_trace
from ruledsl.learning.traces.relational.candidates import Candidate, Specificity
from ruledsl.learning.traces.relational.features import (
    Argument,
    AtomPattern,
    Equal,
    Free,
    Holds,
    Named,
    NumericTest,
)
from ruledsl.learning.traces.relational.log import Log

STATE = ["Color = red", "Level = 3", "Wet(a)"]
LOG = Log(read_trace([{"state": STATE, "action": "go(a)", "next": ["Color = blue", "Lit(a)"]}]))
LEVEL = AtomPattern("Level", (None,)).blanks[0]


def holds(name, term, sign=True):
    return Holds(AtomPattern(name, (term,)), sign)


def rule(*features, action="go", term=None, sign=True):
    return Candidate.of(action, features, holds("Lit", term or Argument(0), sign))


@pytest.mark.parametrize(
    ("specific", "general"),
    [
        (rule(holds("Wet", Argument(0))), rule()),
        (rule(holds("Wet", Argument(0))), rule(holds("Wet", Free(0)), action=None, term=Free(0))),
        (rule(NumericTest(LEVEL, ">=", 3)), rule(NumericTest(LEVEL, ">=", 2))),
        (rule(NumericTest(LEVEL, ">=", 3)), rule(NumericTest(LEVEL, "!=", 1))),
        (
            rule(holds("Color", Named(LOG.code("red")))),
            rule(holds("Color", Named(LOG.code("blue")), sign=False)),
        ),
    ],
)
def test_candidates_override_as_the_language_says(specific, general):
    specificity = Specificity(LOG)
    assert specificity.overrides(specific, general)
    assert not specificity.covers(general, specific)


def test_opposite_effects_do_not_override():
    specific, general = rule(holds("Wet", Argument(0)), sign=False), rule()
    assert Specificity(LOG).is_more_specific(specific, general)
    assert not Specificity(LOG).overrides(specific, general)


def test_a_rule_for_one_value_overrides_one_for_any_value():
    general = Candidate.of(None, (), holds("Color", Free(0)))
    specific = general.plus([Equal(Free(0), Named(LOG.code("red")))])
    assert Specificity(LOG).overrides(specific, general)
