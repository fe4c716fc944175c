"""Belief rules on a distribution over states: the law of total probability, and virtual evidence.

Only the joint states of what one question depends on are listed, so independent parts of the
state are never multiplied out.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from math import prod
from typing import cast

import numpy as np

from ruledsl.arrays.keys import distinct
from ruledsl.arrays.ragged import Grouping, joined
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.belief.beliefs import Beliefs
from ruledsl.belief.conjunctions import Bounds, weakest
from ruledsl.belief.joint import Joint
from ruledsl.belief.listing import ListedBeliefs
from ruledsl.belief.options import InferenceOptions
from ruledsl.belief.propositions import Arguments
from ruledsl.belief.solution import BY_DEFINITION, BY_FACT, fits
from ruledsl.belief.tables.decisions import Verdicts
from ruledsl.belief.tables.rows import TableInference
from ruledsl.diagnostics import Diagnostic
from ruledsl.dynamics.exact.factored import FactoredDistribution, joint_states
from ruledsl.dynamics.exact.mdd import too_many
from ruledsl.dynamics.grounding import ActionGrounder
from ruledsl.dynamics.sensors import SensorModel, reading_order
from ruledsl.dynamics.step import History
from ruledsl.match.constants import FALSE_ID, TRUE_ID, Constants
from ruledsl.program.logic import is_ground
from ruledsl.syntax.constants import FALSE, TRUE, Constant
from ruledsl.syntax.tree import BLANK, Atom, Literal

Row = tuple[Literal, float, float, float, bool, int]
"""A proposition with its lower end, upper end, estimate, conflict and origin."""


class SensedStates:
    """A sensor model's features as diagrams, in a workspace of the distribution."""

    def __init__(
        self, grounder: ActionGrounder, factored: FactoredDistribution, names: Collection[str]
    ) -> None:
        self.prior = prior = factored.compact
        self.model = SensorModel(grounder, prior.possible, names)
        self.logic, states = prior.workspace(self.model.circuit.links())
        self.truths = self.model.circuit.hold(self.logic, states)

    def joint(self, places: Ids) -> tuple[Mask, Floats]:
        """The joint states of these features, as [feature, state], and their probabilities."""
        prior, diagrams, roots = self.prior, self.logic.diagrams, self.truths[places]
        features = FactoredDistribution(prior.model, diagrams, History(roots), prior.evidence)
        tables = [table for table in features.tables(roots) if len(table.atoms)]
        if prod(len(table.values) for table in tables) > diagrams.limits.states:
            raise too_many(diagrams.limits, tables[-1].origin)
        rows, chances = joint_states(roots, tables)
        return rows.T == TRUE_ID, chances

    def table(self, groups: Sequence[Ids]) -> tuple[Mask, list[tuple[slice, Floats]]]:
        """A table of all the features, with the rows and weights of each group's joint states.

        Groups with no uncertain feature in common share rows.
        """
        filled, blocks = np.zeros(len(self.truths), np.intp), {}
        groups = [places[self.truths[places] < 0] for places in groups]
        for places in groups:
            if places.tobytes() not in blocks:
                (states, chances), start = self.joint(places), filled[places].max(initial=0)
                rows = slice(start, start + len(chances))
                blocks[places.tobytes()], filled[places] = (
                    (places, rows, states, chances),
                    rows.stop,
                )
        held = (self.truths == TRUE_ID)[:, None].repeat(filled.max(initial=1), axis=1)
        for places, rows, states, _ in blocks.values():
            held[places, rows] = states
        return held, [blocks[places.tobytes()][1::2] for places in groups]

    def states_behind(self, literals: Sequence[Literal]) -> tuple[Ids, Mask, Floats]:
        """The uncertain features that a reading depends on, their joint states, and the weights."""
        places = self.model.inputs(one.atom for one in literals)
        held, ((_, chances),) = self.table([places])
        return places[self.truths[places] < 0], held, chances

    def reading(self, literals: Sequence[Literal]) -> list[int]:
        """The diagrams whose conjunction is a fresh reading."""
        return list(map(self._virtual_evidence, self.model.independent(literals)))

    def _virtual_evidence(self, literals: Sequence[Literal]) -> int:
        """A diagram that new choices make true with the reading's probability in each state."""
        logic, (places, held, _) = self.logic, self.states_behind(literals)
        levels, level = np.unique(self.model.likelihoods(literals, held), return_inverse=True)
        diagrams, cases = logic.diagrams, logic.always(len(level))
        truths = self.truths[places]
        for holds, truth, denial in zip(held[places], truths, logic.negate(truths), strict=True):
            cases = logic.both(cases, np.where(holds, truth, denial))
        cases, chances = logic.some(cases, Grouping(level, len(levels))), []
        deepest = max(map(diagrams.depth, [TRUE_ID, *truths.tolist()]))
        for chance in levels.tolist():
            if 0 < chance < 1:
                choice = diagrams.choice([chance, 1 - chance], literals[0].span, deepest)
                chances.append(diagrams.node(choice, {TRUE_ID: 1, FALSE_ID: 2}))
            else:
                chances.append(TRUE_ID if chance >= 1 else FALSE_ID)
        return logic.any(logic.both(cases, np.array(chances, np.int32)))


