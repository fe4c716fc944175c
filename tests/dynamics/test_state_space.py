import pytest

import ruledsl
from ruledsl.diagnostics import LimitError
from ruledsl.dynamics.state_space import StateSpace
from ruledsl.program import queries
from tests.dynamics.generate import case
from tests.dynamics.helpers import FAILS, each
from tests.dynamics.reference import Reference, mixed


def reachable(space):
    states = list(space.initial())
    for state in states:
        for action in range(len(space.actions)):
            states += (one for one in space.successors(state, action) if one not in states)
    return states


def applies(reference, world, action):
    objects, history = world
    states = [reference.derived(state, objects) for state in history]
    rules = [r for r in reference.program.action_rules if r.action and r.action.name == action.name]
    found = (one for rule in rules for one in reference.instances(rule, action, objects, states))
    return not rules or next(found, None) is not None


@pytest.mark.parametrize("seed", range(60))
def test_states_actions_and_successors_match_the_reference(seed):
    made = case(seed)
    program = ruledsl.parse(made.text).program
    space, reference = StateSpace(program), Reference(program)
    query = queries.query(program, made.query)
    condition = space.condition(query)
    named = {k: text for k, text in enumerate(space.actions) if text in ("a", "b(o1)", "b(o2)")}
    actions = {k: queries.action(program, text) for k, text in named.items()}

    def same(found, expected):
        assert mixed(found) == pytest.approx(mixed(expected), abs=1e-9), made

    states, worlds = space.initial(), reference.first()
    for step in range(4):
        seen = reference.where(worlds, query)
        same(
            (((*space.describe(s), space.holds(s, condition)), p) for s, p in states.items()),
            (((*sorted(reference.texts(w[1][0])), w in seen), p) for w, p in worlds.items()),
        )
        same(
            ((k, p) for s, p in states.items() for k in space.applicable(s) if k in actions),
            (
                (k, p)
                for w, p in worlds.items()
                for k in actions
                if applies(reference, w, actions[k])
            ),
        )
        if not actions or step == 3 or len(worlds) > 30:
            break
        action = list(actions)[(seed + step) % len(actions)]
        worlds = reference.do(worlds, actions[action])
        states = mixed(
            (after, p * q)
            for state, p in states.items()
            for after, q in space.successors(state, action).items()
        )


def test_a_state_keeps_only_the_past_that_rules_read():
    flips = "-a,0.5-> A\n-a,0.5-> ~A\n-a,0.5-> B\n-a,0.5-> ~B\n"
    assert len(reachable(StateSpace(ruledsl.parse(flips).program))) == 4
    assert len(reachable(StateSpace(ruledsl.parse(flips + "A[-1] -a,0.1-> B").program))) == 8


def test_too_many_successors_are_refused():
    space = StateSpace(ruledsl.parse(FAILS.format("") + each("Up({})", 40)).program)
    (state,) = space.initial()
    with pytest.raises(LimitError, match="states to list"):
        space.successors(state, 0)
