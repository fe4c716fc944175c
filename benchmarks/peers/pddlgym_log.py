"""Logs a PDDLGym domain: `pddlgym_log.py DOMAIN FOLDER`, in the peers' environment.

Writes DOMAIN.train.jsonl from the domain's smaller problems and DOMAIN.test.jsonl from its larger
ones, in the format and with the policy of benchmarks/data/traces.
"""

import json
import random
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import pddlgym
from pddlgym.core import PDDLEnv, get_successor_states
from pddlgym.structs import State

EPISODE = 25
TINY = 1e-9


def quoted(name):
    return name if name.replace("-", "_").isidentifier() and name.strip("-") else json.dumps(name)


def text(name, objects):
    name, *names = map(quoted, (name, *(o.name for o in objects)))
    return f"{name}({','.join(names)})" if names else name


def atoms(state, domain):
    kinds = {
        text(kind, [o])
        for o in state.objects
        for kind in domain.type_to_parent_types[o.var_type] - {"default", "object"}
    }
    return sorted(kinds | {text(a.predicate.name, a.variables) for a in state.literals})


def bindings(conditions, facts, known):
    """Every way of making the positive conditions true."""
    if not conditions:
        yield known
        return
    first = min(conditions, key=lambda c: sum(v not in known for v in c.variables))
    rest = [condition for condition in conditions if condition is not first]
    for objects in facts[first.predicate.name]:
        pairs = list(zip(first.variables, objects, strict=True))
        if all(known.get(v, o) == o and (v.name[0] == "?" or v == o) for v, o in pairs):
            yield from bindings(rest, facts, known | dict(pairs))


def choose(state, domain, rng):
    """Mostly an applicable action, or one that misses by a single condition."""
    facts = defaultdict(list)
    for atom in sorted(state.literals):
        facts[atom.predicate.name].append(atom.variables)
    draw = rng.random()
    operators = list(domain.operators.values())
    for operator in rng.sample(operators, len(operators)) * 2:
        written = getattr(operator.preconds, "literals", [operator.preconds])
        named = [c for c in written if c.predicate.name in domain.actions]
        action = named[0] if named else domain.predicates[operator.name](*operator.params)
        conditions = [c for c in written if c not in named and not c.is_negative]
        kept = len(conditions) if draw < 0.6 else len(conditions) - 1 if draw < 0.85 else 0
        found = list(bindings(rng.sample(conditions, max(kept, 0)), facts, {}))
        if found:
            known = rng.choice(found)
            arguments = [known.get(v) or anything(state, domain, v, rng) for v in action.variables]
            if all(fits(domain, o, v) for o, v in zip(arguments, action.variables, strict=True)):
                return action.predicate(*arguments)
    return choose(state, domain, rng)


def fits(domain, candidate, variable):
    return variable.var_type in domain.type_to_parent_types[candidate.var_type]


def anything(state, domain, variable, rng):
    return rng.choice([o for o in sorted(state.objects) if fits(domain, o, variable)])


def log(domain, problems, steps, rng):
    for step in range(steps):
        if step % EPISODE == 0:
            problem = rng.choice(problems)
            facts = (a for a in problem.initial_state if a.predicate.name not in domain.actions)
            state, idle = State(frozenset(facts), frozenset(problem.objects), problem.goal), 0
            first = state
        elif idle > 6:
            state, idle = first, 0
        action = choose(state, domain, rng)
        chances = get_successor_states(
            state, action, domain, require_unique_assignment=False, return_probs=True
        )
        chances = chances if isinstance(chances, dict) else {chances: 1.0}
        states = sorted(chances, key=lambda s: sorted(s.literals))
        (following,) = rng.choices(states, [chances[s] for s in states])
        now, truth = atoms(state, domain), defaultdict(float)
        for possible in states:
            for atom in atoms(possible, domain):
                truth[atom] += chances[possible]
        yield (
            state is first and idle == 0,
            {
                "state": now,
                "action": text(action.predicate.name, action.variables),
                "next": atoms(following, domain),
                "objects": sorted(o.name for o in state.objects),
                "truth": {
                    a: truth[a] for a in sorted({*now, *truth}) if abs(truth[a] - (a in now)) > TINY
                },
            },
        )
        idle = idle + 1 if following.literals == state.literals else 0
        state = following


def main(name, folder):
    np.random.seed(0)
    root = Path(pddlgym.__file__).parent / "pddl"
    source = root / f"{name}.pddl"
    named = "(:actions" in source.read_text()
    problems = []
    for place in (root / name, root / f"{name}_test"):
        if place.exists():
            domain, found = PDDLEnv.load_pddl(str(source), str(place), not named)
            problems += found
    problems.sort(key=lambda problem: len(problem.objects))
    half = (len(problems) + 1) // 2
    for kind, own, steps in (("train", problems[:half], 2000), ("test", problems[-half:], 300)):
        with Path(folder, f"{name}.{kind}.jsonl").open("w") as file:
            episode = 0
            for fresh, line in log(domain, own, steps, random.Random(0)):
                episode += fresh
                print(json.dumps({"episode": episode, **line}), file=file)


if __name__ == "__main__":
    main(*sys.argv[1:])
