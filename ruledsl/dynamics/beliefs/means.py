"""Beliefs after steps, by the law of total probability: the mean of the belief in each state.

Where the states are too many to list, their independent groups become the priors of one Bayesian
network. If that cannot give the mean, the states are sampled.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from typing import cast

import numpy as np

from ruledsl.arrays.keys import distinct
from ruledsl.arrays.ragged import joined
from ruledsl.arrays.types import Floats, Ids
from ruledsl.belief.bayes.sampling.confidence import USUAL, wilson
from ruledsl.belief.conjunctions import Bounds, weakest
from ruledsl.belief.ground.propositions import Arguments
from ruledsl.belief.joint import Joint
from ruledsl.belief.options import InferenceOptions
from ruledsl.belief.results.beliefs import Beliefs
from ruledsl.belief.results.listing import ListedBeliefs
from ruledsl.belief.solution import BY_BAYES, BY_DEFINITION, BY_FACT, BY_SAMPLING, fits
from ruledsl.belief.tables.columns import NameUsage
from ruledsl.belief.tables.decisions import Verdicts
from ruledsl.belief.tables.rows import TableInference
from ruledsl.data.table import UNKNOWN
from ruledsl.diagnostics import Diagnostic, LimitError
from ruledsl.dynamics.distribution import Distribution
from ruledsl.dynamics.exact.sensing import SensedStates, WeightedStates
from ruledsl.dynamics.sensors import reading_order
from ruledsl.match.constants import TRUE_ID, Constants
from ruledsl.program import queries
from ruledsl.program.build import with_facts
from ruledsl.program.logic import is_ground
from ruledsl.program.model import Program
from ruledsl.syntax.constants import FALSE, TRUE, Constant
from ruledsl.syntax.tree import BLANK, Atom, Fact, Literal, Percept

Row = tuple[Literal, float, float, float, bool, int]
"""A proposition with its lower end, upper end, estimate, conflict and origin."""

_LARGEST_PRIOR = 1000  # joint states of a group that becomes one uncertain fact


def first_readings(state: Distribution) -> list[Fact]:
    """Before any action, the readings that bear on other conclusions, as facts."""
    program = state.grounder.model.original
    if any(kind == "do" for kind, _ in state.history):
        return []
    reads = NameUsage.of(program).reads
    links = ({name, read} for name in program.concluded for read in reads.get(name, ()))
    linked = {name for link in links if link <= program.concluded for name in link}
    seen = (queries.observation(program, text) for _, text in state.history)
    latest = {
        literal.atom: literal
        for query in seen
        if state.grounder.model.senses(query)
        for literal in queries.ground_literals(query)
        if literal.atom.name in linked
    }
    return [Fact.certain(literal) for literal in latest.values()]


class StateInference:
    """What belief rules conclude from a distribution over states."""

    def __init__(self, state: Distribution) -> None:
        if readings := first_readings(state):
            state = state.under(with_facts(state.grounder.model.original, readings), readings)
        self.state, self.program = state, state.grounder.model.original
        self._sensors = self.program.concluded

    def sensed(self, patterns: Sequence[Atom]) -> SensedStates:
        state = self.state
        return SensedStates(state.grounder, state.factored, {one.name for one in patterns})

    @property
    def sensors(self) -> list[Atom]:
        """A pattern for each name that belief rules conclude."""
        signatures = self.program.signatures
        return [Atom(name, (BLANK,) * signatures[name].arity) for name in self._sensors]

    def beliefs(self, patterns: Sequence[Atom], options: InferenceOptions) -> Beliefs:
        """The beliefs that fit the patterns. With none, those in all the sensors."""
        queried, patterns = bool(patterns), patterns or self.sensors
        sensed, constants = self.sensed(patterns), Constants()
        rows = list(self._of_state(sensed, [p for p in patterns if p.name not in self._sensors]))
        atoms = sensed.model.variables([p for p in patterns if p.name in self._sensors])
        if not queried:
            given = {one.atom for fact in sensed.model.program.facts for one in fact.literals}
            atoms = [atom for atom in atoms if atom not in given]
        means, warnings = mean_verdicts(sensed, atoms, options)
        for atom, verdicts in means.items():
            values = list(self._rows(atom, verdicts))
            if atom in patterns or any(row[1:3] != (0, 1) or row[4] for row in values):
                rows += values
        rows.sort(key=lambda row: reading_order(row[0].atom))
        by_name = groupby(rows, lambda row: row[0].atom.name)
        sections = [_section(name, list(means), constants) for name, means in by_name]
        unnamed = {
            atom: mean.upper.item(0, mean.values.index(None))
            for atom, mean in means.items()
            if None in mean.values
        }
        return Beliefs(
            self, options, sections, constants, warnings=warnings, networked=True, unnamed=unnamed
        )

    def _of_state(self, sensed: SensedStates, patterns: Sequence[Atom]) -> Iterator[Row]:
        """The marginals of the state's variables, and of defined ones."""
        features, places = sensed.model.features, _fitting(sensed, patterns)
        truths = sensed.truths[places].tolist()
        marginals = sensed.prior.truth_probabilities(sensed.logic.diagrams, truths)
        chances = {features[k]: p for k, p in zip(places.tolist(), marginals, strict=True) if p}
        for atom in filter(is_ground, patterns):
            for value in self._listed_values(atom):
                chances.setdefault(Literal(atom, "=", value), 0.0)
        fluent = self.state.grounder.model.changing
        for literal, p in chances.items():
            origin = BY_BAYES if literal.atom.name in fluent or 0 < p < 1 else BY_FACT
            origin = BY_DEFINITION if literal.atom.name in self.program.defined else origin
            yield literal, p, p, p, False, origin

    def _listed_values(self, atom: Atom) -> tuple[Constant, ...]:
        signature = self.program.signatures[atom.name]
        return (TRUE,) if signature.yes_no else signature.values

    def _rows(self, atom: Atom, mean: Verdicts) -> Iterator[Row]:
        figures = (end[0].tolist() for end in (mean.lower, mean.upper, mean.shares))
        yes_no, conflict = self.program.signatures[atom.name].yes_no, mean.conflict.item()
        for value, lower, upper, estimate in zip(mean.values, *figures, strict=True):
            if value is not None and not (yes_no and value == FALSE):
                yield (
                    Literal(atom, "=", value),
                    lower,
                    upper,
                    estimate,
                    conflict,
                    mean.origin.item(),
                )

    def conjunction(self, literals: Sequence[Literal], options: InferenceOptions) -> Bounds:
        """The probability of a conjunction of ground literals."""
        sensed = self.sensed([one.atom for one in literals])
        states = states_behind(sensed, [one.atom for one in literals], options)
        mean = sensed.model.bounds(literals, sensed.completed(states), options).mean(states.weights)
        return Bounds(*_widened(*mean, states.samples))

    def joint(self, patterns: Sequence[Atom], count: int) -> Joint:
        """The likeliest joint values of the sensors and state variables that fit the patterns."""
        sensed = self.sensed(patterns)
        model, asked = sensed.model, [p for p in patterns if p.name in self._sensors]
        shown = _fitting(sensed, [p for p in patterns if p not in asked])
        places = distinct(joined([shown, model.inputs(model.variables(asked))]))
        states = sensed.listed(places)
        table = sensed.completed(states)
        yes_no = [p for p in patterns if p not in asked and self.program.signatures[p.name].yes_no]
        atoms = [*(model.features[p].atom for p in shown.tolist()), *filter(is_ground, yes_no)]
        false = {a: Literal(a, "=", FALSE) for a in atoms if self.program.signatures[a.name].yes_no}
        names = [pattern.name for pattern in patterns]
        totals: dict[tuple[Literal, ...], float] = defaultdict(float)
        for state, weight, values in zip(
            table.T, states.weights, model.joints(asked, table), strict=True
        ):
            holding = (model.features[place] for place in shown[state[shown]].tolist())
            said = (false | {literal.atom: literal for literal in holding}).values()
            for reading, chance in values.items():
                literals = sorted(
                    [*said, *reading],
                    key=lambda x: (names.index(x.atom.name), reading_order(x.atom)),
                )
                totals[tuple(literals)] += weight * chance
        return Joint.of(self.program, dict(sorted(totals.items(), key=lambda x: -x[1])[:count]))


