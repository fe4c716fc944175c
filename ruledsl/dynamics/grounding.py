"""Grounding by relaxed reachability: the rule instances that may apply in any of a set of states.

The set is over-approximated by each atom's possible values. As in a planner's delete relaxation,
the matcher joins only the positive conditions on these, and the circuit tests the rest.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from attrs import evolve

from ruledsl.arrays.keys import distinct, group, union
from ruledsl.arrays.ragged import Grouping, joined
from ruledsl.arrays.types import EMPTY, Ids
from ruledsl.diagnostics import Span
from ruledsl.dynamics.aggregates import Partials
from ruledsl.dynamics.circuit import ConditionCircuit, DeicticAction, Derivation, Gates, StepCircuit
from ruledsl.dynamics.model import ActionModel, values_of
from ruledsl.dynamics.rules import ANY_ACTION, Templates
from ruledsl.dynamics.step import Bodies, StepInstances
from ruledsl.dynamics.symbols import PRIVATE, Relations
from ruledsl.match.constants import FALSE_ID, TRUE_ID
from ruledsl.match.definitions import Stratum
from ruledsl.match.fixpoint import saturate
from ruledsl.match.instances import Matches
from ruledsl.match.patterns import Worlds, relation_for
from ruledsl.match.query import Bindings, check_instances
from ruledsl.match.relation import GrowingRelation, Relation
from ruledsl.program.expressions import flattened, flattened_body, generated_variables
from ruledsl.program.logic import logical_variables
from ruledsl.program.model import Signature
from ruledsl.program.normalise import Normaliser
from ruledsl.syntax.constants import FALSE, TRUE
from ruledsl.syntax.tree import (
    AGGREGATES,
    ActionRule,
    Atom,
    Comparison,
    Condition,
    Definition,
    Literal,
    Query,
    Term,
    Var,
    generated,
)

INSTANCE_COST = 10
"""A ground instance takes as much memory as this many of the matcher's bindings."""

Head = tuple[str, Sequence[Term]]
"""A relation, and the row that each instance adds to it."""


class RelaxedClause:
    """A conjunction, relaxed so that the matcher finds every instance that may hold.

    It keeps the static conditions, and the fluent ones that bind variables. All the fluent
    conditions are `residual`: the circuit tests them, state by state.
    """

    def __init__(
        self,
        model: ActionModel,
        conditions: Iterable[Condition],
        variables: Sequence[Var],
        span: Span,
        action: Atom | None = None,
    ) -> None:
        self.variables, self.span = variables, span
        self.residual: list[Literal] = []
        self.reads: set[tuple[str, int]] = set()
        relaxed: list[Condition] = []
        for condition in conditions:
            if not isinstance(condition, Literal):
                relaxed.append(condition)
            elif condition.atom.name in model.fluent:
                self.residual.append(condition)
                self.reads.add((condition.atom.name, condition.lag))
                for generator in _generator(model, condition):
                    relaxed.append(generator)
                    self.reads.add((generator.atom.name, generator.lag))
            else:
                relaxed.append(evolve(condition, lag=0))
                self.reads.add((condition.atom.name, 0))
        self.pattern = model.matcher.pattern(relaxed, variables, action, span)
        self._limits = model.program.limits

    def match(self, worlds: Worlds, actions: Relations | None = None) -> Bindings:
        """The instances. They are refused if they would not fit in memory with their literals."""
        bindings = self.pattern.match(worlds, actions)
        if bindings.size * INSTANCE_COST > self._limits.instances:
            what = f"this has {bindings.size:,} instances in one step"
            what += f", where each counts as {INSTANCE_COST}"
            advice = "add a condition that links its logical variables"
            raise self._limits.refusal("instances", what, self.span, advice)
        return bindings


def _generator(model: ActionModel, literal: Literal) -> list[Literal]:
    """The relaxed form of a fluent literal, if it binds logical variables."""
    name = literal.atom.name
    counted = model.program.defined.get(name) in AGGREGATES
    if literal.op != "=":
        return []
    if not counted and (literal.value == TRUE or not model.program.signatures[name].yes_no):
        return [literal]
    if not isinstance(literal.value, Var):
        return []
    return [Literal(Atom(values_of(name if counted else TRUE), (literal.value,)), lag=literal.lag)]


