"""The question that tells most, and answers that would change the decision."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from ruledsl.belief.ask.outlook import Outcomes, Outlook
from ruledsl.belief.bayes.network import Codes, Floats
from ruledsl.data.table import UNKNOWN
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import Literal, passes

NO_NEWS = 1e-12  # bits
EXHAUSTIVE = 20_000  # combinations of answers that are all tried
SAMPLED = 300
BEAM = 3


class Upset(NamedTuple):
    """Answers that change the decision, if any were found. `tried` is set if all were tried."""

    scenario: Codes | None
    tried: Outcomes | None = None


class Search:
    """The moves are the single answers, and the sets of answers that would make a rule apply."""

    def __init__(self, outlook: Outlook, conjunctions: Iterable[tuple[Literal, ...]]) -> None:
        self.outlook, questions = outlook, outlook.questions
        self.sizes = np.array([len(question.values) for question in questions], np.intp)
        self.starts = self.sizes.cumsum() - self.sizes
        singles = outlook.blank(int(self.sizes.sum()))
        asked = np.arange(len(questions)).repeat(self.sizes)
        singles[np.arange(len(asked)), asked] = np.arange(len(asked)) - self.starts[asked]
        self._place = {question.atom: place for place, question in enumerate(questions)}
        sets = np.concatenate([outlook.blank(0), *map(self._meeting, conjunctions)])
        sets = sets[(sets != UNKNOWN).sum(axis=1) > 1]
        self.moves: Codes = np.concatenate(
            [singles, np.unique(sets, axis=0) if len(sets) else sets]
        )
        self.outcomes = outlook.outcomes(self.moves)

    def _meeting(self, conditions: tuple[Literal, ...]) -> Codes:
        scenario = self.outlook.blank(1)
        for place in {self._place[c.atom] for c in conditions if c.atom in self._place}:
            question = self.outlook.questions[place]
            tests = [(c.op, cast(Constant, c.value)) for c in conditions if c.atom == question.atom]
            fits = (all(passes(value, *test) for test in tests) for value in question.values)
            scenario[0, place] = next((code for code, fit in enumerate(fits) if fit), UNKNOWN)
        return scenario

    def rows_of(self, place: int) -> slice:
        """The outcomes of each answer to one question."""
        return slice(1 + self.starts[place], 1 + self.starts[place] + self.sizes[place])

    @cached_property
    def expectations(self) -> list[tuple[Floats, bool]]:
        return self.outlook.expectations()

    @cached_property
    def worth(self) -> Floats:
        """The bits that each question is expected to tell about the goal.

        In a complete network that is the mutual information. Elsewhere a rule says nothing until
        all its conditions are known, so those share what it would tell.
        """
        shares, expected = self.outcomes.shares, self.expectations
        own = [
            _information(p, shares[self.rows_of(place)]) for place, (p, _) in enumerate(expected)
        ]
        worth = np.array(own)
        for row in range(self.sizes.sum(), len(self.moves)):
            places = (self.moves[row] != UNKNOWN).nonzero()[0]
            if self.outcomes.possible[row + 1] and not all(expected[p][1] for p in places):
                chance = math.prod(expected[p][0][self.moves[row, p]] for p in places)
                bits = _information(np.array([chance, 1 - chance]), shares[[row + 1, 0]])
                worth[places] = np.maximum(worth[places], bits / len(places))
        return worth

    @cached_property
    def upset(self) -> Upset:
        if (found := _fewest(self.moves, self.outcomes)) is not None:
            return Upset(self._pared(found))
        program = self.outlook.program
        # A definition with arguments costs a fresh net for each row.
        slow = any(program.signatures[name].arity for name in program.defined)
        budget = SAMPLED if slow else EXHAUSTIVE * 200 // max(len(program.belief_rules), 200)
        if math.prod((self.sizes + 1).tolist()) > budget:
            return Upset(self._climbed())
        scenarios = np.indices((self.sizes + 1).tolist()).reshape(len(self.sizes), -1).T - 1
        outcomes = self.outlook.outcomes(scenarios)
        return Upset(_fewest(scenarios, outcomes), outcomes)

    def best(self) -> int | None:
        """The place of the question to ask, or None if no answers would change the decision."""
        if not len(self.sizes) or self.upset.scenario is None:
            return None
        if self.worth.max() > NO_NEWS:
            return int((self.worth >= self.worth.max() * (1 - 1e-9)).argmax())
        return int((self.upset.scenario != UNKNOWN).argmax())

    def _climbed(self) -> Codes | None:
        """A beam search for answers that cut the decision's lead, from moves and random answers."""
        random = np.random.default_rng(0).integers(0, self.sizes, (SAMPLED, len(self.sizes)))
        scenarios, least = np.concatenate([self.moves, random]), math.inf
        while True:
            outcomes = self.outlook.outcomes(scenarios)
            if (found := _fewest(scenarios, outcomes)) is not None:
                return self._pared(found)
            leads = np.where(outcomes.possible, outcomes.lead, math.inf)[1:]
            if leads.min() >= least - 1e-6 * abs(least) and least < math.inf:
                return None
            least, beam = leads.min(), scenarios[np.argsort(leads, kind="stable")[:BEAM], None]
            moved = np.where(self.moves == UNKNOWN, beam, self.moves)
            retracted = np.where(np.eye(len(self.sizes), dtype=np.bool_), UNKNOWN, beam)
            scenarios = np.concatenate([moved, retracted], axis=1).reshape(-1, len(self.sizes))

    def _pared(self, scenario: Codes) -> Codes:
        """The scenario without the answers that it can spare."""
        while len(answered := (scenario != UNKNOWN).nonzero()[0]) > 1:
            fewer = np.tile(scenario, (len(answered), 1))
            fewer[np.arange(len(answered)), answered] = UNKNOWN
            spare = answered[self.outlook.outcomes(fewer).changed[1:]]
            if not len(spare):
                break
            fewer = np.tile(scenario, (len(spare), 1))
            fewer[:, spare] = np.where(np.tri(len(spare), dtype=np.bool_), UNKNOWN, scenario[spare])
            scenario = fewer[self.outlook.outcomes(fewer).changed[1:]][-1]
        return scenario


def _fewest(scenarios: Codes, outcomes: Outcomes) -> Codes | None:
    """Of the scenarios that change the decision, the one with the fewest answers."""
    changing = outcomes.changed[1:].nonzero()[0]
    if not len(changing):
        return None
    counts = (scenarios[changing] != UNKNOWN).sum(axis=1)
    return np.asarray(scenarios[changing[np.lexsort((outcomes.lead[1:][changing], counts))[0]]])


def _information(chances: Floats, shares: Floats) -> float:
    """The mutual information of an answer and the goal: the sum of the answers' J-measures."""
    joint = chances[:, None] * shares
    apart = joint.sum(axis=1, keepdims=True) * joint.sum(axis=0) / max(joint.sum(), NO_NEWS)
    return float((joint[joint > 0] * np.log2(joint[joint > 0] / apart[joint > 0])).sum())
