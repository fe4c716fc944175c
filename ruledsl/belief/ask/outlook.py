"""What the goal would come to, under answers that have not been given yet."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from attrs import frozen

from ruledsl.belief.ask.questions import Question
from ruledsl.belief.bayes.network import Codes, Flags, Floats
from ruledsl.belief.literals import opposite
from ruledsl.belief.tables.decision import decide
from ruledsl.belief.tables.rows import TableInference, Verdicts
from ruledsl.data.table import UNKNOWN, Column
from ruledsl.program.model import Program
from ruledsl.syntax.tree import BLANK, TOLERANCE, Literal, Var, passes


@frozen
class Goal:
    """A claim to decide on, or with the value BLANK, a variable.

    The claim is decided for if its share is above the `threshold`.
    """

    literal: Literal
    method: str
    independent: bool
    threshold: float = 0.5


@frozen(eq=False)
class Outcomes:
    """Arrays [row, decision], and by row. Row 0 is the present: nothing more is answered."""

    claims: tuple[Literal, ...]
    lower: Floats
    upper: Floats
    shares: Floats
    decision: Codes
    lead: Floats
    """How far the present decision is ahead of the best other one."""
    exact: Flags

    @property
    def possible(self) -> Flags:
        flags: Flags = self.shares.sum(axis=1) > 0
        return flags | ~self.exact

    @property
    def changed(self) -> Flags:
        flags: Flags = self.decision != self.decision[0]
        return flags & self.possible


@frozen(eq=False)
class Outlook:
    """A scenario is a row of codes, one for each question: the number of a value, or UNKNOWN."""

    program: Program
    goal: Goal
    questions: Sequence[Question]

    def blank(self, rows: int) -> Codes:
        return np.full((rows, len(self.questions)), UNKNOWN, np.int32)

    def outcomes(self, scenarios: Codes) -> Outcomes:
        """Row `i + 1` is for scenario `i`."""
        codes, goal = np.concatenate([self.blank(1), scenarios]), self.goal
        evidence = {
            question.atom: Column(question.atom.name, question.values, column)
            for question, column in zip(self.questions, codes.T, strict=True)
            if column.max() != UNKNOWN
        }
        atom = goal.literal.atom
        rows = TableInference(
            self.program, evidence, len(codes), [atom], goal.method, goal.independent
        )
        return _outcomes(goal, rows.answer()[atom])

    def expectations(self) -> list[tuple[Floats, bool]]:
        """How likely each answer to each question is now, and whether that is exact."""
        atoms, goal = [question.atom for question in self.questions], self.goal
        found = TableInference(self.program, {}, 1, atoms, goal.method, goal.independent).answer()
        return [(_chances(q, found[q.atom]), bool(found[q.atom].exact[0])) for q in self.questions]


def _chances(question: Question, verdicts: Verdicts) -> Floats:
    """Values that the verdicts do not name share what is left."""
    if not verdicts.lower.any() and (verdicts.upper == 1).all():
        return np.full(len(question.values), 1 / len(question.values))
    shares = dict(zip(verdicts.values, verdicts.shares[0], strict=True))
    others = sum(value not in shares for value in question.values)
    rest = shares.get(None, 0) / max(others, 1)
    chances: Floats = np.array([shares.get(value, rest) for value in question.values])
    return chances / max(float(chances.sum()), TOLERANCE)


def _outcomes(goal: Goal, verdicts: Verdicts) -> Outcomes:
    literal, values = goal.literal, verdicts.values
    if isinstance(literal.value, Var):
        assert literal.value == BLANK
        claims = tuple(Literal(literal.atom, "=", value) for value in values if value is not None)
        lower, upper, shares = verdicts.lower, verdicts.upper, verdicts.shares
        scores, decision = shares[:, : len(claims)], verdicts.decision
    else:
        claims, bound = (literal, opposite(literal)), literal.value
        held = [literal.op == "!=" if v is None else passes(v, literal.op, bound) for v in values]
        sides = np.array([held, np.logical_not(held)], float).T
        lower, most, shares = (a @ sides for a in (verdicts.lower, verdicts.upper, verdicts.shares))
        lower = np.maximum(lower, 1 - most[:, ::-1])
        upper = 1 - lower[:, ::-1]
        scores = shares * [1 - goal.threshold, goal.threshold]
        decision = decide(scores, scores)[1]
    others = np.delete(scores, decision[0], axis=1) if decision[0] >= 0 else scores
    own = scores[:, decision[0]] if decision[0] >= 0 else 0
    lead = own - others.max(axis=1, initial=0)
    return Outcomes(claims, lower, upper, shares, decision, lead, verdicts.exact)
