"""Myopic value of information: which variable to observe next, and when to stop.

`WhatIf` evaluates the goal under hypothetical answers. `ValueOfInformation` ranks the variables by
their mutual information with the goal, and searches for answers that would change the decision.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import starmap
from typing import NamedTuple, cast

import numpy as np
from attrs import evolve, frozen

from ruledsl.arrays.keys import expand_ranges
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.belief.ask.memory import WorkingMemory, rough
from ruledsl.belief.options import InferenceOptions
from ruledsl.belief.tables.decisions import Verdicts, decide, satisfying
from ruledsl.data.table import UNKNOWN, Column
from ruledsl.diagnostics import LimitError
from ruledsl.program.logic import negation
from ruledsl.program.measurements import concluded_tests
from ruledsl.program.model import Program
from ruledsl.syntax.constants import FALSE, TRUE, Constant
from ruledsl.syntax.tree import (
    BLANK,
    TOLERANCE,
    Atom,
    Literal,
    passes,
)

MIN_BITS = 1e-12  # less information than this counts as none
WORTH_BITS = 1e-3  # a question worth asking, if no search for a change of decision is affordable
MAX_ENUMERATED = 20_000  # up to this many combinations of answers are all tried
RANDOM_STARTS = 300  # random starts of the beam search
BEAM_WIDTH = 3
SMALL_NET, SMALL_NET_SCENARIOS = 40, 20_000  # rules, and what Bayes' rule affords on that many
MAX_CASES = 200_000  # scenarios times the states in which each is tried


@frozen
class Goal:
    """A claim to decide on, or with the value BLANK, a variable.

    The claim is accepted if its estimated probability is above `threshold`.
    """

    literal: Literal
    options: InferenceOptions
    threshold: float = 0.5


@frozen(eq=False)
class GoalBeliefs:
    """The goal under each scenario, as arrays [row, claim] and [row]. Row 0 adds no answers."""

    claims: tuple[Literal, ...]
    lower: Floats
    upper: Floats
    shares: Floats
    decision: Ids
    margin: Floats
    """How far row 0's decision is ahead of the best alternative."""
    exact: Mask

    @property
    def possible(self) -> Mask:
        flags: Mask = self.shares.sum(axis=1) > 0
        return flags | ~self.exact

    def shares_of(self, claims: Sequence[Literal]) -> Floats:
        """`shares` for other claims on the goal. A last column may be for the unnamed values."""
        if tuple(claims) == self.claims:
            return self.shares
        claimed = self.shares[:, [self.claims.index(claim) for claim in claims]]
        return np.column_stack([claimed, self.shares.sum(axis=1) - claimed.sum(axis=1)])

    @property
    def changed(self) -> Mask:
        flags: Mask = self.decision != self.decision[0]
        return flags & self.possible


class Forecast(NamedTuple):
    """A variable's present `chances` of each answer, and whether they are a network's."""

    chances: Floats
    known: bool
    goal: Floats | None = None
    """The goal's probabilities [answer, claim], if Bayes' rule gives them."""


