"""An expert-system consultation: its questions, the parsing of replies, and its conclusion."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, cast

from attrs import evolve, frozen

from ruledsl.arrays.types import Ids
from ruledsl.belief.ask.relevance import Relevance, RuleLink
from ruledsl.belief.ask.situation import Situation
from ruledsl.belief.ask.value_of_information import (
    MIN_BITS,
    Goal,
    GoalBeliefs,
    ValueOfInformation,
    WhatIf,
)
from ruledsl.belief.bayes import faults
from ruledsl.belief.explain import phrases
from ruledsl.belief.explain.lookup import NetLookup
from ruledsl.belief.infer import CaseInference
from ruledsl.belief.options import ANSWER
from ruledsl.belief.propositions import Arguments
from ruledsl.belief.solution import fits
from ruledsl.belief.tables.columns import NameUsage
from ruledsl.data.cells import is_truth_word, truth
from ruledsl.data.table import UNKNOWN
from ruledsl.diagnostics import Diagnostic, RuleError, Span, did_you_mean, nearest
from ruledsl.display.parts import Part, Reason, Styled, number
from ruledsl.display.result import Explanation, Result
from ruledsl.program.logic import negation, tightest
from ruledsl.program.measurements import concluded_tests
from ruledsl.program.model import Program
from ruledsl.syntax import printer
from ruledsl.syntax.constants import TRUE, Constant, constant
from ruledsl.syntax.parser import parse_fact
from ruledsl.syntax.tree import (
    BLANK,
    ORDERINGS,
    TOLERANCE,
    Atom,
    Comparison,
    Fact,
    Literal,
    Percept,
    Term,
    passes,
)

ANOTHER = "\0another"
"""Stands for every value that the rules do not name."""

_DONT_KNOW = ("unknown", "?", "")
_MAX_LISTED = 10
MAX_QUESTIONS = 500  # the nearest variables that are weighed against each other


@frozen(repr=False)
class Question(Result):
    """A question about one variable.

    `values` has one answer from each class of answers that the rules can tell apart.
    """

    program: Program
    atom: Atom
    values: tuple[Constant, ...]
    tests: tuple[Literal, ...] = ()
    """The rules' comparisons of the variable with numbers."""
    calculated: bool = False
    """Whether rules calculate with it, so that no list of answers stands for them all."""

    @property
    def wording(self) -> str:
        """The question of its `observable` line, with any arguments; or else its name."""
        if not (words := self.program.observable.get(self.atom.name)):
            return f"{self.program.show(self.atom)}?"
        arguments = ", ".join(printer.term(cast(Constant, term)) for term in self.atom.args)
        return f"{words} ({arguments})" if arguments else words

    @property
    def choices(self) -> tuple[str, ...]:
        """The words that a prompt may complete."""
        return (*self._words, "unknown", "why", "stop")

    @property
    def _named(self) -> tuple[Constant, ...]:
        return self.program.signatures[self.atom.name].values

    @property
    def _closed(self) -> bool:
        return self.program.signatures[self.atom.name].closed

    @property
    def _words(self) -> list[str]:
        yes_no = self.program.signatures[self.atom.name].yes_no
        return ["yes", "no"] if yes_no else list(map(printer.term, self._named))

    def parts(self) -> Iterable[Part]:
        words = [w for w in self._words if not self.tests or isinstance(constant(w), str)]
        words = words[:_MAX_LISTED] + ["..."] * (len(words) > _MAX_LISTED)
        if not self._closed:
            other = (
                "a number or a date" if self.calculated else "another value" if words else "a value"
            )
            words.append("a number" if self.tests else other)
        yield f"{self.wording} [{', '.join(words)}]"

    def __repr__(self) -> str:
        return f"<Question: {self}>"

    def describe(self, value: Constant) -> str:
        """The class of answers that a value stands for, as a condition."""
        if value in self._named:
            return self.program.show(Literal(self.atom, "=", value))
        if self.tests and not isinstance(value, str):
            conditions = (t if passes(value, t.op, _bound(t)) else negation(t) for t in self.tests)
            return " & ".join(map(self.program.show, tightest(conditions)))
        if value == ANOTHER and len(self._named) == 1:
            return self.program.show(Literal(self.atom, "!=", self._named[0]))
        name = self.program.show(self.atom)
        return f"another {name}" if value == ANOTHER else f"{name} = {printer.term(value)}"

    def read(self, reply: str) -> Fact | None:
        """The fact that a reply states, or None if it says that the answer is not known."""
        reply = reply.strip()
        if (value := self._named_value(reply)) is not None:
            return self._fact([(1.0, value)])
        if reply.lower() in _DONT_KNOW:
            return None
        likely = next((v for v in self._truths if truth(v) == TRUE), None)
        if likely and len(self._named) <= 2 and (chance := _probability(reply)) is not None:
            return self._fact([(chance, likely)])
        pairs = [part.partition(":") for part in reply.split("|")]
        shares = [(_probability(chance), self._value(word)) for chance, _, word in pairs]
        valid = [(p, value) for p, value in shares if p is not None and value is not None]
        if len(valid) == len(shares):
            return self._fact(valid)
        if (value := self._value(reply)) is not None:
            return self._fact([(1.0, value)])
        return self._whole_fact(reply)

    @property
    def _truths(self) -> list[Constant]:
        """The values that mean yes or no. `f` does beside `t`, and not beside `m`."""
        only_truths = all(map(truth, self._named))
        return [value for value in self._named if only_truths or is_truth_word(value)]

    def _named_value(self, word: str) -> Constant | None:
        value = constant(word.strip('"'))
        if value in self._named:
            return value
        meant = truth(value)
        alike = (v for v in self._named if str(v).casefold() == word.casefold())
        truths = (v for v in self._truths if meant and truth(v) == meant and not self.tests)
        return next(alike, next(truths, None))

    def _value(self, word: str) -> Constant | None:
        """A named value, or a new one for an open variable unless it looks like a typo."""
        if (named := self._named_value(word := word.strip())) is not None:
            return named
        value = constant(word.strip('"'))
        if self._closed or not word or (word[0] != '"' and any(mark in word for mark in ":=~&|")):
            return None
        if not isinstance(value, str):
            numeric = (
                self.tests or self.calculated or not all(isinstance(v, str) for v in self._named)
            )
            return value if numeric or not self._named else None
        is_typo = self.tests or nearest(value, self._words) or value in self.program.signatures
        return None if is_typo and word[0] != '"' else value

    def _fact(self, shares: list[tuple[float, Constant]]) -> Fact:
        percepts = (Percept(p, (Literal(self.atom, "=", value),)) for p, value in shares)
        return parse_fact(self.program.show(Fact(tuple(percepts))), ANSWER)

    def _whole_fact(self, reply: str) -> Fact:
        """A whole fact, about this variable or any other."""
        try:
            fact = parse_fact(reply, ANSWER)
        except RuleError:
            raise self._bad_reply(reply) from None
        if any(literal.atom.name not in self.program.signatures for literal in fact.literals):
            raise self._bad_reply(reply)
        return fact

    def _bad_reply(self, reply: str) -> RuleError:
        example = f"0.7: {self._words[0]}" if self._words else ""
        if self._words[:2] == ["yes", "no"]:
            example = "0.7"
        values = ", ".join(self._words[:_MAX_LISTED])
        values = f"{values}, a probability such as {example}" if values else "a value"
        values = "a number such as 1200.5, without a unit" if self.tests else values
        hint = f"give {values}; or unknown, why or stop"
        message = f"this is no answer about {self.program.show(self.atom)}"
        hint = did_you_mean(reply, self.choices, hint)
        return RuleError(Diagnostic("answer", message, Span.at("", 1, reply), hint))


