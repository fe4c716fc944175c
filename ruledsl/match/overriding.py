"""Which instances override which: a join on what was worked out for their rules."""

from __future__ import annotations

import numpy as np

from ruledsl.arrays.keys import expand_ranges
from ruledsl.arrays.types import Ids
from ruledsl.limits import Limits
from ruledsl.match.query import WORLD, Bindings, Slot, check_instances
from ruledsl.program.specificity import Override
from ruledsl.syntax.diagnostics import NOWHERE, Span


def overriding(
    override: Override, specific: Bindings, general: Bindings, limits: Limits, span: Span = NOWHERE
) -> tuple[Ids, Ids]:
    """The rows of each specific instance and of a general one that it overrides in its world."""
    own: list[Slot] = [variable.name for variable in override.substitution]
    probe = list(specific.of(override.substitution.values()))
    if WORLD in specific.columns or not own:
        own.append(WORLD if WORLD in general.columns else 0)
        probe.append(specific.slot(WORLD if WORLD in specific.columns else 0))
    index = general.index(tuple(own))
    starts, counts = index.ranges(probe)
    check_instances(int(counts.sum()), limits, span)
    winners, places = expand_ranges(starts, counts)
    losers = index.order[places]
    for equalities in override.unless:
        differ = np.zeros(len(winners), np.bool_)
        for own_term, other in equalities:
            differ |= specific[own_term][winners] != general[other][losers]
        winners, losers = winners[differ], losers[differ]
    return winners, losers
