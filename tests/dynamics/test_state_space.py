import numpy as np
import pytest

import ruledsl
from ruledsl.diagnostics import LimitError
from ruledsl.dynamics.rewards import Endings
from ruledsl.dynamics.state_space import StateSpace, state_row
from ruledsl.program import queries
from tests.dynamics.generate import case
from tests.dynamics.helpers import FAILS, each
from tests.dynamics.reference import Reference, mixed


def spaced(text):
    """The space of a program, and its first states as bytes."""
    start = ruledsl.parse(text).start()
    space, states, weights = StateSpace.of(start.grounder, start.factored)
    return space, mixed(zip(map(bytes, states), weights, strict=True))


def successors(space, state, action):
    found = space.successors(state_row(state), (np.array([0]), np.array([action])))
    return mixed(zip(map(bytes, found.states), found.probability, strict=True))


def applicable(space, state):
    space.can_wait = False
    return space.successors(state_row(state)).action.tolist()


def reachable(text):
    space, (*states,) = spaced(text)
    for state in states:
        for action in range(len(space.actions)):
            states += (one for one in successors(space, state, action) if one not in states)
    return states


def applies(reference, world, action):
    objects, history = world
    states = [reference.derived(state, objects) for state in history]
    rules = [r for r in reference.program.action_rules if r.action and r.action.name == action.name]
    tried = [*rules, *reference.program.items]
    found = (one for rule in tried for one in reference.instances(rule, action, objects, states))
    return not rules or next(found, None) is not None


@pytest.mark.parametrize("seed", range(60))
def test_states_actions_and_successors_match_the_reference(seed):
    made = case(seed)
    program = ruledsl.parse(made.text).program
    (space, states), reference = spaced(made.text), Reference(program)
    query = queries.query(program, made.query)
    endings = Endings(space.grounder, space.possible, query)
    named = {k: text for k, text in enumerate(space.actions) if text in ("a", "b(o1)", "b(o2)")}
    actions = {k: queries.action(program, text) for k, text in named.items()}

    def same(found, expected):
        assert mixed(found) == pytest.approx(mixed(expected), abs=1e-9), made

    def view(state):
        return *space.describe(state_row(state)[0]), space.ended(endings, state_row(state))[
            0
        ].item()

    worlds = reference.first()
    for step in range(4):
        seen = reference.where(worlds, query)
        same(
            ((view(s), p) for s, p in states.items()),
            (((*sorted(reference.texts(w[1][0])), w in seen), p) for w, p in worlds.items()),
        )
        same(
            ((k, p) for s, p in states.items() for k in applicable(space, s) if k in actions),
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
            for after, q in successors(space, state, action).items()
        )


def test_a_state_keeps_only_the_past_that_rules_read():
    flips = "-a,0.5-> A\n-a,0.5-> ~A\n-a,0.5-> B\n-a,0.5-> ~B\n"
    assert len(reachable(flips)) == 4
    assert len(reachable(flips + "A[-1] -a,0.1-> B")) == 8


def test_too_many_successors_are_refused():
    space, (state,) = spaced(FAILS.format("") + each("Up({})", 40))
    with pytest.raises(LimitError, match="states to list"):
        successors(space, state, 0)