def closure(
    model: ActionModel,
    clauses: Sequence[tuple[RelaxedClause, Sequence[Head]]],
    relations: Mapping[str, Relation],
) -> Relations:
    """The heads' relations at the least fixed point, by semi-naive evaluation, ignoring lags."""
    widths = {name: len(terms) for _, heads in clauses for name, terms in heads}
    model.constants.ids(
        t for _, heads in clauses for _, terms in heads for t in terms if not isinstance(t, Var)
    )
    for name in widths:  # a calculated effect may reach any value in its range
        model.constants.ids(model.program.signatures[name].values)
    grown = {
        name: GrowingRelation([len(model.constants)] * width) for name, width in widths.items()
    }
    for name, rows in grown.items():
        if name in relations and relations[name].size:
            rows.add(relations[name].columns, relations[name].size)
    lags = range(len(model.rules.lags))
    worlds = Worlds(1, relations, model.objects)
    for number, bindings in saturate(
        [clause.pattern.query for clause, _ in clauses],
        {(name, lag): rows for name, rows in grown.items() for lag in lags},
        lambda key: relation_for(worlds, key),
        [[(name, lag) for name, _ in heads for lag in lags] for _, heads in clauses],
    ):
        clause, heads = clauses[number]
        for name, terms in heads:
            grown[name].add(bindings.of(terms), bindings.size)
            check_instances(grown[name].size, model.program.limits, clause.span)
    return {name: Relation(rows.rows().columns, rows.size) for name, rows in grown.items()}


class PossibleValues(NamedTuple):
    """Each value that an atom has in some state of a set, and the atoms on which they differ."""

    atom: Ids
    value: Ids
    uncertain: Ids


class RelaxedStratum:
    """A stratum of definitions. It is derived if its inputs are certain, and otherwise grounded."""

    def __init__(self, model: ActionModel, lines: Sequence[Definition]) -> None:
        self._model, self.kind = model, lines[0].kind
        self.exact = Stratum(lines, model.program, model.constants)
        self.names = list(self.exact.arities)
        self.clauses: list[tuple[RelaxedClause, Sequence[Head]]] = []
        heads = []
        for line in lines:
            conditions, expression = flattened_body(line)
            value = line.variables[:1] if line.kind == "the" else ()
            if expression is not None:
                value = (generated(line.kind),)
                conditions += (Comparison(value[0], "=", expression),)
            bound = logical_variables([*line.head.args, *line.variables])
            variables = bound + generated_variables(conditions)
            clause = RelaxedClause(model, conditions, variables, line.span)
            self.clauses.append((clause, [(line.head.name, (*line.head.args, *value))]))
            heads.append(([Literal(line.head, "=", value[0] if value else TRUE)], variables))
        self._heads = Templates(heads, model.atoms)
        self._bound = len(bound)
        self._partials = Partials(self.kind, model.constants)
        self._bodies = Templates(((c.residual, c.variables) for c, _ in self.clauses), model.atoms)

    def ground(self, relations: Relations, wanted: Container[str]) -> Gates:
        """The stratum's gates. The defined atoms that may hold are added to `relations`.

        So are an aggregate's possible values, if that relation is `wanted`.
        """
        model = self._model
        recursive = not self.exact.reads.isdisjoint(self.names)
        if recursive:
            relations.update(closure(model, self.clauses, relations))
        worlds = Worlds(1, relations, model.objects)
        clauses = enumerate(clause for clause, _ in self.clauses)
        matches = Matches.of([(k, c.variables, c.match(worlds)) for k, c in clauses])
        _, _, atoms, values = self._heads.bind(matches)
        first, labels = group([atoms])
        if self.kind == "count":
            numbers = model.constants.ids(range(np.bincount(labels).max(initial=0) + 1))
            relations[values_of(self.names[0])] = Relation((numbers,))
        elif self.kind in AGGREGATES:
            if (name := values_of(self.names[0])) in wanted:
                relations[name] = Relation((self._possible(matches, labels, values),))
        elif not recursive:
            rows, _ = group([atoms, values])
            relations.update(model.symbols.relations(atoms[rows], values[rows], self.names))
        bodies = Bodies(self._bodies, matches)
        groups = Grouping(labels, len(first))
        return Gates(
            self.kind, recursive, bodies, atoms[first], labels, groups, values, self._partials
        )

    def _possible(self, matches: Matches, heads: Ids, values: Ids) -> Ids:
        """The values that an aggregate may have. The bodies of one binding exclude each other."""
        first, bindings = group(list(matches.bindings.T[: self._bound]))
        options = [members.tolist() for _, members in Grouping(bindings, 0, values)]
        limits, span = self._model.program.limits, self.clauses[0][0].span
        reached = self._partials.possible((), limits, span)
        for _, members in Grouping(heads[first], 0):
            reached |= self._partials.possible(map(options.__getitem__, members), limits, span)
        return np.array(sorted(reached), np.int32)