def states_behind(
    sensed: SensedStates, atoms: Sequence[Atom], options: InferenceOptions, most: int | None = None
) -> WeightedStates:
    """The states that these variables depend on. The exact method never samples them."""
    places = sensed.model.inputs(atoms)
    if not options.method.uses_ml:
        return sensed.listed(places)
    return sensed.states(places, most, options.samples or most or USUAL, options.seed)


def mean_verdicts(
    sensed: SensedStates, atoms: Sequence[Atom], options: InferenceOptions
) -> tuple[dict[Atom, Verdicts], tuple[Diagnostic, ...]]:
    """One row for each of these concluded variables, and the warnings."""
    alike: dict[bytes, list[Atom]] = defaultdict(list)
    for atom in atoms:
        alike[sensed.uncertain(sensed.model.inputs([atom])).tobytes()].append(atom)
    means: dict[Atom, Verdicts] = {}
    groups: list[tuple[list[Atom], WeightedStates]] = []
    for members in alike.values():
        try:
            groups.append((members, sensed.listed(sensed.model.inputs(members))))
        except LimitError:
            means |= by_network(sensed, members, options)[1]
            if left := [atom for atom in members if atom not in means]:
                groups.append((left, states_behind(sensed, left, options)))
    if not groups:
        return means, ()
    holding, blocks = sensed.side_by_side([states for _, states in groups])
    program, cells = sensed.model.cells(holding)
    left = [atom for atom in atoms if atom not in means]
    inference = TableInference(program, cells, holding.shape[1], left, options)
    verdicts = inference.answer()
    for (members, states), block in zip(groups, blocks, strict=True):
        for atom in members:
            each = verdicts[atom].take(np.r_[block])
            means[atom] = averaged(each, states.weights[None], states.samples)
    return means, inference.warnings


