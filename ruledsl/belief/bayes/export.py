"""A program's belief rules as one complete Bayesian network."""

import numpy as np
from attrs import evolve

from ruledsl.belief.bayes import faults
from ruledsl.belief.bayes.elimination import TooWide
from ruledsl.belief.bayes.network import Network
from ruledsl.belief.bayes.part_network import PartNetwork, choices
from ruledsl.belief.bayes.parts import Parts, Shapes
from ruledsl.belief.bayes.posteriors import require_network
from ruledsl.belief.grounding import ground
from ruledsl.belief.ml.compiled import compile_net
from ruledsl.belief.net import Net
from ruledsl.belief.overrides import find_overrides
from ruledsl.belief.rulebook import compile_rules
from ruledsl.diagnostics import Diagnostic, LimitError, RuleError
from ruledsl.program.facts import variables_of
from ruledsl.program.model import Program


def complete_network(program: Program) -> Network:
    """Raises RuleError with what is missing.

    A fact on a variable that rules conclude is evidence, and is left out. An uncertain fact on a
    root is its table, and a certain one is folded into the tables of its children.
    """
    net = _without_evidence(program)
    parts = Parts.of(compile_net(net, find_overrides(net)), {})
    everything = np.ones(len(net.atoms), np.bool_)
    require_network(parts, everything, everything)
    variables = (parts.touching(parts.concluded & parts.free) & parts.free).nonzero()[0]
    if not len(variables):
        raise RuleError(Diagnostic("incomplete-network", "no belief rule is in force"))
    try:
        model = PartNetwork(Shapes(parts), variables[None, :])
    except TooWide as error:
        raise LimitError(faults.too_wide(net, variables.item(-1), error.cells)) from None
    if model.gaps:
        raise RuleError(*(gap for _, gap in model.gaps))
    nodes = list(model.network.variables)
    for variable in (v for v in model.place if net.source[v]):
        place = model.place[variable]
        finding = next(f for f in model.evidence.findings if place in f.variables)
        allowed = choices(finding, place)
        if len(finding.variables) > 1 or allowed.sum(axis=1).max() > 1:
            raise RuleError(faults.unassigned(net, variable))
        table = finding.probabilities[:, 0] @ allowed
        size = len(table) - (nodes[place].values[-1] is None and not table[-1])
        nodes[place] = evolve(nodes[place], values=nodes[place].values[:size], table=table[:size])
    for place, node in enumerate(nodes):
        used = tuple(slice(len(nodes[parent].values)) for parent in node.parents)
        nodes[place] = evolve(node, table=node.table[used])
    return Network(tuple(nodes))


def _without_evidence(program: Program) -> Net:
    rulebook = compile_rules(program)
    while True:
        net = ground(program, rulebook)
        heads = np.unique(net.head[net.source[net.head]]).tolist()
        observed = set(map(net.atoms.atom, heads))
        facts = tuple(fact for fact in program.facts if observed.isdisjoint(variables_of(fact)))
        if len(facts) == len(program.facts):
            return net
        program = evolve(program, facts=facts)
