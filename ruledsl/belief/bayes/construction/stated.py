"""An uncertain fact as alternatives, each of which allows its variables some values."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ruledsl.arrays.keys import group
from ruledsl.arrays.ragged import Grouping, sums
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.belief.bayes.construction.case import GroundCase
from ruledsl.belief.ground.alternatives import AllowedValues
from ruledsl.syntax.tree import TOLERANCE


class Alternatives(NamedTuple):
    """`allows` has [alternative, value] for each variable. `rest` is the probability unassigned."""

    variables: list[int]
    allows: list[Mask]
    probabilities: Floats
    rest: float

    def with_rest(self) -> Alternatives:
        """With one more alternative, which allows everything, for what is unassigned."""
        if not self.rest:
            return self
        allows = [np.vstack([allowed, np.ones_like(allowed[0])]) for allowed in self.allows]
        return Alternatives(self.variables, allows, np.append(self.probabilities, self.rest), 0)


def is_whole(case: GroundCase, variables: Ids) -> Mask:
    """Whether each source's fact is a distribution over its values alone."""
    owners, _, propositions = case.value_propositions(variables)
    labels = group([case.fact[variables]])[1]
    total = sums(owners, case.stated[propositions], len(variables))
    whole: Mask = (total > 1 - TOLERANCE) & (np.bincount(labels)[labels] == 1)
    return whole


def alternatives(case: GroundCase, variables: Ids) -> Iterator[Alternatives]:
    """Those of each fact on these sources, which must include all of its uncertain variables."""
    net = case.net
    for _, members in Grouping(case.fact[variables], 0, variables):
        stated = members.tolist()
        choices = [one for one in net.sources.alternatives(case.original(stated[0])) if one[0] > 0]
        atoms = (net.atoms.atom(case.original(variable)) for variable in stated)
        allows = [
            np.array([_allowed(case, variable, said.get(atom)) for _, said in choices], np.bool_)
            for variable, atom in zip(stated, atoms, strict=True)
        ]
        probabilities = np.array([probability for probability, _ in choices])
        rest = 1 - float(probabilities.sum())
        if not choices:
            allows = [np.ones((1, case.size[variable]), np.bool_) for variable in stated]
            probabilities, rest = np.ones(1), 0
        yield Alternatives(stated, allows, probabilities, rest * (rest > TOLERANCE))


def _allowed(case: GroundCase, variable: int, said: AllowedValues | None) -> list[bool]:
    values, net = case.constants(variable), case.net
    signature = net.program.signatures[net.atoms.name(case.original(variable))]
    others = not signature.closed or len(values) <= len(signature.values)
    if said is None:
        return [value is not None or others for value in values]
    if said.only is not None:
        return [value == said.only for value in values]
    return [others if value is None else value not in said.excluded for value in values]
