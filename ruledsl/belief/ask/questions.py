"""A question about one variable: its wording, its possible answers, and the parsing of replies."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import pairwise
from typing import cast

from attrs import frozen

from ruledsl.belief.options import ANSWER
from ruledsl.belief.tables.columns import NameUsage
from ruledsl.data.cells import is_truth_word, truth
from ruledsl.diagnostics import Diagnostic, RuleError, Span, did_you_mean, nearest
from ruledsl.display.parts import Part
from ruledsl.display.result import Result
from ruledsl.program import queries
from ruledsl.program.logic import negation, tightest
from ruledsl.program.measurements import concluded_tests
from ruledsl.program.model import Program
from ruledsl.syntax import printer
from ruledsl.syntax.constants import TRUE, Constant, constant
from ruledsl.syntax.parser import parse_fact
from ruledsl.syntax.tree import (
    ORDERINGS,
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
        """A whole fact, about this variable or any other; or a concluded test, as in `> 14`."""
        subject = f"{self.program.show(self.atom)} " * reply.startswith(("<", ">"))
        try:
            fact = queries.fact(self.program, subject + reply, ANSWER)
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
        for test in concluded_tests(self.program, self.atom.name):
            sides = (test.literal((), holds) for holds in (True, False))
            values += "".join(f"; or {one.op} {printer.term(test.bound)}" for one in sides)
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
