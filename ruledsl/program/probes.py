"""Probe rules, which put a conjunction to the belief rules as one more conclusion."""

from attrs import evolve

from ruledsl.program.model import Program, Signature
from ruledsl.program.signatures import YES_NO
from ruledsl.syntax.tree import Atom, BeliefRule, Literal, Query, Way


def with_probe(program: Program, query: Query, way: Way | None = None) -> tuple[Program, str]:
    """The program with a certain rule from these conditions to a new name, and that name.

    The lower end of the belief in each of its instances is the support for the conditions. With
    the way "causes", the belief is their probability.
    """
    name = "match" + "_" * max(map(len, program.signatures), default=0)
    probe = BeliefRule(query.conditions, 1.0, Literal(Atom(name, query.variables)), query.variables)
    signature = Signature(name, len(query.variables), YES_NO, True)
    probed = evolve(
        program,
        belief_rules=(*program.belief_rules, probe),
        signatures={**program.signatures, name: signature},
        concluded=program.concluded | {name},
        combine={**program.combine, name: way} if way else program.combine,
    )
    return probed, name
