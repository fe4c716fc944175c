"""An order of choices in which the diagrams of some conjunctions stay small."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from ruledsl.arrays.keys import group
from ruledsl.arrays.ragged import Grouping
from ruledsl.arrays.types import Ids


def arrange(count: int, conjunction: Ids, vertex: Ids) -> list[int]:
    """The vertices under `count`: each shared one first, then the parts that it joins, one by one.

    Each conjunction has the vertices beside it. Those from `count` up only link the others.
    """
    first, _ = group([conjunction, vertex])
    conjunction, vertex = conjunction[first], vertex[first]
    linking = np.bincount(conjunction)[conjunction] > 1
    memberships = sorted(
        Grouping(vertex[linking], 0, conjunction[linking]), key=lambda own: (len(own[1]), -own[0])
    )
    # An elimination tree: the least shared vertices go first, and so end up as its leaves.
    above: dict[int, int] = {}
    children: dict[int, list[int]] = defaultdict(list)
    latest: dict[int, int] = {}
    for own, conjunctions in memberships:
        for number in conjunctions.tolist():
            top, latest[number] = latest.get(number, own), own
            while top != own and top in above:
                above[top], top = own, above[top]
            if top != own:
                above[top] = own
                children[own].append(top)
    pending = sorted({*range(count), *children}.difference(above), reverse=True)
    order = []
    while pending:
        order.append(own := pending.pop())
        pending += sorted(children.get(own, ()), reverse=True)
    return [own for own in order if own < count]
