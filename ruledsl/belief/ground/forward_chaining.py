"""Semi-naive forward chaining: the atoms that the facts reach, and the rule instances on them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import cast

import numpy as np

from ruledsl.arrays.types import Ids
from ruledsl.belief.ground.facts import COMPOUND, FactBase
from ruledsl.belief.ground.propositions import Arguments
from ruledsl.belief.ground.rulebook import RelationView, Rulebook, RuleQuery
from ruledsl.match.fixpoint import saturate
from ruledsl.match.matcher import Matcher
from ruledsl.match.patterns import relation_for
from ruledsl.match.query import OBJECTS, Bindings, ConjunctiveQuery, check_instances
from ruledsl.match.relation import GrowingRelation, Relation
from ruledsl.program.model import Program
from ruledsl.syntax.constants import TRUE, Constant
from ruledsl.syntax.tree import Atom, Var

Inputs = Mapping[Atom, Sequence[Constant]]
"""The variables that a table's rows may give, each with the values that they give it."""


def datalog_closure(program: Program, rulebook: Rulebook) -> ForwardChaining | None:
    """The least fixed point, if the program is plain Datalog, and otherwise None.

    With certain rules and facts only, whatever is reached is true, so no net is needed.
    """
    if len(rulebook.queries) < len(program.belief_rules) or (rulebook.probabilities < 1).any():
        return None
    if program.combine or program.unchained:
        return None
    for query in rulebook.queries:
        conclusion = query.rule.conclusion
        for literal in (conclusion, *query.literals):
            positive = literal.value == TRUE and program.signatures[literal.atom.name].yes_no
            concluded = literal.atom.name in program.concluded
            if not positive and (concluded or isinstance(literal.value, Var)):
                return None
    chaining = ForwardChaining(program, rulebook, {}, heads_only=True)
    facts = chaining.facts
    if facts.compound or any(map(facts.uncertain_at, rulebook.relational)):
        return None
    if not all(facts.stated(name).all_true for name in program.concluded):
        return None
    instances: dict[int, int] = defaultdict(int)
    for query, bindings, _ in chaining.matches():
        # No instance is stored, so a rule may have many as long as they conclude few atoms.
        instances[query.number] += bindings.size
        atoms = chaining.growing[RelationView(query.rule.conclusion.atom.name)].size
        check_instances(min(instances[query.number], atoms), program.limits, query.rule.span)
    return chaining


