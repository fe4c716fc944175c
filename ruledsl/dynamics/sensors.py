"""The sensor model: what belief rules conclude in a certain state, under the closed world.

A sensor is a name that belief rules conclude. The state variables that the
rules read become the columns of a table, and the states its rows.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np
from attrs import evolve

from ruledsl.arrays.digraph import reachable
from ruledsl.arrays.keys import distinct_rows
from ruledsl.arrays.ragged import Ragged
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.belief.cache import InferenceCache
from ruledsl.belief.conjunctions import Bounds, conjunction_bounds
from ruledsl.belief.ground.grounding import ground
from ruledsl.belief.ground.net import CAUSES, Net
from ruledsl.belief.ground.propositions import natural
from ruledsl.belief.joint import JointValues, joint_values
from ruledsl.belief.options import DEFAULTS, InferenceOptions
from ruledsl.belief.solution import BY_BAYES, BY_SAMPLING, select
from ruledsl.belief.tables.columns import NameUsage
from ruledsl.data.table import UNKNOWN, Column
from ruledsl.diagnostics import Diagnostic, RuleError
from ruledsl.dynamics.circuit import ConditionCircuit
from ruledsl.dynamics.grounding import ActionGrounder, Possibilities
from ruledsl.program.build import with_facts
from ruledsl.program.logic import is_ground, logical_variables
from ruledsl.program.measurements import concluded_tests, with_settled_tests
from ruledsl.program.model import Program, Signature
from ruledsl.syntax.constants import FALSE, TRUE, Constant
from ruledsl.syntax.tree import BLANK, TOLERANCE, Atom, Fact, Literal, Query, Var, passes

UNSET = "\0none"
"""Stands for the lack of a value, which passes only `!=`."""


def any_instance(known: Signature) -> Query:
    """The query whose instances are the name's variables that hold, or that have a value."""
    places = tuple(Var(f"x{place}") for place in range(known.arity))
    literal = Literal(Atom(known.name, places), "=", TRUE if known.yes_no else Var("v"))
    return Query((literal,), tuple(t for t in literal.terms if isinstance(t, Var)), span=known.span)


def instances(circuit: ConditionCircuit, queries: Sequence[Query]) -> Iterator[list[Literal]]:
    """The ground literals of each instance in the circuit of these queries."""
    matches, values = circuit.matches, circuit.symbols.constants.values
    for number, row in zip(matches.rule.tolist(), matches.bindings.tolist(), strict=True):
        query = queries[number]
        binding = dict(zip(query.variables, (values[k] for k in row), strict=False))
        yield [cast(Literal, one).bind(binding) for one in query.conditions]


