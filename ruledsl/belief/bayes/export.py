"""A program's rules as one complete network."""

import numpy as np
from attrs import evolve

from ruledsl.belief.bayes import faults, findings
from ruledsl.belief.bayes.elimination import TooWide
from ruledsl.belief.bayes.job import fixed_in, require_network
from ruledsl.belief.bayes.model import Model
from ruledsl.belief.bayes.network import Network
from ruledsl.belief.bayes.parts import Parts
from ruledsl.belief.bayes.shapes import Shapes
from ruledsl.belief.ground.building import ground
from ruledsl.belief.ground.net import Net
from ruledsl.diagnostics import Diagnostic, LimitError, RuleError
from ruledsl.program.facts import variables_of
from ruledsl.program.model import Program


def complete_network(program: Program) -> Network:
    """Raises RuleError with what is missing.

    A fact on a variable that rules conclude is evidence, and is left out. An uncertain fact on a
    root is its table, and a certain one is folded into the tables of its children.
    """
    net = _without_evidence(program)
    parts = Parts(net, fixed_in(net, {}))
    everything = np.ones(len(net.atoms), np.bool_)
    require_network(parts, everything, everything)
    variables = (parts.touching(parts.concluded & parts.free) & parts.free).nonzero()[0]
    if not len(variables):
        raise RuleError(Diagnostic("incomplete-network", "no belief rule is in force"))
    try:
        model = Model(Shapes(parts), variables[None, :])
    except TooWide as error:
        raise LimitError(faults.too_wide(net, variables.item(-1), error.cells)) from None
    if model.gaps:
        raise RuleError(*(gap for _, gap in model.gaps))
    tabled = list(model.network.variables)
    for variable in (v for v in model.place if net.source[v]):
        place = model.place[variable]
        finding = next(f for f in model.evidence.findings if place in f.variables)
        choices = findings.choices(finding, place)
        if len(finding.variables) > 1 or choices.sum(axis=1).max() > 1:
            raise RuleError(faults.unassigned(net, variable))
        table = finding.probabilities[:, 0] @ choices
        size = len(table) - (tabled[place].values[-1] is None and not table[-1])
        tabled[place] = evolve(
            tabled[place], values=tabled[place].values[:size], table=table[:size]
        )
    for place, own in enumerate(tabled):
        used = tuple(slice(len(tabled[parent].values)) for parent in own.parents)
        tabled[place] = evolve(own, table=own.table[used])
    return Network(tuple(tabled))


def _without_evidence(program: Program) -> Net:
    while True:
        net = ground(program)
        heads = np.unique(net.head[net.source[net.head]]).tolist()
        observed = set(map(net.atoms.atom, heads))
        facts = tuple(fact for fact in program.facts if observed.isdisjoint(variables_of(fact)))
        if len(facts) == len(program.facts):
            return net
        program = evolve(program, facts=facts)
