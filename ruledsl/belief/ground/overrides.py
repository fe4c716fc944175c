"""Specificity among ground instances: which of them override which."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from attrs import frozen

from ruledsl.arrays.keys import group
from ruledsl.arrays.ragged import Ragged, joined
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.belief.ground.net import Net
from ruledsl.belief.ground.rulebook import join_overrides
from ruledsl.match.query import Bindings


class ChainInstances(NamedTuple):
    """A threshold chain's instances by ascending rank. Each overrides all of lower rank.

    Support never grows with the rank.
    """

    instances: Ids
    ranks: Ids


@frozen(eq=False, repr=False)
class InstanceOverrides:
    """`overriders` is by instance. It leaves out the pairs within a chain, which are too many."""

    overriders: Ragged
    chains: Sequence[ChainInstances]

    def of(self, instance: int) -> Ids:
        """All the instances that override one."""
        overriders = [self.overriders[instance]]
        for instances, ranks in self.chains:
            overriders += (instances[ranks > rank] for rank in ranks[instances == instance])
        return np.sort(joined(overriders))

    def overridden(self, asked: Ids, support: Floats) -> Mask:
        """Whether an instance with support overrides each of those asked about."""
        owners, overriders = self.overriders.gather(asked)
        overridden: Mask = np.bincount(owners, support[overriders] > 0, len(asked)) > 0
        for instances, ranks in self.chains:
            top = ranks[support[instances] > 0].max(initial=0)
            overridden |= np.isin(asked, instances[ranks < top])
        return overridden


def find_overrides(net: Net) -> InstanceOverrides:
    """The overrides among the instances that no fact refutes."""
    general, specific = _pairs(net, ~net.refuted)
    return InstanceOverrides(Ragged.of(general, len(net.conclusion), specific), list(_chains(net)))


def _pairs(net: Net, wanted: Mask) -> tuple[Ids, Ids]:
    """The distinct (general, specific) pairs of wanted instances."""

    def instances_of(rule: int) -> tuple[int, Bindings] | None:
        block = net.instances.of_rule(rule)
        return block if block and (block[1].columns or wanted[block[0]]) else None

    rows, of_queries = net.rulebook.find_overrides()
    matched = join_overrides(net.program, of_queries, instances_of, net.constants)
    specific, general = np.concatenate([rows, matched], axis=1)
    kept = (wanted[general] & wanted[specific]).nonzero()[0]
    kept = kept[group([general[kept], specific[kept]])[0]]
    return general[kept], specific[kept]


def _chains(net: Net) -> Iterator[ChainInstances]:
    for chain in net.rulebook.chains:
        instances = net.rulebook.ground.numbers.searchsorted([n for rules in chain for n in rules])
        ranks = np.arange(len(chain)).repeat(list(map(len, chain)))
        if (kept := ~net.refuted[instances]).any():
            yield ChainInstances(instances[kept], group([ranks[kept]])[1])