class SensorModel:
    """The belief rules behind some names, for the states whose values are `possible`.

    `circuit` tests the `features`, which are the state's literals that those rules may read. The
    methods take `states` as a mask [feature, state].
    """

    def __init__(
        self, grounder: ActionGrounder, possible: Possibilities, names: Collection[str]
    ) -> None:
        model = grounder.model
        program, self.names, self._cache = model.original, names, InferenceCache()
        tests = (
            c for rule in program.belief_rules for c in rule.conditions if isinstance(c, Literal)
        )
        self._unequal = {test.atom.name for test in tests if test.op == "!="}
        in_state = model.fluent.union(program.defined, self._unequal) - program.concluded
        # A number that settles a concluded test is evidence, as a fact on a sensor is.
        in_state -= {test.measured for test in concluded_tests(program)} - model.changing
        self.state_names = in_state
        facts = [f for f in program.facts if in_state.isdisjoint(x.atom.name for x in f.literals)]
        tables = tuple(table for table in program.tables if table.name not in in_state)
        evidence = {*(x.atom.name for f in facts for x in f.literals), *(t.name for t in tables)}
        evidence.update(test for test in concluded_tests(program) if test.measured in evidence)
        undefined = evolve(program, strata=(), defined={}, calculating=())
        read = NameUsage.of(undefined).behind({*names, *(evidence & program.concluded)})
        tested = sorted(read & in_state | set(names) - program.concluded)
        queries = [any_instance(program.signatures[name]) for name in tested]
        self.circuit = grounder.ground_queries(queries, possible, {})
        self.features = [literal for (literal,) in instances(self.circuit, queries)]
        self._places: dict[Atom, list[int]] = defaultdict(list)
        for place, feature in enumerate(self.features):
            self._places[feature.atom].append(place)

        queries = list(_negations(program, read))
        negated = instances(grounder.ground_queries(queries, possible, {}), queries)
        unlisted = dict.fromkeys(
            Literal(one.atom, "=", UNSET) if one.op == "!=" else one
            for conditions in negated
            for one in conditions
            if _is_negative(one) and one.atom not in self._places
        )
        self.program = _stating(evolve(undefined, facts=tuple(facts), tables=tables), unlisted)
        """The rules, with the facts that are the same in every state."""

    def with_some_values(self, certain: Mask, uncertain: Mask) -> Mask:
        """A state: the `certain` features, and one more of each uncertain many-valued variable."""
        state = certain.copy()
        for atom, places in self._places.items():
            if not self.program.signatures[atom.name].yes_no:
                state[[place for place in places if uncertain[place]][:1]] = True
        return state

    def cells(self, states: Mask) -> tuple[Program, dict[Atom, Column]]:
        """The states as a table. What is the same in all of them is among the program's facts."""
        same, cells = [], {}
        for atom, places in self._places.items():
            rows, values = states[places], self._values(atom)
            if (
                atom.name in self._unequal
                and len(values) == len(places)
                and not rows.any(axis=0).all()
            ):
                values += (UNSET,)
            nothing = len(places) if len(values) > len(places) else UNKNOWN
            codes = np.where(rows.any(axis=0), rows.argmax(axis=0), nothing)
            if (codes != codes[0]).any():
                cells[atom] = Column(atom.name, values, codes)
            elif codes[0] != UNKNOWN:
                same.append(Literal(atom, "=", values[codes[0]]))
        lacking = {column.name for column in cells.values() if UNSET in column.values}
        return _stating(self.program, same, lacking), cells

    def _values(self, atom: Atom) -> tuple[Constant, ...]:
        values = tuple(cast(Constant, self.features[place].value) for place in self._places[atom])
        return (TRUE, FALSE) if self.program.signatures[atom.name].yes_no else values

    @cached_property
    def _net(self) -> Net:
        """The instances that apply in any of the states."""
        inputs = {atom: self._values(atom) for atom in self._places}
        program = with_settled_tests(self.program)
        return ground(program, self._cache.rulebook(program), inputs)

    def variables(self, patterns: Sequence[Atom]) -> list[Atom]:
        """The concluded variables that fit the patterns, sorted."""
        net = self._net
        wanted = select(net, patterns).wanted & ~net.inputs if patterns else np.zeros(0, np.bool_)
        atoms = {*map(net.atoms.atom, wanted.nonzero()[0].tolist()), *filter(is_ground, patterns)}
        return sorted(atoms, key=reading_order)

    def inputs(self, atoms: Iterable[Atom]) -> Ids:
        """The places of the features that the beliefs in these variables depend on."""
        net = self._net
        read = (
            net.atoms.atom(variable) for variable in self._behind(atoms) if net.inputs[variable]
        )
        return np.array(sorted(place for atom in read for place in self._places[atom]), np.intp)

    def independent(self, literals: Sequence[Literal]) -> list[list[Literal]]:
        """The literals, in groups that are independent of each other in any one state."""
        net, groups = self._net, list[tuple[set[int], list[Literal]]]()
        known = net.inputs | (net.source & (net.certain >= 0))
        for literal in literals:
            behind = (v for v in self._behind([literal.atom]) if v and not known[v])
            shared = {-1 - int(net.sources.group[v]) if net.source[v] else v for v in behind}
            linked = [group for group in groups if shared & group[0]]
            groups = [group for group in groups if not shared & group[0]]
            members = [*(one for _, its_members in linked for one in its_members), literal]
            groups.append((shared.union(*(variables for variables, _ in linked)), members))
        return [members for _, members in groups]

    def _behind(self, atoms: Iterable[Atom]) -> set[int]:
        """These variables and the facts on sensors, with all their ancestors."""
        parents, evidence = self._ancestry
        variables = [variable for atom in atoms if (variable := self._net.atoms.find(atom)) > 0]
        return reachable([*variables, *evidence], lambda variable: parents[variable].tolist())

    @cached_property
    def _ancestry(self) -> tuple[Ragged, list[int]]:
        """Each variable's parents, and the facts on sensors."""
        net = self._net
        parents = Ragged.of(net.head[net.conditions.owners], len(net.atoms), net.read)
        return parents, (net.source & (parents.sizes > 0)).nonzero()[0].tolist()

    @property
    def is_forward(self) -> bool:
        """Whether there is no fact on a sensor, and no cycle but among causes."""
        net = self._net
        return not self._ancestry[1] and not (net.graph.cyclic & (net.way != CAUSES)).any()

    def bounds(
        self, literals: Sequence[Literal], states: Mask, options: InferenceOptions = DEFAULTS
    ) -> Bounds:
        """The probability of a conjunction in each state."""
        sensed, holding = [], np.ones(states.shape[1])
        for literal in literals:
            if literal.atom.name in self.program.concluded:
                sensed.append(literal)
            else:
                holding *= self.holds(literal, states)
        if not sensed:
            return Bounds(holding, holding, np.full(len(holding), BY_BAYES))
        program, cells = self.cells(states)
        lower, upper, origin = conjunction_bounds(program, sensed, options, cells, len(holding))
        return Bounds(lower * holding, upper * holding, np.where(holding, origin, BY_BAYES))

    def holds(self, literal: Literal, states: Mask) -> Mask:
        """The states in which a literal on a state variable holds."""
        negative = _is_negative(literal)
        test: Any = literal.negated() if negative else literal
        features = (
            (p, cast(Constant, self.features[p].value)) for p in self._places.get(test.atom, ())
        )
        passing = [place for place, value in features if passes(value, test.op, test.value)]
        return np.asarray(states[passing].any(axis=0) ^ negative)

    def likelihoods(self, literals: Sequence[Literal], states: Mask) -> Floats:
        """The probability of a reading in each state. Raises RuleError unless it is a point."""
        lower, upper, origin = self.bounds(literals, states)
        if (vague := (upper - lower > TOLERANCE) & (origin != BY_SAMPLING)).any():
            state, read = vague.argmax(), self.inputs(one.atom for one in literals).tolist()
            said = (
                self.features[p] if states[p, state] else self.features[p].negated() for p in read
            )
            where = " & ".join(self.program.show(one) for one in said if one.op == "=")
            reading = " & ".join(map(self.program.show, literals))
            message = f"the rules give {reading} no single probability"
            hint = "a reading needs one in every state: add a rule for that case, or a base rate"
            message += f" where {where}" * bool(where)
            raise RuleError(Diagnostic("incomplete-network", message, literals[0].span, hint))
        return (lower + upper) / 2

    def joints(self, patterns: Sequence[Atom], states: Mask) -> list[JointValues]:
        """For each state, the whole joint distribution of the sensors that fit the patterns."""
        atoms, limits, by_state = self.variables(patterns), self.program.limits, []
        first, labels = distinct_rows(states[self.inputs(atoms)].T)
        for state in first.tolist():
            program = self.cells(states[:, [state]])[0]
            rulebook = self._cache.rulebook(program)
            values = (
                joint_values(program, atoms, limits.states + 1, rulebook)[0] if atoms else {(): 1.0}
            )
            if len(values) > limits.states:
                span = program.signatures[atoms[0].name].span
                raise limits.refusal("states", "the sensors have too many joint values", span)
            by_state.append(values)
        return [by_state[label] for label in labels.tolist()]

    @property
    def patterns(self) -> list[Atom]:
        """A pattern for each of the names."""
        return [Atom(name, (BLANK,) * self.program.signatures[name].arity) for name in self.names]

    @property
    def literals(self) -> list[Literal]:
        """All that `readings` may list."""
        net, signatures = self._net, self.program.signatures
        return [
            Literal(atom, "=", value)
            for atom in self.variables(self.patterns)
            if (variable := net.atoms.find(atom)) > 0
            for value in ((TRUE,) if signatures[atom.name].yes_no else net.values(variable))
            if value is not None
        ]

    def readings(self, states: Mask) -> list[JointValues]:
        """For each state, the joint distribution of all the names, as the literals that hold."""
        listed = set(self.literals)
        return [
            {tuple(filter(listed.__contains__, reading)): p for reading, p in values.items()}
            for values in self.joints(self.patterns, states)
        ]