def question(program: Program, atom: Atom, uses: NameUsage) -> Question:
    """The question about an atom. A numeric one gets an answer for each range that rules test."""
    signature = program.signatures[atom.name]
    if signature.closed:
        return Question(program, atom, signature.values)
    tests = _tests(program, atom) if atom.name in uses.bounds or atom.name in uses.bound else ()
    dated = any(isinstance(bound, str) for bound in uses.bounds.get(atom.name, ()))
    if dated or atom.name in uses.calculated:
        return Question(program, atom, signature.values, calculated=True)
    bounds = sorted(b for test in tests if not isinstance(b := _bound(test), str))
    numbers = [bounds[0] - 1, *bounds, bounds[-1] + 1] if bounds else []
    numbers += (
        (low + high) // 2 if high - low > 2 else (low + high) / 2 for low, high in pairwise(bounds)
    )
    kinds = {
        tuple(passes(n, test.op, _bound(test)) for test in tests): constant(str(n))
        for n in sorted(numbers)
        if n not in signature.values
    }
    objects = program.objects[:_MAX_LISTED] if atom.name in uses.bound and not tests else ()
    values = dict.fromkeys([*signature.values, *objects, *(kinds.values() or [ANOTHER])])
    return Question(program, atom, tuple(values), tests)


def _tests(program: Program, atom: Atom) -> tuple[Literal, ...]:
    """The rules' numeric comparisons of the atom: both `Age > 60` and `Age = a & a > 60`."""
    bodies = [rule.conditions for rule in program.belief_rules]
    bodies += (line.conditions for stratum in program.strata for line in stratum)
    comparisons: list[tuple[str, Term]] = [
        (t.op, t.bound) for t in concluded_tests(program, atom.name)
    ]
    for body in bodies:
        literals = [c for c in body if isinstance(c, Literal) and c.atom.name == atom.name]
        values = {literal.value for literal in literals}
        comparisons += [(literal.op, literal.value) for literal in literals]
        plain = (c for c in body if isinstance(c, Comparison) and not c.is_calculated)
        comparisons += [(c.op, c.terms[1]) for c in plain if c.left in values]
    numeric = (
        test for test in comparisons if test[0] in ORDERINGS and isinstance(test[1], int | float)
    )
    return tuple(Literal(atom, op, bound) for op, bound in dict.fromkeys(numeric))


