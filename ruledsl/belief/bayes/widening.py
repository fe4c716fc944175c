"""The rules that an uncertain fact leaves undecided.

After `0.7: Color = red`, nothing supports `Color = blue`, so ML updating drops the rules that ask
for it. Jeffrey's rule gives blue a share of the rest, so exact updating needs them back.
"""

from __future__ import annotations

import numpy as np

from ruledsl.belief.bayes.network import Codes, Floats
from ruledsl.belief.ground.building import ground
from ruledsl.belief.ground.net import Net
from ruledsl.data.table import UNKNOWN
from ruledsl.program.facts import variables_of
from ruledsl.syntax.tree import TOLERANCE


def widened(net: Net) -> Net:
    """The net in which such variables may have any value: the same net, if there are none."""
    facts = (net.program.facts[number] for number in net.sources.evidence.vague)
    variables = {net.atoms.find(atom) for fact in facts for atom in variables_of(fact)}
    loose = [v for v in variables if net.sources.lower[net.propositions(v)].sum() < 1 - TOLERANCE]
    if not loose:
        return net
    inputs = {
        net.atoms.atom(v): [value for value in net.values(v) if value is not None]
        for v in (*sorted(loose), *net.inputs.nonzero()[0].tolist())
    }
    return ground(net.program, inputs)


def counterpart(variable: int, net: Net, other: Net) -> int:
    """The other net's number for a variable, or -1."""
    return variable if net is other else other.atoms.find(net.atoms.atom(variable))


def recoded(codes: Codes, variable: int, net: Net, other: Net) -> Codes:
    """Codes of a variable's values, as the other net has them."""
    values = other.values(counterpart(variable, net, other))
    return np.array([*map(values.index, net.values(variable)), UNKNOWN], np.int32)[codes]


def narrowed(probabilities: Floats, variable: int, net: Net, wide: Net) -> Floats:
    """The wide net's probabilities over a variable's values; those only it names join the last."""
    values, own = wide.values(counterpart(variable, net, wide)), net.values(variable)
    places = [own.index(value) if value in own else -1 for value in values]
    return probabilities @ np.eye(len(own))[places]