@frozen(eq=False, slots=False)
class WhatIf:
    """Evaluates scenarios: rows with one code a variable, its answer's number or UNKNOWN."""

    memory: WorkingMemory
    goal: Goal
    domains: Mapping[Atom, Sequence[Constant]]
    """The variables that may be asked about, each with its possible answers."""

    @property
    def program(self) -> Program:
        return self.memory.program

    def blank(self, rows: int) -> Ids:
        return np.full((rows, len(self.domains)), UNKNOWN, np.int32)

    def beliefs(self, scenarios: Ids) -> GoalBeliefs:
        """Row `i + 1` is for scenario `i`."""
        codes, goal = np.concatenate([self.blank(1), scenarios]), self.goal
        evidence = {
            atom: Column(atom.name, tuple(values), column)
            for (atom, values), column in zip(self.domains.items(), codes.T, strict=True)
            if column.max() != UNKNOWN
        }
        atom = goal.literal.atom
        return _goal_beliefs(goal, self._verdicts(evidence, len(codes), [atom])[atom])

    @cached_property
    def now(self) -> GoalBeliefs:
        return _goal_beliefs(self.goal, self._prior)

    @cached_property
    def _prior(self) -> Verdicts:
        atom = self.goal.literal.atom
        return self._verdicts({}, 1, [atom])[atom]

    def _verdicts(
        self, evidence: Mapping[Atom, Column], count: int, atoms: Sequence[Atom]
    ) -> dict[Atom, Verdicts]:
        return self.memory.verdicts(atoms, self.goal.options, evidence, count)

    def forecasts(self) -> list[Forecast]:
        """One for each variable.

        Mutual information is symmetric. So where the goal has one distribution, one inference for
        each of its values takes the place of one for each answer.
        """
        domains, goal = dict(starmap(self._believed, self.domains.items())), self.goal.literal
        atoms = list(domains)
        prior = self._prior
        possible = (prior.shares[0] > 0).nonzero()[0]
        values = tuple(cast(Constant, prior.values[code]) for code in possible.tolist())
        if self.goal.options.method.uses_bayes and prior.pointed[0] and None not in values:
            cells = {goal.atom: Column(goal.atom.name, values, np.arange(len(values)))}
            verdicts = self._verdicts(cells, len(values), atoms)
            weights = (prior.shares.T * _claims(goal, prior)[1])[possible]
            return [_reversed(domains[atom], verdicts[atom], weights) for atom in atoms]
        verdicts = self._verdicts({}, 1, atoms)
        return [
            Forecast(_distribution(domains[a], verdicts[a], 0), bool(verdicts[a].pointed[0]))
            for a in atoms
        ]

    def _believed(self, atom: Atom, values: Sequence[Constant]) -> tuple[Atom, Sequence[Constant]]:
        """The variable and its answers, or the concluded test that those answers settle."""
        for test in concluded_tests(self.program, atom.name):
            truths = [TRUE if passes(value, test.op, test.bound) else FALSE for value in values]
            if len(values) == len(set(truths)):
                return Atom(test, atom.args), truths
        return atom, values

    def roughly(self) -> WhatIf:
        """The same, but it turns to sampling far sooner, and draws fewer samples."""
        goal = evolve(self.goal, options=rough(self.goal.options))
        return WhatIf(self.memory.roughly(), goal, self.domains)


def _reversed(values: Sequence[Constant], verdicts: Verdicts, weights: Floats) -> Forecast:
    """Bayes' rule, on a row of verdicts for each value of the goal. `weights` is [value, claim]."""
    rows = [_distribution(values, verdicts, row) for row in range(len(weights))]
    joint = np.transpose(rows) @ weights
    chances = joint.sum(axis=1)
    if not verdicts.pointed.all():
        return Forecast(chances, False)
    return Forecast(chances, True, joint / chances.clip(1e-300)[:, None])


def _distribution(values: Sequence[Constant], verdicts: Verdicts, row: int) -> Floats:
    """Uniform if nothing is known. Values that no rule names share the remaining probability."""
    if not verdicts.lower[row].any() and (verdicts.upper[row] == 1).all():
        return np.full(len(values), 1 / len(values))
    shares = dict(zip(verdicts.values, verdicts.shares[row], strict=True))
    others = sum(value not in shares for value in values)
    rest = shares.get(None, 0) / max(others, 1)
    chances: Floats = np.array([shares.get(value, rest) for value in values])
    return chances / max(float(chances.sum()), TOLERANCE)


def _claims(goal: Literal, verdicts: Verdicts) -> tuple[tuple[Literal, ...], Floats]:
    """The claims to decide between, and which values make each true, as [value, claim]."""
    if goal.value == BLANK:
        named = (value for value in verdicts.values if value is not None)
        return tuple(Literal(goal.atom, "=", v) for v in named), np.eye(len(verdicts.values))
    passing = satisfying(goal, verdicts.values)
    return (goal, negation(goal)), np.array([passing, ~passing], float).T


