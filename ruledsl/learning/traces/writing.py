"""Clauses as syntax: logical variables get names, and descriptions become definitions."""

from __future__ import annotations

import typing
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count

import numpy as np
from attrs import evolve

from ruledsl.learning.traces.findings import Clause
from ruledsl.learning.traces.log import Facts, Log
from ruledsl.learning.traces.terms import (
    NEXT,
    Argument,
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
    supports,
)
from ruledsl.match.index import group
from ruledsl.syntax import tree
from ruledsl.syntax.constants import FALSE, TRUE
from ruledsl.syntax.tree import ActionRule, Atom, Comparison, Condition, Definition, Literal, Var


class Names:
    """New names, unlike any in the log."""

    def __init__(self, log: Log) -> None:
        self.taken = {*log.facts, *(c for c in log.constants if isinstance(c, str))}

    def fresh(self, stem: str) -> str:
        names = chain([stem], (f"{stem}-{number}" for number in count(2)))
        name = next(name for name in names if name not in self.taken)
        self.taken.add(name)
        return name


class Writer:
    """Says the same thing in the same words in every rule, since overriding goes by the text."""

    def __init__(self, log: Log, clauses: Sequence[Clause]) -> None:
        self.log = log
        self.names = Names(log)
        self._definitions: dict[Definition, str] = {}
        self._deictic = self._singled_out(clauses)
        self._summed_up = {
            _shape(feature.pattern)
            for clause in clauses
            for feature in set(clause.body) - set(_needed(clause.body, clause.heads))
            if isinstance(feature, Holds) and not clause.certain and self._has_many(feature.pattern)
        }
        """Where several objects may fit, a chance for each would not be the one chance meant."""
        self._tallied = {
            _Sentence(self).description(f.quantity)[0]
            for clause in clauses
            for f in clause.body
            if isinstance(f, Bound) and isinstance(f.quantity, Count) and not _asks_any(f)
        }

    @property
    def definitions(self) -> list[Definition]:
        return [evolve(d, head=Atom(name, d.head.args)) for d, name in self._definitions.items()]

    def rule(self, clause: Clause) -> ActionRule:
        sentence = _Sentence(self, clause.body)
        action = None
        if clause.action is not None:
            places = range(self.log.arities[clause.action])
            action = Atom(clause.action, tuple(sentence.term(Argument(place)) for place in places))
        for term in (term for head in clause.heads for term in head.given):
            if not isinstance(term, Reached):
                sentence.term(term)
        idle = [f for f in clause.body if clause.certain and self._is_implied_type(f, clause.body)]
        conditions = sentence.conditions(clause.body, clause.heads, idle)
        outcomes = (
            tree.Outcome(p, tuple(map(sentence.literal, own))) for p, own in clause.outcomes
        )
        return ActionRule(conditions, action, tuple(outcomes), sentence.variables)

    def _is_implied_type(self, feature: Feature, body: Body) -> bool:
        """Whether it only gives the type of an object that another condition finds anyway."""
        if not isinstance(feature, Holds) or not feature.sign or feature.pattern.terms != (None,):
            return False
        facts, (blank,) = self.log.facts, feature.pattern.blanks
        own = facts[feature.pattern.name]
        others = (f.pattern for f in body if isinstance(f, Holds) and f.sign)
        return own.name not in self.log.fluents and any(
            other.name in self.log.fluents and self._is_all(other, place, own)
            for other in others
            for place, term in enumerate(other.terms)
            if term == blank and not self.is_summed_up(other)
        )

    def _is_all(self, pattern: Pattern, place: int, kind: Facts) -> bool:
        """Whether every object ever in that place is of the kind."""
        facts, frames = self.log.facts[pattern.name], self.log.frames[0]
        frames = frames[group([facts.versions[frames], kind.versions[frames]])[0]]
        rows, columns = facts.at(frames)
        return bool(kind.has(frames[rows], (columns[place],)).all())

    def _most(self, pattern: Pattern) -> np.typing.NDArray[np.intp]:
        """How many atoms fit, for each version and choice of the given terms that has any."""
        places = (place + 1 for place, term in enumerate(pattern.terms) if term is not None)
        return np.bincount(self.log.facts[pattern.name].rows.index((0, *places)).groups()[1])

    def _has_many(self, pattern: Pattern) -> bool:
        return bool(pattern.blanks) and not pattern.lag and self._most(pattern).max() > 1

    def _singled_out(self, clauses: Sequence[Clause]) -> set[Term]:
        """The terms such as "the one that is fixated": a property that passes from one to the next."""
        features = [feature for clause in clauses for feature in clause.body]
        compared = [
            term
            for feature in features
            if isinstance(feature, Same)
            and all(isinstance(t, Reached | Named) for t in feature.given)
            for term in feature.given
        ]
        found: set[Term] = set()
        for name in self.log.fluents:
            facts, pattern = self.log.facts[name], Pattern(name, (None,))
            if facts.width == 1 and not facts.valued and not self._has_many(pattern):
                before, after = (facts.has(self.log.frames[lag], ()) for lag in (0, NEXT))
                if before.mean() > 0.5 and after[before].all():
                    found.update(pattern.blanks)
        return found - set(compared)

    def the(self, term: Term) -> str | None:
        if not (isinstance(term, Reached) and term in self._deictic):
            return None
        x, name = Var("x"), term.pattern.name
        return self._name(Definition(Atom(""), (Literal(Atom(name, (x,))),), (x,), "the"), "the")

    def is_summed_up(self, pattern: Pattern) -> bool:
        return _shape(pattern) in self._summed_up and not pattern.lag

    def define(self, counted: Count) -> tuple[Atom, tuple[Term, ...], bool]:
        """The head of the count's definition, its arguments, and whether it gives a number."""
        definition, given = _Sentence(self).description(counted)
        tallied = definition in self._tallied
        kind: typing.Literal["count", "exists"] = "count" if tallied else "exists"
        name = self._name(evolve(definition, kind=kind), "count" if tallied else "some")
        return Atom(name), given, tallied

    def _name(self, definition: Definition, prefix: str) -> str:
        if definition not in self._definitions:
            literals = (c for c in definition.conditions if isinstance(c, Literal))
            words = (("not-" if c.value == FALSE else "") + c.atom.name for c in literals)
            self._definitions[definition] = self.names.fresh(
                "-".join([prefix, *dict.fromkeys(words)])
            )
        return self._definitions[definition]


