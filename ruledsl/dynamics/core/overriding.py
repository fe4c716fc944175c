"""Which instances override which, for all the rules and worlds of a batch at once."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ruledsl.arrays.keys import Index
from ruledsl.arrays.types import EMPTY, Ids
from ruledsl.dynamics.core.templates import Bound, Matches, Templates, Terms
from ruledsl.dynamics.core.vocabulary import Vocabulary
from ruledsl.program.specificity import Override
from ruledsl.syntax.tree import Literal, Var


class Overriding:
    """Every override of a program, joined to the instances in one pass."""

    def __init__(
        self, found: Sequence[Override], variables: Sequence[Sequence[Var]], vocabulary: Vocabulary
    ) -> None:
        constants = vocabulary.constants
        found = sorted(found, key=lambda override: override.specific)
        spoken: list[list[Literal]] = [[] for _ in variables]
        for override in found:
            spoken[override.specific].append(Literal(override.atom))
        self._atoms = Templates(zip(spoken, variables, strict=True), vocabulary.atoms)

        # A general rule with many exceptions is indexed once for each set of replaced variables.
        keys = [(o.general, tuple(o.substitution)) for o in found]
        views = {key: number for number, key in enumerate(dict.fromkeys(keys))}
        self._views = np.array([views[key] for key in keys], np.int32)
        self._general = Index([np.array([rule for rule, _ in views], np.int32)])
        self._own = Terms([(replaced, variables[rule]) for rule, replaced in views], constants)
        images = [(tuple(o.substitution.values()), variables[o.specific]) for o in found]
        self._images = Terms(images, constants)

        backs = [(k, o, back) for k, o in enumerate(found) for back in o.unless]
        self._backs = Index([np.array([k for k, _, _ in backs], np.int32)])
        lefts = [([left for left, _ in back], variables[o.specific]) for _, o, back in backs]
        rights = [([right for _, right in back], variables[o.general]) for _, o, back in backs]
        self._back_own, self._back_images = Terms(lefts, constants), Terms(rights, constants)

    def pairs(self, matches: Matches, instance: Ids, atom: Ids) -> tuple[Ids, Ids]:
        """Pairs of effects on one variable, where the first's instance overrides the second's."""
        spoken = self._atoms.bind(matches)
        if not len(spoken.row):
            return EMPTY, EMPTY
        effect, view = self._general.join([matches.rule[instance]])
        world, own = (
            matches.world[instance[effect]],
            self._own.bind(view, matches, instance[effect]),
        )
        index = Index([world, view, atom[effect], *(column + 1 for column in own)])
        images = self._images.bind(spoken.row, matches, spoken.instance)
        probe = matches.world[spoken.instance], self._views[spoken.row], spoken.atom
        winners, losers = index.join([*probe, *(column + 1 for column in images)])
        general = effect[losers]
        strict = ~self._mutual(matches, spoken, winners, instance[general])
        winners, general = winners[strict], general[strict]
        pair, specific = Index([instance, atom]).join([spoken.instance[winners], atom[general]])
        return specific, general[pair]

    def _mutual(self, matches: Matches, spoken: Bound, winners: Ids, losers: Ids) -> Ids:
        """Where the general instance covers the specific one too."""
        pair, back = self._backs.join([spoken.row[winners]])
        own = self._back_own.bind(back, matches, spoken.instance[winners[pair]])
        agree = np.ones(len(pair), np.bool_)
        for left, right in zip(
            own, self._back_images.bind(back, matches, losers[pair]), strict=True
        ):
            agree &= left == right
        return np.bincount(pair[agree], minlength=len(winners)) > 0
