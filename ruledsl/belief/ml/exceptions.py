"""Which instances override which, and the errors that the overriders reveal (eq. 16)."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from attrs import evolve, frozen

from ruledsl.arrays.keys import Index, expand_ranges, group
from ruledsl.arrays.ragged import Ragged, fold, joined
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.belief.ground.cells import ALWAYS
from ruledsl.belief.ground.instances import Instances
from ruledsl.belief.ml.ladders import Doubts
from ruledsl.limits import Limits
from ruledsl.match.overriding import overriding
from ruledsl.match.query import check_instances
from ruledsl.syntax.tree import Comparison

if TYPE_CHECKING:
    from ruledsl.belief.ground.net import Net


def overridden(instances: Instances, wanted: Mask, limits: Limits) -> tuple[Ids, Ids]:
    """The distinct (general, specific) pairs of wanted instances."""
    book = instances.book
    ground, others = book.overrides
    specifics, generals = [ground[0]], [ground[1]]
    total = 0
    for override in others:
        specific, general = (
            instances.of_rule(override.specific),
            instances.of_rule(override.general),
        )
        if specific and general and (specific[1].columns or wanted[specific[0]]):
            span = book.program.belief_rules[override.specific].span
            winners, losers = overriding(override, specific[1], general[1], limits, span)
            check_instances(total := total + len(winners), limits, span)
            specifics.append(winners + specific[0])
            generals.append(losers + general[0])
    pairs = joined(generals), joined(specifics)
    kept = (wanted[pairs[0]] & wanted[pairs[1]]).nonzero()[0]
    kept = kept[group([pairs[0][kept], pairs[1][kept]])[0]]
    return pairs[0][kept], pairs[1][kept]


@frozen(eq=False)
class Corrections:
    """The terms that overriders lessen, by instance; and by term, each overrider's `d`.

    A term's proposition is counted from its variable's first. An overrider is given by its `offset`
    from the overridden instance, in the list of the instances that conclude the variable.
    """

    terms: Ragged
    proposition: Ids
    chance: Floats
    errors: Ragged
    offset: Ids
    size: Floats
    spelt_out: Mask
    """The instances whose terms against their variable's other values are all listed here."""
    ladders: list[tuple[Ids, Floats]]
    """For each ladder, by rung: an instance's rank in all those lists, and q by proposition."""
    standing: Ids
    """[3, term]: its instance's ladder, or -1, and rung and rank."""

    def tiled(self, copies: int) -> Corrections:
        return evolve(
            self, terms=self.terms.tiled(copies), spelt_out=np.tile(self.spelt_out, copies)
        )

    def errors_of(self, terms: Ids, owners: Ids, support: Floats) -> Floats:
        """What each term loses. `owners` are the terms' instances' places in `support`."""
        places, errors = self.errors.gather(terms)
        own, sizes = support[owners], self.size[errors][:, None]
        theirs = support[owners[places] + self.offset[errors]]
        greatest = fold(np.maximum, places, sizes * (theirs > 0), len(terms))
        total = fold(np.add, places, sizes * np.minimum(theirs, own[places]), len(terms))
        lost: Floats = np.minimum(own * greatest, total)
        if not self.ladders:
            return lost
        ladder, rungs, ranks = self.standing[:, terms]
        chained, shifts = (ladder >= 0).nonzero()[0], owners - ranks
        first, labels = group([ladder[chained], shifts[chained] - shifts.min()])
        members = Ragged.of(labels, len(first), chained)
        for label, one in enumerate(chained[first].tolist()):
            (ranks, offers), on = self.ladders[ladder[one]], members[label]
            doubts = Doubts(rungs[on], own[on], self.proposition[terms[on]], self.chance[terms[on]])
            lost[on] = doubts.errors(offers, support[ranks + shifts[one]], greatest[on], total[on])
        return lost


def implied(place: Ids, chance: Floats, proposition: Ids) -> Floats:
    """q(h), for instances that give the value at `place` its `chance`."""
    own, unequal = proposition >> 1 == place, proposition & 1 == 1
    return np.where(own, np.where(unequal, 1 - chance, chance), chance * unequal)


