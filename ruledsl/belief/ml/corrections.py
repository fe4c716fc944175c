"""The override correction (eq. 16): the error that an exception reveals in a general rule's term.

An instance with support L offers the term q * L for a proposition. An overrider that gives that
proposition a q smaller by d takes up to d * L off it, and at most d times its own ceiling U.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from attrs import evolve, frozen

from ruledsl.arrays.keys import Index, expand_ranges, group, select
from ruledsl.arrays.ragged import Ragged, fold, joined, slices
from ruledsl.arrays.types import EMPTY, Floats, Ids, Mask
from ruledsl.belief.ground.net import Net
from ruledsl.belief.ground.overrides import InstanceOverrides
from ruledsl.belief.ground.propositions import ALWAYS
from ruledsl.match.query import check_instances
from ruledsl.syntax.tree import TOLERANCE, Comparison

_PAIRS_AT_ONCE = 1 << 18
_ROUNDING = 1e-14


class ChainTerms(NamedTuple):
    """The terms of one threshold chain: their instances' rank and L, their proposition, and q.

    Running minima over the ranks give their errors, so the pairs are never listed.
    """

    ranks: Ids
    support: Floats
    propositions: Ids
    chances: Floats

    def errors(self, offers: Floats, ceiling: Floats, greatest: Floats, total: Floats) -> Floats:
        """What the terms lose, given the `greatest` d and the `total` of their other overriders.

        `offers[rank, proposition]` is a rank's greatest q, and `ceiling[rank, row]` its U.
        """
        top = int(np.flatnonzero(ceiling.any(axis=1)).max(initial=self.ranks.max())) + 1
        bottom = int(self.ranks.min())
        if bottom:
            above_bottom = self._replace(ranks=self.ranks - bottom)
            return above_bottom.errors(offers[bottom:top], ceiling[bottom:top], greatest, total)
        offers, ceiling = offers[:top], ceiling[:top]
        counts = ceiling > 0
        least = np.ones((len(offers) + 1, offers.shape[1], ceiling.shape[1]))
        np.copyto(least[:-1], offers[:, :, None], where=counts[:, None])
        np.minimum.accumulate(least[::-1], out=least[::-1])
        above = np.maximum(self.chances[:, None] - least[self.ranks + 1, self.propositions], 0)
        lost: Floats = self.support * np.maximum(greatest, above)
        # Where the tested variable is certain, the greatest d alone makes the sum large enough.
        enough = total + above * ceiling.min(axis=0, where=counts, initial=1) + _ROUNDING
        if len(rows := (lost > enough).any(axis=0).nonzero()[0]):
            sums = total[:, rows] + self._sums(offers, self.support[:, rows], ceiling[:, rows])
            lost[:, rows] = np.minimum(lost[:, rows], sums)
        return lost

    def _sums(self, offers: Floats, support: Floats, ceiling: Floats) -> Floats:
        """For each term, the sum of d * min(U, L) over the ranks above it."""
        sums = np.empty((len(self.ranks), support.shape[1]))
        by_proposition, step = offers.T.copy(), _PAIRS_AT_ONCE // ceiling.size + 1
        for terms in slices(0, len(sums), step):
            lowest = int(self.ranks[terms].min())
            sizes = self.chances[terms, None] - by_proposition[self.propositions[terms], lowest:]
            sizes *= (sizes > 0) & (np.arange(lowest, len(offers)) > self.ranks[terms, None])
            shares = np.minimum(ceiling[lowest:], support[terms, None])
            sums[terms] = np.einsum("ts,tsr->tr", sizes, shares)
        return sums


@frozen(eq=False, repr=False)
class Corrections:
    """The terms that overriders lessen, by instance, and each overrider's d (`size`), by term.

    A term's proposition is counted from its variable's first. An overrider is given by its `offset`
    from the overridden instance, in the list of the instances that conclude the variable.
    """

    terms: Ragged
    proposition: Ids
    chance: Floats
    errors: Ragged
    offset: Ids
    size: Floats
    listed_in_full: Mask
    """The instances whose terms against their variable's other values are all listed here."""
    chains: list[tuple[Ids, Floats]]
    """For each chain, by rank: an instance's place in `net.positions`, and each q."""
    in_chain: Ids
    """For each term, its instance's chain (or -1), rank and position, as [3, term]."""
    kind: Ids
    """By instance, a label shared within a chain by value, side and certainty; or else -1."""
    rank: Ids
    """By instance, its rank in its chain. It is 0 if others have that rank too."""

    def tiled(self, copies: int) -> Corrections:
        return evolve(
            self,
            terms=self.terms.tiled(copies),
            listed_in_full=np.tile(self.listed_in_full, copies),
        )

    def dominated(self, instances: Ids, owners: Ids, support: Floats, ceiling: Floats) -> Ids:
        """The places of the instances whose every term is at most that of another of their kind.

        Where all conditions are certain, an overridden term is the least q among its instance and
        the overriders. So in a chain, only the highest of a kind that holds in every row matters.
        """
        totals = np.einsum("ir->i", support)
        squares = np.einsum("ir,ir->i", ceiling, ceiling)
        if (totals != squares).any() or (totals != np.einsum("ir->i", ceiling)).any():
            return EMPTY
        originals = instances % len(self.kind)
        places = ((totals == support.shape[1]) & (self.kind[originals] >= 0)).nonzero()[0]
        first, labels = group([owners[places], self.kind[originals[places]]])
        ranks, highest = self.rank[originals[places]], np.zeros(len(first), np.int32)
        np.maximum.at(highest, labels, ranks)
        return select(places, (ranks > 0) & (ranks < highest[labels]))

    def errors_of(self, terms: Ids, owners: Ids, support: Floats, ceiling: Floats) -> Floats:
        """What each term loses. `owners` are the terms' instances' places in the two arrays."""
        places, errors = self.errors.gather(terms)
        general, sizes = support[owners], self.size[errors][:, None]
        overriding = ceiling[owners[places] + self.offset[errors]]
        greatest = fold(np.maximum, places, sizes * (overriding > 0), len(terms))
        total = fold(np.add, places, sizes * np.minimum(overriding, general[places]), len(terms))
        lost: Floats = np.minimum(general * greatest, total)
        if not self.chains:
            return lost
        chain, ranks, positions = self.in_chain[:, terms]
        chained, shifts = (chain >= 0).nonzero()[0], owners - positions
        first, labels = group([chain[chained], shifts[chained] - shifts.min()])
        members = Ragged.of(labels, len(first), chained)
        for label, one in enumerate(chained[first].tolist()):
            (positions, offers), chosen = self.chains[chain[one]], members[label]
            chain_terms = ChainTerms(
                ranks[chosen],
                general[chosen],
                self.proposition[terms[chosen]],
                self.chance[terms[chosen]],
            )
            lost[chosen] = chain_terms.errors(
                offers, ceiling[positions + shifts[one]], greatest[chosen], total[chosen]
            )
        return lost


