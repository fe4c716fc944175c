"""ruledsl's own next states, in the form that the simulators use."""

from collections import defaultdict

from ruledsl.syntax.parser import parse_fact


def fact(atom):
    return f"{atom[0]}({', '.join(atom[1:])})" if atom[1:] else atom[0]


def atoms(text):
    """A value is one more argument, and a number is named as PPDDL names it."""
    found = set()
    for literal in parse_fact(text, "state").literals if text else ():
        if literal.value != "false":
            terms = literal.atom.args if literal.value == "true" else literal.terms
            names = (term if isinstance(term, str) else f"n{term}" for term in terms)
            found.add((literal.atom.name, *names))
    return frozenset(found)


def next_states(kb, *actions):
    found = defaultdict(float)
    for entry in kb.predict(do=map(fact, actions), states=True).to_json()["states"]:
        found[atoms(entry["state"])] += entry["probability"]
    return dict(found)


def restricted(states, names):
    """The distribution of these predicates' atoms alone."""
    found = defaultdict(float)
    for state, chance in states.items():
        found[frozenset(atom for atom in state if atom[0] in names)] += chance
    return dict(found)


def run_on(step, states, *actions):
    """The distribution after a simulator's `step` has taken the actions."""
    for action in actions:
        earlier, states = states, defaultdict(float)
        for state, p in earlier.items():
            for following, q in step(state, action).items():
                states[following] += p * q
    return {state: chance for state, chance in states.items() if chance > 1e-13}
