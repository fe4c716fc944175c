"""Two ways of writing a network that leave its evidence unused, with nothing to show for it."""

from __future__ import annotations

from itertools import islice

import numpy as np

from ruledsl.arrays.keys import distinct
from ruledsl.arrays.ragged import Ragged
from ruledsl.arrays.types import Mask
from ruledsl.belief.bayes import faults
from ruledsl.belief.ground.net import Net
from ruledsl.diagnostics import Diagnostic

MOST = 3


def advice(net: Net, wanted: Mask | None) -> list[Diagnostic]:
    """On causes of the evidence that have no base rate, or a fact in its place.

    Rules that run forward also conclude a source now and then. So a cause gets advice only if it
    was asked about, or if there is nothing else to report.
    """
    if wanted is None:
        if (net.live & ~net.source[net.head]).any():
            return []
        wanted = np.ones(len(net.atoms), np.bool_)
    roots = wanted & (net.concluding.sizes == 0) & (net.certain < 0)
    if not roots.any():
        return []
    read, readers = net.variable_of(net.conditions.items), net.conditions.owners
    causes = (roots & _leading_to_sources(net)).nonzero()[0].tolist()
    found = []
    for cause in islice(causes, MOST):
        rule = net.program.belief_rules[int(net.rule[readers[(read == cause).argmax()]])]
        if not net.source[cause]:
            found.append(
                faults.ignoring(faults.no_base_rate(net, net.atoms.atom(cause), rule.span))
            )
        elif hint := faults.held_fixed(net, cause):
            found.append(hint)
    return found


def _leading_to_sources(net: Net) -> Mask:
    """The variables from which rules that no fact refutes lead to a source."""
    hopeful = ~net.refuted[net.conditions.owners]
    heads = net.head[net.conditions.owners[hopeful]]
    parents = Ragged.of(heads, len(net.atoms), net.variable_of(net.conditions.items[hopeful]))
    leading, reached = np.zeros(len(net.atoms), np.bool_), distinct(heads[net.source[heads]])
    while len(reached):
        above = distinct(parents.gather(reached)[1])
        above = above[~leading[above]]
        leading[above] = True
        reached = above[~net.source[above]]
    return leading