def implied(place: Ids, chance: Floats, proposition: Ids) -> Floats:
    """The q of each proposition, for instances that give the value at `place` its `chance`."""
    same, unequal = proposition >> 1 == place, proposition & 1 == 1
    return np.where(same, np.where(unequal, 1 - chance, chance), chance * unequal)


def corrections(
    net: Net, overrides: InstanceOverrides, place: Ids, chance: Floats, side: Ids
) -> Corrections | None:
    general, specific = overrides.overriders.owners, overrides.overriders.items
    if not len(general) and not overrides.chains:
        return None
    pairs, propositions = _lessened(net, general, specific, place, chance)
    r, s = general[pairs], specific[pairs]
    sizes = implied(place[r], chance[r], propositions) - implied(place[s], chance[s], propositions)

    # Overriders with the same conditions count once, with the least d; one not listed has d = 0.
    alike = _same_conditions(net, overrides, general, specific)
    kept = (sizes > 0).nonzero()[0]
    first, labels = group([alike[pairs[kept]], propositions[kept]])
    least = fold(np.minimum, labels, sizes[kept, None], len(first), np.inf)[:, 0]
    whole = np.bincount(labels) == np.bincount(alike)[alike[pairs[kept[first]]]]
    kept, sizes = kept[first[whole]], least[whole]
    r, s, propositions = r[kept], s[kept], propositions[kept]

    listed_in_full = np.zeros(len(place), np.bool_)
    listed_in_full[r[propositions >> 1 != place[r]]] = True
    chained = joined([chain.instances for chain in overrides.chains])
    listed_in_full[chained] = True
    others, against = _against_others(net, listed_in_full.nonzero()[0], place)
    owners = joined([r, others, chained, chained])
    all_propositions = joined([propositions, against, 2 * place[chained], 2 * place[chained] + 1])
    first, labels = group([owners, all_propositions])
    owners, all_propositions = owners[first], all_propositions[first]
    position = net.positions
    terms = Ragged.of(owners, len(place))
    chances = implied(place[owners], chance[owners], all_propositions)
    chains, in_chain = [], np.full((3, len(owners) if overrides.chains else 0), -1)
    for number, (instances, ranks) in enumerate(overrides.chains):
        holders, their_terms = terms.gather(instances)
        in_chain[0, their_terms], in_chain[1:, their_terms] = (
            number,
            (ranks[holders], position[owners[their_terms]]),
        )
        offers = np.zeros((ranks[-1] + 1, all_propositions[their_terms].max() + 1))
        np.maximum.at(offers, (ranks[holders], all_propositions[their_terms]), chances[their_terms])
        chains.append((position[instances[group([ranks])[0]]], offers))
    return Corrections(
        terms,
        all_propositions,
        chances,
        Ragged.of(labels[: len(r)], len(first)),
        position[s] - position[r],
        sizes,
        listed_in_full,
        chains,
        in_chain,
        *_kinds(overrides, place, chance, side),
    )


