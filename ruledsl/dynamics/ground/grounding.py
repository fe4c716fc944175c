"""Finding the instances that may apply in any of some states, in one pass of the matcher."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

import numpy as np

from ruledsl.arrays.keys import group
from ruledsl.arrays.ragged import joined
from ruledsl.arrays.types import EMPTY, Ids
from ruledsl.dynamics.core.conditions import Bodies
from ruledsl.dynamics.core.rules import ANY_ACTION
from ruledsl.dynamics.core.step import Instances
from ruledsl.dynamics.core.templates import Matches, Templates
from ruledsl.dynamics.core.vocabulary import Relations
from ruledsl.dynamics.ground.clauses import Clause, Head, closure
from ruledsl.dynamics.ground.model import Model
from ruledsl.dynamics.ground.net import Derivation, Ground, Naming, Net
from ruledsl.dynamics.ground.repertoire import pool_name, pools
from ruledsl.dynamics.ground.survey import Possible, Surveyor
from ruledsl.match.relation import Relation
from ruledsl.match.worlds import Worlds
from ruledsl.program.normalise import Normaliser
from ruledsl.syntax.constants import FALSE
from ruledsl.syntax.tree import Atom, Literal, Query

Possibilities = Callable[[int], Possible]
"""What may hold at each lag."""

NOTHING = Possible(EMPTY, EMPTY, EMPTY)


class Grounder:
    def __init__(self, model: Model, expected: Sequence[Atom] = ()) -> None:
        """`expected` are actions to allow for, besides those that might be drawn at random."""
        self.model = model
        self._expected = expected
        self._surveyor = Surveyor(model)
        rules = model.rules
        self._by_action: dict[str | None, dict[int, Clause]] = defaultdict(dict)
        residuals = [[c for c in body if isinstance(c, Literal)] for body in rules.conditions]
        for number in rules.lifted:
            action = rules.all[number].action
            clause = self._clause(number, action)
            self._by_action[action.name if action else None][number] = clause
            residuals[number] = clause.residual
        self._numbers: dict[str | None, list[int]] = defaultdict(list)
        for number, rule in enumerate(model.program.action_rules):
            self._numbers[rule.action.name if rule.action else None].append(number)
        self._residuals = Templates(zip(residuals, rules.variables, strict=True), model.atoms)
        self._plain_actions = rules.actions(Matches.of([], rules.plain, np.zeros_like(rules.plain)))

    def _clause(self, number: int, action: Atom | None, *extra: Literal) -> Clause:
        rules = self.model.rules
        variables = rules.variables[number]
        conditions = (*rules.conditions[number], *self.model.present(variables), *extra)
        return Clause(self.model, conditions, variables, rules.all[number].span, action)

    def rules_of(self, action: str) -> list[int]:
        """The action rules that name the action; or if none does, those for any action."""
        return self._numbers.get(action) or self._numbers[None]

    def question(self, query: Query, possible: Possibilities) -> Ground:
        """The bindings under which a conjunction may hold."""
        model = self.model
        conditions = (*query.conditions, *model.present(query.variables))
        clause = Clause(model, conditions, query.variables, query.span)
        worlds, derivations = self._worlds([clause], possible, {})
        matches = Matches.of([(0, query.variables, clause.match(worlds))])
        bodies = Bodies(Templates([(clause.residual, query.variables)], model.atoms), matches)
        return Ground(matches, bodies, derivations, model.vocabulary)

    def net(self, action: Atom, possible: Possibilities) -> Net:
        """The instances of one action, whose arguments may be deictic names."""
        program, named = self.model.program, self.model.vocabulary.actions
        deictic = Normaliser.of(list(action.args), program.signatures, program.defined)
        naming, actions = None, named.of([action])
        if deictic.variables:
            ground = self.question(Query(deictic.conditions(()), deictic.variables), possible)
            template = Templates([([Literal(deictic.atom(action))], deictic.variables)], named)
            actions = template.bind(ground.matches).atom
            naming = Naming(ground, actions)
        relation = Relation(named.arguments(actions, len(action.args)), len(actions))
        clauses = self._by_action[action.name] | self._by_action[None]
        plain = np.isin(self._plain_actions, np.append(actions, ANY_ACTION))
        return self._net(clauses, plain, possible, {action.name: relation}, naming)

    def whole_net(self, possible: Possibilities) -> Net:
        """The instances of every action."""
        plain = np.ones(len(self._plain_actions), np.bool_)
        return self._net(self._any_action, plain, possible, {}, None)

    @cached_property
    def pools(self) -> Relations:
        return pools(self.model, self._expected)

    @cached_property
    def _any_action(self) -> dict[int, Clause]:
        clauses = {}
        for number in self.model.rules.lifted:
            action = self.model.rules.all[number].action or Atom("")
            places = enumerate(action.args)
            drawn = (Literal(Atom(pool_name(action.name, k), (term,))) for k, term in places)
            clauses[number] = self._clause(number, None, *drawn)
        return clauses

    def _net(
        self,
        clauses: dict[int, Clause],
        plain: Ids,
        possible: Possibilities,
        actions: Relations,
        naming: Naming | None,
    ) -> Net:
        rules, vocabulary = self.model.rules, self.model.vocabulary
        worlds, derivations = self._worlds(
            clauses.values(), possible, {} if actions else self.pools
        )
        found = [(k, c.variables, c.match(worlds, actions)) for k, c in clauses.items()]
        matches = Matches.of(found, rules.plain[plain], np.zeros_like(rules.plain[plain]))
        ground = Ground(matches, Bodies(self._residuals, matches), derivations, vocabulary)
        return Net(ground, Instances(matches, rules, vocabulary), rules.actions(matches), naming)

    def _worlds(
        self, clauses: Iterable[Clause], possible: Possibilities, extra: Relations
    ) -> tuple[Worlds, list[Derivation]]:
        reads: list[set[str]] = [set() for _ in self.model.rules.lags]
        for clause in clauses:
            for name, lag in clause.reads:
                reads[lag].add(name)
        surveys = [
            self._surveyor.survey(possible(lag) if names else NOTHING, names)
            for lag, names in enumerate(reads)
        ]
        objects = self.model.objects
        past = tuple(Worlds(1, relations, objects) for relations, _ in surveys[1:])
        return Worlds(1, surveys[0][0] | extra, objects, past), [d for _, d in surveys]

    def reachable(self, also: Sequence[Literal] = ()) -> Possible:
        """At least every value that any run of random actions can bring about.

        The runs start from the first states, or from those in which any of `also` holds too.
        """
        model, vocabulary, rules = self.model, self.model.vocabulary, self.model.rules
        plain = rules.effects.bind(Matches.of([], rules.plain, np.zeros_like(rules.plain)))
        atoms, values = vocabulary.of(
            [*also, *(Literal(Atom(i.name)) for i in model.program.items)]
        )
        atom = joined([model.start.atom, plain.atom, atoms])
        value = joined([model.start.value, plain.value, values])
        changed = {effect.atom.name for rule in rules.all for effect in rule.effects}
        for name in sorted(changed):  # so that each has an atom to mark as unsure
            model.atoms.of_name(name, (), 1)
        growing = [(clause, self._heads(k)) for k, clause in self._any_action.items()]
        layers = self._surveyor.layers
        layers = [one for one in layers if one.kind != "count" and one.names[0] in model.fluent]
        growing += (clause for layer in layers for clause in layer.clauses)
        names = {name for clause, _ in growing for name, _ in clause.reads}
        while True:
            rows, _ = group([atom, value])
            possible = Possible(
                atom[rows], value[rows], model.atoms.named(model.fluent).nonzero()[0]
            )
            relations, _ = self._surveyor.survey(possible, names)
            grown = closure(model, growing, relations | self.pools)
            found = [vocabulary.rows(name, grown[name]) for name in sorted(changed & grown.keys())]
            atom = joined([possible.atom, *(atoms for atoms, _ in found)])
            value = joined([possible.value, *(values for _, values in found)])
            if len(group([atom, value])[0]) == len(rows):
                return possible

    def _heads(self, number: int) -> Sequence[Head]:
        signatures = self.model.program.signatures
        return [
            (e.atom.name, e.atom.args if signatures[e.atom.name].yes_no else e.terms)
            for e in self.model.rules.all[number].effects
            if not signatures[e.atom.name].yes_no or e.value != FALSE
        ]
