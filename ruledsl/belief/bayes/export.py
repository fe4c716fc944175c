"""A program's belief rules as one complete Bayesian network, with parent divorcing if need be."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from attrs import evolve

from ruledsl.arrays.types import Floats, Ids
from ruledsl.belief.bayes.construction import faults
from ruledsl.belief.bayes.construction.builder import NetworkBuilder
from ruledsl.belief.bayes.construction.case import UNCERTAIN, GroundCase
from ruledsl.belief.bayes.construction.cpt import Families
from ruledsl.belief.bayes.construction.roles import assign_roles
from ruledsl.belief.bayes.construction.stated import alternatives, is_whole
from ruledsl.belief.bayes.exact.network import ChanceNode, Network
from ruledsl.belief.bayes.exact.nodes import NodeArrays
from ruledsl.belief.ground.grounding import ground_in_full
from ruledsl.belief.ground.net import CAUSES, EVIDENCE, LIKELIEST, Net
from ruledsl.belief.ground.overrides import find_overrides
from ruledsl.belief.ground.rulebook import compile_rules
from ruledsl.belief.ml.compiled import compile_net
from ruledsl.belief.unknowns import unknown_conditions
from ruledsl.diagnostics import Diagnostic, LimitError, RuleError
from ruledsl.program.facts import variables_of
from ruledsl.program.model import Program
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import Atom

_LONGEST_TABLE = {LIKELIEST: 1 << 14, CAUSES: 1 << 8, EVIDENCE: 1 << 14}  # in rows


class _TableBuilder(NetworkBuilder):
    """Gives a variable one table over its own parents, unless that would be too long."""

    signed = False

    def add_deep(self, levels: Sequence[Ids]) -> bool:
        return False

    def add_variables(self, variables: Ids, closed_only: bool = False) -> None:
        rows = Families(self.case, variables, self.kept, self.code).combinations
        long = rows > [_LONGEST_TABLE[way] for way in self.case.way[variables].tolist()]
        for chains in np.unique(long).tolist():
            self.chains = chains
            super().add_variables(variables[long == chains], closed_only)


def complete_network(program: Program) -> Network:
    """Raises RuleError with what is missing.

    A fact on a variable that rules conclude is evidence, and is left out. An uncertain fact on a
    root is its table, and a certain one is folded into the tables of its children.
    A variable with many parents, or in a cycle of causes, reads helper nodes such as `V(part, 1)`.
    """
    net = _without_evidence(program)
    case = GroundCase.of(compile_net(net, find_overrides(net)))
    builder = _built(case)
    arrays = builder.nodes.arrays()
    tables, owners = _prior_tables(builder), _owners(builder, arrays)
    places: dict[int, tuple[int, Sequence[int]]] = {}
    nodes: list[ChanceNode] = []
    parts: Counter[int] = Counter()
    for node, variable in sorted(owners.items()):
        atom, values = net.atoms.atom(variable), _values(builder, variable)
        if builder.node[variable] != node:
            parts[variable] += 1
            atom = Atom(atom.name, (*atom.args, "part", parts[variable]))
            values = {f"s{code}": code for code in range(arrays.size[node])}
        places[node] = len(nodes), list(values.values())
        parents = [] if variable in tables else arrays.parents[node].tolist()
        table = tables.get(variable, arrays.lower[node]).reshape(arrays.size[[*parents, node]])
        table = table[np.ix_(*(places[one][1] for one in (*parents, node)))]
        table = table / table.sum(axis=-1, keepdims=True).clip(1e-300)
        table[table.sum(axis=-1) == 0] = 1 / len(values)
        above = tuple(places[parent][0] for parent in parents)
        nodes.append(ChanceNode(atom, tuple(values), above, table))
    return Network(tuple(nodes))


def _owners(builder: NetworkBuilder, arrays: NodeArrays) -> dict[int, int]:
    """The nodes to export, each with the variable that it stands for or is a helper of."""
    variables = builder.built.nonzero()[0]
    owners = dict(zip(builder.node[variables].tolist(), variables.tolist(), strict=True))
    for node in reversed(range(len(arrays.size))):
        if node in owners and not builder.roots[owners[node]]:
            for parent in arrays.parents[node].tolist():
                owners.setdefault(parent, owners[node])
    return owners


def _values(builder: NetworkBuilder, variable: int) -> dict[Constant | None, int]:
    """Each value with its code. The unnamed ones are left out if they cannot occur."""
    case = builder.case
    constants = case.constants(variable)
    possible = builder.possible[case.values(np.array([variable]))[1]]
    codes = {v: constants.index(v) for v in case.net.values(variable) if v in constants}
    return {value: code for value, code in codes.items() if value is not None or possible[code]}


def _built(case: GroundCase) -> NetworkBuilder:
    if gaps := unknown_conditions(case.net, np.ones(len(case), np.bool_)):
        raise RuleError(*gaps)
    roles = assign_roles(case, backward=False)
    graph, builder = roles.graph(case), _TableBuilder(case, roles, folding=False)
    if (looped := graph.cyclic & (case.way != CAUSES)).any():
        members = graph.component == graph.component[looped.argmax()]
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