def _kinds(overrides: InstanceOverrides, place: Ids, chance: Floats, side: Ids) -> tuple[Ids, Ids]:
    """`Corrections.kind` and `rank`. Both are empty if there are no chains."""
    kind, rank = np.full((2, len(place) if overrides.chains else 0), -1, np.int32)
    count = 0
    for instances, ranks in overrides.chains:
        sure = (chance[instances] >= 1 - TOLERANCE) + 2 * (chance[instances] <= TOLERANCE)
        first, labels = group([place[instances], side[instances] + 1, sure])
        kind[instances], count = count + labels, count + len(first)
        rank[instances] = (ranks + 1) * (np.bincount(ranks)[ranks] == 1)
    return kind, rank


def _against_others(net: Net, instances: Ids, place: Ids) -> tuple[Ids, Ids]:
    """Pairs each instance with `V != w`, for each value w that it does not conclude."""
    widths = net.indicators.width[net.head[instances]]
    if len(instances):
        span = net.program.belief_rules[net.rule[instances[widths.argmax()]]].span
        check_instances(int(widths.sum()), net.program.limits, span)
    owners, places = expand_ranges(np.zeros(len(widths), np.intp), widths)
    other = places != place[instances[owners]]
    return instances[owners[other]], 2 * places[other] + 1


def _lessened(net: Net, general: Ids, specific: Ids, place: Ids, chance: Floats) -> tuple[Ids, Ids]:
    """Pairs each override with each proposition to which the overrider may give a smaller q."""
    pairs = np.arange(len(general))
    parts = [(pairs, 2 * place[general]), (pairs, 2 * place[general] + 1)]
    wide = ~net.indicators.binary[net.head[general]]
    weaker = chance[specific] < chance[general]
    if len(apart := (wide & ~weaker & (place[specific] != place[general])).nonzero()[0]):
        parts.append((apart, 2 * place[specific[apart]] + 1))
    if len(everywhere := (wide & weaker).nonzero()[0]):
        counts = net.indicators.width[net.head[general[everywhere]]] - 1
        parts.append(
            (everywhere.repeat(counts), _against_others(net, general[everywhere], place)[1])
        )
    return joined([part[0] for part in parts]), joined([part[1] for part in parts])


def _same_conditions(net: Net, overrides: InstanceOverrides, general: Ids, specific: Ids) -> Ids:
    """A label for each pair, shared by the overriders of one instance with the same conditions."""
    shared = (overrides.overriders.sizes[general] > 1).nonzero()[0]
    first, labels = group([specific[shared]])
    kinds = np.zeros(len(general), np.int32)
    kinds[shared] = _condition_sets(net, specific[shared][first])[labels]
    return group([general, kinds])[1]


def _condition_sets(net: Net, instances: Ids) -> Ids:
    """A label for each of the sorted instances, shared by those with the same ground conditions."""
    owners, propositions = net.conditions.gather(instances)
    real = propositions != ALWAYS
    closed_owners, closed = _matched_conditions(net, instances)
    owners = joined([owners[real], closed_owners])
    members = joined([propositions[real], closed + 2 * len(net.indicators)])
    first = group([owners, members])[0]
    sets = Ragged.of(owners[first], len(instances), members[first])
    labels = np.zeros(len(instances), np.intp)
    for place in range(sets.sizes.max(initial=0)):
        longer = (sets.sizes > place).nonzero()[0]
        index = Index([labels[longer], sets.items[sets.starts[longer] + place]])
        labels[longer] = labels.max() + 1 + index.groups()[1]
    return labels


def _matched_conditions(net: Net, instances: Ids) -> tuple[Ids, Ids]:
    """The conditions that matching tested: each one's instance, and a number for it."""
    numbers: dict[tuple[object, ...], int] = {}
    owners, labels = [], []
    by_rule = Ragged.of(net.rule[instances], len(net.program.belief_rules))
    for number in by_rule.sizes.nonzero()[0].tolist():
        for condition in net.program.belief_rules[number].conditions:
            name = None if isinstance(condition, Comparison) else condition.atom.name
            if (name is None or name in net.program.defined or name in net.instances.folded) and (
                matched := net.instances.of_rule(number)
            ):
                bindings = matched[1].take(instances[by_rule[number]] - matched[0])
                rows = zip(*(ids.tolist() for ids in bindings.of(condition.terms)), strict=True)
                test = condition.shape if isinstance(condition, Comparison) else condition.op
                labels += [numbers.setdefault((name, test, row), len(numbers)) for row in rows]
                owners.append(by_rule[number])
    return joined(owners), np.array(labels, np.int32)