def averaged(verdicts: Verdicts, weights: Floats, samples: int) -> Verdicts:
    """A row for each case. `weights` is [case, state], and `verdicts` has a row for each entry."""
    lower, upper, shares = (
        np.einsum("cs,csv->cv", weights, end.reshape(*weights.shape, -1)).round(14)
        for end in (verdicts.lower, verdicts.upper, verdicts.shares)
    )
    origin = np.array(list(map(weakest, verdicts.origin.reshape(weights.shape))))
    lower, upper, origin = _widened(lower, upper, origin, samples)
    conflict = np.logical_or.reduce(verdicts.conflict.reshape(weights.shape), axis=1)
    decision = Verdicts.of(verdicts.values, lower, upper, conflict, origin).decision
    return Verdicts(verdicts.values, lower, upper, shares, decision, conflict, origin)


def _widened(lower: Floats, upper: Floats, origin: Ids, samples: int) -> tuple[Floats, Floats, Ids]:
    """Means of that many samples, with their error. None varies more than a proportion does."""
    if not samples:
        return lower, upper, origin
    count = np.array(float(samples))
    return wilson(lower, count)[0], wilson(upper, count)[1], np.full_like(origin, BY_SAMPLING)


def by_network(
    sensed: SensedStates, atoms: Sequence[Atom], options: InferenceOptions
) -> tuple[Program, dict[Atom, Verdicts]]:
    """The rules with the states as priors, and the marginals that are the means of these variables.

    Those are the exact points, if no fact reweighs the states and no cycle depends on them.
    """
    model, method = sensed.model, options.method
    places = sensed.uncertain(model.inputs(atoms))
    with suppress(LimitError):
        tables = sensed.factors(places)
        small = all(len(table.values) <= _LARGEST_PRIOR for table in tables)
        if small and method.uses_bayes and not method.samples and model.is_forward:
            groups = [
                WeightedStates(places[t.atoms], t.values.T == TRUE_ID, t.probabilities)
                for t in tables
            ]
            program = _with_priors(sensed, groups)
            verdicts = TableInference(program, {}, 1, atoms, options).answer()
            return program, {a: v for a, v in verdicts.items() if (v.exact & v.pointed).all()}
    return model.program, {}


def _with_priors(sensed: SensedStates, groups: Sequence[WeightedStates]) -> Program:
    holding, blocks = sensed.side_by_side(groups)
    program, cells = sensed.model.cells(holding)
    facts = []
    for group, block in zip(groups, blocks, strict=True):
        atoms = dict.fromkeys(sensed.model.features[place].atom for place in group.places.tolist())
        columns = [(atom, cells[atom]) for atom in atoms if atom in cells]
        states = (
            tuple(
                Literal(a, "=", c.values[c.codes[row]])
                for a, c in columns
                if c.codes[row] != UNKNOWN
            )
            for row in range(block.start, block.stop)
        )
        pairs = zip(group.weights.tolist(), states, strict=True)
        if percepts := tuple(Percept(weight, state) for weight, state in pairs if state):
            facts.append(Fact(percepts))
    return with_facts(program, facts)


def _fitting(sensed: SensedStates, patterns: Sequence[Atom]) -> Ids:
    """The places of the features on the variables that fit one of the patterns."""
    atoms = (feature.atom for feature in sensed.model.features)
    fitting = [
        any(p.name == atom.name and fits(cast(Arguments, atom.args), p) for p in patterns)
        for atom in atoms
    ]
    return np.flatnonzero(fitting)


def _section(name: str, rows: Sequence[Row], constants: Constants) -> ListedBeliefs:
    literals, *figures = zip(*rows, strict=True)
    terms = zip(*(literal.terms for literal in literals), strict=True)
    *arguments, values = map(constants.ids, terms)
    columns = map(np.array, figures)
    return ListedBeliefs(name, tuple(arguments), np.zeros_like(values), values, *columns)
