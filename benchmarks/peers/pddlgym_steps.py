"""Exact next states in all of PDDLGym's domains, by its own simulator, in the peers' environment.

`pddlgym_steps.py SCRATCH_FOLDER [DOMAIN]...` prints a JSON line for each domain: its files, the
steps of a random walk, and what PDDLGym could not run. Quantifiers, `or` and derived predicates
need SWI-Prolog (`swipl`) on the PATH.
"""

import copy
import json
import math
import random
import re
import shutil
import sys
from collections import defaultdict
from itertools import product
from pathlib import Path

import pddlgym
from pddlgym.core import PDDLEnv, _apply_effects, _check_domain_for_strips, _select_operator
from pddlgym.parser import PDDLDomainParser, PDDLProblemParser
from pddlgym.structs import Literal, LiteralConjunction, ProbabilisticEffect, State
from pddlgym_log import atoms, choose, text

ROOT = Path(pddlgym.__file__).parent / "pddl"
STEPS = 40
PROLOG_STEPS = 12  # each starts a process

# These domains ship no problems of their own.
BORROWED = {
    "backup_depot": "depot",
    "manyblockssmallpilesnoclear": "manyblockssmallpiles",
    "manyblockssmallpilesnoclearhand": "manyblockssmallpiles",
    "manyblockssmallpilesnohand": "manyblockssmallpiles",
    "searchandrescue": "searchandrescue_level1",
}


def parts(formula):
    return formula.literals if isinstance(formula, LiteralConjunction) else [formula]


def successors(state, action, domain):
    """`get_successor_state` with each way that its draws can fall. Its own `get_all_transitions`
    takes the literals of one outcome for alternatives."""
    operator, binding = _select_operator(state, action, domain)
    if binding is None:
        return {state: 1.0}
    choices = [
        zip(part.literals, part.probabilities, strict=True)
        if isinstance(part, ProbabilisticEffect)
        else [(part, 1.0)]
        for part in parts(operator.effects)
    ]
    found = defaultdict(float)
    for drawn in product(*choices):
        effects = [effect for outcome, _ in drawn for effect in parts(outcome)]
        found[_apply_effects(state, effects, binding)] += math.prod(p for _, p in drawn)
    return {following: chance for following, chance in found.items() if chance > 1e-12}


def basic(state):
    kept = (a for a in state.literals if not a.predicate.is_derived and a.predicate.name != "=")
    return sorted(text(atom.predicate.name, atom.variables) for atom in kept)


def walk(domain, problem, count, derive):
    rng = random.Random(0)
    plain = copy.copy(domain)  # `choose` reads plain literals only
    plain.operators = {name: copy.copy(operator) for name, operator in domain.operators.items()}
    for operator in plain.operators.values():
        kept = [part for part in parts(operator.preconds) if isinstance(part, Literal)]
        operator.preconds = LiteralConjunction(kept)
    first = state = State(frozenset(problem.initial_state), frozenset(problem.objects), None)
    idle = 0
    for _ in range(count):
        state = derive(state)
        action = choose(state, plain, rng)
        try:
            chances = successors(state, action, domain)
        except AssertionError:  # several bindings fit, which PDDLGym gives no meaning
            continue
        states = sorted(chances, key=lambda s: sorted(s.literals))
        yield {
            "state": basic(state),
            "action": text(action.predicate.name, action.variables),
            "next": [[chances[s], basic(s)] for s in states],
        }
        (following,) = rng.choices(states, [chances[s] for s in states])
        idle = idle + 1 if following.literals == state.literals else 0
        state = first if idle > 6 else following


def read_domain(source):
    named = "(:actions" in source.read_text()
    return PDDLDomainParser(str(source), named, not named)


def read_problem(place, domain):
    known = domain.domain_name, domain.types, domain.predicates, domain.actions, domain.constants
    return PDDLProblemParser(str(place), *known)


def steps(source, place):
    domain = read_domain(source)
    derived = any(predicate.is_derived for predicate in domain.predicates.values())
    prolog = derived or not _check_domain_for_strips(domain)
    if prolog and not shutil.which("swipl"):
        raise RuntimeError("PDDLGym needs swipl for it")
    own = domain.operators_as_actions
    env = derived and PDDLEnv(str(source), str(place.parent), operators_as_actions=own)
    derive = env._handle_derived_literals if derived else lambda state: state
    return list(
        walk(domain, read_problem(place, domain), PROLOG_STEPS if prolog else STEPS, derive)
    )


def borrow(place, source, scratch):
    """A related domain's problem, with only the predicates and types that this one has."""
    lender, domain = read_domain(ROOT / f"{BORROWED[source.stem]}.pddl"), read_domain(source)
    problem = read_problem(place, lender)
    state = State(frozenset(problem.initial_state), frozenset(problem.objects), None)
    facts = [re.split("[(,)]", atom) for atom in atoms(state, lender)]
    true = [f"({' '.join(words)})" for words in facts if words[0] in domain.predicates]
    objects = [
        f"{one.name} - {one.var_type}" if domain.uses_typing else one.name
        for one in sorted(state.objects - {*domain.constants})
    ]
    copied = Path(scratch, f"{source.stem}.pddl")
    copied.write_text(
        f"(define (problem borrowed) (:domain {domain.domain_name})"
        f" (:objects {' '.join(objects)}) (:init {' '.join(true)}) (:goal (and)))"
    )
    return copied


def retyped(path, scratch):
    """PDDLGym misreads the objects of a type called `default`."""
    copied = Path(scratch, path.name)
    copied.write_text(path.read_text().replace("default", "thing"))
    return copied


def main(scratch, *names):
    for source in sorted(ROOT.glob("*.pddl")):
        if source.stem in names or not names:
            folder = BORROWED.get(source.stem, source.stem)
            problems = [*ROOT.glob(f"{folder}/*.pddl"), *ROOT.glob(f"{folder}_test/*.pddl")]
            problems.sort(key=lambda path: (path.stat().st_size, path))
            if source.stem in BORROWED:
                problems = [borrow(problems[0], source, scratch)]
            if "(:types default)" in source.read_text():
                source, problems = retyped(source, scratch), [retyped(problems[0], scratch)]
            line = {"domain": str(source), "problem": str(problems[0])}
            try:
                line["predicates"] = list(read_domain(source).predicates)
                line["steps"] = steps(source, problems[0])
            except Exception as error:
                line["failed"] = repr(error)
            print(json.dumps(line), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