def corrections(net: Net, place: Ids, chance: Floats) -> Corrections | None:
    general, specific = net.overriders.owners, net.overriders.items
    if not len(general) and not net.ladders:
        return None
    pairs, propositions = _doubted(net, general, specific, place, chance)
    r, s = general[pairs], specific[pairs]
    sizes = implied(place[r], chance[r], propositions) - implied(place[s], chance[s], propositions)

    # Overriders with the same conditions count once, with the least d; one not listed has d = 0.
    alike = _alike(net, general, specific)
    kept = (sizes > 0).nonzero()[0]
    first, labels = group([alike[pairs[kept]], propositions[kept]])
    least = fold(np.minimum, labels, sizes[kept, None], len(first), np.inf)[:, 0]
    whole = np.bincount(labels) == np.bincount(alike)[alike[pairs[kept[first]]]]
    kept, sizes = kept[first[whole]], least[whole]
    r, s, propositions = r[kept], s[kept], propositions[kept]

    spelt_out = np.zeros(len(place), np.bool_)
    spelt_out[r[propositions >> 1 != place[r]]] = True
    chained = joined([ladder.instances for ladder in net.ladders])
    spelt_out[chained] = True
    others, against = _against_others(net, spelt_out.nonzero()[0], place)
    owners = joined([r, others, chained, chained])
    all_propositions = joined([propositions, against, 2 * place[chained], 2 * place[chained] + 1])
    first, labels = group([owners, all_propositions])
    owners, all_propositions = owners[first], all_propositions[first]
    rank = np.empty(len(place), np.intp)
    rank[net.concluding.items] = np.arange(len(place))
    terms = Ragged.of(owners, len(place))
    chances = implied(place[owners], chance[owners], all_propositions)
    ladders, standing = [], np.full((3, len(owners) if net.ladders else 0), -1)
    for number, (instances, rungs) in enumerate(net.ladders):
        holders, own = terms.gather(instances)
        standing[0, own], standing[1:, own] = number, (rungs[holders], rank[owners[own]])
        offers = np.zeros((rungs[-1] + 1, all_propositions[own].max() + 1))
        np.maximum.at(offers, (rungs[holders], all_propositions[own]), chances[own])
        ladders.append((rank[instances[group([rungs])[0]]], offers))
    return Corrections(
        terms,
        all_propositions,
        chances,
        Ragged.of(labels[: len(r)], len(first)),
        rank[s] - rank[r],
        sizes,
        spelt_out,
        ladders,
        standing,
    )


def _against_others(net: Net, instances: Ids, place: Ids) -> tuple[Ids, Ids]:
    """Each instance with `V != w`, for each value w but its own."""
    widths = net.cells.width[net.head[instances]]
    if len(instances):
        span = net.program.belief_rules[net.rule[instances[widths.argmax()]]].span
        check_instances(int(widths.sum()), net.program.limits, span)
    owners, places = expand_ranges(np.zeros(len(widths), np.intp), widths)
    other = places != place[instances[owners]]
    return instances[owners[other]], 2 * places[other] + 1


def _doubted(net: Net, general: Ids, specific: Ids, place: Ids, chance: Floats) -> tuple[Ids, Ids]:
    """Each pair with each proposition to which the overrider may give less."""
    pairs = np.arange(len(general))
    found = [(pairs, 2 * place[general]), (pairs, 2 * place[general] + 1)]
    wide = ~net.cells.binary[net.head[general]]
    weaker = chance[specific] < chance[general]
    if len(apart := (wide & ~weaker & (place[specific] != place[general])).nonzero()[0]):
        found.append((apart, 2 * place[specific[apart]] + 1))
    if len(everywhere := (wide & weaker).nonzero()[0]):
        counts = net.cells.width[net.head[general[everywhere]]] - 1
        found.append(
            (everywhere.repeat(counts), _against_others(net, general[everywhere], place)[1])
        )
    return joined([part[0] for part in found]), joined([part[1] for part in found])


def _alike(net: Net, general: Ids, specific: Ids) -> Ids:
    """A label for each pair, shared by the overriders of one instance with the same conditions."""
    shared = (net.overriders.sizes[general] > 1).nonzero()[0]
    first, labels = group([specific[shared]])
    kinds = np.zeros(len(general), np.int32)
    kinds[shared] = _condition_sets(net, specific[shared][first])[labels]
    return group([general, kinds])[1]


def _condition_sets(net: Net, instances: Ids) -> Ids:
    """A label for each of the sorted instances, shared by those with the same ground conditions."""
    owners, propositions = net.conditions.gather(instances)
    real = propositions != ALWAYS
    closed_owners, closed = _closed_conditions(net, instances)
    owners = joined([owners[real], closed_owners])
    members = joined([propositions[real], closed + 2 * len(net.cells)])
    first = group([owners, members])[0]
    sets = Ragged.of(owners[first], len(instances), members[first])
    labels = np.zeros(len(instances), np.intp)
    for place in range(sets.sizes.max(initial=0)):
        longer = (sets.sizes > place).nonzero()[0]
        index = Index([labels[longer], sets.items[sets.starts[longer] + place]])
        labels[longer] = labels.max() + 1 + index.groups()[1]
    return labels


def _closed_conditions(net: Net, instances: Ids) -> tuple[Ids, Ids]:
    """The instances' conditions that matching tested: whose each is, and a number for it."""
    numbers: dict[tuple[object, ...], int] = {}
    owners, found = [], []
    by_rule = Ragged.of(net.rule[instances], len(net.program.belief_rules))
    for number in by_rule.sizes.nonzero()[0].tolist():
        for condition in net.program.belief_rules[number].conditions:
            name = None if isinstance(condition, Comparison) else condition.atom.name
            if (name is None or name in net.program.defined or name in net.instances.folded) and (
                own := net.instances.of_rule(number)
            ):
                bindings = own[1].take(instances[by_rule[number]] - own[0])
                rows = zip(*(ids.tolist() for ids in bindings.of(condition.terms)), strict=True)
                found += [
                    numbers.setdefault((name, condition.op, row), len(numbers)) for row in rows
                ]
                owners.append(by_rule[number])
    return joined(owners), np.array(found, np.int32)
