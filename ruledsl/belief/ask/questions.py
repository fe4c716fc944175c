"""A question about one variable: the answers worth trying, and reading the one that is given."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import pairwise

from attrs import frozen

from ruledsl.belief.literals import opposite, tightest
from ruledsl.belief.tables.columns import Uses
from ruledsl.data.cells import truth
from ruledsl.display.parts import Part, Result
from ruledsl.program.model import Program
from ruledsl.syntax import printer
from ruledsl.syntax.constants import TRUE, Constant, constant
from ruledsl.syntax.diagnostics import Diagnostic, RuleError, Span, did_you_mean, nearest
from ruledsl.syntax.parser import parse_fact
from ruledsl.syntax.tree import ORDERINGS, Atom, Comparison, Fact, Literal, Percept, passes

ORIGIN = "<answer>"
ANOTHER = "\0another"
"""Stands for every value that the rules do not name."""

_DONT_KNOW = ("unknown", "?", "")
_LISTED = 10


@frozen(repr=False)
class Question(Result):
    """`values` has one answer of each kind that the rules can tell apart."""

    program: Program
    atom: Atom
    values: tuple[Constant, ...]
    tests: tuple[Literal, ...] = ()
    """The rules' comparisons of the variable with numbers."""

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
        words = words[:_LISTED] + ["..."] * (len(words) > _LISTED)
        if not self._closed:
            words.append("a number" if self.tests else "another value" if words else "a value")
        yield f"{self.program.show(self.atom)}? [{', '.join(words)}]"

    def __repr__(self) -> str:
        return f"<Question: {self}>"

    def describe(self, value: Constant) -> str:
        """The kind of answer that a value stands for, as a condition."""
        if value in self._named:
            return self.program.show(Literal(self.atom, "=", value))
        if self.tests and not isinstance(value, str):
            held = (t if passes(value, t.op, _bound(t)) else opposite(t) for t in self.tests)
            return " & ".join(map(self.program.show, tightest(held)))
        if value == ANOTHER and len(self._named) == 1:
            return self.program.show(Literal(self.atom, "!=", self._named[0]))
        name = self.program.show(self.atom)
        return f"another {name}" if value == ANOTHER else f"{name} = {printer.term(value)}"

    def read(self, reply: str) -> Fact | None:
        """The fact that a reply states, or None if it says that the answer is not known."""
        reply = reply.strip()
        if (value := self._named_by(reply)) is not None:
            return self._fact([(1.0, value)])
        if reply.lower() in _DONT_KNOW:
            return None
        likely = next((v for v in self._named if truth(v) == TRUE), None)
        if likely and len(self._named) <= 2 and (chance := _probability(reply)) is not None:
            return self._fact([(chance, likely)])
        pairs = [part.partition(":") for part in reply.split("|")]
        shares = [(_probability(chance), self._value(word)) for chance, _, word in pairs]
        sound = [(p, value) for p, value in shares if p is not None and value is not None]
        if len(sound) == len(shares):
            return self._fact(sound)
        if (value := self._value(reply)) is not None:
            return self._fact([(1.0, value)])
        return self._volunteered(reply)

    def _named_by(self, word: str) -> Constant | None:
        value = constant(word.strip('"'))
        if value in self._named:
            return value
        meant = truth({"y": "yes", "n": "no"}.get(word.lower(), value))
        alike = (v for v in self._named if str(v).casefold() == word.casefold())
        truths = (v for v in self._named if meant and truth(v) == meant and not self.tests)
        return next(alike, next(truths, None))

    def _value(self, word: str) -> Constant | None:
        """A named value, or one that an open variable may have and that looks like no slip."""
        if (named := self._named_by(word := word.strip())) is not None:
            return named
        value = constant(word.strip('"'))
        if self._closed or not word or (word[0] != '"' and any(mark in word for mark in ":=~&|")):
            return None
        if not isinstance(value, str):
            numeric = self.tests or not all(isinstance(v, str) for v in self._named)
            return value if numeric or not self._named else None
        slip = self.tests or nearest(value, self._words) or value in self.program.signatures
        return None if slip and word[0] != '"' else value

    def _fact(self, shares: list[tuple[float, Constant]]) -> Fact:
        percepts = (Percept(p, (Literal(self.atom, "=", value),)) for p, value in shares)
        return parse_fact(self.program.show(Fact(tuple(percepts))), ORIGIN)

    def _volunteered(self, reply: str) -> Fact:
        """A whole fact, about this variable or any other."""
        try:
            fact = parse_fact(reply, ORIGIN)
        except RuleError:
            raise self._misread(reply) from None
        if any(literal.atom.name not in self.program.signatures for literal in fact.literals):
            raise self._misread(reply)
        return fact

    def _misread(self, reply: str) -> RuleError:
        example = f"0.7: {self._words[0]}" if self._words else "0.7: 5"
        if self._words[:2] == ["yes", "no"]:
            example = "0.7"
        values = "a number" if self.tests else ", ".join(self._words[:_LISTED]) or "a value"
        hint = f"give {values}, a probability such as {example}, unknown, why or stop"
        message = f"this is no answer about {self.program.show(self.atom)}"
        hint = did_you_mean(reply, self.choices, hint)
        return RuleError(Diagnostic("answer", message, Span.at("", 1, reply), hint))


def question(program: Program, atom: Atom, uses: Uses) -> Question:
    signature = program.signatures[atom.name]
    if signature.closed:
        return Question(program, atom, signature.values)
    tests = _tests(program, atom) if atom.name in uses.bounds or atom.name in uses.bound else ()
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
    objects = program.objects[:_LISTED] if atom.name in uses.bound and not tests else ()
    values = dict.fromkeys([*signature.values, *objects, *(kinds.values() or [ANOTHER])])
    return Question(program, atom, tuple(values), tests)


def _tests(program: Program, atom: Atom) -> tuple[Literal, ...]:
    """Both `Age > 60`, and `Age = a & a > 60`."""
    bodies = [rule.conditions for rule in program.belief_rules]
    bodies += (line.conditions for stratum in program.strata for line in stratum)
    found = []
    for body in bodies:
        own = [c for c in body if isinstance(c, Literal) and c.atom.name == atom.name]
        held = {literal.value for literal in own}
        found += [(literal.op, literal.value) for literal in own]
        found += [(c.op, c.right) for c in body if isinstance(c, Comparison) and c.left in held]
    numeric = (test for test in found if test[0] in ORDERINGS and isinstance(test[1], int | float))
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
