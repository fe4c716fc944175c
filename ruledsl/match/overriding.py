"""Which instances override which: a join on what was worked out for their rules."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ruledsl.arrays.keys import Index, expand_ranges
from ruledsl.arrays.types import EMPTY, Ids, Mask
from ruledsl.limits import Limits
from ruledsl.match.constants import Constants
from ruledsl.match.instances import Matches, TermTable
from ruledsl.match.query import check_instances
from ruledsl.program.specificity import Override
from ruledsl.syntax.tree import Rule, Var


class OverrideJoin:
    """Joins instances on the overrides of their rules, for all rules and worlds in one pass.

    `variables` has each rule's logical variables, in the order of the instances' bindings.
    """

    def __init__(
        self,
        overrides: Sequence[Override],
        rules: Sequence[Rule],
        variables: Sequence[Sequence[Var]],
        constants: Constants,
    ) -> None:
        self._overrides, self._rules = overrides, rules
        self._by_specific = Index([np.array([one.specific for one in overrides], np.int32)])
        images = [(tuple(one.substitution.values()), variables[one.specific]) for one in overrides]
        self._images = TermTable(images, constants)

        # A general rule with many exceptions is indexed once for each set of replaced variables.
        keys = [(one.general, tuple(one.substitution)) for one in overrides]
        numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
        self._key = np.array([numbers[key] for key in keys], np.int32)
        self._by_general = Index([np.array([rule for rule, _ in numbers], np.int32)])
        self._replaced = TermTable([(terms, variables[rule]) for rule, terms in numbers], constants)

        unless = [(k, one, pairs) for k, one in enumerate(overrides) for pairs in one.unless]
        self._unless = Index([np.array([k for k, _, _ in unless], np.int32)])
        lefts = [([a for a, _ in pairs], variables[one.specific]) for _, one, pairs in unless]
        rights = [([b for _, b in pairs], variables[one.general]) for _, one, pairs in unless]
        self._lefts, self._rights = TermTable(lefts, constants), TermTable(rights, constants)

    def pairs(self, matches: Matches, limits: Limits) -> tuple[Ids, Ids, Ids]:
        """An override, a specific instance, and a general one that it overrides in its world."""
        if not self._overrides:
            return EMPTY, EMPTY, EMPTY
        specific, override = self._by_specific.join([matches.rule])
        if not len(specific):
            return EMPTY, EMPTY, EMPTY
        general, key = self._by_general.join([matches.rule])
        # Adding 1 lifts the padding to 0, as an index needs.
        replaced = [column + 1 for column in self._replaced.bind(key, matches, general)]
        images = [column + 1 for column in self._images.bind(override, matches, specific)]
        index = Index([matches.world[general], key, *replaced])
        starts, counts = index.ranges([matches.world[specific], self._key[override], *images])
        busiest = self._rules[self._overrides[override[counts.argmax()]].specific]
        check_instances(int(counts.sum()), limits, busiest.span)
        rows, places = expand_ranges(starts, counts)
        override, specific, general = override[rows], specific[rows], general[index.order[places]]
        strict = ~self._mutual(matches, override, specific, general)
        return override[strict], specific[strict], general[strict]

    def _mutual(self, matches: Matches, override: Ids, specific: Ids, general: Ids) -> Mask:
        """Where the general instance covers the specific one too."""
        pair, entry = self._unless.join([override])
        lefts = self._lefts.bind(entry, matches, specific[pair])
        rights = self._rights.bind(entry, matches, general[pair])
        equal = np.ones(len(pair), np.bool_)
        for left, right in zip(lefts, rights, strict=True):
            equal &= left == right
        return np.bincount(pair[equal], minlength=len(override)) > 0
