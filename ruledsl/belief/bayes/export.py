"""A program's belief rules as one complete Bayesian network."""

import numpy as np
from attrs import evolve

from ruledsl.arrays.types import Floats
from ruledsl.belief.bayes import faults
from ruledsl.belief.bayes.builder import NetworkBuilder
from ruledsl.belief.bayes.case import UNCERTAIN, GroundCase
from ruledsl.belief.bayes.network import ChanceNode, Network
from ruledsl.belief.bayes.roles import assign_roles
from ruledsl.belief.bayes.stated import alternatives, is_whole
from ruledsl.belief.grounding import ground_in_full
from ruledsl.belief.ml.compiled import compile_net
from ruledsl.belief.net import Net
from ruledsl.belief.overrides import find_overrides
from ruledsl.belief.rulebook import compile_rules
from ruledsl.belief.unknowns import unknown_conditions
from ruledsl.diagnostics import Diagnostic, LimitError, RuleError
from ruledsl.program.facts import variables_of
from ruledsl.program.model import Program


def complete_network(program: Program) -> Network:
    """Raises RuleError with what is missing.

    A fact on a variable that rules conclude is evidence, and is left out. An uncertain fact on a
    root is its table, and a certain one is folded into the tables of its children.
    """
    net = _without_evidence(program)
    case = GroundCase.of(compile_net(net, find_overrides(net)))
    builder = _built(case)
    arrays = builder.nodes.arrays()
    variables = builder.built.nonzero()[0]
    variables = variables[builder.node[variables].argsort()].tolist()
    tables = _prior_tables(builder)
    places: dict[int, tuple[int, list[int]]] = {}
    nodes: list[ChanceNode] = []
    for variable in variables:
        node, constants = builder.node.item(variable), case.constants(variable)
        possible = builder.possible[case.values(np.array([variable]))[1]]
        values = [v for v in net.values(variable) if v in constants]
        values = [v for v in values if v is not None or possible[constants.index(None)]]
        places[node] = len(nodes), [constants.index(value) for value in values]
        parents = [] if variable in tables else arrays.parents[node].tolist()
        table = tables.get(variable, arrays.lower[node]).reshape(arrays.size[[*parents, node]])
        table = table[np.ix_(*(places[one][1] for one in (*parents, node)))]
        table = table / table.sum(axis=-1, keepdims=True).clip(1e-300)
        table[table.sum(axis=-1) == 0] = 1 / len(values)
        above = tuple(places[parent][0] for parent in parents)
        nodes.append(ChanceNode(net.atoms.atom(variable), tuple(values), above, table))
    return Network(tuple(nodes))


def _built(case: GroundCase) -> NetworkBuilder:
    if gaps := unknown_conditions(case.net, np.ones(len(case), np.bool_)):
        raise RuleError(*gaps)
    roles = assign_roles(case, backward=False)
    graph, builder = roles.graph(case), NetworkBuilder(case, roles, folding=False, chains=False)
    if graph.cyclic.any():
        members = graph.component == graph.component[graph.cyclic.argmax()]
        raise RuleError(faults.cycle(case, members.nonzero()[0]))
    concluded = case.concluded & (roles.code == UNCERTAIN)
    if not concluded.any():
        raise RuleError(Diagnostic("incomplete-network", "no belief rule is in force"))
    builder.add(graph.ancestors(concluded))
    if builder.too_wide.any():
        variable = int(builder.too_wide.argmax())
        raise LimitError(faults.too_wide(case, variable, builder.cells_needed))
    if builder.open.any():
        rows = list(builder.open_rows(faults.one_of_each_name(case, builder.open)))
        raise RuleError(faults.open_rows(case, rows, "error"))
    return builder


def _prior_tables(builder: NetworkBuilder) -> dict[int, Floats]:
    """Those of the priors whose facts need a hidden node in inference."""
    case, priors = builder.case, (builder.built & builder.roots).nonzero()[0]
    tables = {}
    for fact in alternatives(case, priors[~is_whole(case, priors)]):
        if len(fact.variables) > 1:
            raise RuleError(faults.joint_prior(case, fact.variables))
        fact = fact.with_rest()
        tables[fact.variables[0]] = fact.probabilities @ fact.allows[0]
    return tables


def _without_evidence(program: Program) -> Net:
    rulebook = compile_rules(program)
    while True:
        net = ground_in_full(program, rulebook)
        conditional = ~rulebook.unconditional[net.rule] | (net.certain >= 0)[net.head]
        heads = np.unique(net.head[net.source[net.head] & conditional]).tolist()
        observed = set(map(net.atoms.atom, heads))
        facts = tuple(fact for fact in program.facts if observed.isdisjoint(variables_of(fact)))
        if len(facts) == len(program.facts):
            return net
        program = evolve(program, facts=facts)
