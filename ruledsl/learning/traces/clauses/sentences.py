"""The conditions and effects of one statement, with a name for each of its terms."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count
from typing import Protocol

from ruledsl.learning.traces.candidates.log import Log
from ruledsl.learning.traces.candidates.terms import (
    Body,
    Bound,
    Count,
    Each,
    Feature,
    Holds,
    Named,
    Pattern,
    Reached,
    Same,
    Term,
    closed,
    needs,
)
from ruledsl.syntax import tree
from ruledsl.syntax.constants import FALSE, TRUE
from ruledsl.syntax.tree import Atom, Comparison, Condition, Definition, Literal, Var


class Glossary(Protocol):
    """The names that all the statements of a file share."""

    log: Log
    taken: set[str]

    def the(self, term: Term) -> str | None:
        """The term's deictic name, if it has one."""

    def define(self, counted: Count) -> tuple[str, tuple[Term, ...], bool]:
        """The name of a count's definition, its arguments, and whether it gives a number."""


class Sentence:
    """Terms that the body says are the same get one name."""

    def __init__(self, glossary: Glossary, body: Body = ()) -> None:
        self.glossary, self.log, self.body = glossary, glossary.log, body
        self._names: dict[Term, tree.Term] = {}
        letters = chain("xyzuvw", (f"x{number}" for number in count(2)))
        self._letters = (Var(name) for name in letters if name not in glossary.taken)
        self._equal: dict[Term, Term] = {}
        for feature in body:
            if isinstance(feature, Same) and feature.sign:
                kept, other = sorted(map(self._root, feature.given), key=self._vagueness)
                if kept != other:
                    self._equal[other] = kept

    def _vagueness(self, term: Term) -> int:
        return 0 if isinstance(term, Named) else 1 if self.glossary.the(term) else 2

    def _root(self, term: Term) -> Term:
        while term in self._equal:
            term = self._equal[term]
        return term

    @property
    def variables(self) -> tuple[Var, ...]:
        return tuple(name for name in self._names.values() if isinstance(name, Var))

    def term(self, term: Term) -> tree.Term:
        term = self._root(term)
        if isinstance(term, Named):
            return self.log.constants[term.code]
        if term not in self._names:
            self._names[term] = self.glossary.the(term) or next(self._letters)
        return self._names[term]

    def literal(self, holds: Holds) -> Literal:
        pattern = holds.pattern
        terms = [self.term(t or Reached(pattern, place)) for place, t in enumerate(pattern.terms)]
        if self.log.facts[pattern.name].valued:
            op, value = "=" if holds.sign else "!=", terms.pop()
        else:
            op, value = "=", TRUE if holds.sign else FALSE
        return Literal(Atom(pattern.name, tuple(terms)), op, value, pattern.lag)

    def conditions(
        self, heads: Sequence[Holds], summed_up: Sequence[Feature], idle: Sequence[Feature]
    ) -> tuple[Condition, ...]:
        """The `summed_up` conditions ask only whether something fits. The `idle` are left out."""
        parts = closed(part for feature in self.body for part in _spelt_out(feature))
        links = (Holds(feature.count.link) for feature in self.body if isinstance(feature, Each))
        binding = self._binding([*parts, *heads], links)
        written: list[Condition] = []
        for feature in self._unmeasured(parts, binding):
            if not isinstance(feature, Holds) or not feature.pattern.blanks:
                written += self._test(feature)
            elif feature not in idle:
                written += self._search(feature, feature in binding, feature in summed_up)
        return tuple(dict.fromkeys(written))

    def description(self, counted: Count) -> tuple[Definition, tuple[Term, ...]]:
        """A nameless definition, and the terms that its head stands for."""
        given = tuple(term for term in counted.given if not isinstance(term, Named))
        self._names = {term: next(self._letters) for term in given}
        conditions: list[Condition] = []
        binding = self._binding(counted.parts, [Holds(counted.link)])
        for feature in self._unmeasured(counted.parts, binding):
            reaches = isinstance(feature, Holds) and feature.pattern.blanks
            conditions += [self._inline(feature)] if reaches else self._test(feature)
        head = Atom("", self.variables[: len(given)])
        return Definition(head, tuple(conditions), self.variables[len(given) :]), given

    def _measured(self, feature: Feature) -> Pattern | None:
        """The variable whose value a bound tests, as in `Level(x) >= 3`."""
        if isinstance(feature, Bound) and isinstance(term := feature.quantity, Reached):
            return term.pattern if self.log.reads_value(term.pattern) else None
        return None

    def _binding(self, parts: Iterable[Feature], links: Iterable[Holds]) -> set[Feature]:
        """The conditions whose blanks need a logical variable."""
        return {*needs(part for part in parts if not self._measured(part)), *links}

    def _unmeasured(self, parts: Body, binding: set[Feature]) -> list[Feature]:
        """`Level >= 3` already says that Level has a value."""
        measured = {Holds(pattern) for part in parts if (pattern := self._measured(part))}
        return [part for part in parts if part in binding or part not in measured]

    def _search(self, feature: Holds, binds: bool, summed_up: bool) -> Iterator[Condition]:
        if summed_up or not feature.sign:
            yield self._tally(Count(feature.pattern), ">=" if feature.sign else "<", 1)
        elif not binds:
            yield self._inline(feature)
        if binds and not self.glossary.the(feature.pattern.blanks[0]):
            yield self._inline(feature)

    def _inline(self, feature: Feature) -> Literal:
        assert isinstance(feature, Holds)
        for blank in feature.pattern.blanks:
            if self._root(blank) == blank and blank not in self._names:
                self._names[blank] = next(self._letters)
        return self.literal(feature)

    def _test(self, feature: Feature) -> Iterator[Condition]:
        match feature:
            case Holds():
                yield self.literal(feature)
            case Same(left, right, False):
                terms = self.term(left), self.term(right)
                first, second = terms if isinstance(terms[0], Var) else terms[::-1]
                yield Comparison(first, "!=", second)
            case Bound(quantity, op, number):
                if isinstance(quantity, Count):
                    yield self._tally(quantity, op, number)
                elif measured := self._measured(feature):
                    atom = Atom(measured.name, tuple(map(self.term, measured.given)))
                    yield Literal(atom, op, number, measured.lag)
                else:
                    yield Comparison(self.term(quantity), op, number)

    def _tally(self, counted: Count, op: str, number: float) -> Literal:
        name, given, is_number = self.glossary.define(counted)
        atom = Atom(name, tuple(map(self.term, given)))
        if is_number:
            return Literal(atom, op, number)
        return Literal(atom, "=", TRUE if op == ">=" else FALSE)


def _spelt_out(feature: Feature) -> Body:
    return feature.count.parts if isinstance(feature, Each) else (feature,)
