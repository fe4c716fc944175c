"""Uncertain facts as findings for Jeffrey's rule."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ruledsl.arrays.types import Ids
from ruledsl.belief.bayes.bayes import Finding
from ruledsl.belief.bayes.elimination import TooWide
from ruledsl.belief.bayes.network import Flags
from ruledsl.belief.ground.net import Net
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import TOLERANCE, Literal, Var, passes


def two_valued(net: Net, variable: int, copies: Ids) -> Finding:
    """The finding on a variable with two values, with a row for each of its copies."""
    first = 2 * net.cells.first[copies]
    probabilities = np.stack([net.sources.lower[first], net.sources.lower[first + 1]])
    return Finding((variable,), np.eye(2, dtype=np.bool_), probabilities)


def stated(net: Net, variables: Sequence[int]) -> Finding | None:
    """What one fact says of its uncertain variables; None if some probability has no place to go.

    The probability left over goes to "none of these".
    """
    fact = net.sources.fact(variables[0])
    values = {net.atoms.atom(variable): net.values(variable) for variable in variables}
    shape = [len(own) for own in values.values()]
    if (cells := math.prod(shape) * (len(fact.alternatives) + 1)) > net.program.limits.cells:
        raise TooWide(cells)
    grid = dict(zip(values, np.indices(shape, sparse=True), strict=True))
    allows, probabilities = [], [percept.probability for percept in fact.alternatives]
    for percept in fact.alternatives:
        allowed = np.ones(shape, np.bool_)
        for literal in percept.literals:
            if literal.atom in grid:
                allowed &= _passing(values[literal.atom], literal)[grid[literal.atom]]
        allows.append(allowed)
    if (rest := 1 - sum(probabilities)) > TOLERANCE:
        allows.append(~np.any(allows, axis=0))
        probabilities.append(rest)
        if not allows[-1].any():
            return None
    shares = np.array(probabilities)[:, None] / sum(probabilities)
    kept = shares[:, 0] > 0
    return Finding(tuple(variables), np.stack(allows, axis=-1)[..., kept], shares[kept])


def _passing(values: Sequence[Constant | None], literal: Literal) -> Flags:
    assert not isinstance(literal.value, Var)
    unnamed = literal.op == "!="
    return np.array(
        [unnamed if v is None else passes(v, literal.op, literal.value) for v in values]
    )


def choices(finding: Finding, variable: int) -> Flags:
    """The values that each alternative leaves one variable, as [alternative, value]."""
    others = tuple(axis for axis, other in enumerate(finding.variables) if other != variable)
    return np.asarray(finding.allows.any(axis=others)).T


def renumbered(finding: Finding, place: Mapping[int, int], rows: int) -> Finding:
    probabilities = np.broadcast_to(finding.probabilities, (len(finding.probabilities), rows))
    return Finding(tuple(place[v] for v in finding.variables), finding.allows, probabilities)