class _Sentence:
    """The names of the terms of one statement."""

    def __init__(self, writer: Writer, body: Body = ()) -> None:
        self.writer, self.log = writer, writer.log
        self._names: dict[Term, tree.Term] = {}
        letters = chain("xyzuvw", (f"x{number}" for number in count(2)))
        self._letters = (Var(name) for name in letters if name not in writer.names.taken)
        self._equal: dict[Term, Term] = {}
        for feature in body:
            if isinstance(feature, Same) and feature.sign:
                left, right = sorted(map(self._root, feature.given), key=self._rank)
                if left != right:
                    self._equal[right] = left

    def _rank(self, term: Term) -> int:
        return 0 if isinstance(term, Named) else 1 if self.writer.the(term) else 2

    def _root(self, term: Term) -> Term:
        while term in self._equal:
            term = self._equal[term]
        return term

    @property
    def variables(self) -> tuple[Var, ...]:
        return tuple(name for name in self._names.values() if isinstance(name, Var))

    def term(self, term: Term) -> tree.Term:
        term = self._root(term)
        if term not in self._names:
            if isinstance(term, Named):
                return self.log.constants[term.code]
            self._names[term] = self.writer.the(term) or next(self._letters)
        return self._names[term]

    def literal(self, holds: Holds) -> Literal:
        pattern = holds.pattern
        terms = [self.term(t or Reached(pattern, place)) for place, t in enumerate(pattern.terms)]
        if self.log.facts[pattern.name].valued:
            atom = Atom(pattern.name, tuple(terms[:-1]))
            return Literal(atom, "=" if holds.sign else "!=", terms[-1], pattern.lag)
        return Literal(
            Atom(pattern.name, tuple(terms)), "=", TRUE if holds.sign else FALSE, pattern.lag
        )

    def conditions(
        self, body: Body, heads: Sequence[Holds], idle: Sequence[Feature]
    ) -> tuple[Condition, ...]:
        spelt = closed(part for feature in body for part in _spelt_out(feature))
        direct = [f for f in spelt if self._measured(f)]
        needed = {*_needed([f for f in spelt if f not in direct], heads)}
        needed |= {Holds(f.count.link) for f in body if isinstance(f, Each)}
        implied = (
            set(_needed(direct, ()))
            - needed
            - set(_needed(list(supports(t for f in direct for t in f.given)), ()))
        )
        written = (
            c for f in spelt if f not in (*implied, *idle) for c in self._written(f, f in needed)
        )
        return tuple(dict.fromkeys(written))

    def _measured(self, feature: Feature) -> Pattern | None:
        """The variable whose value a bound tests, as in `Level(x) >= 3`."""
        if isinstance(feature, Bound) and isinstance(term := feature.quantity, Reached):
            last = term.place == len(term.pattern.terms) - 1 and len(term.pattern.blanks) == 1
            if last and self.log.facts[term.pattern.name].valued:
                return term.pattern
        return None

    def _written(self, feature: Feature, needed: bool) -> Iterator[Condition]:
        match feature:
            case Holds(pattern, sign) if pattern.blanks:
                summed_up = not sign or self.writer.is_summed_up(pattern)
                if summed_up:
                    yield self._tally(Bound(Count(pattern), ">=" if sign else "<", 1))
                if (needed or not summed_up) and not (
                    needed and self.writer.the(pattern.blanks[0])
                ):
                    yield self._inline(pattern)
            case Holds():
                yield self.literal(feature)
            case Same(left, right, False):
                first, second = sorted(
                    map(self.term, (left, right)), key=lambda t: not isinstance(t, Var)
                )
                yield Comparison(first, "!=", second)
            case Bound(Count()):
                yield self._tally(feature)
            case Bound(quantity, op, number) if not isinstance(quantity, Count):
                if measured := self._measured(feature):
                    atom = Atom(measured.name, tuple(map(self.term, measured.given)))
                    yield Literal(atom, op, number, measured.lag)
                else:
                    yield Comparison(self.term(quantity), op, number)

    def _inline(self, pattern: Pattern) -> Literal:
        for blank in pattern.blanks:
            if self._root(blank) == blank and blank not in self._names:
                self._names[blank] = next(self._letters)
        return self.literal(Holds(pattern))

    def _tally(self, bound: Bound) -> Literal:
        assert isinstance(bound.quantity, Count)
        head, given, tallied = self.writer.define(bound.quantity)
        atom = Atom(head.name, tuple(map(self.term, given)))
        if not tallied:
            return Literal(atom, "=", TRUE if bound.op == ">=" else FALSE)
        return Literal(atom, bound.op, bound.number)

    def description(self, counted: Count) -> tuple[Definition, tuple[Term, ...]]:
        """A nameless definition, and the terms that its head stands for."""
        given = tuple(term for term in counted.given if not isinstance(term, Named))
        for term in given:
            self._names[term] = next(self._letters)
        own = counted.parts
        measured = {Holds(pattern) for f in own if (pattern := self._measured(f))}
        measured -= {Holds(counted.link), *_needed([f for f in own if not self._measured(f)], ())}
        conditions: list[Condition] = []
        for feature in own:
            if isinstance(feature, Holds) and feature not in measured:
                conditions.append(
                    self._inline(feature.pattern) if feature.sign else self.literal(feature)
                )
            elif isinstance(feature, Same) and feature.sign:
                conditions.append(
                    Comparison(self.term(feature.left), "=", self.term(feature.right))
                )
            elif feature not in measured:
                conditions += self._written(feature, True)
        head = Atom("", self.variables[: len(given)])
        return Definition(head, tuple(conditions), self.variables[len(given) :]), given


def _spelt_out(feature: Feature) -> Body:
    if isinstance(feature, Each):
        return Holds(feature.count.link), *feature.count.filters
    return (feature,)


def _needed(body: Iterable[Feature], heads: Iterable[Holds]) -> tuple[Holds, ...]:
    return supports(term for part in (*body, *heads) for term in part.given)


def _shape(pattern: Pattern) -> tuple[str, tuple[bool, ...]]:
    return pattern.name, tuple(term is None for term in pattern.terms)


def _asks_any(bound: Bound) -> bool:
    return bound.number == 1 and bound.op in (">=", "<")
