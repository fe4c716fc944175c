"""An expert-system consultation: the next question, why it is asked, and the conclusion."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple, cast

from attrs import evolve, frozen

from ruledsl.arrays.types import Ids
from ruledsl.belief.ask.memory import WorkingMemory
from ruledsl.belief.ask.questions import Question, question
from ruledsl.belief.ask.relevance import Relevance, RuleLink
from ruledsl.belief.ask.value_of_information import (
    MIN_BITS,
    Goal,
    GoalBeliefs,
    ValueOfInformation,
    WhatIf,
)
from ruledsl.belief.bayes.construction import faults
from ruledsl.belief.explain import phrases
from ruledsl.belief.explain.lookup import NetLookup
from ruledsl.belief.ground.propositions import Arguments
from ruledsl.belief.infer import CaseInference
from ruledsl.belief.solution import fits
from ruledsl.belief.tables.columns import NameUsage
from ruledsl.data.table import UNKNOWN
from ruledsl.diagnostics import Diagnostic, RuleError
from ruledsl.display.parts import Part, Reason, Styled, number
from ruledsl.display.result import Explanation, Result
from ruledsl.program.model import Program
from ruledsl.syntax.tree import (
    BLANK,
    TOLERANCE,
    Atom,
    Fact,
    Literal,
)

MAX_QUESTIONS = 500  # the nearest variables that are weighed against each other


@frozen(repr=False)
class Conclusion(Result):
    """`decision` is None on a tie. `notes` say why there were no more questions."""

    decision: str | None
    lower: float
    upper: float
    notes: tuple[Part, ...]
    explanation: Explanation

    def parts(self) -> Iterable[Part]:
        belief = phrases.interval(self.lower, self.upper)
        yield Styled(
            f"Decision: {self.decision}, at {belief}" if self.decision else "Decision: none",
            "title",
        )
        yield from (*self.notes, "", *self.explanation.parts())

    def __repr__(self) -> str:
        return f"<Conclusion: {self.decision}>"


class _Agenda(NamedTuple):
    """The questions that may be asked now, how they bear on the goal, and their value."""

    relevance: Relevance
    questions: list[Question]
    voi: ValueOfInformation
    calculated: list[Question]
    """Those whose answers cannot all be tried, which are asked when the others are done."""
    truncated: bool


@frozen(eq=False, repr=False, slots=False)
class Consultation:
    """An immutable dialogue: each answer returns a new one."""

    memory: WorkingMemory
    goal: Goal
    only: tuple[Atom, ...]
    """The patterns that a variable must fit to be asked about, if there are any."""
    listed: frozenset[str]
    """The names that had facts at the start."""
    facts: tuple[Fact, ...] = ()
    """The answers so far."""
    skipped: frozenset[Atom] = frozenset()
    """The variables that were answered with "unknown"."""

    @property
    def program(self) -> Program:
        return self.memory.program

    @cached_property
    def question(self) -> Question | None:
        """What to ask next, or None once no answers could change the decision."""
        place = self._agenda.voi.best()
        return (
            next(iter(self._agenda.calculated), None)
            if place is None
            else self._agenda.questions[place]
        )

    def answer(self, reply: str | float) -> Consultation:
        """Takes a value, a probability, a whole fact or "unknown", or raises RuleError."""
        asked = self._pending()
        fact = asked.read(str(reply))
        if fact is None:
            return evolve(self, skipped=self.skipped | {asked.atom})
        memory = self.memory.answered(fact)
        memory.check(self.goal.literal.atom, self.goal.options)
        return evolve(self, memory=memory, facts=(*self.facts, fact))

    def why(self) -> Explanation:
        """What each answer to the question would do, and by which rules."""
        asked, voi, program = self._pending(), self._agenda.voi, self.program
        name, goal = program.show(asked.atom), program.show(self.goal.literal.atom)
        children = [Reason(f"now: {self._belief_text(voi.what_if.now, 0)}")]
        text = f"{name} is needed, with other answers, to tell anything about {goal}"
        if asked.calculated:
            text = f"{name} goes into a calculation that bears on {goal}"
        else:
            after = voi.answers_to(place := self._agenda.questions.index(asked))
            children += phrases.abridged(
                list(self._answer_effects(place, after)), Reason, "answers"
            )
            if not after.changed.any() and voi.change is not None:
                answers = self._scenario_text(voi.change)
                children.append(Reason(f"the decision would change with {answers}"))
            if voi.ranked and (bits := voi.information_gain[place]) > MIN_BITS:
                text = f"{name} tells most about {goal}: {bits:.3g} bits"
        links = [link for link in self._agenda.relevance.route(asked.atom) if link.statement]

        def cited(link: RuleLink) -> Reason:
            assert link.statement
            return phrases.statement(program, link.statement, link.binding)

        rules = phrases.abridged(links, cited, "rules")
        children.append(Reason(f"it bears on {goal} through", children=tuple(rules)))
        return Explanation((Reason(text, children=tuple(children), role="title"),))

    def result(self) -> Conclusion:
        """The decision on the answers so far, and its explanation."""
        goal, now = self.goal, self._agenda.voi.what_if.now
        decided = int(now.decision[0])
        shown = (
            now.claims[decided] if decided >= 0 and goal.literal.value == BLANK else goal.literal
        )
        explanation = self.memory.explain(shown, goal.options)
        if decided < 0:
            return Conclusion(None, 0.0, 1.0, tuple(self._notes()), explanation)
        lower, upper = float(now.lower[0, decided]), float(now.upper[0, decided])
        decision = self.program.show(now.claims[decided])
        return Conclusion(decision, lower, upper, tuple(self._notes()), explanation)

    def __repr__(self) -> str:
        return f"<Consultation: {len(self.facts)} answers on {self.goal.literal.atom}>"

    def _pending(self) -> Question:
        if self.question is None:
            raise RuleError(Diagnostic("usage", "there are no more questions", hint="see result()"))
        return self.question

    @cached_property
    def _lookup(self) -> NetLookup:
        program, independent = self.program, self.goal.options.independent
        rulebook = self.memory.cache.rulebook(program)
        return NetLookup(CaseInference(program, independent, rulebook, fold=False).updated)

    @cached_property
    def _agenda(self) -> _Agenda:
        """Asks about effects only where Bayes' rule would use the answers."""
        program, goal, uses = self.program, self.goal, NameUsage.of(self.program)
        effects, companions = goal.options.method.uses_bayes, self.memory.companions
        relevance = Relevance(self._lookup, goal.literal.atom, self.listed, effects, companions)
        passed = (
            self.skipped if self.only or program.observable else self.skipped | relevance.advice
        )
        unknown = [] if relevance.is_certain(goal.literal.atom) else relevance.unknown
        atoms = [atom for atom in unknown if atom not in passed and self._askable(atom)]
        asked = [self._still_open(question(program, atom, uses)) for atom in atoms[:MAX_QUESTIONS]]
        questions = [one for one in asked if len(one.values) > 1 and not one.calculated]
        what_if = WhatIf(self.memory, goal, {one.atom: one.values for one in questions})
        return _Agenda(
            relevance,
            questions,
            ValueOfInformation(what_if, relevance.conjunctions),
            [one for one in asked if one.calculated],
            relevance.truncated or len(atoms) > MAX_QUESTIONS,
        )

    def _still_open(self, asked: Question) -> Question:
        """The question without the answers that the state or certain rules have ruled out."""
        if (values := self.memory.values(asked.atom)) is not None:
            return evolve(asked, values=values, calculated=False)
        against = (Literal(asked.atom, "!=", value) for value in asked.values)
        uppers = (1 - self._lookup.updated.lower_of(literal) for literal in against)
        pairs = zip(asked.values, uppers, strict=True)
        return evolve(asked, values=tuple(value for value, upper in pairs if upper > TOLERANCE))

    def _askable(self, atom: Atom) -> bool:
        wanted = (p.name == atom.name and fits(cast(Arguments, atom.args), p) for p in self.only)
        observable = atom.name in self.program.observable or not self.program.observable
        return observable and (any(wanted) or not self.only)

    def _answer_effects(self, place: int, after: GoalBeliefs) -> Iterator[str]:
        asked, voi = self._agenda.questions[place], self._agenda.voi
        for row, value in enumerate(asked.values, 1):
            chance = ""
            if voi.ranked and (forecast := voi.forecasts[place]).known:
                chance = f" (chance {number(forecast.chances[row - 1])})"
            if after.possible[row]:
                yield f"if {asked.describe(value)}{chance}: {self._belief_text(after, row)}"

    def _belief_text(self, beliefs: GoalBeliefs, row: int) -> str:
        """The claim's belief, or that of the variable's likeliest value."""
        place = max(int(beliefs.decision[row]), 0) if self.goal.literal.value == BLANK else 0
        if not beliefs.claims or beliefs.upper[row, place] - beliefs.lower[row, place] == 1:
            return "unknown"
        belief = phrases.interval(beliefs.lower[row, place], beliefs.upper[row, place])
        change = ", which changes the decision" * bool(beliefs.changed[row])
        return f"{self.program.show(beliefs.claims[place])} is {belief}{change}"

    def _scenario_text(self, scenario: Ids) -> str:
        pairs = zip(self._agenda.questions, scenario, strict=True)
        return faults.listed([q.describe(q.values[code]) for q, code in pairs if code != UNKNOWN])

    def _notes(self) -> Iterator[Part]:
        agenda, voi = self._agenda, self._agenda.voi
        scope = " about the nearest variables" * agenda.truncated
        if voi.change is not None:
            yield f"It is still open: it would change with {self._scenario_text(voi.change)}."
        elif self.question:
            yield f"It may still be open: {self.program.show(self.question.atom)} is not known."
        elif not agenda.questions:
            yield f"Nothing is left to ask{scope}."
        elif enumerated := voi.counterfactual.enumerated:
            yield f"No further answers{scope} could change it{self._range_text(enumerated)}."
        else:
            yield "A search of the further answers, too many to try all, found none to change it."
        if agenda.truncated:
            yield "There are too many variables to weigh all; --only narrows them."

    def _range_text(self, enumerated: GoalBeliefs) -> str:
        if self.goal.literal.value == BLANK:
            return ""
        low, high = (
            enumerated.lower[enumerated.possible, 0].min(),
            enumerated.upper[enumerated.possible, 0].max(),
        )
        claim = self.program.show(enumerated.claims[0])
        return f": {claim} would stay within {phrases.interval(low, high)}" * bool(
            1e-9 < high - low < 1
        )


def consult(memory: WorkingMemory, goal: Goal, only: Iterable[Atom]) -> Consultation:
    """Starts a consultation. Raises RuleError if nothing can move the goal, or facts conflict."""
    program = memory.program
    atom, signature = goal.literal.atom, program.signatures[goal.literal.atom.name]
    if atom.name not in program.inferred and memory.values(atom) is None:
        message = f"no belief rule concludes {program.show(atom)}"
        hint = "choose a goal that rules conclude; to reason back from its effects, add its prior"
        raise RuleError(Diagnostic("usage", message, atom.span, hint))
    if goal.literal.value == BLANK and len(signature.values) == 1:
        goal = evolve(goal, literal=Literal(atom, "=", signature.values[0]))
    if not 0 < goal.threshold < 1 or (goal.threshold != 0.5 and goal.literal.value == BLANK):
        message = "a threshold lies between 0 and 1, and is for one claim"
        raise RuleError(Diagnostic("usage", message, hint="name a value, as in Risk = high"))
    stated = {literal.atom.name for fact in program.facts for literal in fact.literals}
    listed = frozenset({*stated, *(table.name for table in program.tables), *program.defined})
    memory.check(atom, goal.options)
    return Consultation(memory, goal, tuple(only), listed)