def reading_order(atom: Atom) -> tuple[object, ...]:
    return atom.name, *(natural(cast(Constant, term)) for term in atom.args)


def _is_negative(literal: Literal) -> bool:
    """Whether it holds of a variable that the state does not list."""
    return literal.op == "!=" or (literal.op, literal.value) == ("=", FALSE)


def _negations(program: Program, read: Collection[str]) -> Iterator[Query]:
    """For each rule with a negative condition on the state, a query that finds its variables."""
    for rule in program.belief_rules:
        literals = tuple(
            Literal(one.atom, one.op, one.value)
            for one in (*rule.types, *rule.conditions)
            if isinstance(one, Literal) and one.atom.name not in program.concluded
        )
        literals = tuple(one for one in literals if not isinstance(one.value, Var))
        if rule.conclusion.atom.name in read and any(map(_is_negative, literals)):
            variables = logical_variables(term for one in literals for term in one.terms)
            yield Query(literals, variables, span=rule.span)


def _stating(
    program: Program, literals: Collection[Literal], lacking: Iterable[str] = ()
) -> Program:
    """The program with these facts. A name that may lack a value loses its `var` line."""
    names = {*lacking, *(one.atom.name for one in literals if one.value == UNSET)}
    opened = {name: evolve(program.signatures[name], closed=False) for name in names}
    program = evolve(program, signatures={**program.signatures, **opened})
    return with_facts(program, [Fact.certain(literal) for literal in literals])