class RelaxedDefinitions:
    """Extends possible values to the defined names."""

    def __init__(self, model: ActionModel) -> None:
        self._model = model
        self.strata = [RelaxedStratum(model, lines) for lines in model.program.strata]
        self._truths = {values_of(TRUE): Relation((np.array([TRUE_ID, FALSE_ID], np.int32),))}

    def relax(self, possible: PossibleValues, names: set[str]) -> tuple[Relations, Derivation]:
        """The relaxed relations needed to read `names`, and how to derive those in a state."""
        model, symbols = self._model, self._model.symbols
        names = names | model.matcher.reads(names)
        rows = (possible.value != symbols.defaults[possible.atom]).nonzero()[0]
        fluent = symbols.relations(possible.atom[rows], possible.value[rows], names)
        relations = model.static | self._truths | fluent
        worlds = Worlds(1, relations, model.objects)
        strata = [stratum for stratum in self.strata if not names.isdisjoint(stratum.names)]
        names |= {name for s in strata for clause, _ in s.clauses for name, _ in clause.reads}
        kinds = distinct(model.atoms.kinds[possible.uncertain]) if strata else EMPTY
        uncertain = {model.atoms.names[kind] for kind in kinds.tolist()}
        settled, gates = [], []
        for stratum in strata:
            if not uncertain.isdisjoint(stratum.exact.reads):
                gates.append(stratum.ground(relations, names))
                uncertain.update(stratum.names)
                continue
            relations.update(stratum.exact.derive(worlds))
            for name in filter(model.fluent.__contains__, stratum.names):
                settled.append(symbols.rows(name, relations[name]))
                if stratum.kind in AGGREGATES:
                    numbers = union(settled[-1][1], model.constants.ids([0]))
                    relations[values_of(name)] = Relation((numbers,))
        atoms, values = (joined(part[column] for part in settled) for column in (0, 1))
        return relations, Derivation(atoms, values, gates)


def domain_name(action: str, place: int) -> str:
    return f"{PRIVATE}argument {place} of {action}"


def argument_domains(model: ActionModel, expected: Sequence[Atom]) -> Relations:
    """What each argument of each action ranges over, when no action is given.

    That is the objects, unless the rules use the argument only as a variable's value.
    """
    named: dict[str, dict[int, None]] = defaultdict(dict)
    valued: dict[str, bool] = {}
    for rule in (*model.rules.all, *(ActionRule((), action, ()) for action in expected)):
        action = rule.action
        for place, term in enumerate(action.args if action else ()):
            assert action is not None
            name = domain_name(action.name, place)
            if not isinstance(term, Var):
                named[name][model.constants.id(term)] = None
                if term in model.program.defined:
                    valued[name] = False
                continue
            uses = list(_valued_by(term, rule, model))
            values = (model.constants.id(value) for use in uses for value in use.values)
            named[name].update(dict.fromkeys(values))
            valued[name] = valued.get(name, True) and any(use.closed for use in uses)
    domains = {}
    for action_name, arity in model.program.actions.items():
        for name in (domain_name(action_name, place) for place in range(arity)):
            members = np.fromiter(named[name], np.int32)
            objects = members if valued.get(name) else model.objects.columns[0]
            domains[name] = Relation((union(members, objects),))
    return domains


