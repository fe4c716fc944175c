"""After a step, the predicted state is what belief rules read."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from attrs import evolve

from ruledsl.program.build import with_facts
from ruledsl.program.model import Program, Signature
from ruledsl.syntax.constants import FALSE, TRUE
from ruledsl.syntax.tree import Atom, Fact, Literal, Percept, Query, Term, Var

if TYPE_CHECKING:
    from ruledsl.dynamics.distribution import Distribution


def in_state(program: Program, world: Distribution, asked: Iterable[str] = ()) -> Program:
    """The program with the state as its facts.

    Definitions cannot read uncertain facts, so then those that belief rules read, or that are
    `asked` about, become facts too, with their chances in the state.
    """
    facts = world.facts()
    if program.defined and any(fact.alternatives[0].probability < 1 for fact in facts):
        read = [c for r in program.belief_rules for c in r.conditions if isinstance(c, Literal)]
        denied = {*asked, *(literal.atom.name for literal in read if literal.value == FALSE)}
        names = {*denied, *(literal.atom.name for literal in read)}
        for name in filter(names.__contains__, program.defined):
            facts += _defined(program.signatures[name], world, name in denied)
        program = evolve(program, strata=(), defined={})
    return with_facts(program, facts)


def _defined(signature: Signature, world: Distribution, denied: bool) -> Iterator[Fact]:
    """Where no rule denies a yes/no atom, its many false instances are left out."""
    places = tuple(Var(f"x{place}") for place in range(signature.arity))
    values: tuple[Term, ...] = (TRUE, FALSE)[: 1 + denied] if signature.yes_no else (Var("v"),)
    alternatives: dict[Atom, list[Percept]] = defaultdict(list)
    for value in values:
        literal = Literal(Atom(signature.name, places), "=", value)
        variables = tuple(term for term in literal.terms if isinstance(term, Var))
        for binding, chance in world.bindings(Query((literal,), variables)):
            ground = literal.bind(binding)
            alternatives[ground.atom].append(Percept(chance, (ground,)))
    return (Fact(tuple(percepts)) for percepts in alternatives.values())