class StateInference:
    """Each belief is the mean, over the states, of the belief in each."""

    def __init__(self, grounder: ActionGrounder, factored: FactoredDistribution) -> None:
        self.program, self._sensors = grounder.model.original, grounder.model.original.concluded
        self._grounder, self._factored = grounder, factored

    def _sensed(self, patterns: Sequence[Atom]) -> SensedStates:
        return SensedStates(self._grounder, self._factored, {one.name for one in patterns})

    def beliefs(self, patterns: Sequence[Atom], options: InferenceOptions) -> Beliefs:
        """The beliefs that fit the patterns. With none, those in all the sensors."""
        signatures, stated = self.program.signatures, bool(patterns)
        patterns = patterns or [Atom(n, (BLANK,) * signatures[n].arity) for n in self._sensors]
        sensed, constants = self._sensed(patterns), Constants()
        rows = list(self._of_state(sensed, [p for p in patterns if p.name not in self._sensors]))
        atoms = sensed.model.variables([p for p in patterns if p.name in self._sensors])
        if not stated:
            given = {one.atom for fact in sensed.model.program.facts for one in fact.literals}
            atoms = [atom for atom in atoms if atom not in given]
        warnings: tuple[Diagnostic, ...] = ()
        if atoms:
            held, blocks = sensed.table([sensed.model.inputs([atom]) for atom in atoms])
            program, cells = sensed.model.cells(held)
            inference = TableInference(program, cells, held.shape[1], atoms, options)
            found, warnings = inference.answer(), inference.warnings
            for atom, (states, weights) in zip(atoms, blocks, strict=True):
                means = list(self._means(atom, found[atom].take(np.r_[states]), weights))
                if atom in patterns or any(row[1:3] != (0, 1) or row[4] for row in means):
                    rows += means
        rows.sort(key=lambda row: reading_order(row[0].atom))
        by_name = groupby(rows, lambda row: row[0].atom.name)
        sections = [_section(name, list(means), constants) for name, means in by_name]
        return Beliefs(self, options, sections, constants, warnings=warnings, networked=True)

    def _of_state(self, sensed: SensedStates, patterns: Sequence[Atom]) -> Iterator[Row]:
        """The marginals of the state's own variables, and of defined ones."""
        features, places = sensed.model.features, _fitting(sensed, patterns)
        found = sensed.prior.truth_probabilities(
            sensed.logic.diagrams, sensed.truths[places].tolist()
        )
        chances = {features[place]: p for place, p in zip(places.tolist(), found, strict=True) if p}
        for atom in filter(is_ground, patterns):
            for value in self._listed_values(atom):
                chances.setdefault(Literal(atom, "=", value), 0.0)
        for literal, p in chances.items():
            origin = BY_DEFINITION if literal.atom.name in self.program.defined else BY_FACT
            yield literal, p, p, p, False, origin

    def _listed_values(self, atom: Atom) -> tuple[Constant, ...]:
        signature = self.program.signatures[atom.name]
        return (TRUE,) if signature.yes_no else signature.values

    def _means(self, atom: Atom, verdicts: Verdicts, weights: Floats) -> Iterator[Row]:
        ends = verdicts.lower, verdicts.upper, verdicts.shares
        figures = ((weights @ end).round(14).tolist() for end in ends)
        origin = weakest(verdicts.origin)
        yes_no = self.program.signatures[atom.name].yes_no
        for value, lower, upper, estimate in zip(verdicts.values, *figures, strict=True):
            if value is not None and not (yes_no and value == FALSE):
                conflict = bool(verdicts.conflict.any())
                yield Literal(atom, "=", value), lower, upper, estimate, conflict, origin

    def conjunction(self, literals: Sequence[Literal], options: InferenceOptions) -> Bounds:
        """The probability of a conjunction of ground literals."""
        sensed = self._sensed([one.atom for one in literals])
        _, held, weights = sensed.states_behind(literals)
        return sensed.model.bounds(literals, held, options).mean(weights)

    def joint(self, patterns: Sequence[Atom], count: int) -> Joint:
        """The likeliest joint values of the sensors and state variables that fit the patterns."""
        sensed = self._sensed(patterns)
        model, asked = sensed.model, [p for p in patterns if p.name in self._sensors]
        shown = _fitting(sensed, [p for p in patterns if p not in asked])
        places = distinct(joined([shown, model.inputs(model.variables(asked))]))
        held, ((_, weights),) = sensed.table([places])
        yes_no = [p for p in patterns if p not in asked and self.program.signatures[p.name].yes_no]
        atoms = [*(model.features[p].atom for p in shown.tolist()), *filter(is_ground, yes_no)]
        false = {a: Literal(a, "=", FALSE) for a in atoms if self.program.signatures[a.name].yes_no}
        names = [pattern.name for pattern in patterns]
        totals: dict[tuple[Literal, ...], float] = defaultdict(float)
        for state, weight, values in zip(held.T, weights, model.joints(asked, held), strict=True):
            holding = (model.features[place] for place in shown[state[shown]].tolist())
            said = (false | {literal.atom: literal for literal in holding}).values()
            for reading, chance in values.items():
                literals = sorted(
                    [*said, *reading],
                    key=lambda x: (names.index(x.atom.name), reading_order(x.atom)),
                )
                totals[tuple(literals)] += weight * chance
        return Joint.of(self.program, dict(sorted(totals.items(), key=lambda x: -x[1])[:count]))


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