def _goal_beliefs(goal: Goal, verdicts: Verdicts) -> GoalBeliefs:
    claims, sides = _claims(goal.literal, verdicts)
    lower, upper, shares = (a @ sides for a in (verdicts.lower, verdicts.upper, verdicts.shares))
    if goal.literal.value == BLANK:
        scores, decision = shares[:, : len(claims)], verdicts.decision
    else:
        lower = np.maximum(lower, 1 - upper[:, ::-1])
        upper = 1 - lower[:, ::-1]
        scores = shares * [1 - goal.threshold, goal.threshold]
        decision = decide(scores, scores)[1]
    others = np.delete(scores, decision[0], axis=1) if decision[0] >= 0 else scores
    score = scores[:, decision[0]] if decision[0] >= 0 else 0
    margin = score - others.max(axis=1, initial=0)
    return GoalBeliefs(claims, lower, upper, shares, decision, margin, verdicts.exact)


class Counterfactual(NamedTuple):
    """Answers that change the decision, if found. `enumerated` is set by an exhaustive search."""

    scenario: Ids | None
    enumerated: GoalBeliefs | None = None
    searched: bool = True
    """False if only the strongest answers were tried."""


class ValueOfInformation:
    """Ranks the variables. A move is one answer, or a set of answers that makes a rule apply."""

    def __init__(self, what_if: WhatIf, conjunctions: Iterable[tuple[Literal, ...]]) -> None:
        self.what_if, domains = what_if, what_if.domains
        self.rough = what_if.roughly()
        """It ranks the questions. Nothing that it finds is claimed of the decision."""
        self.sizes = np.array([len(values) for values in domains.values()], np.intp)
        self.asked, codes = expand_ranges(np.zeros_like(self.sizes), self.sizes)
        self.singles = what_if.blank(len(codes))
        self.singles[np.arange(len(codes)), self.asked] = codes
        self._place = {atom: place for place, atom in enumerate(domains)}
        sets = np.concatenate([what_if.blank(0), *map(self._satisfying, conjunctions)])
        sets = sets[(sets != UNKNOWN).sum(axis=1) > 1]
        self.sets: Ids = np.unique(sets, axis=0) if len(sets) else sets
        self.moves: Ids = np.concatenate([self.singles, self.sets])

    def _satisfying(self, conditions: tuple[Literal, ...]) -> Ids:
        """A scenario that satisfies as many of a rule's conditions as can be asked about."""
        scenario, domains = self.what_if.blank(1), self.what_if.domains
        for atom in {c.atom for c in conditions if c.atom in domains}:
            tests = [(c.op, cast(Constant, c.value)) for c in conditions if c.atom == atom]
            fits = (all(passes(value, *test) for test in tests) for value in domains[atom])
            code = next((code for code, fit in enumerate(fits) if fit), UNKNOWN)
            scenario[0, self._place[atom]] = code
        return scenario

    def answers_to(self, place: int) -> GoalBeliefs:
        """The goal now, and after each answer to one question."""
        return self.what_if.beliefs(self.singles[self.asked == place])

    @cached_property
    def forecasts(self) -> list[Forecast]:
        return self.rough.forecasts()

    @cached_property
    def _outcomes(self) -> Floats:
        """The goal's probabilities after each move, as [move, claim].

        A set of answers whose variables all have them by Bayes' rule is left at the present ones.
        """
        now = self.rough.now.shares
        outcomes = now.repeat(len(self.moves), axis=0)
        lacking = np.array([one.goal is None for one in self.forecasts])
        for place, one in enumerate(self.forecasts):
            if one.goal is not None:
                outcomes[: len(self.asked)][self.asked == place] = one.goal
        if (tried := (self.moves[:, lacking] != UNKNOWN).any(axis=1)).any():
            after = self.rough.beliefs(self.moves[tried])
            outcomes[tried] = after.shares_of(self.rough.now.claims)[1:]
        return outcomes

    @cached_property
    def information_gain(self) -> Floats:
        """The expected information gain of each question about the goal, in bits.

        In a complete network that is the mutual information. Elsewhere a rule has no effect until
        all its conditions are known, so they share its gain equally.
        """
        singles, sets = np.split(self._outcomes, [len(self.asked)])
        now, forecasts = self.rough.now.shares[0], self.forecasts
        pairs = zip(forecasts, np.split(singles, self.sizes.cumsum()[:-1]), strict=True)
        gain = np.array([_mutual_information(one.chances, shares) for one, shares in pairs])
        for move, shares in zip(self.sets, sets, strict=True):
            places = (move != UNKNOWN).nonzero()[0]
            if shares.any() and not all(forecasts[p].known for p in places):
                chance = math.prod(forecasts[p].chances[move[p]] for p in places)
                bits = _mutual_information(np.array([chance, 1 - chance]), np.array([shares, now]))
                gain[places] = np.maximum(gain[places], bits / len(places))
        return gain

    @cached_property
    def _affordable(self) -> float:
        """How many scenarios a search may try. Bayes' rule takes far more than linear time."""
        program, domains = self.what_if.program, self.what_if.domains
        concluded = any(atom.name in program.concluded for atom in domains) or concluded_tests(
            program
        )
        cases = self.what_if.memory.cases([self.what_if.goal.literal.atom, *domains])
        most = MAX_CASES / cases if cases > 1 else math.inf
        if concluded and self.what_if.goal.options.method.uses_bayes:
            most = min(most, SMALL_NET_SCENARIOS * (SMALL_NET / max(self._size, SMALL_NET)) ** 4)
        return max(most, 27)

    @property
    def _enumerable(self) -> bool:
        program = self.what_if.program
        # A definition that has or reads arguments costs a fresh net for each row.
        names = (*program.defined, *(atom.name for atom in self.what_if.domains))
        slow = program.defined and any(program.signatures[name].arity for name in names)
        budget = RANDOM_STARTS if slow else MAX_ENUMERATED * 200 // max(self._size, 200)
        return bool(math.prod((self.sizes + 1).tolist()) <= min(budget, self._affordable))

    @property
    def _searchable(self) -> bool:
        return RANDOM_STARTS + BEAM_WIDTH * len(self.moves) <= self._affordable

    @property
    def _size(self) -> int:
        return max(len(self.what_if.program.belief_rules), len(self.sizes))

    @cached_property
    def counterfactual(self) -> Counterfactual:
        """Tries the strongest answers, then every combination, or if too many, a beam search."""
        what_if = self.what_if
        if not len(self.sizes):
            return Counterfactual(None, what_if.now)
        with suppress(LimitError):
            for scenarios in self._strongest():
                if (change := _smallest_change(scenarios, what_if.beliefs(scenarios))) is not None:
                    return Counterfactual(change)
            if self._enumerable:
                scenarios = np.indices((self.sizes + 1).tolist()).reshape(len(self.sizes), -1).T - 1
                beliefs = what_if.beliefs(scenarios)
                return Counterfactual(_smallest_change(scenarios, beliefs), beliefs)
            if self._searchable:
                return Counterfactual(self._beam_search())
        return Counterfactual(None, searched=False)

    def _strongest(self) -> Iterator[Ids]:
        """The moves that tell most against the decision: the first, the first two, four, ..."""
        now = self.rough.now
        shares, decided = self._outcomes, int(now.decision[0])
        against = (
            now.shares[0, decided] - shares[:, decided] if decided >= 0 else shares.max(axis=1)
        )
        against[~shares.any(axis=1)] = 0
        scenario, scenarios = self.what_if.blank(1)[0], []
        for move in self.moves[np.argsort(-against, kind="stable")[: (against > TOLERANCE).sum()]]:
            new = (move != UNKNOWN) & (move != scenario)
            if new.any() and (scenario[new] == UNKNOWN).all():
                scenarios.append(scenario := np.where(new, move, scenario))
        counts = {
            min(1 << power, len(scenarios)) for power in range(len(scenarios).bit_length() + 1)
        }
        tried = [scenarios[count - 1] for count in sorted(counts - {0})]
        yield from (np.array(tried[start : start + 2]) for start in range(0, len(tried), 2))

    @cached_property
    def change(self) -> Ids | None:
        """Answers that would change the decision, none of them needless if they are few."""
        scenario = self.counterfactual.scenario
        return None if scenario is None else self._minimised(scenario)

    @cached_property
    def ranked(self) -> bool:
        """Whether the questions can be ranked within the limits of rough inference."""
        try:
            return len(self.information_gain) > 0
        except LimitError:
            return False

    def best(self) -> int | None:
        """The place of the question to ask, or None if no answers would change the decision.

        Where a search is dear, it asks without one while the decision looks open, or while a
        question tells much and not every answer can be tried.
        """
        if not len(self.sizes):
            return None
        if not self.ranked:
            return 0
        gain = self.information_gain
        place, worth = int((gain >= gain.max() * (1 - 1e-9)).argmax()), gain.max() > WORTH_BITS
        dear = gain.max() > MIN_BITS and not self._searchable
        if dear and ((worth and not self._enumerable) or self._looks_open()):
            return place
        if self.counterfactual.scenario is None:
            return place if worth and not self.counterfactual.searched else None
        if gain.max() > MIN_BITS or self.change is None:
            return place
        return int((self.change != UNKNOWN).argmax())

    def _looks_open(self) -> bool:
        """Whether answers could change the decision if their log-odds added up (naive Bayes)."""
        now, goal = self.rough.now, self.what_if.goal
        if (decided := int(now.decision[0])) < 0:
            return True
        after = self._outcomes[: len(self.asked)]
        shifts = (_logit(after[:, decided]) - _logit(now.shares[0, decided])) * after.any(axis=1)
        worst = np.minimum.reduceat(shifts, self.sizes.cumsum() - self.sizes).clip(max=0).sum()
        bar = goal.threshold if decided == 0 else 1 - goal.threshold
        return bool(_logit(now.shares[0, decided]) + worst < _logit(np.array(bar)))

    def _beam_search(self) -> Ids | None:
        """Searches for answers that reduce the decision's margin until the decision changes."""
        random = np.random.default_rng(0).integers(0, self.sizes, (RANDOM_STARTS, len(self.sizes)))
        scenarios, least = np.concatenate([self.moves, random]), math.inf
        while True:
            beliefs = self.what_if.beliefs(scenarios)
            if (change := _smallest_change(scenarios, beliefs)) is not None:
                return change
            margins = np.where(beliefs.possible, beliefs.margin, math.inf)[1:]
            if margins.min() >= least - 1e-6 * abs(least) and least < math.inf:
                return None
            least, beam = (
                margins.min(),
                scenarios[np.argsort(margins, kind="stable")[:BEAM_WIDTH], None],
            )
            moved = np.where(self.moves == UNKNOWN, beam, self.moves)
            retracted = np.where(np.eye(len(self.sizes), dtype=np.bool_), UNKNOWN, beam)
            scenarios = np.concatenate([moved, retracted], axis=1).reshape(-1, len(self.sizes))

    def _minimised(self, scenario: Ids) -> Ids:
        """The scenario without the answers that it does not need to change the decision."""
        while 1 < len(answered := (scenario != UNKNOWN).nonzero()[0]) ** 2 <= self._affordable:
            fewer = np.tile(scenario, (len(answered), 1))
            fewer[np.arange(len(answered)), answered] = UNKNOWN
            redundant = answered[self.what_if.beliefs(fewer).changed[1:]]
            if not len(redundant):
                break
            fewer = np.tile(scenario, (len(redundant), 1))
            fewer[:, redundant] = np.where(
                np.tri(len(redundant), dtype=np.bool_), UNKNOWN, scenario[redundant]
            )
            scenario = fewer[self.what_if.beliefs(fewer).changed[1:]][-1]
        return scenario


def _smallest_change(scenarios: Ids, beliefs: GoalBeliefs) -> Ids | None:
    """Of the scenarios that change the decision, the one with the fewest answers."""
    changing = beliefs.changed[1:].nonzero()[0]
    if not len(changing):
        return None
    counts = (scenarios[changing] != UNKNOWN).sum(axis=1)
    return np.asarray(scenarios[changing[np.lexsort((beliefs.margin[1:][changing], counts))[0]]])


def _logit(chances: Floats) -> Floats:
    inner = chances.clip(TOLERANCE, 1 - TOLERANCE)
    return np.asarray(np.log(inner / (1 - inner)))


def _mutual_information(chances: Floats, shares: Floats) -> float:
    """The mutual information of an answer and the goal: the sum of the answers' J-measures."""
    joint = chances[:, None] * shares
    independent = joint.sum(axis=1, keepdims=True) * joint.sum(axis=0) / max(joint.sum(), MIN_BITS)
    return float((joint[joint > 0] * np.log2(joint[joint > 0] / independent[joint > 0])).sum())