def _valued_by(variable: Var, rule: ActionRule, model: ActionModel) -> Iterator[Signature]:
    for literal in (*rule.conditions, *rule.effects):
        if isinstance(literal, Literal) and literal.value == variable:
            yield model.program.signatures[literal.atom.name]


Possibilities = Callable[[int], PossibleValues]
"""What may hold at each lag."""

_NO_VALUES = PossibleValues(EMPTY, EMPTY, EMPTY)


class ActionGrounder:
    """Builds the circuits of actions and queries."""

    def __init__(self, model: ActionModel, expected: Sequence[Atom] = ()) -> None:
        """The argument domains also take in the constants of the `expected` actions."""
        self.model = model
        self._expected = expected
        self._definitions = RelaxedDefinitions(model)
        rules = model.rules
        self._by_action: dict[str | None, dict[int, RelaxedClause]] = defaultdict(dict)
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
        self._plain_actions = rules.actions(rules.plain_matches())

    def _clause(self, number: int, action: Atom | None, *extra: Literal) -> RelaxedClause:
        rules = self.model.rules
        variables = rules.variables[number]
        conditions = (*rules.conditions[number], *self.model.existence_guards(variables), *extra)
        return RelaxedClause(self.model, conditions, variables, rules.all[number].span, action)

    def rules_of(self, action: str) -> list[int]:
        """The action rules that name the action; or if none does, those for any action."""
        return self._numbers.get(action) or self._numbers[None]

    def ground_query(self, query: Query, possible: Possibilities) -> ConditionCircuit:
        """The circuit of a conjunction."""
        return self.ground_queries([query], possible, {})

    def ground_queries(
        self, queries: Sequence[Query], possible: Possibilities, extra: Relations
    ) -> ConditionCircuit:
        """One circuit for several conjunctions, which may also read the `extra` relations."""
        model, clauses = self.model, []
        for query in queries:
            conditions = (*flattened(query.conditions), *model.existence_guards(query.variables))
            variables = logical_variables((*query.variables, *generated_variables(conditions)))
            clauses.append(RelaxedClause(model, conditions, variables, query.span))
        worlds, derivations = self._worlds(clauses, possible, extra)
        matches = Matches.of([(k, c.variables, c.match(worlds)) for k, c in enumerate(clauses)])
        bodies = Bodies(
            Templates(((c.residual, c.variables) for c in clauses), model.atoms), matches
        )
        return ConditionCircuit(matches, bodies, derivations, model.symbols)

    def ground_action(self, action: Atom, possible: Possibilities) -> StepCircuit:
        """The circuit of one action, whose arguments may be deictic names."""
        program, named = self.model.program, self.model.symbols.actions
        deictic = Normaliser.of(list(action.args), program.signatures, program.defined)
        deictic_action, actions = None, named.of([action])
        if deictic.variables:
            ground = self.ground_query(Query(deictic.conditions(()), deictic.variables), possible)
            template = Templates([([Literal(deictic.atom(action))], deictic.variables)], named)
            actions = template.bind(ground.matches).atom
            deictic_action = DeicticAction(ground, actions)
        relation = Relation(named.arguments(actions, len(action.args)), len(actions))
        clauses = self._by_action[action.name] | self._by_action[None]
        plain = np.isin(self._plain_actions, np.append(actions, ANY_ACTION))
        return self._circuit(clauses, plain, possible, {action.name: relation}, deictic_action)

    def ground_all_actions(self, possible: Possibilities) -> StepCircuit:
        """The circuit of all the actions."""
        plain = np.ones(len(self._plain_actions), np.bool_)
        return self._circuit(self._any_action, plain, possible, {}, None)

    @cached_property
    def domains(self) -> Relations:
        return argument_domains(self.model, self._expected)

    @cached_property
    def _any_action(self) -> dict[int, RelaxedClause]:
        """Each lifted rule's clause, with its action's arguments ranging over their domains."""
        clauses = {}
        for number in self.model.rules.lifted:
            action = self.model.rules.all[number].action or Atom("")
            places = enumerate(action.args)
            drawn = (Literal(Atom(domain_name(action.name, k), (term,))) for k, term in places)
            clauses[number] = self._clause(number, None, *drawn)
        return clauses

    def _circuit(
        self,
        clauses: dict[int, RelaxedClause],
        plain: Ids,
        possible: Possibilities,
        actions: Relations,
        deictic_action: DeicticAction | None,
    ) -> StepCircuit:
        rules, symbols = self.model.rules, self.model.symbols
        worlds, derivations = self._worlds(
            clauses.values(), possible, {} if actions else self.domains
        )
        matched = [(k, c.variables, c.match(worlds, actions)) for k, c in clauses.items()]
        matches = Matches.of(matched, rules.plain[plain], np.zeros_like(rules.plain[plain]))
        ground = ConditionCircuit(matches, Bodies(self._residuals, matches), derivations, symbols)
        return StepCircuit(
            ground, StepInstances(matches, rules, symbols), rules.actions(matches), deictic_action
        )

    def _worlds(
        self, clauses: Iterable[RelaxedClause], possible: Possibilities, extra: Relations
    ) -> tuple[Worlds, list[Derivation]]:
        reads: list[set[str]] = [set() for _ in self.model.rules.lags]
        for clause in clauses:
            for name, lag in clause.reads:
                reads[lag].add(name)
        relaxed = [
            self._definitions.relax(possible(lag) if names else _NO_VALUES, names)
            for lag, names in enumerate(reads)
        ]
        objects = self.model.objects
        past = tuple(Worlds(1, relations, objects) for relations, _ in relaxed[1:])
        return Worlds(1, relaxed[0][0] | extra, objects, past), [d for _, d in relaxed]

    def reachable(self, also: Sequence[Literal] = ()) -> PossibleValues:
        """An over-approximation of the values that any sequence of actions can bring about.

        It starts from the initial states, and from those in which any of `also` holds too.
        """
        model, symbols, rules = self.model, self.model.symbols, self.model.rules
        plain = rules.effects.bind(rules.plain_matches())
        atoms, values = symbols.of([*also, *(Literal(Atom(i.name)) for i in model.program.items)])
        atom = joined([model.start.atom, plain.atom, atoms])
        value = joined([model.start.value, plain.value, values])
        changed = {effect.atom.name for rule in rules.all for effect in rule.effects}
        for name in sorted(changed):  # so that each has an atom to mark as uncertain
            model.atoms.of_name(name, (), 1)
        growing = [(clause, self._heads(k)) for k, clause in self._any_action.items()]
        strata = self._definitions.strata
        strata = [
            one for one in strata if one.kind in ("exists", "the") and one.names[0] in model.fluent
        ]
        growing += (clause for stratum in strata for clause in stratum.clauses)
        names = {name for clause, _ in growing for name, _ in clause.reads}
        while True:
            rows, _ = group([atom, value])
            possible = PossibleValues(
                atom[rows], value[rows], model.atoms.named(model.fluent).nonzero()[0]
            )
            relations, _ = self._definitions.relax(possible, names)
            grown = closure(model, growing, relations | self.domains)
            derived = [symbols.rows(name, grown[name]) for name in sorted(changed & grown.keys())]
            atom = joined([possible.atom, *(atoms for atoms, _ in derived)])
            value = joined([possible.value, *(values for _, values in derived)])
            if len(group([atom, value])[0]) == len(rows):
                return possible

    def _heads(self, number: int) -> Sequence[Head]:
        signatures = self.model.program.signatures
        return [
            (e.atom.name, e.atom.args if signatures[e.atom.name].yes_no else e.terms)
            for e in self.model.rules.all[number].effects
            if not signatures[e.atom.name].yes_no or e.value != FALSE
        ]
