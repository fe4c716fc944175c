"""Forward matching: the variables that rules reach, and the bindings that reach them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import cast

import numpy as np

from ruledsl.arrays.types import Ids
from ruledsl.belief.ground.rulebook import Plan, Rulebook, View
from ruledsl.belief.ground.sources import VAGUE, Arguments, Evidence
from ruledsl.match.fixpoint import saturate
from ruledsl.match.patterns import Worlds, relation_for
from ruledsl.match.query import Bindings, check_instances
from ruledsl.match.relation import GrowingRelation, Relation
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import Atom

Inputs = Mapping[Atom, Sequence[Constant]]
"""The variables that a table's rows may give, each with the values that they give it."""


class Grounding:
    """Each relational name's variables: its sources first, then those that rules conclude.

    The conclusions of ground rules are taken as reached, so some bindings found may be dead.
    """

    def __init__(self, book: Rulebook, evidence: Evidence, world: Worlds, inputs: Inputs) -> None:
        self.book, self.evidence, self.world = book, evidence, world
        self.program, self.constants = evidence.program, book.constants
        keys = (key for plan in book.plans for key in plan.query.keys if isinstance(key, View))
        views = dict.fromkeys([*map(View, book.relational), *keys])
        given: dict[str, list[Atom]] = defaultdict(list)
        for atom in inputs:
            if atom.name in book.relational:
                given[atom.name].append(atom)
        self.fixed = {view: self._stated(view) for view in views}
        seeds = list(self._seeds(given, inputs))
        concluded = self.program.concluded.intersection(book.relational)
        for name in concluded:
            book.domains.number(self.program.signatures[name])

        # From here on no constant is new, so their number can be the radix of every key.
        self.growing: dict[Hashable, GrowingRelation] = {}
        self.narrower: dict[str, list[View]] = defaultdict(list)
        for view in views:
            if view.name in concluded or view.name in given:
                self._let_grow(view)
        for name, rows, own in seeds:
            self._add(name, rows, own)

    def _stated(self, view: View) -> Relation:
        stated = self.evidence.stated(view.name)
        if view.op is None:
            return stated.arguments
        if view.value is None:
            return self.evidence.possible(view.name)
        bound = self.constants.ids([view.value])
        if stated.all_true and self.constants.test(np.zeros(1, int), view.op, bound)[0]:
            return stated.arguments
        passing = self.constants.test(stated.values, view.op, bound)
        possible = np.where(passing, stated.chances > 0, stated.chances < 1)
        possible |= stated.values == VAGUE
        return stated.arguments if possible.all() else stated.arguments.take(possible)

    def _seeds(
        self, given: Mapping[str, list[Atom]], inputs: Inputs
    ) -> Iterator[tuple[str, Relation, bool]]:
        """(*arguments, value) rows for the inputs, and for what ground rules conclude."""
        for name, atoms in given.items():
            rows = [(*cast(Arguments, a.args), value) for a in atoms for value in inputs[a]]
            yield name, self.evidence.relation(name, rows, extra=1), True
        atoms_concluded, _, values = self.book.ground.conclusions
        for name, numbers in self.book.related.items():
            known = Relation((np.array(list(numbers.values())),))
            places = known.find([atoms_concluded])
            arguments = self.evidence.relation(name, numbers).take(places[places >= 0])
            if arguments.size:
                yield name, Relation((*arguments.columns, values[places >= 0])), False

    def _let_grow(self, view: View) -> None:
        stated, whole = self.fixed[view], View(view.name)
        if view != whole and stated is self.fixed[whole]:
            self.growing[view] = self.growing[whole]
            return
        self.growing[view] = rows = GrowingRelation([len(self.constants)] * len(stated.columns))
        rows.add(stated.columns, stated.size)
        if view != whole:
            self.narrower[view.name].append(view)

    def _add(self, name: str, rows: Relation, sources_too: bool) -> Ids:
        """Takes in (*arguments, value) rows, and gives their variables' numbers."""
        whole = self.growing[View(name)]
        start = whole.size
        numbers = whole.add(rows.columns[:-1], rows.size)
        for view in self.narrower.get(name, ()):
            news = Relation(rows.columns[:-1], rows.size) if sources_too else whole.rows(start)
            if view.value is None:
                news = self._valued(name, news, rows, numbers, sources_too)
            self.growing[view].add(news.columns, news.size)
        return numbers

    def _valued(
        self, name: str, news: Relation, rows: Relation, numbers: Ids, sources_too: bool
    ) -> Relation:
        signature = self.program.signatures[name]
        if not signature.closed or name not in self.program.concluded:
            return rows.take(sources_too | (numbers >= self.evidence.stated(name).arguments.size))
        check_instances(news.size * len(signature.values), self.program.limits, signature.span)
        own, places = np.divmod(np.arange(news.size * len(signature.values)), len(signature.values))
        return Relation((*news.take(own).columns, self.constants.ids(signature.values)[places]))

    def _read(self, key: Hashable) -> Relation:
        return self.fixed[key] if isinstance(key, View) else relation_for(self.world, key)

    def matches(self) -> Iterator[tuple[Plan, Bindings, Ids]]:
        """Every instance of a rule with logical variables, once, and its conclusion's number."""
        plans = self.book.plans
        views: dict[str, list[View]] = defaultdict(list)
        for view in self.fixed:
            views[view.name].append(view)
        feeds = [views[plan.rule.conclusion.atom.name] for plan in plans]
        for place, bindings in saturate([p.query for p in plans], self.growing, self._read, feeds):
            if bindings.size:
                plan = plans[place]
                rows = Relation(tuple([bindings.slot(slot) for slot in plan.head]), bindings.size)
                yield plan, bindings, self._add(plan.rule.conclusion.atom.name, rows, False)

    def variables(self, name: str) -> Relation:
        """The arguments of the name's variables, once `matches` is exhausted."""
        view = View(name)
        return self.growing[view].rows() if view in self.growing else self.fixed[view]