class ForwardChaining:
    """Finds each relational name's variables: its sources first, then those that rules conclude.

    The conclusions of ground rules are taken as reached, so some instances found may be dead.
    With `heads_only`, the logical variables that a conclusion lacks are projected away.
    """

    def __init__(
        self, program: Program, rulebook: Rulebook, inputs: Inputs, heads_only: bool = False
    ) -> None:
        self.program, self.rulebook = program, rulebook
        self.constants, self.domains = rulebook.symbols()
        self.facts = FactBase(Matcher(program, self.constants))
        self.world = self.facts.world()
        self._joins = [
            ConjunctiveQuery(
                query.goals,
                self.constants,
                program.limits,
                query.rule.span,
                keep=(slot for slot in query.head if isinstance(slot, str)) if heads_only else None,
            )
            for query in rulebook.queries
        ]
        keys = (key for join in self._joins for key in join.keys if isinstance(key, RelationView))
        if any(OBJECTS in join.keys for join in self._joins):
            self.constants.ids((*program.objects, *sorted(program.unnamed)))
        views = dict.fromkeys([*map(RelationView, rulebook.relational), *keys])
        given: dict[str, list[Atom]] = defaultdict(list)
        for atom in inputs:
            if atom.name in rulebook.relational:
                given[atom.name].append(atom)
        self.fixed = {view: self._stated(view) for view in views}
        seeds = list(self._seeds(given, inputs))
        concluded = self.program.concluded.intersection(rulebook.relational)
        for name in concluded:
            self.domains.number(self.program.signatures[name])

        # No constant is added from here on, so their count can be the radix of every key.
        self.growing: dict[Hashable, GrowingRelation] = {}
        self.narrower: dict[str, list[RelationView]] = defaultdict(list)
        for view in views:
            chained = view.op is None or view.name not in program.unchained
            if (view.name in concluded and chained) or view.name in given:
                self._make_growing(view)
        for name, rows, sources_too in seeds:
            self._add(name, rows, sources_too)

    def _stated(self, view: RelationView) -> Relation:
        stated = self.facts.stated(view.name)
        if view.op is None:
            return stated.arguments
        if view.value is None:
            return self.facts.possible(view.name)
        bound = self.constants.ids([view.value])
        if stated.all_true and self.constants.test(np.zeros(1, int), view.op, bound)[0]:
            return stated.arguments
        passing = self.constants.test(stated.values, view.op, bound)
        possible = np.where(passing, stated.chances > 0, stated.chances < 1)
        possible |= stated.values == COMPOUND
        return stated.arguments if possible.all() else stated.arguments.take(possible)

    def _seeds(
        self, given: Mapping[str, list[Atom]], inputs: Inputs
    ) -> Iterator[tuple[str, Relation, bool]]:
        """(*arguments, value) rows for the inputs, and for what ground rules conclude."""
        for name, atoms in given.items():
            rows = [(*cast(Arguments, a.args), value) for a in atoms for value in inputs[a]]
            yield name, self.facts.relation(name, rows, extra=1), True
        atoms_concluded, _, values = self.rulebook.ground.conclusions
        for name, numbers in self.rulebook.related.items():
            known = Relation((np.array(list(numbers.values())),))
            places = known.find([atoms_concluded])
            arguments = self.facts.relation(name, numbers).take(places[places >= 0])
            if arguments.size:
                yield name, Relation((*arguments.columns, values[places >= 0])), False

    def _make_growing(self, view: RelationView) -> None:
        stated, whole = self.fixed[view], RelationView(view.name)
        if view != whole and stated is self.fixed[whole]:
            self.growing[view] = self.growing[whole]
            return
        self.growing[view] = rows = GrowingRelation([len(self.constants)] * len(stated.columns))
        rows.add(stated.columns, stated.size)
        if view != whole:
            self.narrower[view.name].append(view)

    def _add(self, name: str, rows: Relation, sources_too: bool) -> Ids:
        """Adds (*arguments, value) rows, and returns their variables' row numbers."""
        whole = self.growing[RelationView(name)]
        start = whole.size
        numbers = whole.add(rows.columns[:-1], rows.size)
        for view in self.narrower.get(name, ()):
            added = Relation(rows.columns[:-1], rows.size) if sources_too else whole.rows(start)
            if view.value is None:
                added = self._with_values(name, added, rows, numbers, sources_too)
            self.growing[view].add(added.columns, added.size)
        return numbers

    def _with_values(
        self, name: str, added: Relation, rows: Relation, numbers: Ids, sources_too: bool
    ) -> Relation:
        signature = self.program.signatures[name]
        if not signature.closed or name not in self.program.concluded:
            return rows.take(sources_too | (numbers >= self.facts.stated(name).arguments.size))
        check_instances(added.size * len(signature.values), self.program.limits, signature.span)
        atoms, places = np.divmod(
            np.arange(added.size * len(signature.values)), len(signature.values)
        )
        return Relation((*added.take(atoms).columns, self.constants.ids(signature.values)[places]))

    def _read(self, key: Hashable) -> Relation:
        return self.fixed[key] if isinstance(key, RelationView) else relation_for(self.world, key)

    def matches(self) -> Iterator[tuple[RuleQuery, Bindings, Ids]]:
        """Every instance of a rule with logical variables, once, and its conclusion's number."""
        queries = self.rulebook.queries
        views: dict[str, list[RelationView]] = defaultdict(list)
        for view in filter(self.growing.__contains__, self.fixed):
            views[view.name].append(view)
        feeds = [views[query.rule.conclusion.atom.name] for query in queries]
        for place, bindings in saturate(self._joins, self.growing, self._read, feeds):
            if bindings.size:
                query = queries[place]
                rows = Relation(tuple([bindings.slot(slot) for slot in query.head]), bindings.size)
                yield query, bindings, self._add(query.rule.conclusion.atom.name, rows, False)

    def variables(self, name: str) -> Relation:
        """The arguments of the name's variables, once `matches` is exhausted."""
        view = RelationView(name)
        return self.growing[view].rows() if view in self.growing else self.fixed[view]
