"""A consultation as a value: each answer gives a new one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import cast

from attrs import evolve, frozen

from ruledsl.belief.answers import Solution
from ruledsl.belief.ask.outlook import Goal, Outcomes, Outlook
from ruledsl.belief.ask.questions import Question, question
from ruledsl.belief.ask.relevance import MOST_VARIABLES, Relevance
from ruledsl.belief.ask.search import NO_NEWS, Search
from ruledsl.belief.bayes import faults
from ruledsl.belief.bayes.method import posteriors
from ruledsl.belief.bayes.network import Codes
from ruledsl.belief.explain import phrases
from ruledsl.belief.explain.lookup import Lookup
from ruledsl.belief.explain.proposition import explain, fault
from ruledsl.belief.ground.sources import Arguments
from ruledsl.belief.listing import fits
from ruledsl.belief.tables.columns import Uses
from ruledsl.data.table import UNKNOWN
from ruledsl.display.parts import Explanation, Part, Reason, Result, Styled, number
from ruledsl.program.build import with_facts
from ruledsl.program.model import Program
from ruledsl.syntax.diagnostics import Diagnostic, RuleError
from ruledsl.syntax.tree import BLANK, TOLERANCE, Atom, Fact, Literal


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


@frozen(eq=False, repr=False, slots=False)
class Consultation:
    program: Program
    goal: Goal
    only: tuple[Atom, ...]
    """The patterns that a variable must fit to be asked about, if there are any."""
    listed: frozenset[str]
    """The names that had facts at the start."""
    facts: tuple[Fact, ...] = ()
    """The answers so far."""
    passed: frozenset[Atom] = frozenset()
    """The variables that are not to be asked about again."""

    @cached_property
    def question(self) -> Question | None:
        """What to ask next, or None once no answers could change the decision."""
        place = self._search.best()
        return None if place is None else self._search.outlook.questions[place]

    def answer(self, reply: str) -> Consultation:
        """Takes a value, a probability, a whole fact or "unknown", or raises RuleError."""
        asked = self._pending()
        fact = asked.read(reply)
        if fact is None:
            return evolve(self, passed=self.passed | {asked.atom})
        after = evolve(self, program=with_facts(self.program, [fact]), facts=(*self.facts, fact))
        after._solution.answer([self.goal.literal.atom], self.goal.method)  # it may be impossible
        return after

    def why(self) -> Explanation:
        """What each answer to the question would do, and by which rules."""
        asked, search, program = self._pending(), self._search, self.program
        place = search.outlook.questions.index(asked)
        name, goal = program.show(asked.atom), program.show(self.goal.literal.atom)
        children = [Reason(f"now: {self._standing(0)}")]
        children += phrases.some(list(self._prospects(place)), Reason, "answers")
        upset = search.upset.scenario
        if upset is not None and not search.outcomes.changed[search.rows_of(place)].any():
            children.append(Reason(f"the decision would change with {self._told(upset)}"))
        links = list(self._relevance.route(asked.atom))
        rules = phrases.some(links, lambda link: phrases.statement(program, *link[:2]), "rules")
        children.append(Reason(f"it bears on {goal} through", children=tuple(rules)))
        text = f"{name} is needed, with other answers, to tell anything about {goal}"
        if (bits := search.worth[place]) > NO_NEWS:
            text = f"{name} tells most about {goal}: {bits:.3g} bits"
        return Explanation((Reason(text, children=tuple(children), role="title"),))

    def result(self) -> Conclusion:
        """The decision on the answers so far, and its explanation."""
        goal, now = self.goal, self._search.outcomes
        usual = evolve(goal, method="auto" if goal.method == "eager" else goal.method)
        plain = Outlook(self.program, usual, ()).outcomes(self._search.moves[:0, :0])
        sharper = abs(plain.lower[0] - now.lower[0]).max(initial=0) > 1e-9
        decided = int(now.decision[0])
        shown = (
            now.claims[decided] if decided >= 0 and goal.literal.value == BLANK else goal.literal
        )
        method = goal.method if sharper else usual.method
        explanation = explain(self.program, shown, method, goal.independent)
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
    def _solution(self) -> Solution:
        return Solution(self.program, self.goal.independent, fold=False)

    @cached_property
    def _lookup(self) -> Lookup:
        return Lookup(self._solution.updated)

    def _walk(self, effects: bool) -> Relevance:
        return Relevance(self._lookup, self.goal.literal.atom, self.listed, effects)

    @cached_property
    def _linked(self) -> Relevance:
        return self._walk(effects=self.goal.method != "ml")

    @cached_property
    def _chosen(self) -> tuple[Relevance, Search]:
        """Effects are worth asking about only where Bayes' rule would use the answers."""
        search = self._searched(self._linked)
        if not search.outcomes.exact.any():
            causes = self._walk(effects=False)
            if set(causes.unknown) != set(self._linked.unknown):
                return causes, self._searched(causes)
        return self._linked, search

    @property
    def _relevance(self) -> Relevance:
        return self._chosen[0]

    @property
    def _search(self) -> Search:
        return self._chosen[1]

    def _searched(self, relevance: Relevance) -> Search:
        uses = Uses.of(self.program)
        given = self._lookup.is_source(self.goal.literal.atom)
        atoms = [] if given else filter(self._askable, relevance.unknown)
        narrowed = (self._still_open(question(self.program, atom, uses)) for atom in atoms)
        questions = [one for one in narrowed if len(one.values) > 1]
        return Search(Outlook(self.program, self.goal, questions), relevance.conjunctions)

    def _still_open(self, asked: Question) -> Question:
        """The question without the answers that certain rules have ruled out."""
        against = (Literal(asked.atom, "!=", value) for value in asked.values)
        doubts = (1 - self._lookup.updated.lower_of(literal) for literal in against)
        pairs = zip(asked.values, doubts, strict=True)
        return evolve(asked, values=tuple(value for value, doubt in pairs if doubt > TOLERANCE))

    def _askable(self, atom: Atom) -> bool:
        wanted = (p.name == atom.name and fits(cast(Arguments, atom.args), p) for p in self.only)
        return atom not in self.passed and (any(wanted) or not self.only)

    def _prospects(self, place: int) -> Iterator[str]:
        search = self._search
        asked, (chances, exact) = search.outlook.questions[place], search.expectations[place]
        for row, value in enumerate(asked.values, search.rows_of(place).start):
            chance = f" (chance {number(chances[asked.values.index(value)])})" if exact else ""
            if search.outcomes.possible[row]:
                yield f"if {asked.describe(value)}{chance}: {self._standing(row)}"

    def _standing(self, row: int) -> str:
        """The claim's belief, or that of the variable's likeliest value."""
        outcomes = self._search.outcomes
        place = max(int(outcomes.decision[row]), 0) if self.goal.literal.value == BLANK else 0
        if not outcomes.claims or outcomes.upper[row, place] - outcomes.lower[row, place] == 1:
            return "unknown"
        belief = phrases.interval(outcomes.lower[row, place], outcomes.upper[row, place])
        change = ", which changes the decision" * bool(outcomes.changed[row])
        return f"{self.program.show(outcomes.claims[place])} is {belief}{change}"

    def _told(self, scenario: Codes) -> str:
        pairs = zip(self._search.outlook.questions, scenario, strict=True)
        return faults.listed([q.describe(q.values[code]) for q, code in pairs if code != UNKNOWN])

    def _notes(self) -> Iterator[Part]:
        search = self._search
        if self.question and search.upset.scenario is not None:
            yield f"It is still open: it would change with {self._told(search.upset.scenario)}."
        elif not search.outlook.questions:
            yield "Nothing is left to ask."
        elif tried := search.upset.tried:
            yield f"No further answers could change it{self._reach(tried)}."
        else:
            yield "A search of the further answers, too many to try all, found none to change it."
        if self._relevance.cut_short:
            yield f"Only the nearest variables, at most {MOST_VARIABLES}, were considered."
        if self._relevance is not self._linked and not self._relevance.links:
            yield from self._unusable_effects()

    def _reach(self, tried: Outcomes) -> str:
        if self.goal.literal.value == BLANK:
            return ""
        low, high = tried.lower[tried.possible, 0].min(), tried.upper[tried.possible, 0].max()
        claim = self.program.show(tried.claims[0])
        return f": {claim} would stay within {phrases.interval(low, high)}" * bool(
            1e-9 < high - low < 1
        )

    def _unusable_effects(self) -> Iterator[Reason]:
        net, goal = self._lookup.net, self.goal.literal.atom
        effects = self._linked.unknown
        try:
            if effects and (variable := net.atoms.find(goal)) > 0:
                posteriors(net, "exact", [variable])
        except RuleError as error:
            names = faults.listed([self.program.show(atom) for atom in effects])
            text = f"Nothing is asked about {names}: the network is not complete"
            yield Reason(text, children=(fault(error.diagnostics[0]),), role="quiet")


def consult(program: Program, goal: Goal, only: Iterable[Atom]) -> Consultation:
    """Raises RuleError if no answer could bear on the goal, or the facts are impossible."""
    atom, signature = goal.literal.atom, program.signatures[goal.literal.atom.name]
    if atom.name not in program.concluded:
        message = f"no belief rule concludes {program.show(atom)}"
        hint = (
            "choose a goal that rules conclude; to reason back from its effects, add its base rate"
        )
        raise RuleError(Diagnostic("usage", message, atom.span, hint))
    if goal.literal.value == BLANK and len(signature.values) == 1:
        goal = evolve(goal, literal=Literal(atom, "=", signature.values[0]))
    if not 0 < goal.threshold < 1 or (goal.threshold != 0.5 and goal.literal.value == BLANK):
        message = "a threshold lies between 0 and 1, and is for one claim"
        raise RuleError(Diagnostic("usage", message, hint="name a value, as in Risk = high"))
    stated = {literal.atom.name for fact in program.facts for literal in fact.literals}
    listed = frozenset({*stated, *(table.name for table in program.tables), *program.defined})
    consultation = Consultation(program, goal, tuple(only), listed)
    consultation._solution.answer([atom], goal.method)
    return consultation
