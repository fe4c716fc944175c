import ruledsl
from ruledsl.dynamics.exact.transitions import ReachableValues, Transitions
from ruledsl.syntax.tree import Atom
from tests.dynamics.helpers import EXAMPLES


def test_transitions_from_given_values():
    transitions = Transitions(
        ReachableValues(ruledsl.load(EXAMPLES / "rule-set-1.rules").program, ["a"]), "a"
    )
    general, specific, _ = transitions.instances
    assert general.overriders == (1,) and {atom.name for atom, _ in specific.reads} == {"P", "Q"}
    (joints,) = transitions.joints({(Atom("Q"), 0): ["true", "false"]}, [[Atom("R"), Atom("U")]])
    assert [joint["true", "false"] for joint in joints] == [0.54, 0.42]
