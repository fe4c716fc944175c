"""The examples of one conclusion, and leave-one-out counts of a clause's instances on them.

A fact is hidden from its own evidence, so a rule is judged as if each fact were new. A hit is an
instance that concludes a fact. A miss concludes a stated negative fact or, where there are too few
of those, anything that is not stated.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ruledsl.arrays.keys import distinct, run_starts
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.learning.relations.clauses import LINK, Groundings, PathClause, SideCondition
from ruledsl.learning.relations.facts import negatives_suffice
from ruledsl.learning.relations.graph import ANY, SOURCE
from ruledsl.learning.relations.walks import WalkFinder, all_distinct, spread
from ruledsl.match.relation import Relation
from ruledsl.syntax.tree import Atom, Literal

_MOST_EXAMPLES = 4000  # that the search looks at; the final counts are of all
_GAP_SAMPLE, _LEAST_MISSING = 2000, 0.05
_DENSE = 20  # above one in this many, the density among known subjects and objects is a finding


class Coverage(NamedTuple):
    """The examples that a clause concludes, its instances for each, and its misses."""

    examples: Ids
    counts: Floats
    misses: float

    @property
    def precision(self) -> float:
        return float(self.counts.sum() / (self.counts.sum() + self.misses))


class ClauseCounts(NamedTuple):
    """The instances that conclude each fact, the other instances, and the atoms they conclude."""

    hits: Ids
    misses: int
    wrong: int
    least_misses: float = 0
    """A floor on `misses` and `wrong`, for estimates."""

    @property
    def right(self) -> int:
        return int(np.count_nonzero(self.hits))


class LearningTarget:
    """`conclusion` has no arguments yet. `true` and `false` hold the arguments of its facts."""

    def __init__(
        self, walks: WalkFinder, conclusion: Literal, true: Relation, false: Relation
    ) -> None:
        self.walks, self.graph, self.conclusion = walks, walks.graph, conclusion
        self.name, self.arity, self._true = conclusion.atom.name, len(true.columns), true
        self.label = self.graph.label_of(self.name)
        self.yes_no = self.graph.program.signatures[self.name].yes_no
        self.facts = _ends(true)
        self.labelled = not self.yes_no or negatives_suffice(true.size, false.size)
        self.negatives = _ends(false)
        places, self.scale = spread(self.facts.shape[1], _MOST_EXAMPLES)
        self.examples = self.facts.take(places, axis=1)

    @property
    def size(self) -> int:
        return int(self.facts.shape[1])

    @cached_property
    def type_property(self) -> int:
        """The narrowest yes/no property that every example of one argument has, or ANY."""
        members = np.append(self.facts[0], self.negatives[0])
        fitting = (
            (len(one.members), feature)
            for feature, one in enumerate(self.graph.properties)
            if one.literal == Literal(Atom(one.literal.atom.name, (SOURCE,)))
            and one.literal.atom.name != self.name
            and self.graph.counts[members, feature].all()
        )
        return min(fitting, default=(0, ANY))[1]

    @cached_property
    def population(self) -> int:
        """The atoms that might have been facts: the denominator of the base rate."""
        objects = len(self.graph.facts.objects)
        if self.labelled:
            return self.size + int(self.negatives.shape[1])
        if self.arity == 1:
            typed = self.type_property != ANY
            return len(self.graph.properties[self.type_property].members) if typed else objects
        block = len(distinct(self.facts[0])) * len(distinct(self.facts[1]))
        return max(block, min(objects * (objects - 1), _DENSE * self.size))

    @property
    def atoms(self) -> int:
        """The atoms that count as true or false."""
        every = len(self.graph.facts.objects) ** 2
        return every if self.arity == 2 and not self.labelled else self.population

    def width(self, clause: PathClause) -> int:
        """The number of the clause's places."""
        return max(len(clause.steps) + 1, self.arity)

    def argument_at(self, place: int, width: int) -> int | None:
        """Which of the conclusion's arguments is at a place, if any is."""
        return 0 if place == 0 else 1 if self.arity == 2 and place == width - 1 else None

    def hits(self, clause: PathClause, facts: Ids | None = None) -> Groundings | None:
        """The instances that conclude the examples, or these facts. None if they are too many."""
        instances = self._concluding(clause, self.examples if facts is None else facts)
        return instances and self._passing(clause, instances, stated=True)

    def misses(self, clause: PathClause, count: int) -> Groundings | None:
        """About `count` of the other instances, or all if they are fewer."""
        if self.labelled:
            places, weight = spread(self.negatives.shape[1], count)
            instances = self._concluding(clause, self.negatives.take(places, axis=1))
            return instances and self._passing(
                clause, instances._replace(weight=weight), stated=False
            )
        if clause.steps:
            narrowed = any(one.place == 0 for one in clause.conditions)
            instances = self.walks.sample(
                clause.steps, count, self._pool(clause, 0) if narrowed else None
            )
        else:
            pools = [self._pool(clause, place).nonzero()[0] for place in range(self.arity)]
            shape = tuple(map(len, pools))
            ranks, weight = spread(int(np.prod(shape)), count)
            picks = np.unravel_index(ranks, np.maximum(shape, 1))
            nodes = np.array([pool[pick] for pool, pick in zip(pools, picks, strict=True)])
            instances = Groundings(nodes, ranks, weight).where(all_distinct(nodes))
        unstated = self._true.find(self.arguments(instances)) < 0
        return self._passing(clause, instances.where(unstated), stated=False)

    def coverage(self, clause: PathClause, sample: int) -> Coverage | None:
        """None if the clause has no hits, or too many."""
        hits = self.hits(clause)
        if hits is None or not hits.total:
            return None
        misses = self.misses(clause, sample)
        if misses is None:
            return None
        coverage = self.coverage_of(hits, misses)
        return coverage._replace(
            misses=max(coverage.misses, self._least_misses(clause) / self.scale)
        )

    def gaps(self, clause: PathClause) -> list[SideCondition]:
        """Conditions that an argument has no fact of the target, which hiding may make true."""
        return [
            one
            for one in clause.conditions
            if one.negated and one.place != LINK and self.arity == 2
            if (argument := self.argument_at(one.place, self.width(clause))) is not None
            if self.graph.properties[one.feature][2:] == (self.label ^ argument, ANY)
        ]

    def _least_misses(self, clause: PathClause) -> float:
        """The misses that gaps would bring if a few facts were missing, though none may be."""
        gaps = self.gaps(clause)
        misses = self.misses(clause.without(gaps), _GAP_SAMPLE) if gaps else None
        if misses is None:
            return 0.0
        facts = [self.graph.counts[misses.nodes[one.place], one.feature] for one in gaps]
        return misses.weight * int(np.count_nonzero(np.sum(facts, axis=0) == 1)) * _LEAST_MISSING

    def coverage_of(self, hits: Groundings, misses: Groundings) -> Coverage:
        firsts = run_starts(hits.examples).nonzero()[0]
        counts = np.diff(firsts, append=len(hits.examples)).astype(float)
        return Coverage(hits.examples[firsts], counts, self.rescaled(len(misses.examples), misses))

    def rescaled(self, count: Any, sample: Groundings) -> Any:
        """Sampled misses, in proportion to the examples. The sample may have overlooked one."""
        return ((count + 1) * sample.weight - 1) / self.scale

    def counted(self, clause: PathClause) -> ClauseCounts | None:
        """The exact counts on all the facts, or None if the instances are too many."""
        hits = self.hits(clause, self.facts)
        misses = self.misses(clause, self.walks.room)
        if hits is None or misses is None or misses.weight > 1:
            return None
        wrong = Relation(self.arguments(misses)).distinct().size
        return ClauseCounts(
            np.bincount(hits.examples, minlength=self.size),
            int(misses.total),
            wrong,
            self._least_misses(clause),
        )

    def arguments(self, instances: Groundings) -> tuple[Ids, ...]:
        return (instances.nodes[0], instances.nodes[-1])[: self.arity]

    def holds(self, condition: SideCondition, instances: Groundings, stated: bool) -> Mask:
        """Which instances pass. If their conclusions are `stated`, each is hidden from its own."""
        place, feature, negated = condition
        if place == LINK:
            return (self.graph.pairs(feature).find(self.arguments(instances)) < 0) ^ (not negated)
        counts = self.graph.counts[instances.nodes[place], feature]
        argument = self.argument_at(place, len(instances.nodes))
        if stated and argument is not None and self.arity == 2:
            supplied = self._supplied(
                argument, self.arguments(instances)[1 - argument], np.array([feature])
            )
            counts = counts - supplied[:, 0]
        flags: Mask = (counts > 0) != negated
        return flags

    def example_features(self, argument: int) -> Mask:
        """For each example, the properties that one argument has without it; at LINK, the links."""
        if argument == LINK:
            return self.graph.links(*self.examples)
        counts: Ids = self.graph.counts[self.examples[argument]]
        if self.arity == 1:
            return counts > 0
        return counts > self._supplied(
            argument, self.examples[1 - argument], np.arange(counts.shape[1])
        )

    def _supplied(self, argument: int, others: Ids, features: Ids) -> Mask:
        """For facts with these other arguments, the properties that they give to this argument."""
        labels, neighbours = self.graph.property_edges[:, features]
        fitting = (neighbours == ANY) | (neighbours == others[:, None])
        supplied: Mask = fitting & (labels == self.label ^ argument)
        return supplied

    def _concluding(self, clause: PathClause, ends: Ids) -> Groundings | None:
        if clause.steps:
            return self.walks.between(clause.steps, ends)
        fixed = np.array(clause.constants[: self.arity])[:, None]
        fitting = ((fixed == ANY) | (fixed == ends)).all(axis=0)
        return Groundings(ends, np.arange(ends.shape[1])).where(fitting)

    def _passing(self, clause: PathClause, instances: Groundings, stated: bool) -> Groundings:
        for condition in clause.conditions:
            instances = instances.where(self.holds(condition, instances, stated))
        return instances

    def _pool(self, clause: PathClause, place: int) -> Mask:
        """The nodes that pass the clause's conditions on a place."""
        if (constant := clause.constants[place]) != ANY:
            return np.bincount([constant], minlength=self.graph.size) > 0
        pool = np.ones(self.graph.size, np.bool_)
        for one in clause.conditions:
            if one.place == place:
                pool &= (self.graph.counts[:, one.feature] > 0) != one.negated
        return pool


def _ends(rows: Relation) -> Ids:
    """The arguments as a matrix. No rule over distinct objects concludes `R(a, a)`."""
    return np.array(rows.take(all_distinct(rows.columns)).columns, np.int32)
