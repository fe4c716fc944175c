"""Cheap necessary conditions for Bayes' rule to answer anything that the rules' rows alone do not.

They read only the shape of the net, so they hold for every row of a table at once.
"""

from __future__ import annotations

import numpy as np

from ruledsl.arrays.digraph import strong_components
from ruledsl.arrays.keys import group
from ruledsl.arrays.types import Ids, Mask
from ruledsl.belief.cases import Observations
from ruledsl.belief.ground.net import LIKELIEST, DependencyGraph, Net
from ruledsl.belief.ml.compiled import CompiledNet
from ruledsl.belief.options import Method
from ruledsl.syntax.tree import TOLERANCE


def needs_network(
    compiled: CompiledNet, observations: Observations, wanted: Mask, method: Method
) -> bool:
    """Whether some row may have backward evidence, or a wanted answer with uncertain parents."""
    net, graph = compiled.net, compiled.net.graph
    if not method.uses_ml or method.samples:
        return True
    combined = net.way != LIKELIEST
    if not method.uses_bayes and not combined.any():
        return False
    usable = ~net.refuted
    concluded = graph.heads(usable)
    uncertain = np.where(net.source, net.certain < 0, concluded)
    uncertain[observations.variables[(observations.values >= 0).all(axis=1)]] = False
    stated = net.source.copy()
    stated[observations.variables] = True
    stated &= ~net.unchained
    doubtful = graph.heads(graph.reading(uncertain) & usable)
    if (combined & (doubtful | (stated & concluded))).any():
        return True
    if not method.uses_bayes or not doubtful.any():
        return False
    two_valued = uncertain & ~net.inputs & ~combined & surely_two_valued(compiled, graph)
    uncovered = has_uncovered_row(graph, net.conditions.items, usable, two_valued, doubtful)
    if (observed := doubtful & stated).any() and not (uncovered & recursive(net))[observed].all():
        return True
    closable = doubtful & ~uncovered & ~net.source
    return bool(closable.any() and (closable & graph.ancestors(wanted)).any())


def surely_two_valued(compiled: CompiledNet, graph: DependencyGraph) -> Mask:
    """The two-valued variables that no rule can make certain."""
    binary = np.resize(compiled.net.indicators.binary, len(graph.source))
    return binary & ~graph.heads(compiled.extreme) if compiled.certain else binary


def has_uncovered_row(
    graph: DependencyGraph, conditions: Ids, usable: Mask, two_valued: Mask, asked: Mask
) -> Mask:
    """The variables, among those asked about, with parents' values for which no rule applies.

    It is the pure literal rule of Davis and Putnam: a parent that the rules test one way only is
    set the other way, and those rules are dropped. So it may miss some, but is never wrong.
    """
    undecided = asked & ~graph.heads(usable & ~graph.reading(two_valued))
    if not np.bitwise_or.reduce(conditions) & 1:  # no condition is negated
        return undecided
    left, count = usable & undecided[graph.head], len(asked)
    tests = two_valued[graph.read]
    while True:
        chosen = tests & left[graph.readers]
        if not (negated := conditions[chosen] & 1).any():
            return undecided
        places = chosen.nonzero()[0]
        readers = graph.readers[places]
        labels = group([graph.head[readers], graph.read[places]])[1]
        negations = np.bincount(labels, negated)
        pure = (negations == 0) | (negations == np.bincount(labels))
        if not pure.any():
            break
        left[readers[pure[labels]]] = False
    sizes = np.bincount(readers, minlength=len(left))
    covered = np.bincount(graph.head[left], 0.5 ** sizes[left], count)
    return undecided & (covered < 1 - TOLERANCE)


def recursive(net: Net) -> Mask:
    """The variables of the names from which rules lead back to the same name."""
    parents, unchained = net.program.belief_rules.parents, net.program.unchained
    reads = {name: names - unchained for name, names in parents.items()}
    cycles = (c for c in strong_components(reads) if len(c) > 1 or c[0] in reads.get(c[0], ()))
    return net.atoms.named({name for cycle in cycles for name in cycle})