def _bound(test: Literal) -> Constant:
    assert isinstance(test.value, int | float)
    return test.value


def _probability(text: str) -> float | None:
    """Such as 0.7 or 70%."""
    text = text.strip()
    value = constant(text.removesuffix("%").strip())
    if isinstance(value, str) or not 0 <= value <= (100 if text.endswith("%") else 1):
        return None
    return round(value / 100, 12) if text.endswith("%") else float(value)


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

    situation: Situation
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
        return self.situation.program

    @cached_property
    def question(self) -> Question | None:
        """What to ask next, or None once no answers could change the decision."""
        place = self._agenda.voi.best()
        return (
            next(iter(self._agenda.calculated), None)
            if place is None
            else self._agenda.questions[place]
        )

    def answer(self, reply: str) -> Consultation:
        """Takes a value, a probability, a whole fact or "unknown", or raises RuleError."""
        asked = self._pending()
        fact = asked.read(reply)
        if fact is None:
            return evolve(self, skipped=self.skipped | {asked.atom})
        situation = self.situation.answered(fact)
        situation.check(self.goal.literal.atom, self.goal.options)
        return evolve(self, situation=situation, facts=(*self.facts, fact))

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
        explanation = self.situation.explain(shown, goal.options)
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
        rulebook = self.situation.cache.rulebook(program)
        return NetLookup(CaseInference(program, independent, rulebook, fold=False).updated)

    @cached_property
    def _agenda(self) -> _Agenda:
        """Asks about effects only where Bayes' rule would use the answers."""
        program, goal, uses = self.program, self.goal, NameUsage.of(self.program)
        effects, companions = goal.options.method.uses_bayes, self.situation.companions
        relevance = Relevance(self._lookup, goal.literal.atom, self.listed, effects, companions)
        passed = (
            self.skipped if self.only or program.observable else self.skipped | relevance.advice
        )
        unknown = [] if self._lookup.is_source(goal.literal.atom) else relevance.unknown
        atoms = [atom for atom in unknown if atom not in passed and self._askable(atom)]
        asked = [self._still_open(question(program, atom, uses)) for atom in atoms[:MAX_QUESTIONS]]
        questions = [one for one in asked if len(one.values) > 1 and not one.calculated]
        what_if = WhatIf(self.situation, goal, {one.atom: one.values for one in questions})
        return _Agenda(
            relevance,
            questions,
            ValueOfInformation(what_if, relevance.conjunctions),
            [one for one in asked if one.calculated],
            relevance.truncated or len(atoms) > MAX_QUESTIONS,
        )

    def _still_open(self, asked: Question) -> Question:
        """The question without the answers that the state or certain rules have ruled out."""
        if (values := self.situation.values(asked.atom)) is not None:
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


def consult(situation: Situation, goal: Goal, only: Iterable[Atom]) -> Consultation:
    """Starts a consultation. Raises RuleError if no rule concludes the goal, or facts conflict."""
    program = situation.program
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
    situation.check(atom, goal.options)
    return Consultation(situation, goal, tuple(only), listed)
